"""The one naive oracle: every kind of query, answered from a full matrix of distances."""

import numpy as np
from numpy.testing import assert_array_equal
from rapidfuzz import distance as fuzz

import nearspace as ns

EDIT_DISTANCES = {
    "levenshtein": fuzz.Levenshtein,
    "damerau": fuzz.DamerauLevenshtein,
    "osa": fuzz.OSA,
    "indel": fuzz.Indel,
    "hamming": fuzz.Hamming,
}


def ranked(row, ids, radius=np.inf, skip=None):
    """The (distance, id) pairs of one row of the matrix within the radius, in order."""
    return sorted(
        (d, i) for d, i in zip(row.tolist(), ids, strict=True) if d <= radius and i != skip
    )


def check_rows(index, queries, matrix, ids, k, radius):
    """Check knn, within and count. `queries` is None for the sites themselves."""
    skips = ids if queries is None else [None] * len(matrix)
    everything = [ranked(row, ids, skip=skip) for row, skip in zip(matrix, skips, strict=True)]
    inside = [[hit for hit in hits if hit[0] <= radius] for hits in everything]

    def listed(distances, indices):
        return list(zip(distances.tolist(), indices.tolist(), strict=True))

    k = min(k, len(ids) - (queries is None))
    if k > 0:
        found = index.knn(queries, k=k)
        assert [listed(*row) for row in zip(*found, strict=True)] == [h[:k] for h in everything]
    found = index.knn(queries, k=k + 2, radius=radius)
    padded = [(hits + [(np.inf, -1)] * (k + 2))[: k + 2] for hits in inside]
    assert [listed(*row) for row in zip(*found, strict=True)] == padded
    found = index.within(queries, radius)
    assert [listed(*found[query]) for query in range(len(found))] == inside
    assert index.count(queries, radius).tolist() == [len(hits) for hits in inside]


def check_pairs(index, matrix, ids, radius):
    left, right = np.nonzero(np.triu(matrix <= radius, 1))
    ids = np.asarray(ids, dtype=int)
    expected = sorted(zip(ids[left], matrix[left, right], ids[right], strict=True))
    found = index.pairs(radius)
    assert list(zip(found.left, found.distances, found.right, strict=True)) == expected
    radii = [radius, 0.0, radius / 2, radius * 1.5]
    assert_array_equal(index.pair_counts(radii), [np.triu(matrix <= r, 1).sum() for r in radii])


def check_index(index, data, queries, *, k=5, ids=None, own=True):
    """Every kind of query agrees with a scan. The radius is a real distance, so its edge counts.

    `data` is what the index holds now, and `ids` are its ascending ids.
    """
    matrix = ns.pairwise(queries, data, index.metric)
    ids = list(range(matrix.shape[1]) if ids is None else ids)
    radius = float(np.quantile(matrix, 0.05, method="lower")) if matrix.size else 1.0
    check_rows(index, queries, matrix, ids, k, radius)
    if own:
        matrix = ns.pairwise(data, None, index.metric)
        check_rows(index, None, matrix, ids, k, radius)
        check_pairs(index, matrix, ids, radius)
