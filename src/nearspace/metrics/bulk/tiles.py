"""A matrix of distances is filled in tiles."""

from collections.abc import Callable
from typing import NamedTuple

from nearspace._jit import Array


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
