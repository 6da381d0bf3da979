"""The metric seam: what a distance declares, and how kernels call it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from nearspace._jit import Array, Family, record
from nearspace.metrics.slots import Slot
from nearspace.points import Points
from nearspace.stored import stored

SLACK = 1 + 1e-9  # a bound is widened by this factor, far beyond any rounding, before it prunes
FEW_ROUNDINGS = 1e-15  # the relative error of nine operations in float64, at 1.1e-16 each


@stored("metrics.Axioms")
class Axioms(NamedTuple):
    """The properties that a distance is known to have. A search relies on no others.

    `identity` says that an item is at 0 from itself, and `isolation` that different items are not.
    `symmetry` says that the distance is the same in both directions, and `triangle` that no detour
    is shorter than the direct distance.
    """

    identity: bool = False
    isolation: bool = False
    symmetry: bool = False
    triangle: bool = False

    @property
    def prunable(self) -> bool:
        """Whether a search may use the triangle inequality to skip items."""
        return self.identity and self.symmetry and self.triangle


METRIC = Axioms(True, True, True, True)
PSEUDOMETRIC = METRIC._replace(isolation=False)


class DistanceKernel(Family, Protocol):
    """A `@record` that measures from queries to stored items (sites), both given by position.

    It may hold scratch space. So each thread makes its own, and only the query that was prepared
    last can be measured from.
    """

    def prepare(self, query: int) -> Any:
        """Prepare one query, and return what `distance` will get as `prepared`."""
        return query

    def distance(self, prepared: Any, site: int, cutoff: float) -> float:
        """The distance, or NaN if it is undefined. Past `cutoff`, any number above that will do."""

    def to_base(self, distance: float) -> float:
        """Convert a distance to `Metric.base`. Most metrics are their own base, and return it.

        Two items within `distance` must be no farther apart than the result in the base metric, to
        within a relative error of 1e-9.
        """
        return distance


@record
class _OldKernel(DistanceKernel):
    """A user's own distance kernel, with the names that its methods had in release 0.3.0."""

    inner: Any

    def prepare(self, query: int) -> Any:
        return self.inner.focus(query)

    def distance(self, prepared: Any, site: int, cutoff: float) -> Any:
        return self.inner.distance(prepared, site, cutoff)

    def to_base(self, distance: float) -> Any:
        return self.inner.span(distance)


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
    """`fill` gives the distance kernel's own numbers, or NaN, and says whether it left any NaN."""

    fill: Callable[[Tile, Array], bool] | None  # None leaves every pair to the distance kernel
    rows: int  # of a tile
    columns: int
    mirrors: bool = False  # whether copying a distance across the diagonal is exact, and quicker


class Metric(ABC):
    """The base class of all distances. `nearspace.metrics.custom` helps you to write your own.

    A subclass is a frozen dataclass whose fields are plain values, arrays and other metrics.
    """

    fault: ClassVar[str] = "cannot be represented in float64: rescale the data"
    slack: ClassVar[float] = SLACK  # a factor that covers the rounding in `to_base` and `embedding`

    def __init_subclass__(cls) -> None:
        if old := vars(cls).get("ruler"):  # the name of `kernel` in release 0.3.0
            cls.kernel = lambda *arguments: _OldKernel(old(*arguments))  # type: ignore[method-assign]

    @property
    @abstractmethod
    def axioms(self) -> Axioms:
        """The properties that this distance is known to have."""

    @property
    def base(self) -> "Metric":
        """A simpler metric on the same items, of which this one is a non-decreasing function."""
        return self

    @property
    def signed(self) -> bool:
        """Whether a distance may be negative. Only searches take such a metric."""
        return False

    @property
    def similarity_at_zero(self) -> float | None:
        """A pair's similarity is this less its distance. None if the metric has no similarity."""
        return None

    @property
    def reads_tables(self) -> bool:
        """Whether the metric picks columns itself, and so must be given a table unchanged."""
        return False

    def __add__(self, other: Any) -> "Metric":
        return self if other == 0 else FACTORIES["weighted_sum"]([self, other])  # `sum` adds to 0

    def __mul__(self, factor: float) -> "Metric":
        return FACTORIES["scaled"](self, factor)

    def __truediv__(self, divisor: float) -> "Metric":
        return self * (1 / divisor)

    __radd__, __rmul__ = __add__, __mul__

    def describe(self) -> str:
        """What reports call this distance."""
        return str(getattr(self, "form", type(self).__name__.lower()))

    def fit(self, data: Any) -> "Metric":
        """Return the form of this metric that suits `data`, with whatever it learns from it."""
        return self

    @abstractmethod
    def read(self, data: Any, like: Any = None) -> Points:
        """Check the items, and return them in the form that `kernel` takes.

        For queries, `like` holds the items that are searched, and `data` may then be one item.
        """

    @abstractmethod
    def kernel(self, sites: Any, queries: Any) -> DistanceKernel:
        """Make the record that measures from these queries to these items, both from `read`."""

    def cost(self, sites: Any) -> float:
        """Roughly the nanoseconds that one distance takes, from the sizes of the items."""
        return 50.0

    def filler(self, kernel: Any, sites: Any, queries: Any) -> Filler | None:
        """A way to measure many pairs at once that gives the distance kernel's numbers, or None."""
        return None

    @property
    def scans_in_tiles(self) -> bool:
        """Whether a scan is quicker with the `filler` than with a cutoff on each distance."""
        return False

    @property
    def exactly_symmetric(self) -> bool:
        """Whether a distance is known to be the same both ways, to the last bit."""
        return False

    def slot(self, sites: Any) -> Slot | None:
        """Room for one query, if this metric takes a query nearly as it is given."""
        return None

    def embedding(self, sites: Any) -> Embedding | None:
        """How distances between `coordinates` bound this metric, or None if it has none."""
        return None

    def coordinates(self, points: Any) -> Array:
        """Return a C-ordered row of floats for each item. Only an `embedding` needs this."""
        raise NotImplementedError


Factory = TypeVar("Factory", bound=Callable[..., Metric])
FACTORIES: dict[str, Callable[..., Metric]] = {}


def named(*aliases: str) -> Callable[[Factory], Factory]:
    """Register a function that makes a metric, under its own name and these others."""

    def register(factory: Factory) -> Factory:
        FACTORIES.update(dict.fromkeys((factory.__name__, *aliases), factory))
        return factory

    return register
