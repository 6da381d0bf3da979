"""Small inputs that are hard for nets, and the naive definitions to check them against."""

import math

import numpy as np

import nearspace as ns
from nearspace.space import Space


def taxicab(a, b):
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def uneven(a, b):
    """Neither symmetric nor a metric."""
    return (a[0] - b[0]) ** 2 + max(a[1] - b[1], 0.0)


def shapes(size):
    """Three-column data with ties, copies, clusters, outliers and extreme scales."""
    random = np.random.default_rng(size)
    uniform = random.random((size, 3))
    return {
        "uniform": uniform,
        "lattice": random.integers(0, round(size ** (1 / 3)) + 1, (size, 3)).astype(float),
        "copies": uniform[random.integers(0, size // 12, size)],
        "identical": np.ones((size, 3)),
        "clusters": 1e-4 * uniform + random.random((7, 3))[random.integers(0, 7, size)],
        "spread": random.permutation(uniform * 2.0 ** -(np.arange(size)[:, None] % 900)),
        "tiny": uniform * 1e-200,
        "huge": uniform * 1e200,
        "offset": uniform + 1.7e9,
        "outlier": np.vstack([uniform[1:], [[1e160, 0, 0]]]),
    }


def spaces(size):
    """A space for each way in which a metric meets the triangle inequality."""
    random = np.random.default_rng(size)
    plane = random.integers(0, 9, (size, 2)).astype(float).tolist()
    words = ["".join(random.choice(list("abc"), random.integers(0, 7))) for _ in range(size)]
    places = random.integers(-2, 3, (size, 2)) * [45.0, 90.0] + random.integers(0, 2, (size, 1)) * [
        0,
        1e-6,
    ]
    line = random.random((size, 1)) * 60
    return {
        "function": Space.of(plane, ns.metrics.declare(taxicab)),
        "words": Space.of(words, "levenshtein"),
        "bits": Space.of(random.random((size, 12)) < 0.2, "jaccard"),
        "cosine": Space.of(random.normal(size=(size, 2)), "cosine"),
        "sqeuclidean": Space.of(plane, "sqeuclidean"),
        "antipodes": Space.of(places, "great_circle"),
        "saturated": Space.of(line, ns.metrics.schoenberg("euclidean", 5.0)),
    }


def matrix_of(space):
    return space.matrix(space.points, 1)


def naive_greedy(matrix, starts=(0,), size=None, radius=-1.0):
    """The picks, their radii and predecessors, and each point's nearest pick and distance."""
    picks, radii, predecessors = [], [], []
    nearest, distances = np.full(len(matrix), starts[0]), np.full(len(matrix), math.inf)
    while len(picks) < (size or len(matrix)):
        waiting = distances.copy()
        waiting[picks] = -1
        given = len(picks) < len(starts)
        row = starts[len(picks)] if given else int(waiting.argmax())
        if not given and waiting[row] <= radius:
            break
        picks.append(row)
        radii.append(math.inf if given else distances[row])
        predecessors.append(-1 if given else nearest[row])
        nearest[matrix[:, row] < distances] = row
        distances = np.minimum(distances, matrix[:, row])
        nearest[row], distances[row] = row, 0.0
    return picks, radii, predecessors, nearest, distances


def naive_tree(matrix):
    """Kruskal's edges as (distance, left, right), in order."""
    left, right = np.triu_indices(len(matrix), 1)
    trees, edges = np.arange(len(matrix)), []
    order = np.lexsort((right, left, matrix[left, right]))
    for a, b in zip(left[order].tolist(), right[order].tolist(), strict=True):
        if trees[a] != trees[b]:
            trees[trees == trees[a]] = trees[b]
            edges.append((matrix[a, b], a, b))
    return edges


class Counted:
    """Euclidean distance in Python, with a count of its calls."""

    calls = 0

    def __call__(self, a, b):
        self.calls += 1
        return math.dist(a, b)
