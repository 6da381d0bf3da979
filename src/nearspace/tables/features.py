"""One column's part in the distance: what was learned from the data, and how it is applied.

A category is a code, which is matched. Everything else comes down to measures, which are
subtracted. A blank stands at the center of its column and one step aside from every value, so the
whole is Euclidean distance in a larger space, and therefore a metric. The measures of a text are a
direction, so that the `tfidf` distance can be one term among the others.
"""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearspace.errors import InvalidRowsError
from nearspace.metrics.sphere import EARTH_RADIUS_KM
from nearspace.metrics.tfidf import plain, rarity, trigram_counts
from nearspace.points.ragged import scrambled
from nearspace.stored import stored
from nearspace.tables.dates import compact_seconds
from nearspace.tables.parsing import FLAGS, as_measure, as_vectors
from nearspace.tables.roles import Role, Use, hex_digits, order_of, unknown_places
from nearspace.tables.scaling import Scale, Summary, mismatch_of
from nearspace.tables.table import Column, Table, category_key, folded

Floats = NDArray[np.float64]

WRITTEN = ("category", "text", "molecule", "hash")  # what is written counts, not what it measures
_FLAG_SPELLINGS = [[f"{flag}", *(word for word in FLAGS if FLAGS[word] == flag)] for flag in (0, 1)]
SECONDS_IN = {"date": 86_400.0, "time": 3_600.0}  # dates count in days, and times in hours

# With two coordinates for each trigram, this many find within 0.005 as many true matches of
# product names as the trigrams themselves do.
_TEXT_WIDTH = 256
_HASHES = 2
_MOST_TRIGRAMS = 20_000  # the others all count as rare
_BATCH = 20_000
_UNWEIGHTED_WIDTH, _RUNS = 128, (2, 3)


