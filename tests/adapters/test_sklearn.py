import functools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import nearspace as ns
from nearspace import sklearn as ours
from nearspace._jit import interpreted
from nearspace.sklearn.estimators import _holds_numbers

X, Y = make_blobs(120, 3, random_state=0, center_box=(-4, 4))
QUERIES = X[:20] + np.random.default_rng(0).normal(size=(20, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ours.__all__)
def test_check_estimator(name):
    results = check_estimator(getattr(ours, name)())
    assert sum(result["status"] == "passed" for result in results) > 35


def assert_same_neighbors(mine, peer, queries):
    for given in (queries, None):
        assert_allclose(mine.kneighbors(given)[0], peer.kneighbors(given)[0], atol=1e-7)


def offset_gap(a, b, offset):
    return abs(a - b).sum() + offset


@pytest.mark.filterwarnings("ignore:Data was converted", "ignore:Mind that")
@pytest.mark.parametrize(
    ("options", "is_ours"),
    [
        ({}, True),
        ({"p": 1, "metric_params": {"w": [1, 2, 0.5]}}, True),
        ({"metric": "cosine"}, True),
        ({"metric": "correlation"}, True),
        ({"metric": "canberra"}, True),
        ({"metric": "jaccard"}, True),
        ({"metric": "seuclidean", "metric_params": {"V": np.array([1, 2, 3.0])}}, True),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.cov(X.T)}}, True),
        ({"metric": offset_gap, "metric_params": {"offset": 0}}, True),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 2, 0])}}, False),
        ({"metric": "hamming"}, False),
        ({"p": 0.5}, False),
    ],
)
def test_metrics_keep_their_meaning(options, is_ours):
    data, queries = X[:50], QUERIES[:5]
    if options.get("metric") == "jaccard":
        data, queries = data.clip(0), queries.clip(0)
    peer = theirs.NearestNeighbors(algorithm="brute", **options).fit(data)
    with interpreted():
        mine = ours.NearestNeighbors(**options).fit(data)
        assert_same_neighbors(mine, peer, queries)
    assert (mine.index_ is not None) == is_ours


