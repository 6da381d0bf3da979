import pickle
from unittest import mock

import numpy as np
import pytest
from rapidfuzz import distance as edits
from rapidfuzz import process
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace import dask
from nearspace.approximate import Approximate, Graph, Recall
from nearspace.search import subsets


def cloud(count, seed=0, columns=80):
    """Clusters that fill about 20 of the columns."""
    shape = np.random.default_rng(99)
    centers, mixing = shape.normal(size=(40, 20)), shape.normal(size=(20, columns))
    random = np.random.default_rng(seed)
    points = centers[random.integers(40, size=count)] + random.normal(size=(count, 20))
    return (points @ mixing).astype(np.float32)


SITES, QUERIES = cloud(6000), cloud(1500, seed=1)
MATRIX = cdist(QUERIES, SITES)


def recall_of(found, matrix):
    """Also checks that the distances are true and ordered, and that no id repeats."""
    measured = np.take_along_axis(matrix, found.indices, axis=1)
    np.testing.assert_allclose(found.distances, measured, rtol=1e-9, atol=1e-12)
    assert (np.diff(found.distances) >= 0).all()
    assert (np.diff(np.sort(found.indices)) > 0).all()
    k = found.indices.shape[1]
    return np.mean(measured <= np.partition(matrix, k - 1)[:, k - 1, None])


@pytest.fixture(scope="module", params=["ivf", "graph"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def index(method):
    with mock.patch("nearspace.approximate.tuning._SPARE", 0):  # or it would miss next to nothing
        return ns.Index(SITES, method=method, recall=0.9)


@pytest.mark.parametrize("k", [1, 3, 10, 30, 100])
def test_fresh_queries_reach_the_target(index, k):
    found = index.knn(QUERIES, k=k)
    assert 0.89 <= recall_of(found, MATRIX) < 1
    assert not found.certified.any()


def test_it_reports_what_it_measured(index, method):
    low, high = index.recall.interval
    assert 0.89 < low < index.recall.value < high
    assert low - 0.01 < recall_of(index.knn(QUERIES), MATRIX) < high + 0.01
    assert index.plan.method == method
    assert f"{index.recall.value:.3f}" in index.plan.reason


@pytest.mark.parametrize(
    ("metric", "theirs"), [("cosine", "cosine"), ("manhattan", "cityblock"), ("linf", "chebyshev")]
)
def test_other_vector_metrics(metric, theirs, method):
    index = ns.Index(SITES, metric, method, recall=0.97)
    assert index.plan.method == ("graph" if metric == "linf" else method)
    assert recall_of(index.knn(QUERIES), cdist(QUERIES, SITES, theirs)) >= 0.96


def test_strings():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("acgt"), random.integers(8, 16))) for _ in range(4500)]
    index = ns.Index(words[:4000], method="graph", recall=0.9)
    matrix = process.cdist(words[4000:], words[:4000], scorer=edits.Levenshtein.distance)
    assert index.plan.method == "graph"
    assert recall_of(index.knn(words[4000:]), matrix) >= 0.89


def test_a_python_function_is_called_for_only_some_sites():
    points = [complex(*pair) for pair in np.random.default_rng(0).random((460, 2))]
    sites, sample, fresh = points[:400], points[400:440], points[440:]
    index = ns.Index(sites, lambda a, b: abs(a - b), "graph", recall=0.8, sample_queries=sample)
    found = index.knn(fresh)
    assert recall_of(found, abs(np.subtract.outer(fresh, sites))) >= 0.79
    assert 10 < found.evaluations.mean() < 200


def test_sample_queries_tune_for_another_distribution(method):
    shifted = cloud(2000, seed=2) + np.random.default_rng(0).normal(0, 9, (2000, 80))
    index = ns.Index(SITES, method=method, recall=0.95, sample_queries=shifted[:1000])
    assert recall_of(index.knn(shifted[1000:]), cdist(shifted[1000:], SITES)) >= 0.94


def test_own_neighbors_leave_each_site_out(index):
    matrix = cdist(SITES[:1000], SITES)
    np.fill_diagonal(matrix, np.inf)
    found = index.knn(k=10)
    assert np.mean(found.distances[:1000] <= np.sort(matrix)[:, 9, None] * (1 + 1e-9)) >= 0.89
    assert (found.indices != np.arange(len(SITES))[:, None]).all()


