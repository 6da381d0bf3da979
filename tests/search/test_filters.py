"""Every filter gives what a scan over the allowed items gives."""

import copy
import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from filtered import check, check_own, tags_for
from kept_files import METHOD_DATA, part

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.index.container import Reader
from nearspace.search import subsets

GRID = np.random.default_rng(0).integers(12, size=(306, 2)).astype(float)
SHOPS = pd.DataFrame(
    {
        "x": [0.0, 1, 3, 7, 8, 12],
        "chain": ["a", "a", "b", "b", "c", "a"],
        "floor": [1, 2, 1, 2, 1, 2],
    }
)


@pytest.fixture
def uncompiled():
    with interpreted():
        yield


@pytest.fixture(params=["together", "apart"])
def planning(request, monkeypatch, uncompiled):
    """Small data takes the paths of large data if calls and builds cost next to nothing."""
    if request.param == "apart":
        monkeypatch.setattr(subsets, "_CALL_NANOSECONDS", 0)
        monkeypatch.setattr(subsets, "_SCANS_A_BUILD", 8)


@pytest.mark.parametrize("method", sorted(set(METHOD_DATA) - {"graph"}))
def test_every_method_finds_the_allowed_items(method, planning):
    items, options = METHOD_DATA[method]
    sites, queries = part(items, slice(71)), part(items, slice(71, 75))
    index = ns.Index(sites, **options, method=method, threads=1, tags=(tags := tags_for(71)))
    check(index, queries, ns.pairwise(queries, sites, index.metric), tags, tags_for(4, 1))


def test_a_python_function(planning):
    index = ns.Index(GRID[:40], lambda a, b: abs(a - b).sum(), tags=(tags := tags_for(40)))
    check(index, GRID[-3:], ns.pairwise(GRID[-3:], GRID[:40], "l1"), tags, tags_for(3, 1))


def test_own_neighbors_and_pairs(planning):
    index = ns.Index(GRID[:45], method="kdtree", threads=1, tags=(tags := tags_for(45)))
    index.remove([0, 7])
    check_own(index, ns.pairwise(GRID[:45]), tags, index.ids)


def test_copies_of_one_item_keep_their_own_tags(planning):
    rows = GRID[:300] // 4
    index = ns.Index(rows, method="kdtree", threads=1, tags=(tags := tags_for(300)))
    assert index._snapshot.segments[0].id_map.has_duplicates()
    check(index, GRID[-3:], ns.pairwise(GRID[-3:], rows), tags, tags_for(3, 1), k=70)


def test_a_changed_index_its_earlier_copy_and_its_file(planning, tmp_path):
    tags, theirs, queries = tags_for(200), tags_for(3, 1), GRID[-3:]
    index = ns.Index(GRID[:150], method="kdtree", threads=1, tags=part(tags, slice(150)))
    for rows in slice(150, 190), slice(190, 200):
        index.add(GRID[rows], tags=part(tags, rows))
    whole = ns.pairwise(queries, GRID[:200])
    earlier, gone = copy.copy(index), np.argsort(whole[0])[:20]
    fewer = np.where(np.isin(np.arange(200), gone), np.inf, whole)
    check(index, queries, whole, tags, theirs, slice(4))  # these subsets outlive the removal
    index.remove(gone)
    check(index, queries, fewer, tags, theirs)
    check(earlier, queries, whole, tags, theirs)
    index.save(tmp_path / "a.nsi")
    for again in ns.load(tmp_path / "a.nsi"), pickle.loads(pickle.dumps(index)):
        check(again, queries, fewer, tags, theirs, slice(-2, None))


def test_a_memory_budget(planning, tmp_path):
    tags = tags_for(45)
    index = ns.Index(GRID[:35], threads=1, tags=part(tags, slice(35)))
    index.add(GRID[35:45], tags=part(tags, slice(35, None)))
    index.remove(3)
    index.save(tmp_path / "a.nsi")
    paged, matrix = ns.load(tmp_path / "a.nsi", memory="64MB"), ns.pairwise(GRID[-3:], GRID[:45])
    matrix[:, 3] = np.inf
    check(paged, GRID[-3:], matrix, tags, tags_for(3, 1))
    check_own(paged, ns.pairwise(GRID[:45]), tags, index.ids, slice(-3, None))


def test_one_query_a_call_while_subsets_get_structures_and_items_go(planning):
    tags = tags_for(300)
    index = ns.Index(GRID[:300], method="kdtree", tags=tags)
    matrix = ns.pairwise(GRID[-6:], GRID[:300])
    for row, query in enumerate(GRID[-6:]):
        check(
            index, query, matrix[[row]], tags, part(tags_for(6, 1), [row]), slice(row % 2, None, 2)
        )
        index.remove(nearest := matrix[row].argmin())
        matrix[:, nearest] = np.inf


