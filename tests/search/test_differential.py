import differential
import numpy as np
import pytest

from nearspace.search import kdtree


@pytest.mark.parametrize("number", range(len(differential.CASES)))
def test_every_case_agrees_with_a_full_matrix(number):
    """Each metric with its first method. The first case goes on to all of its own."""
    case = differential.CASES[number]
    method = case[2][0]
    count = 1100 if method in differential.VECTOR else 300
    assert differential.one_round(case, np.random.default_rng(number), method, count) > count


def test_random_indexes_agree_with_a_full_matrix():
    assert differential.run(30_000, cases=differential.CASES[:1]) >= 30_000


@pytest.mark.parametrize("seed", range(4))
def test_it_reaches_query_packets(seed, monkeypatch):
    walks, walk_packets = [], kdtree.walk_packets
    monkeypatch.setattr(kdtree, "walk_packets", lambda *how: walks.append(walk_packets(*how)))
    case = "euclidean", differential.vectors([3], ["normal", "heavy tails"]), ["kdtree"]
    differential.one_round(case, np.random.default_rng(seed), count=1100, k=10)
    assert walks
