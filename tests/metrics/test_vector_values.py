"""Distances between rows, against SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import nearspace as ns
from nearspace import metrics
from nearspace._jit import interpreted

X, Y = np.random.default_rng(0).normal(size=(2, 14, 11))
W = np.arange(11.0)
INVERSE = np.linalg.inv(np.cov(Y.T))


@pytest.mark.parametrize(
    ("ours", "name", "options"),
    [
        *((name, name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev")),
        *((name, name, {}) for name in ("cosine", "correlation")),
        (metrics.minkowski(3), "minkowski", {"p": 3}),
        (metrics.minkowski(2.5, W), "minkowski", {"p": 2.5, "w": W}),
        (metrics.euclidean(W), "euclidean", {"w": W}),
        (metrics.manhattan(W), "cityblock", {"w": W}),
        (metrics.chebyshev(W), "chebyshev", {"w": W}),
        ("mahalanobis", "mahalanobis", {"VI": INVERSE}),
        (metrics.mahalanobis(inverse=INVERSE), "mahalanobis", {"VI": INVERSE}),
    ],
)
def test_values_agree_with_scipy(ours, name, options):
    with interpreted():
        assert_allclose(ns.pairwise(X, Y, ours), cdist(X, Y, name, **options), rtol=1e-10)


def test_compiled_and_interpreted_agree_to_the_last_bit():
    compiled = ns.pairwise(X, Y)
    with interpreted():
        assert (ns.pairwise(X, Y) == compiled).all()


def test_angles_and_places():
    places = np.c_[X[:, 0] * 25, X[:, 1] * 200]
    radians = haversine_distances(np.radians(places))
    with interpreted():
        assert_allclose(ns.pairwise(X, Y, "angular"), np.arccos(1 - cdist(X, Y, "cosine")))
        assert_allclose(ns.pairwise(np.radians(places), metric="haversine"), radians)
        assert_allclose(ns.pairwise(places, metric="great_circle"), radians * 6371.0088)
        assert ns.distance([10, 180], [10, -180], "great_circle") == 0


def test_a_periodic_box_agrees_with_scipy():
    expected = KDTree(Y % 2, boxsize=2).query(X % 2, k=14)[0]
    with interpreted():
        assert_allclose(np.sort(ns.pairwise(X, Y, "euclidean(box=2)")), expected)


@pytest.mark.parametrize("name", ["cosine", "correlation", "angular", "hellinger", "jensenshannon"])
def test_two_lone_vectors_are_not_taken_for_scalars(name):
    a, b = [1.0, 2.0, 4.0], [3.0, 1.0, 2.0]
    with interpreted():
        assert ns.pairwise(a, b, name).tolist() == [[ns.distance(a, b, name)]]
        assert ns.cosine_similarity(a, b).item() == pytest.approx(13 / (21 * 14) ** 0.5)
