"""Arbitrary Python objects, for metrics that are Python functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from nearspace._jit import Array
from nearspace.points.base import Points


@dataclass(frozen=True, eq=False)
class Objects(Points):
    items: list[Any]

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: Array) -> Self:
        return type(self)([self.items[row] for row in rows.tolist()])

    def join(self, others: Sequence[Self]) -> Self:
        return type(self)([item for part in (self, *others) for item in part.items])
