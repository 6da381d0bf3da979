import json

import numpy as np
import pytest

from nearspace import datasets, dimension


def test_a_chaotic_series_saturates():
    sweep = dimension.embedding_sweep(datasets.lorenz(10_000, step=0.05).points[:, 0], 6)
    assert sweep.saturates
    assert sweep.estimate.value == pytest.approx(2.068, abs=0.086)
    assert json.loads(json.dumps(sweep.to_dict(), allow_nan=False))["saturates"]


def test_a_series_of_eight_bits_gives_the_same_answer():
    series = datasets.lorenz(10_000, step=0.05).points[:, 0]
    levels = np.round(255 * (series - series.min()) / np.ptp(series))
    assert dimension.embedding_sweep(levels, 6).estimate.value == pytest.approx(2.068, abs=0.086)


@pytest.mark.parametrize("shape", [np.asarray, np.cumsum])
def test_noise_does_not_saturate(shape):
    sweep = dimension.embedding_sweep(shape(np.random.default_rng(0).normal(size=4000)), 6)
    assert not sweep.saturates
    assert "does not level off" in str(sweep)


def test_the_theiler_window_leaves_out_exactly_the_pairs_close_in_time():
    points = datasets.lorenz(1500, step=0.01).points
    curve = dimension.correlation(points, theiler=30).curve
    left, right = np.triu_indices(len(points), 31)
    distances = np.sort(np.linalg.norm(points[left] - points[right], axis=1))
    pairs = np.searchsorted(distances, curve.scales, "right")
    assert curve.values / curve.values[-1] == pytest.approx(pairs / pairs[-1], rel=1e-3)


def test_the_lag_of_a_wave_is_under_a_quarter_period():
    assert 10 <= dimension.choose_lag(np.sin(np.arange(8000) * 2 * np.pi / 100.3)) <= 25
