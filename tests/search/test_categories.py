"""Tables of nothing but categories, in which nearly every distance ties."""

import numpy as np
import pytest
from oracle import check_index

import nearspace as ns
from nearspace.tables import as_table, metric


def table(rows, sizes, seed):
    random = np.random.default_rng(seed)
    codes = [(random.random(rows) ** 3 * size).astype(int) for size in sizes]
    return as_table({f"kind{i}": [f"k{x}" for x in column] for i, column in enumerate(codes)})


@pytest.mark.parametrize("sizes", [[90], [900], [3, 200, 60]], ids=str)
def test_answers_are_a_scans_through_changes(sizes):
    rows = table(400, sizes, 0)
    weighted = metric(categories=rows.names, weights={"kind0": 0.3})
    index = ns.Index(rows[:300], weighted, "categories")
    index.add(rows[300:])
    index.remove(range(0, 400, 7))
    check_index(index, rows[index.ids], table(30, [2 * size for size in sizes], 1), ids=index.ids)


@pytest.mark.parametrize("sizes", [[9000], [5000, 5000]], ids=str)
def test_thousands_of_categories_are_not_scanned(sizes):
    found = ns.Index(table(20_000, sizes, 0), metric(categories="kind0")).knn(k=10)
    assert found.evaluations.mean() < 100
