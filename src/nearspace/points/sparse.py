"""Rows that are mostly zeros."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, kernel, record
from nearspace._jit.vectors import at, prefetch, store
from nearspace.errors import InvalidRowsError, RowTypeError, convert_each
from nearspace.points.dense import Dense, read_dense
from nearspace.points.kinds import is_count_vector, is_sparse, kind_of
from nearspace.points.ragged import (
    Numbering,
    Ragged,
    Runs,
    numbered,
    numbers_in,
    occurrences,
    offsets_for,
    offsets_of,
    row_keys,
    rows_at,
    scrambled,
    take_runs,
)
from nearspace.stored import stored

_AHEAD = 16  # positions: the writes are scattered, so their places are fetched early


@stored("points.Sparse")
@dataclass(frozen=True, eq=False)
class Sparse(Ragged):
    """The codes are a row's columns, ascending, and `amounts` are the numbers in them."""

    amounts: Array
    columns: int

    def take(self, rows: Array) -> Self:
        codes, offsets = take_runs(self.codes, self.offsets, rows)
        amounts = take_runs(self.amounts, self.offsets, rows)[0]
        return type(self)(codes, offsets, amounts, self.columns)

    def part(self, start: int, stop: int) -> Self:
        amounts = self.amounts[self.offsets[start] : self.offsets[stop]]
        return replace(super().part(start, stop), amounts=amounts)

    def join(self, others: Sequence[Self]) -> Self:
        amounts = np.concatenate([part.amounts for part in (self, *others)])
        return replace(super().join(others), amounts=amounts)

    def keys(self) -> Array:
        amounts = Runs(self.amounts.view(np.int64), self.offsets)
        return np.asarray(scrambled(super().keys()) + row_keys(amounts, ordered=True))

    def differs(self, other: Self) -> Array:
        return np.asarray(super().differs(other) | (self.amounts != other.amounts))

    @cached_property
    def _numbered(self) -> tuple[Numbering, Array]:
        return numbered(self.codes, self.columns)

    @property
    def _is_compact(self) -> bool:
        return self.columns <= len(self.codes) and self.codes.dtype == np.int32

    @property
    def width(self) -> int:
        """How many columns `compact_as` tells apart. It is never more than the codes."""
        return self.columns if self._is_compact else len(self._numbered[0].keys)

    def compact_as(self, sites: Self) -> Runs:
        """The rows with int32 columns below `sites.width`. One that no site uses may equal it."""
        if sites._is_compact:
            return Runs(self.codes.astype(np.int32, copy=False), self.offsets)
        numbering, own = sites._numbered
        return Runs(own if sites is self else numbers_in(numbering, self.codes), self.offsets)

    @cached_property
    def squares(self) -> Array:
        """Each row's sum of squares."""
        squares = np.empty(len(self))
        _sum_squares(self.runs, self.amounts, squares)
        return squares

    @cached_property
    def ones(self) -> Array:
        return np.ones(len(self))

    def refuse(self, wrong: Array, cause: str) -> None:
        """Raise for the rows that have a `wrong` position, if there are any."""
        if len(places := np.flatnonzero(wrong)):
            amount, column = self.amounts[places[0]], self.codes[places[0]]
            rows = rows_at(self.offsets, places)
            raise InvalidRowsError(rows, f"is {amount:g}: {cause}", f"column {column}")


def read_sparse(data: Any, like: Sparse | None = None, *, columns: int | None = None) -> Sparse:
    """Read a SciPy matrix, a list of its rows, RDKit's count vectors or dense rows.

    Row i lies from `offsets[i]` up to `offsets[i + 1]`, in the ascending columns `codes` and in
    `amounts`. No amount is zero.
    """
    from scipy import sparse

    columns = columns if like is None else like.columns
    if (kind := kind_of(data)) == "counts":
        data = _matrix_of_counts([data] if is_count_vector(data) else list(data))
    elif kind != "sparse":
        data = read_dense(data, None if columns is None else Dense(np.zeros((0, columns)))).values
    elif not is_sparse(data):
        data = sparse.vstack([row.reshape(1, -1) for row in data])
    if data.dtype.kind not in "biuf":
        raise TypeError(f"this metric needs rows of real numbers, not {data.dtype.name}")
    if data.ndim == 1 or getattr(data, "format", "") != "csr":
        data = sparse.csr_array(data.reshape(1, -1) if data.ndim == 1 else data)
    if columns is not None and data.shape[1] != columns:
        raise ValueError(f"these rows have {data.shape[1]} columns but the data has {columns}")
    points = _copied(data)
    if not _is_tidy(points.runs, points.amounts, points.columns):
        matrix = data.copy()
        matrix.check_format()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        points = _copied(matrix)
        points.refuse(~np.isfinite(points.amounts), "drop the row or fill the value")
    return points