def test_other_queries_stay_exact(index):
    radius = np.quantile(MATRIX, 0.002)
    assert (index.count(QUERIES, radius) == (radius >= MATRIX).sum(axis=1)).all()
    assert (index.within(QUERIES, radius).counts == (radius >= MATRIX).sum(axis=1)).all()
    assert recall_of(index.knn(QUERIES, k=101), MATRIX) == 1
    assert (index.knn(QUERIES, epsilon=0.01).distances <= np.sort(MATRIX)[:, :10] * 1.0101).all()


def test_a_radius_pads(index):
    radius = np.median(np.sort(MATRIX)[:, 5])
    found = index.knn(QUERIES, radius=radius)
    assert (found.distances[found.valid] <= radius).all()
    assert found.valid.sum() >= 0.89 * (radius >= MATRIX).sum(axis=1).clip(max=10).sum()


def test_answers_repeat_for_any_threads_and_batches(index, method, monkeypatch):
    monkeypatch.setattr("nearspace.approximate.tuning._SPARE", 0)  # as for `index`
    found = index.knn(QUERIES).indices
    for threads in (1, 5):
        again = ns.Index(SITES, method=method, recall=0.9, threads=threads)
        assert (again.knn(QUERIES).indices == found).all()
    assert (np.vstack([index.knn(query).indices for query in QUERIES[:50]]) == found[:50]).all()


@pytest.mark.parametrize("copies", [[4] * 1500, [1] * 5000 + [150] * 2, [30] * 300])
def test_duplicates_do_not_disconnect_it(copies, method):
    sites = np.repeat(SITES[: len(copies)], copies, axis=0)
    index = ns.Index(sites, method=method, recall=0.95)
    assert recall_of(index.knn(QUERIES), cdist(QUERIES, sites)) >= 0.94
    assert np.mean(index.knn(sites, k=1).distances == 0) >= 0.99


@pytest.mark.parametrize("seed", range(4))
def test_the_sites_that_were_held_back_do_not_spoil_the_recall(seed, method):
    sites = np.repeat(cloud(2000, seed + 2), 2, axis=0)
    index = ns.Index(sites, method=method, recall=0.95)
    assert recall_of(index.knn(QUERIES), cdist(QUERIES, sites)) >= 0.94


def test_it_saves_and_pickles(index, tmp_path):
    index.save(tmp_path / "graph.nsi")
    for again in (ns.load(tmp_path / "graph.nsi"), pickle.loads(pickle.dumps(index))):
        assert (again.knn(QUERIES).indices == index.knn(QUERIES).indices).all()
        assert (again.recall, again.plan) == (index.recall, index.plan)


def test_the_target_holds_for_filters_near_and_far(monkeypatch, method):
    monkeypatch.setattr(subsets, "_SCANS_A_BUILD", np.inf)  # or so small a subset is made exact
    side, cluster = SITES[:, 0] > 0, MATRIX[:40].argmin(axis=0)
    index = ns.Index(SITES, method=method, recall=0.95, tags={"cluster": cluster})
    spread, few, theirs = np.arange(6000) % 2 == 0, cluster == 0, cluster[MATRIX.argmin(axis=1)]
    for mask in spread, side, few:
        found = index.knn(QUERIES, among=mask)
        assert recall_of(found, np.where(mask, MATRIX, np.inf)) >= 0.94
        assert mask is not spread or found.certified.mean() < 0.1  # no exact search stood in
    remote = MATRIX.min(axis=0) > np.median(MATRIX.min(axis=0))  # from every query
    assert (
        recall_of(index.knn(QUERIES, k=1, among=remote), np.where(remote, MATRIX, np.inf)) >= 0.94
    )
    found = index.knn(QUERIES, different={"cluster": theirs})
    assert recall_of(found, np.where(theirs[:, None] != cluster, MATRIX, np.inf)) >= 0.94
    assert all(side[index.knn(query, among=side).indices].all() for query in QUERIES[:20])


