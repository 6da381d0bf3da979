"""Dimensions of a set, from how many balls or boxes it takes to cover it.

One greedy order of the points gives the nets of every size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from nearspace.dimension.estimate import Curve, Estimate, Floats, Range, Rows
from nearspace.dimension.grid import occupied_cells
from nearspace.dimension.likelihood import pointwise_from_neighbors
from nearspace.dimension.mass import information
from nearspace.dimension.neighbors import nearest
from nearspace.dimension.scaling import PowerLaw, lower_bound
from nearspace.dimension.survey import RESOLVED, Options, Survey, per_survey, too_few
from nearspace.index import Index
from nearspace.metrics import MetricLike
from nearspace.nets import greedy
from nearspace.space import Space

_FEWEST_POINTS = 200  # for nets of several sizes between one that is all edge and the sample
_MOST_PICKS = 20_480
_POINTS_A_CELL = 5  # a net finer than this runs out of sample, and stops growing
_FEWEST_ACROSS = 9  # balls along each direction; with fewer, nearly all of them touch an edge
_MOST_SHOWN = 4  # dimensions
_COARSE_SITES = 128

_BOX = "box dimension"
_RADII = 40
_FINER, _FEWEST_CENTERS = 2, 1024  # the balls that are counted, for each one that a cover needs


@dataclass(frozen=True, eq=False)
class Nets:
    """Points picked farthest first from `sampled` others, each `radii` away from those before."""

    picks: Space
    radii: Floats
    sampled: int
    floor: float

    def size(self, radius: Floats) -> Floats:
        """How many picks it takes to cover the sample with balls of each radius."""
        return np.searchsorted(-self.radii, -radius, side="left").astype(np.float64)

    def prefix(self, size: int) -> Space:
        """The first picks: a net, whose spacing is the radius of the last."""
        return self.picks.take(np.arange(min(size, len(self.picks))))

    def scales(self, count: int, fewest: int) -> Floats:
        """Increasing radii, from the finest net that the sample fills to one of `fewest` picks."""
        high = self.radii[min(fewest, max(len(self.picks) // 40, 1))]
        low = max(self.radii[len(self.picks) // _POINTS_A_CELL], RESOLVED * self.floor)
        low = min(low, high / (3 if self.floor else 1.01))
        return np.geomspace(max(low, min(self.floor, high / 1.01)), high, count) * (1 + 1e-4)


def _net_sample(survey: Survey) -> Space:
    """As much of the data as a few seconds can put in order."""
    affordable = survey.affordable(6 * _MOST_PICKS, fewest=1000, seconds=10.0)
    return survey.sample(max(survey.sample_size(affordable), _FEWEST_POINTS))


@per_survey
def nets_of(survey: Survey) -> Nets:
    sample = _net_sample(survey)
    order = greedy(sample, n=min(len(sample), _MOST_PICKS), threads=survey.threads)
    radii = np.minimum.accumulate(np.r_[np.inf, order.radii[1:]])
    return Nets(sample.take(order.indices), radii, len(sample), survey.floor)


def from_nets(
    survey: Survey, name: str, measure: Callable[[Survey], PowerLaw], scales: Range | None
) -> Estimate:
    """Fit a law that is measured on nets, and say so if those are of a sample."""
    if len(survey) < _FEWEST_POINTS:
        return too_few(name, len(survey), _FEWEST_POINTS)

    def on(part: Survey) -> Estimate:
        return _allowing_for_edges(part.estimate(name, lambda: measure(part), scales), part)

    found, sampled = _past_thin_tails(survey, on), nets_of(survey).sampled
    if sampled == len(survey):
        return found
    return found.noting(f"The nets are of a sample of {sampled:,} of the {len(survey):,} points.")


def _past_thin_tails(survey: Survey, estimator: Callable[[Survey], Estimate]) -> Estimate:
    """The estimate for a set, or for its denser half if that is higher.

    A random sample leaves ever more of its tails uncovered as balls shrink, which flattens their
    count. No set has a lower dimension than a part of it, or than its typical points show.
    """
    found = estimator(survey)
    if len(survey) < 2 * _FEWEST_POINTS:
        return found
    local, seen = local_view(survey), _seen_at_fine_scales(found)
    if not local.random or _is_beyond_nets(survey) or seen > 0.96 * local.dimension:
        return found
    inner = estimator(_denser_half(survey))
    if math.isnan(inner.value) or inner.value <= seen:
        return found
    note = "The sample is too thin in its tails to cover them, so this is of its denser half."
    return survey.report(found.name, lambda: inner.noting(note))


def _seen_at_fine_scales(found: Estimate) -> float:
    """The value, unless it is of the hump that tails leave on the way to far lower slopes."""
    slopes = found.curve.slopes
    finest = float(np.median(slopes[: len(slopes) // 4])) if len(slopes) >= 4 else math.nan
    return finest if found.value > 1.15 * finest else found.value


def _is_beyond_nets(survey: Survey) -> bool:
    """Whether the dimension is so high that nets can give only a lower bound."""
    return local_view(survey).dimension * survey.snowflake > _MOST_SHOWN


class _LocalView(NamedTuple):
    dimension: float  # at the median point
    random: bool  # whether neighbors are spaced by chance, rather than by a rule


@per_survey
def local_view(survey: Survey) -> _LocalView:
    probes = survey.affordable(200, fewest=32, seconds=0.02)
    distances = nearest(survey, _MOST_PICKS, probes, 24).distances ** (1 / survey.root)
    dimension = float(np.median(np.nan_to_num(pointwise_from_neighbors(distances))))
    first, second = np.log(distances[:, :2]).T if distances.shape[1] > 1 else (0.0, 0.0)
    # By chance, the second neighbor's ball is over twice the first's at half of the points.
    return _LocalView(dimension, bool(dimension * np.median(second - first) > 0.3))


@per_survey
def _denser_half(survey: Survey) -> Survey:
    """Density is judged coarsely, so that the half keeps its fine structure and has little edge."""
    sample = _net_sample(survey)
    reaches = survey.index(_COARSE_SITES).knn(sample, k=_COARSE_SITES // 4).distances[:, -1]
    half = sample.take(np.flatnonzero(reaches <= np.median(reaches)))
    return Survey(half, seed=survey.seed, threads=survey.threads)


def _allowing_for_edges(found: Estimate, survey: Survey) -> Estimate:
    """Raise the interval's end by the share of the finest net's width that is edge."""
    if not found.reliable:
        return found
    # Where edges or tails flatten the curve, its own slope would hide how few balls there are.
    dimension = max(found.value, 0.9 * local_view(survey).dimension)
    balls = len(nets_of(survey).picks) / _POINTS_A_CELL
    across = balls ** (1 / max(dimension * survey.snowflake, 0.1))
    low, high = found.interval
    if across >= _FEWEST_ACROSS:
        return replace(found, interval=(low, high + found.value / across))
    return lower_bound(found).noting(
        f"The finest net is only about {across:.0f} balls across, too few to show more than a "
        "lower bound. The intrinsic estimator needs far fewer points."
    )


def net_law(label: str, scales: Floats, sizes: Floats, survey: Survey) -> PowerLaw:
    """The law of plain net sizes, which a boundary inflates at the coarse end.

    A cube with k points along an edge has k - 1 spaces. A set may have more boundary than that, or
    none, so the law takes half of the correction and carries the rest as bias.
    """
    law = PowerLaw.of_counts(label, scales, sizes)
    dimension = max(law.rooted(survey.power).slope(None), 0.5) if len(sizes) else math.nan
    if math.isnan(dimension):
        return law
    surplus = -dimension * np.log1p(-(np.maximum(sizes, 2) ** (-1 / dimension)))
    # The sample runs out at the fine end, where its widest gaps are narrower than the set's.
    lost = dimension * (sizes / nets_of(survey).sampled) ** (1 / dimension) / 2
    return replace(law, y=law.y + (surplus - lost) / 2, bias=(surplus - lost) / 2)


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
        return from_nets(survey, _BOX, _covering_law, scales)
    return _past_thin_tails(survey, lambda part: _on_a_grid(part, scales))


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

    def law(survey: Survey) -> PowerLaw:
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


@per_survey
def _covering_law(survey: Survey) -> PowerLaw:
    """The fractional covering number against the radius."""
    nets = nets_of(survey)
    radii = nets.scales(_RADII, fewest=6)
    needed = np.maximum(_FINER * nets.size(radii), _FEWEST_CENTERS)
    most = _FEWEST_CENTERS // 4 if _is_beyond_nets(survey) else math.inf
    sizes = np.minimum(2 ** np.ceil(np.log2(needed)), min(most, len(nets.picks)))
    index, (counts, alone) = Index(nets.picks, threads=survey.threads), np.empty((2, len(radii)))
    for size in np.unique(sizes):
        centers, weights = _one_from_each_cell(survey, int(size))
        inside = index.count_curves(centers, radii[sizes == size]).clip(1)
        counts[sizes == size] = weights @ (1 / inside)
        alone[sizes == size] = weights @ (inside == 1)
    law = PowerLaw.of_counts("balls to cover", radii, counts)
    # As Good and Turing saw, places met only once tell how many the sample has missed.
    missed = np.log1p(alone / counts)
    return replace(law, y=law.y - missed, bias=missed)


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
