"""Bits, sets and sparse rows, against RDKit, SciPy and Python's own sets."""

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from scipy import sparse
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace import metrics
from nearspace._jit import interpreted

FLAGS = samples.flags(14, 70)
FLAGS[:, 0] = True
SMILES = "CCO CCN c1ccccc1 c1ccccc1O CC(=O)Oc1ccccc1C(=O)O CN1C=NC2=C1C(=O)N(C)C(=O)N2C"


def test_fingerprints_agree_with_rdkit():
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1021)
    prints = [morgan.GetFingerprint(Chem.MolFromSmiles(text)) for text in SMILES.split()]
    for name, bulk in (("tanimoto", "BulkTanimotoSimilarity"), ("dice", "BulkDiceSimilarity")):
        expected = [getattr(DataStructs, bulk)(one, prints) for one in prints]
        assert_allclose(1 - ns.pairwise(prints, None, name), expected, atol=1e-15)
    assert ns.Index(prints).knn(prints[3], k=2).indices.tolist() == [[3, 2]]


@pytest.mark.parametrize("name", ["jaccard", "dice", "hamming"])
def test_every_way_to_write_a_set_agrees_with_scipy(name):
    expected = cdist(FLAGS, FLAGS, name) * (70 if name == "hamming" else 1)
    packed = np.packbits(FLAGS, axis=1)
    for data in (
        FLAGS,
        FLAGS.astype(int),
        ns.Bits(packed),
        ns.Bits([row.tobytes() for row in packed]),
        sparse.csr_matrix(FLAGS),
        [{(column, "x") for column in np.flatnonzero(row)} for row in FLAGS],
    ):
        with interpreted():
            assert_allclose(ns.pairwise(data, None, name), expected)


def test_two_empty_items_are_at_zero():
    with interpreted():
        for empty, other in ((set(), {1}), ([False] * 9, [True] * 9)):
            for name in ("jaccard", "dice"):
                assert ns.pairwise([empty], [empty, other], name).tolist() == [[0, 1]]


def test_a_measure_weighs_elements():
    weights = np.arange(70.0)
    sets = [set(np.flatnonzero(row).tolist()) for row in FLAGS]
    expected = np.array([[sum(a ^ b) for b in sets] for a in sets])
    with interpreted():
        assert_allclose(ns.pairwise(FLAGS, None, metrics.symmetric_difference(weights)), expected)
        by_name = metrics.jaccard(dict(enumerate(weights + 1)))
        assert_allclose(
            ns.pairwise(sets, None, by_name), cdist(FLAGS, FLAGS, "jaccard", w=weights + 1)
        )
        with pytest.raises(ValueError, match="row 1 holds 99, which has no weight"):
            ns.pairwise([{1}, {99}], None, by_name)


def test_what_is_not_a_set_is_refused():
    with pytest.raises(ValueError, match="row 1, column 0 is 200, not a bit"):
        ns.pairwise(np.uint8([[1, 0], [200, 1]]), None, "jaccard")
    with pytest.raises(ValueError, match="have 3 bits but the data has 70"):
        ns.pairwise([[True] * 3], FLAGS)
    with pytest.raises(TypeError, match="use qgram"):
        ns.pairwise(["a", "b"], None, "jaccard")
    with pytest.raises(ValueError, match="row 1 holds NaN"):
        ns.pairwise([{1.0}, {float("nan")}])


@pytest.mark.parametrize(
    "name", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "canberra"]
)
def test_sparse_rows_agree_with_scipy(name):
    rows = samples.sparse_rows(14, 30)
    expected = cdist(rows[:5].toarray(), rows[3:].toarray(), name)
    with interpreted():
        assert_allclose(ns.pairwise(rows[:5], rows[3:], name), expected, atol=1e-14)


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_a_sparse_matrix_in_bulk_is_the_same_to_the_last_bit(name):
    rows = samples.sparse_rows(150, 60) * np.pi
    found = ns.pairwise(rows[:100], rows[50:], name)
    assert_array_equal(found, [ns.pairwise(rows[[row]], rows[50:], name)[0] for row in range(100)])
    assert_array_equal(found.T, ns.pairwise(rows[50:], rows[:100], name))
    assert_allclose(found, cdist(rows[:100].toarray(), rows[50:].toarray(), name), atol=1e-14)
    assert not found[50:, :50].diagonal().any()


def test_near_sparse_rows_lose_nothing_to_cancellation():
    rows = sparse.csr_array(
        [[1.7e9, 0, 1], [1.7e9, 3, 5], [0, 0, 1e200], [0, 1e-200, 0], [0, 0, 0]]
    )
    with interpreted():
        found = ns.pairwise(rows)
    assert (found[0, 1], found[2, 4], found[3, 4]) == (5, 1e200, 1e-200)


