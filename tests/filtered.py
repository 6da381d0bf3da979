"""Filters of every kind, checked against a scan over the allowed items."""

import numpy as np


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
    """Each as its arguments, and as a flag for each query and id. `theirs` are the queries'."""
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


def check(index, queries, matrix, tags, theirs, chosen=slice(None), k=4, radii=True):
    """`matrix` has the distances by id, and infinity for what can never be found."""
    radius = np.quantile(matrix[matrix < np.inf], 0.1, method="lower")
    for arguments, allowed in filters(tags, theirs)[chosen]:
        distances = np.where(allowed, matrix, np.inf)
        order = np.argsort(distances, axis=1, kind="stable")
        ranked = np.take_along_axis(distances, order, axis=1)
        found = computed(index.knn(queries, k=k, **arguments))
        np.testing.assert_array_equal(found.indices, np.where(ranked < np.inf, order, -1)[:, :k])
        np.testing.assert_array_equal(found.distances, ranked[:, :k])
        if not radii:
            continue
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
