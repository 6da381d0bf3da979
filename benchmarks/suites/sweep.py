"""Awkward shapes, sizes and requests, each beside the fastest peer."""

import numpy as np

import nearspace as ns
from benchmarks.harness import Race, same_distances, suite
from benchmarks.suites.vectors import scanners, tree_builders


def shapes(count, columns):
    random = np.random.default_rng(count + columns)
    normal = random.standard_normal((count, columns))
    centers = random.standard_normal((50, columns))[random.integers(50, size=count)]
    yield "clustered", centers + normal * random.choice([0.003, 0.1], (count, 1))
    yield "heavy-tailed", random.standard_t(1.5, (count, columns))
    yield "sorted walk", normal.cumsum(axis=0)
    yield "duplicated", normal[random.integers(count // 20 + 12, size=count)]
    yield "integer", random.integers(0, 12, (count, columns))


def peer_builders(sites, threads):
    """Trees in few columns, and scans in many."""
    sites = sites.astype(np.float64)
    builders = tree_builders(sites, threads) if sites.shape[1] <= 16 else {}
    builders.pop("napf", None)  # never the fastest, and it overflows its stack on duplicates
    if sites.shape[1] > 4:
        builders["faiss"] = lambda: scanners(sites, "euclidean", threads, ["faiss"])["faiss"]
    return builders


def agree(ours, theirs):
    """A float32 peer loses the digits of near points far from the origin, so it is not judged."""
    return theirs[0].dtype == np.float32 or same_distances(ours, theirs)


def races(name, sites, threads, requests):
    """Build and search together, as a user who wants one answer would."""
    builders, random = peer_builders(sites, threads), np.random.default_rng(1)
    for count, k, shift in requests:
        queries = sites[random.integers(len(sites), size=count)] + shift * sites.std()
        queries = queries + random.normal(0, 0.01, queries.shape)
        k = min(k, len(sites))
        calls = {peer: lambda build=build: build()(queries, k) for peer, build in builders.items()}
        yield Race(
            f"{name} {len(sites):,} x {sites.shape[1]}: {count:,}{' far' * (shift > 0)}, k={k}",
            lambda: ns.Index(sites, threads=threads).knn(queries, k=k),
            calls,
            1,
            agree,
        )


@suite
def sweep_small(threads):
    for columns in (3, 16, 128):
        for name, sites in shapes(10_000, columns):
            yield from races(name, sites, threads, [(5000, 10, 0)])
        yield from races(name, sites, threads, [(1000, 1000, 0), (1000, 10, 30)])


@suite
def sweep_large(threads):
    for columns, count, queries in (
        (3, 1_000_000, 100_000),
        (16, 1_000_000, 2000),
        (128, 200_000, 2000),
    ):
        for name, sites in shapes(count, columns):
            yield from races(name, sites, threads, [(queries, 10, 0)])
        _, sites = next(shapes(count, columns))
        yield from races("clustered", sites, threads, [(1, 10, 0), (1000, 1000, 0), (1000, 10, 30)])


@suite
def single_queries(threads):
    """A built index is asked one query a call, as by a service."""
    random = np.random.default_rng(0)
    for count, columns in (1000, 3), (100_000, 3), (1000, 16), (20_000, 8), (20_000, 128):
        sites = random.standard_normal((count, columns))
        index = ns.Index(sites, threads=threads)
        peers = {peer: build() for peer, build in peer_builders(sites, threads).items()}
        calls = random.standard_normal((2000, 1, columns))
        yield Race(
            f"{count:,} x {columns}: one query a call",
            lambda: [index.knn(query, k=10) for query in calls][-1],
            {name: lambda f=f: [f(q, 10) for q in calls][-1] for name, f in peers.items()},
            1,
            agree,
        )


@suite
def few_sites(threads):
    """Each of many rows goes to its nearest centers, as in k-means or a color palette."""
    random = np.random.default_rng(0)
    for columns, count in (3, 256), (16, 100), (16, 1000), (128, 100), (128, 1000):
        sites, queries = np.split(random.standard_normal((count + 20_000, columns)), [count])
        builders = peer_builders(sites, threads)
        builders = builders if columns < 16 else {"faiss": builders["faiss"]}
        for k in (1, 10):
            yield Race(
                f"{count:,} x {columns}: 20,000 queries, k={k}",
                lambda: ns.Index(sites, threads=threads).knn(queries, k=k),
                {peer: lambda b=build: b()(queries, k) for peer, build in builders.items()},
                1,
                agree,
            )
