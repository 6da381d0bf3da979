"""Points with their true dimensions attached."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]

_KINDS = ("hausdorff", "box", "assouad", "information", "correlation")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A sample, as an (n, coordinates) array, and the dimensions of what it was drawn from.

    `dimensions` maps names such as "box" and "correlation" to true values. Where a value is a
    published measurement, `errors` gives its published uncertainty. A dataset converts to its
    points wherever an array is expected.
    """

    name: str
    points: Floats
    dimensions: Mapping[str, float]
    errors: Mapping[str, float] = field(default_factory=dict)
    spectrum: Callable[[float], float] | None = None

    @classmethod
    def uniform(cls, name: str, points: Floats, dimension: float) -> Dataset:
        """Return a dataset on which every kind of dimension agrees."""
        return cls(name, points, MappingProxyType(dict.fromkeys(_KINDS, float(dimension))))

    @property
    def dimension(self) -> float:
        """The dimension around a typical point: the information dimension, where there is one."""
        return self.dimensions.get("information", self.dimensions.get("box", np.nan))

    def renyi(self, q: float) -> float:
        """Return the true Renyi dimension of order q, or raise ValueError if it is not known."""
        if self.spectrum is not None:
            return self.spectrum(q)
        if len(set(self.dimensions.values())) == 1:
            return self.dimension
        kind = {0.0: "box", 1.0: "information", 2.0: "correlation"}.get(q, "")
        if kind not in self.dimensions:
            raise ValueError(f"the Renyi dimension of order {q} is not known for the {self.name}")
        return self.dimensions[kind]

    def embedded(self, coordinates: int, *, noise: float = 0.0, seed: int = 0) -> Dataset:
        """Rotate the points into more coordinates, and add Gaussian noise of deviation `noise`.

        >>> from nearspace.datasets import sphere
        >>> sphere(100).embedded(50, noise=0.01)
        sphere: 100 points in 50 coordinates, dimension 2
        """
        n, width = self.points.shape
        if coordinates < width:
            raise ValueError(f"the {self.name} needs at least {width} coordinates")
        rng = np.random.default_rng([seed, coordinates])  # apart from the stream of the points
        frame = np.linalg.qr(rng.normal(size=(coordinates, width))).Q
        return replace(self, points=self.points @ frame.T + rng.normal(0, noise, (n, coordinates)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.points, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        n, width = self.points.shape
        unit = "coordinate" if width == 1 else "coordinates"
        return f"{self.name}: {n:,} points in {width} {unit}, dimension {self.dimension:.4g}"


def positive(name: str, count: int) -> int:
    """Return a count that is a whole number of at least 1, or raise."""
    if operator.index(count) < 1:
        raise ValueError(f"{name} must be at least 1, not {count}")
    return count
