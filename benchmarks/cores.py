"""How much faster builds and batches are on more cores: `python -m benchmarks.cores --data FOLDER`.

The first row is the machine's own limit: the same arithmetic on each thread, with nothing shared.
"""

import argparse
import functools
import os
from pathlib import Path

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import nearspace as ns
from benchmarks import data
from benchmarks.harness import best_time
from nearspace._jit import run_chunks


def cloud(count, seed=0):
    return np.random.default_rng(seed).random((count, 3))


def sentences():
    return data.array("vec_wordnet_minilm384").astype(np.float32)


def arithmetic():
    @numba.njit(nogil=True, fastmath=True)
    def spin(start, stop):
        values = np.ones(256, np.float32)
        for _ in range((stop - start) * 2000):
            for place in range(256):
                values[place] = values[place] * np.float32(0.5) + np.float32(0.25)
        return values.sum()

    return lambda threads: run_chunks(spin, 30_000, threads)


def build(rows, metric=None, **options):
    return lambda threads: ns.Index(rows, metric, threads=threads, **options).plan


def search(rows, queries, metric=None, k=10, **options):
    index = ns.Index(rows, metric, **options)

    def work(threads):
        index.threads = threads
        return index.knn(queries, k=k)

    return work


def misspelled(count):
    return [word[::-1][1:][::-1] + "x" for word in data.words()[:: 600_000 // count][:count]]


JOBS = {
    "arithmetic alone": arithmetic,
    "search: 2M queries in a cloud of 4M": lambda: search(cloud(4_000_000), cloud(2_000_000, 1)),
    "search: all neighbors in a cloud of 4M": lambda: search(cloud(4_000_000), None),
    "search: all neighbors of 51k sentences": lambda: search(sentences(), None, "cosine"),
    "search: 10k queries, 41k sentences": lambda: search(*data.split(sentences(), 10_000), "dot"),
    "search: 4k queries, 500k mixtures": lambda: search(*data.split(data.mixtures(504_000), 4000)),
    "search: 20k queries, 660k words": lambda: search(data.words(), misspelled(20_000), k=5),
    "search: 50k queries at recall 0.95": lambda: search(
        *data.split(data.mixtures(250_000), 50_000), "cosine", recall=0.95
    ),
    "build: a cloud of 10M": lambda: build(cloud(10_000_000)),
    "build: 1M mixtures, cosine": lambda: build(data.mixtures(1_000_000), "cosine"),
    "build: 1M mixtures, inner product": lambda: build(data.mixtures(1_000_000), "dot"),
    "build: 660k words": lambda: build(data.words()),
    "build: 200k mixtures, recall 0.95": lambda: build(
        data.mixtures(200_000), "cosine", recall=0.95
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=data.FOLDER)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, os.cpu_count()])
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    options = parser.parse_args()
    data.FOLDER = options.data
    for name in (name for name in JOBS if options.only in name):
        work, times = JOBS[name](), []
        work(max(options.threads))  # compiles
        for threads in options.threads:
            with threadpool_limits(threads):
                times.append(best_time(functools.partial(work, threads), 1.0)[0])
        gains = (f"{n}: {times[0] / t:4.1f}x" for n, t in zip(options.threads, times, strict=True))
        print(f"{name:42} {times[0]:6.2f} s  ", "  ".join(gains), flush=True)


if __name__ == "__main__":
    main()
