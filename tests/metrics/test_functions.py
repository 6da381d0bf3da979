"""A user's Numba function works however it was declared."""

import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest

import nearspace as ns


def test_items_take_the_type_that_a_function_declares():
    gap = numba.njit("f4(f4[::1], f4[::1])")(lambda a, b: abs(a[0] - b[0]))
    for sites in np.float32([[0], [4]]), [[0.0], [4.0]]:
        assert ns.pairwise([[1], [2.5]], sites, gap).tolist() == [[1, 3], [2.5, 1.5]]
    with pytest.raises(ns.InvalidRowsError, match=r"row 1, column 0 is 1e.99: .* float32"):
        ns.pairwise([[0], [1e99]], None, gap)
    with pytest.raises(TypeError, match="declared for items of 1 dimensions"):
        ns.pairwise(np.zeros((2, 2, 2)), None, gap)


def test_no_fraction_is_cut_to_fit_a_declared_integer():
    gap = numba.njit("i8(i8, i8)")(lambda a, b: abs(a - b))
    with pytest.raises(ns.InvalidRowsError, match=r"row 1, column 0 is 2\.5"):
        ns.pairwise([1, 2.5], None, gap)


PARALLEL = """
import numba, numpy as np, nearspace as ns

@numba.njit(parallel=True)
def summed(a, b):
    total = 0.0
    for column in numba.prange(len(a)):
        total += abs(a[column] - b[column])
    return total

@numba.njit
def calling(a, b):
    return summed(a, b)

data = np.random.default_rng(0).random((60, 2000))
expected = np.abs(data[:, None] - data).sum(axis=2)
for function in summed, calling:
    assert np.allclose(ns.pairwise(data, None, function, threads=4), expected)
    found = ns.Index(data, function, threads=4).knn(data, k=2)
    assert (found.indices == expected.argsort()[:, :2]).all()
"""


def test_a_parallel_function_is_never_called_from_two_threads():
    """Numba's workqueue layer would abort the process."""
    layer = os.environ | {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", PARALLEL], env=layer, check=True)


@ns.metrics.declare
def hours_apart(a, b):
    return min((a - b) % 24, (b - a) % 24)


def days_apart(a, b):
    return min((a - b) % 7, (b - a) % 7)


@pytest.mark.parametrize("metric", [hours_apart, ns.metrics.declare(days_apart)])
def test_an_index_with_a_declared_function_can_be_pickled(metric):
    index = pickle.loads(pickle.dumps(ns.Index([1, 3, 5], metric)))
    assert index.knn([169], k=1).distances.tolist() == [[0]]
