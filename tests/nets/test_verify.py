import itertools
import math

import numpy as np
import pytest
from net_cases import matrix_of, shapes, spaces, uneven

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.nets import is_covering, is_net, is_packing, k_center


@pytest.mark.parametrize("shape", ["uniform", "lattice", "copies"])
def test_each_check_turns_exactly_at_its_definition(shape):
    data, subset = shapes(400)[shape], np.arange(399, 0, -5)
    matrix = ns.pairwise(data)
    cover = matrix[:, subset].min(axis=1).max()
    apart = min(matrix[pair] for pair in itertools.combinations(subset, 2))
    covering, packing = is_covering(data, subset, cover), is_packing(data, subset, apart / 2)
    assert covering
    assert packing
    assert matrix[covering.rows] == covering.distance == cover
    assert matrix[packing.rows] == packing.distance == apart
    assert not is_covering(data, subset, math.nextafter(cover, 0)) or cover == 0
    assert not is_packing(data, subset, math.nextafter(apart / 2, 9))


def test_a_net_needs_both():
    line = np.arange(7.0)[:, None] * [1, 0, 0]
    assert is_net(line, [0, 3, 6], 1)
    assert is_net(line, [0, 3, 6], 3)
    assert is_net(line, [0, 3, 6], 0.5).rows == (1, 0)
    assert not is_net(line, [0, 3, 6], 3.5)


def test_empty_and_single_subsets():
    assert not is_covering(np.eye(3), [], 9)
    assert is_packing(np.eye(3), [], 9)
    assert is_net(np.eye(3), [1], 9)
    with pytest.raises(ValueError, match="row 3"):
        is_net(np.eye(3), [3], 1)


@pytest.mark.parametrize("name", spaces(24))
def test_the_best_centers_lie_between_the_bound_and_the_radius(name):
    with interpreted():
        space = spaces(24)[name]
        matrix, centers = matrix_of(space), k_center(space, 3)
    subsets = itertools.combinations(range(24), 3)
    best = min(matrix[:, subset].min(axis=1).max() for subset in subsets)
    assert centers.radius == matrix[:, centers.indices].min(axis=1).max()
    assert centers.radius / 4.001 <= centers.lower_bound <= best <= centers.radius


def test_no_bound_is_claimed_without_a_triangle_inequality():
    assert k_center([[0, 0], [1, 1], [5, 2]], 2, uneven).lower_bound == 0
    with pytest.raises(ValueError, match="k is 4 but there are only 3"):
        k_center(np.eye(3), 4)