@stored("tables.Feature")
@dataclass(frozen=True)
class Feature:
    """Two rows differ by `factor` times their measures, and by `penalty` in the square if their
    categories differ or just one is blank."""

    role: Role
    columns: tuple[str, ...]
    weight: float
    unit: float = 1.0  # the change in a measure that counts as 1
    mismatch: float = 1.0  # the square of what another category, or a lone blank, counts as
    center: tuple[float, ...] = ()  # the measures of a blank
    levels: tuple[str, ...] = ()  # the categories, commonest first
    blanks: int = 0
    own_unit: bool = False  # whether the user gave the unit
    order: tuple[str, ...] = ()  # of a rank: its categories, lowest first
    zero_is_blank: bool = False  # of a place: whether (0, 0) stands for none
    hex_digits: int = 0  # of a hash, unless it is a decimal number
    rarities: Rarities | None = None  # of a text's trigrams

    @property
    def name(self) -> str:
        return "+".join(self.columns)

    @property
    def width(self) -> int:
        """The numbers that `encode` gives for a row."""
        return len(self.center) or 1

    @property
    def factor(self) -> float:
        return math.sqrt(self.weight) / self.unit

    @property
    def penalty(self) -> float:
        return self.weight * self.mismatch

    def scaled(self, scale: Scale, measures: Floats | None = None) -> Feature:
        """This feature with the unit and center that `scale` finds in the indexed `measures`."""
        if measures is None or self.role in WRITTEN:  # unrelated texts are sqrt(2) apart
            mismatch = mismatch_of(scale)
            return replace(self, mismatch=mismatch, unit=math.sqrt(2 / mismatch))
        if np.isnan(measures).any(axis=1).all():
            raise ValueError(f"column {self.name!r} has no values")
        return self.summarized(scale, Summary.of(measures, scale))

    def summarized(self, scale: Scale, summary: Summary) -> Feature:
        unit, mismatch = summary.spread, mismatch_of(scale)
        if self.own_unit or scale == "none":  # a blank is still as far off as a typical value
            unit = self.unit if self.own_unit else SECONDS_IN.get(self.role, 1.0)
            mismatch = max(mismatch, 2 * min(summary.deviation / unit, 1e140) ** 2)
        center = tuple(summary.centers.tolist())
        return replace(self, unit=unit, mismatch=mismatch, center=center, blanks=summary.blanks)

    def level_counts(self, table: Table) -> Counter[Any]:
        """The rows of each category or of each trigram of a text, where "" is the blank."""
        column = table.column(self.name).as_text()
        if self.role != "category":
            trigrams = _trigram_holders(column) if self.role == "text" else Counter()
            return trigrams + Counter({"": int(column.blank.sum())})
        rows: Counter[str] = Counter()
        counts = np.bincount(column.values, minlength=len(column.labels)).tolist()
        for key, count in zip(column.keys, counts, strict=True):
            rows[key] += count
        return rows

    def counted(self, rows: Counter[Any]) -> Feature:
        levels = sorted(+rows, key=lambda key: (-rows[key], key)) if self.role == "category" else ()
        rarities = Rarities.of(rows) if self.role == "text" else None
        return replace(self, levels=tuple(levels), blanks=rows[""], rarities=rarities)

    def encode(self, table: Table) -> Floats:
        """A row for each item: its category's code, or its measures, all NaN if any is blank."""
        columns = [table.column(name) for name in self.columns]
        if self.role == "category":
            return self._category_codes(columns[0].as_text())[:, None]
        measures = self.measures(columns)
        if measures.shape[1] == 1 == self.width:
            return measures
        blank = np.isnan(measures).any(axis=1, keepdims=True)
        if measures.shape[1] != self.width and not blank.all():
            raise ValueError(
                f"column {self.name!r} has {measures.shape[1]} numbers in a row, "
                f"but {self.width} in the indexed data"
            )
        return np.where(blank, np.nan, np.zeros(self.width) if blank.all() else measures)

    def measures(self, columns: Sequence[Column]) -> Floats:
        """The coordinates of each row in the columns' own units, NaN where it is blank."""
        if self.role in ("text", "rank"):
            text = columns[0].as_text()
            return self._of_labels(text.labels).take(text.values, axis=0)
        kind = "number" if self.role in ("place", "point") else self.role
        values = [_finite(column, kind) for column in columns]
        if self.role == "place":
            unknown = self.zero_is_blank & (values[0] == 0) & (values[1] == 0)
            return np.where(unknown[:, None], np.nan, _on_the_globe(columns[0].name, *values))
        return np.column_stack(values) if values[1:] else values[0].reshape(len(values[0]), -1)

    def _of_labels(self, labels: Sequence[str]) -> Floats:
        if self.role == "rank":  # a category that has no place in the order counts as a blank
            ranks = {category_key(level): rank for rank, level in enumerate(self.order)}
            return np.array([ranks.get(category_key(x), np.nan) for x in labels], float)[:, None]
        vectors = text_vectors(labels, self.rarities)
        vectors[[not label for label in labels]] = np.nan
        return vectors

    def squares(self, left: Floats, right: Floats) -> Floats:
        """This feature's part of the squared distance between encoded rows, pair by pair."""
        if self.role == "category":
            return np.asarray(self.penalty * (left != right)[:, 0])
        gaps = (self.filled(left) - self.filled(right)) * self.factor
        lone_blank = np.isnan(left[:, 0]) != np.isnan(right[:, 0])
        return np.asarray(np.square(gaps).sum(axis=1) + self.penalty * lone_blank)

    def filled(self, encoded: Floats) -> Floats:
        return np.where(np.isnan(encoded), self.center, encoded)

    def axes(self, encoded: Floats, most: int) -> list[Floats]:
        """Columns of coordinates in which no two rows are farther apart than `squares` says.

        They are exactly as far apart unless a row has an unseen category or the column's first
        blank, or there are over `most` categories, which then share axes.
        """
        if self.role != "category":
            measures = (self.filled(encoded) - self.center) * self.factor
            flags = [np.isnan(encoded[:, :1]) * math.sqrt(self.penalty)] if self.blanks else []
            return [measures, *flags]
        if len(self.levels) <= 2:
            return [(encoded == 1) * math.sqrt(self.penalty)]
        count, codes = min(len(self.levels), most), encoded.T.astype(np.int64)
        chosen = codes - codes // count * count == np.arange(count)[:, None]  # % is much slower
        return [chosen.T * math.sqrt(self.penalty / 2)]

    def _category_codes(self, column: Column) -> Floats:
        known = {level: float(code) for code, level in enumerate(self.levels)}
        if len(known) <= 3:  # a flag may be 1 in one file, and yes or true in another
            for spellings in _FLAG_SPELLINGS:
                if len(codes := [known[key] for key in spellings if key in known]) == 1:
                    known |= dict.fromkeys(spellings, codes[0])
        codes = [known[key] if key in known else _unseen_code(key) for key in column.keys]
        return np.array(codes, dtype=np.float64).take(column.values)


