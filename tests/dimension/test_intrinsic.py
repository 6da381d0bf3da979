import itertools
import math

import numpy as np
import pytest
from scipy.spatial import cKDTree
from sklearn.datasets import load_digits

from nearspace import datasets, dimension, metrics
from nearspace.dimension import manifold, shape, tangent, verdict
from nearspace.dimension.growth import Growth, corrected_growth


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("make", "truth"),
    [
        (datasets.cube, 3),
        (datasets.cube, 20),
        (datasets.sphere, 12),
        (datasets.gaussian, 40),
        (datasets.torus, 8),
    ],
)
def test_manifolds(make, truth):
    found = dimension.intrinsic(make(2500, truth, seed=5))
    assert found.value == truth
    assert found.interval[0] <= truth <= found.interval[1]


@pytest.mark.parametrize(
    ("sample", "noise"),
    [
        (datasets.swiss_roll(2500), 0.2),
        (datasets.cube(2500, 6), 0.03),
        (datasets.helix(2500), 0.004),
    ],
)
def test_noise_is_looked_past_and_shows_on_the_curve(sample, noise):
    found = dimension.intrinsic(sample.embedded(30, noise=noise))
    assert found.value == sample.dimension
    assert found.curve.slopes[0] > 1.3 * sample.dimension
    assert "noise" in str(found)


def test_a_thick_curved_sheet_is_a_surface_and_a_flattened_cloud_is_not():
    assert dimension.intrinsic(datasets.swiss_roll(20_000).embedded(3, noise=0.5)).value == 2
    assert dimension.intrinsic(datasets.sphere(2500).embedded(3, noise=0.1)).value == 2
    assert dimension.intrinsic(datasets.gaussian(2500, 3).points * [1, 1, 0.3]).value == 3


@pytest.mark.parametrize(
    "make", [datasets.cantor, datasets.koch, datasets.sierpinski_carpet, datasets.henon]
)
def test_a_fractal_is_not_rounded(make):
    sample = make(5000)
    assert dimension.intrinsic(sample).value == pytest.approx(sample.dimension, rel=0.04)


@pytest.mark.parametrize("make", [datasets.koch, datasets.sierpinski, datasets.henon])
@pytest.mark.parametrize("added", [0, 3])
def test_a_fractal_is_seen_above_noise(make, added):
    sample = make(10_000, seed=5)
    found = dimension.intrinsic(sample.embedded(2 + added, noise=0.002))
    assert found.value == pytest.approx(sample.dimension, rel=0.1)
    assert "noise" in str(found)


@pytest.mark.parametrize("make", [datasets.koch, datasets.sierpinski_carpet])
def test_thick_noise_in_a_dense_sample_is_not_the_dimension(make):
    assert dimension.intrinsic(make(20_000, seed=5).embedded(5, noise=0.015)).value <= 2


@pytest.mark.parametrize("seed", range(3))
def test_the_gaps_between_clusters_are_not_taken_for_a_line(seed):
    draw = np.random.default_rng(seed)
    centers = draw.normal(size=(50, 3))[draw.integers(50, size=10_000)]
    widths = draw.choice([0.003, 0.1], (10_000, 1))
    assert dimension.intrinsic(centers + widths * draw.normal(size=(10_000, 3))).value > 2.7


def power_law():
    """The spectrum of pictures and embeddings: two leading directions, then a slow decline."""
    return rng().normal(size=(2500, 120)) * np.r_[3, 2.5, np.arange(1, 119) ** -0.5]


def clusters():
    draw = rng()
    return 3 * draw.normal(size=(10, 50))[draw.integers(10, size=2000)] + draw.normal(
        size=(2000, 50)
    )


def colors():
    draw = rng()
    return draw.random((20_000, 1)) + draw.normal(size=(20_000, 3)) * [0.1, 0.05, 0.03]


@pytest.mark.parametrize(("make", "least"), [(power_law, 12), (clusters, 30), (colors, 2.7)])
def test_leading_directions_are_not_taken_for_the_dimension(make, least):
    assert dimension.intrinsic(make()).value >= least


def pictures():
    """Four leading directions over detail that fades slowly, as one kind of garment has."""
    return rng().normal(size=(1500, 200)) * np.r_[5, 4, 2.6, 2.3, 1.5 * np.arange(1, 197) ** -0.45]


@pytest.mark.parametrize("make", [pictures, lambda: load_digits().data])
def test_an_answer_repeats_with_another_seed_and_on_a_subset(make):
    rows = make()
    seeds = [dimension.intrinsic(rows, seed=seed) for seed in range(3)]
    subsets = [dimension.intrinsic(np.delete(rows, np.s_[skip::4], axis=0)) for skip in range(4)]
    first = seeds[0]
    assert first.value > 8
    assert [each.value for each in seeds] == pytest.approx([first.value] * 3, rel=0.03)
    for each in subsets:
        assert each.value == pytest.approx(first.value, rel=0.1)
        assert each.interval[0] < first.value < each.interval[1]


def test_a_gap_in_neighborhoods_of_one_size_is_no_dimension():
    def view(size, rank):
        variances = np.where(np.arange(size) < rank, 1.0, 0.1)[None]
        return shape.LocalPCA(size, 1.0, variances, variances.sum(axis=1), clumped=False)

    def claimed(*views):
        return {found.rank for found in tangent.surfaces(views, 100) if found.score >= 1}

    assert claimed(view(40, 13), view(96, 13)) == {13}
    assert claimed(view(40, 13), view(96, 46)) == set()


