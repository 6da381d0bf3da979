"""Each scan beside what one core can do at all: python -m benchmarks.ceilings"""

import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

import nearspace as ns
from benchmarks.harness import best_time
from nearspace._jit import aligned, kernel
from nearspace._jit.vectors import add_products, load, splat, store, tile_zeros


@kernel
def multiply_bytes(words, rounds):
    """The filter's multiplications, on operands that never leave the first cache."""
    a = b = c = d = tile_zeros()
    first, second = splat(words[0], a), splat(words[1], a)
    for step in range(rounds):
        place = 128 * (step & len(words) // 128 - 1)
        ours, theirs = load(words, place, a), load(words, place + 64, a)
        a, b = add_products(a, ours, first), add_products(b, ours, second)
        c, d = add_products(c, theirs, first), add_products(d, theirs, second)
    store(words, 0, a + b + c + d)


def rate(amount, work):
    work()
    return amount / best_time(work, 1.0)[0] / 1e9


def scans():
    """Names, our rates, the ceilings, and their units."""
    random, words = np.random.default_rng(0), aligned((1024,), np.int32)
    products = rate(16 * len(tile_zeros()) * 10**7, lambda: multiply_bytes(words, 10**7))
    sites, queries = np.split(random.standard_normal((51_000, 384), np.float32), [50_000])
    for metric in ("euclidean", "manhattan"):
        index = ns.Index(sites, metric, threads=1)
        ours = rate(sites.size * len(queries), lambda: index.knn(queries))
        yield f"filter, {metric} noise", ours, products, "G byte products/s"
    large = random.standard_normal((500_000, 384), np.float32)
    bandwidth = rate(large.nbytes, large.max)
    for method, size in (("filter", large.size), ("scan", large.nbytes)):
        index = ns.Index(large, method=method, threads=1)
        yield f"{method}, one query", rate(size, lambda: index.knn(queries[0])), bandwidth, "GB/s"


def footprints():
    """The memory that an index keeps, as a multiple of its input in at least float32."""
    random = np.random.default_rng(0)
    for shape in (1_000_000, 2), (1_000_000, 3), (200_000, 16), (50_000, 384):
        sites = random.standard_normal(shape, np.float32)
        ns.Index(sites[:10_000])
        tracemalloc.start()
        index = ns.Index(sites)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        yield (
            f"{shape[0]:,} x {shape[1]}, {index.plan.method}",
            kept / sites.nbytes,
            peak / sites.nbytes,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        for name, ours, ceiling, unit in scans():
            print(f"{name:28} {ours:6.1f} of {ceiling:6.1f} {unit}: {ours / ceiling:.0%}")
    for name, kept, peak in footprints():
        print(f"{name:28} keeps {kept:.2f}x its float32 input; {peak:.2f}x while it is built")
