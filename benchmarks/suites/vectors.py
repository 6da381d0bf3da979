"""Exact search over rows of numbers."""

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.accuracy import real_sets
from benchmarks.harness import Race, same_distances, suite


def tree_builders(sites, threads, p=2):
    """For each k-d tree, a function that builds it and returns its query(queries, k)."""
    import napf
    from pykdtree.kdtree import KDTree as PyKDTree
    from scipy.spatial import KDTree

    def scipy_tree():
        tree = KDTree(sites, balanced_tree=False, compact_nodes=False)
        return lambda queries, k: tree.query(queries, k, p=p, workers=threads)

    def pykdtree():
        return PyKDTree(sites).query

    def nanoflann():
        tree = napf.KDT(sites, nthread=threads)
        return lambda queries, k: (np.sqrt(tree.knn_search(queries, k, threads)[0]),)

    return {"scipy": scipy_tree, "pykdtree": pykdtree, "napf": nanoflann}


def scanners(sites, metric, threads, names=("faiss", "sklearn")):
    """Query functions of the brute-force peers."""
    import faiss
    from sklearn.neighbors import NearestNeighbors

    faiss.omp_set_num_threads(threads)

    def prepared(rows):
        rows = rows.astype(np.float32)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows

    kind = {"cosine": faiss.METRIC_INNER_PRODUCT, "manhattan": faiss.METRIC_L1}
    flat = faiss.IndexFlat(sites.shape[1], kind.get(metric, faiss.METRIC_L2))
    flat.add(prepared(sites))
    finish = {"cosine": lambda d: 1 - d, "euclidean": lambda d: np.sqrt(d.clip(0))}.get(metric, abs)
    peers = {"faiss": lambda queries, k: (finish(flat.search(prepared(queries), k)[0]),)}
    if "sklearn" in names:
        peers["sklearn"] = NearestNeighbors(metric=metric, n_jobs=threads).fit(sites).kneighbors
    return peers


def roughly_same(ours, theirs):
    """The scanning peers work in float32, and expand the square."""
    return same_distances(ours, theirs, 2e-3)


def knn_race(name, index, peers, queries, target, k=10, agree=roughly_same, shares=None):
    shares = shares or {}

    def part(peer):
        return queries[: int(len(queries) * shares.get(peer, 1))]

    calls = {peer: lambda f=f, q=part(peer): f(q, k) for peer, f in peers.items()}  # noqa: B008
    return Race(name, lambda: index.knn(queries, k=k), calls, target, agree, shares)


def clouds():
    random = np.random.default_rng(0)
    yield "2-D uniform 100k", random.random((100_000, 2)), random.random((100_000, 2))
    yield "3-D uniform 1M", random.random((1_000_000, 3)), random.random((200_000, 3))
    room = data.array("cloud_room").astype(np.float64)
    yield "3-D room scan", room, random.permutation(room) + random.normal(0, 0.01, room.shape)


@suite
def points(threads):
    import quitefastmst

    quitefastmst.omp_set_num_threads(threads)
    for name, sites, queries in clouds():
        builders = tree_builders(sites, threads)
        yield Race(f"{name}: build", lambda: ns.Index(sites, threads=threads), builders, 1)
        index = ns.Index(sites, threads=threads)
        peers = {peer: build() for peer, build in builders.items()}
        for k in (1, 10):
            yield knn_race(f"{name}: k={k}", index, peers, queries, 3, k, same_distances)
        own = {p: lambda b=b: (b()(sites, 11)[0][:, 1:],) for p, b in builders.items()}
        own["quitefastmst"] = lambda: quitefastmst.knn_euclid(sites, 10)
        yield Race(
            f"{name}: build and own neighbors",
            lambda: ns.Index(sites, threads=threads).knn(k=10),
            own,
            2,
            same_distances,
        )


@suite
def radii(threads):
    from scipy.spatial import KDTree

    sites, queries = np.random.default_rng(0).random((2, 100_000, 3))
    index, tree = ns.Index(sites, threads=threads), KDTree(sites)
    yield Race(
        "3-D 100k: about 30 within a radius",
        lambda: index.within(queries, 0.042),
        {"scipy": lambda: tree.query_ball_point(queries, 0.042, workers=threads)},
        3,
        lambda ours, theirs: ours.counts.tolist() == list(map(len, theirs)),
    )
    steps = np.geomspace(0.002, 0.1, 20)
    yield Race(
        "3-D 100k: pair counts at 20 radii",
        lambda: index.pair_counts(steps),
        {"scipy": lambda: tree.count_neighbors(tree, steps)},
        3,
        lambda ours, theirs: np.array_equal(2 * ours + len(sites), theirs),
    )


@suite
def columns(threads):
    for name, file in ("letters 16-D", "table_letter"), ("GloVe 25-D", "vec_glove_twitter25"):
        sites, queries = data.split(data.array(file).astype(np.float32), 2000)
        peers = scanners(sites, "euclidean", threads)
        peers["scipy"] = tree_builders(sites, threads)["scipy"]()
        index = ns.Index(sites, threads=threads)
        yield knn_race(name, index, peers, queries, 2, shares={"scipy": 0.1})


