"""Past one machine's memory and past one machine, each against an ordinary index."""

import functools
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, best_time, suite
from benchmarks.under_limit import peaks

BUDGET = "128MB"


def identical(ours, theirs):
    return all(map(np.array_equal, ours, theirs))


def mixed(rows, columns, seed=0):
    """Rows with 16 degrees of freedom and some noise."""
    random = np.random.default_rng(0)
    mixing = random.standard_normal((16, columns), np.float32)
    random = np.random.default_rng(seed) if seed else random
    signal = random.standard_normal((rows, 16), np.float32) @ mixing
    return signal + 0.3 * random.standard_normal(signal.shape, np.float32)


def cube(rows):
    return np.random.default_rng(0).random((rows, 3))


def report_peaks(folder, rows, queries):
    (folder / "rehearsal").mkdir()
    for place, sites in ((folder, rows), (folder / "rehearsal", rows[:20_000])):
        np.save(place / "sites.npy", sites)
        np.save(place / "queries.npy", queries)
    steps = f"index build sites.npy --memory {BUDGET}", "search sites.nsi -q queries.npy -o out.csv"
    build, search = (peak / 1e6 for peak in peaks(folder, BUDGET, *steps))
    print(f"{rows.nbytes / 1e6:.0f} MB under {BUDGET}: peak {build:.0f} MB, then {search:.0f} MB")


@suite
def larger_than_memory(threads):
    """No speed is promised here, so the target is 0. The files are in the page cache."""
    for name, make in (("3-D", lambda: cube(22_000_000)), ("128-D", lambda: mixed(1_050_000, 128))):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)

            @functools.cache
            def split():
                rows = make()
                report_peaks(folder, rows[2000:], rows[:2000])
                return rows[2000:], rows[:2000]

            def build():
                split()
                files = folder / "sites.npy", folder / "sites.nsi"
                return ns.build(*files, memory=BUDGET, threads=threads)

            def whole():
                return ns.Index(split()[0], threads=threads)

            yield Race(f"build 4x the budget, {name}", build, {"in memory": whole}, 0)
            build_once, whole_once = functools.cache(build), functools.cache(whole)
            yield Race(
                f"2,000 queries on 4x the budget, {name}",
                lambda: (whole_once(), build_once().knn(split()[1]))[1],
                {"in memory": lambda: whole_once().knn(split()[1])},
                0,
                identical,
            )


@suite
def recall_under_a_budget(threads):
    """5 million x 128 under a quarter of that, beside exact search of the same file."""
    count, budget = 5_000_000, "640MB"
    with tempfile.TemporaryDirectory() as name:
        folder, pieces = Path(name), (mixed(100_000, 128, seed) for seed in range(1, 51))
        (folder / "rehearsal").mkdir()
        sites = np.lib.format.open_memmap(folder / "sites.npy", "w+", np.float32, (count, 128))
        for start, piece in zip(range(0, count, 100_000), pieces, strict=True):
            sites[start : start + 100_000] = piece
        np.save(folder / "rehearsal/sites.npy", sites[:50_000])
        del sites
        queries = mixed(10_000, 128)
        for place in (folder, folder / "rehearsal"):
            np.save(place / "queries.npy", queries)
        build = f"index build sites.npy --memory {budget} --recall 0.95 --threads {threads}"
        for step in (build, f"search sites.nsi -q queries.npy -o out.csv --threads {threads}"):
            seconds, [peak] = best_time(functools.partial(peaks, folder, budget, step), 1e-9)
            print(f"{step}: {seconds:.0f} s, peak {peak / 1e6:.0f} MB")
        index = ns.load(folder / "sites.nsi", threads=threads)
        size = (folder / "sites.nsi").stat().st_size
        print(f"{len(index.segment_sizes)} segments, {size / count:.0f} bytes an item")

        def reaches_the_target(found, exact):
            recall = np.mean(found.distances[: len(exact.distances)] <= exact.distances[:, -1:])
            print(f"recall {recall:.4f}; it reported {found.recall}")
            return recall >= 0.94

        exact = {"exact": lambda: index.knn(queries[:2000], epsilon=1e-12)}
        label = "10,000 queries on 4x the budget, recall 0.95"
        yield Race(label, lambda: index.knn(queries), exact, 0, reaches_the_target, {"exact": 0.2})


