"""`distance` and `pairwise`, from one pair to a million and more. No row should be below 1."""

import numpy as np
from scipy.spatial import distance as spatial

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, suite
from benchmarks.suites.metrics import drawn, edit_matrix
from benchmarks.suites.sweep_items import documents, mutated, texts, zipf

SHAPES = (10, 10), (100, 100), (1, 10_000), (10_000, 3), (1000, 1000)


def race(name, ours, peer, theirs, calls):
    """Quick calls are repeated, since the clock itself takes time."""

    def repeated(work):
        return lambda: [work() for _ in range(max(calls, 1))][-1]

    def agree(ours, theirs):
        return np.allclose(ours, theirs, atol=1e-6)

    return Race(name, repeated(ours), {peer: repeated(theirs)}, 1, agree)


@suite
def sweep_distance(threads):
    from rapidfuzz.distance import Levenshtein

    random = np.random.default_rng(7)
    for columns in (3, 768):
        a, b = random.random((2, columns))
        for name in ("euclidean", "cityblock", "cosine", "canberra", "jensenshannon"):
            ours, theirs = lambda: ns.distance(a, b, name), lambda: getattr(spatial, name)(a, b)
            yield race(f"distance {name}, {columns} columns", ours, "SciPy", theirs, 100)
    for length in (8, 200, 10_000):
        a, other = texts(random, list(b"ACGT"), np.full(2, length))
        for name, b in ("unrelated", other), ("related", mutated(random, a, length // 100 + 1)):
            ours, theirs = lambda: ns.distance(a, b), lambda: Levenshtein.distance(a, b)
            name = f"distance levenshtein, {length:,} letters, {name}"
            yield race(name, ours, "RapidFuzz", theirs, 10_000 // length)


def matrix_races(name, metric, items, peer, matrix, threads, shapes=SHAPES):
    for rows, columns in shapes:
        x, y = items[:rows], items[rows : rows + columns]
        ours, theirs = lambda: ns.pairwise(x, y, metric, threads=threads), lambda: matrix(x, y)
        title = f"pairwise {name}, {rows:,} x {columns:,}"
        yield race(title, ours, peer, theirs, 2000 // (rows * columns))


@suite
def sweep_pairwise(threads):
    from sklearn.metrics import pairwise_distances

    random, count = np.random.default_rng(7), 10_003

    def in_scipy(metric, rows, name, **options):
        ours = f"minkowski({options['p']})" if options else metric
        matrix = lambda x, y: spatial.cdist(x, y, metric, **options)  # noqa: E731
        return matrix_races(f"{ours}, {name}", ours, rows, "SciPy", matrix, threads)

    for columns in (3, 50):
        rows = random.lognormal(size=(count, columns))
        for metric in ("euclidean", "cosine", "braycurtis"):
            yield from in_scipy(metric, rows, f"{columns} columns")
    yield from in_scipy("minkowski", rows[:, :8], "8 columns", p=1.5)
    yield from in_scipy("jaccard", random.random((count, 200)) < 0.1, "200 flags")
    words = drawn(data.words(), count)
    genes = texts(random, list(b"ACGT"), np.full(200, 1000))
    for metric in ("levenshtein", "indel", "hamming"):
        edits = "RapidFuzz", lambda x, y: edit_matrix(x, y, threads, None, metric), threads
        yield from matrix_races(f"{metric}, words", metric, words, *edits)
        yield from matrix_races(f"{metric}, 1,000 letters", metric, genes, *edits, SHAPES[:2])
    sizes = random.lognormal(3, 0.8, count).astype(int) + 1
    rows = documents(random, zipf(random, 50_000, sizes.sum()), sizes)[:, :50_000]
    for metric in ("cosine", "euclidean", "manhattan"):
        scikit = "sklearn", lambda x, y: pairwise_distances(x, y, metric), threads
        yield from matrix_races(f"{metric}, sparse", metric, rows, *scikit)
