import math

import numpy as np
import pytest
from net_cases import Counted, matrix_of, naive_greedy, shapes, spaces, uneven
from numpy.testing import assert_array_equal

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.nets import farthest
from nearspace.nets.farthest.boxed import BoxTraversal, pivot_embedding
from nearspace.nets.farthest.lazy import LazyTraversal
from nearspace.nets.farthest.picks import new_picks
from nearspace.nets.farthest.voronoi import VoronoiTraversal
from nearspace.space import Space

TRAVERSALS = {
    "lazy": lambda space, picks: LazyTraversal(space, picks, 2),
    "eager": lambda space, picks: LazyTraversal(space, picks, 2),
    "voronoi": VoronoiTraversal,
    "boxed": lambda space, picks: BoxTraversal(space, picks, 2),
    "pivot_embedding": lambda space, picks: BoxTraversal(
        space, picks, 2, pivot_embedding(space, 2)
    ),
}


def use(monkeypatch, name):
    def traverse(space, starts, most, floor, threads):
        traversal = TRAVERSALS[name](space, new_picks(starts, most, floor))
        if isinstance(traversal, BoxTraversal):
            traversal.budget[0] = math.inf
        if isinstance(traversal, LazyTraversal):
            traversal.eager = len(space) // 3 * (name == "eager")
        for stop in (most // 3, most + 1):
            traversal.advance(stop)
        return traversal.picks, traversal.cells()

    monkeypatch.setattr(farthest, "traverse", traverse)


def check(order, expected):
    found = order.indices, order.radii, order.predecessors, order.assignment, order.distances
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)
    assert order.covering_radius == expected[-1].max()


