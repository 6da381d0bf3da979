"""Numbers about distance and dimension that can be worked out by hand, through public names."""

import math

import numpy as np
import pytest
from pytest import approx

import nearspace as ns
from nearspace import diagnose, metrics
from nearspace._jit import interpreted

X, Z = (1, 2), (4, 6)


@pytest.fixture
def uncompiled():
    """For a few rows under a metric that nothing else here needs compiled."""
    with interpreted():
        yield


def cosine(a, b):
    return ns.cosine_similarity([a], [b])[0, 0]


@pytest.mark.parametrize(
    ("metric", "expected"), [("euclidean", 5), ("manhattan", 7), ("sqeuclidean", 25)]
)
def test_three_distances_between_two_customers(metric, expected):
    assert ns.distance(X, Z, metric) == ns.distance(Z, X, metric) == expected


def test_squared_distance_breaks_the_triangle_inequality_on_a_line():
    assert ns.pairwise([0, 1, 2], metric="sqeuclidean").tolist() == [
        [0, 1, 4],
        [1, 0, 1],
        [4, 1, 0],
    ]
    broken = diagnose.axioms([0, 1, 2], "sqeuclidean").broken
    assert broken == {"triangle": "D(0, 2) > D(0, 1) + D(1, 2): 4 > 1 + 1"}


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_plain_norms_break_no_axiom(metric):
    assert diagnose.axioms(np.random.default_rng(0).normal(size=(60, 4)), metric).broken == {}


def test_cosine_similarity_and_its_angle():
    assert cosine(X, Z) == approx(16 / math.sqrt(260)) == approx(0.9923, abs=5e-5)
    assert math.degrees(ns.distance(X, Z, "angular")) == approx(7.1, abs=0.05)


def test_cosine_ignores_length():
    assert cosine(X, (2, 4)) == 1
    assert cosine(X, (-3, -6)) == approx(-1)
    assert cosine((7, 14), (0.4, 0.6)) == approx(cosine(X, Z))
    assert ns.distance(X, (2, 4)) == approx(2.236, abs=5e-4)


def test_a_zero_vector_has_no_cosine():
    with pytest.raises(ValueError, match="zero"):
        cosine(X, (0, 0))


def test_cosine_distance_is_no_metric():
    corners = [(1, 0), (1, 1), (0, 1)]
    distances = ns.pairwise(corners, metric="cosine")
    assert distances[0, 2] == approx(1)
    assert distances[0, 1] == distances[1, 2] == approx(0.293, abs=5e-4)
    assert distances[0, 1] + distances[1, 2] == approx(0.586, abs=5e-4)
    assert set(diagnose.axioms(corners, "cosine").broken) == {"triangle"}
    assert set(diagnose.axioms([X, (2, 4), Z], "cosine").broken) == {"isolation"}


def test_cosine_ranks_as_euclidean_does_between_unit_vectors(uncompiled):
    rows = np.random.default_rng(0).normal(size=(50, 6)) * np.arange(1, 51)[:, None]
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    chords = ns.pairwise(units, metric="sqeuclidean")
    assert chords == approx(2 * (1 - ns.cosine_similarity(rows)))
    by_angle = ns.Index(rows, "cosine").knn(k=49).indices
    assert (by_angle == ns.Index(units).knn(k=49).indices).all()
    assert diagnose.neighbor_changes(units).changed["cosine"] == 0


def test_a_smaller_unit_is_a_hidden_weight(uncompiled):
    stretched = [(1, 200), (4, 600)]
    assert ns.distance(*stretched) == approx(400.011, abs=5e-4)
    assert ns.distance(X, Z, metrics.euclidean(weights=[1, 100**2])) == ns.distance(*stretched)
    shares = diagnose.feature_shares(stretched).shares
    assert shares == approx({"column 1": 160_000 / 160_009, "column 0": 9 / 160_009})


@pytest.mark.parametrize("unit", [1, 100])
def test_standardizing_removes_the_unit(unit, uncompiled):
    rows = np.array([X, Z]) * [1, unit]
    assert rows.std(axis=0).tolist() == [1.5, 2 * unit]
    by_hand = metrics.euclidean(weights=[1 / 1.5**2, 1 / (2 * unit) ** 2])
    learned = ns.Index(rows, scale="standard").knn(k=1).distances[0, 0]
    assert learned == approx(ns.distance(*rows, by_hand)) == approx(2.828, abs=5e-4)


def test_new_cases_are_scaled_by_the_training_rows(uncompiled):
    index = ns.Index([X, Z], scale="standard")
    alone, among_others = index.knn([(1, 22)], k=2), index.knn([(1, 22), (900, -7)], k=2)
    assert alone.distances[0] == approx([math.hypot(2, 8), 10])
    assert (among_others.distances[0] == alone.distances[0]).all()


def test_a_constant_feature_does_not_divide_by_zero(uncompiled):
    index = ns.Index({"km": [1, 4], "orders": [2, 6], "store": [3, 3]})
    assert index.knn(k=1).distances[0, 0] == approx(math.sqrt(8))


