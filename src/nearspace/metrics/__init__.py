"""Distances, and ways to build new ones from them. `nearspace.axioms` checks and repairs them."""

import importlib
from typing import Any

from nearspace.metrics.base import Axioms, Metric
from nearspace.metrics.choice import MetricLike
from nearspace.metrics.columnwise import (
    braycurtis,
    canberra,
    hellinger,
    jensenshannon,
    weighted_jaccard,
)
from nearspace.metrics.combination import maximum, product, weighted_sum
from nearspace.metrics.declared import Witness, declare, symmetrize
from nearspace.metrics.graph import shortest_path
from nearspace.metrics.groups import edit, hausdorff, uniform
from nearspace.metrics.inner_product import inner_product
from nearspace.metrics.minkowski import (
    chebyshev,
    euclidean,
    mahalanobis,
    manhattan,
    minkowski,
    sqeuclidean,
)
from nearspace.metrics.precomputed import precomputed
from nearspace.metrics.sets import dice, hamming, jaccard, qgram, symmetric_difference, tanimoto
from nearspace.metrics.sphere import (
    angular,
    correlation,
    cosine,
    great_circle,
    haversine,
)
from nearspace.metrics.strings import damerau, indel, levenshtein, osa
from nearspace.metrics.tfidf import tfidf
from nearspace.metrics.transforms import (
    bounded,
    scaled,
    schoenberg,
    snowflake,
    steinhaus,
    transform,
)

__all__ = [
    "Axioms",
    "Metric",
    "MetricLike",
    "Witness",
    "angular",
    "bounded",
    "braycurtis",
    "canberra",
    "chebyshev",
    "correlation",
    "cosine",
    "damerau",
    "declare",
    "dice",
    "edit",
    "euclidean",
    "great_circle",
    "hamming",
    "hausdorff",
    "haversine",
    "hellinger",
    "indel",
    "inner_product",
    "jaccard",
    "jensenshannon",
    "levenshtein",
    "mahalanobis",
    "manhattan",
    "maximum",
    "minkowski",
    "osa",
    "precomputed",
    "product",
    "qgram",
    "scaled",
    "schoenberg",
    "shortest_path",
    "snowflake",
    "sqeuclidean",
    "steinhaus",
    "symmetric_difference",
    "symmetrize",
    "tanimoto",
    "tfidf",
    "transform",
    "uniform",
    "weighted_jaccard",
    "weighted_sum",
]


def __getattr__(name: str) -> Any:
    """Release 0.3.0 had these names of `nearspace.axioms` here."""
    if name not in ("Classes", "Report", "check", "closure", "snowflake_power", "zero_classes"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("nearspace.axioms"), name)
