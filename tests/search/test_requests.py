"""The planner's choices, the ids that a query may find, and distances that break the rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import check_index

import nearspace as ns
from nearspace._jit import record
from nearspace.metrics.base import METRIC, Axioms, Metric
from nearspace.points import read_dense

SITES, QUERIES = np.random.default_rng(0).random((2, 3000, 3))


@record
class Products(NamedTuple):
    """Like `Negative`, it has the method names of release 0.3.0, which must keep working."""

    sites: np.ndarray
    queries: np.ndarray

    def focus(self, query):
        return query

    def distance(self, prepared, site, cutoff):
        return -9 * self.queries[prepared, 0] * self.sites[site, 0]

    def span(self, distance):
        return distance


@dataclass(frozen=True)
class Negative(Metric):
    axioms: Axioms = Axioms()  # noqa: RUF009

    def read(self, data, like=None):
        return read_dense(data, like)

    def ruler(self, sites, queries):
        return Products(sites.values, queries.values)


@pytest.mark.parametrize("k", [1, 10, 100])
def test_negative_distances_are_ranked_by_a_scan(k):
    found, matrix = (
        ns.Index(SITES, Negative()).knn(QUERIES[:9], k=k),
        -9 * QUERIES[:9, :1] * SITES[:, 0],
    )
    assert_array_equal(found.indices, matrix.argsort(axis=1)[:, :k])
    assert_array_equal(found.distances, np.sort(matrix)[:, :k])


def test_a_negative_distance_is_refused_where_it_would_mislead_pruning():
    with pytest.raises(ValueError, match=r"from row \d+ to row \d+ is negative"):
        ns.Index(SITES[:300], Negative(METRIC), "greedy_tree").knn(QUERIES[:9])


def test_an_empty_index_does_not_take_a_vector_for_scalars():
    vector = np.random.default_rng(0).random(384)
    index = ns.Index([], "euclidean")
    with pytest.raises(ValueError, match="384 items or one"):
        index.add(vector)
    assert index.add([vector]).tolist() == [0]
    assert index.add(vector).tolist() == [1]
    assert ns.Index([], "cosine").add(vector).tolist() == [0]
    assert ns.Index([], "cosine").knn(vector, k=3, radius=np.inf).indices.tolist() == [[-1] * 3]


@pytest.mark.parametrize(("queries", "method"), [(10, "scan"), (10**6, "kdtree")])
def test_the_plan_follows_the_expected_queries(queries, method):
    assert ns.Index(SITES, expected_queries=queries).plan.method == method


def test_a_plan_can_be_passed_on():
    plan = ns.Index(SITES).plan
    index = ns.Index(QUERIES[:200], method=plan)
    assert index.plan == plan
    check_index(index, QUERIES[:200], SITES[:5])


@pytest.mark.parametrize("memory", [None, "32MB"])
@pytest.mark.parametrize("method", ["scan", "kdtree"])
def test_members_as_queries_edges_and_weights(method, memory, tmp_path):
    data = SITES[np.random.default_rng(1).integers(60, size=900)] if memory else SITES[:900]
    index = ns.Index(data[:700], method=method)
    index.add(data[700:])
    index.remove(np.arange(0, 900, 7))
    if memory:
        index.save(tmp_path / "index")
        index = ns.load(tmp_path / "index", memory=memory)
    ids, weights = index.ids, np.arange(900.0)
    near = ns.pairwise(data[ids]) <= 0.2
    assert_array_equal(index.edges(radius=0.2), ids[np.argwhere(np.triu(near, 1))])
    assert_array_equal(index.edges(data[ids], 0.2)[:, 1], ids[np.nonzero(near)[1]])
    assert_allclose(index.weighted_counts(data[ids], [0.2], weights)[:, 0], near @ weights[ids])
    own, parts = index.knn(k=4), list(index.members(100, 800))
    rows = (ids >= 100) & (ids < 800)
    assert_array_equal(np.concatenate([part.ids for part in parts]), ids[rows])
    assert_array_equal(
        np.vstack([index.knn(part, k=4).indices for part in parts]), own.indices[rows]
    )
    counts = np.concatenate([index.count(part, 0.2) for part in parts])
    assert_array_equal(counts, near[rows].sum(axis=1) - 1)


def test_a_member_that_was_removed_since_is_counted_like_any_query():
    index = ns.Index(SITES, method="kdtree")
    [members] = index.members(10, 20)
    index.remove([12])
    near = ns.pairwise(SITES[10:20], SITES) <= 0.1
    near[:, 12] = near[np.arange(10), np.arange(10, 20)] = False
    assert_array_equal(index.count(members, 0.1), near.sum(axis=1))


@pytest.mark.parametrize("method", ["scan", "kdtree"])
def test_copies_share_one_search_and_none_finds_itself(method):
    random = np.random.default_rng(0)
    rows = random.integers(9, size=(40, 3))[(40 * random.random(420) ** 3).astype(int)]
    index = ns.Index(rows[:400], method=method)
    index.add(rows[400:])
    index.remove(np.arange(0, 420, 7))
    for k in (1, 5, 100):
        check_index(index, rows[index.ids], rows[:3], ids=index.ids, k=k)
    within = ns.pairwise(rows[index.ids])[..., None] <= [3, 0, 5]
    assert_array_equal(index.count_curves(radii=[3, 0, 5]), within.sum(axis=1) - 1)


@pytest.mark.parametrize(
    ("metric", "method", "radius"),
    [("euclidean", "filter", 2.6), ("cosine", "filter", 0.25), ("inner_product", "products", -14)],
)
def test_pairs_measure_each_pair_once_and_keep_their_order(metric, method, radius):
    rows = np.random.default_rng(0).standard_normal((7000, 14))
    index = ns.Index(rows, metric, method=method, threads=2)
    for removed in ([], [3, 4000]):
        index.remove(removed)
        found, both = index.pairs(radius), index.within(radius=radius)
        left = np.repeat(both.query_ids, both.counts)
        later = both.indices > left
        assert len(found) > 1000
        assert np.array_equal(found.left, left[later])
        assert np.array_equal(found.right, both.indices[later])
        assert np.array_equal(found.distances, both.distances[later])
        assert index.pair_counts([radius]).tolist() == [len(found)]


def test_a_radius_with_many_matches_measures_each_pair_once():
    calls = []

    def gap(a, b):
        calls.append(1)
        return abs(a[0] - b[0])

    index = ns.Index([(n, "") for n in range(3200)], gap, method="scan")
    calls.clear()
    assert index.within([(1000, ""), (2000, "")], 100).counts.tolist() == [201, 201]
    assert len(calls) == 2 * 3200
