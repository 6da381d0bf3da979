import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.under_limit import peaks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")

BUDGET = 32 * 10**6


def save(folder, rows):
    random = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    np.save(folder / "sites.npy", sites := random.random((rows, 3)))
    np.save(folder / "queries.npy", queries := random.random((6, 3)))
    return sites, queries


def test_exact_answers_on_four_times_the_budget_with_the_limit_enforced(tmp_path):
    save(tmp_path / "rehearsal", 3000)
    sites, queries = save(tmp_path, 4 * BUDGET // 24 + 1)
    used = peaks(
        tmp_path,
        "32MB",
        "ns.build(np.load('sites.npy', 'r'), 'python.nsi', memory='32MB', threads=2)",
        "ns.load('python.nsi', threads=2).knn(np.load('queries.npy'), k=5).indices.tofile('found')",
        "index build sites.npy --memory 32MB --threads 2",
        "search sites.nsi --queries queries.npy -k 5 --threads 2 -o found.csv",
    )
    assert len(used) == 4
    assert max(used) <= BUDGET
    from_python = np.fromfile(tmp_path / "found", np.int64).reshape(6, 5)
    for number, rows in pd.read_csv(tmp_path / "found.csv").groupby("query"):
        distances = np.linalg.norm(sites - queries[number], axis=1)
        near = np.argpartition(distances, 5)[:5]
        near = near[distances[near].argsort()]
        assert_array_equal([from_python[number], rows["neighbor"]], [near, near])
        assert_allclose(rows["distance"], distances[near], rtol=1e-12)
    assert number == 5


def test_the_limit_stops_an_index_that_is_held_in_memory(tmp_path):
    save(tmp_path / "rehearsal", 20_000)  # enough for an index to be built at once
    save(tmp_path, BUDGET // 24)
    with pytest.raises(RuntimeError, match="MemoryError"):
        peaks(tmp_path, "32MB", "ns.Index(np.load('sites.npy', 'r'))")
