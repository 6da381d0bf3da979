"""Seeded samples of manifolds, fractals and attractors whose dimensions are known.

The attractors' correlation dimensions and their errors are Sprott's. The information dimensions of
the three strange attractors are their Kaplan-Yorke dimensions, which are only conjectured equal.

>>> from nearspace import datasets
>>> datasets.sierpinski(1000)
Sierpinski gasket: 1,000 points in 2 coordinates, dimension 1.585
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = [
    "Dataset",
    "ball",
    "bedford_mcmullen",
    "binomial",
    "cantor",
    "cube",
    "gaussian",
    "helix",
    "henon",
    "koch",
    "logistic",
    "lorenz",
    "menger",
    "reciprocals",
    "rossler",
    "sierpinski",
    "sierpinski_carpet",
    "sphere",
    "swiss_roll",
    "torus",
]

Floats = NDArray[np.float64]

_KINDS = ("hausdorff", "box", "assouad", "information", "correlation")

_Step = Callable[..., Sequence[float]]

_TRANSIENT = 1000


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


def _positive(name: str, count: int) -> int:
    """Return a count that is a whole number of at least 1, or raise."""
    if operator.index(count) < 1:
        raise ValueError(f"{name} must be at least 1, not {count}")
    return count


def cube(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the unit cube uniformly; by default, the square."""
    return Dataset.uniform("cube", _uniform(n, dimension, seed), dimension)


