import math
import signal
import threading

import numpy as np
import pytest
from net_cases import matrix_of, naive_greedy, taxicab
from numpy.testing import assert_array_equal
from oracle import check_index

import nearspace as ns
from nearspace.space import Space

PLANE = np.random.default_rng(0).integers(0, 30, (300, 2)).astype(float).tolist()


class Fragile:
    def __init__(self):
        self.calls, self.last = 0, math.inf

    def __call__(self, a, b):
        self.calls += 1
        if self.calls >= self.last:
            raise KeyError("broken")
        return taxicab(a, b)


@pytest.mark.parametrize(
    "work",
    [ns.greedy, ns.spanning_tree, lambda space: ns.Index(space, method="greedy_tree").knn(k=2)],
)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_an_exception_arrives_as_it_is_and_ends_the_calls(work, share):
    function = Fragile()
    space = Space.of(PLANE, ns.metrics.declare(function))
    function.calls = 0
    work(space)
    function.calls, function.last = 0, int(share * function.calls)
    with pytest.raises(KeyError, match="broken"):
        work(space)
    assert function.calls == function.last


def test_an_interrupt_is_never_lost(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    index = ns.Index(PLANE, ns.metrics.declare(math.dist), "greedy_tree")
    index.knn(k=1)
    for _ in range(10):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            for _ in range(10_000):
                index.knn(k=1)


def test_a_python_function_under_a_transform():
    space = Space.of(PLANE, ns.metrics.snowflake(ns.metrics.declare(taxicab), 0.5))
    assert_array_equal(ns.greedy(space).indices, naive_greedy(matrix_of(space))[0])
    sites, queries = space.take(np.arange(290)), space.take(np.arange(290, 300))
    check_index(ns.Index(sites, method="greedy_tree"), sites, queries, own=False)