def test_it_changes_and_a_removed_region_leaves_no_gap(method):
    index = ns.Index(SITES[:5000], method=method, recall=0.95)
    index.add(SITES[5000:])
    gone = np.argsort(MATRIX[0])[:1100]
    index.remove(gone)
    matrix = MATRIX.copy()
    matrix[:, gone] = np.inf
    found = index.knn(QUERIES)
    assert found.valid.all()
    assert recall_of(found, matrix) >= 0.94


@pytest.mark.parametrize("sites", [SITES[:, :3], SITES[:40], SITES[:0]])
def test_it_stays_exact_where_that_is_as_fast(sites):
    index, queries = ns.Index(sites, recall=0.9), QUERIES[:, : sites.shape[1]]
    index.add(SITES[-20:, : sites.shape[1]])
    assert index.recall is None
    assert "exact" in index.plan.reason
    everything = np.vstack([sites, SITES[-20:, : sites.shape[1]]])
    assert recall_of(index.knn(queries), cdist(queries, everything)) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"recall": 95}, "at most 1"),
        ({"recall": float("nan")}, "at most 1"),
        ({"recall": 0.9, "method": "kdtree"}, "is exact"),
        ({"method": "graph"}, "need a target"),
        ({"sample_queries": QUERIES}, "need a target"),
        ({"recall": 0.99, "sample_queries": QUERIES[:20]}, "at least 223"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ValueError, match=message):
        ns.Index(SITES, **arguments)


def clustered(count, seed, spread):
    """In 64 columns, of which each kind of `spread` fills its own share."""
    centers = np.random.default_rng(spread).normal(size=(200, 64))
    random = np.random.default_rng(seed)
    noise = random.normal(size=(count, 64)) * (np.arange(64) < spread)
    return (centers[random.integers(200, size=count)] + noise).astype(np.float32)


def test_the_target_holds_for_a_kind_of_item_that_came_later(method):
    parts = clustered(9000, 0, 6), clustered(1000, 1, 64), clustered(2400, 2, 6)
    index, queries = ns.Index(parts[0], method=method, recall=0.95), clustered(1000, 3, 64)
    index.add(parts[1])
    index.add(parts[2])
    assert len(index.segment_sizes) == 2
    assert recall_of(index.knn(queries), cdist(queries, np.vstack(parts))) >= 0.94


def test_the_target_holds_where_whole_clusters_were_removed(method):
    sites, centers = clustered(8000, 0, 16), np.random.default_rng(16).normal(size=(200, 64))
    queries = clustered(4000, 1, 16)
    gone, there = (cdist(rows, centers).argmin(axis=1) < 46 for rows in (sites, queries))
    index = ns.Index(sites, method=method, recall=0.95)
    index.remove(np.flatnonzero(gone))
    matrix = np.where(gone, np.inf, cdist(queries[there], sites))
    assert recall_of(index.knn(queries[there]), matrix) >= 0.94


@pytest.mark.parametrize("noise", [3, 10, 100])
def test_the_target_holds_for_queries_unlike_the_sites_and_is_reported(noise, method):
    queries = QUERIES + np.random.default_rng(0).normal(0, noise, QUERIES.shape)
    found = ns.Index(SITES, method=method, recall=0.95).knn(queries)
    reached, (low, high) = recall_of(found, cdist(queries, SITES)), found.recall.interval
    assert reached >= 0.94
    assert low - 0.01 < reached < high + 0.01


@pytest.mark.parametrize("noise", [3, 10])
def test_a_lone_query_unlike_the_sites_looks_further(noise):
    queries = QUERIES[:400] + np.random.default_rng(0).normal(0, noise, (400, 80))
    index = ns.Index(SITES, method="ivf", recall=0.95)
    assert lone_recall(index, queries, cdist(queries, SITES)) >= 0.94


def lone_recall(index, queries, matrix):
    found = np.vstack([index.knn(query).distances for query in queries])
    return np.mean(found <= np.partition(matrix, 9)[:, 9, None] + 1e-9)


