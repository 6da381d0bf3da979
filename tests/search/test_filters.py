"""Every filter gives what a scan over the allowed items gives."""

import copy

import numpy as np
import pytest

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.search import subsets

RNG = np.random.default_rng(0)


def tags_for(count, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "tenant": np.array(["a", "b", "c", "d"], object)[
            rng.choice(4, count, p=[0.6, 0.3, 0.1, 0])
        ],
        "doc": rng.integers(count // 3 + 1, size=count),
        "parity": np.arange(count) % 2,
    }


def filters(tags, theirs):
    """Each as its arguments, and as a flag for each query and id. `theirs` has the queries' tags."""
    rng, count = np.random.default_rng(1), len(tags["doc"])
    same = {name: theirs[name][:, None] == tags[name] for name in tags}
    half, few = rng.random(count) < 0.5, np.arange(count) % 23 == 1

    def of(*names):
        return {name: theirs[name] for name in names}

    return [
        ({"among": half}, half),
        ({"among": np.flatnonzero(few)}, few),
        ({"among": []}, few & False),
        ({"same": {"tenant": "b"}}, tags["tenant"] == "b"),
        ({"same": {"tenant": "d"}}, few & False),
        ({"same": of("tenant")}, same["tenant"]),
        ({"different": of("tenant")}, ~same["tenant"]),
        ({"different": {"parity": 1}, "among": half}, half & (tags["parity"] == 0)),
        ({"same": of("parity", "doc")}, same["parity"] & same["doc"]),
        (
            {"same": of("tenant"), "different": of("parity"), "among": half},
            same["tenant"] & ~same["parity"] & half,
        ),
    ]


def computed(found):
    return found.compute() if hasattr(found, "compute") else found


def check(index, queries, matrix, tags, theirs, chosen=slice(None), k=4):
    """`matrix` has the distances by id, and infinity for what can never be found."""
    radius = np.quantile(matrix[matrix < np.inf], 0.1, method="lower")
    for arguments, allowed in filters(tags, theirs)[chosen]:
        distances = np.where(allowed, matrix, np.inf)
        order = np.argsort(distances, axis=1, kind="stable")
        ranked = np.take_along_axis(distances, order, axis=1)
        found = computed(index.knn(queries, k=k, **arguments))
        np.testing.assert_array_equal(found.indices, np.where(ranked < np.inf, order, -1)[:, :k])
        np.testing.assert_array_equal(found.distances, ranked[:, :k])
        near = ranked <= radius
        matches = computed(index.within(queries, radius, **arguments))
        np.testing.assert_array_equal(matches.indices, order[near])
        counts = computed(index.count(queries, radius, **arguments))
        np.testing.assert_array_equal(counts, near.sum(axis=1))


def check_own(index, matrix, tags, ids, chosen=slice(None)):
    matrix = np.where(np.eye(len(matrix), dtype=bool), np.inf, matrix)
    matrix[:, np.setdiff1d(np.arange(len(matrix)), ids)] = np.inf
    check(index, None, matrix[ids], tags, {name: x[ids] for name, x in tags.items()}, chosen)
    radius, half = np.quantile(matrix[matrix < np.inf], 0.2), np.arange(len(matrix)) % 4 < 2
    pairs = index.pairs(radius, same="tenant", different=["parity"], among=half)
    half[np.setdiff1d(np.arange(len(matrix)), ids)] = False
    alike = {name: x[:, None] == x for name, x in tags.items()}
    allowed = alike["tenant"] & ~alike["parity"] & half[:, None] & half
    expected = np.argwhere(np.triu(allowed & (matrix <= radius))).tolist()
    assert sorted(np.column_stack([pairs.left, pairs.right]).tolist()) == expected != []


def words(count):
    return ["".join(RNG.choice(list("abcd"), RNG.integers(2, 7))) for _ in range(count)]


GRID = RNG.integers(12, size=(206, 2)).astype(float)
SETS = [set(RNG.choice(15, 4).tolist()) for _ in range(206)]
TABLE = {"shop": [f"s{x}" for x in RNG.integers(90, size=206)], "price": GRID[:, 0]}
CASES = {
    **{name: (GRID, None) for name in ("scan", "stripes", "kdtree", "filter")},
    **{name: (GRID, None) for name in ("greedy_tree", "navigating", "clarkson", "karger_ruhl")},
}


@pytest.fixture(params=["together", "apart"])
def planning(request, monkeypatch):
    """Small data takes the paths of large data if calls and builds cost nothing."""
    if request.param == "apart":
        monkeypatch.setattr(subsets, "_CALL_NANOSECONDS", 0)
        monkeypatch.setattr(subsets, "_SCANS_A_BUILD", 8)
    with interpreted():
        yield


@pytest.mark.parametrize("method", CASES)
def test_every_method_finds_the_allowed_items(method, planning):
    data, metric = CASES[method]
    space = ns.Index(data, metric, "scan").get(np.arange(206))
    sites, queries = space[:200], space[200:]
    tags = tags_for(200)
    index = ns.Index(sites, metric, method, 1, tags=tags)
    check(index, queries, ns.pairwise(queries, sites, metric), tags, tags_for(6, 1))


def test_own_neighbors_and_pairs(planning):
    rows, tags = GRID[:60], tags_for(60)
    index = ns.Index(rows, method="kdtree", threads=1, tags=tags)
    check_own(index, ns.pairwise(rows), tags, np.arange(60))