def _unseen_code(key: str) -> float:
    """A negative code of its own, the same in every batch of queries."""
    digest = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=6).digest()
    return -1.0 - int.from_bytes(digest)


def learn_feature(
    table: Table, use: Use, scale: Scale, weight: float, unit: float | None
) -> Feature:
    """A feature fitted to the indexed data. `unit` is the user's own, and overrides `scale`."""
    columns = [table.column(name) for name in use.columns]
    role = as_measure(columns[0]).kind if use.role == "number" else use.role
    feature = Feature(role, use.columns, weight)
    if role in WRITTEN:
        if unit is not None:
            raise ValueError(f"column {feature.name!r} holds text, which has a weight but no unit")
        feature = replace(
            feature,
            center=(0.0,) * _TEXT_WIDTH if role == "text" else (),
            hex_digits=hex_digits(columns[0]) if role == "hash" else 0,
        )
        return feature.counted(feature.level_counts(table)).scaled(scale)
    if role == "place" and scale != "none":
        unknown = unknown_places(*(_finite(column, "number") for column in columns))
        feature = replace(feature, zero_is_blank=bool(unknown.any()))
    if role == "rank":
        feature = replace(feature, order=order_of(columns[0]))
    if unit is not None:
        feature = replace(feature, unit=unit * SECONDS_IN.get(role, 1.0), own_unit=True)
    return feature.scaled(scale, feature.measures(columns))


def _finite(column: Column, kind: str) -> Floats:
    """The values of a column that has to be of this kind."""
    column = as_measure(as_vectors(column) if (kind, column.kind) == ("vector", "text") else column)
    if (kind, column.kind) == ("date", "number"):
        seconds = compact_seconds(column.values)
        if len(rows := np.flatnonzero(np.isnan(seconds) & ~column.blank)):
            problem = f"is {column.values[rows[0]]:.15g}, which is not a date like the rest"
            advice = "correct it, or declare it --missing"
            raise InvalidRowsError(rows, f"of column {column.name!r} {problem}; {advice}")
        return seconds
    if column.kind != kind and not column.blank.all():
        raise ValueError(f"column {column.name!r} holds {column.kind}s where {kind}s are expected")
    if len(rows := np.nonzero(np.isinf(column.values))[0]):
        raise InvalidRowsError(
            rows, f"of column {column.name!r} is infinite; correct it or declare it missing"
        )
    return column.values


def _on_the_globe(name: str, latitude: Floats, longitude: Floats) -> Floats:
    """Positions in kilometers, so that distance is the chord and the date line is no edge."""
    if len(rows := np.flatnonzero(np.abs(latitude) > 90)):
        raise InvalidRowsError(
            rows,
            f"of column {name!r} is {latitude[rows[0]]:g}, but a latitude lies between -90 and 90",
        )
    north, east = np.radians(latitude), np.radians((longitude + 180) % 360 - 180)
    ring = np.cos(north)
    directions = np.column_stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)])
    return np.asarray(EARTH_RADIUS_KM * directions)


