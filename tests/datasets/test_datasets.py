import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from nearspace import datasets

SEEDED = [name for name in datasets.__all__ if name not in ("Dataset", "reciprocals")]


@pytest.mark.parametrize("name", SEEDED)
def test_a_seed_fixes_the_sample(name):
    make = getattr(datasets, name)
    first = make(50, seed=1)
    assert len(first) == 50
    assert np.array_equal(np.asarray(first), make(50, seed=1).points)
    assert not np.array_equal(first.points, make(50, seed=2).points)
    with pytest.raises(ValueError, match="at least 1"):
        make(0)


@pytest.mark.parametrize(
    ("make", "base", "kept"),
    [(datasets.cantor, 3, 2), (datasets.sierpinski_carpet, 3, 8), (datasets.menger, 3, 20)],
)
def test_a_self_similar_set_fills_its_share_of_the_cells(make, base, kept):
    sample = make(20_000)
    assert len(np.unique(np.floor(sample.points * base**2), axis=0)) == kept**2
    assert sample.dimension == pytest.approx(math.log(kept) / math.log(base))


@pytest.mark.parametrize("q", [0, 0.5, 2, 3])
def test_the_binomial_spectrum_is_that_of_the_sample(q):
    sample = datasets.binomial(200_000)
    shares = np.bincount((sample.points[:, 0] * 16).astype(int)) / len(sample)
    assert sample.renyi(q) == pytest.approx(np.log2((shares**q).sum()) / (1 - q) / 4, abs=0.005)


def test_the_carpet_has_its_published_dimensions():
    published = {"hausdorff": 1.449984, "box": 1.5, "assouad": 1.792481}
    published |= {"information": 1.4056, "correlation": 1.3390}
    assert datasets.bedford_mcmullen(1).dimensions == pytest.approx(published, abs=1e-4)


def test_an_unknown_order_is_refused():
    with pytest.raises(ValueError, match="not known"):
        datasets.henon(10).renyi(3)


def test_the_lorenz_orbit_follows_the_flow():
    def velocity(_, p):
        return 10 * (p[1] - p[0]), p[0] * (28 - p[2]) - p[1], p[0] * p[1] - 8 / 3 * p[2]

    start, end = datasets.lorenz(2).points
    assert end == pytest.approx(solve_ivp(velocity, (0, 0.25), start, rtol=1e-9).y[:, -1], abs=0.02)


def test_a_ball_is_filled_evenly():
    radii = np.linalg.norm(datasets.ball(20_000, 5).points, axis=1)
    assert np.quantile(radii**5, [0.1, 0.5, 1]) == pytest.approx([0.1, 0.5, 1], abs=0.01)


def test_embedding_keeps_distances():
    sample = datasets.swiss_roll(30)
    moved = sample.embedded(12).points
    assert moved @ moved.T == pytest.approx(sample.points @ sample.points.T)
    with pytest.raises(ValueError, match="at least 3"):
        sample.embedded(2)
