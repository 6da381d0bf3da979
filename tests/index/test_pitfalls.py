"""Inputs on which search tools commonly go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearspace as ns

RANDOM = np.random.default_rng(0)
CLOUD = RANDOM.random((600, 3))
every_method = pytest.mark.parametrize("method", ["scan", "kdtree", "filter"])


def direct(data):
    return np.sqrt(((data[:, None] - data[None]) ** 2).sum(axis=2))


@every_method
def test_a_timestamp_column_does_not_drown_the_others(method):
    data = np.c_[1.7e9 + np.arange(500.0), RANDOM.random((500, 15))]
    expected = np.argsort(direct(data), axis=1, kind="stable")[:, 1:4]
    assert_array_equal(ns.Index(data, method=method).knn(k=3).indices, expected)


def test_answers_do_not_depend_on_batch_size_or_threads():
    data = RANDOM.random((5000, 3)).round(2) + np.array([5e5, 5.4e6, 300])
    whole = ns.Index(data, threads=3).knn(data)
    index = ns.Index(data, threads=1)
    for rows in (slice(0, 70), slice(70, 73), 99):
        part = index.knn(data[rows])
        assert_array_equal(part.indices, np.atleast_2d(whole.indices[rows]))
        assert_array_equal(part.distances, np.atleast_2d(whole.distances[rows]))


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_extreme_units_keep_the_neighbors(factor):
    plain, scaled = ns.Index(CLOUD).knn(k=5), ns.Index(CLOUD * factor).knn(k=5)
    assert_array_equal(scaled.indices, plain.indices)
    assert_allclose(scaled.distances, plain.distances * factor, rtol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "angular", "correlation"])
def test_a_copy_is_at_zero(metric):
    data = RANDOM.random((40, 70))
    assert not ns.pairwise(data.copy(), data, metric).diagonal().any()


@every_method
def test_ties_go_to_the_lowest_index(method):
    lattice = np.indices((10, 10)).reshape(2, -1).T
    assert ns.Index(lattice, method=method).knn([4.5, 4.5], k=4).indices.tolist() == [
        [44, 45, 54, 55]
    ]


def test_own_neighbors_are_twins_and_never_the_row_itself():
    found = ns.Index(np.repeat(np.arange(20.0), 3)[:, None]).knn(k=2).indices
    assert found.tolist() == [
        [j for j in range(i - i % 3, i - i % 3 + 3) if j != i] for i in range(60)
    ]


def test_a_returned_distance_as_radius_includes_that_neighbor():
    index, queries = ns.Index(CLOUD), RANDOM.random((500, 3))
    assert (index.count(queries, index.knn(queries, k=4).distances[:, 3]) == 4).all()


def test_small_integers_do_not_wrap():
    a, b = np.uint8([10, 20]), np.uint8([40, 60])
    assert (ns.distance(a, b), ns.distance(a, b, "manhattan")) == (50, 70)


def test_a_high_power_does_not_overflow():
    found = ns.Index([[3e4, 0], [2e4, 0]], "minkowski(100)").knn([0, 0], k=1)
    assert (found.indices[0, 0], found.distances[0, 0]) == (1, 2e4)


def test_a_distance_beyond_float64_is_an_error():
    with pytest.raises(ValueError, match="cannot be represented"):
        ns.distance([-1.7e308], [1.7e308])
    with pytest.raises(ValueError, match="cannot be represented"):
        ns.distance([0.0], [1e200], "sqeuclidean")


def test_identical_points_are_measured_once():
    index = ns.Index(np.ones((100_000, 3)))
    found = index.knn(k=2)
    assert found.evaluations.max() == 1
    assert found.indices[[0, 1, -1]].tolist() == [[1, 2], [0, 2], [0, 1]]


def test_a_result_too_large_is_counted_or_refused(monkeypatch):
    monkeypatch.setenv("NEARSPACE_RESULT_GIB", "0.05")
    index = ns.Index(np.ones((30_000, 3)))
    assert index.pair_counts([1]).tolist() == [30_000 * 29_999 // 2]
    with pytest.raises(ValueError, match=r"entries .* over the budget"):
        index.pairs(1)


@pytest.mark.parametrize(
    ("row", "metric", "cause"),
    [
        ([np.nan, 1], None, "NaN"),
        ([1, np.inf], None, "infinite"),
        ([0, 0], "cosine", "all zeros"),
        ([2, 2], "correlation", "constant"),
        ([120, 0], "great_circle", "latitude 120"),
    ],
)
def test_a_bad_row_is_named(row, metric, cause):
    good = [[1.0, 2.0], [3.0, 5.0]]
    with pytest.raises(ValueError, match=f"row 2.*{cause}"):
        ns.Index([*good, row], metric)
    with pytest.raises(ValueError, match=f"row 0.*{cause}"):
        ns.Index(good, metric).knn(np.array(row, float), k=1)


def test_k_beyond_the_sites_names_both_unless_there_is_a_radius():
    index = ns.Index([0.0, 1.0, 5.0])
    with pytest.raises(ValueError, match=r"k is 4 .* only 3 items"):
        index.knn([0], k=4)
    assert index.knn([0], k=4, radius=2).indices.tolist() == [[0, 1, -1, -1]]


def test_a_point_on_the_edge_of_a_periodic_box():
    found = ns.Index(np.array([[-1e-20], [0.5]]) % 1, "euclidean(box=1)").knn([0.9], k=1)
    assert (found.indices[0, 0], found.distances[0, 0]) == (0, pytest.approx(0.1))


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda data: np.repeat(data, 2, axis=1)[:, ::2],
        lambda data: np.broadcast_to(data, data.shape),
        lambda data: data.astype(">f8"),
        lambda data: data.astype(np.float16),
        lambda data: data.astype(np.uint64),
        np.ndarray.tolist,
    ],
)
def test_any_layout_gives_the_plain_answer(form):
    data = (CLOUD * 200).round()
    expected, found = ns.Index(data).knn(data[:9]), ns.Index(form(data)).knn(form(data[:9]))
    assert_array_equal(tuple(found), tuple(expected))


@every_method
def test_the_index_owns_its_data_and_results_are_the_callers(method):
    data = CLOUD.copy()
    index = ns.Index(data, method=method)
    first = index.knn(CLOUD[7])
    data[:] = 0
    index.knn(CLOUD[8])
    assert first.indices[0, 0] == 7
    assert_array_equal(tuple(index.knn(CLOUD[7])), tuple(first))


def test_no_sites_and_no_queries():
    assert ns.Index(np.zeros((0, 3))).count(CLOUD[:2], 1).tolist() == [0, 0]
    assert ns.Index(CLOUD).knn(np.zeros((0, 3))).indices.shape == (0, 10)