def _trigram_holders(column: Column) -> Counter[Any]:
    """The rows that hold each trigram. The count of all rows is under None."""
    counts = trigram_counts(list(map(plain, column.labels)))
    rows = np.bincount(column.values, minlength=len(column.labels))
    trigrams, numbers = np.unique(counts.codes, return_inverse=True)
    holders = np.bincount(numbers, rows[counts.owners]).astype(int)
    return Counter(
        {None: len(column), **dict(zip(trigrams.tolist(), holders.tolist(), strict=True))}
    )


@stored("tables.Rarities")
@dataclass(frozen=True)
class Rarities:
    trigrams: tuple[int, ...]  # ascending
    weights: tuple[float, ...]  # of each, and then of any other

    @classmethod
    def of(cls, holders: Counter[Any]) -> Rarities:
        repeated = [key for key, count in holders.items() if isinstance(key, int) and count > 1]
        kept = sorted(sorted(repeated, key=lambda key: (-holders[key], key))[:_MOST_TRIGRAMS])
        weights = rarity(np.array([*(holders[key] for key in kept), 1]), holders[None])
        return cls(tuple(kept), tuple(weights.tolist()))

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.int64], Floats]:
        return np.array([*self.trigrams, -1]), np.array(self.weights)

    def sums(self, texts: Sequence[str]) -> Floats:
        counts, (known, weights) = trigram_counts(list(map(plain, texts))), self._arrays
        places = known[:-1].searchsorted(counts.codes)
        amounts = counts.amounts * weights[np.where(known[places] == counts.codes, places, -1)]
        hashes, sums = counts.codes.astype(np.uint64), np.zeros((len(texts), _TEXT_WIDTH))
        for _ in range(_HASHES):
            hashes = scrambled(hashes)
            _add(sums, counts.owners, hashes, amounts)
        return sums


def text_vectors(texts: Sequence[str], rarities: Rarities | None) -> Floats:
    """A unit vector for each text: its weighted trigrams, hashed with random signs.

    Unrelated texts are about sqrt(2) apart. An index that was saved by version 0.3.0 has no
    `rarities`, and keeps its unweighted pairs and triples of letters.

    >>> texts = ["Harbor Street 12", "12 harbour street", "Mill Lane 7"]
    >>> a, b, c = text_vectors(texts, Rarities((), (1.0,)))
    >>> bool(np.linalg.norm(a - b) < 0.8 < 1.2 < np.linalg.norm(a - c))
    True
    """
    sums, width = (rarities.sums, _TEXT_WIDTH) if rarities else (_unweighted, _UNWEIGHTED_WIDTH)
    vectors = np.zeros((len(texts), width))
    for start in range(0, len(texts), _BATCH):
        vectors[start : start + _BATCH] = sums(texts[start : start + _BATCH])
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    np.divide(vectors, lengths, out=vectors, where=lengths > 0)
    return vectors


def _add(sums: Floats, rows: Any, hashes: NDArray[np.uint64], amounts: Any) -> None:
    slots = rows * sums.shape[1] + (hashes % np.uint64(sums.shape[1])).astype(np.intp)
    np.add.at(sums.reshape(-1), slots, np.where(hashes >> np.uint64(63), -amounts, amounts))


def _unweighted(texts: Sequence[str]) -> Floats:
    padded = [f" {folded(text)} " for text in texts]
    encoded = "".join(padded).encode("utf-32-le", errors="surrogatepass")
    letters = np.frombuffer(encoded, dtype="<u4").astype(np.uint64)
    owner = np.repeat(np.arange(len(texts)), [len(text) for text in padded])
    sums = np.zeros((len(texts), _UNWEIGHTED_WIDTH))
    for run in _RUNS:
        starts = np.flatnonzero(owner[: 1 - run] == owner[run - 1 :])
        hashes = np.zeros(len(starts), dtype=np.uint64)
        for offset in range(run):
            hashes = _mixed(hashes + letters[starts + offset])
        _add(sums, owner[starts], hashes, 1.0)
    return sums


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Multiply and shift, so that every input bit reaches every output bit on any platform."""
    for _ in range(2):
        bits = bits * np.uint64(0x9E3779B97F4A7C15)
        bits = bits ^ (bits >> np.uint64(29))
    return bits