@contextmanager
def workers(count, trimming=True):
    import dask
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    untrimmed = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    os.environ.pop("MALLOC_TRIM_THRESHOLD_", None)  # an earlier cluster leaves it behind
    with (
        dask.config.set({} if trimming else untrimmed),
        LocalCluster(n_workers=count, **options) as local,
        Client(local, direct_to_workers=True),
    ):
        yield


def cases():
    yield "3-D 4M", lambda: data.split(cube(5_000_000), 1_000_000), None
    yield (
        "8-D 1M",
        lambda: data.split(np.random.default_rng(0).random((1_200_000, 8)), 200_000),
        None,
    )
    yield (
        "embeddings 384-D",
        lambda: data.split(data.array("vec_wordnet_minilm384"), 10_000),
        "cosine",
    )
    yield "Fashion-MNIST", lambda: (data.fashion(), data.fashion("t10k")), None
    yield "words", lambda: (data.words(), [word[::-1] for word in data.words()[::300]]), None


def cluster_races(threads, trimming):
    from nearspace import dask

    with workers(threads, trimming):
        for name, make, metric in cases():
            split = functools.cache(make)
            whole = functools.cache(lambda: ns.Index(split()[0], metric, threads=threads))
            for way, shards in (("copies", None), ("a shard each", threads)):
                index = functools.cache(lambda: dask.Index(split()[0], metric, shards=shards))
                yield Race(
                    f"{name}, {threads} workers, {way}{'' if trimming else ', untrimmed'}",
                    lambda: (whole(), index().knn(split()[1]))[1],
                    {"one process": lambda: whole().knn(split()[1])},
                    1 / 1.3,
                    identical,
                )


@suite
def cluster(threads):
    """Worker processes against as many threads in one. Copies are the default at these sizes."""
    return cluster_races(threads, trimming=True)


@suite
def cluster_untrimmed(threads):
    """The same, without the setting by which Dask's workers give back each freed array's pages."""
    return cluster_races(threads, trimming=False)


@suite
def shard_visits(threads):
    """A table of counts, with no race: the mean shards asked for 10 neighbors, as shards grow."""
    from nearspace import dask

    sets = {
        "3-D uniform 1M": lambda: (cube(1_002_000), None),
        "8-D uniform 1M": lambda: (np.random.default_rng(0).random((1_002_000, 8)), None),
        "towns": lambda: (data.places(), "great_circle"),
        "airborne LiDAR": lambda: (data.array("cloud_isprs_airborne_utm"), None),
        "GloVe 25-D": lambda: (data.array("vec_glove_twitter25"), None),
    }
    wide = {
        "Fashion-MNIST": lambda: (data.fashion(), None),
        "patches 1M": lambda: (data.patches(1_002_000), None),
        "sentences": lambda: (data.array("vec_wordnet_minilm384"), "cosine"),
    }
    for name, make in (sets | wide).items() if threads == os.cpu_count() else ():
        options = {"recall": 0.95, "partition": "cells"} if name in wide else {}
        rows, metric = make()
        (sites, queries), cells = data.split(rows, 2000), []
        for shards in (2, 4, 8, 16, 32, 64):
            index = dask.Index(sites, metric, shards=shards, **options)
            uneven = index.shard_sizes.max() / index.shard_sizes.mean()
            cells.append(f"{shards}: {index.visits(queries).mean():.2f} (largest {uneven:.2f}x)")
            if options:  # in batches that are too small to be checked
                found = np.vstack([index.knn(part).distances for part in np.split(queries, 5)])
                true = index.knn(queries, epsilon=1e-12).distances
                cells[-1] += f" recall {np.mean(found <= true[:, -1:]):.3f}"
        print(f"{name:16}", ", ".join(cells), flush=True)
    yield from ()
