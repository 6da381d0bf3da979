import math

import numpy as np
import pytest
from net_cases import Counted, matrix_of, naive_tree, shapes, spaces, uneven

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.nets import forest
from nearspace.search.context import new_statistics
from nearspace.space import Space


def check(space, **options):
    tree = ns.spanning_tree(space, **options)
    assert list(zip(tree.distances, tree.left, tree.right, strict=True)) == naive_tree(
        matrix_of(space)
    )


@pytest.mark.parametrize("method", ["scan", "kdtree", "greedy_tree"])
@pytest.mark.parametrize("shape", shapes(24))
def test_each_method_gives_kruskals_tree(method, shape):
    check(Space.of(shapes(500)[shape]), threads=2, method=method)


@pytest.mark.parametrize("method", ["scan", "greedy_tree"])
@pytest.mark.parametrize("name", spaces(24))
def test_other_metrics(method, name):
    with interpreted():
        check(spaces(50)[name], method=method)


def test_clusters_larger_than_the_neighbor_lists_under_the_filter():
    random = np.random.default_rng(0)
    with interpreted():
        check(
            Space.of(random.random((90, 8)) + 9 * random.random((3, 8)).repeat(30, axis=0)),
            method="filter",
        )


def test_the_filter_takes_over_where_boxes_cannot_part_wide_clusters(monkeypatch):
    built, build = [], forest.build_segment
    monkeypatch.setattr(forest, "build_segment", lambda *how: built.append(1) or build(*how))
    random = np.random.default_rng(0)
    centers = random.normal(size=(60, 70)).repeat(12, axis=0)
    check(Space.of(centers + 0.1 * random.normal(size=centers.shape)), method="kdtree")
    assert built


def test_copies_join_the_lowest_row_at_distance_zero():
    directions = np.random.default_rng(0).permutation([[1.0, 0], [2, 0], [4, 0], [0, 1]] * 80)
    with interpreted():
        check(Space.of(directions, "cosine"))


def test_an_asymmetric_function_is_measured_from_the_lower_row():
    check(Space.of(np.random.default_rng(0).random((40, 2)).tolist(), uneven))


def test_a_declared_metric_measures_few_pairs():
    metric, data = Counted(), shapes(1500)["clusters"][:, :2]
    tree = ns.spanning_tree(data, ns.metrics.declare(metric))
    assert tree.distances.sum() == pytest.approx(
        ns.spanning_tree(data * 1 @ np.eye(2, 3)).distances.sum()
    )
    assert metric.calls < 0.25 * 1500**2 / 2


def tiny_clusters(size, width):
    random = np.random.default_rng(0)
    return random.random((5, 3))[random.integers(5, size=size)] + width * random.random((size, 3))


@pytest.mark.parametrize("method", ["kdtree", "greedy_tree"])
@pytest.mark.parametrize("width", [1e-6, 1e-9, 1e-12, 1e-15])
def test_tiny_clusters_give_kruskals_tree(method, width):
    check(Space.of(tiny_clusters(700, width)), method=method)


@pytest.mark.parametrize(
    ("method", "width"), [("kdtree", 1e-5), ("kdtree", 1e-10), ("greedy_tree", 1e-4)]
)
def test_tiny_clusters_are_linked_in_few_distances(monkeypatch, method, width):
    tallies = []

    def kept_statistics(size):
        tallies.append(new_statistics(size))
        return tallies[-1]

    monkeypatch.setattr(forest, "new_statistics", kept_statistics)
    ns.spanning_tree(tiny_clusters(100_000, width), method=method)
    assert 0 < sum(statistics.evaluations.sum() for statistics in tallies) < 60 * 100_000


def test_many_identical_points_make_a_star():
    tree = ns.spanning_tree(np.ones((100_000, 3)))
    assert not tree.left.any()
    assert tree.right.tolist() == list(range(1, 100_000))


@pytest.mark.parametrize("size", [0, 1, 2])
def test_the_smallest_inputs(size):
    check(Space.of(np.eye(size, 3)))


def test_a_faulty_distance_names_its_rows():
    with pytest.raises(ValueError, match="row 2 to row 5"):
        ns.spanning_tree(list(range(8)), lambda a, b: math.nan if (a, b) == (2, 5) else 1.0)
