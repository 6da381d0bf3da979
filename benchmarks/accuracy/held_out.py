"""Samples of known intrinsic dimension, in two groups that have no family in common.

`intrinsic` was tuned on `development` and on scikit-dimension's manifolds. The `held_out` families
were written before that tuning and scored only after it. Keep it so: whoever tunes on them owes
the table a new group.
"""

from collections.abc import Iterator

import numpy as np

from nearspace import datasets

Case = tuple[str, np.ndarray, float]  # name, points, true dimension


def with_noise(case: Case, share: float, extra: int, rng: np.random.Generator) -> Case:
    """Add `extra` columns, and Gaussian noise whose length is this share of the data's radius."""
    name, points, truth = case
    padded = np.pad(points, ((0, 0), (0, extra)))
    deviation = share * np.sqrt(points.var(axis=0).sum() / padded.shape[1])
    return f"{name}, {share:.0%} noise", padded + rng.normal(0, deviation, padded.shape), truth


def noisy(cases: list[Case], rng: np.random.Generator) -> Iterator[Case]:
    """Every case once, taking turns through three strengths of noise and two widths."""
    for turn, case in enumerate(cases):
        yield with_noise(case, (0.01, 0.03, 0.1)[turn % 3], (3, 40)[turn % 2], rng)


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


def held_out(n: int, seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(0, 2 * np.pi, (2, n))
    ring, twist = 2 + np.cos(v), np.sin(v)
    klein = ring * np.cos(u), ring * np.sin(u), twist * np.cos(u / 2), twist * np.sin(u / 2)
    yield "Klein bottle", np.column_stack(klein), 2
    knot = np.sin(u) + 2 * np.sin(2 * u), np.cos(u) - 2 * np.cos(2 * u), np.sin(3 * u)
    yield "trefoil", np.column_stack(knot), 1
    for d in (4, 9, 18):
        yield f"simplex {d}", rng.dirichlet(np.full(d + 1, 2.0), n), d
        yield f"Student {d}", rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(6, (n, 1))), d
        shell = datasets.sphere(n, d, seed=seed).points
        yield f"ellipsoid {d}", shell * np.linspace(1, 3, d + 1), d
        latent = rng.normal(size=(n, d))
        hidden = np.maximum(latent @ rng.normal(size=(d, 6 * d)) + rng.normal(size=6 * d), 0)
        yield f"ReLU network {d}", hidden @ rng.normal(size=(6 * d, 80)), d
    for d in (3, 7, 14):
        angles = rng.uniform(-1.2, 1.2, (n, d)).cumsum(axis=1)
        yield f"robot arm {d}", np.hstack([np.cos(angles).cumsum(1), np.sin(angles).cumsum(1)]), d
        offsets = rng.random((n, 1, d)) - rng.random((3 * d, d))
        yield f"ranges to beacons {d}", np.linalg.norm(offsets, axis=2), d
        latent = rng.normal(size=(n, d))
        yield f"hyperboloid {d}", np.c_[latent, np.sqrt(1 + (latent**2).sum(axis=1))], d
    for d in (2, 6):
        shell = datasets.sphere(n, d, seed=seed + 1).points
        yield f"projective space {d}", (shell[:, :, None] * shell[:, None]).reshape(n, -1), d
        yield f"cylinder {2 * d}", np.hstack([shell, 2 * rng.random((n, d))]), 2 * d
    for tones in (1, 2):
        height, pitch, phase, decay = rng.random((4, n, tones, 1))
        time, pitch = np.linspace(0, 1, 100), 8 + 6 * pitch + 15 * np.arange(tones)[:, None]
        sound = (1 + height) * np.sin(pitch * time + 3 * phase) * np.exp(-3 * decay * time)
        yield f"damped tones {tones}", sound.sum(axis=1), 4 * tones
    x, y, wide, tall = rng.uniform([-0.3, -0.3, 0.3, 0.3], [0.3, 0.3, 0.6, 0.6], (n, 4)).T[
        ..., None
    ]
    across, down = np.mgrid[-1:1:16j, -1:1:16j].reshape(2, -1)
    yield "pictures of ovals", np.tanh(4 - 4 * np.hypot((across - x) / wide, (down - y) / tall)), 4
    dust = [datasets.cantor(n, seed=3 * seed + axis).points for axis in range(3)]
    yield "Cantor dust", np.hstack(dust), 3 * np.log(2) / np.log(3)
    curtain = np.c_[datasets.koch(n, seed=seed).points, rng.random(n)]
    yield "Koch curtain", curtain, 1 + np.log(4) / np.log(3)
