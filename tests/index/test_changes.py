import threading

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_array_equal
from oracle import check_index

import nearspace as ns
from nearspace._jit import interpreted

SEEDS = st.integers(0, 2**16)


def lattice_points(seed, count):
    """Points with many ties, and for some seeds so many copies that they are stored as twins."""
    generator = np.random.default_rng(seed)
    return generator.integers(0, generator.choice([2, 12]), (count, 3)).astype(float)


class ChangingIndex(RuleBasedStateMachine):
    @initialize(seed=SEEDS, count=st.sampled_from([0, 3, 300]))
    def build(self, seed, count):
        self.rows = lattice_points(seed, count)
        self.index, self.ids = ns.Index(self.rows), np.arange(count)

    @rule(seed=SEEDS, count=st.sampled_from([0, 1, 7, 70, 260]))
    def add(self, seed, count):
        rows = lattice_points(seed, count)
        ids = self.index.add(rows)
        assert_array_equal(ids, len(self.rows) + np.arange(count))
        self.rows, self.ids = np.concatenate([self.rows, rows]), np.concatenate([self.ids, ids])

    @precondition(lambda self: len(self.ids))
    @rule(seed=SEEDS, share=st.sampled_from([0.02, 0.2, 0.6, 1.0]))
    def remove(self, seed, share):
        doomed = np.random.default_rng(seed).random(len(self.ids)) < share
        self.index.remove(self.ids[doomed])
        self.ids = self.ids[~doomed]

    @rule()
    def fail_to_change(self):
        with pytest.raises(ValueError, match="row 1, column 0 is NaN"):
            self.index.add([[0, 0, 0], [np.nan, 0, 0]])
        with pytest.raises(ValueError, match="nothing was removed"):
            self.index.remove([*self.ids[:2], len(self.rows)])

    @rule()
    def save_and_load(self):
        self.index.save(self.folder / "index.nsi")
        self.index = ns.load(self.folder / "index.nsi")

    @invariant()
    def answers_as_a_scan(self):
        assert_array_equal(self.index.ids, self.ids)
        assert len(self.index) == len(self.ids)
        queries = lattice_points(len(self.ids), 4) + 0.5
        check_index(self.index, self.rows[self.ids], queries, ids=self.ids, own=len(self.ids) < 130)


def test_any_sequence_of_changes_answers_as_a_scan(tmp_path):
    from hypothesis.stateful import run_state_machine_as_test

    ChangingIndex.folder = tmp_path
    few = settings(max_examples=25, stateful_step_count=12, deadline=None, derandomize=True)
    run_state_machine_as_test(ChangingIndex, settings=few)


def test_own_neighbors_span_segments_twins_and_gaps():
    rows = np.concatenate([np.eye(3)[np.arange(300) % 3], lattice_points(1, 90)])
    index = ns.Index(rows[:300])
    index.add(rows[300:380])
    index.add(rows[380:])
    index.remove(np.arange(0, 390, 7))
    kept = np.flatnonzero(np.arange(390) % 7)
    check_index(index, rows[kept], rows[:5], ids=kept)


def test_copies_that_are_added_are_stored_once_and_answer_as_a_scan():
    rows = lattice_points(2, 30)[np.arange(4500) % 30]
    index = ns.Index(rows[:100])
    index.add(rows[100:])
    index.remove(np.arange(0, 4500, 7))
    kept = np.flatnonzero(np.arange(4500) % 7)
    assert index.knn(rows[:5], k=3).evaluations.max() <= 30
    check_index(index, rows[kept], rows[:5] + 0.5, ids=kept, own=False)


def test_segments_stay_few():
    index = ns.Index(np.empty((0, 3)))
    for seed in range(200):
        index.add(np.random.default_rng(seed).random((5, 3)))
        assert len(index._snapshot.segments) <= 8


def test_ids_are_never_used_again():
    index = ns.Index([0.0, 1.0])
    index.remove({0, 1})
    assert index.add([5.0]).tolist() == [2]
    with pytest.raises(ValueError, match=r"id 1 \(it was removed already\)"):
        index.remove(1)


@pytest.mark.parametrize("ids", [-1, -2, 3, 2**40, [0, 2**32]])
def test_an_unknown_id_removes_nothing(ids):
    index = ns.Index([0, 1, 5])
    with pytest.raises(ValueError, match="there is no item with id"):
        index.remove(ids)
    assert index.ids.tolist() == [0, 1, 2]


@pytest.mark.parametrize("ids", [[True, False, True], [0.0], "1"])
def test_ids_are_whole_numbers(ids):
    with pytest.raises(TypeError, match="whole numbers"):
        ns.Index([0, 1, 5]).remove(ids)


def test_an_index_of_an_empty_list_takes_any_width():
    index = ns.Index([])
    index.add([[0, 0, 0], [3, 4, 0]])
    index.add([])
    assert index.add([3, 4, 12]).tolist() == [2]
    assert index.knn([0, 0, 0], k=3).distances.tolist() == [[0, 5, 13]]


def test_double_precision_items_are_not_rounded_by_a_single_precision_index():
    index = ns.Index(np.float32([[0, 0, 0]]))
    index.add([[0.1, 0, 0]])
    assert index.knn([0, 0, 0], k=2).distances.tolist() == [[0, 0.1]]


def test_added_items_are_copied():
    index, rows = ns.Index(np.zeros((500, 3))), np.ones((1, 3))
    index.add(rows)
    rows[:] = 9
    assert index.knn([1, 1, 1], k=1).distances.tolist() == [[0]]


def test_threads_see_each_change_whole_and_lose_none():
    index, counts = ns.Index(np.zeros((0, 3))), []

    def write(seed):
        for _ in range(30):
            index.remove(index.add(lattice_points(seed, 20))[:10])

    writers = [threading.Thread(target=write, args=(seed,)) for seed in range(3)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        counts.append(index.count([0, 0, 0], np.inf)[0])
    assert all(count % 10 == 0 for count in counts)
    assert len(np.unique(index.ids)) == index.count([0, 0, 0], np.inf)[0] == 900


@pytest.mark.parametrize(
    ("metric", "items"),
    [
        ("jaccard", [{1, 2}, {2, 3}, {9}]),
        ("jaccard", np.tri(3, dtype=bool)),
        ("hamming", np.tri(3)),
        ("hamming", ["abc", "abd", "xbd"]),
        ("great_circle", [[51, 0], [48, 2], [40, -3]]),
        ("cosine", np.tri(3)),
        ("levenshtein", ["a", "ab", "xyz"]),
    ],
)
def test_an_empty_index_takes_its_form_from_the_first_items(metric, items, tmp_path):
    with interpreted():
        grown = ns.Index([], metric)
        grown.add(items[:2])
        grown.add(items[2:])
        grown.save(tmp_path / "grown.nsi")
        found = ns.load(tmp_path / "grown.nsi").knn(items, k=3)
        assert np.array_equal(found.distances, np.sort(ns.pairwise(items, metric=metric)))
