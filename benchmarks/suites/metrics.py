"""Strings, fingerprints, sparse rows, and whole matrices of distances."""

import gzip
import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, same_distances, suite


def lines_of(name):
    return gzip.decompress(data.path(name).read_bytes()).decode().splitlines()


def drawn(items, count, seed=0):
    return [items[i] for i in np.random.default_rng(seed).choice(len(items), count, replace=False)]


def smallest(matrix, k):
    return (np.sort(np.partition(matrix, k - 1, axis=1)[:, :k], axis=1),)


def edit_matrix(queries, sites, threads, cutoff=None, metric="levenshtein"):
    from rapidfuzz import distance, process

    scorer = getattr(distance, "OSA" if metric == "osa" else metric.title()).distance
    options = {"score_cutoff": cutoff and int(cutoff), "dtype": np.int16, "workers": threads}
    return process.cdist(queries, sites, scorer=scorer, **options)


def extracted(query, sites):
    from rapidfuzz import distance, process

    return [hit[1] for hit in process.extract(query, sites, scorer=distance.Levenshtein.distance)]


def nearest_strings(name, sites, queries, few, threads, target):
    index = ns.Index(sites, threads=threads)
    return Race(
        name,
        lambda: index.knn(queries, k=5),
        {"RapidFuzz": lambda: smallest(edit_matrix(queries[:few], sites, threads), 5)},
        target,
        same_distances,
        {"RapidFuzz": few / len(queries)},
    )


@suite
def words(threads):
    sites = data.words()
    typos = [line.split("\t")[0] for line in drawn(lines_of("misspell_codespell.tsv.gz"), 2000)]
    yield nearest_strings("5 nearest of 660k words", sites, typos, 256, threads, 15)
    index = ns.Index(sites, threads=threads)
    yield Race(
        "words within 2 edits",
        lambda: index.within(typos, 2),
        {"RapidFuzz": lambda: np.nonzero(edit_matrix(typos[:256], sites, threads, cutoff=2) <= 2)},
        20,
        lambda ours, theirs: np.array_equal(ours.counts[:256], np.bincount(theirs[0], None, 256)),
        {"RapidFuzz": 256 / len(typos)},
    )
    few = drawn(sites, 10_000)
    small = ns.Index(few, threads=threads)
    yield Race(
        "5 nearest of 10k words, one query a call",
        lambda: [small.knn(typo, k=5).distances[0].tolist() for typo in typos[:50]],
        {"RapidFuzz": lambda: [extracted(typo, few) for typo in typos[:50]]},
        2,
        operator.eq,
    )
    yield Race(
        "pairwise levenshtein, 2000 x 2000 words",
        lambda: ns.pairwise(typos, few[:2000], threads=threads),
        {"RapidFuzz": lambda: edit_matrix(typos, few[:2000], threads)},
        2,
        np.array_equal,
    )
    some = drawn(sites, 100_000)
    yield Race(
        "self-join of 100k words within 1 edit, with the build",
        lambda: ns.Index(some, threads=threads).pairs(1),
        {"RapidFuzz": lambda: np.nonzero(edit_matrix(some[:1000], some, threads, cutoff=1) <= 1)},
        20,
        lambda ours, theirs: (ours.left < 1000).sum() == (theirs[0] < theirs[1]).sum(),
        {"RapidFuzz": 2 * 1000 / len(some)},  # given the same list twice, it does half the pairs
    )


def phrases(count, seed):
    """Runs of words, drawn by Zipf's law, from 30 to 200 characters long."""
    random, vocabulary = np.random.default_rng(seed), np.array(drawn(data.words(), 50_000), object)
    vocabulary[:2000] = sorted(vocabulary[:2000], key=len)
    picks = (len(vocabulary) ** random.random((count, 40))).astype(int) - 1
    lengths = random.integers(30, 201, count)
    return [" ".join(row)[:n] for row, n in zip(vocabulary[picks], lengths, strict=True)]


@suite
def long_strings(threads):
    name = "5 nearest of 100k phrases of 30 to 200 characters"
    yield nearest_strings(name, phrases(100_000, 0), phrases(32, 1), 32, threads, 2)
    molecules = drawn(
        [text for text in lines_of("smiles_moses.txt.gz") if len(text) >= 30], 100_256
    )
    name = "5 nearest of 100k SMILES"
    yield nearest_strings(name, molecules[256:], molecules[:256], 128, threads, 2)


