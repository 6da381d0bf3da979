"""Search to a recall, beside graph indexes that are tuned to the recall that we reach."""

import functools

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, suite
from benchmarks.suites.sweep import shapes
from nearspace.space import Space

K = 10


def shifted_images():
    """Fashion-MNIST moved by up to two pixels in nine ways, at half size: 540k x 196."""

    def halved(rows, down, right):
        images = np.roll(rows.reshape(-1, 28, 28), (down, right), (1, 2))
        return images.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).reshape(-1, 196)

    train, shifts = data.fashion(), [(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)]
    queries = [
        halved(part, *shift)
        for part, shift in zip(np.split(data.fashion("t10k")[:1998], 9), shifts, strict=True)
    ]
    return np.vstack([halved(train, *shift) for shift in shifts]), np.vstack(queries)


SETS = {
    "Fashion-MNIST": lambda: (data.fashion(), data.fashion("t10k")[:2000]),
    "sentence embeddings": lambda: data.split(
        data.array("vec_wordnet_minilm384").astype(np.float32), 2000
    ),
    "540k shifted images": shifted_images,
}


def faiss_graph(sites, threads):
    import faiss

    faiss.omp_set_num_threads(threads)
    graph = faiss.IndexHNSWFlat(sites.shape[1], 32)
    graph.add(sites)

    def search(queries, effort):
        graph.hnsw.efSearch = effort
        return graph.search(queries, K)[1]

    return search


def hnswlib_graph(sites, threads):
    import hnswlib

    graph = hnswlib.Index("l2", sites.shape[1])
    graph.init_index(len(sites), M=16, ef_construction=200)
    graph.add_items(sites, num_threads=threads)

    def search(queries, effort):
        graph.set_ef(effort)
        return graph.knn_query(queries, K, num_threads=threads)[0]

    return search


PEERS = {"faiss": faiss_graph, "hnswlib": hnswlib_graph}


def recall_of(found, sites, queries, true):
    """By distance, so that a tie with the last true neighbor counts."""
    gaps = sites[found].astype(np.float64) - queries[:, None]
    return float(np.mean(np.linalg.norm(gaps, axis=2) <= true[:, -1:] * (1 + 1e-9)))


def least_effort(recall_at, wanted):
    low, high = K - 1, K
    while recall_at(high) < wanted and high < 2048:
        low, high = high, 2 * high
    while high - low > 1 + high // 50:
        middle = (low + high) // 2
        low, high = (low, middle) if recall_at(middle) >= wanted else (middle, high)
    return high


def graph_races(name, threads):
    sites, queries = SETS[name]()
    true, built = ns.Index(sites).knn(queries).distances, {}

    def build(peer):
        built[peer] = PEERS[peer](sites, threads)

    ns.Index(sites[:4000], method="graph", recall=0.9)  # compiles
    builders = {peer: functools.partial(build, peer) for peer in PEERS}
    yield Race(
        f"{name}: build", lambda: ns.Index(sites, recall=0.99, threads=threads).plan, builders, 1
    )
    for peer in PEERS.keys() - built.keys():
        build(peer)
    for target in (0.95, 0.99):
        index = ns.Index(sites, recall=target, threads=threads)
        reached, peers = recall_of(index.knn(queries).indices, sites, queries, true), {}
        for peer, search in built.items():
            effort = least_effort(
                lambda effort: recall_of(search(queries, effort), sites, queries, true), reached
            )
            peers[peer] = functools.partial(search, queries, effort)
        label = f"{name}: recall {target} (reached {reached:.3f})"
        yield Race(label, lambda: index.knn(queries), peers, 2, lambda *_: reached >= target - 0.01)


@suite
def recall(threads):
    for name in list(SETS)[:2]:
        yield from graph_races(name, threads)


@suite
def recall_large(threads):
    yield from graph_races("540k shifted images", threads)


def own_race(name, sites, threads, k=K, metric="euclidean", target=0.95):
    """Both start from the array, and PyNNDescent keeps the fewest neighbors that reach the target.

    Both are judged on the same rows, by true distances.
    """
    from pynndescent import NNDescent

    rows = np.arange(0, len(sites), len(sites) // 2000)
    true = ns.Index(sites, metric).knn(sites[rows], k=k + 1).distances[:, -1:]
    space = Space.of(sites, metric)

    def reached(found):
        distances = space.between(rows.repeat(k), found[rows].ravel()).reshape(-1, k)
        return float(np.mean(distances <= true))

    def descent(size):
        found = NNDescent(sites, metric, n_neighbors=size, n_jobs=threads, random_state=0)
        ids = found.neighbor_graph[0][:, : k + 1]
        kept = ids != np.arange(len(ids))[:, None]  # each row loses itself, or else its last
        kept[kept.all(axis=1), -1] = False
        return ids[kept].reshape(-1, k)

    @functools.cache
    def least_size():
        size = k + 1
        while reached(descent(size)) < target and size < 2 * k + 40:
            size += 1 + (size - k) // 3
        return size

    def ours():
        least_size()  # in the untimed first run, and only for the rows that are asked for
        return ns.Index(sites, metric, recall=target, threads=threads).knn(k=k).indices

    label = f"{name}: all neighbors at recall {target}" + f", k={k}" * (k != K)
    peers = {"pynndescent": lambda: descent(least_size())}
    return Race(label, ours, peers, 2, lambda found, _: reached(found) >= target - 0.01)


@suite
def all_neighbors(threads):
    for name in list(SETS)[:2]:
        yield own_race(name, SETS[name]()[0], threads)
    embeddings = SETS["sentence embeddings"]()[0]
    yield own_race("sentence embeddings, cosine", embeddings, threads, 50, "cosine")
    yield own_race("sentence embeddings", embeddings, threads, target=0.99)
    yield own_race("10k sentence embeddings, manhattan", embeddings[::5], threads, K, "manhattan")
    yield own_race("10k sentence embeddings", embeddings[::5], threads, 5)


@suite
def all_neighbors_sweep(threads):
    for count, columns in ((10_000, 128), (100_000, 16), (50_000, 64)):
        for name, sites in shapes(count, columns):
            yield own_race(f"{name} {count:,} x {columns}", sites.astype(np.float32), threads)


@suite
def all_neighbors_large(threads):
    yield own_race("540k shifted images", shifted_images()[0], threads)
