"""Smooth shapes of whole dimension. `Dataset.embedded` adds coordinates and noise to any."""

from __future__ import annotations

import numpy as np

from nearspace.datasets.dataset import Dataset, Floats, positive


def cube(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the unit cube uniformly; by default, the square."""
    return Dataset.uniform("cube", _uniform(n, dimension, seed), dimension)


def gaussian(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the standard normal distribution."""
    return Dataset.uniform("Gaussian", _normal(n, dimension, seed), dimension)


def sphere(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the unit sphere uniformly, in dimension + 1 coordinates."""
    points = _normal(n, positive("dimension", dimension) + 1, seed)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Dataset.uniform("sphere", points, dimension)


def ball(n: int, dimension: int = 2, *, seed: int = 0) -> Dataset:
    """Sample the unit ball uniformly."""
    # A uniform point on a sphere, less two of its coordinates, is uniform in the ball.
    shell = sphere(n, positive("dimension", dimension) + 1, seed=seed)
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
    return np.random.default_rng(seed).random((positive("n", n), positive("dimension", width)))


def _normal(n: int, width: int, seed: int) -> Floats:
    shape = positive("n", n), positive("dimension", width)
    return np.random.default_rng(seed).normal(size=shape)