@pytest.mark.parametrize("fitted", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("asked", [np.asarray, sparse.csr_array])
def test_sparse_and_dense_rows_mix(fitted, asked):
    mine = ours.NearestNeighbors().fit(fitted(X[:50]))
    peer = theirs.NearestNeighbors(algorithm="brute").fit(fitted(X[:50]))
    assert_same_neighbors(mine, peer, asked(QUERIES))


@pytest.mark.parametrize(
    ("data", "metric"),
    [
        ((X[:30] * 10 + 128).astype(np.uint8), lambda a, b: abs(a - b).sum()),
        (X[:30] > 0, lambda a, b: abs(a - b).sum()),
        ((X[:30] * 1e17).astype(np.int64) + 1, "euclidean"),
    ],
)
def test_whole_numbers_are_measured_as_floats(data, metric):
    with interpreted():
        mine, peer = (each.NearestNeighbors(metric=metric).fit(data) for each in (ours, theirs))
        assert_same_neighbors(mine, peer, data[:3])


def test_a_row_of_zeros_has_the_peers_cosine_distance():
    model = ours.NearestNeighbors(n_neighbors=1, metric="cosine")
    assert model.fit(X).kneighbors(np.zeros((1, 3)))[0] == 1
    assert model.fit(np.zeros((1, 3))).kneighbors(X[:1])[0] == 1


def one_minus_cosine(a, b):
    return 1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_a_function_that_rounds_below_zero_gives_the_peers_answer():
    assert min(one_minus_cosine(row, row) for row in X[:30]) < 0
    mine, peer = (each.NearestNeighbors(metric=one_minus_cosine) for each in (ours, theirs))
    mine.fit(X[:30]), peer.set_params(algorithm="brute").fit(X[:30])
    assert_same_neighbors(mine, peer, X[:30])
    graphs = (model.radius_neighbors_graph(X[:30], 0.1).toarray() for model in (mine, peer))
    assert_array_equal(*graphs)


@pytest.mark.parametrize("constant", ["site", "query"])
def test_a_constant_row_has_the_peers_correlation_distance(constant):
    data, queries = X[:30].copy(), QUERIES.copy()
    (data if constant == "site" else queries)[3] = 2
    mine, peer = (each.NearestNeighbors(metric="correlation").fit(data) for each in (ours, theirs))
    with interpreted():
        assert_same_neighbors(mine, peer, queries)


@pytest.mark.parametrize("fitted", [theirs.KDTree, theirs.BallTree, theirs.NearestNeighbors().fit])
def test_a_tree_or_an_estimator_can_stand_for_the_rows(fitted):
    mine, peer = (each.NearestNeighbors().fit(fitted(X)) for each in (ours, theirs))
    assert_array_equal(mine.kneighbors(QUERIES), peer.kneighbors(QUERIES))


def test_our_own_metrics_are_accepted():
    model = ours.KNeighborsRegressor(1, metric=ns.metrics.euclidean(box=10))
    with interpreted():
        assert model.fit([[0.5], [7]], [1, 2]).predict([[9.5]]) == 1


def test_the_classifier_searches_exactly_where_the_peer_rounds():
    data = np.c_[1.7e9 + np.arange(60.0), np.random.default_rng(0).random((60, 15))]
    model = ours.KNeighborsClassifier(1).fit(data, np.arange(60) % 7)
    assert_array_equal(model.predict(data), np.arange(60) % 7)
    assert_array_equal(model.predict_proba(data).argmax(axis=1), np.arange(60) % 7)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_predictions_are_the_peers(name, weights):
    frame = pd.DataFrame(X, columns=list("abc"))
    mine, peer = (getattr(each, name)(4, weights=weights).fit(frame, Y) for each in (ours, theirs))
    assert_allclose(mine.predict(frame + 0.5), peer.predict(frame + 0.5))
    assert mine.get_params() == peer.get_params() | {"recall": None}


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_graphs_are_the_peers(name, mode):
    mine, peer = (getattr(each, name)(mode=mode).fit_transform(X) for each in (ours, theirs))
    assert (type(mine), mine.nnz) == (type(peer), peer.nnz)
    assert_allclose(mine.toarray(), peer.toarray())


def test_radius_neighbors_are_the_peers():
    mine, peer = (
        each.NearestNeighbors().fit(X).radius_neighbors(sort_results=True)
        for each in (ours, theirs)
    )
    assert [row.tolist() for row in mine[1]] == [row.tolist() for row in peer[1]]
    assert_allclose(np.concatenate(mine[0]), np.concatenate(peer[0]))


@pytest.mark.filterwarnings("error")
def test_graphs_feed_dbscan_isomap_and_tsne():
    near = ours.RadiusNeighborsTransformer(radius=1)
    labels = make_pipeline(near, DBSCAN(1, metric="precomputed")).fit_predict(X)
    assert_array_equal(labels, DBSCAN(1).fit_predict(X))
    graph = ours.KNeighborsTransformer(n_neighbors=50)
    flat = make_pipeline(graph, Isomap(n_neighbors=50, metric="precomputed")).fit_transform(X)
    assert_allclose(abs(flat), abs(Isomap(n_neighbors=50).fit_transform(X)), atol=1e-6)
    tsne = TSNE(perplexity=10, metric="precomputed", init="random", random_state=0, max_iter=400)
    assert trustworthiness(X, make_pipeline(graph, tsne).fit_transform(X)) > 0.9


def test_grid_search_agrees_with_the_peer():
    grid = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}
    mine, peer = (
        GridSearchCV(each.KNeighborsClassifier(), grid).fit(X, Y) for each in (ours, theirs)
    )
    assert_allclose(mine.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"])


def test_learned_weights_rescue_a_classifier_from_noise():
    data = np.random.default_rng(0).normal(size=(240, 3)) * [1, 100, 100]
    plain = ours.KNeighborsClassifier()
    weighted = make_pipeline(ours.FeatureWeighter(), plain)
    assert cross_val_score(plain, data, data[:, 0] > 0, cv=3).mean() < 0.65
    assert cross_val_score(weighted, data, data[:, 0] > 0, cv=3).mean() > 0.95


def test_recall_is_a_parameter_like_any_other():
    model = clone(ours.KNeighborsClassifier(3, recall=0.9)).fit(X, Y)
    assert model.index_.recall_target == 0.9 and "recall=0.9" in repr(model)
    assert model.set_params(recall=None).fit(X, Y).index_.recall_target is None
    with pytest.raises(ValueError, match="recall must be"):
        ours.NearestNeighbors(recall=95).fit(X)


@pytest.mark.parametrize("options", [{}, {"metric": "table"}, {"metric": ns.tables.metric()}])
def test_a_mixed_frame_is_searched_under_the_table_metric(options):
    frame = pd.DataFrame({"a": X[:, 0] * 1e6, "b": X[:, 1], "kind": np.array(list("pqr"))[Y]})
    frame.loc[3, "b"] = np.nan
    train, test = frame[:100], frame[100:]
    distances, indices = ns.Index(train).knn(test, k=5)
    assert_array_equal(ours.NearestNeighbors(**options).fit(train).kneighbors(test)[0], distances)
    regressor = ours.KNeighborsRegressor(**options).fit(train, X[:100, 2])
    assert_allclose(regressor.predict(test), X[indices, 2].mean(axis=1))
    assert list(regressor.feature_names_in_) == ["a", "b", "kind"]
    assert cross_val_score(ours.KNeighborsClassifier(**options), frame, Y).min() > 0.95
    graph = ours.RadiusNeighborsTransformer(radius=0.5, **options).fit(train).transform(test)
    assert graph.nnz == ns.Index(train).count(test, 0.5).sum()
    with pytest.raises(ValueError, match="only 100 items"):
        regressor.kneighbors(test, 101)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_frame_with_text_and_dates_is_a_table_in_every_library(library):
    kinds, days = pd.Categorical(np.array(list("pqr"))[Y]), pd.date_range("2024", periods=len(Y))
    frame = library(pd.DataFrame({"a": X[:, 0], "kind": kinds, "day": days}))
    found = ours.NearestNeighbors().fit(frame).kneighbors()
    assert_array_equal(found, tuple(ns.Index(frame).knn(k=5)))


@pytest.mark.parametrize("metric", ["minkowski", "table", "hamming"])
def test_a_dict_of_columns_is_refused(metric):
    columns = {"a": X[:, 0], "b": X[:, 1]}
    model = ours.KNeighborsClassifier(metric=metric).fit(pd.DataFrame(columns), Y)
    fits = (functools.partial(step.fit, y=Y) for step in (clone(model), ours.FeatureWeighter()))
    for call in (*fits, model.kneighbors, model.predict, model.predict_proba):
        with pytest.raises(TypeError, match="dict of columns"):
            call(columns)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(("last", "numbers"), [(None, True), ("2", True), ("two", False)])
def test_a_frame_is_told_from_a_table_without_a_copy(library, last, numbers):
    frame = pd.DataFrame(np.ones((50_000, 20), np.float32)).rename(columns=str)
    frame = library(frame.assign(code=["1"] * 49_999 + [last]) if last else frame)
    tracemalloc.start()
    found, peak = _holds_numbers(frame), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == numbers
    assert peak < 50_000 * 20 * 8 / 2


def test_labeled_weights_go_by_name_in_our_metrics_and_by_position_in_theirs():
    frame, weights = pd.DataFrame(X, columns=[*"abc"]), pd.Series({"c": 9.0, "a": 1, "b": 2})
    for options, w in [
        ({"metric": ns.metrics.euclidean(weights)}, [1, 2, 9]),
        ({"metric_params": {"w": weights}}, [9, 1, 2]),
    ]:
        peer = theirs.NearestNeighbors(metric_params={"w": np.array(w, float)}).fit(frame)
        assert_same_neighbors(ours.NearestNeighbors(**options).fit(frame), peer, frame[:9])
