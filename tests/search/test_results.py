import sys

import narwhals
import numpy as np
import pandas as pd
import pytest

import nearspace as ns


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_neighbors_become_a_frame_without_their_padding(library):
    frame = ns.Index([0, 1, 5]).knn([0.25, 20, 4], k=2, radius=2).to_frame(library)
    assert type(frame).__module__.startswith(library)
    frame = narwhals.from_native(frame)
    assert frame.filter(narwhals.col("neighbor").is_null())["query"].to_list() == [1]
    assert frame.drop_nulls().to_dict(as_series=False) == {
        "query": [0, 0, 2],
        "rank": [1, 2, 1],
        "neighbor": [0, 1, 2],
        "distance": [0.25, 0.75, 1.0],
    }


def test_the_graph_of_the_sites_is_square_and_indexed_by_id():
    index = ns.Index([0, 9, 1, 1, 7])
    index.remove([1, 4])
    graph = index.knn(k=1).to_sparse()
    assert graph.shape == (5, 5)
    assert dict(graph.todok()) == {(0, 2): 1, (2, 3): 0, (3, 2): 0}
    assert index.within([1], 0).to_sparse().shape == (1, 5)


def test_pairs_become_a_symmetric_graph_and_a_frame():
    pairs = ns.Index([0, 0, 3]).pairs(3)
    assert pairs.to_sparse().nnz == 6
    assert pairs.to_sparse().toarray().tolist() == [[0, 0, 3], [0, 0, 3], [3, 3, 0]]
    assert pairs.to_frame().to_numpy().tolist() == [[0, 1, 0], [0, 2, 3], [1, 2, 3]]


class Tensor:
    def __init__(self, values):
        self.values = np.array(values)

    def __array__(self, dtype=None, copy=None):
        return self.values


class Buffer:
    def __init__(self, values):
        self.values = np.array(values)
        self.__array_interface__ = self.values.__array_interface__


@pytest.mark.parametrize("wrap", [Tensor, Buffer, lambda rows: memoryview(np.array(rows))])
def test_anything_with_the_array_interface_is_accepted(wrap):
    index = ns.Index(wrap([[0.0, 0, 0], [3, 4, 0]]))
    index.add(wrap([[0.0, 0, 1]]))
    assert index.knn(wrap([[0.0, 0, 0]]), k=3).distances.tolist() == [[0, 1, 5]]


@pytest.mark.parametrize("wrap", [iter, lambda items: dict(enumerate(items)).values(), pd.Series])
@pytest.mark.parametrize(
    "items", [[[0.0, 0], [3, 4], [3, 5]], ["cat", "dog", "dot"], [{1}, {2, 3}, {2, 3, 4}]]
)
def test_any_collection_of_items_is_read_like_a_list(wrap, items):
    index = ns.Index(wrap(items[:2]))
    index.add(wrap(items[2:]))
    assert index.knn(wrap(items[1:]), k=2).indices.tolist() == [[1, 2], [2, 1]]
    assert ns.pairwise(wrap(items)).tolist() == ns.pairwise(items).tolist()


def test_a_missing_frame_library_names_its_install_command(monkeypatch):
    found = ns.Index([0, 1, 5]).knn(k=1)
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(ImportError, match="pip install polars"):
        found.to_frame("polars")


@pytest.mark.parametrize("edges", ["directed", "symmetric", "mutual"])
@pytest.mark.parametrize("itself", [False, True])
def test_a_graph_has_just_its_edges_and_keeps_those_of_length_zero(edges, itself):
    points = np.random.default_rng(0).integers(0, 6, (60, 2))
    found = ns.Index(points).knn(k=3)
    linked = np.eye(60, dtype=bool) & itself
    np.put_along_axis(linked, found.indices, True, axis=1)
    linked = {"directed": linked, "symmetric": linked | linked.T, "mutual": linked & linked.T}
    for result in (found, found.to_matches()):
        graph = (result.with_self() if itself else result).to_sparse(edges).tocoo()
        assert sorted(zip(*graph.coords, strict=True)) == list(
            map(tuple, np.argwhere(linked[edges]))
        )
        assert np.array_equal(graph.data, ns.pairwise(points)[graph.coords])
        assert (graph.data[graph.row != graph.col] == 0).any()


def test_graph_options_need_own_neighbors():
    index = ns.Index([0, 1, 5])
    assert index.within(radius=0.5).to_sparse("symmetric").nnz == 0
    with pytest.raises(ValueError, match="no queries"):
        index.knn([2], k=1).with_self()
    with pytest.raises(ValueError, match="no queries"):
        index.knn([2], k=1).to_sparse("mutual")
    with pytest.raises(ValueError, match="directed, symmetric or mutual"):
        index.knn(k=1).to_sparse("both")
