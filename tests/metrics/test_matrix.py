"""Whole matrices: the bulk paths give SciPy's values, and the distance kernel's to the last bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace import metrics
from nearspace.space import Space


def one_by_one(x, y, metric):
    space = Space.of(y, metric)
    queries = space.read(x)
    both = Space(space.points.join([queries]), space.metric)
    left, right = np.indices((len(queries), len(space)))
    return both.between(len(space) + left.ravel(), right.ravel()).reshape(left.shape)


def rows(count, columns, seed=0):
    return np.random.default_rng(seed).random((count, columns))


@pytest.mark.parametrize(
    "name", ["euclidean", "chebyshev", "correlation", "braycurtis", "jensenshannon"]
)
def test_bulk_values(name):
    for columns in (8, 21, 300):
        x, y = rows(70, columns), rows(131, columns, 1)
        x[3] = y[130]
        found = ns.pairwise(x, y, name)
        assert_array_equal(found, one_by_one(x, y, name))
        assert_allclose(found, cdist(x, y, name), rtol=1e-9, atol=1e-8)
        assert found[3, 130] == 0


@pytest.mark.parametrize("p", [1.5, 2.5])
def test_half_powers(p):
    x, weights = rows(100, 11), rows(1, 11)[0]
    found = ns.pairwise(x, None, metrics.minkowski(p, weights))
    assert_array_equal(found, one_by_one(x, x, metrics.minkowski(p, weights)))
    assert_allclose(found, cdist(x, x, "minkowski", p=p, w=weights), rtol=1e-14)


@pytest.mark.parametrize("columns", [5, 16, 37])
def test_whitening_wider_than_a_vector(columns):
    x = rows(90, columns) @ rows(columns, columns, 1)
    expected = cdist(x, x, "mahalanobis", VI=np.linalg.inv(np.cov(x.T)))
    assert_allclose(ns.pairwise(x, None, "mahalanobis"), expected, rtol=1e-6)


def test_narrow_rows_and_weights():
    x, weights = rows(600, 5), [1, 0, 2.5, 1e-3, 7]
    found = ns.pairwise(x, None, metrics.manhattan(weights))
    assert_array_equal(found, one_by_one(x, x, metrics.manhattan(weights)))
    assert_allclose(found, cdist(x, x, "cityblock", w=weights))


@pytest.mark.parametrize("threads", [1, 3])
def test_one_half_is_mirrored_across_many_tiles(threads):
    x = rows(1100, 40)
    x[700] = x[2]
    assert_array_equal(ns.pairwise(x, threads=threads), one_by_one(x, x, None))


@pytest.mark.parametrize("power", [-700, 700])
def test_squares_beyond_the_range_of_floats(power):
    x = rows(100, 9)
    assert_allclose(ns.pairwise(np.ldexp(x, power)), np.ldexp(cdist(x, x), power), rtol=1e-14)


def test_a_fault_names_its_rows():
    x = rows(100, 9)
    x[71] = -x[40]
    with pytest.raises(ValueError, match="from row 40 to row 71 is undefined"):
        ns.pairwise(x, None, "braycurtis")


def test_empty_and_oversized_matrices():
    assert ns.pairwise(rows(0, 9), rows(5, 9)).shape == (0, 5)
    assert ns.pairwise(rows(5, 9), rows(0, 9)).shape == (5, 0)
    with pytest.raises(ValueError, match="over the budget"):
        ns.pairwise(rows(100_000, 1))


@pytest.mark.parametrize("name", ["euclidean", "correlation", "braycurtis"])
def test_small_requests_give_the_same_bits(name):
    for x in rows(9, 21), rows(9, 21).astype(np.float32)[::-1], (rows(9, 21) * 99).astype(int):
        for scale in (1, 1e-200, 1e200):
            y = rows(4, 21, 1) * scale
            expected = one_by_one(x, y, name)
            assert_array_equal(ns.pairwise(x, y, name), expected)
            assert ns.distance(x[2], y[3], name) == expected[2, 3]
            assert ns.distance(x[2].tolist(), y[3].tolist(), name) == expected[2, 3]


def test_small_requests_are_checked_like_any_other():
    for a, name, cause in (
        ([1.0, np.nan], None, "column 1 is NaN"),
        ([1, 2**53 + 1], None, "cannot hold exactly"),
        ([0, 0], "cosine", "all zeros"),
        ([-1, -2], "braycurtis", "is undefined"),
        ([1, 2, 3], None, "3 columns"),
    ):
        with pytest.raises(ValueError, match=cause):
            ns.distance(a, [1, 2], name)
    with pytest.raises(TypeError, match="row 1 is None"):
        ns.pairwise(["a", None], ["b"])


def test_a_small_request_leaves_no_trace_for_the_next_in_any_thread():
    pairs = [("kitten", "sitting", 3), ("", "", 0), ("😀a", "kitten😀", 7), ("a\0b", "ab", 1)]
    pairs += [("ab" * 512, "b" * 1023, 512), ("ab" * 512, "b" * 1024, 512), ("e\u0301", "é", 0)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda pair: ns.distance(*pair[:2]), pairs * 200)
    assert list(found) == [pair[2] for pair in pairs] * 200


def test_no_strings_and_no_sparse_rows():
    for items in ["a"] * 9, sparse.csr_array(rows(9, 3)):
        metric = ns.Index(items).metric
        for count in (0, 9):
            assert ns.pairwise(items[:count], items[:0], metric).shape == (count, 0)
            assert ns.pairwise(items[:0], items[:count], metric).shape == (0, count)


@pytest.mark.parametrize("name", ["euclidean", "cityblock"])
def test_sparse_rows_give_the_same_bits_either_way_round(name):
    dense = rows(150, 300) * (rows(150, 300, 1) < 0.2)
    x = sparse.csr_array(dense)
    expected = one_by_one(x.copy(), x, name)
    assert_allclose(expected, cdist(dense, dense, name), rtol=1e-13)
    assert_array_equal(ns.pairwise(x, None, name), expected)
    assert_array_equal(ns.pairwise(x, x[:20], name), expected[:, :20])


def test_a_table_and_a_declaration_keep_the_bulk_path_of_their_metric():
    x = rows(50, 3)
    for data, metric in (
        (dict(zip("abc", x.T, strict=True)), "canberra"),
        (x, metrics.declare("canberra")),
    ):
        space = Space.of(data, metric)
        assert space.metric.scans_in_tiles
        assert space.metric.filler(space.kernel(), space.points, space.points)
