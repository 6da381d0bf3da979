"""Distances. Every function here makes a `Metric`, and its name works as a string too."""

from nearspace.metrics.base import Axioms, Metric
from nearspace.metrics.choice import MetricLike
from nearspace.metrics.mahalanobis import mahalanobis
from nearspace.metrics.minkowski import chebyshev, euclidean, manhattan, minkowski, sqeuclidean
from nearspace.metrics.sphere import angular, correlation, cosine, great_circle, haversine

__all__ = [
    "Axioms",
    "Metric",
    "MetricLike",
    "angular",
    "chebyshev",
    "correlation",
    "cosine",
    "euclidean",
    "great_circle",
    "haversine",
    "mahalanobis",
    "manhattan",
    "minkowski",
    "sqeuclidean",
]
