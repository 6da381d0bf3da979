"""Samples of known intrinsic dimension, and their noisy versions."""

from collections.abc import Iterator

import numpy as np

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


def scikit_dimension(n: int, seed: int) -> Iterator[Case]:
    from skdim.datasets import BenchmarkManifolds

    manifolds = BenchmarkManifolds(random_state=seed)
    for name, points in manifolds.generate(n=n).items():
        yield name, points, manifolds.truth.loc[name, "Intrinsic Dimension"]