def gaussian(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the standard normal distribution."""
    return Dataset.uniform("Gaussian", _normal(n, dimension, seed), dimension)


def sphere(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the unit sphere uniformly, in dimension + 1 coordinates."""
    points = _normal(n, _positive("dimension", dimension) + 1, seed)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Dataset.uniform("sphere", points, dimension)


def ball(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the unit ball uniformly."""
    # A uniform point on a sphere, less two of its coordinates, is uniform in the ball.
    shell = sphere(n, _positive("dimension", dimension) + 1, seed=seed)
    return Dataset.uniform("ball", shell.points[:, :dimension].copy(), dimension)


def torus(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the flat torus, a product of unit circles, in twice as many coordinates."""
    angles = 2 * np.pi * _uniform(n, dimension, seed)
    return Dataset.uniform("torus", np.hstack([np.cos(angles), np.sin(angles)]), dimension)


def swiss_roll(n: int, *, seed: int = 0) -> Dataset:
    """Sample a sheet that is rolled up one and a half times."""
    along, across = _uniform(n, 2, seed).T
    angle = 1.5 * np.pi * (1 + 2 * along)
    points = np.column_stack([angle * np.cos(angle), 21 * across, angle * np.sin(angle)])
    return Dataset.uniform("Swiss roll", points, 2)


def helix(n: int, *, seed: int = 0) -> Dataset:
    """Sample five turns of a helix."""
    angle = 10 * np.pi * _uniform(n, 1, seed)
    return Dataset.uniform("helix", np.hstack([np.cos(angle), np.sin(angle), angle / 10]), 1)


def _uniform(n: int, width: int, seed: int) -> Floats:
    return np.random.default_rng(seed).random((_positive("n", n), _positive("dimension", width)))


def _normal(n: int, width: int, seed: int) -> Floats:
    shape = _positive("n", n), _positive("dimension", width)
    return np.random.default_rng(seed).normal(size=shape)


def cantor(n: int, *, seed: int = 0) -> Dataset:
    """Sample the middle-thirds Cantor set, of dimension log 2 / log 3."""
    return _self_similar("Cantor set", n, [[0], [2]], 3, seed)


def sierpinski(n: int, *, seed: int = 0) -> Dataset:
    """Sample the Sierpinski gasket, of dimension log 3 / log 2."""
    return _self_similar(
        "Sierpinski gasket", n, [[0.0, 0.0], [1.0, 0.0], [0.5, 0.75**0.5]], 2, seed
    )


def sierpinski_carpet(n: int, *, seed: int = 0) -> Dataset:
    """Sample the Sierpinski carpet, of dimension log 8 / log 3."""
    return _self_similar("Sierpinski carpet", n, _punctured_cells(2), 3, seed)


def menger(n: int, *, seed: int = 0) -> Dataset:
    """Sample the Menger sponge, of dimension log 20 / log 3."""
    return _self_similar("Menger sponge", n, _punctured_cells(3), 3, seed)


def koch(n: int, *, seed: int = 0) -> Dataset:
    """Sample the Koch curve, of dimension log 4 / log 3."""
    rng = np.random.default_rng(seed)
    steps = np.exp(1j * np.pi / 3 * np.array([0, 1, -1, 0])) / 3
    starts = np.cumsum(steps) - steps
    z = np.zeros(_positive("n", n), dtype=np.complex128)
    for _ in range(_depth(3)):
        piece = rng.integers(4, size=n)
        z = starts[piece] + steps[piece] * z
    return Dataset.uniform("Koch curve", np.column_stack([z.real, z.imag]), math.log(4, 3))


def reciprocals(n: int, *, power: float = 1.0) -> Dataset:
    """Return 0 and the first n - 1 points j ** -power: Hausdorff 0, Assouad 1, box between.

    >>> reciprocals(100).dimensions["box"]
    0.5
    """
    if not power > 0:
        raise ValueError(f"power must be positive, not {power}")
    points = np.append(np.arange(1.0, _positive("n", n)) ** -power, 0.0)[:, None]
    truth = {"hausdorff": 0.0, "box": 1 / (1 + power), "assouad": 1.0}
    return Dataset("reciprocals", points, truth)


def binomial(n: int, *, p: float = 0.3, seed: int = 0) -> Dataset:
    """Sample the measure on [0, 1] that gives each left half the share p of its interval's mass.

    >>> round(binomial(10).renyi(2), 6)
    0.785875
    """
    if not 0 < p < 1:
        raise ValueError(f"p must lie between 0 and 1, not {p}")
    spectrum = partial(_split_dimension, (p, 1 - p), 2)
    truth = dict.fromkeys(("hausdorff", "box", "assouad"), 1.0)
    truth |= {"information": spectrum(1), "correlation": spectrum(2)}
    points = _random_digits(n, [[0], [1]], 2, seed, chances=(p, 1 - p))
    return Dataset("binomial measure", points, truth, spectrum=spectrum)


def bedford_mcmullen(n: int, *, seed: int = 0) -> Dataset:
    """Sample a self-affine carpet on which Hausdorff, box and Assouad dimension all differ.

    Of a grid of 4 columns and 2 rows it keeps 3 cells in one row and 1 in the other.
    """
    points = _random_digits(n, [[0, 0], [1, 0], [3, 0], [2, 1]], [4, 2], seed)
    truth = {
        "hausdorff": math.log2(1 + math.sqrt(3)),
        "box": _carpet_dimension(0),
        "assouad": 1 + math.log(3, 4),
        "information": _carpet_dimension(1),
        "correlation": _carpet_dimension(2),
    }
    return Dataset("Bedford-McMullen carpet", points, truth, spectrum=_carpet_dimension)


def _self_similar(name: str, n: int, cells: ArrayLike, base: int, seed: int) -> Dataset:
    dimension = math.log(len(np.asarray(cells)), base)
    return Dataset.uniform(name, _random_digits(n, cells, base, seed), dimension)


def _random_digits(
    n: int, cells: ArrayLike, base: ArrayLike, seed: int, chances: ArrayLike | None = None
) -> Floats:
    """Draw points whose digits in `base` are random rows of `cells`."""
    rng = np.random.default_rng(seed)
    digits, bases = np.asarray(cells, dtype=np.float64), np.asarray(base, dtype=np.float64)
    weights = None if chances is None else np.asarray(chances, dtype=np.float64)
    points = np.zeros((_positive("n", n), digits.shape[1]))
    for _ in range(_depth(bases.min())):
        points += digits.take(rng.choice(len(digits), size=n, p=weights), axis=0)
        points /= bases
    return points


def _depth(base: float) -> int:
    """How many digits fill a float64."""
    return math.ceil(53 / math.log2(base))


def _punctured_cells(width: int) -> list[tuple[int, ...]]:
    return [cell for cell in itertools.product(range(3), repeat=width) if cell.count(1) < 2]


def _split_dimension(shares: tuple[float, ...], base: int, q: float) -> float:
    """The Renyi dimension of a measure that splits its mass by `shares` at every digit."""
    if q == 1:
        return -sum(share * math.log(share, base) for share in shares)
    return math.log(sum(share**q for share in shares), base) / (1 - q)


def _carpet_dimension(q: float) -> float:
    # A square of side 4**-j fixes j whole cells, and then the row alone of j more.
    return _split_dimension((0.25,) * 4, 4, q) + _split_dimension((0.75, 0.25), 4, q)


def henon(n: int, *, seed: int = 0) -> Dataset:
    """Iterate the Henon map with a = 1.4 and b = 0.3."""
    points = _orbit(lambda x, y: (1 - 1.4 * x * x + y, 0.3 * x), (0.0, 0.0), n, seed)
    truth = {"box": 1.261, "information": 1.25827, "correlation": 1.220}
    return Dataset("Henon attractor", points, truth, {"box": 0.003, "correlation": 0.036})


def logistic(n: int, *, seed: int = 0) -> Dataset:
    """Iterate the logistic map at the end of its period doubling, r = 3.5699456719."""
    points = _orbit(lambda x: (3.5699456718709449 * x * (1 - x),), (0.5,), n, seed)
    truth = {"box": 0.538045, "information": 0.517098, "correlation": 0.497836}
    return Dataset("Feigenbaum attractor", points, truth)


def lorenz(n: int, *, step: float = 0.25, seed: int = 0) -> Dataset:
    """Follow the Lorenz flow (10, 28, 8/3), keeping a point every `step` units of time."""

    def velocity(x: float, y: float, z: float) -> Sequence[float]:
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    points = _orbit(_flow(velocity, step, 0.025), (-5.8, -8.1, 19.5), n, seed)
    truth = {"information": 2.06215, "correlation": 2.068}
    return Dataset("Lorenz attractor", points, truth, {"correlation": 0.086})


def rossler(n: int, *, step: float = 1.0, seed: int = 0) -> Dataset:
    """Follow the Rossler flow (0.2, 0.2, 5.7), keeping a point every `step` units of time."""

    def velocity(x: float, y: float, z: float) -> Sequence[float]:
        return -y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)

    points = _orbit(_flow(velocity, step, 0.1), (0.0, -6.8, 0.02), n, seed)
    truth = {"information": 2.0132, "correlation": 1.991}
    return Dataset("Rossler attractor", points, truth, {"correlation": 0.065})


def _orbit(advance: _Step, start: Sequence[float], n: int, seed: int) -> Floats:
    nudge = np.random.default_rng(seed).uniform(0, 0.05, len(start))
    state: Sequence[float] = (start + nudge).tolist()
    points = np.empty((_TRANSIENT + _positive("n", n), len(start)))
    for row in range(len(points)):
        points[row] = state = advance(*state)
    return points[_TRANSIENT:]


def _flow(velocity: _Step, duration: float, longest_step: float) -> _Step:
    """The map that follows a flow in three variables for `duration`, by Runge-Kutta steps.

    Plain floats and a fixed step give the same chaotic orbit on every machine; an adaptive
    solver does not.
    """
    if not 0 < duration < math.inf:
        raise ValueError(f"step must be positive, not {duration}")
    steps = math.ceil(duration / longest_step)
    h = duration / steps

    def advance(x: float, y: float, z: float) -> Sequence[float]:
        for _ in range(steps):
            ax, ay, az = velocity(x, y, z)
            bx, by, bz = velocity(x + h / 2 * ax, y + h / 2 * ay, z + h / 2 * az)
            cx, cy, cz = velocity(x + h / 2 * bx, y + h / 2 * by, z + h / 2 * bz)
            dx, dy, dz = velocity(x + h * cx, y + h * cy, z + h * cz)
            x += h / 6 * (ax + 2 * (bx + cx) + dx)
            y += h / 6 * (ay + 2 * (by + cy) + dy)
            z += h / 6 * (az + 2 * (bz + cz) + dz)
        return x, y, z

    return advance
