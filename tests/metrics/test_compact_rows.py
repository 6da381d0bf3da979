import ml_dtypes
import numpy as np
import pytest

import nearspace as ns


def test_every_float16_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    assert np.array_equal(ns.pairwise([[1.0]], values[:, None], "dot")[0], -values.astype(float))


@pytest.mark.parametrize(
    ("kind", "metric", "most"), [("i1", "cosine", 2.2), ("u1", "l2", 2.2), ("f2", "l2", 1.7)]
)
def test_small_types_stay_small_and_give_the_same_answers(kind, metric, most, tmp_path):
    rows = np.random.default_rng(0).uniform(-120 * (kind != "u1"), 120, (8212, 256)).astype(kind)
    items, queries = rows[:8192], rows[8192:]
    index = ns.Index(items, metric, "filter")
    index.save(tmp_path / "index")
    assert max(index.nbytes, (tmp_path / "index").stat().st_size) <= most * items.nbytes
    true = ns.pairwise(queries.astype(float), items.astype(float), metric)
    found = ns.load(tmp_path / "index").knn(queries)
    assert np.array_equal(found.distances, np.sort(true, axis=1)[:, :10])


def test_items_and_queries_of_another_type_are_not_rounded_to_bytes():
    index = ns.Index(np.array([[0, 255], [3, 4]], np.uint8))
    index.add([[0.5, 300.0]])
    index.add(np.array([[-3, -4]], np.int8))
    found = index.knn(np.zeros(2, np.int8), k=4)
    assert found.distances.tolist() == [[5, 5, 255, np.hypot(0.5, 300)]]


def test_bfloat16_is_read_exactly():
    rows = np.array([[2.0**-100, 0], [2.0**100, 0]], ml_dtypes.bfloat16)
    assert ns.Index(rows).knn(rows * 0, k=2).distances[0].tolist() == [2.0**-100, 2.0**100]
