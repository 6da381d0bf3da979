"""SciPy's own tests of its k-d trees, as installed, run on ours. Then what they leave out."""

import importlib.util
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy
from numpy.lib import NumpyVersion
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial

from nearspace.scipy import KDTree, cKDTree

INSPECT_NODES = {
    "test_ckdtree_view",
    "test_immutable",
    "test_kdtree_comparisons",
    "test_kdtree_duplicated_inputs",
    "test_kdtree_tree_access",
    "test_kdtree_weights",
    "test_multithreaded_tree_access",
}
# From 1.18 on it wants `data` to be a view of the array, and before that the array itself.
OTHER_DATA = {"test_kdtree_attributes"} if NumpyVersion(scipy.__version__) >= "1.18.0" else set()
USE_NO_TREE = ("Test_rectangle", "test_distance_")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def one_kernel_for_every_width(monkeypatch):
    """Kernels for 1, 2 and 3 columns are tested elsewhere, and are slow to compile."""
    for name in ("metrics.minkowski", "search.geometry"):
        module = importlib.import_module(f"nearspace.{name}")
        monkeypatch.setattr(module, "unrolled", lambda columns: np.empty(columns, np.uint8))


def installed_tests():
    path = Path(spatial.__file__).parent / "tests" / "test_kdtree.py"
    spec = importlib.util.spec_from_file_location("scipy_test_kdtree", path)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.multiple(spatial, KDTree=KDTree, cKDTree=cKDTree):
        spec.loader.exec_module(module)
    return {
        name: value
        for name, value in vars(module).items()
        if name.lower().startswith("test") or name == "kdtree_type"
        if name not in INSPECT_NODES | OTHER_DATA and not name.startswith(USE_NO_TREE)
    }


globals().update(installed_tests())

POINTS, OTHERS = np.random.default_rng(0).random((2, 150, 3))


def test_the_upper_bound_is_open():
    for tree in (KDTree([[0], [1]]), spatial.KDTree([[0], [1]])):
        assert tree.query([0], k=2, distance_upper_bound=1)[1].tolist() == [0, 2]
        assert tree.query([0], distance_upper_bound=0) == (np.inf, 2)


@pytest.mark.parametrize("cumulative", [True, False])
@pytest.mark.parametrize("weights", [None, (None, OTHERS[:, 0]), (POINTS[:, 1], None)])
def test_counts_between_trees_are_the_peers(weights, cumulative):
    mine, peer = (
        tree(POINTS).count_neighbors(tree(OTHERS), [0, 0.1, 0.1, 0.4], 2, weights, cumulative)
        for tree in (KDTree, spatial.KDTree)
    )
    assert mine.dtype == peer.dtype
    assert_allclose(mine, peer)


def test_pairs_and_lists_ascend():
    near = np.linalg.norm(POINTS[:, None] - POINTS, axis=2) <= 0.3
    tree = KDTree(POINTS)
    pairs = tree.query_pairs(0.3, output_type="ndarray")
    assert pairs.tolist() == np.argwhere(np.triu(near, 1)).tolist()
    assert tree.query_ball_tree(tree, 0.3) == [np.flatnonzero(row).tolist() for row in near]


def test_the_other_tree_may_be_the_peers():
    other = spatial.KDTree(OTHERS)
    expected = spatial.KDTree(POINTS).query_ball_tree(other, 0.2)
    assert KDTree(POINTS).query_ball_tree(other, 0.2) == expected


def test_no_queries_and_lone_queries_have_the_peers_shapes():
    mine, peer = KDTree(POINTS), spatial.KDTree(POINTS)
    for x in (POINTS[:0], POINTS[0], POINTS[:1]):
        for k in (1, 2, [3]):
            assert_array_equal(mine.query(x, k)[1], peer.query(x, k)[1], strict=True)
        assert np.shape(mine.query_ball_point(x, 0.2)) == np.shape(peer.query_ball_point(x, 0.2))


def test_k_may_be_a_whole_float():
    assert KDTree([[0], [1], [5]]).query([4], k=np.sqrt(4))[1].tolist() == [2, 1]
