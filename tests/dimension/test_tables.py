import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree

from nearspace import datasets, dimension
from nearspace.dimension import neighbors


def panel(subjects=150, years=8):
    """Each subject's measurements drift a little from year to year."""
    draw = np.random.default_rng(0)
    values = draw.normal(size=(subjects, 1, 3)) + 0.1 * draw.normal(size=(subjects, years, 3))
    table = pd.DataFrame(values.reshape(-1, 3), columns=["hours", "wage", "savings"])
    names = np.repeat([f"firm {number}" for number in range(subjects)], years)
    return table.assign(firm=names, region=names, year=np.tile(np.arange(years), subjects))


def design():
    """Every judge rates every item once."""
    cells = itertools.product([f"judge {j}" for j in range(60)], "abcdefghijkl")
    table = pd.DataFrame(cells, columns=["judge", "item"])
    return table.assign(age=np.random.default_rng(0).normal(size=60).repeat(12))


def drifting_prices():
    steps = np.random.default_rng(3).normal(size=(180, 4))
    return pd.DataFrame(steps.cumsum(axis=0) + np.arange(180)[:, None], columns=list("abcd"))


def test_a_table_of_measurements_is_reliable():
    table = pd.DataFrame(datasets.gaussian(1000, 4).points, columns=list("abcd"))
    table = table.assign(total=table.sum(axis=1), plan=["basic", "plus"] * 500)
    found = dimension.intrinsic(table)
    assert found.reliable
    assert found.value == pytest.approx(4, rel=0.1)
    assert found.interval[0] < 4 < found.interval[1]


@pytest.mark.parametrize("make", [panel, lambda: panel(300, 3), design, drifting_prices])
def test_no_subset_contradicts_a_reliable_answer_or_exceeds_the_columns(make):
    table = make()
    subsets = [table.sample(frac=0.75, random_state=seed) for seed in range(4)]
    answers = [dimension.intrinsic(each) for each in (table, *subsets)]
    assert not any(each.interval[1] > table.shape[1] for each in answers)
    for claim, other in itertools.product(answers, answers):
        if claim.reliable:
            assert claim.interval[0] <= other.value <= claim.interval[1]


@pytest.mark.parametrize(("make", "columns"), [(panel, "'firm'"), (design, "'judge'")])
def test_categories_that_set_the_rows_apart_are_named(make, columns):
    found = dimension.intrinsic(make())
    assert not found.reliable
    assert columns in " ".join(found.notes)


def test_a_value_that_does_not_repeat_is_only_a_guess():
    found = dimension.intrinsic(datasets.gaussian(40, 12).points @ np.diag(0.8 ** np.arange(12)))
    assert math.isfinite(found.value)
    assert not found.reliable
    assert found.summary.startswith("between")
    assert found.notes[0].startswith("Not reliable")


def test_neighbors_without_a_quarter_are_those_that_a_new_search_finds():
    points = datasets.gaussian(400, 3).points
    distances, indices = (part[:, 1:] for part in cKDTree(points).query(points, 49))
    kept = np.random.default_rng(0).random(400) < 0.75
    found = neighbors._among(neighbors.Table(distances, indices, 399), kept).distances
    expected = cKDTree(points[kept]).query(points[kept], 33)[0][:, 1:]
    assert found.shape == expected.shape
    assert np.array_equal(found[:, :8], expected[:, :8])
    enough = kept[indices[kept]].sum(axis=1) >= 32
    assert enough.mean() > 0.5
    assert np.array_equal(found[enough], expected[enough])


def test_a_large_table_is_measured_from_every_row_whatever_the_seed():
    table = panel(subjects=5000).drop(columns=["firm", "region"])
    first, second = (dimension.intrinsic(table, seed=seed) for seed in (0, 1))
    assert not any("sample of" in note and "points" in note for note in first.notes)
    assert first.value == pytest.approx(second.value, rel=0.001)


def test_rows_that_differ_mostly_in_categories_are_never_reliable():
    draw = np.random.default_rng(0)
    table = pd.DataFrame(draw.choice([*"abcd"], (600, 6)), columns=[*"uvwxyz"])
    table = table.assign(**{name: draw.normal(size=600) for name in ("kg", "cm", "ms")})
    for seed in range(3):
        found = dimension.intrinsic(table, seed=seed)
        assert not found.reliable
        assert "Categories and texts make up" in " ".join(found.notes)


def test_a_dimension_that_only_categories_allow_is_not_reliable():
    draw = np.random.default_rng(0)
    sizes = pd.DataFrame(draw.normal(size=(1200, 8))).add_prefix("size ")
    colors = pd.DataFrame(draw.choice(["red", "blue"], (1200, 6))).add_prefix("color ")
    found = dimension.intrinsic(sizes.join(colors))
    assert not found.reliable
    assert "can hold at most 8" in found.notes[0]
