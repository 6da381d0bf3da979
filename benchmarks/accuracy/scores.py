"""How a batch of estimates stands against the truth."""

from dataclasses import dataclass, field

import numpy as np

from nearspace.dimension import Estimate


@dataclass
class Scores:
    """Errors and widths are shares of the truth. No answer is an error of 100%, and a miss."""

    errors: list[float] = field(default_factory=list)
    covered: list[bool] = field(default_factory=list)
    widths: list[float] = field(default_factory=list)

    def add(self, estimate: Estimate, truth: float, leeway: float = 0.0) -> None:
        """`leeway` is the published uncertainty of a truth that is itself a measurement."""
        low, high = estimate.interval
        self.errors.append(np.nan_to_num(abs(estimate.value / truth - 1), nan=1.0))
        self.covered.append(low - leeway <= truth <= high + leeway)
        self.widths.append((high - low) / truth)

    def cells(self) -> list[str]:
        errors = np.mean(self.errors), np.max(self.errors)
        coverage, width = np.mean(self.covered), np.nanmedian(self.widths)
        return [*(f"{error:.1%}" for error in errors), f"{coverage:.0%}", f"{width:.1%}"]


HEADINGS = ["Mean error", "Worst error", "Coverage", "Median width"]