@pytest.mark.parametrize(("dimension", "cells"), [(1, 10), (2, 100), (20, 10**20)])
def test_cells_multiply(dimension, cells):
    assert diagnose.coverage(1_000_000, dimension).cells == cells


def test_a_million_rows_leave_twenty_dimensions_empty():
    assert diagnose.coverage(1_000_000, 20).occupied == 1e-14
    assert diagnose.coverage(1_000_000, 2).occupied == 1


def test_a_neighborhood_stops_being_local():
    edge = diagnose.neighborhood_edge(0.01, 10)
    assert edge == approx(0.63, abs=5e-3)
    offsets = np.abs(np.random.default_rng(0).random((40_000, 10)) - 0.5)
    assert (offsets <= edge / 2).all(axis=1).mean() == approx(0.01, rel=0.15)


def test_the_moments_of_one_coordinate():
    one = diagnose.uniform_model(1)
    assert (one.mean, one.variance + one.mean**2) == approx((1 / 6, 1 / 15))
    assert one.variance == approx(7 / 180)


@pytest.mark.parametrize(("dimension", "spread"), [(2, 0.837), (20, 0.265), (100, 0.118)])
def test_the_relative_spread_in_the_model_and_in_a_sample(dimension, spread):
    assert diagnose.uniform_model(dimension).spread == approx(spread, abs=5e-4)
    found = diagnose.concentration(np.random.default_rng(0).random((5000, dimension)))
    assert found.spread == approx(found.uniform_spread, rel=0.02)
    assert found.implied_dimension == approx(dimension, rel=0.04)


@pytest.mark.parametrize("dimension", [1, 2, 10, 100, 1000])
def test_the_absolute_spread_does_not_vanish(dimension):
    rows = np.random.default_rng(1).random((8000, dimension))
    distances = diagnose.concentration(rows).distances
    assert 0.23 <= round(distances.std(), 2) <= 0.25
    assert np.mean(distances**2) == approx(dimension / 6, rel=0.03)


def test_the_seeded_simulation_of_farthest_over_nearest():
    random = np.random.default_rng(5312)  # one stream serves the four dimensions, in this order

    def ratio(dimension):
        sites, query = random.random((100, dimension)), random.random(dimension)
        return diagnose.contrast(sites, queries=[query]).median

    medians = [
        np.median([ratio(dimension) for _ in range(200)]) for dimension in (2, 10, 100, 1000)
    ]
    expected = [20.81371944300441, 2.649698598719576, 1.3144520340506123, 1.0889757847106527]
    assert medians == approx(expected, rel=1e-12)


def test_the_same_mix_in_different_amounts():
    small, large = (2, 4), (3, 6)
    assert ns.distance(small, large) == approx(2.236, abs=5e-4)
    assert cosine(small, large) == approx(1, abs=1e-15)
    assert [ns.distance((0, 0), basket, "manhattan") for basket in (small, large)] == [6, 9]


def test_nine_irrelevant_features_reverse_a_ranking(uncompiled):
    query, sites = [0] * 10, [[0.1] + [1] * 9, [2] + [0] * 9]
    assert ns.pairwise([query], sites, "sqeuclidean")[0] == approx([9.01, 4])
    distances, indices = ns.Index(sites).knn(query, k=2)
    assert (indices.tolist(), distances[0]) == ([[1, 0]], approx([2, 3.002], abs=5e-4))
    distances, indices = ns.Index(sites, metrics.euclidean(weights=[1] + [0] * 9)).knn(query, k=2)
    assert (indices.tolist(), distances[0]) == ([[0, 1]], approx([0.1, 2]))


def test_the_model_in_twenty_dimensions():
    model = diagnose.uniform_model(20)
    assert (model.mean, model.variance) == approx((10 / 3, 7 / 9))
    assert math.sqrt(model.variance) == approx(0.882, abs=5e-4)


@pytest.mark.parametrize("dimension", [2, 20, 1000])
def test_the_diagonal_never_concentrates(dimension):
    diagonal = np.random.default_rng(0).random((3000, 1)) * np.ones(dimension)
    found = diagnose.concentration(diagonal)
    assert found.spread == approx(1.183, rel=0.02)
    assert np.mean(found.distances**2) == approx(dimension / 6, rel=0.05)
    assert np.var(found.distances**2) == approx(dimension**2 * 7 / 180, rel=0.08)
    assert round(found.implied_dimension) == 1


@pytest.mark.parametrize(
    ("calculate", "arguments", "message"),
    [
        (diagnose.uniform_model, (0,), "dimension must be positive"),
        (diagnose.uniform_model, (math.nan,), "dimension must be positive"),
        (diagnose.coverage, (-1, 2), "rows must be at least 0"),
        (diagnose.coverage, (10, 10**9), "more than this counts"),
        (diagnose.neighborhood_edge, (1.5, 2), "share must be from 0 to 1"),
    ],
)
def test_the_calculators_refuse_nonsense(calculate, arguments, message):
    with pytest.raises(ValueError, match=message):
        calculate(*arguments)