def _matrix_of_counts(vectors: list[Any]) -> Any:
    from scipy import sparse

    def counts_in(vector: Any, row: int) -> Any:
        if not is_count_vector(vector) or vector.GetLength() != vectors[0].GetLength():
            raise RowTypeError(row, f"is {vector!r:.40}, not a count vector as long as row 0")
        return vector.GetNonzeroElements()

    counts = convert_each(counts_in, vectors)
    columns = np.fromiter(itertools.chain.from_iterable(counts), np.int64)
    amounts = np.fromiter(itertools.chain.from_iterable(map(dict.values, counts)), np.float64)
    shape = len(counts), min(vectors[0].GetLength(), 2**63 - 1)  # unfolded, it is 2**64 - 1
    return sparse.csr_array((amounts, columns, offsets_for(counts)), shape)


def _copied(matrix: Any) -> Sparse:
    codes = matrix.indices.astype(np.int32)
    if codes.dtype != matrix.indices.dtype and not np.array_equal(codes, matrix.indices):
        codes = matrix.indices.astype(np.int64)
    offsets = matrix.indptr.astype(np.int64)
    return Sparse(codes, offsets, matrix.data.astype(np.float64), int(matrix.shape[1]))


@kernel
def _is_tidy(rows: Runs, amounts: Array, columns: int) -> bool:
    """Whether each row's columns ascend, and all that is stored is finite and not zero."""
    tidy, count = rows.offsets[0] == 0 and rows.offsets[-1] == len(amounts), len(rows.codes)
    descents = 0
    for position in range(min(count, len(amounts))):
        code, size = rows.at(position), abs(at(amounts, position))
        tidy &= (code >= 0) & (code < columns) & (size > 0) & (size < math.inf)
    for position in range(1, count):
        descents += rows.at(position) <= rows.at(position - 1)
    for row in range(1, len(rows.offsets)):  # a descent is in order where a row begins
        start, stop = rows.start(row - 1), rows.start(row)
        tidy &= start <= stop <= count
        if 0 < start < stop <= count:
            descents -= rows.at(start) <= rows.at(start - 1)
    return bool(tidy and descents == 0 and count == len(amounts))


@kernel
def _sum_squares(rows: Runs, amounts: Array, squares: Array) -> None:
    for row in range(len(squares)):
        total = 0.0
        for position in range(rows.start(row), rows.start(row + 1)):
            total += at(amounts, position) ** 2
        squares[row] = total


@stored("points.Columns")
@record
class Columns(NamedTuple):
    """Sparse rows turned on their side: for each column, the rows that use it.

    An entry is two integers that share a line of the cache: a row, and its amount's bits.
    """

    entries: Array  # by column, then by row
    offsets: Array

    def start(self, column: int) -> int:
        return at(self.offsets, column)  # type: ignore[no-any-return]

    def row(self, place: int) -> int:
        return at(self.entries, 2 * place)  # type: ignore[no-any-return]

    def bits(self, place: int) -> int:
        return at(self.entries, 2 * place + 1)  # type: ignore[no-any-return]


def by_column(rows: Runs, amounts: Array, columns: int) -> Columns:
    offsets = offsets_of(occurrences(rows.codes, columns))
    bits = amounts.view(f"i{amounts.itemsize}")
    entries = np.empty((len(bits), 2), bits.dtype)
    _distribute(rows, bits, offsets.copy(), entries)
    return Columns(entries, offsets)


@kernel
def _distribute(rows: Runs, bits: Array, following: Array, entries: Array) -> None:
    last = len(rows.codes) - 1
    for row in range(len(rows.offsets) - 1):
        for position in range(rows.start(row), rows.start(row + 1)):
            prefetch(following, rows.at(min(position + 2 * _AHEAD, last)))
            prefetch(entries, 2 * at(following, rows.at(min(position + _AHEAD, last))))
            place = at(following, rows.at(position))
            store(following, rows.at(position), place + 1)
            entries[place, 0], entries[place, 1] = row, at(bits, position)