def fpsim2_search(packed, threads, k=10):
    """FPSim2's own top-k kernel, on its own layout: an id, the words, then the count of bits."""
    from FPSim2.FPSim2lib import GenericSearch

    def layout(rows):
        words = np.ascontiguousarray(rows).view(np.uint64)
        counts = np.bitwise_count(words).sum(axis=1, dtype=np.uint64)
        return np.column_stack([np.arange(len(rows), dtype=np.uint64), words, counts])

    table = layout(packed)
    table = table[np.argsort(table[:, -1], kind="stable")]

    def search(queries):
        def one(query):
            return 1 - GenericSearch(query, table, 0.0, k, 0, 0, len(table))["coeff"]

        with ThreadPoolExecutor(threads) as pool:
            return (np.array(list((pool.map if threads > 1 else map)(one, layout(queries)))),)

    return search


def tanimoto(name, packed, threads, target):
    sites, queries = data.split(packed, 1000)
    index, peer = ns.Index(ns.Bits(sites), threads=threads), fpsim2_search(sites, threads)
    return Race(
        name,
        lambda: index.knn(ns.Bits(queries), k=10),
        {"FPSim2": lambda: peer(queries[:50])},
        target,
        lambda ours, theirs: same_distances(ours, theirs, 1e-6),
        {"FPSim2": 50 / len(queries)},
    )


@suite
def bits(threads):
    import faiss

    random = np.random.default_rng(0)
    codes = random.integers(0, 256, (1_000_500, 32), dtype=np.uint8)
    index, flat = (
        ns.Index(ns.Bits(codes[500:]), "hamming", threads=threads),
        faiss.IndexBinaryFlat(256),
    )
    faiss.omp_set_num_threads(threads)
    flat.add(codes[500:])
    yield Race(
        "Hamming top 10, 1M x 256 bits",
        lambda: index.knn(ns.Bits(codes[:500]), k=10),
        {"faiss": lambda: flat.search(codes[:128], 10)},
        2,
        same_distances,
        {"faiss": 128 / 500},
    )
    dense = random.integers(0, 256, (176_000, 256), dtype=np.uint8)
    yield tanimoto("Tanimoto top 10, 176k x 2,048 bits, half of them set", dense, threads, 2)
    morgan = np.load(data.path("fingerprints_moses.npz"))["bits"]
    yield tanimoto("Tanimoto top 10, 176k Morgan fingerprints", morgan, threads, 20)


def top_products(queries, columns, k, threads):
    """Cosine distances from sparse_dot_topn, which leaves out the rows that share nothing."""
    from sparse_dot_topn import sp_matmul_topn

    found = sp_matmul_topn(queries, columns, k, sort=True, n_threads=threads)
    distances = np.ones((found.shape[0], k))
    distances[np.arange(k) < np.diff(found.indptr)[:, None]] -= found.data
    return (distances,)


def cosine_top(name, rows, threads):
    from sklearn.neighbors import NearestNeighbors

    queries, sites = rows[:1000], rows[1000:]
    index, columns = ns.Index(sites, "cosine", threads=threads), sites.T.tocsr()
    model = NearestNeighbors(metric="cosine", n_jobs=threads).fit(sites)
    peers = {
        "sparse_dot_topn": lambda: top_products(queries[:200], columns, 10, threads),
        "sklearn": lambda: model.kneighbors(queries[:50], 10),
    }
    fractions = {"sparse_dot_topn": 0.2, "sklearn": 0.05}
    return Race(name, lambda: index.knn(queries, k=10), peers, 2, same_distances, fractions)


@suite
def sparse(threads):
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = phrases(101_000, 0)
    rows = TfidfVectorizer(token_pattern=r"\S+").fit_transform(texts)
    yield cosine_top("cosine top 10, 100k TF-IDF rows of words", rows, threads)
    names = [
        f"{a} {b}" for a, b in zip(*(drawn(data.words(), 101_000, s) for s in (1, 2)), strict=True)
    ]
    rows = TfidfVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(names)
    yield cosine_top("cosine top 10, 100k TF-IDF rows of 3-grams", rows, threads)


@suite
def pairwise(threads):
    from scipy.spatial.distance import cdist

    names = "euclidean sqeuclidean cityblock chebyshev cosine correlation canberra braycurtis"
    for columns, count in ((3, 2000), (20, 1000), (128, 500), (768, 300)):
        x, y = np.random.default_rng(0).random((2, count, columns))
        for name in (*names.split(), "jensenshannon"):
            yield Race(
                f"pairwise {name}, {count} x {count} x {columns}",
                lambda: ns.pairwise(x, y, name, threads=threads),
                {"SciPy": lambda: cdist(x, y, name)},
                2,
                np.allclose,
            )
