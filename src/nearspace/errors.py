"""Errors about particular rows. They hold the row numbers as data, so a caller can act on them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array

Result = TypeVar("Result")


class InvalidRowsError(ValueError):
    """Some items cannot be used, for example because they hold NaN.

    The message describes the first of them. `rows` is an ascending array of all the rows that fail
    the same check, so you can leave them out and try again. Another check may then refuse others.

    >>> import nearspace as ns
    >>> try:
    ...     ns.Index([[1, 2], [0, 0], [3, 4], [0, 0]], "cosine")
    ... except ns.InvalidRowsError as error:
    ...     print(error, error.rows)
    row 1 is all zeros, so its cosine distance is undefined [1 3]
    """

    def __init__(self, rows: ArrayLike, problem: str, *parts: str) -> None:
        super().__init__(rows, problem, *parts)
        self.rows: Array = np.unique(np.asarray(rows, np.int64))
        self.problem = problem  # of the first row, such as "is all zeros"
        self.parts = parts  # where in that row, such as "column 3"
        self.field: Any = None  # of a record, if the problem is in one

    def __str__(self) -> str:
        field = "" if self.field is None else f"in field {self.field!r}, "
        return f"{field}{', '.join([f'row {self.rows[0]}', *self.parts])} {self.problem}"


class RowTypeError(InvalidRowsError, TypeError):
    """Some items are not of the type that the metric compares."""


def refuse_cells(values: Array, wrong: Array, advice: str) -> None:
    """Raise for the rows of a matrix that have a `wrong` cell, if there are any."""
    if wrong.any():
        rows = np.flatnonzero(wrong.any(axis=1))
        column = wrong[rows[0]].argmax()
        raise InvalidRowsError(
            rows, f"is {values[rows[0], column]:g}: {advice}", f"column {column}"
        )


def convert_each(convert: Callable[[Any, int], Result], items: Iterable[Any]) -> list[Result]:
    """`convert(item, row)` of every item. If it refuses some, one error lists all their rows."""
    results, first, refused = [], None, []
    for row, item in enumerate(items):
        try:
            results.append(convert(item, row))
        except InvalidRowsError as error:
            first = first or error
            refused.append(row)
    if first:
        first.rows = np.array(refused)
        raise first
    return results


class DistanceError(ValueError):
    """A distance is NaN. The arguments are the row of a query, the row of a site, and the cause."""

    def __str__(self) -> str:
        return "the distance from row {} to row {} {}".format(*self.args)
