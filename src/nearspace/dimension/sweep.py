"""Does the dimension of a delay embedding level off, as a deterministic system's does?"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace import plots
from nearspace.dimension.delays import checked_series, choose_lag, choose_theiler, delay_embed
from nearspace.dimension.estimate import Estimate
from nearspace.dimension.mass import correlation
from nearspace.metrics import MetricLike
from nearspace.search.arguments import checked_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RUN = 3  # embeddings in a row that must agree
_MOST_RISE = 0.12  # for each added coordinate; noise gains nearly 1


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
        return {
            "saturates": self.saturates,
            "lag": self.lag,
            "theiler": self.theiler,
            "estimate": self.estimate.to_dict(),
            "estimates": [estimate.to_dict() for estimate in self.estimates],
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the dimension against the number of delay coordinates."""
        ax = ax or plots.new_axes()[0]
        values, intervals = zip(*((e.value, e.interval) for e in self.estimates), strict=True)
        widths = range(1, len(values) + 1)
        plots.draw_series(ax, widths, values, intervals, labels=("delay coordinates", "dimension"))
        return ax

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
    values = checked_series(series)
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
