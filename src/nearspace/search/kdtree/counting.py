"""Count from the root down, taking whole any box that lies between two of the radii."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import bits, load, lowest_bit, popcount
from nearspace.metrics.base import SLACK
from nearspace.search.geometry.boxes import FAN, FARTHEST, NEAREST
from nearspace.search.geometry.frame import Placed
from nearspace.search.kdtree.leaves import LEAF, Leaves
from nearspace.search.seeker import Seeker


@record
class Shells(NamedTuple):
    """One query's radii in the frame. A site is surely in below `inner`, and out above `outer`."""

    inner: Array
    outer: Array
    inner_keys: Array
    outer_keys: Array  # padded with NaN

    def first_reaching(self, key: float) -> int:
        first = 0
        for offset in range(0, len(self.inner), 8):
            first += popcount(bits(load(self.outer_keys, offset, 8) < key))
        return first


def new_shells(radii: int) -> Shells:
    keys = np.full((2, radii + 8), np.nan, np.float32)
    return Shells(np.empty(radii), np.empty(radii), keys[0], keys[1])


@inline
def _count_leaf(
    leaves: Leaves,
    placed: Placed,
    seeker: Seeker,
    shells: Shells,
    query: int,
    leaf: int,
    shell: int,
) -> None:
    first, labels = leaf * LEAF, seeker.labels
    keys, size = leaves.keys(leaf, placed.values, query), min(LEAF, labels.sites() - first)
    plain = labels.singles(first) if size == LEAF else 0
    waiting, doubtful = (1 << size) - 1, 0
    while waiting and shell < len(shells.inner):
        reached = waiting & bits(keys <= leaves.above(leaf, load(shells.outer, shell, 0.0)))
        sure = reached & plain & bits(keys < leaves.below(leaf, load(shells.inner, shell, 0.0)))
        seeker.collector.take_many(query, shell, popcount(sure))
        waiting, doubtful, shell = waiting ^ reached, doubtful | reached ^ sure, shell + 1
    while doubtful:
        seeker.visit(query, seeker.ruler.focus(query), first + lowest_bit(doubtful))
        doubtful &= doubtful - 1


@kernel
def count(
    leaves: Leaves,
    levels: Array,
    placed: Placed,
    seeker: Seeker,
    shells: Shells,
    before: Array,
    stack: Array,
) -> None:
    """`before[leaf]` is the number of ids in all earlier leaves."""
    boxes, radii, last = leaves.boxes, seeker.collector.radii, len(before) - 1
    for query in range(len(radii)):
        for shell in range(radii.shape[1]):
            span = seeker.ruler.span(radii[query, shell])
            shells.inner[shell] = inner = placed.inner(query, span)
            shells.outer[shell] = outer = placed.outer(query, span * SLACK + 1e-307)
            shells.inner_keys[shell], shells.outer_keys[shell] = (
                boxes.below(inner),
                boxes.above(outer),
            )
        reach = shells.outer_keys[radii.shape[1] - 1]
        stack[0, 0], stack[0, 1], depth = len(levels) - 1, 0, 1
        while depth:
            depth -= 1
            level, node = stack[depth, 0], stack[depth, 1]
            near = boxes.keys(levels[level] + node, placed.values, query, NEAREST)
            far = boxes.keys(levels[level] + node, placed.values, query, FARTHEST)
            waiting = bits(near <= reach)
            while waiting:
                lane, waiting = lowest_bit(waiting), waiting & (waiting - 1)
                child, shell = node * FAN + lane, shells.first_reaching(near[lane])
                if far[lane] < load(shells.inner_keys, shell, 0.0):
                    start, stop = child << 3 * level, min((child + 1) << 3 * level, last)
                    seeker.collector.take_many(query, shell, before[stop] - before[start])
                elif level:
                    stack[depth, 0], stack[depth, 1] = level - 1, child
                    depth += 1
                else:
                    _count_leaf(leaves, placed, seeker, shells, query, child, shell)
