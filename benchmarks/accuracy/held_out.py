"""Families that no rule of `intrinsic` was tuned on.

They share no family with `development`, and were scored only after the tuning. Whoever tunes on
them owes the table a new group.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.cases import Case
from nearspace import datasets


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
