"""Search to a recall, beside the fastest libraries, each tuned to the recall that we reach."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, best_time, suite
from benchmarks.suites.sweep import shapes
from nearspace.space import Space

K = 10


SETS = {
    "Fashion-MNIST": lambda: (data.fashion(), data.fashion("t10k")[:2000]),
    "sentence embeddings": lambda: data.split(
        data.array("vec_wordnet_minilm384").astype(np.float32), 2000
    ),
    "GPT-2 tokens": lambda: data.split(data.tokens("openai-community/gpt2"), 2000),
    "BERT tokens": lambda: data.split(data.tokens("google-bert/bert-base-uncased"), 2000),
    "a million patches": lambda: data.split(data.patches(1_002_000), 2000),
}


class SymphonyQG:
    reranks = (None,)

    def __init__(self, sites, threads):
        from rabitqlib import SymqgIndex

        self.index, self.threads = SymqgIndex(sites.shape[1], seed=0), threads
        self.index.add(sites, num_threads=threads)

    def search(self, effort, rerank, queries):
        rows = queries if queries.ndim == 2 else queries[None]
        return self.index.search(rows, K, max(effort, K), num_threads=self.threads)[0]


class LoRANN:
    """With the clusters and dimensions that its manual advises."""

    reranks = (20, 40, 80, 160, 400, 1000)

    def __init__(self, sites, threads):
        import lorann

        reduced = None if sites.shape[1] < 200 else 128 if sites.shape[1] < 700 else 256
        clusters, self.threads = int(len(sites) ** 0.5), threads
        self.index = lorann.LorannIndex(sites, clusters, reduced, distance=lorann.L2)
        self.index.build(n_threads=threads)

    def search(self, effort, rerank, queries):
        return self.index.search(queries, K, effort, rerank, n_threads=self.threads)


class ScaNN:
    reranks = (20, 40, 80, 160, 400, 1000)

    def __init__(self, sites, threads):
        import scann

        leaves, self.threads = int(len(sites) ** 0.5), threads
        plan = scann.scann_ops_pybind.builder(sites, K, "squared_l2")
        plan.set_n_training_threads(threads)
        self.index = plan.tree(leaves, 1).score_ah(2).reorder(100).build()
        self.index.set_num_threads(threads)

    def search(self, effort, rerank, queries):
        if queries.ndim == 1:
            return self.index.search(queries, K, rerank, effort)[0]
        search = (
            self.index.search_batched_parallel if self.threads > 1 else self.index.search_batched
        )
        return search(queries, K, rerank, effort)[0]


PEERS = {peer.__name__: peer for peer in (SymphonyQG, LoRANN, ScaNN)}


def recall_of(found, sites, queries, true):
    """By distance, so that a tie with the last true neighbor counts."""
    gaps = sites[found].astype(np.float64) - queries[:, None]
    near = np.linalg.norm(gaps, axis=2) <= true[:, -1:] * (1 + 1e-9)
    return float(np.mean(near & (found >= 0)))


def least_effort(recall_at, wanted, least=K):
    """Or the effort past which the recall no longer rises."""
    low, high, before = least - 1, least, -1.0
    while (reached := recall_at(high)) < wanted and high < (4096 if reached > before else 256):
        low, high, before = high, 2 * high, reached
    while reached >= wanted and high - low > 1 + high // 50:
        middle = (low + high) // 2
        low, high = (low, middle) if recall_at(middle) >= wanted else (middle, high)
    return high


def fastest_search(peer, sites, queries, true, wanted):
    """Of all the peer's settings that reach this recall, or None."""
    searches = []
    for rerank in peer.reranks:

        @functools.cache
        def recall_at(effort, rerank=rerank):
            return recall_of(peer.search(effort, rerank, queries), sites, queries, true)

        if recall_at(effort := least_effort(recall_at, wanted, 2)) >= wanted:
            searches.append(functools.partial(peer.search, effort, rerank))
    return min(
        searches, key=lambda search: best_time(lambda: search(queries), 0.3)[0], default=None
    )


def one_by_one(search, queries):
    return lambda: [search(query) for query in queries]


def command_race(name, folder, threads, searches, true):
    """From files to a file. Ours is a whole process, and the peers are spared their start."""
    words = f"search sites.npy -q queries.npy --recall 0.95 -o ours.csv --threads {threads}"
    command = [sys.executable, "-m", "nearspace", *words.split()]

    def script(peer):
        index = PEERS[peer](np.load(folder / "sites.npy"), threads)
        found = index.search(*searches[peer].args, np.load(folder / "queries.npy"))
        np.savetxt(folder / "theirs.csv", found, "%d", ",")

    def met(*_):
        found = np.genfromtxt(folder / "ours.csv", delimiter=",", names=True)["distance"]
        return np.mean(found.reshape(true.shape) <= true[:, -1:] * (1 + 1e-9)) >= 0.94

    installed = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # a package has its bytecode
    options = {"cwd": folder, "env": installed, "check": True, "capture_output": True}
    ours = functools.partial(subprocess.run, command, **options)
    scripts = {peer: functools.partial(script, peer) for peer in searches}
    return Race(f"{name}: the command, with its build", ours, scripts, 2, met)


def recall_races(name, threads):
    sites, queries = (SETS | data.HELD_BACK)[name]()
    true, built = ns.Index(sites).knn(queries).distances, {}

    def build(peer):
        built[peer] = PEERS[peer](sites, threads)

    def ours():
        return ns.Index(sites, recall=0.99, threads=threads).plan

    yield Race(f"{name}: build", ours, {"SymphonyQG": lambda: build("SymphonyQG")}, 3)
    for peer in PEERS.keys() - built.keys():
        build(peer)
    for target in (0.95, 0.99):
        index = ns.Index(sites, recall=target, threads=threads)
        reached = recall_of(index.knn(queries).indices, sites, queries, true)
        tuned = {peer: fastest_search(built[peer], sites, queries, true, reached) for peer in built}
        tuned = {peer: search for peer, search in tuned.items() if search}
        label, met = f"{name}: recall {target} (reached {reached:.3f})", reached >= target - 0.01
        if not tuned:
            print(f"{label}: no peer reaches that")
            continue
        batches = {peer: functools.partial(search, queries) for peer, search in tuned.items()}
        yield Race(label, lambda: index.knn(queries), batches, 2, lambda *_: met)
        singles = {peer: one_by_one(search, queries) for peer, search in tuned.items()}
        yield Race(f"{label}, one a call", one_by_one(index.knn, queries), singles, 1)
        if target == 0.95:
            with tempfile.TemporaryDirectory() as folder:
                np.save(Path(folder, "sites.npy"), sites)
                np.save(Path(folder, "queries.npy"), queries)
                yield command_race(name, Path(folder), threads, tuned, true)


@suite
def recall(threads):
    for name in list(SETS)[:-1]:
        yield from recall_races(name, threads)


@suite
def recall_held_back(threads):
    for name in data.HELD_BACK:
        yield from recall_races(name, threads)


@suite
def recall_large(threads):
    yield from recall_races("a million patches", threads)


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
    yield own_race("a million patches", SETS["a million patches"]()[0], threads)
