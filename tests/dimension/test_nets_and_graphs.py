import numpy as np
import pytest

from nearspace import datasets, dimension

GRAPHS = ["neighbor", "tree", "tour", "matching"]


@pytest.mark.parametrize(
    "make", [datasets.cantor, datasets.koch, datasets.sierpinski, datasets.cube]
)
def test_box_dimension_and_its_kin(make):
    sample = make(20_000, seed=7)
    survey = dimension.Survey(sample)
    assert dimension.box(survey).value == pytest.approx(sample.dimension, rel=0.04)
    assert dimension.box(survey, grid=True).value == pytest.approx(sample.dimension, rel=0.04)
    for estimator in (dimension.packing, dimension.kozma, dimension.assouad):
        found = estimator(survey)
        assert found.value == pytest.approx(sample.dimension, rel=0.08)
        assert found.interval[0] <= sample.dimension <= found.interval[1]


def test_the_reciprocals_part_box_from_assouad():
    survey = dimension.Survey(datasets.reciprocals(20_000))
    assert dimension.box(survey).value == pytest.approx(0.5, abs=0.01)
    assert dimension.assouad(survey).interval[0] > 0.7
    assert dimension.hausdorff(survey).interval[0] == 0


@pytest.mark.parametrize("sample", [datasets.cube(20_000, 5), datasets.menger(20_000)])
def test_the_interval_allows_for_edges_that_hide_a_higher_dimension(sample):
    low, high = dimension.box(sample).interval
    assert low <= sample.dimension <= high


@pytest.mark.parametrize("make", [datasets.cube, datasets.ball])
def test_edges_do_not_lower_the_box_dimension_of_a_solid(make):
    assert dimension.box(make(20_000, 3, seed=7)).value == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("law", ["standard_normal", "standard_cauchy", "standard_exponential"])
def test_thin_tails_do_not_lower_the_box_dimension(law):
    survey = dimension.Survey(getattr(np.random.default_rng(7), law)((20_000, 2)))
    found = dimension.box(survey)
    assert found.value == pytest.approx(2, rel=0.04)
    assert "denser half" in " ".join(found.notes)
    for each in (found, dimension.kozma(survey), dimension.box(survey, grid=True)):
        assert each.interval[0] <= 2 <= each.interval[1]


@pytest.mark.parametrize("seed", range(2))
def test_the_hump_that_tails_leave_is_not_taken_for_the_box_dimension(seed):
    cloud = np.random.default_rng(seed).normal(size=(20_000, 3))
    assert dimension.box(cloud).value == pytest.approx(3, rel=0.03)


def test_a_sparse_part_of_higher_dimension_is_kept():
    line = np.c_[np.random.default_rng(7).random(14_000), np.full(14_000, 1.5)]
    assert dimension.box(np.r_[line, datasets.cube(6000).points]).value > 1.6


def test_a_flat_curve_from_a_small_cloud_is_only_a_lower_bound():
    survey = dimension.Survey(datasets.gaussian(600, 6))
    for estimator in (dimension.box, dimension.packing, dimension.kozma):
        assert not estimator(survey).reliable


def test_hausdorff_is_a_bracket_with_a_reason():
    sample = datasets.bedford_mcmullen(20_000)
    found = dimension.hausdorff(sample)
    assert np.isnan(found.value)
    assert 1.3 < found.interval[0] < sample.dimensions["hausdorff"] < found.interval[1] < 1.6
    assert "countable" in found.notes[0]


def test_content_turns_at_the_box_dimension():
    survey = dimension.Survey(datasets.sierpinski(5000))
    below, above = (dimension.content(survey, t).values for t in (1.3, 1.9))
    assert below[0] > 2 * below[-1]
    assert above[0] < above[-1] / 2


def test_doubling_constants():
    assert dimension.doubling_constant(np.arange(1000.0)).value == 4
    # A disc holds at most 19 points that are half its radius apart.
    plane = dimension.doubling_constant(datasets.cube(5000))
    assert 13 <= plane.value <= 19 <= plane.interval[1]
    assert dimension.doubling_constant(np.eye(40)).value == 40


@pytest.mark.parametrize("graph", GRAPHS)
def test_extremal_graphs(graph):
    found = dimension.extremal(datasets.sierpinski(4000), graph=graph)
    assert found.value == pytest.approx(1.585, rel=0.05)
    assert ("heuristic" in str(found)) == (graph in ("tour", "matching"))


@pytest.mark.parametrize("graph", GRAPHS)
def test_one_long_edge_does_not_decide_a_graph(graph):
    square = datasets.cube(1500).points
    points = np.r_[square, 0.9 * square + 1000, [[1e6, 1e6]]]
    assert dimension.extremal(points, graph=graph).value == pytest.approx(2, abs=0.2)


def test_an_edge_power_above_the_dimension_is_called_out():
    found = dimension.extremal(datasets.cantor(3000), beta=1)
    assert not found.reliable
    assert "lower beta" in str(found)
