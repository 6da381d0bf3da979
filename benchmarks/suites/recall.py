"""Search to a recall, beside graph indexes that are tuned to the recall that we reach."""

import functools

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, suite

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
    yield Race(f"{name}: build", lambda: ns.Index(sites, recall=0.99, threads=threads), builders, 1)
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


@suite
def all_neighbors(threads):
    """PyNNDescent is asked for as many neighbors as it needs to reach the same recall."""
    from pynndescent import NNDescent

    for name in list(SETS)[:2]:
        sites = SETS[name]()[0]
        rows = np.arange(0, len(sites), 25)
        true = ns.Index(sites).knn(sites[rows], k=K + 1).distances

        def descent(size):
            graph = NNDescent(sites, n_neighbors=size, n_jobs=threads, random_state=0)
            return graph.neighbor_graph[0][:, 1 : K + 1]

        def reached(found):
            return recall_of(found[rows], sites, sites[rows], true)

        size = next(
            (size for size in (11, 13, 15, 18, 21, 25) if reached(descent(size)) >= 0.95), 30
        )
        yield Race(
            f"{name}: all neighbors at recall 0.95",
            lambda: ns.Index(sites, recall=0.95, threads=threads).knn(k=K),
            {"pynndescent": lambda: descent(size)},
            2,
            lambda ours, _: reached(ours.indices) >= 0.94,
        )
