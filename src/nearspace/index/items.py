"""Reading stored items back."""

import contextlib
import itertools
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.index.snapshot import Snapshot
from nearspace.points import Bits, Dense, Points
from nearspace.points.bits import BitRows
from nearspace.points.objects import Objects, Tensors
from nearspace.points.sets import Sets, Tokens
from nearspace.points.sparse import Sparse
from nearspace.points.strings import Strings
from nearspace.search.segment import joined
from nearspace.space import Space


def space_of(snapshot: Snapshot, ids: Array) -> Space:
    parts, places, count = [snapshot.prototype], np.full(len(ids), -1), 0
    for segment in snapshot.segments:
        sites = segment.sites_of(ids)
        if len(here := np.flatnonzero(sites >= 0)):
            parts.append(segment.method.space.take(sites[here].astype(np.int64)))
            places[here], count = count + np.arange(len(here)), count + len(here)
    if count < len(ids):
        raise ValueError(f"there is no item with id {ids[places < 0][0]}")
    return joined(parts[1:] or parts).take(places)


def items_of(snapshot: Snapshot, ids: Array) -> Any:
    """In their plain form if the metric reads that as it read them, and otherwise as a `Space`."""
    space = space_of(snapshot, ids)
    if isinstance(points := space.points, Objects | Tensors):
        return points.items
    with contextlib.suppress(TypeError, ValueError):
        again = snapshot.read(items := _plain(points)).points
        if type(again) is type(points) and len(again) == len(ids) and again.equal(points).all():
            return items
    return space


def _plain(points: Points) -> Any:
    if isinstance(points, Dense):
        return points.values
    if isinstance(points, BitRows):
        return Bits(points.words.view(np.uint8)[:, : -(-points.length // 8)].copy())
    if isinstance(points, Sparse):
        from scipy.sparse import csr_array

        shape = len(points), points.columns
        return csr_array((points.amounts, points.codes, points.offsets), shape)
    if isinstance(points, Strings):
        return points.texts()
    if not isinstance(points, Tokens):
        raise TypeError
    rows = [points.codes[start:stop] for start, stop in itertools.pairwise(points.offsets)]
    kind, elements = set if isinstance(points, Sets) else list, points.vocabulary.elements
    return [kind(elements[code] for code in row.tolist()) for row in rows]
