"""One query a call takes its own path, and must give what a batch gives."""

import awkward
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearspace as ns
from nearspace.search.batch import Batch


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


@pytest.mark.parametrize(("method", "columns"), [("kdtree", 1), ("stripes", 9), ("scan", 9)])
def test_each_query_forgets_the_last(method, columns):
    data, queries = awkward.sites_and_queries("lattice", 600, 40, columns, seed=2)
    index = ns.Index(data, method=method)
    found = np.vstack([index.knn(query, k=5).indices for query in queries])
    assert_array_equal(found, np.argsort(ns.pairwise(queries, data), kind="stable")[:, :5])


@pytest.mark.parametrize("recall", [None, 0.9])
def test_cosine_and_recall_targets_give_what_a_batch_gives(recall, monkeypatch):
    data, queries = np.random.default_rng(0).normal(size=(2, 2000, 40)).astype("f4")
    index = ns.Index(data, "cosine", "graph" if recall else "filter", recall=recall)
    batch = index.knn(queries[:20], k=10)
    with pytest.raises(ValueError, match="row 0 is all zeros"):
        index.knn(np.zeros(40, "f4"))
    monkeypatch.setattr(Batch, "run", None)  # no batch is set up for one query
    for row, query in enumerate(queries[:20]):
        found = index.knn(query, k=10)
        assert_array_equal(list(found), [batch.distances[[row]], batch.indices[[row]]])
        assert found.certified == (recall is None)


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
