"""Families that the rules of `intrinsic` were tuned on."""

from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.cases import Case
from nearspace import datasets


def development(n: int, seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    for d in (2, 5, 12, 30):
        yield f"ball {d}", datasets.ball(n, d, seed=seed).points, d
        yield f"sphere {d}", datasets.sphere(n, d, seed=seed).points, d
        yield f"Laplace {d}", rng.laplace(size=(n, d)), d
        yield f"stretched Gaussian {d}", rng.normal(size=(n, d)) * np.geomspace(1, 0.25, d), d
    for d in (1, 3, 6, 10, 16):
        yield f"torus {d}", datasets.torus(n, d, seed=seed).points, d
        latent = rng.normal(size=(n, d)) / np.sqrt(d)
        hidden = np.tanh(latent @ rng.normal(size=(d, 64)))
        yield f"tanh network {d}", np.tanh(hidden @ rng.normal(size=(64, 50)) / 6), d
        phases = rng.random((n, d)) @ rng.normal(0, 5 / np.sqrt(d), (d, 4 * d + 4))
        yield f"waves {d}", np.sin(phases + rng.uniform(0, 7, 4 * d + 4)), d
    for d in (3, 8):
        yield f"lognormal {d}", rng.lognormal(0, 0.7, (n, d)), d
        flats = rng.normal(size=(5, d, 30))[np.arange(n) % 5]
        yield f"five flats {d}", np.einsum("ni,nij->nj", rng.random((n, d)) + 0.3, flats), d
    for side in (3, 5):
        frames = np.linalg.qr(rng.normal(size=(n, side, side))).Q
        yield f"rotations {side}", frames.reshape(n, -1), side * (side - 1) // 2
        left, right = rng.normal(size=(2, n, side))
        yield f"rank one {side}", (left[:, :, None] * right[:, None]).reshape(n, -1), 2 * side - 1
    for bumps in (1, 3):
        places, heights = rng.random((2, n, bumps, 1))
        offsets = np.linspace(0, bumps, 40 * bumps) - places - np.arange(bumps)[:, None]
        yield f"bumps {bumps}", ((0.5 + heights) * np.exp(-10 * offsets**2)).sum(axis=1), 2 * bumps
    for make in (datasets.swiss_roll, datasets.helix, datasets.koch, datasets.sierpinski):
        sample = make(n, seed=seed)
        yield sample.name, sample.points, sample.dimension
    for make in (datasets.menger, datasets.henon, datasets.lorenz):
        sample = make(n, seed=seed)
        yield sample.name, sample.points, sample.dimension
