"""Whether columns are related: to one another, to the neighbors that others find, to a target."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.diagnose.columns import Columns, from_first_rows
from nearspace.diagnose.study import Finding, NotMeasurableError, Options, Study
from nearspace.errors import InvalidRowsError
from nearspace.metrics import MetricLike
from nearspace.points.copies import first_copies
from nearspace.points.kinds import gathered
from nearspace.space import Space
from nearspace.text import listed

_BINS = 4
_FEWEST_ROWS, _MOST_ROWS = 100, 2000
_MOST_BINNED, _MOST_COLUMNS = 256, 4096  # past the first, only rising or falling ties are sought
_FALSE_ALARMS = 0.01  # the chance that any two independent columns seem related
_LEADS = 256  # rows whose nearest neighbors are compared with chance
BY_CHANCE = 0.1  # `agreement` between unrelated distances
_ABOVE_CHANCE = 0.15  # about five standard errors more, with 10 neighbors of each query


@dataclass(frozen=True, eq=False, repr=False)
class Relevance(Finding):
    """For each column, its strongest tie: Cramer's V, or 0 where chance explains it."""

    title: ClassVar[str] = "Relevance"

    ties: dict[str, float]
    to_target: bool

    @property
    def irrelevant(self) -> tuple[str, ...]:
        """The columns with no tie. Where no column has one, none stands out and this is empty."""
        loose = tuple(name for name, tie in self.ties.items() if not tie)
        return loose if len(loose) < len(self.ties) else ()

    def facts(self) -> dict[str, str]:
        label = "Unrelated to the target" if self.to_target else "Unrelated to the rest"
        if not any(self.ties.values()):
            return {label: "every column, so none stands out"}
        return {label: listed(self.irrelevant, 6) or "no column"}


