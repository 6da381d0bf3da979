"""Whole matrices: the bulk paths give SciPy's values, and the ruler's to the last bit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace import metrics
from nearspace.metrics import matrix


def one_by_one(x, y, metric):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrix, "_WORTH_BULK_NANOSECONDS", np.inf)
        return ns.pairwise(x, y, metric)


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
