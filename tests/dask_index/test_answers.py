"""On Dask's local scheduler, where every case is cheap."""

import functools

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from filtered import check, check_own, tags_for
from numpy.testing import assert_array_equal
from oracle import check_index

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.dask import Index
from nearspace.shards import Scheduler, ShardedIndex, building, cluster

RANDOM = np.random.default_rng(0)
LATTICE = RANDOM.integers(0, 9, (300, 3)).astype(float)
CLOUD = RANDOM.random((6000, 3))


class Computed:
    """A Dask index whose lazy answers are computed, as the oracle expects."""

    def __init__(self, index):
        self.index, self.metric = index, index.metric

    def __getattr__(self, name):
        def call(*args, **options):
            answer = getattr(self.index, name)(*args, **options)
            return answer.compute() if hasattr(answer, "compute") else answer

        return call


@pytest.fixture
def uncompiled():
    with dask.config.set(scheduler="synchronous"), interpreted():
        yield


@pytest.mark.parametrize("partition", ["cells", "given"])
def test_ties_fall_as_on_one_machine(partition, monkeypatch):
    monkeypatch.setattr(cluster, "_BATCH_BYTES", 500)
    index = Index(da.from_array(LATTICE, chunks=((100, 0, 3, 197), (2, 1))), partition=partition)
    assert (index.plan.method, len(index.shard_sizes), len(index)) == (partition, 3, 300)
    check_index(Computed(index), LATTICE, np.r_[LATTICE[:20] + 0.5, [[90, 0, 0]]])


@pytest.mark.parametrize(
    "metric", ["cosine", "sqeuclidean", ns.metrics.manhattan(box=9), "mahalanobis"], ids=str
)
def test_cells_prune_safely_in_other_metrics(uncompiled, metric):
    data = LATTICE[:50] + 1
    index = Index(da.from_array(data, chunks=(13, 3)), metric, partition="cells")
    check_index(Computed(index), data, data[:4] + 0.25)


@pytest.mark.parametrize("kind", [str, set])
def test_a_bag(uncompiled, kind):
    items = [kind(f"{number * 7919:x}") for number in range(40)]
    index = Index(db.from_sequence(items, npartitions=3), partition="cells")
    check_index(Computed(index), items, [kind("1eef"), kind("zz9")])


def uphill(a, b):
    return abs(a - b) + (a <= b)


def test_a_function_with_no_axioms_visits_every_shard(uncompiled):
    heights = LATTICE[:40, 0]
    index = Index(da.from_array(heights, chunks=15), uphill)
    assert "not declared to be a metric" in index.plan.reason
    check_index(Computed(index), heights, [0.5, 3.0])
    with pytest.raises(ValueError, match="cannot partition by cells"):
        Index(heights, uphill, shards=2, partition="cells")


def test_a_table_is_scaled_once_over_all_partitions(uncompiled, monkeypatch):
    monkeypatch.setattr(building, "_FEWEST_SAMPLED", 20)
    monkeypatch.setattr(building, "_SAMPLED_A_CELL", 0)
    frame = pd.DataFrame({"row": range(60), "km": np.arange(60.0) ** 2, "age": LATTICE[:60, 0]})
    frame["plan"] = ["basic"] * 40 + ["plus"] * 18 + [None, "rare"]
    index, whole = Index(dd.from_pandas(frame, npartitions=3)), ns.Index(frame)
    for ours, theirs in zip(index.knn(frame[::7], k=4), whole.knn(frame[::7], k=4), strict=True):
        assert_array_equal(ours, theirs)


def test_categories_that_differ_by_partition_stay_categories(uncompiled):
    frame = pd.DataFrame({"bin": ["10"] * 9 + ["20"] * 9 + ["900", "10"], "km": LATTICE[:20, 0]})
    parts = dd.from_pandas(frame, npartitions=2).astype({"bin": "category"})
    whole = ns.Index(frame.astype({"bin": "category"}))
    assert_array_equal(tuple(Index(parts).knn(frame, k=12)), tuple(whole.knn(frame, k=12)))


@pytest.fixture
def too_large_to_gather(monkeypatch):
    for name, value in (("_FEWEST_SAMPLED", 30), ("_SAMPLED_A_CELL", 0), ("LEARNING_BYTES", 1)):
        monkeypatch.setattr(building, name, value)


@pytest.mark.parametrize("scale", ["standard", "robust", "range"])
@pytest.mark.parametrize("metric", [None, "manhattan"])
def test_scaling_sees_the_rows_that_a_sample_misses(uncompiled, too_large_to_gather, scale, metric):
    frame = pd.DataFrame({"row": range(600), "km": CLOUD[:600, 0] ** -2, "flag": 0.0, "late": None})
    frame["lat"], frame["lon"], frame["plan"] = 90 * CLOUD[:600, 1], 90 * CLOUD[:600, 2], "basic"
    frame["taste"] = list(CLOUD[:1400].reshape(600, 7))
    frame.loc[413, ["km", "flag", "late", "plan"]] = np.nan, 1.0, "x", "rare"
    with dask.config.set({"dataframe.convert-string": False}):
        data = dd.from_pandas(frame, npartitions=3)
    index = Index(data, metric, "scan", scale=scale, partition="given")
    assert index.metric.schema == ns.Index(frame, metric, "scan", scale=scale).metric.schema


def test_a_bad_row_outside_the_sample_is_named(uncompiled, too_large_to_gather):
    spoiled = np.where(np.arange(600)[:, None] == 413, np.inf, CLOUD[:600])
    with pytest.raises(ValueError, match="row 413 of column 'column1' is infinite"):
        Index(da.from_array(spoiled, chunks=(200, 3)), scale="standard")


