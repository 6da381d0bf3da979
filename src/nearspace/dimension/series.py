"""Rebuild a system's states from one series, and see whether their dimension levels off."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace import plots
from nearspace.dimension.estimate import Estimate, Floats, attributes
from nearspace.dimension.mass import correlation
from nearspace.metrics import MetricLike
from nearspace.points import read_dense
from nearspace.search.arguments import checked_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 16
_MOST_LAGS = 48  # at which the mutual information is measured

_RUN = 3  # embeddings in a row that must agree
_MOST_RISE = 0.12  # for each added coordinate; noise gains nearly 1


def _checked_series(series: ArrayLike) -> Floats:
    """Return one column of finite numbers as a flat array, or raise."""
    values = read_dense(series).values
    if values.shape[1] != 1:
        raise ValueError(f"a series is one column of numbers, not {values.shape[1]}")
    return values[:, 0].astype(np.float64)


def delay_embed(series: ArrayLike, dimension: int, lag: int | None = None) -> Floats:
    """Rows of `dimension` values that are `lag` steps apart, in time order. See `choose_lag`.

    >>> delay_embed([0, 1, 2, 3, 4], 2, lag=3)
    array([[0., 3.],
           [1., 4.]])
    """
    values = _checked_series(series)
    lag = choose_lag(values) if lag is None else lag
    if min(operator.index(dimension), operator.index(lag)) < 1:
        raise ValueError(f"dimension and lag must be at least 1, not {dimension} and {lag}")
    window = (dimension - 1) * lag + 1
    if window > len(values):
        raise ValueError(
            f"{dimension} values {lag} apart span {window} steps, but the series has {len(values)}"
        )
    return np.lib.stride_tricks.sliding_window_view(values, window)[:, ::lag].copy()


def choose_lag(series: ArrayLike) -> int:
    """The first minimum of mutual information, or the time of decorrelation if that is sooner.

    >>> choose_lag(np.random.default_rng(0).random(1000))
    1
    """
    values = _checked_series(series)
    longest = _decorrelation_time(values)
    edges = np.quantile(values, np.arange(1, _BINS) / _BINS) if len(values) else values
    levels = np.searchsorted(edges, values)
    lags = np.unique(np.linspace(1, longest, _MOST_LAGS).round().astype(np.intp))
    if len(lags) < 2:
        return 1
    shared = np.array([_mutual_information(levels[:-lag], levels[lag:]) for lag in lags])
    # A minimum must hold for a few lags, since a histogram's noise makes shallow ones.
    return next(int(lag) for at, lag in enumerate(lags) if shared[at] <= shared[at : at + 5].min())


def choose_theiler(series: ArrayLike) -> int:
    """The steps over which states are close only for being close in time: 3 decorrelation times.

    >>> choose_theiler(np.sin(np.arange(5000) / 10))
    36
    """
    return 3 * _decorrelation_time(_checked_series(series))


def _decorrelation_time(values: Floats) -> int:
    """The first lag with an autocorrelation below 1 / e, up to a fortieth of the series."""
    longest = len(values) // 40
    if longest < 2 or values.min() == values.max():
        return 1
    centered = values - values.mean()
    power = np.abs(np.fft.rfft(centered / np.abs(centered).max(), 2 * len(values))) ** 2
    covariances = np.fft.irfft(power)[:longest]
    below = np.flatnonzero(covariances < covariances[0] / np.e)
    return int(below[0]) if len(below) else longest


def _mutual_information(left: np.ndarray, right: np.ndarray) -> float:
    from scipy.special import entr

    joint = np.bincount(left * _BINS + right, minlength=_BINS**2).reshape(_BINS, -1) / len(left)
    return float(entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum() - entr(joint).sum())


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """`estimates[m - 1]` is the dimension seen in m delay coordinates.

    `level` holds the values of m over which it stays level, and is empty if it never does.
    """

    estimates: tuple[Estimate, ...]
    lag: int
    theiler: int
    level: range

    @property
    def saturates(self) -> bool:
        """Whether the dimension stops growing with the embedding."""
        return bool(self.level)

    @property
    def estimate(self) -> Estimate:
        """The dimension at which the sweep levels off, or no answer."""
        details = {"lag": float(self.lag), "theiler": float(self.theiler)}
        if not self.level:
            last = self.estimates[-1]
            return Estimate(last.name, curve=last.curve, details=details).noting(
                f"The estimate does not level off within {len(self.estimates)} delay coordinates. "
                "The series may be noise, too short, or of higher dimension."
            )
        run = sorted((self.estimates[m - 1] for m in self.level), key=float)
        middle = run[len(run) // 2]
        interval = min(middle.interval[0], run[0].value), max(middle.interval[1], run[-1].value)
        details["embedding"] = float(self.level[0])
        return replace(middle, interval=interval, details=details).noting(
            f"The estimate is level from {self.level[0]} to {self.level[-1]} delay coordinates."
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the sweep as JSON-safe data."""
        return attributes(self, "saturates", "lag", "theiler", "estimate", "estimates")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the dimension against the number of delay coordinates."""
        values, intervals = zip(*((e.value, e.interval) for e in self.estimates), strict=True)
        widths = range(1, len(values) + 1)
        return plots.draw_series(ax, widths, values, intervals, ("delay coordinates", "dimension"))

    def __repr__(self) -> str:
        rows = [f"  {m:2}: {each.summary}" for m, each in enumerate(self.estimates, 1)]
        heading = f"By delay coordinates, with lag {self.lag} and Theiler window {self.theiler}:"
        return "\n".join([repr(self.estimate), heading, *rows])


def embedding_sweep(
    series: ArrayLike,
    max_dimension: int = 8,
    *,
    lag: int | None = None,
    theiler: int | None = None,
    estimator: Callable[..., Estimate] = correlation,
    metric: MetricLike = None,
    **options: Any,
) -> Sweep:
    """Estimate the dimension of a series in 1 to `max_dimension` delay coordinates.

    The lag and the Theiler window are chosen from the series unless given. Other options go to the
    `estimator`, which runs once for each embedding.

    >>> from nearspace import datasets
    >>> sweep = embedding_sweep(datasets.henon(5000).points[:, 0], 5)
    >>> sweep.saturates, round(sweep.estimate.value, 1)
    (True, 1.2)
    """
    max_dimension = checked_count(max_dimension, "max_dimension")
    values = _checked_series(series)
    lag = choose_lag(values) if lag is None else lag
    theiler = choose_theiler(values) if theiler is None else theiler
    states = delay_embed(values, max_dimension, lag)
    estimates = tuple(
        estimator(states[:, :m], metric, theiler=theiler, **options)
        for m in range(1, max_dimension + 1)
    )
    return Sweep(estimates, lag, theiler, _level_run(estimates))


def _level_run(estimates: tuple[Estimate, ...]) -> range:
    """The first run of embeddings that have room to spare for the dimension, and agree on it."""
    values = np.array([e.value if e.reliable else math.nan for e in estimates])
    for first in range(1, len(values) - _RUN + 2):
        run = values[first - 1 : first - 1 + _RUN]
        if run.max() < first - 0.5 and np.ptp(run) < _MOST_RISE * (_RUN - 1):
            return range(first, first + _RUN)
    return range(0)
