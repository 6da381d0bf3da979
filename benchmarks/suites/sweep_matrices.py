"""`pairwise` under many metrics, each beside the fastest peer."""

import numpy as np
from scipy.spatial import distance as spatial

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, suite
from benchmarks.suites.metrics import drawn, edit_matrix
from benchmarks.suites.sweep_items import documents, texts, zipf

SHAPES = (300, 9000), (2000, 2000)


def agree(ours, theirs):
    return np.allclose(ours, theirs, atol=1e-6)


def matrix_races(name, metric, items, peer, matrix, threads, shapes=SHAPES):
    for rows, columns in shapes:
        x, y = items[:rows], items[rows : rows + columns]
        ours, theirs = lambda: ns.pairwise(x, y, metric, threads=threads), lambda: matrix(x, y)
        yield Race(f"pairwise {name}, {rows:,} x {columns:,}", ours, {peer: theirs}, 1, agree)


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
        yield from matrix_races(f"{metric}, 1,000 letters", metric, genes, *edits, [(100, 100)])
    sizes = random.lognormal(3, 0.8, count).astype(int) + 1
    rows = documents(random, zipf(random, 50_000, sizes.sum()), sizes)[:, :50_000]
    for metric in ("cosine", "euclidean", "manhattan"):
        scikit = "sklearn", lambda x, y: pairwise_distances(x, y, metric), threads
        yield from matrix_races(f"{metric}, sparse", metric, rows, *scikit)
