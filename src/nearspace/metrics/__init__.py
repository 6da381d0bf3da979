"""Distances, ways to build new ones from them, and ways to check and repair them."""

from nearspace.metrics.base import Axioms, Metric
from nearspace.metrics.checking import Report, check, declare
from nearspace.metrics.choice import MetricLike
from nearspace.metrics.columnwise import braycurtis, canberra, weighted_jaccard
from nearspace.metrics.mahalanobis import mahalanobis
from nearspace.metrics.minkowski import chebyshev, euclidean, manhattan, minkowski, sqeuclidean
from nearspace.metrics.sets import dice, hamming, jaccard, qgram, symmetric_difference, tanimoto
from nearspace.metrics.sphere import angular, correlation, cosine, great_circle, haversine
from nearspace.metrics.strings import damerau, indel, levenshtein, osa
from nearspace.metrics.transforms import bounded, scaled, schoenberg, snowflake, transform
from nearspace.metrics.witnesses import Witness

__all__ = [
    "Axioms",
    "Metric",
    "MetricLike",
    "Report",
    "Witness",
    "angular",
    "bounded",
    "braycurtis",
    "canberra",
    "chebyshev",
    "check",
    "correlation",
    "cosine",
    "damerau",
    "declare",
    "dice",
    "euclidean",
    "great_circle",
    "hamming",
    "haversine",
    "indel",
    "jaccard",
    "levenshtein",
    "mahalanobis",
    "manhattan",
    "minkowski",
    "osa",
    "qgram",
    "scaled",
    "schoenberg",
    "snowflake",
    "sqeuclidean",
    "symmetric_difference",
    "tanimoto",
    "transform",
    "weighted_jaccard",
]
