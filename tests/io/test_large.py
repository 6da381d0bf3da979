import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracle import check_index

import nearspace as ns
from nearspace.index import pieces
from nearspace.io import rows_in
from nearspace.limits import memory_budget

POINTS = np.random.default_rng(0).integers(0, 9, (400, 3)).astype(float)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Where to build, with segments of about 100 items."""
    monkeypatch.setattr(pieces, "_BOOKKEEPING", 300_000)
    return tmp_path / "large.nsi"


def test_every_query_answers_as_a_scan_before_and_after_changes(path):
    index = ns.build(POINTS[:250], path, memory="32MB")
    assert len(index._snapshot.segments) == 3
    check_index(index, POINTS[:250], POINTS[:9] + 0.5)
    index.add(POINTS[250:])
    index.remove(np.arange(0, 400, 3))
    index.save(path)
    index, kept = ns.load(path), np.flatnonzero(np.arange(400) % 3)
    assert max(len(segment.id_map.ids) for segment in index._snapshot.segments) <= 106
    check_index(index, POINTS[kept], POINTS[:9] + 0.5, ids=kept)
    whole = ns.Index(POINTS[kept])
    assert_array_equal(index.count_curves(radii=[2, 0]), whole.count_curves(radii=[2, 0]))
    assert_array_equal(index.knn(k=1).query_ids, kept)


def uphill(a, b):
    return abs(a - b) + (a <= b)


def test_a_function_with_no_axioms(path):
    heights = POINTS[:120, 0]
    check_index(ns.build(heights, path, uphill, memory="32MB"), heights, [0.5, 3.0])


def test_a_parquet_table_is_scaled_once_and_its_row_counter_is_left_out(path):
    frame = pd.DataFrame({"row": range(400), "km": np.arange(400.0) ** 2, "age": POINTS[:, 0]})
    frame["plan"] = np.where(POINTS[:, 1] > 4, "007", None)
    frame.loc[:50, "plan"] = "basic"
    frame.to_parquet(path.with_suffix(".parquet"), row_group_size=70)
    index = ns.build(path.with_suffix(".parquet"), path, memory="64MB")
    km, _, plan = index.metric.schema.features
    assert (km.name, plan.role) == ("km", "category")
    assert km.unit == pytest.approx(frame["km"].std(), rel=0.03)
    check_index(index, frame, frame[:9], own=False)


@pytest.mark.parametrize("row", [0, 170, 399])
def test_a_bad_row_is_named_and_no_file_is_left(path, row):
    with pytest.raises(ValueError, match=f"row {row}, column 0 is NaN"):
        ns.build(np.where(np.arange(400)[:, None] == row, np.nan, POINTS), path, memory="32MB")
    assert not list(path.parent.iterdir())


def test_it_is_pickled_as_its_file(path):
    index = ns.build(POINTS, path, memory="32MB")
    pickled = pickle.dumps(index)
    assert len(pickled) < 1000
    assert_array_equal(pickle.loads(pickled).knn(k=2).indices, ns.Index(POINTS).knn(k=2).indices)
    index.remove(0)
    index.save(path)
    with pytest.raises(ValueError, match="has changed"):
        pickle.loads(pickled)


def test_a_file_with_too_large_a_segment_is_refused_under_a_budget(path):
    ns.Index(np.random.default_rng(0).random((400_000, 3))).save(path)
    with pytest.raises(ValueError, match="over the budget of 32MB"):
        ns.load(path, memory="32MB")
    assert len(ns.load(path, memory="1GB")) == 400_000


def test_budgets_are_read_as_people_write_them():
    assert [memory_budget(x) for x in ("1.5 GB", "64MiB", "2g", 10**8)] == [15e8, 2**26, 2e9, 1e8]
    for wrong in ("lots", "-1GB", 512):
        with pytest.raises(ValueError, match="memory budget"):
            memory_budget(wrong)


def test_a_copy_of_a_mapped_array_is_built_and_a_masked_value_is_refused(path):
    np.save(path.with_suffix(".npy"), POINTS)
    copy = np.load(path.with_suffix(".npy"), mmap_mode="r").astype("f4")
    check_index(ns.build(copy, path, memory="32MB"), POINTS, POINTS[:9] + 0.5, own=False)
    masked = np.ma.array(POINTS)
    masked[170, 1] = np.ma.masked
    with pytest.raises(ValueError, match="row 170"):
        ns.build(masked, path, memory="32MB")


def test_pieces_of_a_parquet_file_in_any_order(path):
    """The file is read in batches of about 20,000 rows."""
    pd.DataFrame({"row": range(100_000)}).to_parquet(path, row_group_size=17_500)
    rows = rows_in(path, "parquet")
    for ends in [(0, 256), (0, 1), (1, 100), (100, 400), (390, 400), (5, 6), (300, 301)]:
        start, stop = 250 * np.array(ends)
        assert_array_equal(rows.piece(start, stop)["row"], np.arange(start, stop))
