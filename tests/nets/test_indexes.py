import math

import numba
import numpy as np
import pytest
from net_cases import Counted, shapes, spaces, taxicab
from numpy.testing import assert_array_equal
from oracle import check_index

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.search.kdtree import KDTree
from nearspace.space import Space

RANDOM = ["clarkson", "karger_ruhl"]
METHODS = ["greedy_tree", *RANDOM, "navigating_net"]
SMALL_BALLS = {"clarkson": {"confidence": 1}, "karger_ruhl": {"confidence": 0.4}}


def circle(size, seed):
    """Points on a circle of length 1, in three columns."""
    angles = np.random.default_rng(seed).random(size) * 2 * np.pi
    return np.c_[np.cos(angles), np.sin(angles), 0 * angles] / (2 * np.pi)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", shapes(24))
def test_every_query_kind_is_exact(method, shape):
    data, queries = np.split(shapes(280)[shape], [-15])
    check_index(ns.Index(data, method=method, **SMALL_BALLS.get(method, {})), data, queries)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", spaces(24))
def test_other_metrics(method, name):
    with interpreted():
        space = spaces(44)[name]
        sites, queries = space.take(np.arange(38)), space.take(np.arange(38, 44))
        index = ns.Index(sites, method=method, **SMALL_BALLS.get(method, {}))
        check_index(index, sites, queries, own=method == "greedy_tree")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [1, 2, 9])
def test_the_smallest_inputs(method, size):
    data = shapes(24)["uniform"]
    check_index(ns.Index(data[:size], method=method), data[:size], data[-3:])


@pytest.mark.parametrize("method", METHODS)
def test_epsilon_bounds_every_rank_and_saves_work(method):
    data, queries = np.split(shapes(3000)["uniform"] * [1, 1, 0], [-200])
    queries[:, 2] = 0.3
    index = ns.Index(data, method=method)
    exact, rough = index.knn(queries, k=3), index.knn(queries, k=3, epsilon=0.5)
    assert (rough.distances <= 1.5 * exact.distances).all()
    assert rough.certified.all()
    assert rough.evaluations.sum() < 0.7 * exact.evaluations.sum()


@pytest.mark.parametrize("method", METHODS)
def test_reported_evaluations_are_the_calls_and_are_few(method):
    metric, random = Counted(), np.random.default_rng(0)
    index = ns.Index(random.random((500, 2)), ns.metrics.declare(metric), method)
    metric.calls = 0
    found = index.knn(random.random((20, 2)), k=2)
    assert found.evaluations.sum() == metric.calls < 20 * 100


@pytest.mark.parametrize("method", METHODS)
def test_changes_and_saving(method, tmp_path):
    data = shapes(300)["lattice"]
    index = ns.Index(data[:250], method=method)
    index.add(data[250:])
    index.remove(np.arange(0, 300, 7))
    index.save(tmp_path / "index")
    ids = np.setdiff1d(np.arange(300), np.arange(0, 300, 7))
    check_index(ns.load(tmp_path / "index"), data[ids], data[:9] + 0.5, ids=ids)


def misses(method, data, queries, /, **options):
    """The share of bare descents that miss, after checking that no miss was certified."""
    found = ns.Index(data, method=method, certify=False, **options).knn(queries, k=1)
    truth = ns.Index(data, method="greedy_tree").knn(queries, k=1)
    wrong = (found.indices != truth.indices).ravel()
    assert not (wrong & found.certified).any()
    return wrong.mean()


@pytest.mark.parametrize("confidence", [8, 24])
def test_clarkson_misses_less_than_once_in_k_for_each_level(confidence):
    data, queries = np.split(shapes(9000)["uniform"], [5000])
    levels = int(math.log(len(data) / 8, confidence + 1))
    assert 0 < misses("clarkson", data, queries, confidence=confidence) < levels / confidence


def test_clarkson_learns_its_balls_from_the_queries_that_it_is_given():
    data, queries, training = np.split(shapes(9000)["uniform"], [4000, 5000])
    data[:, 2] = 0
    shift = np.array([0.6, 0, 0])
    assert misses("clarkson", data, queries + shift, queries=training + shift) < 2 / 8
    asked = {"method": "clarkson", "certify": False}
    taught = ns.Index(data, queries=training, **asked).knn(queries, k=1).certified.mean()
    assert taught > 0.75 > ns.Index(data, **asked).knn(queries, k=1).certified.mean()


