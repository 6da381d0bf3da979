"""An error about unusable items lists every row that fails, and names the first."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import nearspace as ns
from nearspace import metrics
from nearspace.space import Space


def spoiled(good, bad):
    return [good, bad, good, good, bad]


MASKED = np.ma.masked_equal(spoiled([1, 0], [1, 7]), 7)
CASES = {
    "NaN": (spoiled([1.0, 2.0], [1.0, np.nan]), None),
    "infinity": (spoiled([1.0, 2.0], [np.inf, 1.0]), "manhattan"),
    "ragged": (spoiled([1.0, 2.0], [1.0]), None),
    "None": (spoiled([1.0, 2.0], [1.0, None]), "euclidean"),
    "inexact": (spoiled([1, 2], [1, 2**53 + 1]), None),
    "zeros": (spoiled([1, 2], [0, 0]), "cosine"),
    "constant": (spoiled([1, 2], [3, 3]), "correlation"),
    "sparse zeros": (sparse.csr_array(spoiled([1, 2], [0, 0])), "cosine"),
    "sparse NaN": (sparse.csr_array(spoiled([1, 2], [np.nan, np.nan])), None),
    "sparse and huge": (sparse.csr_array(spoiled([1, 2], [1, -1e308])), "canberra"),
    "latitude": (spoiled([10, 120], [120, 10]), "great_circle"),
    "negative": (spoiled([1, 2], [-1, -2]), "weighted_jaccard"),
    "no shares": (spoiled([1, 2], [0, 0]), "hellinger"),
    "not text": (spoiled("pear", None), "levenshtein"),
    "not a bit": (spoiled([1, 0], [2, 0]), "jaccard"),
    "not a set": (spoiled({1}, 5), "jaccard"),
    "NaN in a set": (spoiled({1}, {1, np.nan}), "jaccard"),
    "no weight": (spoiled({"a"}, {"b"}), metrics.jaccard({"a": 1})),
    "NaN label": (spoiled(1.0, np.nan), "uniform"),
    "no node": (spoiled(1, 2), metrics.shortest_path([[0, 1], [1, 0]])),
    "member": (spoiled([[1, 2]], [[1, 2], [np.nan, 0], [np.nan, 0]]), "hausdorff"),
    "field": (spoiled({"x": 1.0}, {"x": np.nan}), metrics.product({"x": "euclidean"})),
    "no field": (spoiled({"x": 1.0}, {"y": 1.0}), metrics.product({"x": "euclidean"})),
    "table": ({"x": spoiled(1.0, np.inf), "y": [5.0, 1, 2, 8, 3]}, None),
    "masked": (MASKED, None),
    "masked rows": (list(MASKED), "euclidean"),
    "masked bits": (MASKED, "jaccard"),
    "masked labels": (MASKED, "uniform"),
    "masked field": (MASKED, metrics.product({0: "euclidean", 1: "euclidean"})),
}


@pytest.mark.parametrize("name", CASES)
def test_all_the_rows_are_listed(name):
    with pytest.raises(ns.InvalidRowsError, match=r"row 1\b") as caught:
        Space.of(*CASES[name])
    copy = pickle.loads(pickle.dumps(caught.value))  # as from a worker
    assert caught.value.rows.tolist() == copy.rows.tolist() == [1, 4]
    assert str(copy) == str(caught.value)


def test_a_mask_counts_in_packed_bits_and_in_matrices():
    with pytest.raises(ns.InvalidRowsError, match="row 1 has a masked value"):
        ns.Bits(MASKED.astype(np.uint8))
    with pytest.raises(ns.InvalidRowsError, match="row 0 has a masked value"):
        metrics.precomputed(np.ma.masked_equal([[0, 7], [7, 0]], 7))
    roads = np.ma.masked_equal([[0, 1, 2], [0, 0, 5], [0, 0, 0]], 2)
    assert ns.distance(0, 2, metrics.shortest_path(roads)) == 6


def test_a_mask_counts_in_data_that_is_read_in_pieces(tmp_path):
    data = np.ma.masked_equal(np.arange(60_000.0).reshape(-1, 2), 59_001)
    with pytest.raises(ns.InvalidRowsError, match="row 29500 has a masked value"):
        ns.build(data, tmp_path / "masked.nsi", memory="64MB")


def test_a_subset_names_the_rows_of_the_whole():
    space = Space.of([0, 1, 2, 3, 4, 5], lambda a, b: -1 if (a, b) == (5, 3) else 1)
    part = space.subset(np.array([5, 0, 3, 1])).subset(np.array([2, 0]))
    with pytest.raises(ValueError, match="from row 5 to row 3"):
        part.matrix(part)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_an_undefined_distance_names_its_cause_in_either_form(form):
    with pytest.raises(ValueError, match="row 0 to row 1 is undefined: the rows' sum is zero"):
        ns.pairwise(form([[1.0, 2.0], [-1.0, -2.0]]), metric="braycurtis")
