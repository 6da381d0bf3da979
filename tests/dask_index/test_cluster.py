"""On worker processes of this machine, reached through the loopback interface."""

import gc
import os
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from filtered import check, tags_for
from numpy.testing import assert_array_equal

import nearspace as ns
from nearspace.cli import main
from nearspace.dask import Index
from nearspace.shards import cluster as placing

POINTS = np.random.default_rng(0).random((4000, 3)).round(2)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    folder = str(tmp_path_factory.mktemp("workers"))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=folder, **options) as local,
        Client(local) as client,
    ):
        yield client


@pytest.mark.parametrize("partition", ["cells", "given", "auto"])
def test_answers_are_one_machines_and_shards_stay_resident(client, partition):
    whole = ns.Index(POINTS)
    index = Index(da.from_array(POINTS, chunks=(1000, 3)), partition=partition)
    assert_array_equal(
        tuple(index.knn(POINTS[:500] + 0.005)), tuple(whole.knn(POINTS[:500] + 0.005))
    )
    assert_array_equal(tuple(index.knn(k=3).compute()), tuple(whole.knn(k=3)))
    assert_array_equal(index.pair_counts([0.02, 0.1]), whole.pair_counts([0.02, 0.1]))
    radii = POINTS[:, 0] / 9
    ours, theirs = index.within(radius=radii).compute(), whole.within(radius=radii)
    assert_array_equal(ours.offsets, theirs.offsets)
    assert_array_equal(ours.indices, theirs.indices)
    assert_array_equal(index.count(POINTS, radii), whole.count(POINTS, radii))
    assert_array_equal(index.pairs(0.02).right, whole.pairs(0.02).right)
    assert index.plan.method == partition.replace("auto", "copies")
    assert all(client.who_has()[shard.key] for shard in index._cluster.shards)


@pytest.mark.parametrize("partition", ["cells", "auto"])
def test_filters_reach_the_workers(client, partition):
    rows, tags = POINTS[:300], tags_for(300)
    index = Index(da.from_array(rows, chunks=(150, 3)), partition=partition, tags=tags)
    matrix, last = ns.pairwise(rows), slice(-1, None)
    check(index, rows, matrix, tags, tags_for(300, 1), last, radii=False)
    np.fill_diagonal(matrix, np.inf)
    check(index, None, matrix, tags, tags, last, radii=False)


@pytest.mark.parametrize("partition", ["cells", "given", "auto"])
def test_a_lazy_result_outlives_its_index(client, partition):
    index = Index(da.from_array(POINTS, chunks=(2000, 3)), partition=partition)
    found, counts = index.knn(k=3).indices + 0, index.count(radius=0.05, among=POINTS[:, 0] < 2)
    del index
    gc.collect()
    whole = ns.Index(POINTS)
    assert_array_equal(counts.compute(), whole.count(radius=0.05))
    assert_array_equal(found.compute(), whole.knn(k=3).indices)


def test_data_is_copied_to_each_worker_only_if_it_fits(client, monkeypatch):
    data = da.from_array(POINTS, chunks=(1000, 3))
    replicas = Index(data)._cluster.replicas
    assert {client.who_has()[replica.key][0] for replica in replicas} == set(client.nthreads())
    monkeypatch.setattr(placing, "MOST_BYTES", POINTS.nbytes // 2)
    assert len(Index(data).shard_sizes) == 4


def test_the_command_line_gives_the_same_rows(client, tmp_path, capsys):
    np.save(tmp_path / "points.npy", POINTS[:500])
    for question in (["-k", "2"], ["--radius", "0.05"], ["--closest", "5"]):
        command = ["search", str(tmp_path / "points.npy"), *question]
        assert main(command) == 0
        expected = capsys.readouterr().out
        assert main([*command, "--scheduler", client.scheduler.address]) == 0
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize("partition", ["given", "auto"])
def test_a_worker_killed_in_the_middle_of_a_query_changes_nothing(client, tmp_path, partition):
    client.wait_for_workers(2)
    fuse, workers = tmp_path / "fuse", set(client.run(os.getpid).values())

    def gap(a, b):
        if a == -1 and os.getpid() in workers:
            try:
                fuse.unlink()
            except FileNotFoundError:
                return abs(a - b)
            os.kill(os.getpid(), signal.SIGKILL)
        return abs(a - b)

    data, queries = POINTS[:200, 0], [0.3, 0.7, -1.0, 0.5]
    index = Index(da.from_array(data, chunks=50), gap, partition=partition)
    fuse.touch()
    assert_array_equal(tuple(index.knn(queries, k=7)), tuple(ns.Index(data, gap).knn(queries, k=7)))
    assert len(workers - set(client.run(os.getpid).values())) == 1


def test_every_worker_is_used_where_dask_lists_only_some(client, monkeypatch):
    client.wait_for_workers(2, timeout=60)  # an earlier test kills one
    listed = type(client).scheduler_info
    monkeypatch.setattr(
        type(client), "scheduler_info", lambda self, n_workers=1: listed(self, n_workers)
    )
    assert len(Index(POINTS[:50])._cluster.scheduler.workers()) == len(client.nthreads()) > 1
