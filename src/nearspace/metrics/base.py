"""The metric seam: what a distance declares, and how kernels call it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from nearspace._jit import Array
from nearspace.metrics.slots import Slot
from nearspace.points import Points
from nearspace.stored import stored

SLACK = 1 + 1e-9  # a bound is widened by this factor, far beyond any rounding, before it prunes
FEW_ROUNDINGS = 1e-15  # the relative error of nine operations in float64, at 1.1e-16 each


@stored("metrics.Axioms")
class Axioms(NamedTuple):
    """What is known to hold. Search relies on nothing else."""

    identity: bool = False  # D(x, x) = 0
    isolation: bool = False  # D(x, y) > 0 for different x and y
    symmetry: bool = False
    triangle: bool = False

    @property
    def prunable(self) -> bool:
        """Whether the triangle inequality may rule sites out."""
        return self.identity and self.symmetry and self.triangle


METRIC = Axioms(True, True, True, True)
PSEUDOMETRIC = METRIC._replace(isolation=False)


class Ruler(Protocol):
    """A `@record` that measures from queries to sites, both given by position.

    It may hold scratch space, so each thread makes its own, and only the last probe is valid.
    """

    def focus(self, query: int) -> Any:
        """Prepare one query. The result is the `probe` of `distance`."""

    def distance(self, probe: Any, site: int, cutoff: float) -> float:
        """The distance, or any larger number if it exceeds `cutoff`. NaN reports a fault."""

    def span(self, distance: float) -> float:
        """The inverse of this metric as a function of `Metric.base`, up to `SLACK`.

        No pair within `distance` is farther apart than this in the base metric.
        """


@dataclass(frozen=True)
class Embedding:
    """A promise about `Metric.coordinates`, which lets the vector methods serve a metric.

    For two items whose base distance is s and whose coordinates are e apart in the L`norm` norm,
    `least * e <= s <= most * e`, up to `SLACK` and to `noise` times the coordinates' own size.
    """

    norm: float  # 1, 2 or infinity
    least: float = 1.0
    most: float = 1.0  # infinity if the coordinates give a lower bound only
    noise: float = 0.0
    box: tuple[float, ...] | None = None  # each coordinate's period; infinity where it has none
    nearly_equal: bool = False  # s is e for all but odd pairs, although `most` cannot promise it

    @property
    def tight(self) -> bool:
        """Whether the coordinates rule out nearly all that the metric would. For plans only."""
        return self.nearly_equal or self.most < math.inf


class Tile(NamedTuple):
    """The queries from `top` up to `bottom`, against the sites from `left` up to `right`."""

    top: int
    bottom: int
    left: int
    right: int


class Filler(NamedTuple):
    """`fill` gives the ruler's own numbers, or NaN, and says whether it left any NaN."""

    fill: Callable[[Tile, Array], bool] | None  # None leaves every pair to the ruler
    rows: int  # of a tile
    columns: int
    mirrors: bool = False  # whether copying a distance across the diagonal is exact, and quicker


class Metric(ABC):
    """A distance. Subclasses are frozen dataclasses of plain values, arrays and other metrics."""

    fault: ClassVar[str] = "cannot be represented in float64: rescale the data"

    @property
    @abstractmethod
    def axioms(self) -> Axioms: ...

    @property
    def base(self) -> "Metric":
        """The metric, on the same points, of which this one is a non-decreasing function."""
        return self

    @property
    def reads_tables(self) -> bool:
        """Whether it picks its own columns, so that a table must reach it as it is."""
        return False

    def __add__(self, other: Any) -> "Metric":
        return self if other == 0 else FACTORIES["weighted_sum"]([self, other])  # `sum` adds to 0

    def __mul__(self, factor: float) -> "Metric":
        return FACTORIES["scaled"](self, factor)

    def __truediv__(self, divisor: float) -> "Metric":
        return self * (1 / divisor)

    __radd__, __rmul__ = __add__, __mul__

    def fit(self, data: Any) -> "Metric":
        """The form of this metric that suits `data`, with anything it learns from it."""
        return self

    @abstractmethod
    def read(self, data: Any, like: Any = None) -> Points:
        """Check and store items. As queries for the sites `like`, a lone item is accepted too."""

    @abstractmethod
    def ruler(self, sites: Any, queries: Any) -> Ruler: ...

    def cost(self, sites: Any) -> float:
        """Roughly the nanoseconds that one distance takes, from the sizes of the items."""
        return 50.0

    def filler(self, ruler: Any, sites: Any, queries: Any) -> Filler | None:
        """A quicker way to all the distances of this ruler than one at a time, if there is one."""
        return None

    @property
    def scans_in_tiles(self) -> bool:
        """Whether the filler saves a scan more than a cutoff on each distance does."""
        return False

    @property
    def exactly_symmetric(self) -> bool:
        """Whether a distance is known to be the same both ways, to the last bit."""
        return False

    def slot(self, sites: Any) -> Slot | None:
        """Room for one query, if this metric takes a query nearly as it is given."""
        return None

    def embedding(self, sites: Any) -> Embedding | None:
        return None

    def coordinates(self, points: Any) -> Array:
        """A C-ordered float row for each item. Needed only with an `embedding`."""
        raise NotImplementedError


Factory = TypeVar("Factory", bound=Callable[..., Metric])
FACTORIES: dict[str, Callable[..., Metric]] = {}


def named(*aliases: str) -> Callable[[Factory], Factory]:
    """Register a function that makes a metric, under its own name and these others."""

    def register(factory: Factory) -> Factory:
        FACTORIES.update(dict.fromkeys((factory.__name__, *aliases), factory))
        return factory

    return register