def test_an_interval_covers_two_readings_that_conflict():
    noisy = dimension.Survey(datasets.cube(2500, 6).embedded(30, noise=0.03))
    solid = dimension.Survey(datasets.gaussian(2500, 30))
    growth, views = Growth.of(manifold._tables(noisy)), shape.local_pca(noisy, 10)
    assert verdict.verdict(growth, tangent.Shape.of(views, 30, 2500)).value == 6
    mixed = tangent.Shape.of([views[0], shape.local_pca(solid, 10)[0]], 30, 2500)
    found = verdict.verdict(growth, mixed)
    assert found.interval[0] == 6 < 9 < found.value < found.interval[1]
    assert "covers both" in " ".join(found.notes)


def test_an_interval_covers_both_sides_of_a_doubtful_leap_out_of_clumps():
    draw = rng()
    centers, offsets = draw.random((500, 1, 4)), draw.normal(size=(500, 3, 4))
    spreads = np.geomspace(0.002, 0.03, 25)
    found = [dimension.intrinsic((centers + s * offsets).reshape(-1, 4)) for s in spreads]
    assert any("clumps" in str(each) for each in found)
    for one, following in itertools.pairwise(found):
        assert one.interval[0] <= following.value <= one.interval[1]


def test_every_point_is_measured_unless_a_sample_is_asked_for():
    points = datasets.gaussian(6000, 4).points
    ratios = np.log(cKDTree(points).query(points, 6)[0][:, 1:])
    exact = 1 / (ratios[:, -1:] - ratios[:, :-1]).mean()
    for sample in (None, "all", 10**6):
        assert dimension.levina_bickel(points, k=5, sample=sample).value == pytest.approx(exact)
    some = dimension.levina_bickel(points, k=5, sample=300)
    assert some.value != pytest.approx(exact)
    assert some.interval[0] < exact < some.interval[1]
    assert "300 of the 6,000" in some.notes[0]


def test_a_large_set_is_sampled_enough_for_the_seed_not_to_matter():
    rows = rng().normal(size=(20_000, 40)) * 0.85 ** np.arange(40)
    found = [dimension.intrinsic(rows, "manhattan", seed=seed) for seed in range(3)]
    assert "Measured from a sample" in " ".join(found[0].notes)
    assert [each.value for each in found] == pytest.approx([found[0].value] * 3, rel=0.03)


def test_a_redundant_column_does_not_make_a_thin_cloud_solid():
    cloud = rng().normal(size=(600, 28)) * 0.75 ** np.arange(28)
    assert dimension.intrinsic(np.c_[cloud, cloud[:, :2] ** 2 / 1e5]).value < 15


def test_points_that_pile_up_get_no_answer():
    found = dimension.intrinsic(2.0 ** -np.arange(300))
    assert math.isnan(found.value)
    assert "No scaling range" in found.notes[0]


def test_a_range_can_be_given():
    noisy = datasets.cube(20_000).embedded(4, noise=0.01)
    assert dimension.intrinsic(noisy, scales=(0.08, 0.2)).value == pytest.approx(2, abs=0.2)
    assert dimension.intrinsic(noisy, scales=(0, 0.02)).value > 3.3


def test_a_square_is_undone_and_a_snowflake_divides():
    square = datasets.cube(1500)
    assert dimension.intrinsic(square, "sqeuclidean").value == 2
    assert dimension.intrinsic(square, metrics.snowflake("euclidean", 0.5)).value == 4


def test_a_function_needs_no_coordinates():
    points = [tuple(row) for row in datasets.sphere(300).points]
    assert dimension.intrinsic(points, lambda a, b: math.dist(a, b)).value == 2


def test_the_shortfall_on_a_ball_matches_a_simulation():
    points = datasets.ball(3000, 15).points
    distances = cKDTree(points).query(points, [3, 17])[0]
    low, high = (sum(1 / np.arange(1, k)) - sum(1 / np.arange(1, 3000)) for k in (2, 16))
    growth = (high - low) / np.diff(np.log(distances)).mean()
    assert growth < 13
    assert corrected_growth(growth, low, high) == pytest.approx(15, rel=0.03)


def test_the_plain_estimators_follow_their_formulas():
    points = datasets.gaussian(800, 6).points
    distances = cKDTree(points).query(points, 21)[0][:, 1:]
    logs = np.log(distances[:, -1:] / distances[:, :-1])
    assert dimension.levina_bickel(points).value == pytest.approx(1 / logs.mean())
    assert dimension.pointwise(points).values == pytest.approx(18 / logs.sum(axis=1))
    ratios = np.sort(np.log(distances[:, 1] / distances[:, 0]))[:720, None]
    line = np.linalg.lstsq(ratios, -np.log(1 - np.arange(720) / 800))[0]
    assert dimension.twonn(points).value == pytest.approx(line[0])


def test_pointwise_tells_a_line_from_a_square():
    line = np.c_[rng().random(2000), np.full(2000, 3.0)]
    points = np.r_[line, datasets.cube(2000).points, line[:1]]
    local = dimension.pointwise(points, k=40)
    assert np.median(local.values[:2000]) == pytest.approx(1, abs=0.05)
    assert np.median(local.values[2000:]) == pytest.approx(2, abs=0.15)
    assert local.values[-1] == local.values[0]
    low, high = local.intervals[:2000].T
    assert 0.9 < np.mean((low < 1) & (high > 1)) < 0.99
    asked = dimension.pointwise(points, queries=[[0.5, 3], [0.5, 0.5]], k=200)
    assert asked.values == pytest.approx([1, 2], rel=0.2)


def test_neighbor_distances_alone_are_enough():
    points = datasets.ball(3000, 8).points
    distances = cKDTree(points).query(points, 33)[0]  # with each point's own zero
    assert dimension.from_neighbors(distances, 3000).value == pytest.approx(8, rel=0.05)
    with pytest.raises(ValueError, match="row 0"):
        dimension.from_neighbors([[np.nan, 1]], 3000)
