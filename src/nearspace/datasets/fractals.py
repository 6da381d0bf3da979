"""Fractal sets and measures, drawn independently from their natural measures."""

from __future__ import annotations

import itertools
import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from nearspace.datasets.dataset import Dataset, Floats, positive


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
    z = np.zeros(positive("n", n), dtype=np.complex128)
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
    points = np.append(np.arange(1.0, positive("n", n)) ** -power, 0.0)[:, None]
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
    points = np.zeros((positive("n", n), digits.shape[1]))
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
