"""A distance as a sum over columns: each one's share, and the same sum under other scalings."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import Metric
from nearspace.metrics.choice import MetricLike, choose
from nearspace.metrics.minkowski import Minkowski
from nearspace.points import Dense
from nearspace.tables.applied import Applied, block_width
from nearspace.tables.mixed import EncodedRows, Mixed
from nearspace.tables.scaling import SCALES, Scale, Summary
from nearspace.tables.table import distinct_names


class Terms(ABC):
    """The columns of a metric that adds up a term for each."""

    names: tuple[str, ...]
    scale: Scale

    @abstractmethod
    def between(self, left: Any, right: Any) -> Array:
        """Each column's term, up to a common factor, for each pair of points."""

    @abstractmethod
    def rescaled(self, sites: Any, scale: Scale) -> Metric:
        """The metric on the same points that another scaling would have learned from them."""

    def shares(self, left: Any, right: Any) -> Array:
        """A row for each pair that sums to 1, or is all 0 where the distance is."""
        terms = self.between(left, right)
        totals = terms.sum(axis=1, keepdims=True)
        np.divide(terms, totals, out=terms, where=totals > 0)
        return terms

    def rivals(self, sites: Any) -> dict[str, Metric]:
        return {s: self.rescaled(sites, s) for s in SCALES if s not in (self.scale, "none")}


@dataclass
class _Features(Terms):
    metric: Mixed
    names: tuple[str, ...]
    scale: Scale

    def between(self, left: EncodedRows, right: EncodedRows) -> Array:
        pairs = zip(self.metric.parts(left.values), self.metric.parts(right.values), strict=True)
        squares = {feature.name: feature.squares(a, b) for (feature, a), (_, b) in pairs}
        return np.column_stack([squares[name] for name in self.names])

    def rescaled(self, sites: EncodedRows, scale: Scale) -> Metric:
        scaled = {f.name: f.scaled(scale, part) for f, part in self.metric.parts(sites.values)}
        features = tuple(scaled[name] for name in self.names)
        return Mixed(replace(self.metric.schema, features=features, scale=scale))


@dataclass
class _Blocks(Terms):
    """Runs of coordinates under a Minkowski metric."""

    norm: Minkowski
    names: tuple[str, ...]
    scale: Scale
    widths: Array
    weights: Array  # already in the coordinates, and to be kept under another scaling

    def between(self, left: Dense, right: Dense) -> Array:
        gaps = np.abs(self.norm.coordinates(left).astype(float) - self.norm.coordinates(right))
        gaps /= gaps.max(axis=1, keepdims=True).clip(1e-300)
        return np.add.reduceat(gaps**self.norm.p, self.widths.cumsum() - self.widths, axis=1)

    def rescaled(self, sites: Dense, scale: Scale) -> Metric:
        blocks = np.split(sites.floats, self.widths.cumsum()[:-1], axis=1)
        spreads = np.array([Summary.of(block.astype(float), scale).spread for block in blocks])
        weights = np.repeat(self.weights * (spreads.min() / spreads) ** self.norm.p, self.widths)
        counted = np.resize(self.norm.weights or 1.0, len(weights)) > 0
        return replace(self.norm, weights=tuple((weights * counted).tolist()))


def terms_of(metric: Metric, points: Any) -> Terms:
    if isinstance(metric, Mixed):
        return _Features(metric, tuple(f.name for f in metric.schema.features), metric.schema.scale)
    norm = metric.inner if isinstance(metric, Applied) else metric
    if not isinstance(norm, Minkowski) or norm.p == math.inf or norm.box:
        raise ValueError(
            "only a sum over columns can be explained: the distance of a table, euclidean, "
            "manhattan or minkowski"
        )
    if not isinstance(metric, Applied):
        ones = np.ones(points.columns, int)
        return _Blocks(norm, tuple(distinct_names([""] * points.columns)), "none", ones, ones)
    facts = [(f.name, block_width(f), f.weight) for f in metric.schema.features]
    names, widths, weights = zip(*facts, strict=True)
    return _Blocks(norm, names, metric.schema.scale, np.array(widths), np.array(weights))


def shares(a: Any, b: Any, metric: MetricLike = None) -> dict[str, float]:
    """Each column's share of the distance between two rows, largest first.

    Shares are of the sum under the root, so they add up to 1. For rows of a table, pass the metric
    that has learned from it, such as `index.metric`.

    >>> import nearspace as ns
    >>> index = ns.Index({"km": [0, 2, 0, 2], "plan": ["basic", "plus", "plus", "basic"]})
    >>> shares({"km": 0, "plan": "basic"}, {"km": 2, "plan": "plus"}, index.metric)
    {'km': 0.6666666666666666, 'plan': 0.3333333333333333}
    """
    fitted = choose(metric, [b])
    left = fitted.read([a])
    right = fitted.read([b], left)
    if len(left) != 1 or len(right) != 1:
        raise ValueError("shares are of one distance, so give one row on each side")
    terms = terms_of(fitted, left)
    found = zip(terms.names, terms.shares(left, right)[0].tolist(), strict=True)
    return dict(sorted(found, key=lambda share: -share[1]))
