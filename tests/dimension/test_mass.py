import math

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist

from nearspace import datasets, dimension, metrics


@pytest.mark.parametrize("make", [datasets.cantor, datasets.koch, datasets.sierpinski])
def test_self_similar_measures(make):
    sample = make(20_000, seed=7)
    survey = dimension.Survey(sample)
    for estimator in (dimension.correlation, dimension.information, dimension.energy):
        assert estimator(survey).value == pytest.approx(sample.dimension, rel=0.02)
    assert dimension.correlation(survey, grid=True).value == pytest.approx(
        sample.dimension, rel=0.03
    )


def test_the_spectra_of_the_binomial_measure():
    sample = datasets.binomial(20_000, seed=7)
    found = dimension.multifractal(sample)
    q = np.array(found.orders)
    assert found.values == pytest.approx([sample.renyi(order) for order in q], rel=0.03)
    w = 0.3**q / (0.3**q + 0.7**q)
    assert found.alpha == pytest.approx(-w * np.log2(0.3) - (1 - w) * np.log2(0.7), rel=0.05)
    assert found.f == pytest.approx(-w * np.log2(w) - (1 - w) * np.log2(1 - w), abs=0.08)
    assert found[2].value == dimension.correlation(sample).value


@pytest.mark.parametrize("make", [datasets.henon, datasets.lorenz])
def test_attractors_lie_inside_the_published_intervals(make):
    sample = make(20_000, seed=7)
    published, error = sample.dimensions["correlation"], sample.errors["correlation"]
    assert dimension.correlation(sample).value == pytest.approx(published, abs=error)


def test_intervals_cover_the_truth_and_are_narrow():
    covered, widths = [], []
    for seed in range(5):
        for make in (datasets.cantor, datasets.sierpinski, datasets.cube):
            sample = make(4000, seed=seed)
            survey = dimension.Survey(sample)
            for estimator in (dimension.correlation, dimension.information, dimension.box):
                low, high = estimator(survey).interval
                covered.append(low <= sample.dimension <= high)
                widths.append((high - low) / sample.dimension)
    assert np.mean(covered) >= 0.85
    assert np.median(widths) < 0.08


def test_the_curve_is_the_correlation_integral():
    points = datasets.sierpinski(1500).points
    curve = dimension.correlation(points).curve
    distances = np.sort(pdist(points))
    shares = np.searchsorted(distances, curve.scales, "right") / len(distances)
    assert curve.values == pytest.approx(shares, rel=1e-3)


def test_weights_are_the_measure():
    ones = np.array([cell.bit_count() for cell in range(4096)])
    survey = dimension.Survey(np.arange(4096.0), weights=0.3 ** (12 - ones) * 0.7**ones)
    assert dimension.information(survey).value == pytest.approx(0.8813, rel=0.02)
    assert dimension.correlation(survey).value == pytest.approx(0.7859, rel=0.02)


def test_rows_of_no_weight_are_left_out():
    points = np.r_[datasets.koch(3000).points, datasets.cube(3000).points]
    found = dimension.correlation(points, weights=np.repeat([1, 0], 3000))
    assert found.value == pytest.approx(1.262, rel=0.03)


def test_a_snowflake_divides_the_dimension():
    found = dimension.correlation(datasets.koch(5000), metrics.snowflake("euclidean", 0.5))
    assert found.value == pytest.approx(2 * 1.262, rel=0.02)


def test_a_given_range_is_obeyed():
    noisy = dimension.Survey(datasets.cube(20_000, 1).embedded(2, noise=0.003))
    fine = dimension.correlation(noisy, scales=(0, 0.002))
    coarse = dimension.correlation(noisy, scales=(0.02, 0.1))
    assert (fine.value, coarse.value) == pytest.approx((2, 1), abs=0.1)
    assert 0.02 <= coarse.scales[0] < coarse.scales[1] <= 0.1
    assert not dimension.correlation(noisy, scales=(10, 20)).reliable


def test_a_dimension_beyond_the_sample_is_only_bounded():
    survey = dimension.Survey(datasets.gaussian(1500, 50))
    for name in ("correlation", "information", "box", "spanning_tree", "doubling_constant"):
        found = dimension.ESTIMATORS[name](survey)
        assert found.interval[1] == math.inf
        assert name == "doubling_constant" or found.interval[0] < 50
        assert "lower bound" in str(found)


def test_pair_counts_alone_are_enough():
    tree, radii = cKDTree(datasets.koch(3000).points), np.geomspace(1e-4, 0.3, 30)
    pairs = (tree.count_neighbors(tree, radii) - 3000) / 2
    assert dimension.from_pair_counts(radii, pairs, 3000).value == pytest.approx(1.262, rel=0.02)


def test_doubling_measure_sees_an_uneven_measure():
    even, uneven = map(
        dimension.doubling_measure, (datasets.cube(8000, 1), datasets.binomial(8000))
    )
    assert even.value == pytest.approx(1, abs=0.15)
    assert uneven.value > -math.log2(0.3)


@pytest.mark.filterwarnings("error")
def test_an_endless_interval_that_f_does_not_depend_on_is_ignored():
    sure = dimension.Estimate("", 2.0, (1.9, 2.1))
    at_least = dimension.Estimate("", 2.0, (1.5, math.inf))
    found = dimension.Multifractal((0.0, 1.0), (sure, at_least), (at_least, sure))
    assert found.f_intervals == pytest.approx(np.array([[1.9, 2.1], [1.9, 2.1]]))
