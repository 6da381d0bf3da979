"""Each scan beside what one core can do at all: python -m benchmarks.ceilings"""

import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

import nearspace as ns
from benchmarks.harness import best_time
from benchmarks.suites.sweep_items import texts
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


@kernel
def combine_bits(words, rounds):
    """Eight bitwise operations a round, on lines that never leave the registers."""
    a, b, c, d = load(words, 0, 8), load(words, 8, 8), load(words, 16, 8), load(words, 24, 8)
    for _ in range(rounds):
        a, b, c, d = a ^ (b & c), b ^ (c | d), c ^ (d & a), d ^ (a | b)
    store(words, 0, a ^ b ^ c ^ d)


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


def discrete_scans():
    """On noise, where nothing is skipped. A bit takes 5 operations to add, a cell of edits 8."""
    random, words = np.random.default_rng(0), aligned((32,), np.int64)
    limit, unit = rate(8 * 512 * 10**7, lambda: combine_bits(words, 10**7)), "G bit operations/s"
    for count, length in (1_000_000, 256), (125_000, 2048):
        codes = ns.Bits(random.integers(0, 256, (count, length // 8), np.uint8))
        index = ns.Index(codes[256:], "hamming", threads=1)
        ours = rate(5 * 256 * count * length / 2, lambda: index.knn(codes[:256]))
        yield f"bitslices, {length:,} bits", ours, limit, unit
    bandwidth = rate(codes.packed.nbytes, codes.packed.max)
    ours = rate(codes.packed.nbytes / 2, lambda: [index.knn(codes[row]) for row in range(8)]) * 8
    yield "bitslices, one query", ours, bandwidth, "GB/s"
    genes = texts(random, list(b"ACGT"), np.full(10_240 + 32, 100))
    ours = rate(8 * 32 * 10_240 * 100**2, lambda: ns.pairwise(genes[:32], genes[32:], threads=1))
    yield "edits, 512 strings at a time", ours, limit, unit
    a, b = texts(random, list(b"ACGT"), np.full(2, 1024))
    ours = rate(17 * 50 * 1024**2, lambda: ns.pairwise([a], [b] * 50, threads=1))
    yield "edits, one pair, 17 to a cell", ours, limit, unit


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
        for name, ours, ceiling, unit in (*scans(), *discrete_scans()):
            print(f"{name:30} {ours:6.1f} of {ceiling:6.1f} {unit}: {ours / ceiling:.0%}")
    for name, kept, peak in footprints():
        print(f"{name:28} keeps {kept:.2f}x its float32 input; {peak:.2f}x while it is built")
