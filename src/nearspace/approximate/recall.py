"""Recall: the share of the true neighbors that a search finds, and how well that is known."""

import math
from dataclasses import dataclass
from typing import Self

from nearspace._jit import Array
from nearspace.stored import stored

_Z = 1.96
_ALLOWANCE = 0.007  # of the interval below the target; the promise is 0.01


@stored("approximate.recall.Recall")
@dataclass(frozen=True)
class Recall:
    """Measured on queries that the graph did not hold. A tie with the k-th neighbor counts."""

    value: float
    interval: tuple[float, float]  # 95%
    k: int
    queries: int

    @classmethod
    def of(cls, found: Array, true: Array) -> Self:
        """From two matrices of distances, with Wilson's interval.

        One query's neighbors are missed together, so they count as fewer independent trials.
        """
        count, k = found.shape
        shares = (found <= true[:, k - 1, None]).mean(axis=1)
        mean, variance = float(shares.mean()), float(shares.var())
        trials = count * (min(mean * (1 - mean) / variance, k) if variance > 0 else 1)
        pull = _Z * _Z / trials
        middle = (mean + pull / 2) / (1 + pull)
        half = math.sqrt(mean * (1 - mean) * pull + pull * pull / 4) / (1 + pull)
        return cls(mean, (max(middle - half, 0.0), min(middle + half, 1.0)), k, count)

    def meets(self, target: float) -> bool:
        return self.value >= target and self.interval[0] >= target - _ALLOWANCE

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"recall {self.value:.3f} (95% interval {low:.3f} to {high:.3f}) "
            f"at k = {self.k} on {self.queries:,} queries"
        )


def queries_needed(target: float) -> int:
    """The fewest queries that can show this recall, if none of them misses anything."""
    lowest = max(target - _ALLOWANCE, 0.5)
    return math.ceil(_Z * _Z * lowest / (1 - lowest))
