"""Tables whose categories have many values, in which most distances tie."""

import numpy as np
import pytest
from oracle import check_index

import nearspace as ns
from nearspace.tables import as_table, metric


def table(rows, sizes, seed, numbers=0):
    random = np.random.default_rng(seed)
    codes = [(random.random(rows) ** 3 * size).astype(int) for size in sizes]
    columns = {f"kind{i}": [f"k{x}" for x in column] for i, column in enumerate(codes)}
    measures = {"qty": random.integers(1, 4, rows), "price": random.lognormal(size=rows)}
    measures["price"][random.random(rows) < 0.1] = np.nan
    return as_table(columns | dict(list(measures.items())[:numbers]))


@pytest.mark.parametrize("numbers", [0, 1, 2])
@pytest.mark.parametrize("sizes", [[90], [900], [3, 200, 60], [50, 40, 60, 70]], ids=str)
def test_answers_are_a_scans_through_changes(sizes, numbers):
    rows = table(700, sizes, 0, numbers)
    weighted = metric(categories=rows.names[: len(sizes)], weights={"kind0": 0.3})
    index = ns.Index(rows[:600], weighted, "categories")
    index.add(rows[600:])
    index.remove(range(0, 700, 7))
    queries = table(30, [2 * size for size in sizes], 1, numbers)
    check_index(index, rows[index.ids], queries, ids=index.ids)


@pytest.mark.parametrize("numbers", [0, 1])
def test_so_are_they_where_the_groups_are_too_many_to_list(numbers):
    """Two in three rows share each of nine columns, so a row is in hundreds of large groups."""
    random = np.random.default_rng(0)
    codes = random.integers(300, size=(9, 630)) * (random.random((9, 630)) < 1 / 3)
    columns = {f"kind{i}": [f"k{x}" for x in column] for i, column in enumerate(codes)}
    rows = as_table(columns | ({"price": random.random(630)} if numbers else {}))
    index = ns.Index(rows[:600], metric(categories=list(columns)), "categories")
    groups = index._snapshot.segments[0].method._grouped[0]
    assert (np.diff(groups.starts)[~groups.split] > 100).any()
    check_index(index, rows[:600], rows[600:])


@pytest.mark.parametrize(
    ("sizes", "numbers"), [([9000], 0), ([5000, 5000], 0), ([2000, 4000], 1), ([99, 900, 4000], 2)]
)
def test_thousands_of_categories_are_not_scanned(sizes, numbers):
    found = ns.Index(table(20_000, sizes, 0, numbers), metric(categories="kind0")).knn(k=10)
    assert found.evaluations.mean() < (100 if numbers < 2 else 200)
