"""The drop-in classes, each against the class that it replaces, building included."""

import numpy as np
from scipy import spatial
from sklearn import neighbors

from benchmarks import data
from benchmarks.harness import Race, same_distances, suite
from nearspace import scipy as our_spatial
from nearspace import sklearn as our_neighbors


def inputs():
    """A name, the target, sites, queries, and a radius that holds about 15 sites."""
    random = np.random.default_rng(0)
    yield "3-D 300k", 2, random.random((300_000, 3)), random.random((100_000, 3)), 0.023


def against(name, work, ours, theirs, target, agree):
    peer = {theirs.__name__.partition(".")[0]: lambda: work(theirs)}
    return Race(name, lambda: work(ours), peer, target, agree)


def same_lengths(ours, theirs):
    return list(map(len, ours)) == list(map(len, theirs))


def same_size(ours, theirs):
    return ours.nnz == theirs.nnz


@suite
def scipy_adapter(threads):
    for name, target, sites, queries, r in inputs():
        calls = {
            "query": (
                lambda s: s.KDTree(sites).query(queries, 10, workers=threads),
                same_distances,
            ),
            "query k=1": (
                lambda s: s.KDTree(sites).query(queries, workers=threads),
                lambda ours, theirs: np.array_equal(ours[1], theirs[1]),
            ),
            "query_ball_point": (
                lambda s: s.KDTree(sites).query_ball_point(queries, r, workers=threads),
                same_lengths,
            ),
            "query_ball_tree": (
                lambda s: s.KDTree(queries).query_ball_tree(s.KDTree(sites), r),
                same_lengths,
            ),
            "query_pairs": (
                lambda s: s.KDTree(sites).query_pairs(r, output_type="ndarray"),
                lambda ours, theirs: ours.shape == theirs.shape,
            ),
            "count_neighbors": (
                lambda s: s.KDTree(queries).count_neighbors(s.KDTree(sites), [r / 2, r, 2 * r]),
                np.array_equal,
            ),
            "sparse_distance_matrix": (
                lambda s: s.KDTree(queries).sparse_distance_matrix(
                    s.KDTree(sites), r, output_type="coo_matrix"
                ),
                same_size,
            ),
        }
        for call, (work, agree) in calls.items():
            yield against(f"KDTree.{call}, {name}", work, our_spatial, spatial, target, agree)
        trees = {module: module.KDTree(sites) for module in (our_spatial, spatial)}
        for call, work in {
            "query": lambda s: [trees[s].query(query, 10) for query in queries[:1000]],
            "query_ball_point": lambda s: [trees[s].query_ball_point(q, r) for q in queries[:1000]],
        }.items():
            yield against(f"KDTree.{call} one by one, {name}", work, our_spatial, spatial, 1, None)


def estimator_races(name, target, sites, queries, r, threads):
    labels = np.arange(len(sites)) % 5
    options = {"n_neighbors": 10, "n_jobs": threads}
    calls = {
        "NearestNeighbors": (
            lambda s: s.NearestNeighbors(**options).fit(sites).kneighbors(queries),
            lambda ours, theirs: same_distances(ours, theirs, 1e-4),
        ),
        "KNeighborsClassifier": (
            lambda s: s.KNeighborsClassifier(**options).fit(sites, labels).predict(queries),
            lambda ours, theirs: np.mean(ours == theirs) > 0.99,
        ),
        "KNeighborsRegressor": (
            lambda s: s.KNeighborsRegressor(**options).fit(sites, labels).predict(queries),
            lambda ours, theirs: np.mean(ours == theirs) > 0.99,
        ),
        "KNeighborsTransformer": (
            lambda s: s.KNeighborsTransformer(**options).fit(sites).transform(queries),
            same_size,
        ),
        "RadiusNeighborsTransformer": (
            lambda s: (
                s.RadiusNeighborsTransformer(radius=r, n_jobs=threads).fit(sites).transform(queries)
            ),
            same_size,
        ),
    }
    for call, (work, agree) in calls.items():
        yield against(f"{call}, {name}", work, our_neighbors, neighbors, target, agree)


@suite
def sklearn_adapter(threads):
    for case in inputs():
        yield from estimator_races(*case, threads)
    images = data.fashion(), data.fashion("t10k")[:2000]
    yield from estimator_races("Fashion-MNIST 60k", 2, *images, 800, threads)
