"""The default distance of a table, against its definition written out with pandas."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import check_index
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace.space import Space
from nearspace.tables import metric


def by_definition(queries, sites, scale="standard", weights=()):
    total, mismatch = 0.0, 1.0 if scale == "range" else 2.0
    for name in ("km", "spend", "joined"):
        a, b = (frame[name] for frame in (queries, sites))
        if name == "joined":
            a, b = ((column - pd.Timestamp(0)).dt.days for column in (a, b))
        quartiles = (b.quantile(0.75) - b.quantile(0.25)) / 1.3489795003921634
        spread = {"standard": b.std(ddof=0), "robust": quartiles, "range": b.max() - b.min()}[scale]
        center = b.median() if scale == "robust" else b.mean()
        gaps = np.subtract.outer(a.fillna(center).to_numpy(), b.fillna(center).to_numpy())
        lone = np.not_equal.outer(a.isna().to_numpy(), b.isna().to_numpy())
        total += dict(weights).get(name, 1) * ((gaps / spread) ** 2 + mismatch * lone)
    for name in ("plan", "member"):
        a, b = (frame[name].astype(object).fillna("").to_numpy() for frame in (queries, sites))
        total += dict(weights).get(name, 1) * mismatch * np.not_equal.outer(a, b)
    return np.sqrt(total)


@pytest.fixture
def strangers(customers):
    """Queries with a category and blanks that the sites never had."""
    frame = customers(12, seed=1)
    frame.loc[0, "plan"], frame.loc[3, "km"], frame.loc[4, "joined"] = "gold", np.nan, pd.NaT
    return frame


@pytest.mark.parametrize("scale", ["standard", "robust", "range"])
def test_the_distance_is_its_definition(customers, strangers, scale):
    weights = {"km": 4, "plan": 0.25}
    found = ns.pairwise(strangers, customers(), metric(scale=scale, weights=weights))
    assert_allclose(found, by_definition(strangers, customers(), scale, weights), rtol=1e-12)


@pytest.mark.parametrize("method", ["scan", "kdtree", "filter"])
def test_every_method_agrees_with_a_scan(customers, strangers, method, plain_python):
    sites = customers(36)
    check_index(ns.Index(sites, method=method), sites, strangers)


def test_the_compiled_filter_agrees_with_a_scan_where_categories_share_axes(customers):
    sites, queries = customers(3000), customers(50, seed=1)
    for frame in (sites, queries):
        frame["plan"] = np.random.default_rng(len(frame)).integers(0, 90, len(frame)).astype(str)
    index = ns.Index(sites, metric(categories="plan"), method="filter")
    order = np.argsort(ns.pairwise(queries, sites, index.metric), axis=1, kind="stable")
    assert_array_equal(index.knn(queries, k=5).indices, order[:, :5])


def test_coordinates_are_exact_for_the_data_and_a_lower_bound_for_strangers(customers, strangers):
    space = Space.of(customers())
    sites, queries = (space.metric.coordinates(x) for x in (space.points, space.read(strangers)))
    assert_allclose(cdist(sites, sites), space.matrix(space.points), atol=1e-12)
    assert (cdist(queries, sites) <= space.matrix(space.read(strangers)) + 1e-12).all()


def test_the_triangle_inequality_holds_with_blanks_and_unseen_categories(customers, strangers):
    everyone = pd.concat([customers(), strangers])
    d = ns.pairwise(everyone, None, metric().fit(customers()))
    assert (d[:, None, :] <= d[:, :, None] + d[None] + 1e-12).all()
    assert_array_equal(d, d.T)


@pytest.mark.parametrize("factor", [1e-200, 1e-3, 1e200])
def test_a_change_of_unit_changes_nothing(customers, factor):
    other = customers().assign(spend=lambda frame: frame.spend * factor)
    assert_allclose(ns.pairwise(other), ns.pairwise(customers()), rtol=1e-12)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_unscaled_extremes_keep_their_distance(size):
    table = {"a": [0, 3 * size], "b": [0, 4 * size]}
    assert ns.pairwise(table, None, metric(scale="none"))[0, 1] == pytest.approx(5 * size, abs=0)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda x: pl.from_pandas(x).lazy()])
def test_every_library_gives_the_same_distances(customers, convert):
    assert_array_equal(ns.pairwise(convert(customers())), ns.pairwise(customers()))


def test_queries_match_by_name_and_teach_nothing(customers, strangers):
    expected = ns.pairwise(strangers, customers())
    shuffled = strangers.drop(columns="customer_id").iloc[:, ::-1].assign(extra=1)
    assert_array_equal(ns.pairwise(shuffled.rename(columns=str.upper), customers()), expected)
    for lone in (strangers.iloc[5], strangers.iloc[5].to_dict(), strangers[5:6]):
        assert_array_equal(ns.pairwise(lone, customers()), expected[5:6])
    with pytest.raises(ValueError, match="no column 'km'"):
        ns.pairwise(strangers.drop(columns="km"), customers())


def test_distance_takes_two_rows_and_a_fitted_metric(customers):
    frame, table = customers(), ns.tables.as_table(customers())
    fitted, expected = metric().fit(frame), ns.pairwise(frame)[0, 1]
    assert ns.distance(frame.iloc[0], frame.iloc[1], fitted) == expected
    assert ns.distance(table[0], table[1], fitted) == expected


def test_a_lone_query_is_spelled_like_the_data():
    sites = {
        "day": ["31/01/2024", "01/02/2024"],
        "sum": ["1.234,5", "1234"],
        "size": ["1.50", "XL"],
    }
    query = {"day": "01/02/2024", "sum": "1.234", "size": "1.50"}
    assert ns.pairwise(query, sites)[0, 1] == 2**0.5


def test_mostly_blank_rows_are_no_full_rows_nearest():
    values = np.random.default_rng(0).normal(size=(300, 8))
    values[:10, 1:] = np.nan
    distances = ns.pairwise(pd.DataFrame(values)) + np.diag(np.full(300, np.inf))
    assert (distances[10:].argmin(axis=1) >= 10).all()


def test_added_rows_are_measured_like_queries(customers, strangers, plain_python):
    index = ns.Index(customers(), method="scan")
    index.add(strangers)
    check_index(index, pd.concat([customers(), strangers]), strangers, own=False)


def test_a_saved_index_keeps_its_decisions(customers, strangers, tmp_path, plain_python):
    index = ns.Index(customers(), metric(missing=-1, weights={"km": 2}), method="scan")
    index.save(tmp_path / "index")
    loaded = ns.load(tmp_path / "index")
    assert str(loaded.metric) == str(index.metric)
    assert_array_equal(loaded.knn(strangers).distances, index.knn(strangers).distances)


def test_a_place_has_no_edge_at_the_date_line():
    table = {"north": [0, 0, 0], "east": [179.5, -179.5, 170], "kind": ["a", "a", "b"]}
    distances = ns.pairwise(table, None, metric(place=["north", "east"], units={"north": 100}))
    assert distances[0, 1] == pytest.approx(1.112, abs=1e-3)


def test_text_is_compared_by_spelling():
    table = {"name": ["Harbor Street", "harbour street", "Mill Lane", ""], "n": [1, 1, 1, 2]}
    distances = ns.pairwise(table, None, metric(text="name"))
    exact = ns.pairwise(table["name"], None, "tfidf")
    assert distances[0, :3] ** 2 / 2 == pytest.approx(exact[0, :3], abs=0.1)
    assert 0 < distances[0, 1] < 1.2 < distances[0, 2] < distances[0, 3]
