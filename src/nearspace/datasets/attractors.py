"""Orbits of chaotic systems, in time order, with published numerical dimensions.

The correlation dimensions and their errors are Sprott's. The information dimensions of the three
strange attractors are their Kaplan-Yorke dimensions, which are only conjectured to be equal.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from nearspace.datasets.dataset import Dataset, Floats, positive

_Step = Callable[..., Sequence[float]]

_TRANSIENT = 1000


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
    points = np.empty((_TRANSIENT + positive("n", n), len(start)))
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
