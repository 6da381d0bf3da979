"""Diverse samples, search in a general metric, and spanning trees."""

import math

import numba
import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, same_distances, suite
from nearspace.space import Space


def straight(a, b):
    """The Euclidean distance, as a function of which the library knows nothing."""
    total = 0.0
    for column in range(len(a)):
        total += (a[column] - b[column]) ** 2
    return math.sqrt(total)


def covers_as_well(rows, metric=None):
    """Peers round to float32 and break ties in other ways, so compare what the picks cover."""

    def agree(ours, theirs):
        theirs = np.asarray(theirs, dtype=np.int64)
        radius = ns.nets.is_covering(rows, np.unique(theirs), 0, metric).distance
        return ours.covering_radius <= 1.03 * radius

    return agree


def with_assignment(order):
    return order if order.assignment is not None else None


@suite
def cloud_sampling(threads):
    import fpsample

    clouds = {
        "uniform": lambda: np.random.default_rng(0).random((500_000, 3), np.float32),
        "room": lambda: data.array("cloud_room"),
        "terrain": lambda: data.array("cloud_isprs_airborne_utm"),
    }
    for name, load in clouds.items():
        cloud = load()
        cloud -= cloud.min(axis=0)

        def bucketed(height, cloud=cloud):
            return lambda: fpsample.bucket_fps_kdline_sampling(cloud, 10_000, height, start_idx=0)

        yield Race(
            f"10,000 picks, {name} {len(cloud):,} x 3",
            lambda cloud=cloud: ns.greedy(cloud, 10_000, threads=threads),
            {f"fpsample h={height}": bucketed(height) for height in (6, 7, 8, 9)},
            target=2,
            agree=covers_as_well(cloud),
        )


@suite
def diverse_sampling(threads):
    import fpsample
    from rdkit import DataStructs
    from rdkit.SimDivFilters import MaxMinPicker

    rows = data.array("vec_wordnet_minilm384")[:50_000].astype(np.float32)
    for name, finish in (("", lambda order: order), (" and their cells", with_assignment)):
        yield Race(
            f"1,000 picks{name}, embeddings 50,000 x 384",
            lambda finish=finish: finish(ns.greedy(rows, 1000, threads=threads)),
            {"fpsample": lambda: fpsample.fps_sampling(rows, 50, start_idx=0)},
            target=5,
            agree=lambda ours, theirs: np.array_equal(ours.indices[:50], theirs),
            fractions={"fpsample": 0.05},
        )
    packed = np.load(data.path("fingerprints_moses.npz"))["bits"]
    bits, vectors = (
        ns.Bits(packed),
        [DataStructs.CreateFromBinaryText(bytes(row)) for row in packed],
    )
    yield Race(
        f"1,000 picks, {len(packed):,} fingerprints",
        lambda: ns.greedy(bits, 1000, threads=threads),
        {"rdkit": lambda: list(MaxMinPicker().LazyBitVectorPick(vectors, len(vectors), 1000, [0]))},
        target=2,
        agree=covers_as_well(bits),
    )


@suite
def full_order(threads):
    from gudhi.subsampling import choose_n_farthest_points

    general = ns.metrics.declare(numba.njit(straight))
    for columns in (2, 3, 5):
        rows = np.random.default_rng(0).random((50_000, columns))
        for name, metric in (("a Numba function", general), ("euclidean", None)):
            yield Race(
                f"the full order, 50,000 x {columns}, {name}",
                lambda rows=rows, metric=metric: ns.greedy(rows, metric=metric, threads=threads),
                {
                    "gudhi": lambda rows=rows: choose_n_farthest_points(
                        rows, nb_points=len(rows), starting_point=0
                    )
                },
                target=2,
                agree=lambda ours, theirs: np.array_equal(rows[ours.indices], theirs),
            )


@suite
def function_search(threads):
    """BallTree gets the compiled function too. `benchmarks.evaluations` compares their calls."""
    from sklearn.neighbors import BallTree

    function = numba.njit(straight)
    for columns in (2, 4, 6):
        sites, queries = np.split(np.random.default_rng(0).random((22_000, columns)), [20_000])
        index = ns.Index(sites, ns.metrics.declare(function), threads=threads)
        tree = BallTree(sites, metric="pyfunc", func=function)
        yield Race(
            f"Numba function, 20,000 x {columns}, k = 5",
            lambda index=index, queries=queries: index.knn(queries, k=5),
            {"BallTree": lambda tree=tree, queries=queries: tree.query(queries[:100], 5)},
            target=100,
            agree=same_distances,
            fractions={"BallTree": 0.05},
        )


def tiny_clusters(size):
    random = np.random.default_rng(0)
    centers = random.random((50, 3))
    return centers[random.integers(50, size=size)] + 1e-6 * random.normal(size=(size, 3))


@suite
def spanning(threads):
    import quitefastmst

    quitefastmst.omp_set_num_threads(threads)
    clouds = {
        "uniform": lambda: np.random.default_rng(0).random((235_000, 3)),
        "places": lambda: Space.of(data.places(), "great_circle").points.values,
        "50 tiny clusters": lambda: tiny_clusters(1_000_000),
    }
    for name, load in clouds.items():
        cloud = load()
        yield Race(
            f"spanning tree, {name} {len(cloud):,} x 3",
            lambda cloud=cloud: ns.spanning_tree(cloud, threads=threads),
            {"quitefastmst": lambda cloud=cloud: quitefastmst.mst_euclid(cloud)},
            target=1.5,
            agree=lambda ours, theirs: np.allclose(ours.distances, theirs[0], atol=0),
        )
