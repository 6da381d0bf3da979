"""Distributions, groups, graphs, matrices and the user's functions."""

import numba
import numpy as np
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal
from oracle import check_index
from rapidfuzz.distance import Levenshtein
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, directed_hausdorff, pdist

import nearspace as ns
from nearspace import metrics
from nearspace._jit import interpreted
from nearspace.space import Space

RANDOM = np.random.default_rng(0)
SHARES = RANDOM.random((12, 11)) * (RANDOM.random((12, 11)) < 0.7)


@pytest.mark.parametrize("name", ["canberra", "braycurtis", "jensenshannon"])
def test_columnwise_values_agree_with_scipy(name):
    x, y = SHARES[:6], SHARES[6:]
    with interpreted():
        assert_allclose(ns.pairwise(x, y, name), cdist(x, y, name), rtol=1e-12)
        check_index(ns.Index(y, name), y, x)


def test_hellinger_and_weighted_jaccard():
    roots = np.sqrt(SHARES / SHARES.sum(axis=1, keepdims=True))
    pairs = SHARES[:, None], SHARES
    overlap = np.minimum(*pairs).sum(axis=2) / np.maximum(*pairs).sum(axis=2)
    with interpreted():
        assert_allclose(ns.pairwise(SHARES, None, "hellinger"), cdist(roots, roots) / 2**0.5)
        assert_allclose(ns.pairwise(SHARES, None, "weighted_jaccard"), 1 - overlap)


def test_jensen_shannon_keeps_its_digits_for_near_distributions():
    gap = 2.0**-30  # the divergence is gap squared over 2, to 18 digits
    with interpreted():
        found = ns.distance([0.5, 0.5], [0.5 + gap, 0.5 - gap], "jensenshannon")
    assert found == pytest.approx(gap / 2**0.5, rel=1e-12)


@pytest.mark.parametrize("name", ["hellinger", "jensenshannon"])
def test_what_is_no_distribution_is_refused(name):
    with pytest.raises(ValueError, match="row 1, column 0 is -1"):
        ns.Index([[1, 2], [-1, 2]], name)
    with pytest.raises(ValueError, match="row 1 is all zeros"):
        ns.Index([[1, 2], [0, 0]], name)


def test_uniform():
    with interpreted():
        for items in (["a", "b", "a"], [[1, 2], [2, 1], [1, 2]], [{1}, {2}, {1}], [1, 2, 1.0]):
            assert ns.pairwise(items, None, "uniform")[0].tolist() == [0, 1, 0]


def test_hausdorff_agrees_with_scipy():
    clouds = [RANDOM.random((size % 5 + 1, 2)) for size in range(12)]
    one_way = np.array([[directed_hausdorff(a, b)[0] for b in clouds] for a in clouds])
    assert_allclose(ns.pairwise(clouds, None, "hausdorff"), np.maximum(one_way, one_way.T))
    with interpreted():
        check_index(ns.Index(clouds[3:], "hausdorff"), clouds[3:], clouds[:3])
        assert ns.distance({"cat", "dog"}, {"cart"}, metrics.hausdorff("levenshtein")) == 4
        with pytest.raises(ValueError, match="row 1 is empty"):
            ns.Index([clouds[0], np.empty((0, 2))], "hausdorff")


def test_edit_distance_over_the_uniform_metric_is_levenshtein():
    sentences = [[letter * 2 for letter in text] for text in samples.strings(12, range(7), "abc")]
    expected = [[Levenshtein.distance(a, b) for b in sentences] for a in sentences]
    with interpreted():
        assert_array_equal(ns.pairwise(sentences, None, metrics.edit()), expected)
        check_index(ns.Index(sentences[3:], metrics.edit()), sentences[3:], sentences[:3])


@pytest.mark.parametrize("directed", [False, True])
def test_shortest_paths_agree_with_scipy(directed):
    edges = RANDOM.random((25, 25)) * (RANDOM.random((25, 25)) < 0.06)
    with interpreted():
        found = ns.pairwise(np.arange(25), None, metrics.shortest_path(edges, directed=directed))
    assert_allclose(found, shortest_path(edges, directed=directed))


def test_bad_graphs_and_nodes_are_refused():
    with pytest.raises(ValueError, match="row 0, column 1 is -1"):
        metrics.shortest_path([[0, -1], [1, 0]])
    with pytest.raises(ValueError, match="row 1 is 2, not a whole number from 0 to 1"):
        ns.Index([0, 2], metrics.shortest_path([[0, 1], [1, 0]]))


def test_a_precomputed_matrix():
    square, outside = cdist(SHARES[3:], SHARES[3:]), cdist(SHARES[:3], SHARES[3:])
    with interpreted():
        index = ns.Index(square, "precomputed")
        assert_array_equal(index.knn(k=2).indices, square.argsort()[:, 1:3])
        assert_array_equal(index.knn(outside, k=2).indices, outside.argsort()[:, :2])
        assert ns.distance(1, 4, metrics.precomputed(pdist(SHARES[3:]))) == square[1, 4]
    with pytest.raises(ValueError, match="row 0, column 1 is nan"):
        metrics.precomputed([[0, np.nan], [1, 0]])


@pytest.mark.parametrize("declared", [False, True])
def test_a_function_is_called_on_real_items_only(declared):
    places = dict(enumerate(RANDOM.random(80).tolist(), 1000))

    def gap(a, b):
        return abs(places[a] - places[b])

    ids = list(places)
    index = ns.Index(ids[4:], metrics.declare(gap) if declared else gap)
    check_index(index, ids[4:], ids[:4], own=False)


def test_a_declared_metric_saves_calls():
    points = RANDOM.random(600).tolist()
    index = ns.Index(points, metrics.declare(lambda a, b: abs(a - b)))
    assert index.knn(points[:10], k=1).evaluations.mean() < 100


def test_an_exception_reaches_the_caller_intact():
    error = KeyError("mine")

    def failing(a, b):
        raise error

    with pytest.raises(KeyError) as caught:
        ns.Index([object(), object()], failing).knn(k=1)
    assert caught.value is error


@pytest.mark.parametrize("result", [-1.0, np.nan])
def test_a_negative_or_nan_result_is_an_error(result):
    index = ns.Index([0, 1, 2], lambda a, b: result if b == 2 else 1.0)
    with pytest.raises(ValueError, match="to row 2 is negative or NaN"):
        index.knn([7], k=1)


def test_a_numba_function_is_compiled_in():
    @numba.njit
    def first_gap(a, b):
        if a[0] > 5:
            raise OverflowError("mine")
        return abs(a[0] - b[0])

    assert Space.of(SHARES, first_gap).compiled
    assert_array_equal(ns.pairwise(SHARES, None, first_gap), abs(SHARES[:, :1] - SHARES[:, 0]))
    with pytest.raises(OverflowError, match="mine"):
        ns.pairwise(SHARES + 6, None, first_gap)


def test_condensed_distances_are_not_taken_for_the_numbers_of_items():
    with pytest.raises(ValueError, match="squareform"):
        ns.Index([1, 1, 2], "precomputed")
