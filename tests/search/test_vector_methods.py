"""The tree and the filter against the oracle, over metrics and awkward data."""

import awkward
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import check_index
from scipy.spatial import cKDTree

import nearspace as ns
from nearspace._jit import interpreted

METHODS = ["kdtree", "filter", "stripes"]


@pytest.mark.parametrize("method", ["scan", *METHODS])
@pytest.mark.parametrize("metric", awkward.METRICS)
def test_every_metric_interpreted(metric, method):
    random = np.random.default_rng(1)
    columns = 2 if metric in ("great_circle", "haversine") else 3
    data, queries = random.uniform(-1.5, 1.5, (2, 36, columns))
    with interpreted():
        if "box" in metric and method in ("filter", "stripes"):
            with pytest.raises(ValueError, match="periodic"):
                ns.Index(data, metric, method)
        else:
            check_index(ns.Index(data, metric, method), data, queries[:3], k=3, own=False)


@pytest.mark.parametrize(
    ("method", "columns"), [("kdtree", 3), ("kdtree", 40), ("filter", 40), ("stripes", 40)]
)
@pytest.mark.parametrize("shape", awkward.SHAPES)
def test_awkward_data(shape, method, columns):
    data, queries = awkward.sites_and_queries(shape, 420, 12, columns, seed=2)
    check_index(ns.Index(data, method=method), data, queries)


@pytest.mark.parametrize("shape", ["normal", "lattice", "outliers", "heavy tails", "every scale"])
@pytest.mark.parametrize(
    ("metric", "method", "columns", "dtype"),
    [
        ("manhattan", "filter", 200, "f8"),
        ("chebyshev", "filter", 200, "f8"),
        ("correlation", "filter", 200, "f4"),
        ("euclidean", "filter", 400, "f4"),
        ("manhattan", "stripes", 200, "f8"),
        ("manhattan(box=2.5)", "kdtree", 2, "f8"),
    ],
)
def test_compiled_metrics(metric, method, columns, dtype, shape):
    rows = awkward.sites_and_queries(shape, 1100, 12, columns, 3)
    data, queries = (part.astype(float if shape == "every scale" else dtype) for part in rows)
    assert_same_as_scan(ns.Index(data, metric, method), data, queries, 7)


