"""Changing and reopening an index, each against building it afresh."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import nearspace as ns
from benchmarks.harness import Race, same_distances, suite

BATCH = 1000


def grown(points, threads, between=None):
    index = ns.Index(points[:BATCH], threads=threads)
    for start in range(BATCH, len(points), BATCH):
        index.add(points[start : start + BATCH])
        if between is not None:
            index.knn(between, k=10)
    return index


@suite
def changing(threads):
    random = np.random.default_rng(0)
    points, queries = random.random((1_000_000, 3)), random.random((100_000, 3))
    for name, between in (("adds alone", None), ("10 queries between", queries[:10])):
        yield Race(
            f"grow to 1M 3-D by 1,000, {name}",
            lambda: grown(points, threads, between),
            {"one bulk build": lambda: ns.Index(points, threads=threads)},
            target=1 / 10,
        )
    for size in (1_000_000, 725_000, 143_000):  # the first has the most segments
        index = functools.cache(lambda: grown(points[:size], threads))
        fresh = functools.cache(lambda: ns.Index(points[:size], threads=threads))
        yield Race(
            f"query after growing to {size:,}",
            lambda: index().knn(queries, k=10),
            {"fresh index": lambda: fresh().knn(queries, k=10)},
            1 / 2,
            same_distances,
        )


@suite
def opening(threads):
    """The file is in the page cache, as the data to rebuild from is."""
    random = np.random.default_rng(0)
    for name, shape, dtype in (
        ("3-D", (29_000_000, 3), np.float64),
        ("384-D", (520_000, 384), np.float32),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "index.nsi")

            @functools.cache
            def points():
                rows = random.random(shape, dtype)
                ns.Index(rows).save(path)
                print(f"{name}: the file has {path.stat().st_size / 1e9:.2f} GB")
                return rows

            def reopened():
                query = points()[7]
                return ns.load(path, threads=threads).knn(query)

            yield Race(
                f"open 1 GB of {name}, verify, one query",
                reopened,
                {"rebuild": lambda: ns.Index(points(), threads=threads).knn(points()[7])},
                3,
                same_distances,
            )
