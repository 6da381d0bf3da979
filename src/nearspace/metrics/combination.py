"""Several metrics as one: the Lp norm of their distances, on fields or on whole items."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array, record
from nearspace._jit.vectors import power
from nearspace.errors import InvalidRowsError
from nearspace.metrics.base import (
    FEW_ROUNDINGS,
    SLACK,
    Axioms,
    DistanceKernel,
    Embedding,
    Metric,
    named,
)
from nearspace.metrics.choice import MetricLike, as_metric, choose
from nearspace.metrics.labels import in_order, labels_of
from nearspace.metrics.minkowski import nearest_norm
from nearspace.metrics.transforms import Curved, CurveKernel, Scale
from nearspace.points import Points
from nearspace.points.records import (
    Field,
    Records,
    as_field,
    as_records,
    record_depth,
    select_field,
)
from nearspace.stored import stored


@record
class Join(NamedTuple):
    p: float

    def of(self, a: float, b: float) -> float:
        if self.p == 1:
            return a + b
        if self.p == 2 and 1e-140 < a + b < 1e140:  # the squares stay within float64's range
            return math.sqrt(a * a + b * b)
        small, large = min(a, b), max(a, b)
        if self.p == math.inf or small == 0 or large == math.inf:
            return large
        return large * power(1 + power(small / large, self.p), 1 / self.p)  # type: ignore[no-any-return]

    def room(self, cutoff: float, used: float) -> float:
        """Beyond this, a second distance takes the total past `cutoff`."""
        return cutoff * SLACK - used if self.p == 1 and used < math.inf else cutoff


@record
class JoinedKernel(DistanceKernel):
    first: DistanceKernel
    second: DistanceKernel
    join: Join

    def prepare(self, query: int) -> Any:
        return self.first.prepare(query), self.second.prepare(query)

    def distance(self, prepared: Any, site: int, cutoff: float) -> float:
        first = self.first.distance(prepared[0], site, cutoff)
        if not first <= cutoff:
            return first
        second = self.second.distance(prepared[1], site, self.join.room(cutoff, first))
        total = self.join.of(first, second)
        overflowed = total == math.inf and max(first, second) < math.inf
        return math.nan if overflowed or second != second else total


@record
class TermKernel(DistanceKernel):
    """One part times its factor. It is its own base, whatever the part's is."""

    scaled: CurveKernel

    def prepare(self, query: int) -> Any:
        return self.scaled.prepare(query)

    def distance(self, prepared: Any, site: int, cutoff: float) -> float:
        return self.scaled.distance(prepared, site, cutoff)