def check_every_stop(space):
    matrix, size = matrix_of(space), len(space)
    whole = naive_greedy(matrix)
    check(ns.greedy(space), whole)
    check(ns.greedy(space, size // 2, start=[7, 3, 5]), naive_greedy(matrix, (7, 3, 5), size // 2))
    for radius in (whole[1][size // 8], 0.0):
        check(ns.greedy(space, radius=radius), naive_greedy(matrix, radius=radius))


@pytest.mark.parametrize("traversal", TRAVERSALS)
@pytest.mark.parametrize("shape", shapes(24))
def test_each_traversal_gives_the_naive_order(monkeypatch, traversal, shape):
    use(monkeypatch, traversal)
    check_every_stop(Space.of(shapes(700)[shape]))


@pytest.mark.parametrize("traversal", TRAVERSALS)
@pytest.mark.parametrize("name", spaces(24))
def test_each_traversal_in_other_metrics(monkeypatch, traversal, name):
    with interpreted():
        space = spaces(40)[name]
        use(monkeypatch, "lazy" if traversal == "boxed" and not space.embedding else traversal)
        check_every_stop(space)


@pytest.mark.parametrize("shape", ["lattice", "spread"])
def test_the_chosen_traversal_gives_the_naive_order(shape):
    check_every_stop(Space.of(shapes(1500)[shape]))


@pytest.mark.parametrize("kinds", [1, 12, 150])
def test_copies_are_left_out_of_the_traversal(monkeypatch, kinds):
    sizes, traverse = [], farthest._traverse
    monkeypatch.setattr(
        farthest, "_traverse", lambda space, *how: sizes.append(len(space)) or traverse(space, *how)
    )
    random = np.random.default_rng(kinds)
    rows = random.integers(30, size=(kinds, 3))[random.integers(kinds, size=2000)]
    rows[7] = rows[5] = rows[0]  # starts that copy each other and an earlier row
    check_every_stop(Space.of(rows))
    assert max(sizes) <= kinds + 3


def test_a_function_with_no_axioms_is_measured_from_each_point_to_the_picks():
    check_every_stop(Space.of(np.random.default_rng(0).random((150, 2)).tolist(), uneven))


def test_infinite_distances():
    def islands(a, b):
        return abs(a - b) if a % 3 == b % 3 else math.inf

    check_every_stop(Space.of(list(range(150)), ns.metrics.declare(islands)))


def test_a_declared_metric_takes_near_linear_work():
    calls = []
    for size in (500, 2000):
        metric = Counted()
        space = Space.of(np.random.default_rng(0).random((size, 2)), ns.metrics.declare(metric))
        metric.calls = 0
        ns.greedy(space)
        calls.append(metric.calls)
    assert calls[1] < 6 * calls[0]
    assert calls[1] < 150 * 2000


def test_pivots_save_calls_of_a_python_function():
    metric, data = Counted(), np.random.default_rng(0).random((2500, 3))
    order = ns.greedy(data.tolist(), metric=ns.metrics.declare(metric))
    assert metric.calls < 100 * len(data)
    assert_array_equal(order.indices, naive_greedy(ns.pairwise(data))[0])


def many_scales(size, decades):
    random = np.random.default_rng(0)
    return random.normal(size=(size, 3)) * 10 ** (-decades * random.random((size, 1)))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_new_pivots_on_the_way_down_the_scales_keep_the_order(monkeypatch, metric):
    use(monkeypatch, "pivot_embedding")
    data = many_scales(1200, 30)
    check_every_stop(Space.of(np.vstack([data, data[::6]]), metric))


def test_many_scales_take_a_few_times_the_work_of_one():
    calls = []
    for decades in (0, 20):
        metric = Counted()
        ns.greedy(many_scales(20_000, decades).tolist(), metric=ns.metrics.declare(metric))
        calls.append(metric.calls)
    assert calls[1] < 5 * calls[0]  # an embedding costs 11 calls a point, and serves 4 decades


def test_work_stays_near_linear_where_pivots_rule_out_nothing():
    calls = []

    def ancestry(a, b):
        """The leaves of a binary tree. A landmark tells apart no two in another branch."""
        calls.append(a)
        return 8.0 ** (a ^ b).bit_length() - 1

    order = ns.greedy(list(range(8192)), metric=ns.metrics.declare(ancestry))
    assert len(calls) < 160 * 8192
    assert order.indices.tolist() == sorted(
        range(8192), key=lambda row: (-(row & -row or 1e9), row)
    )


@pytest.mark.parametrize("given", [1, 1100])
@pytest.mark.parametrize("shape", ["uniform", "lattice", "copies"])
def test_batches_of_picks_met_through_an_index(monkeypatch, shape, given):
    use(monkeypatch, "lazy")
    data = shapes(3500)[shape]
    expected = naive_greedy(ns.pairwise(data), range(given), 2800)
    check(ns.greedy(data, 2800, start=range(given)), expected)


def test_few_picks_in_high_dimension_skip_most_pairs():
    metric = Counted()
    ns.greedy(np.random.default_rng(0).normal(size=(1000, 30)).tolist(), 100, metric=metric)
    assert metric.calls < 0.35 * 1000 * 100


def test_ids_never_repeat():
    order = ns.greedy(np.tile(np.eye(3), (2, 1)), 5)
    assert order.indices.tolist() == [0, 1, 2, 3, 4]
    assert order.radii[3:].tolist() == [0, 0]


def test_many_identical_points_and_huge_spread_finish():
    assert_array_equal(ns.greedy(np.ones((100_000, 3))).indices, np.arange(100_000))
    assert len(set(ns.greedy(2.0 ** -np.arange(1000)[:, None] * [1, 0, 0]).indices)) == 1000


def test_owned_items_come_first_and_are_not_listed():
    data, owned = np.split(shapes(400)["uniform"], [390])
    matrix = ns.pairwise(np.vstack([data, owned]))
    picks, radii, earlier, nearest, distances = naive_greedy(matrix, range(390, 400), 60)
    order = ns.greedy(data, 50, owned=owned)
    check(order, (picks[10:], radii[10:], earlier[10:], nearest[:390], distances[:390]))
    assert len(ns.greedy(data, radius=10, owned=owned)) == 0


def test_a_prefix_is_a_net():
    data = shapes(700)["uniform"]
    order = ns.greedy(data, radius=0.1)
    for epsilon in (0.1, 0.3, order.radii[20], 5, math.inf):
        assert ns.nets.is_net(data, order.net(epsilon), epsilon)
    assert len(order.net(order.radii[20])) == 20
    with pytest.raises(ValueError, match=r"call greedy with radius=0\.01"):
        order.net(0.01)


def test_changing_the_data_later_changes_no_assignment():
    data = shapes(700)["uniform"]
    order, expected = ns.greedy(data, 9), naive_greedy(ns.pairwise(data), size=9)
    data[:] = 0
    check(order, expected)


def test_one_point():
    check(ns.greedy([[1.0, 2, 3]]), naive_greedy(np.zeros((1, 1))))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n": 5}, ValueError, "n is 5 but there are only 4 rows"),
        ({"n": 0}, ValueError, "n must be at least 1"),
        ({"n": 1.5}, TypeError, "whole number"),
        ({"n": 1, "start": [0, 1]}, ValueError, "n must be at least 2"),
        ({"radius": math.nan}, ValueError, "at least 0"),
        ({"start": -1}, ValueError, "row -1"),
        ({"start": [1, 1]}, ValueError, "row 1 twice"),
        ({"start": []}, ValueError, "at least one row"),
        ({"start": 0.5}, TypeError, "row number"),
        ({"start": 1, "owned": [[1, 1, 1]]}, ValueError, "not both"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        ns.greedy(np.eye(4, 3), **options)


def test_a_faulty_distance_names_its_rows():
    def broken(a, b):
        return math.nan if {a, b} == {4, 9} else abs(a - b)

    with pytest.raises(ValueError, match="row 4 to row 9"):
        ns.greedy(list(range(10)), metric=broken)
