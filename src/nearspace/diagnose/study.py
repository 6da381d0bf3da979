"""One sample of the data, which the diagnoses share, and the form of what they find."""

from __future__ import annotations

import copy
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypedDict, Unpack

import numpy as np

from nearspace._jit import Array
from nearspace.dimension.estimate import attributes
from nearspace.dimension.survey import Survey, require_connected
from nearspace.index import Index
from nearspace.metrics import MetricLike
from nearspace.points import Dense
from nearspace.points.kinds import gathered, items_at, kind_of
from nearspace.search.geometry.axes import FEW_COLUMNS, coordinate_count
from nearspace.search.results import Neighbors
from nearspace.space import Space
from nearspace.tables import Column, Scale, Table
from nearspace.tables.choices import FREE_TEXT
from nearspace.tables.frames import has_names
from nearspace.tables.schema import Schema
from nearspace.text import wrapped

_GRAPH_SECONDS = 0.25
_FILTER_GAIN = 8  # how many times faster than a scan the vector methods are, at the least
_FEWEST_SAMPLED, _MOST_SAMPLED, _MOST_IN_A_TREE = 300, 20_000, 100_000
_DIMENSION_CENTERS = 1000  # enough for the two digits that a profile shows
_MOST_MEASURES = 100  # an array with more columns is an embedding or a picture
NEIGHBORS = 20
LISTED = 5  # rows that a finding names
PER_ROW = {"per_row": True}  # marks a long field, which `to_dict` leaves out


class NotMeasurableError(ValueError):
    """The data or the metric lacks what a diagnosis needs. A profile leaves that part out."""


class Options(TypedDict, total=False):
    """The options of `Study`, which every diagnosis passes on."""

    scale: Scale | None
    sample: int | None
    seed: int
    threads: int | None


@dataclass(frozen=True, eq=False)
class InputFile:
    """What a command knows of the file that the data was read from.

    With it, advice is a shell command, and rows keep the numbers that they have in the file.
    """

    arguments: Sequence[str]  # the file's name, and the options that say how to read and measure
    usable: Array  # the rows that count; the data may hold any valid item in place of the others
    copies: Array  # each row's first exact copy, going by the cells as they are written


class RandomPairs(NamedTuple):
    """Positions in the sample, in random order, and their finite distances."""

    left: Array
    right: Array
    distances: Array


class _Distinct(Survey):
    """A survey that merges only the rows at a distance of 0."""

    def _copy_radius(self) -> float:
        return 0.0


