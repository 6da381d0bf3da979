"""Options that are pandas objects meet the columns by label."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearspace as ns
from nearspace import metrics
from nearspace._jit import interpreted

FRAME = pd.DataFrame(np.random.default_rng(0).random((9, 3)), columns=[*"abc"])
WEIGHTS, ORDER = pd.Series({"a": 0.2, "b": 0.5, "c": 30.0}), [*"cab"]


@pytest.fixture(autouse=True)
def _without_compiling():
    with interpreted():
        yield


@pytest.mark.parametrize(
    ("make", "values", "frame"),
    [
        (metrics.euclidean, WEIGHTS, FRAME),
        (metrics.sqeuclidean, WEIGHTS, FRAME),
        (lambda x: 2 * metrics.minkowski(3, x, box=0.7), WEIGHTS, FRAME),
        (lambda x: metrics.manhattan(box=x), WEIGHTS, FRAME),
        (metrics.mahalanobis, FRAME.cov(), FRAME),
        (lambda x: metrics.mahalanobis(inverse=x), FRAME.cov(), FRAME),
        (metrics.jaccard, WEIGHTS, FRAME > 0.4),
        (metrics.symmetric_difference, WEIGHTS, FRAME > 0.4),
        (lambda x: metrics.product(dict.fromkeys("abc", "euclidean"), 1, x), WEIGHTS, FRAME),
    ],
)
def test_the_order_of_the_labels_changes_nothing(make, values, frame):
    expected = ns.pairwise(frame, metric=make(values.to_numpy()))
    assert_allclose(ns.pairwise(frame, metric=make(values.loc[ORDER])), expected)


@pytest.mark.parametrize(
    "library", [pd.DataFrame, pl.DataFrame, pa.table, dict, ns.tables.as_table]
)
def test_any_table_and_any_form_of_query(library, tmp_path):
    data = library({"name": [*"rstuvwxyz"], **FRAME.to_dict("list")})
    ns.Index(data, metrics.euclidean(WEIGHTS[ORDER]), method="scan").save(tmp_path / "i.nsi")
    index, row = ns.load(tmp_path / "i.nsi"), FRAME.iloc[4]
    expected = np.sort(np.sqrt((FRAME - row) ** 2 @ WEIGHTS))[None, :3]
    named = row[::-1], dict(row[::-1]), [dict(row)], [row[::-1]], FRAME.loc[[4], ORDER]
    for query in (*named, row.tolist(), row.to_numpy()[None], row.reset_index(drop=True)):
        assert_allclose(index.knn(query, k=3).distances, expected)
    with pytest.raises(ValueError, match="2 columns"):
        index.knn([0, 1], k=1)


def test_labels_may_be_numbers_or_elements():
    frame, weights = pd.DataFrame([[0, 0], [1, 2]]), pd.Series({1: 10, 0: 1})
    assert ns.pairwise(frame, metric=metrics.manhattan(weights))[0, 1] == 21
    assert ns.distance({0, 1}, {0}, metrics.symmetric_difference(weights)) == 10


def test_an_array_meets_the_labels_by_position():
    expected = ns.pairwise(FRAME, metric=metrics.mahalanobis(FRAME.cov().to_numpy()))
    assert_allclose(
        ns.pairwise(FRAME.to_numpy(), metric=metrics.mahalanobis(FRAME.cov())), expected
    )


@pytest.mark.parametrize(("data", "order"), [(FRAME, ORDER), (FRAME.to_numpy(), [*"abc"])])
def test_labels_hold_under_a_scale(data, order):
    scaled = FRAME / (FRAME.max() - FRAME.min())
    expected = np.sort((scaled - scaled.iloc[4]).abs() @ WEIGHTS)[None, :3]
    index = ns.Index(data, metrics.manhattan(WEIGHTS[order]), scale="range", method="scan")
    for query in (data[4:5], FRAME.to_numpy()[4]):
        assert_allclose(index.knn(query, k=3).distances, expected)


def test_an_index_that_only_counts_goes_by_position():
    found = ns.pairwise(FRAME.to_numpy(), metric=metrics.euclidean(pd.Series([1, 2, 3])))
    assert_array_equal(found, ns.pairwise(FRAME, metric=metrics.euclidean([1, 2, 3])))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ns.Index(FRAME, metrics.euclidean(WEIGHTS[:2]), scale="range"), "the data has"),
        (lambda: ns.Index(FRAME, metrics.euclidean(WEIGHTS[:2])), "the data has"),
        (lambda: ns.Index(FRAME[[*"ab"]], metrics.euclidean(WEIGHTS)), "the data has"),
        (lambda: metrics.euclidean(WEIGHTS, box=[1, 2, 3]), "labeled by each"),
        (lambda: metrics.weighted_sum(["l1", "l2", "linf"], WEIGHTS), "labeled by each"),
        (lambda: metrics.dice(WEIGHTS[[*"aab"]]), "repeated"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.parametrize("metric", [None, "euclidean", "cosine", metrics.manhattan(WEIGHTS)])
def test_two_series_meet_by_label(metric):
    a, b = FRAME.iloc[0], FRAME.iloc[1]
    expected = ns.distance(a.to_numpy(), b.to_numpy(), metric)
    assert ns.distance(a, b[ORDER], metric) == pytest.approx(expected)
    assert ns.distance(a[ORDER], b, metric) == pytest.approx(expected)