def test_a_lone_query_near_the_center_allows_for_the_axes_left_out():
    random = np.random.default_rng(0)
    rows, centers = random.normal(size=(20_300, 256)), random.normal(size=(600, 256))
    rows = (rows + centers[random.integers(600, size=len(rows))]) * np.repeat([1, 0.45], 128)
    sites, queries = np.split(rows / np.linalg.norm(rows, axis=1, keepdims=True), [20_000])
    index = ns.Index(sites, method="ivf", recall=0.9)
    assert lone_recall(index, 0.2 * queries, cdist(0.2 * queries, sites)) >= 0.89


def test_a_lone_query_that_is_more_like_the_sites_than_those_of_the_tuning_loses_nothing():
    sample = QUERIES[500:] + np.random.default_rng(0).normal(0, 20, (1000, 80))
    index = ns.Index(SITES, method="ivf", recall=0.95, sample_queries=sample)
    assert lone_recall(index, QUERIES[:400], MATRIX[:400]) >= 0.94


def test_lone_queries_that_share_their_largest_products_find_them():
    random, shape = np.random.default_rng(1), (20_200, 1)
    heights, places = random.random(shape), random.normal(0, 0.15, shape)
    bumps = np.exp(-(((np.linspace(-1, 1, 196) - places) / random.uniform(0.1, 0.7, shape)) ** 4))
    rows = heights * bumps * (1 + 0.5 * random.random(bumps.shape))
    sites, others = np.split(rows.astype(np.float32), [-200])
    index = ns.Index(sites, "dot", "ivf", recall=0.95)
    for queries in 1 + 0.1 * random.random(others.shape), 0.2 * others + 1, others.max() - others:
        assert lone_recall(index, queries, -queries.astype(float) @ sites.T) >= 0.94


def test_a_batch_that_falls_short_is_searched_more_widely(method, monkeypatch):
    monkeypatch.setattr("nearspace.approximate.tuning._SPARE", 0)  # or spare effort would do
    clumps = SITES[:100].repeat(10, axis=0) + cloud(1000, seed=2) / 1000
    sites, easy = np.vstack([SITES[100:], clumps]), clumps * np.float32(1.001)  # near ten sites
    index = ns.Index(sites, method=method, recall=0.99, sample_queries=easy)
    matrix = cdist(QUERIES, sites)
    assert lone_recall(index, QUERIES[:500], matrix[:500]) < 0.97
    assert recall_of(index.knn(QUERIES), matrix) >= 0.98
    assert recall_of(index.knn(QUERIES[:100]), matrix[:100]) >= 0.98


def test_an_item_finds_itself():
    index = ns.Index(SITES, method="ivf", recall=0.8)
    assert (index.knn(SITES, k=1).distances == 0).all()


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_near_copies_do_not_make_the_tuning_too_easy(metric):
    random = np.random.default_rng(0)
    rows, queries = np.split(random.normal(size=(3000, 48)), [2000])
    sites = rows.repeat(10, axis=0) + random.normal(0, 0.01, (20_000, 48))
    index = ns.Index(sites, metric, "ivf", recall=0.95)
    matrix = cdist(queries, sites) if metric == "euclidean" else -queries @ sites.T
    assert lone_recall(index, queries, matrix) >= 0.94


def test_the_target_holds_under_a_budget(tmp_path, monkeypatch):
    monkeypatch.setattr("nearspace.approximate.tuning._SPARE", 0)  # or it would miss nothing
    sites = cloud(40_000)
    index = ns.build(sites, tmp_path / "large.nsi", memory="48MB", method="ivf", recall=0.9)
    found = index.knn(QUERIES[:600])
    assert len(index.segment_sizes) > 2
    assert 0.89 <= recall_of(found, cdist(QUERIES[:600], sites)) < 1
    assert (index.recall_target, index.plan.method, found.recall.k) == (0.9, "ivf", 10)
    own = index.knn(k=5)
    true = np.sort(cdist(sites[::80], sites))[:, 5, None]
    assert np.mean(own.distances[::80] <= true * (1 + 1e-9)) >= 0.89