class Study:
    """Data prepared for diagnoses. Pass it as `data`, and they share one sample and one index.

    `sample` is the most rows to draw. By default it is as many as about a quarter of a second can
    find neighbors for, going by counted work, so the same call gives the same answer anywhere.

    >>> Study(np.arange(1000), sample=200)
    Study(200 of 1,000 rows)
    """

    def __init__(
        self,
        data: Any,
        metric: MetricLike = None,
        *,
        scale: Scale | None = None,
        sample: int | None = None,
        seed: int = 0,
        threads: int | None = None,
        file: InputFile | None = None,
    ) -> None:
        if sample is not None and operator.index(sample) < 2:
            raise ValueError(f"sample must be at least 2 rows, not {sample}")
        self.data, self.given = gathered(data), (metric, scale)
        self.space = Space.of(self.data, metric, scale)
        self.file, self.usable = file, file.usable if file else np.arange(len(self.space))
        if len(self.usable) < 2:
            raise ValueError(f"a distance needs 2 rows, and the data has {len(self.usable)}")
        self.seed, self.threads, self._most = seed, threads, sample or len(self.space)
        size = min(sample or _sample_size(self.space), len(self.usable))
        self.rows = self.random().choice(self.usable, size, replace=False)
        self.sample = self.space.take(self.rows)  # shuffled, so that any prefix is a sample too
        require_connected(self.sample, self.rows)

    @classmethod
    def of(cls, data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Study:
        """Return `data` if it is a study already, or else a study of it."""
        if not isinstance(data, Study):
            return cls(data, metric, **options)
        if options or metric is not None:
            raise ValueError("a Study has its metric and options already, so pass them to it")
        return data

    def __repr__(self) -> str:
        return f"Study({len(self.sample):,} of {len(self.space):,} rows)"

    def random(self, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    def first(self, size: int) -> Space:
        """A sample of at most `size` rows."""
        return self.sample if size >= len(self.sample) else self.sample.take(np.arange(size))

    def without(self, rows: Array) -> Study:
        """The same study, with these rows of the data left out of its sample."""
        kept = np.flatnonzero(~np.isin(self.rows, rows))
        if len(kept) == len(self.rows):
            return self
        other = copy.copy(self)
        for name in ("pairs", "survey", "merged", "index", "_graph"):
            vars(other).pop(name, None)
        other.rows, other.sample = self.rows[kept], self.sample.take(kept)
        return other

    def more_rows(self, size: int) -> Array:
        """`size` random rows, if the data and the caller allow so many. The sample comes first."""
        size = min(size, self._most, len(self.usable))
        if size <= len(self.rows):
            return self.rows[:size]
        others = np.setdiff1d(self.usable, self.rows, assume_unique=True)
        more = self.random(2).choice(others, size - len(self.rows), replace=False)
        return np.concatenate([self.rows, more])

    def at_least(self, size: int) -> Space:
        """The sample, or a larger one in random order if the data and the caller allow it."""
        rows = self.more_rows(size)
        return self.sample if len(rows) <= len(self.rows) else self.space.take(rows)

    def affordable(self, seconds: float) -> int:
        """How many distances fit in about this much work."""
        return int(seconds * 1e9 / self.space.metric.cost(self.sample.points))

    @property
    def squared(self) -> bool:
        """Whether the distance is the square of a metric, as cosine distance is."""
        metric = self.space.metric
        return metric.base.axioms.triangle and not metric.axioms.triangle

    @property
    def power(self) -> int:
        return 2 if self.squared else 1

    @cached_property
    def named(self) -> bool:
        """Whether the columns have names, as a table's do and an array's do not."""
        return self.schema is not None and (isinstance(self.data, Space) or has_names(self.data))

    @property
    def schema(self) -> Schema | None:
        """What the metric decided about the columns, if it was fitted to a table."""
        return getattr(self.space.metric, "schema", None)

    @cached_property
    def table(self) -> Table | None:
        """The data as that metric read it, with the columns that it left out."""
        if self.schema is None or isinstance(self.data, Space):
            return None
        return self.schema.table_of(self.data)

    def name_of(self, column: str) -> str:
        """Tables call an unnamed first column `column1`, but in the user's array it is column 0."""
        number = column.removeprefix("column")
        return f"column {int(number) - 1}" if number.isdigit() and not self.named else column

    @cached_property
    def number_columns(self) -> list[Column]:
        """The columns that each measure something of their own, unlike an embedding's."""
        data, table = self.data, self.table
        if table is not None and self.schema:
            numbers = {f.name for f in self.schema.features if f.role == "number"}
            columns = [c for c in table.columns if c.name in numbers and c.kind == "number"]
            columns = [] if table.is_matrix and len(columns) > _MOST_MEASURES else columns
        else:
            dense = isinstance(data, np.ndarray) and isinstance(self.space.points, Dense)
            few = dense and data.size <= _MOST_MEASURES * len(data)
            columns = list(Table.of_array(data).columns) if few else []
        return [replace(column, name=self.name_of(column.name)) for column in columns]

    @property
    def free_text(self) -> list[str]:
        """The columns that the distance leaves out, but that count in a search for duplicates."""
        return [n for n, why in self.schema.left_out if why == FREE_TEXT] if self.schema else []

    @property
    def categories(self) -> list[Column]:
        if self.table is None or self.schema is None:
            return []
        return [self.table.column(f.name) for f in self.schema.features if f.role == "category"]

    def items(self, rows: Array) -> list[Any] | None:
        """These rows as the user gave them, unless they are a table's, bits or sparse."""
        data = self.data
        if isinstance(data, Space) or has_names(data) or kind_of(data) in ("bits", "sparse"):
            return None
        return items_at(np.asarray(data) if hasattr(data, "__array__") else data, rows)

    def texts(self, rows: Array) -> list[str] | None:
        """These rows, if they are strings or the cells of a table's only column of text."""
        if self.table is not None and self.schema and len(self.schema.used) == 1:
            column = self.table.column(self.schema.used[0])
            return column.to_numpy()[rows].tolist() if column.kind == "text" else None
        items = self.items(rows)
        return items if items and isinstance(items[0], str) else None

    def matrix(self, rows: Array) -> Array | None:
        """These rows as a matrix, if the user gave numbers or equally long rows of them."""
        try:
            values = np.array(self.items(rows))
        except ValueError:  # they differ in length
            return None
        return values.reshape(len(rows), -1).astype(float) if values.dtype.kind in "iuf" else None

    @cached_property
    def pairs(self) -> RandomPairs:
        """All pairs of a small sample, or else pairs drawn at random."""
        size, random = len(self.sample), self.random(1)
        count = min(max(self.affordable(0.01), 5000), 100_000)
        if math.comb(size, 2) <= count:
            left, right = random.permutation(np.array(np.triu_indices(size, 1)), axis=1)
        else:
            left = np.arange(count) % size
            right = (left + random.integers(1, size, count)) % size
        distances = self.measured(self.rows[left], self.rows[right])
        finite = np.isfinite(distances)
        return RandomPairs(left[finite], right[finite], distances[finite])

    def measured(self, left: Array, right: Array) -> Array:
        """The distances between these rows of the data."""
        return self.space.between(left, right, self.threads)

    @cached_property
    def survey(self) -> Survey:
        """The distinct rows of the sample, near copies included."""
        if not self.merged.merged_within:
            return self.merged
        return _Distinct(self.merged.source, seed=self.seed, threads=self.threads)

    @cached_property
    def merged(self) -> Survey:
        """The sample as the estimators of dimension take it, with near copies merged too."""
        centers = None if len(self.space) <= _MOST_SAMPLED // 4 else _DIMENSION_CENTERS
        in_order = self.sample.take(self.rows.argsort())  # so that their own answers are the same
        return Survey(in_order, sample=centers, seed=self.seed, threads=self.threads)

    @property
    def distinct_rows(self) -> Array:
        """The row of the data for each point of the survey."""
        return np.asarray(np.sort(self.rows)[self.survey.rows])

    @cached_property
    def index(self) -> Index:
        """An index of the sample with its copies, in no particular order."""
        if len(self.survey) == len(self.sample):
            return self.survey.index(len(self.survey))
        return Index(self.sample, threads=self.threads)

    def require_distinct(self, fewest: int) -> None:
        if len(self.survey) < fewest:
            raise NotMeasurableError(
                f"this needs {fewest} different rows, and there are {len(self.survey)}"
            )

    def graph(self, k: int = 1) -> Neighbors:
        """At least k neighbors of each point of the survey, and enough more to see their ties."""
        self.require_distinct(k + 1)
        return self._graph if 2 * k <= NEIGHBORS else self._nearest(2 * k)

    @cached_property
    def _graph(self) -> Neighbors:
        return self._nearest(NEIGHBORS)

    def _nearest(self, k: int) -> Neighbors:
        size = len(self.survey)
        return self.survey.index(size).knn(k=min(k, size - 1))


def _sample_size(space: Space) -> int:
    if space.embedding and coordinate_count(space) <= FEW_COLUMNS:
        return _MOST_IN_A_TREE
    each = space.metric.cost(space.points) / (_FILTER_GAIN if space.embedding else 1)
    size = min(max(int(math.sqrt(_GRAPH_SECONDS * 1e9 / each)), _FEWEST_SAMPLED), _MOST_SAMPLED)
    return size if 1.25 * size < len(space) else len(space)  # leaving out a few saves little


@dataclass(frozen=True, eq=False, repr=False)
class Finding(ABC):
    title: ClassVar[str]

    @abstractmethod
    def facts(self) -> dict[str, str]:
        """The finding in words, by label."""

    def to_dict(self) -> dict[str, Any]:
        """The fields and properties as JSON-safe data, less those with an entry for each row."""
        kept = [field.name for field in fields(self) if not field.metadata.get("per_row")]
        members = vars(type(self)).items()
        derived = [name for name, got in members if isinstance(got, property | cached_property)]
        derived = [name for name in derived if not name.startswith("_")]
        return attributes(self, *kept, *derived)

    def __repr__(self) -> str:
        return "\n".join([self.title, *labeled(self.facts())])


def labeled(facts: dict[str, str]) -> list[str]:
    """Two columns of text for a terminal."""
    width = max(map(len, facts), default=0)
    return [wrapped(text, f"  {label:{width}}  ") for label, text in facts.items()]


def percent(share: float) -> str:
    """A share that never rounds to all or to nothing unless it is.

    >>> [percent(share) for share in (0.9997, 0.5, 0.034, 1e-9, 0)]
    ['99.97%', '50%', '3.4%', '<0.01%', '0%']
    """
    rest = min(share, 1 - share)
    if 0 < rest < 1e-4:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{share:.{0 if rest >= 0.095 or rest <= 0 else 1 if rest >= 0.001 else 2}%}"


def amount(value: float) -> str:
    """Three significant digits, written as people say them.

    >>> [amount(value) for value in (0.012345, 12.0, 12345, 4.2e9)]
    ['0.0123', '12', '12,300', '4.2 billion']
    """
    rounded = float(f"{value:.3g}")
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if size <= rounded < 1e15:
            return f"{rounded / size:.3g} {word}"
    return f"{rounded:,.0f}" if 1000 <= rounded < 1e6 else f"{rounded:.3g}"
