"""Rows that are mostly zeros."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.points.dense import Dense, read_dense
from nearspace.points.kinds import is_sparse, kind_of
from nearspace.points.ragged import Ragged, Runs, row_at, scrambled, take_runs


@dataclass(frozen=True, eq=False)
class Sparse(Ragged):
    """The codes are a row's columns, ascending, and `amounts` are the numbers in them."""

    amounts: Array
    columns: int

    def take(self, rows: Array) -> Self:
        codes, offsets = take_runs(self.codes, self.offsets, rows)
        amounts = take_runs(self.amounts, self.offsets, rows)[0]
        return type(self)(codes, offsets, amounts, self.columns)

    def join(self, others: Sequence[Self]) -> Self:
        amounts = np.concatenate([part.amounts for part in (self, *others)])
        return replace(super().join(others), amounts=amounts)

    def contents(self) -> Array:
        return np.asarray(super().contents() + scrambled(self.amounts.view(np.uint64)))

    def differs(self, other: Self) -> Array:
        return np.asarray(super().differs(other) | (self.amounts != other.amounts))

    @cached_property
    def used(self) -> Array:
        """The columns that are not empty, ascending, then one beyond them all."""
        small = self.columns <= 8 * len(self.codes)
        return np.append(
            np.flatnonzero(self.frequencies) if small else np.unique(self.codes), self.columns
        )

    @cached_property
    def compact(self) -> Runs:
        """The rows, with each column as its place in `used`."""
        if self.columns > 8 * len(self.codes):
            return Runs(self.used.searchsorted(self.codes).astype(np.int32), self.offsets)
        return Runs(((self.frequencies > 0).cumsum(dtype=np.int32) - 1)[self.codes], self.offsets)

    def compact_as(self, sites: Self) -> Runs:
        """The rows in the `compact` columns of `sites`, whose last stands for any other."""
        if sites is self:
            return self.compact
        places = sites.used.searchsorted(self.codes).astype(np.int32)
        places[sites.used[places] != self.codes] = len(sites.used) - 1
        return Runs(places, self.offsets)

    @cached_property
    def squares(self) -> Array:
        """Each row's sum of squares."""
        with np.errstate(over="ignore"):
            return self.totals(self.amounts * self.amounts)

    @cached_property
    def ones(self) -> Array:
        return np.ones(len(self))

    def totals(self, terms: Array) -> Array:
        """Each row's sum of `terms`, which has a number for each position."""
        return np.bincount(self.owners, terms, len(self)).astype(np.float64, copy=False)

    def refuse(self, wrong: Array, cause: str) -> None:
        """Raise for the first position that is `wrong`."""
        if wrong.any():
            place = int(wrong.argmax())
            row, amount = row_at(self.offsets, place), self.amounts[place]
            raise ValueError(f"row {row}, column {self.codes[place]} is {amount:g}: {cause}")


def read_sparse(data: Any, columns: int | None = None) -> Sparse:
    """From a SciPy matrix, a list of its rows, or dense rows. Stored zeros are dropped."""
    from scipy import sparse

    if kind_of(data) != "sparse":
        data = read_dense(data, None if columns is None else Dense(np.zeros((0, columns)))).values
    elif not is_sparse(data):
        data = sparse.vstack([row.reshape(1, -1) for row in data])
    if data.dtype.kind not in "biuf":
        raise TypeError(f"this metric needs rows of real numbers, not {data.dtype.name}")
    matrix = data
    if not (getattr(data, "format", "") == "csr" and data.ndim == 2 and _is_tidy(data)):
        matrix = sparse.csr_array(data.reshape(1, -1) if data.ndim == 1 else data, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    if columns is not None and matrix.shape[1] != columns:
        raise ValueError(f"these rows have {matrix.shape[1]} columns but the data has {columns}")
    codes, offsets = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    points = Sparse(codes, offsets, matrix.data.astype(np.float64), int(matrix.shape[1]))
    points.refuse(~np.isfinite(points.amounts), "drop the row or fill the value")
    return points


def _is_tidy(matrix: Any) -> bool:
    """Whether each row's columns ascend, and nothing else is stored."""
    steps = np.empty(len(matrix.indices) + 1, bool)
    steps[1:-1] = matrix.indices[1:] > matrix.indices[:-1]
    steps[matrix.indptr] = True
    return bool(matrix.indptr[-1] == len(matrix.data) and steps.all() and matrix.data.all())
