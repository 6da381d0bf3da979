"""Rebuild a system's states from one measured series."""

from __future__ import annotations

import operator

import numpy as np
from numpy.typing import ArrayLike

from nearspace.dimension.estimate import Floats
from nearspace.points import read_dense

_BINS = 16
_MOST_LAGS = 48  # at which the mutual information is measured


def checked_series(series: ArrayLike) -> Floats:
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
    values = checked_series(series)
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
    values = checked_series(series)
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
    return 3 * _decorrelation_time(checked_series(series))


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
