import json

import numpy as np
import pytest
from matplotlib import pyplot

from nearspace import datasets, diagnose, dimension, metrics
from nearspace._jit import interpreted
from nearspace.dimension import ESTIMATORS, Survey, covering, survey

SQUARE = datasets.cube(1500).points
SLOPES = ["intrinsic", "levina_bickel", "twonn", "pointwise", "correlation", "information", "box"]
PLANES = {
    "one copy": np.r_[SQUARE, SQUARE[:1]],
    "all copied": np.repeat(SQUARE, 3, axis=0),
    "copied through float32": np.r_[SQUARE, SQUARE.astype(np.float32)],
    "a default value": np.r_[SQUARE, np.zeros((3000, 2))],
    "an outlier": np.r_[SQUARE, [[1e6, 1e6]]],
    "rounded": SQUARE.round(2),
    "lattice": np.indices((40, 40), float).reshape(2, -1).T,
}


def answers(data, metric=None):
    shared = Survey(data, metric)
    return np.array([(e.value, *e.interval) for e in (f(shared) for f in ESTIMATORS.values())])


@pytest.mark.parametrize("name", PLANES)
def test_a_plane_has_dimension_two(name):
    shared = Survey(PLANES[name])
    assert dimension.intrinsic(shared).value == 2
    values = {slope: ESTIMATORS[slope](shared).value for slope in SLOPES}
    assert values == pytest.approx(dict.fromkeys(SLOPES, 2), abs=0.3 if name == "lattice" else 0.15)


def test_what_was_done_to_the_data_is_said():
    assert "merged: 1." in str(dimension.correlation(PLANES["one copy"]))
    assert "merged: 1,500" in str(dimension.correlation(PLANES["copied through float32"]))
    assert "steps of about 0.01" in str(dimension.correlation(PLANES["rounded"]))
    assert "sample of" in str(dimension.information(datasets.cube(10_000), sample=500))


def test_units_and_offsets_change_nothing():
    points = datasets.sierpinski(1000).points
    expected = answers(points)
    for moved in (points * 1e-200, points * 1e200, points + 1e5):
        assert answers(moved) == pytest.approx(expected, rel=5e-3, nan_ok=True)


def test_a_squared_distance_has_the_dimensions_of_its_metric():
    sphere = datasets.sphere(1500).points
    expected = answers(sphere)
    assert answers(sphere, "sqeuclidean") == pytest.approx(expected, rel=0.01, nan_ok=True)
    local = dimension.pointwise(sphere, "cosine").values
    assert local == pytest.approx(dimension.pointwise(sphere).values)


@pytest.mark.parametrize("data", [SQUARE[:0], SQUARE[:1], SQUARE[:5], np.ones((100, 2))])
def test_too_few_points_are_said_plainly(data):
    for estimator in ESTIMATORS.values():
        found = estimator(data)
        assert found.summary == "no answer"
        assert found.notes[0].startswith("Too few points")


def test_rows_at_every_scale_overflow_nothing():
    rows = SQUARE[:600] * 2.0 ** np.random.default_rng(0).integers(-900, 900, (600, 1))
    shared = Survey(rows)
    with np.errstate(over="raise", invalid="raise"):
        found = {name: estimator(shared) for name, estimator in ESTIMATORS.items()}
    assert not found["correlation"].value > 0.1


def test_equidistant_points_have_no_scaling_range():
    shared = Survey(np.eye(60))
    for estimator in ESTIMATORS.values():
        assert not estimator(shared).reliable


def test_estimates_share_their_indexes_and_nets(monkeypatch):
    shared = Survey(SQUARE)
    dimension.information(shared), dimension.box(shared)
    monkeypatch.delattr(survey, "Index")
    monkeypatch.delattr(covering, "greedy")
    for estimator in (dimension.intrinsic, dimension.twonn, dimension.packing, dimension.kozma):
        assert estimator(shared).reliable


def test_threads_change_nothing():
    points = datasets.koch(6000)
    for estimator in (dimension.intrinsic, dimension.correlation, dimension.box):
        assert estimator(points, threads=1).to_dict() == estimator(points, threads=3).to_dict()


@pytest.mark.parametrize("data", [SQUARE, SQUARE[:5]])
def test_every_result_prints_plots_and_serializes(data):
    pyplot.switch_backend("agg")
    shared = Survey(data)
    results = [estimator(shared) for estimator in ESTIMATORS.values()]
    results += [dimension.spectrum(shared), dimension.multifractal(shared, [1, 2])]
    ax = pyplot.figure().subplots()
    for result in results:
        assert "nan" not in str(result)
        assert max(map(len, str(result).splitlines())) <= 80
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert result.plot(ax).lines
        ax.clear()
    figure = results[0].plot().figure
    figure.draw_without_rendering()
    assert len(figure.axes) == 2
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dimension.intrinsic([[0, 1], [np.nan, 2]]), "row 1"),
        (lambda: dimension.correlation(SQUARE, weights=[1, 2]), "each of 1500 rows"),
        (lambda: dimension.correlation(SQUARE, weights=-SQUARE[:, 0]), "row 0 has weight"),
        (lambda: dimension.correlation(SQUARE, scales=(2, 1)), "low < high"),
        (lambda: dimension.correlation(SQUARE, theiler=-1), "theiler"),
        (lambda: dimension.information(SQUARE, theiler=2000), "Theiler window"),
        (lambda: dimension.correlation(Survey(SQUARE), seed=1), "options already"),
        (lambda: dimension.intrinsic(SQUARE, sample=3), "at least 20"),
        (lambda: dimension.intrinsic(SQUARE, sample="most"), "or 'all'"),
        (lambda: dimension.renyi(SQUARE, np.nan), "q must"),
        (lambda: dimension.pointwise(SQUARE, k=2), "at least 3"),
        (lambda: dimension.extremal(SQUARE, graph="star"), "graph must"),
        (lambda: dimension.delay_embed(SQUARE, 2), "one column"),
        (lambda: dimension.delay_embed([1, 2, 3], 3, lag=2), "span 5 steps"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("estimator", [dimension.extremal, dimension.pointwise, dimension.energy])
@pytest.mark.parametrize("sides", [(300,), (3000,), (60, 60), (27, 27, 27)])
def test_an_interval_allows_for_a_grid(estimator, sides):
    found = estimator(np.indices(sides).reshape(len(sides), -1).T)
    assert found.interval[0] < len(sides) < found.interval[1]
    assert found.value == pytest.approx(len(sides), rel=0.15)


@pytest.mark.parametrize("measure", [dimension.intrinsic, diagnose.profile])
def test_a_graph_with_an_island_is_refused_by_row(measure):
    road = np.diag([1.0] * 28 + [0.0], k=1)
    with interpreted(), pytest.raises(ValueError, match=r"row 29 is infinitely|far from row 29:"):
        measure(np.arange(30), metrics.shortest_path(road))