@pytest.mark.parametrize("confidence", [2, 4])
def test_karger_ruhl_misses_within_its_bound(confidence):
    """On a circle, doubling a radius doubles a count: C = 1."""
    bound = sum((4096 / 4**level) ** (-confidence / 4) for level in range(4))
    assert misses("karger_ruhl", circle(4096, 0), circle(4000, 1), confidence=confidence) <= bound


def test_small_balls_miss_and_say_so():
    data, queries = np.split(shapes(5000)["uniform"], [4000])
    assert misses("karger_ruhl", data, queries, confidence=0.2) > 0.05


@pytest.mark.parametrize("method", RANDOM)
def test_a_bare_descent_still_fills_its_rows(method):
    data = shapes(900)["uniform"]
    assert ns.Index(data, method=method, certify=False).knn(data[:9], k=400).valid.all()


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_structure_over_budget_is_refused_from_a_sample(method):
    metric, data = Counted(), np.random.default_rng(0).random((40_000, 2))
    with pytest.raises(ValueError, match=r"GiB.*use method='greedy_tree'"):
        ns.Index(data, ns.metrics.declare(metric), method, memory=1e-4)
    assert metric.calls < 4 * len(data)


def test_the_planner_gives_the_tree_to_a_metric_that_prunes_and_the_scan_to_one_that_does_not():
    random, metric = np.random.default_rng(0), ns.metrics.declare(math.dist)
    assert ns.Index(random.random((600, 3)), metric).plan.method == "greedy_tree"
    assert ns.Index(random.random((200, 60)), metric).plan.method == "scan"
    assert ns.Index(random.random((600, 2)), taxicab).plan.method == "scan"


def test_the_tree_counts_whole_branches_unmeasured():
    metric, data = Counted(), np.random.default_rng(0).random((2000, 2))
    index = ns.Index(data, ns.metrics.declare(metric), "greedy_tree")
    metric.calls = 0
    counts = index.count(data[:10], 0.9)
    assert metric.calls < 0.25 * counts.sum()
    assert_array_equal(counts, [sum(math.dist(a, b) <= 0.9 for b in data) for a in data[:10]])


@pytest.mark.parametrize("form", [np.array, list, tuple])
def test_copies_are_measured_once_under_a_function(form):
    metric, data = Counted(), [form([row % 3, 1.0]) for row in range(3000)]
    index = ns.Index(data, ns.metrics.declare(metric))
    metric.calls = 0
    assert index.knn(data[1:2], k=3).indices.tolist() == [[1, 4, 7]]
    assert metric.calls <= 3


def test_copies_are_measured_once_under_a_compiled_function():
    data = np.arange(3000)[:, None] % [3, 1]
    found = ns.Index(data, numba.njit(taxicab)).knn(data[1:2], k=3)
    assert (found.indices.tolist(), found.evaluations.tolist()) == ([[1, 4, 7]], [3])


def test_items_that_are_equal_but_of_other_types_are_not_merged():
    index = ns.Index([1, 1.0, True, 0.0, -0.0] * 200, lambda a, b: float(repr(a) != repr(b)))
    assert index.knn([True, 1.0, -0.0], k=2).indices.tolist() == [[2, 7], [1, 6], [4, 9]]


def test_a_huge_spread_keeps_the_boxes_sharp():
    """The spanning tree and the duplicate groups search these boxes."""
    octaves = np.arange(20_000)[:, None] % 400
    data = np.random.default_rng(0).random((20_000, 3)) * 2.0**-octaves
    tree = KDTree.build(Space.of(data), 1)[0]
    assert tree.trial() < 10 * KDTree.build(Space.of(data * 2.0**octaves), 1)[0].trial()


def test_equidistant_sites_do_not_make_the_build_quadratic():
    calls = []

    def discrete(a, b):
        calls.append(a)
        return float(a != b)

    space = Space.of(list(range(1000)), ns.metrics.declare(discrete))
    calls.clear()
    index = ns.Index(space, method="greedy_tree")
    assert len(calls) < 150 * 1000
    assert index.knn([999], k=3).indices.tolist() == [[999, 0, 1]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "greedy_tree", "metric": taxicab}, ValueError, "not declared"),
        ({"method": "greedy_tree", "seed": 1}, TypeError, "no option 'seed'"),
        ({"method": "clarkson", "pivots": 1}, TypeError, "no option 'pivots'"),
        ({"method": "clarkson", "queries": np.eye(3)}, ValueError, "at least 64 training"),
        ({"method": "clarkson", "confidence": 0}, ValueError, "at least 1"),
        ({"method": "karger_ruhl", "confidence": math.nan}, ValueError, "positive"),
        ({"method": "navigating_net", "memory": 0}, ValueError, "positive"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        ns.Index(np.eye(3), **options)
