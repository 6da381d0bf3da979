"""What is decided about each column, and how the user overrides it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace.tables import metric

pytestmark = pytest.mark.usefixtures("plain_python")

NUMBERS = np.random.default_rng(0).normal(size=(12, 3)) * [1, 10, 1000]


def roles(data, **choices):
    return {feature.name: feature.role for feature in metric(**choices).fit(data).schema.features}


def test_every_decision_is_logged_and_printed(customers, caplog):
    text = str(ns.Index(customers(), method="scan").metric)
    assert text in caplog.text
    assert "left out (an id): customer_id" in text
    assert "left out (constant): country" in text
    assert "categories, matched: plan (2 blank), member" in text
    assert "4 blank" in text


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("OrderID", [7, 7, 9] * 4, None),
        ("ref", [f"A-{i}" for i in [*range(11), 0]], None),
        ("Unnamed: 0", range(12), None),
        ("day", range(12), "number"),
        ("paid", np.arange(12) * 3, "number"),
        ("total", [" ", *(f"{i}.5" for i in range(11))], "number"),
        ("zip_code", [10115, 80331] * 6, "category"),
        ("branch", ["007", "012"] * 6, "category"),
        ("grade", pd.Categorical([1, 2, 9] * 4), "category"),
        ("children", ["0", "1", "3+"] * 4, "category"),
        ("opens", ["08:30", "9:15"] * 6, "time"),
        ("vector", [[1.0, 2.0], [0.0, 5.0]] * 6, "vector"),
    ],
)
def test_what_a_column_is(name, cells, role):
    frame = pd.DataFrame({name: cells, "other": NUMBERS[:, 0]})
    assert roles(frame).get(name) == role


def test_each_decision_can_be_overridden(customers):
    chosen = roles(customers(), columns=["customer_id", "km"], categories="km")
    assert chosen == {"customer_id": "category", "km": "category"}
    assert roles(customers(), numbers="customer_id")["customer_id"] == "number"
    assert set(roles(customers(), ignore=["km", "spend"], weights={"plan": 0})) == {
        "member",
        "joined",
    }


def test_a_likely_missing_code_is_pointed_out_and_can_be_declared():
    coded = pd.DataFrame(np.abs(NUMBERS)).mask(-0.3 * NUMBERS.std(axis=0) > NUMBERS, -200)
    assert "-200 looks like a code" in str(metric().fit(coded))
    assert "looks like" not in str(metric().fit(pd.DataFrame(NUMBERS)))
    declared = ns.pairwise(coded, coded, metric(missing=-200))
    assert_array_equal(declared, ns.pairwise(coded.replace(-200, np.nan)))


def test_coordinates_stay_raw_unless_scaling_is_asked_for():
    cloud = pd.DataFrame(NUMBERS, columns=["X", "Y", "Z"]).assign(id=range(12))
    scaled = NUMBERS / NUMBERS.std(axis=0)
    assert_allclose(ns.pairwise(cloud), cdist(NUMBERS, NUMBERS))
    for data, query in ((cloud, NUMBERS[0]), (NUMBERS, NUMBERS[0].tolist())):
        found = ns.Index(data, method="scan", scale="standard").knn(query, k=12)
        assert_allclose(found.distances[0], np.sort(cdist(scaled[:1], scaled)[0]))


def test_a_table_of_places_is_measured_in_kilometers():
    cities = {"name": ["London", "Paris"], "lon": [-0.1278, 2.3522], "lat": [51.5074, 48.8566]}
    assert round(ns.pairwise(cities)[0, 1]) == 344
    assert round(ns.pairwise(cities | {"people": [9, 2]}, None, "great_circle")[0, 1]) == 344


@pytest.mark.parametrize("name", ["euclidean", "cityblock", "cosine", "chebyshev"])
def test_an_explicit_metric_is_obeyed(name):
    values = np.c_[NUMBERS, np.ones(12)]
    frame = pd.DataFrame(values, columns=list("abcd")).assign(id=range(12))
    found = ns.pairwise(frame.iloc[:3, ::-1], frame, name)
    assert_allclose(found, cdist(values[:3], values, name), atol=1e-12)


def test_manhattan_on_ranges_is_gowers_sum():
    table = {"age": [20, 30, 60], "plan": ["a", "b", "a"]}
    gower = metric("manhattan", scale="range", weights={"age": 2})
    assert_allclose(ns.pairwise({"age": 20, "plan": "new"}, table, gower), [[1, 1.5, 3]])


def test_metrics_of_other_kinds_get_rows_in_their_form():
    flags = pd.DataFrame({"a": [True, True], "b": [True, False], "c": [False, False]})
    words = pd.DataFrame({"id": [1, 2], "word": ["kitten", "sitting"]})
    mixed = {"size": [1.5, 4.0], "plan": ["a", "b"], "same": ["x", "x"]}
    assert ns.pairwise(flags, None, "jaccard")[0, 1] == 0.5
    assert ns.pairwise(words)[0, 1] == 3
    assert ns.pairwise(words, None, "indel")[0, 1] == 5
    assert ns.pairwise(mixed, None, "hamming")[0, 1] == 2
    assert ns.pairwise(mixed, None, lambda a, b: abs(a["size"] - b["size"]))[0, 1] == 2.5


def test_a_table_metric_can_be_transformed(customers):
    root = ns.metrics.snowflake(metric(), 0.5)
    assert_allclose(ns.pairwise(customers(), None, root) ** 2, ns.pairwise(customers()))


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"ignore": "kms"}, "did you mean 'km'"),
        ({"scale": "zscore"}, "scale must be one of"),
        ({"weights": {"km": -1}}, "weight of 'km'"),
        ({"units": {"km": 0}}, "unit of 'km'"),
        ({"units": {"plan": 1}}, "no unit"),
        ({"numbers": "plan"}, "row 0 of column 'plan'"),
        ({"numbers": "km", "text": "km"}, "cannot be both"),
        ({"columns": "country"}, "no column is left"),
        ({"place": "km"}, "two columns"),
        ({"place": ["spend", "km"]}, "a latitude lies between"),
    ],
)
def test_a_bad_choice_is_refused_with_its_cause(customers, choices, message):
    with pytest.raises(ValueError, match=message):
        ns.Index(customers(), metric(**choices))


def test_bad_values_are_named_by_row_and_column(customers):
    with pytest.raises(ValueError, match="row 1 of column 'a' is infinite"):
        ns.Index({"a": [1, np.inf, 2]})
    with pytest.raises(ValueError, match="row 0 of column 'km': 'far'"):
        ns.pairwise(customers(1).assign(km="far"), customers())
    with pytest.raises(ValueError, match="no rows"):
        ns.Index(customers()[:0])
    with pytest.raises(ValueError, match="not for text data"):
        ns.Index(["a", "b"], scale="range")


def test_two_mixed_rows_need_the_metric_of_their_table():
    a, b = {"km": 0, "plan": "basic"}, {"km": 0, "plan": "plus"}
    with pytest.raises(ValueError, match="how to weigh column 'plan'"):
        ns.distance(a, b)
    index = ns.Index([a, b, {"km": 2, "plan": "plus"}])
    assert ns.distance(a, b, index.metric) == index.knn(a, k=2).distances[0, 1] > 0
    assert ns.distance({"x": 0, "y": 0}, {"y": 4, "x": 3}) == 5
    assert ns.distance({"x": [0], "y": [0]}, {"y": [4], "x": [3]}, "manhattan") == 7
    assert ns.distance({"x": 0, "y": 0}, {"y": 4, "x": 3}, "manhattan") == 7


@pytest.mark.parametrize("copies", [1, 3])
def test_a_lone_row_is_measured_in_its_own_units(copies):
    row = {"id": "C1", "km": 2.0, "plan": "plus", "joined": "2024-03-01", "note": None}
    index = ns.Index([row] * copies)
    other = row | {"id": "C2", "km": 4.0, "plan": "basic", "joined": "2024-03-03"}
    assert index.knn([row, other], k=1).distances.ravel().tolist() == [0, 3]
    assert "no spread to scale by" in str(index.metric)


@pytest.mark.parametrize("labels", [None, list("abcdefghijkl"), range(100, 112)])
def test_a_table_of_distances_is_taken_as_it_is(labels):
    matrix = np.abs(np.arange(12.0)[:, None] - np.arange(12))  # its first column counts the rows
    frame = pd.DataFrame(matrix, columns=["first", "id", "zip", "lat", "lon", *"fghijkl"])
    if labels is not None:
        frame.insert(0, "name", labels)
    index, plain = ns.Index(frame, "precomputed"), ns.Index(matrix, "precomputed")
    assert_array_equal(tuple(index.knn(k=3)), tuple(plain.knn(k=3)))
    for queries in ([4, 7], matrix[[4, 7]], frame.iloc[[4, 7], ::-1]):
        assert_array_equal(tuple(index.knn(queries, k=3)), tuple(plain.knn([4, 7], k=3)))
    with pytest.raises(ValueError, match="is square, but this has 5 rows"):
        ns.Index(frame[:5], "precomputed")
    with pytest.raises(ValueError, match="cannot be scaled"):
        ns.Index(frame, "precomputed", scale="range")


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_a_series_of_uneven_rows_names_the_row(kind):
    with pytest.raises(ValueError, match="row 1 has 3 values but row 0 has 2"):
        ns.Index(pd.Series([kind([1, 2]), kind([1, 2, 3])]))


def test_a_series_is_scaled_as_a_column_whatever_its_index():
    series = pd.Series(NUMBERS[:, 0], list("abcdefghijkl"))
    found, plain = (ns.Index(x, scale="range").knn(k=2) for x in (series, NUMBERS[:, 0]))
    assert_array_equal(tuple(found), tuple(plain))


@pytest.mark.parametrize(
    "read",
    [lambda x: ns.Index(x, "precomputed"), ns.metrics.precomputed, ns.metrics.shortest_path],
)
def test_a_matrix_with_rows_and_columns_in_two_orders_is_refused(read):
    matrix = cdist(NUMBERS[:3], NUMBERS[:3])
    frame = pd.DataFrame(matrix, list("cab"), list("cab")).sort_index()
    with pytest.raises(ValueError, match="in different orders"):
        read(frame)
    read(frame[frame.index])
    read(pd.DataFrame(matrix, [2, 0, 1]))  # these columns are only numbered


@pytest.mark.parametrize(
    "cells", [["oak lamp", "wool rug", "brass clock"], [1.5, 7.0, 4.0], np.eye(3).tolist()]
)
def test_a_series_is_a_batch_of_queries_to_one_column(cells):
    index = ns.Index({"item_id": [7, 8, 9], "the item": cells}, method="scan")
    for labels, name in ("abc", None), ("aab", "other"), (["a", "item_id", "b"], "the item"):
        batch = pd.Series(cells, list(labels), name=name)
        assert index.knn(batch, k=1).indices.tolist() == [[0], [1], [2]]
    row = pd.Series({"note": "new", "The_Item": cells[1]})
    assert index.knn(row, k=1).indices.tolist() == [[1]]


def test_a_series_of_text_and_numbers_is_a_row_under_any_names():
    index = ns.Index({"company": ["Harbor Mills", "North Dairy"]}, method="scan")
    row = pd.Series({"staff": 8, "vendor": "North Dairy Ltd"})
    assert index.knn(row, k=1).indices.tolist() == [[1]]