@pytest.mark.parametrize("partition", ["given", "cells"])
def test_the_target_holds_on_a_cluster(partition, monkeypatch):
    monkeypatch.setattr("nearspace.approximate.tuning._SPARE", 0)
    tags = {"lot": np.arange(6000) % 2}
    index = dask.Index(SITES, method="ivf", recall=0.9, shards=3, partition=partition, tags=tags)
    found, lots = index.knn(QUERIES), np.arange(1500) // 750
    assert 0.89 <= recall_of(found, MATRIX) < 1
    assert found.recall.interval[0] < recall_of(found, MATRIX) < found.recall.interval[1]
    allowed = np.where(lots[:, None] == tags["lot"], MATRIX, np.inf)
    assert recall_of(index.knn(QUERIES, same={"lot": lots}), allowed) >= 0.89
    own, true = index.knn(k=5).compute(), np.sort(cdist(SITES[::6], SITES))[:, 5, None]
    reached = np.mean(own.distances[::6] <= true * (1 + 1e-9))
    assert reached >= 0.89
    assert own.recall.interval[0] - 0.01 < reached < own.recall.interval[1] + 0.01
    others = np.where(tags["lot"][::6, None] != tags["lot"], cdist(SITES[::6], SITES), np.inf)
    found = index.knn(k=5, different="lot").compute().distances[::6]
    assert np.mean(found <= np.sort(others)[:, 4, None] * (1 + 1e-9)) >= 0.89


def sheet(count, seed):
    """Rows that fill 12 of 40 columns evenly, so that every cell touches most others."""
    mixing = np.random.default_rng(99).normal(size=(12, 40))
    return (np.random.default_rng(seed).normal(size=(count, 12)) @ mixing * 8).round()


@pytest.mark.parametrize(
    ("metric", "dtype"), [("euclidean", "f8"), ("cosine", "f4"), ("euclidean", "i1")]
)
def test_under_a_target_a_query_visits_few_of_the_shards(metric, dtype):
    sites, queries = (sheet(n, n).clip(-127, 127).astype(dtype) for n in (12_000, 400))
    index, matrix = dask.Index(sites, metric, recall=0.9, shards=24), cdist(queries, sites, metric)
    exact = dask.Index(sites, metric, shards=24, partition="cells")
    assert index.plan.method == "cells"
    assert index.visits(queries).mean() < 12 < 20 < exact.visits(queries).mean()
    for k in (1, 10, 50):
        found = index.knn(queries, k=k)  # too few to be checked
        assert 0.89 <= recall_of(found, matrix) < 1
        assert not found.certified.any()  # although such small shards are searched exactly


def test_what_one_machine_answers_exactly_visits_every_shard_that_it_must():
    sites, queries = sheet(6000, 0), sheet(100, 1)
    index, matrix = dask.Index(sites, recall=0.8, shards=8), cdist(queries, sites)
    assert recall_of(index.knn(queries), matrix) < 1
    assert recall_of(index.knn(queries, epsilon=1e-12), matrix) == 1
    assert recall_of(index.knn(queries, k=101), matrix) == 1
    assert (index.count(queries, 130.5) == (matrix <= 130.5).sum(axis=1)).all()


def test_a_batch_that_falls_short_visits_more_shards(monkeypatch):
    sites, queries = sheet(6000, 0), sheet(1500, 1)
    index, matrix = dask.Index(sites, recall=0.8, shards=8), cdist(queries, sites)
    assert recall_of(index.knn(queries), matrix) < 0.96
    monkeypatch.setattr(index, "recall_target", 0.99)  # for which it was not tuned
    assert 0.98 <= recall_of(index.knn(queries), matrix) < 1


def test_own_neighbors_on_a_cluster_are_searched_more_widely_if_a_sample_falls_short(monkeypatch):
    index = dask.Index(SITES, method="ivf", recall=0.95, shards=1)
    monkeypatch.setattr(index, "recall_target", 0.999)  # for which it was not tuned
    lazy, true = index.knn(k=5), np.sort(cdist(SITES[::3], SITES))[:, 5, None]
    assert lazy.recall.value >= 0.999
    assert np.mean(lazy.compute().distances[::3] <= true * (1 + 1e-9)) >= 0.99


def test_under_a_budget_a_saved_graph_keeps_its_recall(index, tmp_path):
    index.save(tmp_path / "graph.nsi")
    found = ns.load(tmp_path / "graph.nsi", memory="64MB").knn(QUERIES)
    assert recall_of(found, MATRIX) >= 0.89