def irrelevant_features(
    data: Any,
    metric: MetricLike = None,
    *,
    target: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Relevance:
    """Find the columns that look like noise: independent of every other column, or of `target`.

    Columns are cut at their quartiles and tested in pairs by chi-square on up to 2,000 rows, so
    curved relations count, but one that takes three columns to see does not. Constant columns add
    no distance and are left out.

    >>> angle, noise = np.random.default_rng(0).random((2, 500)) * 6.28
    >>> ring = {"east": np.cos(angle), "north": np.sin(angle), "noise": noise}
    >>> irrelevant_features(ring, scale="none").irrelevant
    ('noise',)
    """
    study = Study.of(data, metric, **options)
    goal = None if target is None else _target_codes(target, len(study.space))
    study.require_distinct(_FEWEST_ROWS)
    sample = study.survey.sample(_MOST_ROWS)
    columns = Columns.of(study, sample)
    # The values as given: scaling rows to unit length, as cosine does, would tie any columns.
    given = getattr(sample.points, "values", columns.values)
    names, values, owners = columns.names, np.nan_to_num(given, nan=math.inf), columns.owners
    if values.shape[1] > _MOST_COLUMNS:
        raise NotMeasurableError(f"there are over {_MOST_COLUMNS:,} columns")
    varying = (values != values[0]).any(axis=0)
    bins, owners = _quartiles(values[:, varying]), owners[varying]
    if goal is not None:
        goals = _quartiles(goal[study.distinct_rows[: len(bins)], None])
        strengths = _ties(bins, goals, np.ones((len(owners), 1), bool))
    elif len(set(owners)) < 2:
        raise NotMeasurableError("there is only one column that varies")
    else:
        strengths = _ties(bins, bins, owners[:, None] != owners)
    strongest = np.zeros(len(names))
    np.maximum.at(strongest, owners, strengths.max(axis=1))
    return Relevance({names[i]: float(strongest[i]) for i in np.unique(owners)}, goal is not None)


def _target_codes(target: ArrayLike, rows: int) -> Array:
    values = np.asarray(gathered(target))
    if values.shape != (rows,):
        raise ValueError(f"target must have one value for each of {rows} rows, not {values.shape}")
    ordered = values if values.dtype.kind in "biuf" else values.astype(str)
    return np.unique(ordered, return_inverse=True)[1]


def _quartiles(values: Array) -> Array:
    """Each value's bin. One that many rows share gets the middle of the bins that it spans."""
    cuts = np.sort(values.T)[:, len(values) * np.arange(1, _BINS) // _BINS].T
    halves = sum((values > cut).astype(np.int8) + (values >= cut) for cut in cuts)
    return np.asarray(halves // 2)


def _ties(left: Array, right: Array, tested: Array) -> Array:
    """Cramer's V for the `tested` pairs of a left and a right column, or 0 if it may be chance.

    A column of an embedding is tied weakly to many others and strongly to none, so the sum of a
    column's chi-squares is tested too. Its terms depend on one another, for which Satterthwaite's
    approximation allows.
    """
    from scipy.special import chdtri

    binned = right.shape[1] <= _MOST_BINNED
    ours = _scores(left, binned)
    theirs = ours if right is left else _scores(right, binned)
    rows, width = len(left), _BINS if binned else 1
    products = (ours.T @ theirs / rows).reshape(left.shape[1], width, right.shape[1], width)
    effects = np.square(products).sum(axis=(1, 3)) * tested  # chi-square over the number of rows
    freedom = _BINS - 1 if binned else 1
    significant = rows * effects > chdtri(freedom**2, _FALSE_ALARMS / effects.size)
    if right is left:
        trace = np.einsum("iaia", products)
        scale = np.square(products).sum() / trace
        degrees = freedom * trace / scale * tested.mean(axis=1)
        bar = scale * chdtri(degrees, _FALSE_ALARMS / len(effects))
        significant |= (rows * effects.sum(axis=1) > bar)[:, None]
    return np.asarray(np.sqrt(effects / freedom) * significant)


def _scores(bins: Array, binned: bool) -> Array:
    """Centered columns whose products are the residuals of a chi-square test."""
    if binned:
        inside = (bins[:, :, None] == np.arange(_BINS)).reshape(len(bins), -1).astype(np.float32)
        size = np.sqrt(inside.mean(axis=0))
    else:
        inside = bins.astype(np.float32)
        size = inside.std(axis=0)
    return np.asarray((inside - inside.mean(axis=0)) / np.where(size > 0, size, 1))


class ChanceTest(NamedTuple):
    """Two tests of whether neighbors owe anything to how columns or letters go together."""

    beats_shuffled: bool  # whether the nearest row stands out more than in the shuffled data
    agreement: float | None  # between two random halves of the columns

    @property
    def is_chance(self) -> bool:
        """Both tests must say so."""
        return not self.beats_shuffled and (self.agreement or 0) < _ABOVE_CHANCE


def chance_test(study: Study) -> ChanceTest:
    """Compare part of the sample with its shuffled self, and its columns with one another."""
    count = min(max(study.affordable(0.2) // _LEADS, 300), _MOST_ROWS)
    sample, random = study.survey.sample(count), study.random(3)
    try:
        columns = Columns.of(study, sample)
    except NotMeasurableError:
        return ChanceTest(_beats(sample, _shuffled_items(study, sample, random), study), None)
    mixed, owners = _shuffled_columns(columns, random)
    if (count := owners.max() + 1) < 2:
        raise NotMeasurableError("there is only one column")
    half = (random.permutation(count) < count // 2)[owners]
    return ChanceTest(_beats(columns.space, mixed, study), _agreement(columns, half, ~half, study))


def copies_are_chance(study: Study) -> bool:
    """Whether half as many rows repeat once each column is shuffled by itself."""
    try:
        columns = Columns.of(study, study.first(10 * _MOST_ROWS))
    except NotMeasurableError:
        return False
    mixed, owners = _shuffled_columns(columns, study.random(3))
    real, chance = (len(x) - len(np.unique(first_copies(x.points))) for x in (columns.space, mixed))
    return bool(owners.any() and 2 * chance > real)


def _shuffled_columns(columns: Columns, random: np.random.Generator) -> tuple[Space, Array]:
    """The shuffled rows, and for each stored number the part that it moved with."""
    values, owners = columns.values, columns.owners
    # A text or an embedding is many numbers, whose agreement with one another counts too.
    alone = np.bincount(owners)[owners] > 3
    owners = np.cumsum(alone | (np.diff(owners, prepend=-1) != 0)) - 1
    orders = random.permuted(np.tile(np.arange(len(values)), (owners.max() + 1, 1)), axis=1)
    return columns.holding(np.take_along_axis(values, orders[owners].T, axis=0)), owners


def _shuffled_items(study: Study, sample: Space, random: np.random.Generator) -> Space:
    """Rows of the same lengths, with the letters or numbers at each position dealt out anew."""
    rows, data = study.distinct_rows[: len(sample)], study.data
    with contextlib.suppress(InvalidRowsError):  # as a row that is left with only zeros may be
        if texts := study.texts(rows):
            return Space(sample.read(_shuffled_letters(texts, random)), sample.metric)
        if isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] > 3:
            return Space(sample.read(random.permuted(data[rows], axis=0)), sample.metric)
    raise NotMeasurableError("the rows have no columns or letters to shuffle")


def _shuffled_letters(texts: list[str], random: np.random.Generator) -> list[str]:
    letters = np.array(list("".join(texts)), dtype=object)
    positions = np.concatenate([np.arange(len(text)) for text in texts])
    dealt = np.lexsort([random.random(len(letters)), positions])
    letters[np.argsort(positions)] = letters[dealt]
    return ["".join(text) for text in np.split(letters, np.cumsum([len(t) for t in texts[:-1]]))]


def _beats(real: Space, shuffled: Space, study: Study) -> bool:
    """Whether the nearest row leads a typical one by a tenth more, and by three standard errors."""
    ours, theirs = (_leads(space, study) for space in (real, shuffled))
    error = math.sqrt((ours.var() + theirs.var()) / len(ours))
    return bool(ours.mean() - theirs.mean() > max(0.1 * theirs.mean(), 3 * error))


def _leads(space: Space, study: Study) -> Array:
    """For each of the first rows, the log of a typical distance over the nearest."""
    distances = from_first_rows(space, study.threads, _LEADS)
    distances[distances == 0] = np.inf
    nearest, typical = distances.min(axis=1), np.median(distances, axis=1)
    ratios = np.divide(typical, nearest, out=np.ones(len(nearest)), where=typical < np.inf)
    return np.asarray(np.log(ratios))


def are_noise(study: Study, names: Sequence[str]) -> bool:
    """Whether the other columns agree with one another on neighbors, while these do not join in.

    Few rows can hide many weak ties, which show when their chi-squares are added up.
    """
    from scipy.special import chdtri

    columns = Columns.of(study, study.survey.sample(_MOST_ROWS))
    related = ~columns.part_of(names)
    scores = _scores(_quartiles(np.nan_to_num(columns.values[:, ~related], nan=math.inf)), False)
    pairs = columns.owners[~related, None] < columns.owners[~related]
    total = np.sum((scores.T @ scores)[pairs] ** 2) / len(scores)
    if total > max(chdtri(pairs.sum(), _FALSE_ALARMS), 1.3 * pairs.sum()):
        return False
    rest = study.random(3).permutation(np.unique(columns.owners[related]))
    half = np.isin(columns.owners, rest[::2])
    within = _agreement(columns, half, related & ~half, study)
    # The others' ties are proven already, so half the usual margin over chance is enough for them.
    agree = within > (BY_CHANCE + _ABOVE_CHANCE) / 2
    return agree and _agreement(columns, related, ~related, study) < min(within, _ABOVE_CHANCE)


def _agreement(columns: Columns, some: Array, others: Array, study: Study) -> float:
    """Of the neighbors by `some` stored numbers, the share that `others` put in the nearest tenth.

    Ties fall at random, or two sides with many ties would seem to agree.
    """
    random, size = study.random(4), len(columns.space)
    ranked = []
    for side in (some, others):
        distances = from_first_rows(columns.only(side), study.threads)
        ranked.append(np.lexsort([random.random(size=(len(distances), size)), distances]))
    neighbors, places = ranked[0][:, : min(size // 20, 10)], np.argsort(ranked[1], axis=1)
    return float(np.mean(np.take_along_axis(places, neighbors, axis=1) < BY_CHANCE * (size - 1)))