@pytest.mark.parametrize("shards", [None, 3])
def test_chunks_of_unknown_size(shards):
    data = da.from_array(LATTICE, chunks=(70, 2))
    index, kept = Index(data[data[:, 0] > 2], shards=shards), LATTICE[LATTICE[:, 0] > 2]
    assert len(index.shard_sizes) == (shards or 5)
    assert_array_equal(tuple(index.knn(CLOUD[:9])), tuple(ns.Index(kept).knn(CLOUD[:9])))


def test_cells_are_used_only_where_they_prune():
    index = Index(da.from_array(CLOUD, chunks=(750, 3)))
    assert index.plan.method == "cells"
    assert index.shard_sizes.max() < 1.3 * 750
    assert 1 < index.visits(CLOUD[:500], k=2).mean() < 2
    noise = Index(RANDOM.normal(size=(400, 40)), method="scan", shards=4)
    assert noise.plan.method == "given"
    assert noise.visits(np.zeros(40)).tolist() == [4]


def test_queries_beyond_all_the_cells_are_answered_exactly():
    index, whole = Index(CLOUD, shards=6), ns.Index(CLOUD)
    queries = RANDOM.random((300, 3)) * 1.2
    assert_array_equal(tuple(index.knn(queries)), tuple(whole.knn(queries)))


def test_identical_rows_leave_shards_empty_and_answers_right():
    data = np.ones((90, 3))
    check_index(Computed(Index(data, shards=4, partition="cells")), data, LATTICE[:3])


@pytest.mark.parametrize("partition", ["cells", "given"])
def test_own_neighbors_wait_until_asked_for(partition):
    index, whole = Index(LATTICE, shards=3, partition=partition), ns.Index(LATTICE)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
        lazy = index.knn(k=3)
        distances, indices = lazy
    assert_array_equal(dask.compute(distances, indices), tuple(whole.knn(k=3)))
    frame = lazy.persist().to_frame().compute().reset_index(drop=True)
    pd.testing.assert_frame_equal(
        frame, whole.knn(k=3).to_frame().astype({"rank": "Int64", "neighbor": "Int64"})
    )
    radii = LATTICE[:, 0] / 4
    assert_array_equal(index.within(radius=radii).counts(), whole.count(radius=radii))
    assert_array_equal(index.count_curves(radii=[2, 0]), whole.count_curves(radii=[2, 0]))
    assert index.knn(LATTICE[:0], k=2).indices.shape == (0, 2)


def test_a_cover_covers_and_is_spread():
    index = Index(CLOUD, shards=4)
    for options in ({"radius": 0.2}, {"n": 40}, {"n": 40, "radius": 0.01}):
        picks, radius = index.cover(**options)
        assert radius == ns.pairwise(CLOUD, CLOUD[picks]).min(axis=1).max()
        if "n" in options:
            assert len(set(picks)) == 40
            assert radius <= 1.5 * ns.greedy(CLOUD, 40).covering_radius
        else:
            assert radius <= 0.2 < ns.Index(CLOUD[picks]).knn(k=1).distances.min()
    assert sorted(Index(np.ones((5, 3)), shards=2).cover(5).indices) == list(range(5))


def test_dimensions_do_not_depend_on_the_shards():
    sheet = CLOUD * [1, 1, 0]
    few, many = Index(sheet, shards=1), Index(sheet, shards=5)
    for name in ("intrinsic_dimension", "correlation_dimension"):
        value = getattr(many, name)().value
        assert value == getattr(few, name)().value == pytest.approx(2, abs=0.15)


def test_bad_input_is_named():
    spoiled = np.where(np.arange(20_000)[:, None] == 17_003, np.nan, RANDOM.random((20_000, 3)))
    with pytest.raises(ValueError, match="row 17003, column 0 is NaN"):
        Index(da.from_array(spoiled, chunks=(5000, 3)))
    with pytest.raises(ValueError, match="no rows"):
        Index(da.zeros((0, 3)))
    with pytest.raises(ValueError, match="k is 301 but there are only 300"):
        Index(LATTICE, shards=2).knn(LATTICE, k=301)


@pytest.mark.parametrize("partition", ["cells", "given"])
def test_filters(uncompiled, partition):
    rows, queries, tags = LATTICE[:40], LATTICE[-4:], tags_for(40)
    lazy_tags = tags | {"doc": da.from_array(tags["doc"])}
    index = Index(da.from_array(rows, chunks=15), partition=partition, tags=lazy_tags)
    check(index, queries, ns.pairwise(queries, rows), tags, tags_for(4, 1))
    check_own(index, ns.pairwise(rows), tags, np.arange(40), slice(-3, None))


def test_a_column_as_a_tag(uncompiled):
    frame = pd.DataFrame({"x": [0.0, 1, 3, 7], "doc": ["a", "a", "b", "c"]})
    index = Index(dd.from_pandas(frame, npartitions=2), tags=["doc"])
    assert index.metric.schema.used == ("x",)
    found = index.knn(k=1, same="doc").to_frame().compute()
    assert found["neighbor"].tolist() == [1, 0, pd.NA, pd.NA]


class AtOnce(Scheduler):
    """A task is its own result."""

    def task(self, function, *values, outputs=None, **named):
        return functools.partial(function, *values, **named)

    def finished(self, tasks):
        return list(tasks)

    def array(self, blocks, shapes, dtype):
        return np.concatenate(blocks)

    def frame(self, blocks, empty):
        return pd.concat(blocks)


@pytest.mark.parametrize("partition", ["cells", "given"])
def test_shards_run_on_a_scheduler_of_ones_own(partition):
    index = ShardedIndex(AtOnce(), LATTICE, shards=3, partition=partition)
    check_index(Computed(index), LATTICE, LATTICE[:20] + 0.5)