def _tree(terms: Sequence[DistanceKernel], join: Join) -> DistanceKernel:
    """A balanced tree, so that many parts nest only a few levels deep."""
    if not (half := len(terms) // 2):
        return terms[0]
    return JoinedKernel(_tree(terms[:half], join), _tree(terms[half:], join), join)


@stored("metrics.Part")
@dataclass(frozen=True)
class Part:
    metric: Metric | None  # None picks by the kind of the field
    field: Field
    factor: float

    @property
    def fitted(self) -> Metric:
        if self.metric is None:
            raise ValueError(f"the metric of field {self.field!r} is not known until it meets data")
        return self.metric

    def fit(self, data: Any) -> "Part":
        return replace(self, metric=choose(self.metric, select_field(data, self.field)))

    def read(self, data: Any, like: Points | None) -> Points:
        column = select_field(data, self.field)
        try:
            return self.fitted.read(column, like)
        except InvalidRowsError as error:
            error.field = error.field if self.field is None else self.field
            raise
        except (TypeError, ValueError) as error:
            if self.field is None or type(error) not in (TypeError, ValueError):
                raise
            raise type(error)(f"in field {self.field!r}, {error}") from None


@stored("metrics.Combination")
@dataclass(frozen=True)
class Combination(Metric):
    parts: tuple[Part, ...]
    p: float
    depth: int = 0  # of a record: it tells a single query from a batch

    @property
    def fault(self) -> str:  # type: ignore[override]
        faults = dict.fromkeys([*(part.fitted.fault for part in self.parts), Metric.fault])
        return ", or ".join(faults)

    @property
    def axioms(self) -> Axioms:
        each = [part.fitted.axioms for part in self.parts]
        isolation = any(part.field is None and part.fitted.axioms.isolation for part in self.parts)
        if self._on_fields:  # of the chosen fields: any others are no part of the item
            isolation = all(axioms.isolation for axioms in each)
        return Axioms(*map(all, zip(*each, strict=True)))._replace(isolation=isolation)

    @property
    def _on_fields(self) -> bool:
        return self.parts[0].field is not None

    @property
    def reads_tables(self) -> bool:
        return self._on_fields or any(part.fitted.reads_tables for part in self.parts)

    def fit(self, data: Any) -> Metric:
        data = as_records(data) if self._on_fields else data
        parts = tuple(part.fit(data) for part in self.parts)
        return Combination(parts, self.p, self.depth or record_depth(data))

    def read(self, data: Any, like: Records | None = None) -> Records:
        if self._on_fields:
            data = as_records(data, None if like is None else self.depth)
        likes = [None] * len(self.parts) if like is None else like.parts
        parts = tuple(part.read(data, form) for part, form in zip(self.parts, likes, strict=True))
        if len({len(part) for part in parts}) > 1:
            raise ValueError("the parts of this metric read different numbers of items")
        return Records(parts)

    def kernel(self, sites: Records, queries: Records) -> DistanceKernel:
        terms = [
            CurveKernel(part.fitted.kernel(ours, theirs), Scale(part.factor))
            for part, ours, theirs in zip(self.parts, sites.parts, queries.parts, strict=True)
        ]
        return TermKernel(terms[0]) if len(terms) == 1 else _tree(terms, Join(self.p))

    def cost(self, sites: Records) -> float:
        pairs = zip(self.parts, sites.parts, strict=True)
        return sum(part.fitted.cost(points) + 2 for part, points in pairs)

    def _embedded(self, points: Records) -> list[tuple[Part, Points, Embedding]]:
        """The parts whose own distance is bounded by plain coordinates."""
        return [
            (part, own, embedding)
            for part, own in zip(self.parts, points.parts, strict=True)
            if part.fitted.base == part.fitted
            and (embedding := part.fitted.embedding(own))
            and embedding.box is None
        ]

    @property
    def _norm(self) -> float:
        return nearest_norm(self.p)

    def embedding(self, sites: Records) -> Embedding | None:
        if not (embedded := self._embedded(sites)):
            return None
        least = min(len(embedded) ** (1 / self.p - 1 / self._norm), 1.0)
        noise = FEW_ROUNDINGS + sum(embedding.noise for *_, embedding in embedded)
        return Embedding(self._norm, least, math.inf, noise)

    def coordinates(self, points: Records) -> Array:
        blocks = []
        for part, own, embedding in self._embedded(points):
            block = part.fitted.coordinates(own).astype(np.float64)
            shrink = min(block.shape[1] ** (1 / embedding.norm - 1 / self._norm), 1.0)
            with np.errstate(over="ignore"):
                blocks.append(block * (part.factor * embedding.least * shrink))
        return np.hstack(blocks)


def _combine(
    pairs: Iterable[tuple[Field, MetricLike]], weights: ArrayLike | None, p: float
) -> Combination:
    pairs = list(pairs)
    if labels_of(weights):
        weights = in_order(weights, [metric if field is None else field for field, metric in pairs])
    factors = np.ones(len(pairs)) if weights is None else np.asarray(weights, np.float64)
    if factors.shape != (len(pairs),):
        raise ValueError(f"there are {factors.size} weights for {len(pairs)} metrics")
    if not ((factors >= 0).all() and 0 < factors.sum() < math.inf):
        raise ValueError("weights must be finite and not negative, and at least one positive")
    parts = [
        _part(field, metric, weight if p == math.inf else weight ** (1 / p))
        for (field, metric), weight in zip(pairs, factors.tolist(), strict=True)
        if weight > 0
    ]
    return Combination(tuple(parts), p)


def _part(field: Field, metric: MetricLike, factor: float) -> Part:
    """A scaled metric gives up its factor, so that its coordinates can be used."""
    chosen = None if metric is None and field is not None else as_metric(metric)
    if isinstance(chosen, Curved) and chosen.shape == "scaled":
        return _part(field, chosen.inner, factor * chosen.curve[0])
    return Part(chosen, field, factor)


@named()
def product(
    fields: Mapping[Any, MetricLike] | Sequence[tuple[Any, MetricLike]],
    p: float = 2.0,
    weights: ArrayLike | None = None,
) -> Combination:
    """Compare records field by field, with a metric of its own for each field.

    The fields' distances D and `weights` w are combined as (sum of w D^p)^(1/p). If p is infinite,
    the result is the largest w D.

    A field is a position or a name. A tuple, range or slice of them makes one row of numbers. The
    records may be rows, tuples, mappings, objects with attributes, or a table.

    >>> import nearspace as ns
    >>> people = product({"name": "levenshtein", ("x", "y"): "euclidean"}, p=1)
    >>> ns.distance({"name": "Ann", "x": 0, "y": 0}, {"name": "Anna", "x": 3, "y": 4}, people)
    6.0
    """
    if not float(p) >= 1:
        raise ValueError(f"p must be at least 1, not {p}: below that the triangle inequality fails")
    pairs = fields.items() if isinstance(fields, Mapping) else fields
    return _combine(((as_field(field), metric) for field, metric in pairs), weights, float(p))


@named()
def weighted_sum(metrics: Iterable[MetricLike], weights: ArrayLike | None = None) -> Combination:
    """The sum of several metrics on the same items, as `2 * a + b` gives.

    >>> import nearspace as ns
    >>> ns.distance([0, 0], [3, 4], weighted_sum(["euclidean", "manhattan"], [2, 1]))
    17.0
    """
    return _combine(((None, metric) for metric in metrics), weights, 1.0)


@named()
def maximum(*metrics: MetricLike) -> Combination:
    """The largest of several metrics on the same items.

    >>> import nearspace as ns
    >>> ns.distance([0, 0], [3, 4], maximum("euclidean", "manhattan"))
    7.0
    """
    return _combine(((None, metric) for metric in metrics), None, math.inf)
