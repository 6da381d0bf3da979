"""A small index scans until a build would pay, and no answer shows which it did."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import check_index

import nearspace as ns

SITES, QUERIES = np.random.default_rng(0).random((2, 2000, 3))


def test_it_scans_at_first_and_builds_once_enough_has_been_asked():
    index = ns.Index(SITES)
    answers = [index.knn(query) for query in QUERIES[:100]]
    assert answers[0].evaluations == len(SITES)
    assert answers[-1].evaluations < 100
    expected = ns.pairwise(QUERIES[:100], SITES).argsort(axis=1)[:, :10]
    assert_array_equal(np.vstack([found.indices for found in answers]), expected)


@pytest.mark.parametrize("ask", [lambda index: index.plan, lambda index: index.knn(QUERIES)])
def test_the_plan_or_a_large_batch_builds_at_once(ask):
    index = ns.Index(SITES)
    ask(index)
    assert index.knn(QUERIES[0]).evaluations < 100


def test_answers_under_epsilon_do_not_depend_on_earlier_calls():
    index = ns.Index(SITES)
    first = index.knn(QUERIES[:3], epsilon=2)
    index.knn(QUERIES)
    assert_array_equal(index.knn(QUERIES[:3], epsilon=2).indices, first.indices)


def test_it_owns_its_data_and_travels_before_it_is_built(tmp_path):
    given = SITES[:300].copy()
    indexes = ns.Index(given), ns.Index(given)
    given[:] = 0
    indexes[0].save(tmp_path / "index")
    for index in ns.load(tmp_path / "index"), pickle.loads(pickle.dumps(indexes[1])):
        check_index(index, SITES[:300], QUERIES[:3], own=False)
        assert index.plan.method == "kdtree"


def test_a_build_in_a_query_loses_no_item_that_was_added_meanwhile():
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            index = ns.Index(SITES)
            calls = pool.submit(index.knn, QUERIES), pool.submit(index.add, QUERIES[:5])
            for call in calls:
                call.result()
            assert len(index) == len(SITES) + 5
