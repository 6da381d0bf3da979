"""Each diagnosis against a direct computation, or against a trait that was planted."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from scipy.spatial.distance import cdist, pdist
from scipy.stats import skew

from nearspace import datasets, diagnose, dimension, metrics

ROWS = np.random.default_rng(0).normal(size=(120, 3)) * [1, 3, 9] + 2


def nearest_ten(rows, metric="euclidean"):
    return np.argsort(cdist(rows, rows, metric), axis=1)[:, 1:11]


def share_lost(before, after):
    return 1 - np.mean([len(set(a) & set(b)) for a, b in zip(before, after, strict=True)]) / 10


@pytest.mark.parametrize(
    ("metric", "terms"),
    [
        ("euclidean", lambda column: pdist(ROWS[:, [column]]) ** 2),
        ("manhattan", lambda column: pdist(ROWS[:, [column]])),
        (metrics.euclidean([9, 1, 0]), lambda c: [9, 1, 0][c] * pdist(ROWS[:, [c]]) ** 2),
        ("cosine", lambda c: pdist((ROWS.T[c] / np.linalg.norm(ROWS, axis=1))[:, None]) ** 2),
    ],
)
def test_shares_are_each_columns_part_of_the_sum(metric, terms):
    sums = np.array([terms(column).sum() for column in range(3)])
    expected = {f"column {i}": share for i, share in enumerate(sums / sums.sum())}
    assert diagnose.feature_shares(ROWS, metric).shares == approx(expected, abs=1e-6)


def test_neighbor_changes_match_a_direct_comparison():
    plain = nearest_ten(ROWS)
    assert diagnose.neighbor_changes(ROWS).changed == approx(
        {
            "standardized": share_lost(plain, nearest_ten(ROWS / ROWS.std(axis=0))),
            "cosine": share_lost(plain, nearest_ten(ROWS, "cosine")),
        }
    )


def test_ties_are_not_counted_as_changes():
    lattice = np.mgrid[:12, :12].reshape(2, -1).T * 1.0
    assert diagnose.neighbor_changes(lattice).changed["standardized"] == 0


def test_concentration_and_contrast_match_a_direct_computation():
    squares = pdist(ROWS) ** 2
    assert diagnose.concentration(ROWS).spread == approx(squares.std() / squares.mean())
    distances = cdist(ROWS[:7] + 0.5, ROWS)
    found = diagnose.contrast(ROWS, queries=ROWS[:7] + 0.5)
    assert found.ratios == approx(distances.max(axis=1) / distances.min(axis=1))
    assert found.typical == approx(np.median(distances, axis=1))


def test_a_squared_distance_is_not_squared_again():
    plain = diagnose.concentration(ROWS).spread
    assert diagnose.concentration(ROWS, "sqeuclidean").spread == approx(plain)


def test_hubs_count_places_in_neighbor_lists():
    counts = np.bincount(nearest_ten(ROWS).ravel(), minlength=len(ROWS))
    found = diagnose.hubs(ROWS)
    assert found.occurrences.tolist() == counts.tolist()
    assert found.orphans.tolist() == np.flatnonzero(counts == 0).tolist()
    assert found.skewness == approx(skew(counts))


def test_copies_make_no_hub():
    found = diagnose.hubs(np.vstack([ROWS, np.repeat(ROWS[:1], 200, axis=0)]))
    assert sorted(found.occurrences) == sorted(diagnose.hubs(ROWS).occurrences)


def test_outliers_are_ranked_by_neighbor_distance():
    tenth = np.sort(cdist(ROWS, ROWS), axis=1)[:, 10]
    found = diagnose.outliers(ROWS)
    assert found.rows.tolist() == np.argsort(-tenth, kind="stable").tolist()
    assert found.distances == approx(np.sort(tenth)[::-1])
    assert not len(found.flagged)


def test_outliers_and_copies_are_found_outside_the_sample():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    rows[[123, 4567]] = [[40, 0, 0], [0, -30, 0]]
    rows[[9000, 9001, 19_999]] = rows[[5, 5, 700]]
    study = diagnose.Study(rows, sample=500)
    assert not {123, 4567, 9000} & set(study.rows)
    assert diagnose.outliers(study).flagged.tolist() == [123, 4567]
    copies = diagnose.duplicates(study)
    assert (copies.rows, copies.exact) == (20_000, 3)
    assert copies.largest == [{"row": 5, "times": 3}, {"row": 700, "times": 2}]


def test_every_row_gets_a_score_and_a_column():
    rows = np.random.default_rng(0).normal(size=(5000, 3))
    rows[4321, 1] = 25
    found = diagnose.outliers(rows, sample=5000)
    assert found.scores[:50] == approx(np.sort(cdist(rows[:50], rows), axis=1)[:, 10])
    table = diagnose.outliers(rows, sample=600).to_columns()
    assert table["row"].tolist() == list(range(5000))
    assert np.flatnonzero(table["outlier"]).tolist() == [4321] == [table["score"].argmax()]
    assert (table["column"][4321], table["share"][4321]) == ("column 1", approx(1, abs=0.02))


@pytest.mark.parametrize("columns", [1, 2, 3, 60])
@pytest.mark.parametrize("sample", [None, 500])
def test_no_normal_row_is_an_outlier(columns, sample):
    for seed in range(3):
        rows = np.random.default_rng(seed).normal(size=(4000, columns))
        assert not len(diagnose.outliers(rows, sample=sample).flagged)


@pytest.mark.parametrize("planted", [0, 1, 10])
def test_noise_is_flagged_among_rows_that_vary_as_widely(planted):
    random = np.random.default_rng(0)
    smooth = np.linalg.qr(random.normal(size=(60, 12)))[0].T
    rows = (random.normal(size=(2000, 12)) * random.uniform(0.3, 1, (2000, 1))) @ smooth
    noise = random.normal(size=(planted, 60))
    rows[:planted] = 4.3 * noise / np.linalg.norm(noise, axis=1, keepdims=True)
    found = diagnose.outliers(rows)
    assert sorted(found.flagged) == sorted(found.noisy) == list(range(planted))


def test_noise_is_flagged_beyond_real_rows_that_are_nearly_as_white():
    random = np.random.default_rng(0)
    rows = random.normal(size=(2000, 200)) * np.linspace(0.6, 1.4, 200)
    assert not len(diagnose.outliers(rows).flagged)
    rows[:10] = 1.6 * random.normal(size=(10, 200))
    assert sorted(diagnose.outliers(rows).noisy) == list(range(10))


def test_a_smoother_row_is_flagged_with_the_noise_around_it():
    random = np.random.default_rng(0)
    rows = random.normal(size=(2000, 200)) * np.linspace(0.6, 1.4, 200)
    rows[:10] = 1.6 * random.normal(size=(10, 200))
    rows[0] = (rows[0] + np.roll(rows[0], 1)) / np.sqrt(2)
    assert sorted(diagnose.outliers(rows).noisy) == list(range(10))


@pytest.mark.parametrize("columns", [8, 16, 24])
@pytest.mark.parametrize("form", [np.asarray, lambda x: {f"m{i}": c for i, c in enumerate(x.T)}])
def test_noise_is_flagged_among_few_columns(columns, form):
    random = np.random.default_rng(0)
    rows = random.standard_t(8, (2000, 3)) @ random.normal(size=(3, columns))
    rows += 0.3 * random.normal(size=rows.shape)
    assert not len(diagnose.outliers(form(rows)).noisy)
    rows[:10] = random.uniform(*np.quantile(rows, [0.001, 0.999], axis=0), (10, columns))
    assert diagnose.outliers(form(rows)).noisy.tolist() == list(range(10))


def test_a_huge_value_is_flagged_where_density_varies_widely():
    random = np.random.default_rng(0)
    rows = random.normal(size=(2000, 4)) * 10 ** random.uniform(-3, 0, (2000, 1))
    rows[7, 0] = 12
    assert diagnose.outliers(rows).flagged.tolist() == [7]


def test_a_row_that_strays_into_a_few_unused_columns_is_not_called_noise():
    random = np.random.default_rng(0)
    rows = np.c_[
        random.normal(size=(2000, 12)) @ random.normal(size=(12, 40)), np.zeros((2000, 20))
    ]
    rows[0, 40:45] = 12
    found = diagnose.outliers(rows)
    assert (found.rows[0], len(found.noisy)) == (0, 0)


@pytest.mark.parametrize("rows", [30, 100, 1000])
@pytest.mark.parametrize("law", ["uniform", "normal", "lognormal", "exponential"])
def test_chance_does_not_split_a_column_into_two_units(law, rows):
    values = getattr(np.random.default_rng(0), law)(size=(rows, 100))
    assert diagnose.outliers(values).units == ()


def test_near_duplicates_are_set_apart_by_their_gap():
    random = np.random.default_rng(0)
    rows = random.random((900, 3))
    found = diagnose.duplicates(np.vstack([rows, rows[:100] + random.normal(0, 1e-6, (100, 3))]))
    assert 1e-6 < found.near_radius < pdist(rows).min()
    assert (found.exact, found.near_share) == (0, approx(0.2))
    assert diagnose.duplicates(rows).near_radius == 0


def test_noise_columns_are_unrelated_to_the_rest_or_to_a_target():
    along, *noise = np.random.default_rng(0).random((3, 800))
    rows = np.column_stack([along, (along - 0.5) ** 2, *noise])
    assert diagnose.irrelevant_features(rows).irrelevant == ("column 2", "column 3")
    found = diagnose.irrelevant_features(rows, target=np.where(noise[0] > 0.5, "yes", "no"))
    assert found.irrelevant == ("column 0", "column 1", "column 3")
    assert diagnose.irrelevant_features(np.column_stack(noise)).irrelevant == ()


def test_a_blank_in_an_arrow_target_stays_a_class_of_its_own():
    rows = np.random.default_rng(0).random((800, 3))
    labels = [None if x > 0.5 else "a" if y > 0.5 else "b" for x, y, _ in rows]
    target = pa.chunked_array([labels]).dictionary_encode()
    found, plain = (diagnose.irrelevant_features(rows, target=t) for t in (target, labels))
    assert found.to_dict() == plain.to_dict()
    assert found.irrelevant == ("column 2",)


def test_dimension_comes_with_intervals_and_a_true_covering_curve():
    rows = datasets.swiss_roll(1500).points
    found = diagnose.dimensions(rows)
    low, high = found.intrinsic.interval
    assert low <= 2 <= high
    assert np.median(found.pointwise.values) == approx(2, abs=0.25)
    assert (np.diff(found.radii) <= 0).all()
    assert pdist(rows).max() / 2 <= found.radii[0] <= pdist(rows).max()
    slope = np.polyfit(np.log(found.radii[-8:]), np.log(found.balls[-8:]), 1)[0]
    assert slope == approx(-2, abs=0.5)


@pytest.mark.parametrize(
    ("function", "broken"),
    [
        (lambda a, b: abs(a - b), set()),
        (lambda a, b: (a - b) ** 2, {"triangle"}),
        (lambda a, b: max(a - b, 2 * (b - a)), {"symmetry"}),
    ],
)
def test_a_custom_function_has_its_axioms_checked(function, broken):
    assert set(diagnose.axioms(ROWS[:30, 0].tolist(), function).broken) == broken


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diagnose.Study([[1.0, 2.0]]), "needs 2 rows"),
        (lambda: diagnose.Study(ROWS, sample=1), "sample must be at least 2"),
        (lambda: diagnose.Study([[0, 1], [np.nan, 2]]), "row 1"),
        (lambda: diagnose.hubs(diagnose.Study(ROWS), "cosine"), "has its metric"),
        (lambda: diagnose.hubs(ROWS, k=0), "k must be at least 1"),
        (lambda: diagnose.hubs(ROWS[:5]), "needs 11 different rows"),
        (lambda: diagnose.feature_shares(ROWS, "canberra"), "not a sum over columns"),
        (lambda: diagnose.irrelevant_features(ROWS, target=[1, 2]), "one value for each"),
        (lambda: diagnose.profile(ROWS, labels=["a"]), "1 labels for 120 rows"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_dimension_of_a_small_sample_is_that_of_the_estimator():
    points = np.random.default_rng(0).normal(size=(120, 4))
    found, own = diagnose.dimensions(points).intrinsic, dimension.intrinsic(points)
    assert (found.value, found.interval, found.notes) == (own.value, own.interval, own.notes)
