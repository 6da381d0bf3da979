import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearspace as ns
from nearspace._jit import map_slabs, run_chunks, take_rows, using_threads


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_chunks_cover_the_range_once(threads):
    for total in (0, 1, 7, 1000):
        seen = []
        run_chunks(lambda a, b, seen=seen: seen.extend(range(a, b)), total, threads, largest=9)
        assert sorted(seen) == list(range(total))


def test_all_threads_get_work():
    meeting = threading.Barrier(8, timeout=30)
    run_chunks(lambda start, stop: meeting.wait(), 8, 8, largest=1)
    assert not meeting.broken


def test_an_error_on_another_thread_is_raised_and_the_next_job_runs():
    meeting, seen = threading.Barrier(2, timeout=30), []

    def work(start, stop):
        meeting.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError(start)

    with pytest.raises(KeyError):
        run_chunks(work, 2, 2, largest=1)
    run_chunks(lambda start, stop: seen.extend(range(start, stop)), 50, 2)
    assert sorted(seen) == list(range(50))


def test_slabs_keep_their_order_and_use_threads_only_when_allowed():
    rows = np.arange(3_000_000).reshape(-1, 3)
    order = np.random.default_rng(0).permutation(len(rows))
    assert set(map_slabs(lambda _: threading.get_ident(), *rows.shape)) == {threading.get_ident()}
    with using_threads(4):
        assert_array_equal(np.concatenate(map_slabs(rows.__getitem__, *rows.shape)), rows)
        assert_array_equal(take_rows(rows, order), rows[order])


@pytest.mark.parametrize(("value", "problem"), [(np.nan, "NaN"), (0, "all zeros")])
def test_a_bad_row_in_a_late_slab_is_named(value, problem):
    rows = np.ones((40_000, 32), np.float32)
    rows[39_998] = value
    with pytest.raises(ValueError, match=f"row 39,?998.*{problem}"):
        ns.Index(rows, "cosine", threads=4)
