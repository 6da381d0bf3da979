"""`sweep` for items that are not plain rows: a build and a search, beside the peer a user picks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, directed_hausdorff

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, same_distances, suite
from benchmarks.suites.metrics import edit_matrix, fpsim2_search, smallest, top_products

SIZES = (10_000, 1000), (1_000_000, 128)  # sites, and queries


@dataclass
class Peer:
    name: str
    nearest: Callable  # (sites, queries, k) -> a result that starts with the distances
    counts: Callable | None = None  # (sites, queries, radius) -> how many each query finds
    most: float = math.inf  # pairs: a slow scan answers that fraction of the queries for `nearest`


def scanning(name, matrix, most=math.inf):
    """A peer that fills the whole matrix. `matrix(queries, sites, cutoff)` may use the cutoff."""
    return Peer(
        name,
        lambda sites, queries, k: smallest(matrix(queries, sites, None), k),
        lambda sites, queries, radius: (matrix(queries, sites, radius) <= radius).sum(axis=1),
        most,
    )


def size_of(items):
    return items.shape[0] if sparse.issparse(items) else len(items)


def races(name, metric, peer, items, asked, threads, far=None):
    """The first `asked` items are the queries. With `far` ones, every kind of request is timed."""
    queries, sites = items[:asked], items[asked:]
    name, build = f"{name} {size_of(sites):,}", partial(ns.Index, sites, metric, threads=threads)
    requests = [("", queries, 10)]
    if far is not None:
        requests += [
            ("", queries[:1], 10),
            (" by scan", queries[:1], 10),
            ("", queries, 1),
            ("", queries, 1000),
            (" far", far, 10),
        ]
    for where, some, k in requests:
        k, few = min(k, size_of(sites)), int(min(size_of(some), peer.most / size_of(sites) + 1))
        theirs, method = some[:few], "scan" if where == " by scan" else "auto"
        yield Race(
            f"{name}: {size_of(some):,}{where}, k={k}",
            lambda: build(method).knn(some, k=k),
            {peer.name: lambda: peer.nearest(sites, theirs, k)},
            1,
            partial(same_distances, tolerance=1e-6),
            {peer.name: few / size_of(some)},
        )
    if far is None or peer.counts is None:
        return
    radius = np.quantile(ns.pairwise(queries[:8], sites, metric).min(axis=1), 0.5, method="lower")
    radius *= 1 + 1e-5  # clear of the peer's rounding
    listing = {peer.name: lambda: peer.counts(sites, queries, radius)}
    for call, ours in (
        ("within", lambda: build().within(queries, radius).counts),
        ("count", lambda: build().count(queries, radius)),
    ):
        yield Race(f"{name}: {asked:,}, {call}", ours, listing, 1, np.array_equal)
    if size_of(sites) <= 10 * asked:
        pairs = {peer.name: lambda: (peer.counts(sites, sites, radius) - 1).sum() // 2}
        yield Race(f"{name}: pairs", lambda: len(build().pairs(radius)), pairs, 1, np.equal)


def zipf(random, values, shape):
    return (values ** random.random(shape)).astype(int) - 1


def texts(random, letters, lengths):
    """Of these lengths, with the first letters the commonest."""
    codes = np.array(letters, np.uint32)[zipf(random, len(letters) + 1, lengths.sum())]
    text, ends = codes.tobytes().decode("utf-32"), lengths.cumsum().tolist()
    return [text[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]


def mutated(random, text, edits):
    letters = list(text)
    for place in random.integers(len(text), size=edits):
        letters[place] = ("", "A", letters[place] + "T")[place % 3]
    return "".join(letters)


@suite
def sweep_strings(threads):
    words, random = np.array(data.words(), object), np.random.default_rng(7)

    def race(name, items, asked, metric="levenshtein", far=None):
        peer = scanning("RapidFuzz", lambda x, y, most: edit_matrix(x, y, threads, most, metric))
        return races(f"{name}, {metric}", metric, peer, items, asked, threads, far)

    for count, asked in SIZES:
        total, few = count + asked, max(asked // 8, 16)
        names = (random.choice(words, total) + " " + random.choice(words[::300], total)).tolist()
        far = texts(random, range(48, 58), np.full(asked, 30))
        yield from race("names", names, asked, far=far)
        for metric in ("indel", "osa", "hamming"):
            yield from race("names", names, asked, metric)
        yield from race(
            "repeated", random.choice(words, count)[zipf(random, count, total)].tolist(), asked
        )
        han = texts(random, range(0x4E00, 0x6000), random.integers(2, 12, total))
        yield from race("Chinese", han, asked)
        paths = [f"/srv/archive/2024/{n // 997:04}/scan_{n:07}.tiff" for n in range(total)]
        yield from race("sorted paths", paths[:: total // few][:few] + paths[:count], few)
        if count < 1_000_000:
            lengths = random.lognormal(3, 1.2, count + few).astype(int)
            yield from race(
                "Cyrillic of skewed length", texts(random, range(0x430, 0x450), lengths), few
            )
    for count in (10, 50, 300):
        yield from race("a few names", names[: 20_000 + count], 20_000)
    for count, length in (100, 2000), (10_000, 300):
        genes = texts(random, list(b"ACGT"), np.full(count + 16, length))
        strains = [mutated(random, genes[n % 5], length // 50) for n in range(count + 16)]
        for metric in ("levenshtein", "hamming"):
            yield from race(f"unrelated DNA of {length:,}", genes, 16, metric)
        yield from race(f"related DNA of {length:,}", strains, 16)


def faiss_binary(threads):
    import faiss

    def flat(sites):
        faiss.omp_set_num_threads(threads)
        index = faiss.IndexBinaryFlat(8 * sites.packed.shape[1])
        index.add(sites.packed)
        return index

    return Peer(
        "faiss",
        lambda sites, queries, k: flat(sites).search(queries.packed, k),
        lambda x, y, radius: np.diff(flat(x).range_search(y.packed, int(radius) + 1)[0]),
    )


@suite
def sweep_bits(threads):
    import FPSim2  # noqa: F401  so that no timing includes its loading

    random, faiss = np.random.default_rng(7), faiss_binary(threads)
    fpsim2 = Peer("FPSim2", lambda x, y, k: fpsim2_search(x.packed, threads, k)(y.packed))

    def codes(count, length, halvings=1):
        draws = random.integers(0, 256, (halvings, count, length // 8), np.uint8)
        return np.bitwise_and.reduce(draws)

    for count, asked in SIZES:
        total = count + asked
        hashes = codes(count // 20, 64)[zipf(random, count // 20, total)] ^ codes(total, 64, 4)
        for name, packed, far in (
            ("64-bit hashes in clusters", hashes, ns.Bits(codes(asked, 64))),
            ("256 random bits", codes(total, 256), ns.Bits(codes(asked, 256, 4))),
            (
                "1,024 bits, repeated",
                codes(count // 8, 1024)[zipf(random, count // 8, total)],
                None,
            ),
        ):
            yield from races(name, "hamming", faiss, ns.Bits(packed), asked, threads, far)
        total, asked = min(total, 200_000 + asked), min(asked, 200)
        for name, packed, far in (
            ("2,048 bits, 1 in 128 set", codes(total, 2048, 7), ns.Bits(codes(asked, 2048))),
            ("512 bits, 7 in 8 set", ~codes(total, 512, 3), None),
        ):
            yield from races(name, "tanimoto", fpsim2, ns.Bits(packed), asked, threads, far)
    for count in (100, 1000):
        few = ns.Bits(codes(20_000 + count, 256))
        yield from races("a few of 256 random bits", "hamming", faiss, few, 20_000, threads)


def scikit(threads, metric, **options):
    from sklearn.neighbors import NearestNeighbors

    model = NearestNeighbors(metric=metric, n_jobs=threads, **options)
    return Peer(
        "sklearn",
        lambda sites, queries, k: model.fit(sites).kneighbors(queries, k),
        lambda x, y, radius: np.array([*map(len, model.fit(x).radius_neighbors(y, radius)[1])]),
    )


def documents(random, terms, sizes):
    """Rows of unit length, with these terms."""
    from sklearn.preprocessing import normalize

    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    entries = random.random(len(terms)) + 0.1, (owners, terms.astype(np.int32))
    return normalize(sparse.csr_matrix(entries, shape=(len(sizes), 2**20)))


def jaccard_by_product(queries, sites, _):
    from sklearn.preprocessing import MultiLabelBinarizer

    rows = MultiLabelBinarizer(sparse_output=True).fit_transform([*queries, *sites])
    sizes, split = np.diff(rows.indptr), len(queries)
    common = (rows[:split] @ rows[split:].T).toarray()
    return 1 - common / (sizes[:split, None] + sizes[split:] - common)


def centroid_races(rows, threads):
    """Short rows go to the nearest of a few long ones."""
    count, peer = rows.shape[0], scikit(threads, "cosine")
    for centers in (20, 500):
        members = sparse.csr_matrix((np.ones(count), (np.arange(count) % centers, range(count))))
        items = sparse.vstack([rows, members @ rows], "csr")
        yield from races("centroids, cosine", "cosine", peer, items, count, threads)


@suite
def sweep_sparse(threads):
    from sparse_dot_topn import sp_matmul_topn

    def counts(sites, queries, radius):
        found = sp_matmul_topn(queries, sites.T, sites.shape[0], 1 - radius, n_threads=threads)
        return np.diff(found.indptr)

    random = np.random.default_rng(7)
    topn = Peer("sparse_dot_topn", lambda x, y, k: top_products(y, x.T, k, threads), counts)
    for count, asked in SIZES:
        sizes = random.lognormal(2, 0.8, count + asked).astype(int) + 1
        terms, rare = zipf(random, 2**20, sizes.sum()), random.integers(2**20, size=sizes.sum())
        rows, strangers = documents(random, terms, sizes), documents(random, rare, sizes)
        yield from races(
            "Zipf's terms, cosine", "cosine", topn, rows, asked, threads, strangers[:asked]
        )
        yield from races("rare terms, cosine", "cosine", topn, strangers, asked, threads)
        if count == 10_000:
            yield from centroid_races(rows, threads)
        few = min(asked, 32_000_000 // count)
        for metric in ("euclidean", "manhattan"):
            peer = scikit(threads, metric)
            yield from races(f"Zipf's terms, {metric}", metric, peer, rows, few, threads)
        baskets = [set(basket.tolist()) for basket in np.split(terms // 8, sizes.cumsum()[:-1])]
        product = scanning("SciPy", jaccard_by_product)
        far = [{-1 - n, 4000 + n} for n in range(few)] if count < 1_000_000 else None
        yield from races("baskets, jaccard", "jaccard", product, baskets, few, threads, far)


def hausdorff_matrix(queries, sites, _):
    def both_ways(a, b):
        return max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])

    return np.array([[both_ways(query, site) for site in sites] for query in queries])


def hours_apart(a, b):
    return min((a[0] - b[0]) % 24, (b[0] - a[0]) % 24)


@suite
def sweep_others(threads):
    random, towns = np.random.default_rng(7), np.radians(data.places())

    def race(name, metric, peer, items, asked, far=None):
        return races(name, metric, peer, items, asked, threads, far)

    for count, asked in SIZES:
        total = count + asked
        places = random.choice(towns, total) + random.normal(0, 1e-4, (total, 2))
        ocean = np.radians(random.normal((-50, -130), 3, (asked, 2)))
        yield from race("places", "haversine", scikit(threads, "haversine"), places, asked, ocean)
        series = random.standard_normal((total, 48)).cumsum(axis=1)
        topics = random.dirichlet(np.full(20, 0.2), total)
        for name, metric, rows in (
            ("time series", "correlation", series),
            ("time series", "mahalanobis", series[:, :8]),
            ("topics", "jensenshannon", topics),
            ("topics", "braycurtis", topics),
            ("topics", "canberra", topics),
        ):
            known = {"VI": np.linalg.inv(np.cov(rows.T))} if metric == "mahalanobis" else {}
            peer = scanning("SciPy", lambda x, y, _: cdist(x, y, metric, **known), 8e6)
            ours = ns.metrics.mahalanobis(inverse=known["VI"]) if known else metric
            yield from race(f"{name}, {metric}", ours, peer, rows, asked)
        if count == 1_000_000:
            break
        tracks = [
            random.normal(size=(n, 2)).cumsum(axis=0) for n in random.integers(5, 90, count + 4)
        ]
        yield from race(
            "tracks, hausdorff", "hausdorff", scanning("SciPy", hausdorff_matrix, 1), tracks, 4
        )
        events = [zipf(random, 50, size).tolist() for size in random.integers(3, 30, total)]
        peer = scanning("RapidFuzz", lambda x, y, most: edit_matrix(x, y, threads, most))
        yield from race("sequences of events, edit", "edit", peer, events, asked)
        hours, peer = 24 * random.random((count + 20, 1)), partial(scikit, threads, hours_apart)
        yield from race("a function", hours_apart, peer(algorithm="brute"), hours, 20)
        declared = ns.metrics.declare(hours_apart)
        yield from race("a declared function", declared, peer(algorithm="ball_tree"), hours, 20)