def assert_same_as_scan(index, data, queries, k):
    matrix = ns.pairwise(queries, data, index.metric)
    distances, indices = index.knn(queries, k=k)
    assert_array_equal(indices, np.argsort(matrix, axis=1, kind="stable")[:, :k])
    assert_array_equal(distances, np.sort(matrix, axis=1)[:, :k])
    assert_array_equal(index.count(queries, distances[:, -1]), (matrix <= distances[:, -1:]).sum(1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", ["sheet", "far clusters", "offset", "outliers"])
def test_enough_sites_for_principal_axes(shape, method):
    data, queries = awkward.sites_and_queries(shape, 4000, 70, 60, seed=4)
    assert_same_as_scan(ns.Index(data, method=method), data, queries, 10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", [1, 8, 9, 64, 65, 300])
@pytest.mark.parametrize("shape", ["normal", "lattice", "repeated"])
def test_any_k(shape, k, method):
    data, queries = awkward.sites_and_queries(shape, 900, 10, 5, seed=5)
    index = ns.Index(data, method=method)
    assert_same_as_scan(index, data, queries, k)
    radius = np.median(index.knn(queries, k=k).distances)
    padded, inside = index.knn(queries, k=k, radius=radius), index.within(queries, radius)
    for query in range(len(queries)):
        assert_array_equal(padded.indices[query][padded.valid[query]], inside[query][1][:k])


@pytest.mark.parametrize("shape", ["normal", "lattice", "far clusters", "every scale", "sorted"])
@pytest.mark.parametrize("k", [70, 1100])
def test_many_neighbors_from_a_guessed_reach(shape, k):
    data, queries = awkward.sites_and_queries(shape, 4500, 400, 12, seed=9)
    assert_same_as_scan(ns.Index(data, method="filter"), data, queries, k)


def test_a_guessed_reach_saves_work_and_one_that_falls_short_is_made_good():
    data, _ = awkward.sites_and_queries("normal", 3000, 2, 40, seed=9)
    index = ns.Index(data, method="filter")
    guessed = index.knn(k=100)
    assert guessed.evaluations.mean() < 0.7 * index.knn(data[:20], k=100).evaluations.mean()
    matrix = ns.pairwise(data) + np.diag(np.full(3000, np.inf))
    assert_array_equal(guessed.indices, matrix.argsort(axis=1)[:, :100])
    index.remove(np.arange(700))  # the guess still counts these
    assert_array_equal(index.knn(k=100).indices, matrix[700:, 700:].argsort(axis=1)[:, :100] + 700)


@pytest.mark.parametrize(
    ("shape", "metric"),
    [(shape, "euclidean") for shape in awkward.SHAPES] + [("heavy tails", "manhattan")],
)
def test_queries_in_packets_find_what_each_finds_alone(shape, metric):
    data, queries = awkward.sites_and_queries(shape, 1500, 1500, 3, seed=11)
    index, scan = ns.Index(data, metric, "kdtree", packets=True), ns.Index(data, metric, "scan")
    for each in index, scan:
        each.remove(np.arange(0, 1500, 7))
    radii = scan.knn(queries, k=4).distances[:, -1]
    for asked, options in (None, {}), (queries, {"k": 64}), (queries, {"k": 5, "radius": radii}):
        assert_array_equal(list(index.knn(asked, **options)), list(scan.knn(asked, **options)))


def test_a_packet_measures_little_more_than_the_neighbors():
    data = np.random.default_rng(12).random((30_000, 3))
    found = ns.Index(data).knn(k=10)
    assert found.evaluations.mean() < 12
    assert_array_equal(found.indices, cKDTree(data).query(data, 11)[1][:, 1:])


@pytest.mark.parametrize("shape", ["normal", "far clusters", "sorted"])
def test_the_filter_skips_whole_branches_of_blocks(shape):
    data, queries = awkward.sites_and_queries(shape, 150_000, 40, 5, seed=10)
    index = ns.Index(data, method="filter")
    assert_same_as_scan(index, data, queries, 10)
    method = index._snapshot.segments[0].method
    every_block = len(data) * 0.3  # the counted work of reading all the codes is more than this
    assert method.trial() < every_block / 5


@pytest.mark.parametrize("shape", ["normal", "lattice", "far clusters", "outliers"])
def test_stripes_take_many_sites_in_blocks(shape):
    data, queries = awkward.sites_and_queries(shape, 9001, 10, 5, seed=13)
    assert_same_as_scan(ns.Index(data, method="stripes"), data, queries, 10)


@pytest.mark.parametrize("method", ["kdtree", "filter"])
def test_epsilon_holds_at_every_rank_and_saves_work(method):
    data, queries = awkward.sites_and_queries("normal", 3000, 200, 8, seed=6)
    index = ns.Index(data, method=method)
    exact, rough = index.knn(queries), index.knn(queries, epsilon=0.5)
    assert (rough.distances <= 1.5 * exact.distances).all()
    assert rough.evaluations.sum() < exact.evaluations.sum()


@pytest.mark.parametrize(
    ("shape", "sites", "columns", "method"),
    [
        ("normal", 5000, 3, "kdtree"),
        ("normal", 500, 16, "stripes"),
        ("normal", 5000, 40, "filter"),
        ("sheet", 40_000, 100, "kdtree"),
    ],
)
def test_the_plan_follows_the_data_not_its_columns(shape, sites, columns, method):
    data, _ = awkward.sites_and_queries(shape, sites, 50, columns, seed=7)
    index = ns.Index(data)
    assert index.plan.method == method
    assert index.knn(data[:50]).evaluations.mean() < 100


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_heavy_tails_do_not_blind_codes_that_share_a_step(metric):
    data = np.random.default_rng(0).lognormal(0, 1.5 if metric == "manhattan" else 0.3, (8020, 200))
    data[::300] *= 1e6
    index = ns.Index(data[20:], metric, "filter")
    assert_same_as_scan(index, data[20:], data[:20], 10)
    assert np.median(index.knn(data[:20]).evaluations) < 2000


def test_one_outlier_does_not_blind_the_filter():
    data, queries = awkward.sites_and_queries("normal", 3000, 20, 40, seed=14)
    data[7] = 1e9
    index = ns.Index(data, method="filter")
    assert_same_as_scan(index, data, queries, 10)
    assert np.median(index.knn(queries).evaluations) < 100


@pytest.mark.parametrize("outliers", [[7], slice(0, None, 100)])
def test_outliers_do_not_blind_the_filter(outliers):
    data, queries = awkward.sites_and_queries("normal", 3000, 20, 20, seed=14)
    data[outliers] *= 1e9
    index = ns.Index(data, method="filter")
    assert_same_as_scan(index, data, queries, 10)
    assert np.median(index.knn(queries).evaluations) < 100


def test_codes_from_another_processor_are_made_again():
    data, queries = awkward.sites_and_queries("normal", 500, 5, 40, seed=8)
    index = ns.Index(data, method="filter")
    method = index._snapshot.segments[0].method
    method.stored.words[...] = 0
    object.__setattr__(method, "instructions", "another")
    assert_same_as_scan(index, data, queries, 5)


@pytest.mark.parametrize("columns", [3, 210])
@pytest.mark.parametrize("shape", awkward.SHAPES)
def test_inner_products_of_awkward_data(shape, columns):
    data, queries = awkward.sites_and_queries(shape, 1300, 12, columns, seed=5)
    if np.abs(data).max() > 1e100:
        with pytest.raises(ValueError, match="number above"):
            ns.Index(data, "dot", "products")
        return
    queries = np.vstack([queries, -queries * 1e-30, queries + 1, np.zeros(columns)])
    assert_same_as_scan(ns.Index(data, "dot", "products"), data, queries, 7)


def test_inner_products_are_bounded_well_for_queries_unlike_the_sites():
    """As in a language model: a few columns are huge in queries, and nearly constant in sites."""
    random = np.random.default_rng(0)
    data = random.normal(size=(6000, 128)) * random.lognormal(0, 0.5, (6000, 1))
    queries = random.normal(size=(200, 128))
    data[:, :3], queries[:, :3] = 1 + data[:, :3] / 300, 900 + 100 * queries[:, :3]
    index = ns.Index(data, "dot", "products")
    for k in (10, 300):
        assert_same_as_scan(index, data, queries, k)
    assert index.knn(queries).evaluations.mean() < 100


def test_blocks_share_an_origin_unless_they_are_tight_clusters():
    random = np.random.default_rng(0)
    data = random.normal(size=(6144, 96))
    data[:2048] = 2 + data[:2048] / 1e4
    index = ns.Index(data, method="filter")
    assert_same_as_scan(index, data, data[::61], 5)
    assert index.knn(data[::61], k=5).evaluations.mean() < 100
