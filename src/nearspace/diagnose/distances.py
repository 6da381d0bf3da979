"""Whether a distance behaves like a metric, and varies enough for "nearest" to mean something."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace._jit import Array
from nearspace.axioms import AXIOMS, check
from nearspace.diagnose.columns import column_count
from nearspace.diagnose.study import PER_ROW, Finding, NotMeasurableError, Options, Study, amount
from nearspace.metrics import MetricLike
from nearspace.search.arguments import checked_count
from nearspace.space import Space

_HELD = 1 << 21  # distances in memory at one time
SPREAD_OF_ONE_AXIS = math.sqrt(7 / 5)
_FEWEST, _MOST = 100, 300


@dataclass(frozen=True, eq=False, repr=False)
class Concentration(Finding):
    """The squared distance between random rows: its standard deviation over its mean."""

    title: ClassVar[str] = "Concentration"

    spread: float
    columns: int | None
    median: float  # of the distances themselves
    distances: Array = field(metadata=PER_ROW)

    @property
    def uniform_spread(self) -> float | None:
        """The spread that as many independent uniform columns would have."""
        return uniform_model(self.columns).spread if self.columns else None

    @property
    def implied_dimension(self) -> float:
        """How many independent uniform columns would have this spread."""
        return (SPREAD_OF_ONE_AXIS / self.spread) ** 2 if self.spread else math.inf

    def facts(self) -> dict[str, str]:
        columns = amount(self.implied_dimension) if self.spread else "infinitely many"
        return {"Distances": f"They vary as much as those over {columns} independent columns."}


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Finding):
    """Each query's distances to its nearest, median and farthest of `sites` rows.

    Without given queries, the two usual distances are medians over the whole sample.
    """

    title: ClassVar[str] = "Contrast"

    sites: int
    nearest: Array = field(metadata=PER_ROW)
    typical: Array = field(metadata=PER_ROW)
    farthest: Array = field(metadata=PER_ROW)
    ratios: Array = field(metadata=PER_ROW)  # farthest over nearest
    usual_nearest: float
    usual_distance: float

    @property
    def median(self) -> float:
        """The overall contrast: the median of `ratios`."""
        return float(np.median(self.ratios))

    @property
    def lowest(self) -> float:
        """The ratio that a tenth of the queries fall below."""
        return float(np.quantile(self.ratios, 0.1, method="lower"))

    @property
    def typical_over_nearest(self) -> float:
        """The ratio of the usual distances, which no single far row can raise."""
        return self.usual_distance / self.usual_nearest if self.usual_nearest else 1.0

    def facts(self) -> dict[str, str]:
        nearest, typical = amount(self.usual_nearest), amount(self.usual_distance)
        return {
            "Neighbors": f"Among {self.sites:,} rows, the nearest is usually {nearest} away and a "
            f"typical one {typical}."
        }


def concentration(
    data: Any, metric: MetricLike = None, **options: Unpack[Options]
) -> Concentration:
    """How much the squared distance varies, beside the sqrt(7 / (5 d)) of d uniform columns.

    Cosine and squared Euclidean distances are squares already, and are not squared again. The
    cost is at most 100,000 distances.

    >>> diagonal = np.linspace(0, 1, 400)[:, None] * np.ones(100)
    >>> found = concentration(diagonal)
    >>> round(found.spread, 2), round(found.uniform_spread, 2), round(found.implied_dimension)
    (1.18, 0.12, 1)
    """
    study = Study.of(data, metric, **options)
    distances = study.pairs.distances
    if not distances.any():
        raise NotMeasurableError("no sampled pair of rows is a positive, finite distance apart")
    squares = (distances / distances.max()) ** (1 if study.squared else 2)
    spread, median = float(squares.std() / squares.mean()), float(np.median(distances))
    return Concentration(spread, column_count(study.sample), median, distances)


def contrast(
    data: Any, metric: MetricLike = None, *, queries: Any = None, **options: Unpack[Options]
) -> Contrast:
    """The ratio of the farthest distance to the nearest, for each query and overall.

    Given `queries` are measured against every row, at the cost of a scan. Otherwise sampled rows
    are measured against the sample. Copies of a query are skipped; with no other row it scores 1.

    >>> contrast([1, 2, 10], queries=[0, 4]).ratios
    array([10.,  3.])
    """
    study = Study.of(data, metric, **options)
    if queries is None:
        sites = study.sample
        asked = study.first(min(max(study.affordable(0.1) // len(sites), 32), 100))
    else:
        sites = study.space
        asked = Space(sites.read(queries), sites.metric)
    if not len(asked):
        raise ValueError("there are no queries")
    batches = np.array_split(
        np.arange(len(asked)), min(len(asked) * len(sites) // _HELD + 1, len(asked))
    )
    blocks = (sites.matrix(asked.points.take(rows), study.threads) for rows in batches)
    nearest, typical, farthest = np.array([_extremes(row) for rows in blocks for row in rows]).T
    many = nearest, typical
    if queries is None and len(study.survey) > 1:  # a hundred queries would leave much to the seed
        many = study.graph().distances[:, 0], study.pairs.distances
    usual = (float(_extremes(distances)[1]) for distances in many)
    with np.errstate(over="ignore"):
        ratios = np.divide(farthest, nearest, out=np.ones(len(nearest)), where=nearest > 0)
    return Contrast(len(sites), nearest, typical, farthest, ratios, *usual)


def _extremes(distances: Array) -> Array:
    """The least, median and greatest of the positive, finite distances; 0 if there are none."""
    positive = distances[(distances > 0) & (distances < math.inf)]
    return np.quantile(positive if len(positive) else np.zeros(1), [0, 0.5, 1])


@dataclass(frozen=True)
class UniformModel:
    """The squared Euclidean distance between two independent uniform points of a unit cube."""

    mean: float
    variance: float
    spread: float  # standard deviation over mean


@dataclass(frozen=True)
class Coverage:
    """How many cells a grid has, and the largest share of them that the rows can occupy."""

    cells: int
    occupied: float


def uniform_model(dimension: float) -> UniformModel:
    """Mean d / 6, variance 7 d / 180, and so a relative spread of sqrt(7 / (5 d)).

    >>> round(uniform_model(100).spread, 3)
    0.118
    """
    _require_positive(dimension)
    spread = SPREAD_OF_ONE_AXIS / math.sqrt(dimension)
    return UniformModel(dimension / 6, 7 * dimension / 180, spread)


def coverage(rows: int, dimension: int, bins: int = 10) -> Coverage:
    """Cut each axis into `bins`, and compare the number of cells with the number of rows.

    >>> coverage(1_000_000, 20)
    Coverage(cells=100000000000000000000, occupied=1e-14)
    """
    rows, bins = checked_count(rows, "rows", 0), checked_count(bins, "bins")
    if checked_count(dimension, "dimension") * math.log10(bins) > 4000:
        raise ValueError("that is over 10^4000 cells, which is more than this counts")
    cells = bins ** int(dimension)
    return Coverage(cells, min(rows, cells) / cells)


def neighborhood_edge(share: float, dimension: float) -> float:
    """The part of each axis that a cube must span to hold this share of uniform data.

    >>> round(neighborhood_edge(0.01, 10), 2)
    0.63
    """
    _require_positive(dimension)
    if not 0 <= share <= 1:
        raise ValueError(f"share must be from 0 to 1, not {share}")
    return float(share ** (1 / dimension))


def _require_positive(dimension: float) -> None:
    if not 0 < dimension < math.inf:
        raise ValueError(f"dimension must be positive and finite, not {dimension}")


@dataclass(frozen=True, eq=False, repr=False)
class AxiomCheck(Finding):
    """For each axiom that fails, the rows and distances that show it."""

    title: ClassVar[str] = "Axioms"

    broken: dict[str, str]
    tested: int

    def facts(self) -> dict[str, str]:
        results = {
            name.capitalize(): f"fails, {self.broken[name]}" if name in self.broken else "holds"
            for name in AXIOMS
        }
        return results | {"Tested on": f"{self.tested:,} rows"}


def axioms(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> AxiomCheck:
    """`metrics.check`, on as many rows as the cost of the distance allows.

    >>> axioms([0, 1, 2], lambda a, b: (a - b) ** 2).broken
    {'triangle': 'D(0, 2) > D(0, 1) + D(1, 2): 4 > 1 + 1'}
    """
    study = Study.of(data, metric, **options)
    if isinstance(study.data, Space):
        raise NotMeasurableError("the axioms are checked on the items themselves, not on a Space")
    size = min(max(int(study.affordable(0.02) ** 0.5), _FEWEST), _MOST)
    found = check(study.data, study.space.metric, size=size, seed=study.seed, threads=study.threads)
    return AxiomCheck({name: str(why) for name, why in found.witnesses.items()}, found.tested)
