import numpy as np
import pytest
from net_cases import matrix_of, shapes, spaces
from numpy.testing import assert_array_equal

from nearspace._jit import interpreted
from nearspace.nets import duplicates, suggest_radius
from nearspace.nets.duplicates import prefiltered
from nearspace.points import Dense
from nearspace.points.copies import first_copies
from nearspace.space import Space


def check(space, share):
    matrix = matrix_of(space)
    check_radius(space, matrix, np.quantile(matrix, share, method="lower"))


def check_radius(space, matrix, radius):
    kept = []
    for row in range(len(matrix)):
        if not (matrix[kept, row] <= radius).any():
            kept.append(row)
    found = duplicates(space, radius)
    assert found.keep.tolist() == kept
    assert_array_equal(found.assignment, np.array(kept)[matrix[kept].argmin(axis=0)])
    assert_array_equal(found.distances, matrix[kept].min(axis=0))
    groups = [[row, *np.flatnonzero(found.assignment == row).tolist()] for row in kept]
    expected = [list(dict.fromkeys(group)) for group in groups if len(group) > 2]
    assert [group.tolist() for group in found.groups] == expected


@pytest.mark.parametrize("shape", shapes(24))
@pytest.mark.parametrize("share", [0, 0.01, 0.5])
def test_groups_follow_the_definition(shape, share):
    check(Space.of(shapes(200)[shape]), share)


@pytest.mark.parametrize("name", spaces(24))
def test_other_metrics(name):
    with interpreted():
        check(spaces(40)[name], 0.1)


@pytest.mark.parametrize("shape", shapes(24))
@pytest.mark.parametrize("share", [0, 0.002, 0.01, 0.5])
def test_groups_through_an_index(shape, share):
    check(Space.of(shapes(1000)[shape]), share)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_prefilter_keeps_every_row_with_a_neighbor_at_the_very_radius(metric, dtype):
    random = np.random.default_rng(0)
    data = random.normal(size=(150, 9)) + 50
    steps = 1e-4 * np.r_[np.eye(9), np.sign(random.normal(size=(9, 9))), np.zeros((2, 9))]
    with interpreted():
        space = Space.of(np.r_[data, data[:20] + steps].astype(dtype), metric)
        for row, radius in enumerate(space.between(np.arange(20), np.arange(150, 170))):
            assert {row, 150 + row} <= set(kept := prefiltered(space, radius))
            assert len(kept) < 60


@pytest.mark.parametrize("metric", ["levenshtein", "indel", "osa"])
@pytest.mark.parametrize("radius", [0.5, 1, 2])
def test_words_within_a_few_edits(metric, radius):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcd"), size)) for size in random.integers(9, size=150)]
    space = Space.of(words, metric)
    check_radius(space, matrix_of(space), radius)


def test_zeros_of_either_sign_are_copies():
    data = np.random.default_rng(0).integers(-1, 2, (5000, 3)) * [1.0, -1, 1]
    data[::2] *= -1
    assert len(duplicates(data, 0).keep) == 27


def test_copies_are_found_although_keys_collide(monkeypatch):
    monkeypatch.setattr(Dense, "keys", lambda self: np.zeros(len(self), np.uint64))
    assert first_copies(Dense(np.array([[3.0], [1], [2], [1], [3], [2]]))).tolist() == [
        0,
        1,
        2,
        1,
        0,
        2,
    ]


def test_exact_copies_of_words():
    assert duplicates(["ab", "b", "ab", "", "B", ""], 0).assignment.tolist() == [0, 1, 0, 3, 4, 3]


def test_a_chain_of_small_steps_is_not_one_group():
    chain = np.arange(1000.0)[:, None] * [1, 0, 0]
    assert max(np.ptp(group) for group in duplicates(chain, 1.5).groups) <= 3


def test_one_huge_group_takes_linear_memory():
    data = np.random.default_rng(0).random((60_000, 3))
    assert duplicates(data, 2).keep.tolist() == [0]
    assert duplicates(np.ones((60_000, 3))).keep.tolist() == [0]


@pytest.mark.parametrize("seed", range(3))
def test_no_radius_is_suggested_for_data_without_duplicates(seed):
    random = np.random.default_rng(seed)
    normal = random.normal(size=(3000, 3))
    lattice = np.indices((12, 12, 12)).reshape(3, -1).T * 1.0
    for data in (normal, normal * [1, 0, 0], normal * [1, 1, 0], normal**3, lattice, normal[:20]):
        assert suggest_radius(data) == 0


@pytest.mark.parametrize("copies", [5, 200, 2000])
def test_the_suggested_radius_finds_planted_copies(copies):
    random = np.random.default_rng(copies)
    data = random.random((2000, 3))
    noisy = data[:copies] + 1e-5 * random.normal(size=(copies, 3))
    found = duplicates(np.vstack([data, noisy, data[:50] + 1e-15]))
    assert found.assignment[2000:].tolist() == [*range(copies), *range(50)]
    assert len(found.keep) >= 1995


def test_rows_that_only_share_a_category_are_no_copies():
    random = np.random.default_rng(0)
    batch = np.arange(300) // 5
    table = {
        "batch": [f"batch {'abcdefgh'[n // 8]}{'abcdefgh'[n % 8]}" for n in batch],
        "strength": random.normal(size=60)[batch] + random.uniform(0, 0.5, 300),
    }
    assert suggest_radius(table) == 0
    table["strength"][1::5] = table["strength"][::5] + 1e-7
    assert duplicates(table).assignment[1::5].tolist() == [*range(0, 300, 5)]
    assert len(duplicates(table).keep) == 240


def test_bad_and_empty_input():
    assert duplicates(np.zeros((0, 3))).groups == []
    assert duplicates(np.ones((1, 3))).keep.tolist() == [0]
    with pytest.raises(ValueError, match="radius must be at least 0"):
        duplicates(np.eye(3), -1)