def test_a_mask_that_is_changed_in_place_is_a_new_filter(uncompiled):
    index, mask = ns.Index([[0.0], [1], [2]], method="kdtree"), np.array([True, False, True])
    assert index.knn([0.9], k=1, among=mask).indices.item() == 0
    mask[1] = True
    assert index.knn([0.9], k=1, among=mask).indices.item() == 1


def test_compiled():
    rows = np.random.default_rng(2).random((4300, 40), np.float32)
    sites, queries, tags = rows[:4000], rows[4000:], tags_for(4000)
    index, matrix = ns.Index(sites, method="filter", tags=tags), ns.pairwise(queries, sites)
    check(index, queries, matrix, tags, tags_for(300, 1), slice(0, 7), radii=False)


def test_a_mask_far_from_the_queries_soon_gets_a_structure():
    rows = np.random.default_rng(2).random((20_000, 3), np.float32)
    index, right = ns.Index(rows), rows[:, 0] > 0.5
    assert index.knn(rows[~right], k=1, among=right).evaluations.mean() < 50


def test_columns_as_tags_are_not_compared_and_follow_the_rows(uncompiled):
    index = ns.Index(SHOPS, tags=["chain", "floor"])
    assert index.metric.schema.used == ("x",)
    assert index.knn(k=1, different="chain").indices.ravel().tolist() == [2, 2, 1, 4, 3, 4]
    index.add({"x": 7.5, "chain": "d", "floor": 1})
    found = index.knn(SHOPS.assign(chain="d", floor=[1, 2] * 3), k=1, same=["chain", "floor"])
    assert found.indices.ravel().tolist() == [6, -1] * 3


def test_a_compared_column_is_a_tag_too_and_adds_nothing_to_the_file(uncompiled, tmp_path):
    ns.Index(SHOPS).save(tmp_path / "a.nsi")
    assert Reader(tmp_path / "a.nsi").stamp[8] == 1
    index = ns.load(tmp_path / "a.nsi")
    assert index.knn(k=1, same="chain").indices.ravel().tolist() == [1, 0, 3, 2, -1, 1]
    assert index.count(SHOPS, np.inf, same="floor").tolist() == [3] * 6
    index.add({"x": 2, "chain": "new", "floor": 2})
    for value, count in ("a", 3), ("new", 1), ("other", 0):
        assert index.count(SHOPS[:1], np.inf, same={"chain": value}).tolist() == [count]


@pytest.mark.parametrize(
    ("values", "asked"),
    [
        (np.array([7, 8]), "7"),
        (np.array([7.0, np.nan]), np.int8(7)),
        ([None, "a"], np.nan),
        (pd.Series([2**62 + 1, None], dtype="Int64"), 2**62 + 1),
        (pd.Series(pd.to_datetime(["2024-01-01", None])), dt.date(2024, 1, 1)),
        (pa.array([2**62 + 1, None]), 2**62 + 1),
        (pa.chunked_array([["a", None]]).dictionary_encode(), "a"),
        (np.array([True, False]), True),
        (np.array([0.125, 0.1], np.float32), "0.125"),
        (pd.Series([0.1, 0.2], dtype="float32"), np.float32(0.1)),
        (np.array([0.1, 0.2], np.float32), 0.1),
        (pd.Series([0.1, 0.2], dtype="float32"), "0.1"),
        (np.array([0.1000001, 0.1]), 0.1000001),
        (pd.array([2**62 + 1, None], "Int64"), 2**62 + 1),
        (["a ", "a"], "a "),
    ],
)
def test_values_match_whatever_holds_them(values, asked, uncompiled):
    found = ns.Index([[0], [1]], tags={"t": values}).knn([1], k=2, same={"t": asked})
    assert found.indices.tolist() == [[0, -1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"among": [True, False]}, "2 flags, but there are 3 ids"),
        ({"among": [3]}, "the id 3"),
        ({"among": [-1]}, "the id -1"),
        ({"among": ["a"]}, "ids_of"),
        ({"same": {"tenat": 1}}, "no tag 'tenat': the tags are tenant"),
        ({"same": "tenant"}, "the queries have no column 'tenant'"),
        ({"different": {"tenant": [1, 2, 3]}}, "3 tag values for 2 queries"),
        ({"different": {"tenant": [{1}, {2}]}}, "not a collection"),
    ],
)
def test_a_bad_filter_is_named(arguments, message, uncompiled):
    index = ns.Index([0, 1, 5], tags={"tenant": [1, 1, 2]})
    with pytest.raises((ValueError, TypeError), match=message):
        index.knn([0, 1], k=1, **arguments)