def test_a_trillion_columns_are_never_densified():
    rows = sparse.csr_array(([3.0, 4.0, 4.0], [5, 10**12 - 1, 7], [0, 2, 3]), shape=(2, 10**12))
    with interpreted():
        found = ns.Index(rows, method="inverted").knn(rows[[1]] * 0, k=2)
    assert found.distances.tolist() == [[4, 5]]


def test_untidy_sparse_rows_are_read_and_left_as_they_were():
    rows = sparse.csr_array(([1.0, 0.0, 2.0, 3.0, 3.0], [2, 0, 2, 1, 2], [0, 3, 5]), shape=(2, 3))
    with interpreted():
        assert ns.pairwise(rows)[0, 1] == 3
        assert ns.pairwise(rows, None, "jaccard")[0, 1] == 0.5
    assert rows.indices.tolist() == [2, 0, 2, 1, 2]


def test_bad_sparse_rows_are_named():
    with pytest.raises(ValueError, match="row 1 is all zeros"):
        ns.Index(sparse.csr_array([[1, 0], [0, 0]]), "cosine")
    with pytest.raises(ValueError, match="row 1, column 1 is nan"):
        ns.Index(sparse.csr_array([[1, 0], [0, np.nan]]))


HASHES = [255, 257, 0, 2**15 + 5]


@pytest.mark.parametrize(
    "hashes",
    [
        HASHES,
        *(np.array(HASHES, kind) for kind in ("u2", ">u4", "i4", "u8", "i8", object)),
        np.array(HASHES, "u8")[:, None],
        [f"{each:04x}" for each in HASHES],
        np.array([f"0X{each:X}" for each in HASHES]),
    ],
)
def test_each_hash_is_one_item_however_it_is_written(hashes):
    expected = [[(a ^ b).bit_count() for b in HASHES] for a in HASHES]
    for queries in hashes, HASHES, list(map(hex, HASHES)):
        assert ns.pairwise(ns.Bits(queries), ns.Bits(hashes), "hamming").tolist() == expected


def test_long_and_negative_hashes():
    long = [2**255 + 1, 2**64, 3]
    assert ns.pairwise(ns.Bits(1), ns.Bits(long), "hamming").tolist() == [[1, 2, 1]]
    assert ns.pairwise(ns.Bits([-1]), ns.Bits([2**64 - 1, 1]), "hamming").tolist() == [[0, 63]]
    with pytest.raises(ns.InvalidRowsError, match="row 0 has more bits than the 64"):
        ns.pairwise(ns.Bits(long), ns.Bits([1]))
    with pytest.raises(ns.InvalidRowsError, match="row 1 is '', not a hash") as caught:
        ns.Bits(["ff", "", "0f", None, "fg"])
    assert caught.value.rows.tolist() == [1, 3, 4]
    with pytest.raises(ns.InvalidRowsError, match="row 1 is <NA>, not a hash"):
        ns.Bits(pd.Series([1, None], dtype="Int64"))


def test_one_row_of_wide_words_is_still_one_item():
    words = np.array([[1, 2, 3], [1, 2, 4]], "u8")
    assert ns.distance(ns.Bits(words[0]), ns.Bits(words[1]), "hamming") == 3
    assert ns.pairwise(ns.Bits(words[0]), ns.Bits(words), "hamming").tolist() == [[0, 3]]


def test_sparse_counts_matter_under_tanimoto_alone():
    counts = sparse.csr_array([[3, 1, 0], [7, 1, 0]])
    assert ns.pairwise(counts, None, "tanimoto")[0, 1] == 0.5
    assert ns.pairwise(counts, None, "jaccard")[0, 1] == 0


@pytest.mark.parametrize("kind", ["GetCountFingerprint", "GetSparseCountFingerprint"])
def test_count_vectors_agree_with_rdkit(kind):
    from rdkit import Chem, DataStructs
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    smiles = ["CCCCCCO", "CCCCCCCCCCO", "c1ccccc1O", "CC(N)C(=O)O"]
    vectors = [getattr(GetMorganGenerator(), kind)(Chem.MolFromSmiles(each)) for each in smiles]
    for metric, name in (None, "Tanimoto"), ("jaccard", "Tanimoto"), ("dice", "Dice"):
        similarity = getattr(DataStructs, f"Bulk{name}Similarity")
        expected = 1 - np.array([similarity(vector, vectors) for vector in vectors])
        assert np.allclose(ns.pairwise(vectors, None, metric), expected)
        assert np.allclose(ns.pairwise(vectors[1], vectors, metric), expected[1])


def test_an_inverted_index_is_saved_with_its_columns(tmp_path):
    sets = [{number, number + 1} for number in range(20)]
    ns.Index(sets, method="inverted").save(tmp_path / "sets.nsi")
    assert ns.load(tmp_path / "sets.nsi").knn([{7, 8}], k=1).indices.tolist() == [[7]]
