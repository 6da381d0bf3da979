"""Ways to compute the farthest-first order. All give the same picks."""

from nearspace._jit import Array, run_chunks
from nearspace.nets.farthest.lazy import LazyTraversal
from nearspace.nets.farthest.picks import Cells, Picks, new_picks
from nearspace.space import Space

__all__ = ["Cells", "Picks", "traverse"]


def traverse(
    space: Space, starts: Array, most: int, floor: float, threads: int
) -> tuple[Picks, Cells | None]:
    """Pick from `starts` on, until there are `most` picks or all points are within `floor`."""
    picks = new_picks(starts, most, floor)
    traversal = LazyTraversal(space, picks, threads)
    run_chunks(lambda _, stop: traversal.advance(stop), most + 1, 1, label="Picking")
    return picks, traversal.cells()