@suite
def embeddings(threads):
    sentences = data.array("vec_wordnet_minilm384").astype(np.float32)
    noise = np.random.default_rng(0).standard_normal((51_000, 384), np.float32)
    for name, rows, metric, target in (
        ("sentence embeddings", sentences, "euclidean", 3),
        ("sentence embeddings", sentences, "cosine", 3),
        ("pure noise 50k x 384", noise, "euclidean", 1.5),
    ):
        sites, queries = data.split(rows, 1000)
        index, peers = ns.Index(sites, metric, threads=threads), scanners(sites, metric, threads)
        yield knn_race(f"{name}, {metric}", index, peers, queries, target, shares={"sklearn": 0.5})


def product_race(name, sites, queries, metric, k, threads):
    """Against a float32 matrix product that selects nothing, and so is a hard yardstick."""
    index, products = (
        ns.Index(sites, metric, threads=threads),
        {"bare product": lambda: queries @ sites.T},
    )
    return Race(
        f"{name}, {metric}, k={k}", lambda: index.knn(queries, k=k), products, 2 if k == 10 else 1.5
    )


@suite
def tokens(threads):
    """The token vectors of two language models, and GPT-2's output layer with its real inputs."""
    gpt2 = real_sets.token_vectors(real_sets.GPT2, "wte.weight")
    bert = real_sets.token_vectors(real_sets.BERT, "bert.embeddings.word_embeddings.weight")
    sentences = data.array("vec_wordnet_minilm384").astype(np.float32)
    states = np.ascontiguousarray(real_sets.layers(real_sets.GPT2)[12, 1:2001:2])
    for k in (10, 1000):
        yield product_race("GPT-2's output layer", gpt2, states, "inner_product", k, threads)
        for name, rows in (
            ("GPT-2's tokens", gpt2),
            ("BERT's tokens", bert),
            ("sentences", sentences),
        ):
            for metric in ("euclidean", "cosine", "inner_product"):
                yield product_race(name, *data.split(rows, 1000), metric, k, threads)


@suite
def tokens_held_back(threads):
    for name, load in data.HELD_BACK.items():
        sites, queries = load()
        for k in (10, 1000):
            yield product_race(name, sites, queries[:1000], "euclidean", k, threads)


@suite
def fashion(threads):
    sites, queries = data.fashion(), data.fashion("t10k")
    index, peers = ns.Index(sites, threads=threads), scanners(sites, "euclidean", threads)
    yield knn_race("Fashion-MNIST", index, peers, queries[:1000], 5, shares={"sklearn": 0.5})
    yield Race(
        "Fashion-MNIST: build and 10k queries",
        lambda: ns.Index(sites, threads=threads).knn(queries),
        {"faiss": lambda: peers["faiss"](queries[:2000], 10)},
        4,
        roughly_same,
        {"faiss": 0.2},
    )
    index = ns.Index(sites, "manhattan", threads=threads)
    peers, shares = scanners(sites, "manhattan", threads), {"faiss": 0.1, "sklearn": 0.02}
    yield knn_race("Fashion-MNIST, Manhattan", index, peers, queries[:1000], 4, shares=shares)


@suite
def places(threads):
    from sklearn.neighbors import NearestNeighbors

    sites = data.places()
    queries = sites[np.random.default_rng(0).choice(len(sites), 100_000)] * 0.999
    model = NearestNeighbors(algorithm="ball_tree", metric="haversine", n_jobs=threads)
    model.fit(np.radians(sites))
    peers = {"BallTree": lambda q, k: (model.kneighbors(np.radians(q), k)[0] * 6371.0088,)}
    index, name = ns.Index(sites, "great_circle", threads=threads), f"{len(sites):,} places"
    yield knn_race(name, index, peers, queries, 50, agree=same_distances, shares={"BallTree": 0.05})


@suite
def lone(threads):
    def one_by_one(query, rows):
        return lambda: (np.vstack([query(row)[0] for row in rows]),)

    sites, queries = data.split(np.random.default_rng(0).random((105_000, 3)), 5000)
    index, peer = ns.Index(sites, threads=threads), tree_builders(sites, 1)["scipy"]()
    peers = {"scipy": one_by_one(lambda row: peer(row, 10), queries)}
    yield Race("3-D: one query a call", one_by_one(index.knn, queries), peers, 2, same_distances)
    sites, queries = data.split(data.array("vec_wordnet_minilm384").astype(np.float32), 100)
    index, peer = ns.Index(sites, threads=threads), scanners(sites, "euclidean", threads)["faiss"]
    peers = {"faiss": one_by_one(lambda row: peer(row[None], 10), queries)}
    yield Race("384-D: one query a call", one_by_one(index.knn, queries), peers, 2, roughly_same)
