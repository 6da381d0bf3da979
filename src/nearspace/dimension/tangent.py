"""The dimension of the tangent space: a whole number that the shape of neighborhoods shows.

Each claim gets a score, which is 1 where its weakest test is just met. It counts if it reaches
that in independent parts of the data.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearspace.dimension.shape import LocalPCA

# A gap is the log ratio of one principal variance to the next. The thresholds part the development
# sets of benchmarks.accuracy, and each comment gives what lies on either side.
_CLEAR_GAP = 1.0  # real pictures and embeddings have local gaps under 0.9
_THIN_GAP = 3.5  # the finest neighborhoods of a fractal reach 2; those of a scanned surface, 4
_WHITE, _PURE = 0.55, 0.9  # noise measures 1, or less on a curve; the rest of a picture, under 0.4
_UNEVEN = 1.4  # noise differs by 1.2 times from place to place; a fractal's width, by 1.5 or more
_STEADY = 2.5  # noise gains under 2 times in a wider view; a fractal's width, over 3.5
_DOUBTFUL = 0.8  # a score that another sample of the same source may lift to 1

AMPLE = 1000  # points; in smaller real tables, a subset often shows another rank


class Rank(NamedTuple):
    """A number of directions that neighborhoods of this `radius` spread in, and its score."""

    rank: int
    score: float
    radius: float
    flat: bool = False


class Shape(NamedTuple):
    """The ranks that every part of the data confirms, and the noisy ones that any part `hints` at.

    An `ample` sample has coordinates, and so many points that few of its neighborhoods overlap.
    """

    span: float = math.inf
    surfaces: Sequence[Rank] = ()
    noisy_surfaces: Sequence[Rank] = ()
    hints: Sequence[int] = ()
    ample: bool = False

    @classmethod
    def of(cls, parts: Sequence[Sequence[LocalPCA]], columns: int, points: int) -> Shape:
        """Weigh the views of each part. `columns` is 0 if the points have no coordinates."""
        span = max(spanned(views, columns) for views in parts)
        plain = [list(surfaces(views, span)) for views in parts]
        noisy = [list(noisy_surfaces(views, span)) for views in parts]
        hints = [claim.rank for part in noisy for claim in part if claim.score >= _DOUBTFUL]
        return cls(span, _agreed(plain), _agreed(noisy), hints, columns > 0 and points >= AMPLE)


def _agreed(parts: list[list[Rank]]) -> list[Rank]:
    """The ranks that score 1 in every part, the lowest first, each with its lowest score."""
    firm = [{claim.rank: claim for claim in part[::-1] if claim.score >= 1} for part in parts]
    everywhere = [rank for rank in sorted(firm[0]) if all(rank in part for part in firm)]
    return [min(part[rank] for part in firm) for rank in everywhere]


def spanned(views: Sequence[LocalPCA], columns: int) -> float:
    """How many directions the data has any variance in: all, if the widest view is full."""
    widest = max(views, key=lambda view: view.rank)
    full = widest.rank >= min(widest.size - 1, widest.variances.shape[1])
    return (columns or math.inf) if full else widest.rank


def surfaces(views: Sequence[LocalPCA], span: float) -> Iterator[Rank]:
    """The ranks after which the variances drop. Fractals and stretched clouds have such gaps too,
    so each is only a number for the growth of neighbor counts to bear out.

    A neighborhood that holds a clump of near copies has a gap after as many directions as it has
    other points. That number changes with its size, so half of a gap must show at the next size.
    """
    gaps = [_gaps(view, span) for view in views]
    local = [each for each, view in zip(gaps, views, strict=True) if math.isfinite(view.radius)]
    for place, each in enumerate(local):
        beside = local[max(place - 1, 0) : place] + local[place + 1 : place + 2] or [each]
        gaps[place] = {r: min(g, 2 * max(b.get(r, 0) for b in beside)) for r, g in each.items()}
    for rank in set().union(*gaps):
        gap, place = max((each.get(rank, 0.0), place) for place, each in enumerate(gaps))
        # A gap that is widest in the plain view of the whole data is just where its span ends.
        flat = place == len(views) - 1 and math.isinf(views[place].radius)
        yield Rank(rank, gap / _CLEAR_GAP, views[place].radius, flat)


def noisy_surfaces(views: Sequence[LocalPCA], span: float) -> Iterator[Rank]:
    """The ranks beyond which two neighboring scales both show only noise, or next to nothing.

    One view proves nothing: pictures have a few leading directions too, and in many dimensions
    all that lies beyond them has about the same size everywhere.
    """
    sized = [view for view in views if np.isfinite(view.totals).all()]
    for fine, wide in itertools.pairwise(sized):
        fine_gaps, wide_gaps = _gaps(fine, span), _gaps(wide, span)
        for rank in fine_gaps.keys() & wide_gaps.keys():
            repeats = min(fine_gaps[rank], wide_gaps[rank]) / _CLEAR_GAP
            if repeats < 0.5:
                continue
            thin = fine_gaps[rank] / _THIN_GAP if fine is sized[0] else 0.0
            score = min(repeats, max(thin, _noise_score(fine, wide, rank, span)))
            yield Rank(rank, score, fine.radius)


def _noise_score(fine: LocalPCA, wide: LocalPCA, rank: int, span: float) -> float:
    """How far what lies beyond `rank` is the same in every direction, place and scale."""
    rest, wider_rest = fine.beyond(rank), wide.beyond(rank)
    # One or two thin directions of the whole data are just the short axes of a cloud.
    if not min(rest.min(), wider_rest.min()) > 0 or (span - rank < 3 and math.isinf(wide.radius)):
        return 0.0
    typical, high = np.quantile(rest, [0.5, 0.85])
    white, steady = fine.whiteness(rank, span), _STEADY * typical / np.median(wider_rest)
    if span - rank >= 2 and white > _PURE:  # what the wider view adds is then curvature
        steady = math.inf
    return float(min(white / _WHITE, _UNEVEN * typical / high, steady))


def _gaps(view: LocalPCA, span: float) -> dict[int, float]:
    """The gap after each rank, less what so few points leave by chance."""
    if view.clumped:
        return {}
    ranks = range(1, int(min(view.size // 2, span - 1, len(view.gaps))) + 1)
    return {rank: float(view.gaps[rank - 1]) - 4 / (view.size - rank) for rank in ranks}
