"""Ways to compute the farthest-first order, and the choice among them. All give the same picks."""

import math
from typing import Protocol

import numpy as np

from nearspace._jit import Array, run_chunks
from nearspace.nets.farthest.boxed import SAMPLE, BoxTraversal, pivot_embedding
from nearspace.nets.farthest.lazy import LazyTraversal
from nearspace.nets.farthest.picks import Assignment, Picks, new_picks
from nearspace.nets.farthest.voronoi import VoronoiTraversal
from nearspace.nets.triangle import in_lengths, objection, steps_per_millisecond
from nearspace.search.geometry.axes import coordinate_count
from nearspace.search.ids import merge_duplicates, spaced
from nearspace.space import Space

__all__ = ["traverse"]

_FIRST_LOOK = 32  # picks, after which cells are first considered
_FEW_POINTS = 128
_PAIRS = 128
_MOST_COLUMNS = 32
_SHARE_BY_CELLS, _SHARE_BY_PIVOTS = 0.15, 0.4  # of the points, that a pick may affect


class Traversal(Protocol):
    space: Space
    picks: Picks

    def advance(self, stop: int) -> None:
        """Pick until there are `stop` picks, or no more are wanted."""

    def cells(self) -> Assignment | None:
        """Every waiting point's nearest pick, if the traversal came to know it."""


def traverse(
    space: Space, starts: Array, most: int, floor: float, threads: int
) -> tuple[Picks, Assignment | None]:
    """Pick from `starts` on, until there are `most` picks or all points are within `floor`."""
    rows = _candidate_rows(space, starts, most)
    if rows is None:
        return _traverse(space, starts, most, floor, threads)
    picks, _ = _traverse(space.subset(rows), rows.searchsorted(starts), most, floor, threads)
    return picks._replace(rows=rows[picks.rows]), None


def _candidate_rows(space: Space, starts: Array, most: int) -> Array | None:
    """The rows that may be picked, if copies make that far fewer: a copy loses every tie."""
    if most <= _FIRST_LOOK or not space.metric.axioms.identity:
        return None
    rows, _ = merge_duplicates(space.points, np.arange(len(space)))
    return None if rows is None or 2 * len(rows) > len(space) else np.union1d(rows, starts)


def _traverse(
    space: Space, starts: Array, most: int, floor: float, threads: int
) -> tuple[Picks, Assignment | None]:
    if not _boxes_pay(space, most):
        lazy = LazyTraversal(space, new_picks(starts, most, floor), threads)
        if not _cells_pay(lazy):
            return _finish(lazy)
    boxable = _is_boxable(space)
    embedded = None if boxable else pivot_embedding(space, threads)
    if boxable or embedded:
        picks, cells = _finish(
            BoxTraversal(space, new_picks(starts, most, floor), threads, embedded)
        )
        if picks.complete():
            return picks, cells
    return _finish(VoronoiTraversal(space, new_picks(starts, most, floor)))


def _finish(traversal: Traversal) -> tuple[Picks, Assignment | None]:
    _advance(traversal, len(traversal.picks.rows), "Picking")
    return traversal.picks, traversal.cells()


def _advance(traversal: Traversal, size: int, label: str = "") -> None:
    brief = steps_per_millisecond(traversal.space, len(traversal.space))
    run_chunks(lambda _, stop: traversal.advance(stop), size, 1, smallest=brief, label=label)


def _is_boxable(space: Space) -> bool:
    return space.embedding is not None and space.embedding.most < math.inf and space.compiled


def _boxes_pay(space: Space, most: int) -> bool:
    """Whether there are few enough coordinates for that to be clear without a trial."""
    if most <= _FIRST_LOOK or len(space) <= _FEW_POINTS or not _is_boxable(space):
        return False
    columns = coordinate_count(space)
    return columns <= _MOST_COLUMNS and most > 2 * columns**2


def _cells_pay(lazy: LazyTraversal) -> bool:
    """Make the first picks lazily, to see whether the radius gets small enough to prune by."""
    space, picks = lazy.space, lazy.picks
    size = max(_FIRST_LOOK, picks.given + 1)
    if len(space) <= _FEW_POINTS or 4 * size > len(picks.rows) or objection(space):
        return False
    enough = _radius_to_prune_by(space)
    while 4 * size <= len(picks.rows):
        _advance(lazy, size)
        if picks.complete():
            return False
        radius = picks.radii[size - 1]
        length = radius if in_lengths(space) is space else space.kernel().to_base(radius)
        if length < enough or (size > _PAIRS and _are_remote(space, picks.rows[:size], length)):
            return True
        size *= 2
    return False


def _radius_to_prune_by(space: Space) -> float:
    """The length below which a pick affects few points, by their cells or by pivots."""
    rows = spaced(len(space), SAMPLE)
    left, right = np.random.default_rng(0).integers(len(rows), size=(2, _PAIRS))
    lengths = in_lengths(space).between(rows[left], rows[right], 1)
    if not (apart := lengths > 0).any():
        return 0.0
    radius = np.quantile(lengths[apart], _SHARE_BY_CELLS, method="lower") / 2
    if embedded := pivot_embedding(space, 1, rows):
        gaps = embedded.between(left[apart], right[apart], 1)
        radius = max(radius, np.quantile(gaps, _SHARE_BY_PIVOTS, method="lower"))
    return float(radius)


def _are_remote(space: Space, picked: Array, radius: float) -> bool:
    """Whether the latest picks affect few points: where density varies, they are not typical."""
    rows = spaced(len(space), SAMPLE)
    lengths = in_lengths(space).between(picked[-len(rows) :], rows, 1)
    return bool(radius < np.quantile(lengths, _SHARE_BY_CELLS, method="lower") / 2)
