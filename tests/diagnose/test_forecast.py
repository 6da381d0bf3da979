"""Predictions from a tenth of the rows, against SciPy's answers on all of them."""

import math
from functools import cache

import numpy as np
import pytest
from pytest import approx
from scipy.spatial import KDTree

import nearspace as ns
from nearspace import datasets, diagnose

ROWS = 30_000
SOURCES = {
    "gasket": lambda random: datasets.sierpinski(ROWS).points,
    "swiss roll": lambda random: datasets.swiss_roll(ROWS).points,
    "skewed": lambda random: random.lognormal(size=(ROWS, 3)),
    # An odd number, since a median that falls in the gap between two clusters is not stable.
    "uneven clusters": lambda random: (
        random.normal(size=(ROWS, 3)) * np.geomspace(0.01, 1, 5).repeat(ROWS // 5)[:, None]
        + 10 * random.normal(size=(5, 3)).repeat(ROWS // 5, axis=0)
    ),
}
each_source = pytest.mark.parametrize("name", SOURCES)


@cache
def case(name):
    random = np.random.default_rng(0)
    rows = random.permutation(SOURCES[name](random))
    tree = KDTree(rows)
    return rows, tree, tree.query(rows, k=[11])[0][:, 0], diagnose.forecast(rows[: ROWS // 10])


@each_source
def test_join_size_is_within_a_fifth(name):
    _, tree, tenth, forecast = case(name)
    for radius in np.median(tenth) * np.array([1, 3]):
        pairs = (tree.count_neighbors(tree, radius) - ROWS) / 2
        assert forecast.join_size(radius, n=ROWS) == approx(pairs, rel=0.2)
        assert forecast.mean_matches(radius, n=ROWS) == approx(2 * pairs / ROWS, rel=0.2)


def test_join_size_reaches_below_the_samples_closest_pairs():
    forecast = diagnose.forecast(np.random.default_rng(0).random((3000, 2)))
    pairs = math.comb(10**6, 2) * math.pi * 5e-4**2  # the sample holds about 3
    assert forecast.join_size(5e-4, n=10**6) == approx(pairs, rel=0.3)


@each_source
def test_the_median_neighbor_distance_is_within_a_tenth(name):
    _, _, tenth, forecast = case(name)
    assert np.median(forecast.neighbor_distance(n=ROWS)) == approx(np.median(tenth), rel=0.1)


@pytest.mark.parametrize("rows", [10**6, 10**8])
def test_far_larger_sizes_follow_the_law_of_a_square(rows):
    forecast = diagnose.forecast(np.random.default_rng(0).random((10_000, 2)))
    median = math.sqrt(9.669 / (math.pi * rows))  # the median of a Gamma(10) mass
    assert np.median(forecast.neighbor_distance(n=rows)) == approx(median, rel=0.2)


@pytest.mark.parametrize("name", ["skewed", "uneven clusters"])
def test_predictions_follow_the_density_at_each_query(name):
    rows, tree, tenth, forecast = case(name)
    queries, tenth = rows[-300:], tenth[-300:]
    predicted = forecast.neighbor_distance(queries, n=ROWS)
    assert np.corrcoef(np.log(predicted), np.log(tenth))[0, 1] > 0.9
    counts = tree.query_ball_point(queries, 2 * tenth, return_length=True)
    ratios = forecast.selectivity(queries, 2 * tenth, n=ROWS) / (counts / ROWS)
    assert np.median(ratios) == approx(1, abs=0.15)
    assert np.mean(np.abs(np.log2(ratios)) < 1) > 0.85


@each_source
def test_evaluations_are_within_a_factor_of_one_and_a_half(name):
    rows, _, _, forecast = case(name)
    index, effort = ns.Index(rows[500:]), forecast.effort(n=ROWS - 500)
    assert effort.method == index.plan.method
    assert 1 / 1.5 < effort.evaluations / index.knn(rows[:500], k=10).evaluations.mean() < 1.5


def test_a_distance_that_cannot_prune_costs_a_scan():
    forecast = diagnose.forecast(list(range(60)), lambda a, b: abs(a - b))
    assert forecast.effort(n=6000) == diagnose.Effort(6000, "scan", 6000.0)


def test_with_all_rows_in_the_sample_nothing_is_guessed():
    rows = np.random.default_rng(0).random((400, 3))
    tree, forecast, queries = KDTree(rows), diagnose.forecast(rows), rows[:50] + 0.01
    assert forecast.join_size(0.1) == approx(len(tree.query_pairs(0.1)))
    counts = tree.query_ball_point(queries, 0.15, return_length=True)
    assert forecast.matches(queries, 0.15) == approx(counts)
    assert forecast.neighbor_distance(queries, k=4) == approx(tree.query(queries, k=4)[0][:, 3])


def test_copies_multiply_with_the_rows():
    forecast = diagnose.forecast(np.eye(3)[np.arange(300) % 3])
    assert forecast.join_size(0, n=3000) == approx(3 * math.comb(1000, 2), rel=0.02)
    assert not forecast.neighbor_distance(n=3000).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda forecast: forecast.join_size(-1), "radius"),
        (lambda forecast: forecast.join_size(1, n=1), "n must be at least 2"),
        (lambda forecast: forecast.neighbor_distance(k=50, n=20), "only 19 rows"),
        (lambda forecast: forecast.matches([[1, 2, 3]], 1), "column"),
    ],
)
def test_bad_questions_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(case("gasket")[3])