def clusters(count, seed):
    random = np.random.default_rng(seed)
    labels, centers = random.integers(8, size=count), np.random.default_rng(9).normal(size=(8, 48))
    return (centers[labels] + 0.5 * random.normal(size=(count, 48))).astype(np.float32), labels


@pytest.mark.parametrize("shards", [None, 4])
def test_the_target_holds_when_a_query_may_not_find_its_own_cluster(shards, monkeypatch):
    monkeypatch.setattr("nearspace.approximate.tuning._SPARE", 0)  # as in a larger index
    (sites, labels), (queries, theirs) = clusters(16_000, 0), clusters(100, 1)
    options = {"method": "ivf", "recall": 0.95, "tags": {"kind": labels}}
    index = dask.Index(sites, shards=shards, **options) if shards else ns.Index(sites, **options)
    matrix = np.where(theirs[:, None] != labels, cdist(queries, sites), np.inf)
    assert recall_of(index.knn(queries, different={"kind": theirs}), matrix) >= 0.94
    queries, matrix = queries[theirs == 0], matrix[theirs == 0]
    assert recall_of(index.knn(queries, among=labels != 0), matrix) >= 0.94
    if not shards:
        index.remove(np.flatnonzero(labels == 0))
        assert recall_of(index.knn(queries), matrix) >= 0.94


@pytest.mark.parametrize("how", ["added", "under a budget", "on a cluster"])
def test_parts_that_miss_the_target_together_are_searched_more_widely(how, monkeypatch, tmp_path):
    tuned, path = Approximate.tuned, tmp_path / "parts.nsi"
    monkeypatch.setattr(Approximate, "tuned", lambda it, on, _, insist: tuned(it, on, 0.5, insist))
    monkeypatch.setattr("nearspace.approximate.tuning._SPARE", 0)
    sites, queries = np.split(np.random.default_rng(0).normal(size=(24_300, 64)), [24_000])
    options, matrix = {"method": "ivf", "recall": 0.95}, cdist(queries, sites)
    if how == "added":
        index = ns.Index(sites[:18_000], **options)
        assert recall_of(index.knn(queries), matrix[:, :18_000]) < 0.9
        index.add(sites[18_000:])
        index.save(path)
    elif how == "under a budget":
        ns.build(sites, path, memory="48MB", **options)
    else:
        index = dask.Index(sites, shards=3, partition="given", **options)
        assert index.recall.value >= 0.95
    index = ns.load(path) if path.exists() else index
    found = index.knn(queries)  # too few to be checked
    assert 0.94 <= recall_of(found, matrix) < 1
    assert all((index.knn(queries[row]).indices == found.indices[row]).all() for row in range(5))


def test_nothing_is_tuned_for_queries_too_few_to_repay_it():
    sites = np.random.default_rng(0).normal(size=(20_000, 40)) @ SITES[:40]

    def method_for(count, method="auto"):
        return ns.Index(sites, None, method, recall=0.8, expected_queries=count).plan.method

    assert method_for(2000) == "filter"
    assert method_for(10**6) == method_for(2000, "ivf") == "ivf"


def test_the_interval_covers_when_misses_come_together():
    random, true, covered = np.random.default_rng(0), np.ones((300, 10)), 0
    for _ in range(400):
        chances = random.beta(1.9, 0.1, (300, 1))  # whose mean is 0.95
        low, high = Recall.of(1.0 + (random.random((300, 10)) > chances), true).interval
        covered += low <= 0.95 <= high
    assert 0.92 <= covered / 400 < 0.995


def test_no_whole_graph_is_built_where_a_small_one_is_slower_than_exact_search(monkeypatch):
    sizes, linked = [], Graph.linked
    monkeypatch.setattr(
        Graph, "linked", lambda self, *args: sizes.append(len(self.space)) or linked(self, *args)
    )
    index = ns.Index(np.random.default_rng(0).random((40_000, 256)) < 0.5, "hamming", recall=0.95)
    assert index.recall is None
    assert sizes == [4096]


def test_an_inverted_file_is_chosen_where_it_saves_work():
    random = np.random.default_rng(0)
    sites = np.sin(random.normal(size=(30_000, 10)) @ random.normal(0, 0.6, (10, 256)))
    index = ns.Index(sites.astype(np.float32), recall=0.9)
    assert index.plan.method == "ivf"
    assert index.knn(k=10).evaluations.max() < 1000


