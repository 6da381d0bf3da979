"""Distances between directions and between places. Each is a function of a chord of the sphere."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array, unrolled
from nearspace.errors import InvalidRowsError
from nearspace.metrics.base import (
    PSEUDOMETRIC,
    Axioms,
    DistanceKernel,
    Embedding,
    Filler,
    Metric,
    named,
)
from nearspace.metrics.bulk.panels import norm_filler
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.norms import Arc, Curve, Length, NormKernel, Rows, Square, Squares, UnitRows
from nearspace.metrics.slots import DirectionSlot
from nearspace.metrics.sparse import (
    ProductKernel,
    Sparsable,
    SparseNormKernel,
    make_units,
    merge_of,
    spread_rows,
)
from nearspace.metrics.transforms import positive
from nearspace.points import Dense, read_dense
from nearspace.points.dense import Directions, as_directions, no_direction, read_vectors
from nearspace.points.kinds import holds_sparse_rows
from nearspace.points.sparse import Sparse
from nearspace.stored import stored

EARTH_RADIUS_KM = 6371.0088
CURVES: dict[str, Curve] = {
    "chord": Length(),
    "cosine": Square(0.5, 0.0),
    "correlation": Square(0.5, 0.0),
    "angular": Arc(2.0),
}
_PLACE = Dense(np.zeros((0, 2)))


@stored("metrics.Angle")
@dataclass(frozen=True)
class Angle(Sparsable):
    form: str
    centered: bool = False

    by_product = True

    @property
    def axioms(self) -> Axioms:
        return PSEUDOMETRIC._replace(triangle=self.form in ("chord", "angular"))

    @property
    def base(self) -> Metric:
        return replace(self, form="chord")

    @property
    def similarity_at_zero(self) -> float | None:
        return 1.0 if self.form in ("cosine", "correlation") else None

    def fit(self, data: Any) -> Metric:
        if self.centered and holds_sparse_rows(data):
            raise ValueError("correlation would fill in the zeros of sparse rows: use cosine")
        return super().fit(data)

    def read(self, data: Any, like: Directions | None = None) -> Directions:
        return as_directions(read_vectors(data, like), self.centered, self.form)

    def kernel(self, sites: Directions, queries: Directions) -> DistanceKernel:
        rows = UnitRows(sites.values, sites.shapes), UnitRows(queries.values, queries.shapes)
        return NormKernel(*rows, unrolled(sites.columns), Squares(), CURVES[self.form])

    def filler(self, kernel: NormKernel, sites: Dense, queries: Dense) -> Filler | None:
        return norm_filler(kernel)

    def cost(self, sites: Directions) -> float:
        return 4 + 0.16 * sites.columns

    def prepare_sparse(self, rows: Sparse) -> None:
        if len(empty := np.flatnonzero(rows.sizes == 0)):
            raise no_direction(empty, False, self.form)
        make_units(rows.runs, rows.amounts)

    def sparse_kernel(self, sites: Sparse, queries: Sparse) -> DistanceKernel:
        """The lengths are taken as exactly 1, so that rows with nothing in common tie exactly."""
        direct = SparseNormKernel(merge_of(sites, queries), Squares(), CURVES[self.form])
        return ProductKernel(spread_rows(sites, queries), direct, sites.ones, queries.ones)

    def slot(self, sites: Directions) -> DirectionSlot:
        return DirectionSlot(self, sites)

    def embedding(self, sites: Directions) -> Embedding:
        return Embedding(2.0)

    def coordinates(self, points: Directions) -> Array:
        values = points.values - points.shapes[:, :1] if self.centered else points.values
        return values * points.shapes[:, 1:]


class OnUnitVectors(Metric):
    """A function of the chord between the unit vectors that items are stored as."""

    axioms = PSEUDOMETRIC

    @property
    def base(self) -> Metric:
        return Minkowski()

    def embedding(self, sites: Dense) -> Embedding:
        return Embedding(2.0)

    def coordinates(self, points: Dense) -> Array:
        return points.values


@stored("metrics.GreatCircle")
@dataclass(frozen=True)
class GreatCircle(OnUnitVectors):
    radius: float
    degrees: bool

    def describe(self) -> str:
        return "great-circle"

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        places = read_dense(data, None if like is None else _PLACE).values.astype(np.float64)
        if not len(places):
            places = _PLACE.values
        if places.shape[1] != 2:
            raise ValueError(
                f"places need 2 columns, latitude then longitude, not {places.shape[1]}"
            )
        pole, unit = (90.0, "degrees") if self.degrees else (math.pi / 2, "radians")
        limit = pole * (1 + 1e-7)  # in float32, pi / 2 rounds up by 3e-8 of itself
        if len(rows := np.flatnonzero(np.abs(places[:, 0]) > limit)):
            raise InvalidRowsError(
                rows,
                f"has latitude {places[rows[0], 0]:g}, beyond {pole:g} {unit}: "
                "the columns are latitude, then longitude",
            )
        north, east = places[:, 0].clip(-pole, pole), np.fmod(places[:, 1], 4 * pole)
        east -= 4 * pole * ((east >= 2 * pole) * 1.0 - (east < -2 * pole))  # 180 is -180, exactly
        to_radians = math.pi / 180 if self.degrees else 1.0
        ring = np.cos(north * to_radians) * (np.abs(north) < pole)
        east *= to_radians
        axes = [ring * np.cos(east), ring * np.sin(east), np.sin(north * to_radians)]
        return Dense(np.column_stack(axes))

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        rows = Rows(sites.values), Rows(queries.values)
        return NormKernel(*rows, unrolled(3), Squares(), Arc(2 * self.radius))

    def filler(self, kernel: NormKernel, sites: Dense, queries: Dense) -> Filler | None:
        return norm_filler(kernel)

    def cost(self, sites: Dense) -> float:
        return 12.0


@named()
def cosine() -> Angle:
    """1 minus the cosine similarity of two rows, which runs from 0 to 2.

    Only the direction of a row counts, so a row of zeros is refused. A copy of a row is at exactly
    0.
    """
    return Angle("cosine")


@named()
def correlation() -> Angle:
    """1 minus Pearson's correlation between two rows. A constant row is refused."""
    return Angle("correlation", centered=True)


@named()
def angular() -> Angle:
    """The angle between two rows in radians. It orders pairs as `cosine` does, and is a metric."""
    return Angle("angular")


@named()
def great_circle(radius: float = EARTH_RADIUS_KM) -> GreatCircle:
    """Kilometers between places given as latitude and longitude in degrees.

    >>> import nearspace as ns
    >>> round(ns.distance([51.5074, -0.1278], [48.8566, 2.3522], "great_circle"))
    344
    """
    return GreatCircle(positive("the sphere's radius", radius), degrees=True)


@named()
def haversine() -> GreatCircle:
    """Radians between places given as latitude and longitude in radians, as in scikit-learn."""
    return GreatCircle(1.0, degrees=False)
