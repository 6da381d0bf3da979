"""Dimensions of a set, from how many balls or boxes it takes to cover it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from nearspace.dimension.estimate import Curve, Estimate, Range, Rows
from nearspace.dimension.grid import occupied_cells
from nearspace.dimension.mass import information
from nearspace.dimension.net import from_nets, is_beyond_nets, net_law, nets_of, past_thin_tails
from nearspace.dimension.scaling import Law
from nearspace.dimension.survey import Options, Survey, shared
from nearspace.index import Index
from nearspace.metrics import MetricLike
from nearspace.space import Space

_BOX = "box dimension"
_RADII = 40
_FINER, _FEWEST_CENTERS = 2, 1024  # the balls that are counted, for each one that a cover needs


def box(
    data: Any,
    metric: MetricLike = None,
    *,
    grid: bool = False,
    scales: Range | None = None,
    **options: Unpack[Options],
) -> Estimate:
    """The exponent with which the number of balls that cover the data grows as they shrink.

    A net puts many centers on the boundary, where a ball is half empty, so plain counts give 1.8
    for a square. Here each point of a fine net counts as one over the number in its ball, which
    is the covering number up to a constant; the fit then removes what is left of the boundary.
    With `grid`, the occupied cells of a grid over the coordinates are counted instead.

    >>> from nearspace import datasets
    >>> round(box(datasets.cube(5000)).value, 1)
    2.0
    """
    survey = Survey.of(data, metric, **options)
    if not grid:
        return from_nets(survey, _BOX, covering_law, scales)
    return past_thin_tails(survey, lambda part: _on_a_grid(part, scales))


def _on_a_grid(survey: Survey, scales: Range | None) -> Estimate:
    """The interval leans up for the cells that a curved edge cuts, as it does for a net's balls."""
    found = survey.estimate(_BOX, lambda: occupied_cells(survey), scales)
    if not found.reliable:
        return found
    cells = np.interp(
        math.prod(map(math.sqrt, found.scales)), found.curve.scales, found.curve.values
    )
    across = float(cells) ** (1 / max(found.value * survey.snowflake, 0.1))
    return replace(found, interval=(found.interval[0], found.interval[1] + found.value / across))


def packing(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The exponent with which the number of disjoint balls around the data grows as they shrink.

    This is Kegl's estimate, from the greedy order. In the limit it is the box dimension, and not
    Tricot's packing dimension, which is 0 on any sample. `box` is the more precise.

    >>> from nearspace import datasets
    >>> round(packing(datasets.cantor(5000)).value, 1)
    0.6
    """

    def law(survey: Survey) -> Law:
        nets = nets_of(survey)
        radii = nets.scales(_RADII, fewest=12)
        return net_law("disjoint balls", radii / 2, nets.size(radii), survey)

    return from_nets(Survey.of(data, metric, **options), "packing dimension", law, scales)


def content(data: Any, t: float, metric: MetricLike = None, **options: Unpack[Options]) -> Curve:
    """The t-content, covering number times radius ** t, against the radius.

    As the radius shrinks, it grows for t below the box dimension and vanishes for t above it.

    >>> from nearspace import datasets
    >>> curve = content(datasets.cube(5000), t=1)
    >>> bool(curve.values[0] > curve.values[-1])
    True
    """
    if not 0 <= t < math.inf:
        raise ValueError(f"t must be finite and at least 0, not {t}")
    survey = Survey.of(data, metric, **options)
    curve = box(survey).curve
    values = curve.values * curve.scales ** (t / survey.root)
    return replace(curve, label=f"{t:g}-content", values=values)


def hausdorff(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Estimate:
    """The bracket that a sample supports: from the information dimension up to the box dimension.

    There is no `value`, since no sample determines the Hausdorff dimension.

    >>> from nearspace import datasets
    >>> low, high = hausdorff(datasets.bedford_mcmullen(20_000)).interval
    >>> low < 1.45 < high
    True
    """
    survey = Survey.of(data, metric, **options)
    lower, upper = information(survey), box(survey)
    if math.isnan(upper.value):
        return replace(upper, name="Hausdorff dimension")
    # Mass that grows faster than the cover is not drawn from a measure that fills the set.
    low = min(lower.interval[0], upper.interval[0]) if lower.interval[0] <= upper.interval[1] else 0
    return replace(
        upper,
        name="Hausdorff dimension",
        value=math.nan,
        interval=(float(low), upper.interval[1]),
        notes=(
            "No sample fixes the Hausdorff dimension: a countable set has dimension 0, and can "
            "look the same at every resolution. The box dimension bounds it from above, and the "
            "information dimension from below if the points are random draws from the set.",
            *upper.notes,
        ),
        details={"information": lower.value, "box": upper.value},
    )


@shared
def covering_law(survey: Survey) -> Law:
    """The fractional covering number against the radius."""
    nets = nets_of(survey)
    radii = nets.scales(_RADII, fewest=6)
    needed = np.maximum(_FINER * nets.size(radii), _FEWEST_CENTERS)
    most = _FEWEST_CENTERS // 4 if is_beyond_nets(survey) else math.inf
    sizes = np.minimum(2 ** np.ceil(np.log2(needed)), min(most, len(nets.picks)))
    index, (counts, alone) = Index(nets.picks, threads=survey.threads), np.empty((2, len(radii)))
    for size in np.unique(sizes):
        centers, weights = _one_from_each_cell(survey, int(size))
        inside = index.count_curves(centers, radii[sizes == size]).clip(1)
        counts[sizes == size], alone[sizes == size] = (
            weights @ (1 / inside),
            weights @ (inside == 1),
        )
    law = Law.of_counts("balls to cover", radii, counts)
    # As Good and Turing saw, places met only once tell how many the sample has missed.
    missed = np.log1p(alone / counts)
    return replace(law, y=law.y - missed, doubt=missed)


def _one_from_each_cell(survey: Survey, size: int) -> tuple[Space, Rows]:
    """A point of the finest net from each cell of a coarser one, and how many the cell holds.

    The cells' own centers would not do: too many of them lie on the boundary.
    """
    nets = nets_of(survey)
    if size == len(nets.picks):
        return nets.picks, np.ones(size, np.intp)
    shuffled = nets.picks.take(np.random.default_rng(survey.seed).permutation(len(nets.picks)))
    cells = Index(nets.prefix(size), threads=survey.threads).knn(shuffled, k=1).indices[:, 0]
    _, firsts, members = np.unique(cells, return_index=True, return_counts=True)
    return shuffled.take(firsts), members
