"""Manifolds that the rules of `intrinsic` were tuned on. Each draws n rows from a generator."""

import numpy as np

from nearspace import datasets


def rotated(rng, points, width):
    return points @ np.linalg.qr(rng.normal(size=(width, points.shape[1]))).Q.T


def noisy(rng, points, share, width=None):
    """Add Gaussian noise whose length is this share of the data's root-mean-square radius."""
    points = points if width is None else rotated(rng, points, width)
    return points + rng.normal(0, share * np.sqrt(points.var(axis=0).mean()), points.shape)


def unit(points):
    return points / np.linalg.norm(points, axis=-1, keepdims=True)


def decoder(rng, n, d, width=64, gain=1.0, bend=np.tanh):
    """A random network with two hidden layers, fed Gaussian codes."""
    values = rng.normal(size=(n, d))
    for _ in range(2):
        fan = values.shape[1]
        values = bend(gain * values @ rng.normal(size=(fan, width)) / np.sqrt(fan))
    return values


def waves(rng, n, d, width=100, frequency=2.0):
    phases = rng.random((n, d)) @ rng.normal(0, frequency, (d, width))
    return np.cos(phases + rng.uniform(0, 7, width))


def frames(rng, n, rows, columns):
    q, r = np.linalg.qr(rng.normal(size=(n, rows, columns)))
    return q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]


def subspaces(rng, n, rows, columns):
    basis = frames(rng, n, rows, columns)
    return (basis @ basis.mT).reshape(n, -1)


def blobs(rng, n, count):
    """Pictures of 16 x 16 pixels, each holding round spots of different brightness."""
    pixels, pictures = np.indices((16, 16)).reshape(2, -1).T, np.zeros((n, 256))
    for spot in range(count):
        squares = ((pixels - rng.uniform(3, 12, (n, 1, 2))) ** 2).sum(axis=2)
        pictures += (1 + spot) * np.exp(-squares / 12)
    return pictures


def clusters(rng, n, d, count=5, width=50):
    parts = [rotated(rng, rng.normal(size=(n // count, d)), width) for _ in range(count)]
    return np.vstack([part + rng.normal(size=width) for part in parts])


def low_rank(rng, n, side, rank):
    return (rng.normal(size=(n, side, rank)) @ rng.normal(size=(n, rank, side))).reshape(n, -1)


def shape(make, *sizes):
    return lambda rng, n: make(n, *sizes, seed=int(rng.integers(2**31))).points


def with_noise(draw, share, width=None):
    return lambda rng, n: noisy(rng, draw(rng, n), share, width)


def family(draw, *sizes, **options):
    return lambda rng, n: draw(rng, n, *sizes, **options)


def softplus(values):
    return np.logaddexp(0, 2 * values)


CLEAN = {
    "sphere 5": (5, shape(datasets.sphere, 5)),
    "sphere 30": (30, shape(datasets.sphere, 30)),
    "ball 12": (12, shape(datasets.ball, 12)),
    "torus 4": (4, shape(datasets.torus, 4)),
    "torus 10": (10, shape(datasets.torus, 10)),
    "rotations of 4": (6, lambda rng, n: frames(rng, n, 4, 4).reshape(n, -1)),
    "2-frames in 6": (9, lambda rng, n: frames(rng, n, 6, 2).reshape(n, -1)),
    "planes in 6": (8, family(subspaces, 6, 2)),
    "decoder 3": (3, family(decoder, 3)),
    "decoder 8": (8, family(decoder, 8)),
    "decoder 16": (16, family(decoder, 16)),
    "steep decoder 6": (6, family(decoder, 6, gain=2.0)),
    "softplus decoder 10": (10, family(decoder, 10, bend=softplus)),
    "ReLU decoder 5": (5, family(decoder, 5, bend=lambda v: np.maximum(v, 0))),
    "waves 4": (4, family(waves, 4)),
    "waves 7": (7, family(waves, 7)),
    "waves 14": (14, family(waves, 14, frequency=1.0)),
    "one spot": (2, family(blobs, 1)),
    "three spots": (6, family(blobs, 3)),
    "clusters 8": (8, family(clusters, 8)),
    "rank-one matrices": (9, family(low_rank, 5, 1)),
    "stretched Gaussian 10": (
        10,
        lambda rng, n: rng.normal(size=(n, 10)) / np.arange(1, 11) ** 0.7,
    ),
    "Student 6": (6, lambda rng, n: rng.standard_t(3, (n, 6))),
    "simplex 9": (9, lambda rng, n: rng.dirichlet(np.ones(10), n)),
    "lognormal 5": (5, lambda rng, n: rng.lognormal(size=(n, 5))),
    "gasket": (np.log2(3), shape(datasets.sierpinski)),
    "Koch curve": (np.log(4) / np.log(3), shape(datasets.koch)),
    "carpet": (np.log(8) / np.log(3), shape(datasets.sierpinski_carpet)),
    "sponge": (np.log(20) / np.log(3), shape(datasets.menger)),
}
NOISY = {
    f"{name}, noise {share:g}": (truth, with_noise(draw, share, width))
    for name, (truth, draw), share, width in [
        ("Swiss roll", (2, shape(datasets.swiss_roll)), 0.03, 3),
        ("Swiss roll", (2, shape(datasets.swiss_roll)), 0.1, 30),
        ("helix", (1, shape(datasets.helix)), 0.02, 3),
        ("sphere 2", (2, shape(datasets.sphere, 2)), 0.1, 10),
        ("cube 3", (3, shape(datasets.cube, 3)), 0.3, 100),
        ("cube 10", (10, shape(datasets.cube, 10)), 0.2, 40),
        ("Gaussian 20", (20, shape(datasets.gaussian, 20)), 0.3, 200),
        ("sphere 5", CLEAN["sphere 5"], 0.15, 30),
        ("torus 4", CLEAN["torus 4"], 0.15, 20),
        ("rotations of 4", CLEAN["rotations of 4"], 0.1, 16),
        ("decoder 3", CLEAN["decoder 3"], 0.15, None),
        ("decoder 8", CLEAN["decoder 8"], 0.2, None),
        ("waves 4", CLEAN["waves 4"], 0.15, None),
        ("one spot", CLEAN["one spot"], 0.2, None),
        ("three spots", CLEAN["three spots"], 0.1, None),
        ("clusters 8", CLEAN["clusters 8"], 0.1, None),
        ("gasket", CLEAN["gasket"], 0.01, 10),
    ]
}