@pytest.mark.parametrize("given", [0, 1000])
def test_inner_products_reach_the_target(given):
    sites = SITES * np.random.default_rng(0).lognormal(0, 0.3, (len(SITES), 1)).astype("f4")
    queries = cloud(2000, seed=2) - 5
    sample = queries[:given] if given else None
    index = ns.Index(sites, "dot", "ivf", recall=0.9, sample_queries=sample)
    found = index.knn(queries[1000:])
    assert 0.89 <= recall_of(found, -(queries[1000:] @ sites.T.astype(float))) < 1
    assert (index.knn(queries[1000]).indices == found.indices[0]).all()


def test_lone_sums_of_two_items_find_the_nearer_one():
    random = np.random.default_rng(0)
    topics = random.normal(size=(300, 96))
    sites = topics[random.integers(300, size=12_000)] + 1.2 * random.normal(size=(12_000, 96))
    queries = sites[:400] + sites[400:800]
    index = ns.Index(sites, "cosine", "ivf", recall=0.95)
    true = (queries @ (sites / np.linalg.norm(sites, axis=1, keepdims=True)).T).argmax(axis=1)
    found = [index.knn(query, k=1).indices.item() for query in queries]
    assert np.mean(found == true) >= 0.94


def vocabulary():
    """Like token vectors: short ones crowd in a few topics, and long ones lie nearly alone."""
    random = np.random.default_rng(0)
    topics, lengths = random.normal(size=(150, 128)), random.uniform(0.5, 2.5, (12_000, 1))
    own = lengths * random.normal(size=(12_000, 128))
    return (topics[random.integers(150, size=12_000)] + own).astype(np.float32)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_lone_means_of_unrelated_items_find_each_of_them(metric, method, monkeypatch):
    monkeypatch.setattr("nearspace.approximate.tuning._SPARE", 0)  # as in a larger index
    sites = vocabulary()
    index = ns.Index(sites, metric, method, recall=0.95)
    assert index.plan.method == method
    for k in 2, 3, 4, 5:
        queries = sites[: 400 * k].reshape(400, k, -1).mean(axis=1)
        found = np.vstack([index.knn(query, k=k).distances for query in queries])
        true = np.sort(cdist(queries, sites, metric))[:, k - 1, None]
        assert np.mean(found <= true + 1e-9) >= 0.94


def test_a_metric_that_refuses_differences_is_still_tuned():
    sites, queries = np.abs(SITES), np.abs(QUERIES[:400])
    index = ns.Index(sites, "hellinger", "ivf", recall=0.9)
    assert index.plan.method == "ivf"
    roots = [np.sqrt(rows / rows.sum(axis=1, keepdims=True)) for rows in (queries, sites)]
    true = np.argsort(cdist(*roots))[:, None, :10]
    assert (index.knn(queries).indices[..., None] == true).any(axis=2).mean() >= 0.89


def test_the_target_holds_for_queries_like_the_first_items(monkeypatch):
    monkeypatch.setattr("nearspace.approximate.tuning._SPARE", 0)
    random = np.random.default_rng(0)
    topics, rare = random.normal(size=(100, 64)), random.normal(size=(200, 64))
    first = rare[random.integers(200, size=2400)] + 1.2 * random.normal(size=(2400, 64))
    rest = topics[random.integers(100, size=38_000)] + 1.2 * random.normal(size=(38_000, 64))
    queries, sites = np.split(np.vstack([first, rest]), [400])
    index = ns.Index(sites, "cosine", "ivf", recall=0.9)
    assert lone_recall(index, queries, cdist(queries, sites, "cosine")) >= 0.89


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [np.float32(1e35), np.float64(1e300)])
def test_huge_numbers_are_tuned_on_without_a_warning(scale, method):
    found = ns.Index(SITES * scale, method=method, recall=0.9).knn(QUERIES[:400] * scale)
    true = np.argsort(MATRIX[:400])[:, None, :10]
    assert (found.indices[..., None] == true).any(axis=2).mean() >= 0.89
