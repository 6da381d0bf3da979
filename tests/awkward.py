"""Rows of numbers in the shapes that break shortcuts."""

import numpy as np

METRICS = [
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski(1.2)", "minkowski(3)"),
    *("minkowski(7.5)", "euclidean(weights=[4, 0, 0.01])", "manhattan(weights=[2, 1, 9])"),
    *("chebyshev(weights=[1, 0, 1])", "euclidean(box=1)", "manhattan([1, 3, 2], box=[1, 0, 2])"),
    *("cosine", "angular", "correlation", "mahalanobis", "great_circle", "haversine"),
]


def _scaled_rows(exponents):
    return lambda random, rows: rows * 2.0 ** exponents(random, (len(rows), 1))


SHAPES = {
    "normal": lambda random, rows: rows,
    "tiny": lambda random, rows: rows * 1e-200,
    "huge": lambda random, rows: rows * 1e200,
    "offset": lambda random, rows: rows * 1e-3 + 1.7e9,
    "lattice": lambda random, rows: np.round(rows),
    "repeated": lambda random, rows: rows[random.integers(0, 9, len(rows))],
    "identical": lambda random, rows: rows * 0 + 3,
    "sorted": lambda random, rows: np.sort(rows, axis=0),
    "heavy tails": lambda random, rows: random.standard_cauchy(rows.shape),
    "outliers": _scaled_rows(lambda random, shape: 40 * (random.random(shape) < 0.01)),
    "every scale": _scaled_rows(lambda random, shape: random.integers(-900, 900, shape)),
    "uneven columns": lambda random, rows: rows * 10.0 ** random.integers(-9, 9, rows.shape[1]),
    "far clusters": lambda random, rows: rows + 1e8 * rows[random.integers(0, 4, len(rows))],
    "sheet": lambda random, rows: (
        rows[:, :3] @ random.normal(size=rows[:, :3].T.shape[:1] + rows.shape[1:])
    ),
    "sparse": lambda random, rows: rows * (random.random(rows.shape) < 0.1),
}


def sites_and_queries(shape, sites, queries, columns, seed):
    """The first query is a copy of a site, and the second is far from them all."""
    random = np.random.default_rng(seed)
    rows = SHAPES[shape](random, random.normal(size=(sites + queries, columns)))
    rows[sites] = rows[0]
    rows[sites + 1] *= 1e4
    return rows[:sites], rows[sites:]
