import numpy as np
import pytest
from scipy import sparse

import nearspace as ns
from nearspace import metrics


def whole_numbers(rows, columns, seed):
    """Their products are exact, and often tie."""
    return np.random.default_rng(seed).integers(-4, 5, (rows, columns)).astype(np.float32)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_every_query_agrees_with_a_matrix_product(form):
    items, queries = whole_numbers(400, 37, 0), whole_numbers(20, 37, 1)
    items[5] = queries[3] = 0
    products, index = queries @ items.T, ns.Index(form(items), "dot")
    found = index.knn(form(queries), k=7)
    best = np.argsort(-products, axis=1, kind="stable")[:, :7]
    assert np.array_equal(found.indices, best)
    assert np.array_equal(found.similarities, np.take_along_axis(products, best, 1))
    assert np.array_equal(found.distances, -found.similarities)
    assert np.array_equal(ns.pairwise(form(queries), form(items), "inner_product"), -products)
    for least in (60, 0, -60):
        counts = (products >= least).sum(axis=1)
        assert np.array_equal(index.within(form(queries), min_similarity=least).counts, counts)
        assert np.array_equal(index.count(form(queries), -least), counts)
    pairs, own = index.pairs(min_similarity=100), items @ items.T
    assert len(pairs) == np.triu(own >= 100, 1).sum() > 0
    assert np.array_equal(pairs.similarities, own[pairs.left, pairs.right])


def test_a_product_that_overflows_is_refused():
    with pytest.raises(ValueError, match="rescale"):
        ns.distance([1e200, 0], [1e200, 0], "dot")


@pytest.mark.parametrize(
    "use",
    [
        lambda rows: ns.greedy(rows, metric="dot"),
        lambda rows: ns.nets.duplicates(rows, metric="dot"),
        lambda rows: ns.dimension.intrinsic(rows, metric="dot"),
        lambda rows: ns.profile(rows, metric="dot"),
        lambda rows: ns.greedy(ns.Index(rows, "dot").prototype),
        lambda rows: ns.Index(rows, metrics.snowflake("dot", 0.5)),
        lambda rows: ns.Index(rows, metrics.inner_product() + metrics.euclidean()),
    ],
)
def test_what_needs_a_distance_refuses_it(use):
    with pytest.raises(ValueError, match="inner_product is not a distance"):
        use(whole_numbers(100, 4, 0))


@pytest.mark.parametrize("metric", ["tanimoto", "dice"])
def test_an_item_at_exactly_the_least_similarity_is_found(metric):
    index = ns.Index([set(range(size)) for size in range(1, 41)], metric)
    for size in (10, 20, 30):
        sizes = np.arange(1, 41)
        low, high = np.minimum(sizes, size), np.maximum(sizes, size)
        true = low / high if metric == "tanimoto" else 2 * low / (low + high)
        for least in true:
            found = index.within([set(range(size))], min_similarity=least)
            assert sorted(found.indices) == np.flatnonzero(true >= least).tolist()
            assert found.similarities.min() == pytest.approx(least, abs=1e-15)
    tenth = index.knn([set(range(1 if metric == "dice" else 2))], k=40).similarities
    assert 0.1 in tenth


def test_cosine_similarities_and_their_limits():
    index = ns.Index([[1.0, 0], [3, 4], [-1, 0]], "cosine")
    found = index.knn([1.0, 0], k=3, min_similarity=0.6)
    assert found.similarities.tolist() == [[1, 0.6, -np.inf]]
    with pytest.raises(ValueError, match="at most 1"):
        index.within([1.0, 0], min_similarity=80)
    with pytest.raises(ValueError, match="at least 0"):
        index.within([1.0, 0], -0.5)
    with pytest.raises(TypeError, match="only one"):
        index.count([1.0, 0], 0.5, min_similarity=0.5)
    with pytest.raises(ValueError, match="no similarity"):
        _ = ns.Index([0, 1]).knn(k=1).similarities
    with pytest.raises(ValueError, match="no similarity"):
        ns.Index([0, 1]).pairs(min_similarity=0.5)


def test_it_holds_through_filters_changes_and_a_file(tmp_path):
    items, queries = whole_numbers(3000, 37, 2), whole_numbers(20, 37, 3)
    groups = np.arange(3000) % 20
    index = ns.Index(items[:2500], "dot", "products", tags={"group": groups[:2500]})
    index.add(items[2500:], tags={"group": groups[2500:]})
    index.remove(np.arange(100))
    index.save(tmp_path / "index")
    products = np.where(np.arange(3000) < 100, -np.inf, queries @ items.T)
    theirs = np.where(groups == np.arange(20)[:, None], products, -np.inf)
    for opened in (index, ns.load(tmp_path / "index"), ns.load(tmp_path / "index", memory="1GB")):
        assert np.array_equal(opened.knn(queries).similarities, -np.sort(-products)[:, :10])
        assert np.array_equal(opened.knn(queries[0]).similarities, -np.sort(-products)[:1, :10])
        found = opened.knn(queries, same={"group": np.arange(20)})
        assert np.array_equal(found.similarities, -np.sort(-theirs)[:, :10])
