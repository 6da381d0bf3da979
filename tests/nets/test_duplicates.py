import numpy as np
import pytest
from net_cases import matrix_of, shapes, spaces
from numpy.testing import assert_array_equal

from nearspace._jit import interpreted
from nearspace.nets import duplicates, suggest_radius
from nearspace.space import Space


def check(space, share):
    matrix, kept = matrix_of(space), []
    radius = np.quantile(matrix, share, method="lower")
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
    check(Space.of(shapes(400)[shape]), share)


@pytest.mark.parametrize("name", spaces(24))
def test_other_metrics(name):
    with interpreted():
        check(spaces(40)[name], 0.1)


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


def test_bad_and_empty_input():
    assert duplicates(np.zeros((0, 3))).groups == []
    assert duplicates(np.ones((1, 3))).keep.tolist() == [0]
    with pytest.raises(ValueError, match="radius must be at least 0"):
        duplicates(np.eye(3), -1)
