"""One query a call, or a few, takes its own path, and must give what a batch gives."""

import awkward
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearspace as ns


@pytest.mark.parametrize(("method", "columns"), [("kdtree", 3), ("filter", 40)])
@pytest.mark.parametrize("shape", ["normal", "lattice"])
def test_it_agrees_with_a_matrix_of_distances(shape, method, columns):
    data, queries = awkward.sites_and_queries(shape, 9000, 6, columns, seed=1)
    index = ns.Index(data[:8000], method=method)
    index.add(data[8000:])
    for query, row in zip(queries, ns.pairwise(queries, data), strict=True):
        order = np.argsort(row, kind="stable")
        for form in (query, query[None], query.tolist()):
            assert_array_equal(index.knn(form, k=5).indices, [order[:5]])
        for radius in (0, row[order[2]], row[order[200]], np.inf):
            inside = order[row[order] <= radius]
            assert_array_equal(index.within(query, radius)[0], (row[inside], inside))
            assert_array_equal(index.count(query, radius), [len(inside)])
            padded = index.knn(query, k=5, radius=radius)
            assert_array_equal(padded.indices[padded.valid], inside[:5])


@pytest.mark.parametrize(
    ("method", "columns"), [("kdtree", 1), ("kdtree", 3), ("filter", 40), ("stripes", 9)]
)
def test_a_few_queries_agree_with_a_matrix_of_distances_each_time(method, columns):
    data, queries = awkward.sites_and_queries("lattice", 600, 40, columns, seed=2)
    index = ns.Index(data[:500], method=method)
    index.add(data[500:])
    for some in (queries[:2], queries[2:9], queries[9:16], queries[16:37:3], queries[:0]):
        matrix = ns.pairwise(some, data)
        order = np.argsort(matrix, kind="stable")
        for k in (1, 5):
            assert_array_equal(index.knn(some, k=k).indices, order[:, :k])
        for radius in (0.0, float(np.sort(matrix[:1].ravel())[:30].max(initial=0)), np.inf):
            inside = np.take_along_axis(matrix, order, 1) <= radius
            assert_array_equal(index.count(some, radius), inside.sum(axis=1))
            assert_array_equal(index.within(some, radius).counts, inside.sum(axis=1))
            assert_array_equal(index.within(some, radius).indices, order[inside])


def test_a_bad_row_among_a_few_is_named():
    index = ns.Index(np.arange(900.0).reshape(-1, 3), method="kdtree")
    with pytest.raises(ValueError, match="row 2, column 1 is NaN"):
        index.knn(np.array([[0, 0, 0], [1, 1, 1], [2, np.nan, 2]]))


def test_an_answer_is_not_overwritten_by_the_next():
    index = ns.Index(np.arange(900.0).reshape(-1, 3))
    near, far = np.zeros(3), np.full(3, 899.0)
    first = index.knn(near, k=1), index.within(near, 3), index.count(near, 3)
    index.knn(far, k=1), index.within(far, 30), index.count(far, 30)
    assert (first[0].indices.item(), first[1].indices.item(), first[2].item()) == (0, 0, 1)


@pytest.mark.parametrize(("query", "radius", "cause"), [(np.nan, 1, "NaN"), (0, -1, "at least 0")])
def test_bad_input_is_refused(query, radius, cause):
    index = ns.Index(np.arange(900.0).reshape(-1, 3))
    for ask in (index.within, index.count, index.knn):
        with pytest.raises(ValueError, match=cause):
            ask(np.full(3, float(query)), radius=radius)
