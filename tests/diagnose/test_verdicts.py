"""The profile names each planted fault, and keeps quiet where there is none."""

import re

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import nearspace as ns
from nearspace import datasets
from nearspace._jit import interpreted


def clusters(random):
    centers = 2 * random.normal(size=(8, 6))[random.integers(8, size=1000)]
    return (centers + random.normal(size=(1000, 6))) @ random.normal(size=(6, 60))


def principal_components(random):
    return PCA(40, svd_solver="full").fit_transform(random.permutation(load_digits().data)[:1000])


def people(random):
    return {"age": random.uniform(20, 70, 500), "pay": random.uniform(2e4, 9e4, 500)}


def shoppers(random, rows=600):
    age = random.normal(45, 8, rows)
    pay = 1000 * age * random.lognormal(0, 0.2, rows)
    plan = np.where(age + random.normal(0, 5, rows) > 45, "plus", "basic")
    return {"age": age, "pay": pay, "height": random.normal(170, 9, rows), "plan": plan}


def with_towns(random):
    towns = ["".join(random.choice(list("abcdefgh"), 7)) for _ in range(260)]
    return shoppers(random) | {"town": random.choice(towns, 600)}


def with_noise_columns(random):
    angle = random.uniform(0, 7, 1000)
    return np.c_[np.cos(angle), np.sin(angle), random.normal(size=(1000, 9))]


def with_near_copies(random):
    rows = random.random((800, 3))
    return np.r_[rows, rows[:150] + 1e-6 * random.normal(size=(150, 3))]


HEALTHY = {
    "cube": lambda random: random.random((1000, 3)),
    "few rows": lambda random: random.random((40, 3)),
    "Gaussian": lambda random: random.normal(size=(1000, 10)) @ random.normal(size=(10, 10)),
    "diagonal": lambda random: random.random((500, 1)) * np.ones(100),
    "swiss roll": lambda random: datasets.swiss_roll(1000, seed=random.integers(99)),
    "lattice": lambda random: np.mgrid[:10, :10, :10].reshape(3, -1).T * 1.0,
    "terrain": lambda random: random.random((1000, 3)) * [1000, 700, 30] + [5e5, 5e6, 0],
    "clusters": clusters,
    "principal components": principal_components,
    "table in mixed units": people,
}
FAULTY = {
    "hidden_weights": lambda random: random.random((1000, 3)) * [1, 1000, 1],
    "concentration": lambda random: random.random((500, 100)),
    "irrelevant": with_noise_columns,
    "hubs": lambda random: random.normal(size=(2000, 40)),
    "duplicates": lambda random: random.random((500, 3))[random.integers(500, size=1000)],
    "near_duplicates": with_near_copies,
    "outliers": lambda random: np.r_[random.normal(size=(999, 3)), [[15, 15, 15]]],
    "lengths": lambda random: random.random((1000, 30)) * random.uniform(1, 9, (1000, 1)),
    "many_categories": with_towns,
    "missing_code": lambda random: people(random) | {"age": np.r_[[-999] * 50, 20:70:450j]},
}


def kinds(verdicts):
    return {verdict.kind for verdict in verdicts}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_data_gets_no_warning(name, seed):
    report = ns.profile(HEALTHY[name](np.random.default_rng(seed)), seed=seed)
    assert report.warnings == ()
    assert report.verdicts[0].level == "good"
    assert kinds(report.verdicts) <= {"healthy", "dimension", "hidden_weights"}


@pytest.mark.parametrize("kind", FAULTY)
def test_a_planted_fault_is_named(kind):
    report = ns.profile(FAULTY[kind](np.random.default_rng(0)))
    assert kind in kinds(report.verdicts)
    assert ("healthy" in kinds(report.verdicts)) == (not report.warnings)


def test_the_diagonal_is_called_a_line():
    verdicts = ns.profile(HEALTHY["diagonal"](np.random.default_rng(0))).verdicts
    assert verdicts[1].headline == "100 columns behave like about 1 dimension"


@pytest.mark.parametrize("kind", FAULTY)
def test_every_call_that_is_advised_runs(kind):
    data = FAULTY[kind](np.random.default_rng(0))
    (verdict,) = (verdict for verdict in ns.profile(data).verdicts if verdict.kind == kind)
    if kind in ("concentration", "hubs") and not verdict.command:  # nothing cures noise
        return
    result = eval(verdict.command, {"ns": ns, "np": np, "data": data})
    if isinstance(result, ns.diagnose.Profile):
        assert kind not in kinds(result.verdicts)


def test_massive_rows_are_named_and_their_column_is_not_blamed():
    rows = clusters(np.random.default_rng(0))
    rows[::40, 17] += 5000  # enough of them to be each other's ten nearest
    assert ns.diagnose.feature_shares(rows).shares["column 17"] > 0.9
    report = ns.profile(rows)
    (warning,) = report.warnings
    assert sorted(report.outliers.flagged) == list(range(0, 1000, 40))
    assert (warning.kind, "column 17" in warning.evidence) == ("outliers", True)
    assert report.weights.shares["column 17"] < 0.1


def test_an_outlier_that_silences_its_column_is_a_warning():
    table = people(np.random.default_rng(0)) | {"height": np.linspace(150, 200, 500)}
    table["pay"][3] = 5e7
    (warning,) = ns.profile(table).warnings
    assert "inflates the scale of pay" in warning.evidence
    assert warning.command == "ns.profile(data, scale='robust')"


def test_chance_is_blamed_only_once_the_columns_are_shuffled():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1000, 30)) @ random.normal(size=(30, 200)) / 8
    rows += random.normal(size=rows.shape)
    report = ns.profile(rows)
    assert report.contrast.typical_over_nearest < 1.3
    assert "concentration" not in kinds(report.verdicts)
    shuffled = ns.profile(random.permuted(rows, axis=0))
    assert shuffled.warnings[0].headline == "The nearest row is no nearer than chance would make it"


@pytest.mark.parametrize("seed", range(3))
def test_a_table_of_shuffled_columns_is_not_called_meaningful(seed):
    random = np.random.default_rng(seed)
    table = shoppers(random)
    assert ns.profile(table).verdicts[0].kind == "healthy"
    report = ns.profile({name: random.permutation(values) for name, values in table.items()})
    assert report.contrast.typical_over_nearest > 3
    assert "healthy" not in kinds(report.verdicts)
    assert "no nearer than chance" in report.verdicts[0].headline


@pytest.mark.parametrize("form", [list, lambda texts: {"name": texts}])
def test_random_strings_are_told_from_words(form):
    random = np.random.default_rng(0)

    def strings(count, length):
        return ["".join(random.choice(list("abcdefghijklmnop"), length)) for _ in range(count)]

    words = [a + b for a in strings(40, 4) for b in random.choice(strings(12, 3), 10, False)]
    assert ns.profile(form(words), "levenshtein").verdicts[0].kind == "healthy"
    codes = [f"no-{text}" for text in strings(400, 7)]
    (warning,) = ns.profile(form(codes), "levenshtein").warnings
    assert "no nearer than chance" in warning.headline


def test_random_bits_are_told_from_bits_with_a_pattern():
    bits = clusters(np.random.default_rng(0)) > 3
    assert ns.profile(bits).verdicts[0].kind == "healthy"
    shuffled = ns.profile(np.random.default_rng(1).permuted(bits, axis=0))
    assert "no nearer than chance" in shuffled.verdicts[0].headline


def test_values_that_were_added_to_are_outliers_and_not_another_unit():
    rows = load_digits().data
    rows[:40, 20] += 1000
    found = ns.profile(rows).outliers
    assert (sorted(found.flagged), found.units) == (list(range(40)), ())


@pytest.mark.parametrize("wrong", [10, 30, 60, 250])
@pytest.mark.parametrize(
    ("name", "factor"), [("pay", 1000), ("pay", 12), ("height", 0.01), ("height", 1 / 2.54)]
)
def test_rows_in_another_unit_are_named_with_their_column(name, factor, wrong):
    table = shoppers(np.random.default_rng(0))
    table[name][:wrong] *= factor
    report = ns.profile(table)
    (warning,), (unit,) = report.warnings, report.outliers.units
    assert warning.headline == f"{name} seems to be in another unit in {wrong} rows"
    assert unit.factor == pytest.approx(factor, rel=0.25)
    scores = report.outliers.to_columns()
    assert scores["outlier"][:wrong].all()
    assert set(scores["column"][:wrong]) == {name}


@pytest.mark.parametrize("wrong", [12, 60, 200])
@pytest.mark.parametrize(
    ("usual", "other", "said"),
    [
        ((1, 0), (1.8, 32), "in Fahrenheit, and not in Celsius"),
        ((1.8, 32), (1, 0), "in Celsius, and not in Fahrenheit"),
        ((1, 0), (1, 273.15), "in Kelvin, and not in Celsius"),
    ],
)
def test_another_scale_of_temperature_is_named(usual, other, said, wrong):
    random = np.random.default_rng(0)
    low = random.normal(6, 5, 600)
    high, wind = low + random.normal(8, 3, 600), random.gamma(4, size=600)
    table = {"temp_min": low, "temp_max": high * usual[0] + usual[1], "wind": wind}
    assert not ns.profile(table).warnings
    table["temp_max"][:wrong] = high[:wrong] * other[0] + other[1]
    report = ns.profile(table)
    (warning,), (unit,) = report.warnings, report.outliers.units
    assert said in warning.evidence
    assert (unit.column, unit.rows.tolist()) == ("temp_max", list(range(wrong)))


def test_a_few_values_that_are_far_too_small_are_named_with_a_round_factor():
    table = shoppers(np.random.default_rng(0))
    table["pay"][:3] /= 1000
    (warning,) = ns.profile(table).warnings
    assert "1,000 times smaller than expected in rows 0, 1, 2." in warning.evidence
    table["pay"][3:30] = 0  # beside which a tiny value is no surprise
    assert ns.diagnose.outliers(table).units == ()


def test_rows_of_zeros_that_are_near_to_everything_are_named():
    rows = np.random.default_rng(0).normal(size=(600, 30)) @ np.eye(30, 60)
    rows[:5] = 0
    rows[5:] /= np.linalg.norm(rows[5:], axis=1, keepdims=True)
    (hubs,) = (verdict for verdict in ns.profile(rows).warnings if verdict.kind == "hubs")
    assert re.search(r"Row [0-4] \(all zeros\)", hubs.evidence)


def test_the_rows_of_a_small_category_are_no_outliers():
    places = np.random.default_rng(0).random((2, 3000))
    state = np.where(places[0] < 0.5, "west", "east")
    state[:4] = "tiny"
    assert not len(ns.profile({"a": places[0], "b": places[1], "state": state}).outliers.flagged)


def test_a_leak_is_found_in_a_column_of_codes_and_its_advice_keeps_the_target():
    table = shoppers(np.random.default_rng(0))
    table["case"] = [f"C{row}" * (plan == "plus") for row, plan in enumerate(table["plan"])]
    (warning,) = ns.profile(table, target="plan").warnings
    assert warning.headline == "case all but gives away the target"
    assert eval(warning.command, {"ns": ns, "data": table}).leaks == {}


def test_two_kinds_of_rows_are_not_two_units():
    table = shoppers(np.random.default_rng(0))
    table["age"][:100] /= 6  # children, as their height confirms
    table["height"][:100] -= 35
    assert ns.profile(table).outliers.units == ()


def test_two_groups_in_a_small_table_are_not_two_units():
    random = np.random.default_rng(0)
    hardness = np.repeat([15, 80], 30) * random.lognormal(0, 0.15, 60)
    table = {"hardness": hardness, "mortality": random.normal(1500, 150, 60)}
    assert ns.profile(table).outliers.units == ()


def test_a_large_factor_alone_does_not_make_a_unit():
    table = shoppers(np.random.default_rng(0))
    table["pay"][:200] = np.repeat([90, 110, 130, 150, 240], [20, 20, 20, 20, 120])
    table["age"][:200] -= 30  # pocket money
    assert ns.profile(table).outliers.units == ()


def test_columns_that_hardly_vary_are_not_advised_to_be_standardized():
    rows = load_digits().data
    rows[:, 20] *= 1000
    (warning,) = ns.profile(rows).warnings
    after = eval(warning.command, {"ns": ns, "data": rows})
    assert kinds(after.verdicts) == {"healthy", "dimension"}


def test_the_usual_distances_are_those_of_all_rows_whatever_the_seed():
    rows = clusters(np.random.default_rng(0))
    nearest = np.median(np.sort(cdist(rows, rows), axis=1)[:, 1])
    for seed in range(2):
        found = ns.profile(rows, seed=seed).contrast
        assert found.usual_nearest == pytest.approx(nearest)
        assert found.typical_over_nearest == pytest.approx(np.median(pdist(rows)) / nearest, 0.02)


def test_an_embedding_beside_an_unrelated_column_is_not_chance():
    random = np.random.default_rng(0)
    rows = random.normal(size=(500, 45)) @ random.normal(size=(45, 200))
    recipe = ns.tables.metric(weights={"price": 0.01})
    report = ns.profile({"embedding": list(rows), "price": random.random(500)}, recipe)
    assert report.contrast.typical_over_nearest < 1.5
    assert "concentration" not in kinds(report.verdicts)


def test_noise_columns_are_found_beside_weakly_related_ones():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1000, 100)) @ random.normal(size=(100, 300)) / 10
    report = ns.profile(np.c_[rows, 2 * random.normal(size=(1000, 100))])
    assert kinds(report.warnings) == {"irrelevant"}
    assert report.relevance.irrelevant == tuple(f"column {i}" for i in range(300, 400))
    assert report.warnings[0].command == "ns.profile(np.delete(data, np.r_[300:400], axis=1))"


def test_a_column_that_gives_away_the_target_is_a_warning(caplog):
    random = np.random.default_rng(0)
    table = people(random)
    risk = table["age"] + random.normal(0, 15, 500)
    table = {name: values[risk.argsort()] for name, values in table.items()}
    left = np.sort(risk) > 50  # as in a file that is sorted by its target
    table |= {"left": np.where(left, "yes", "no")}
    assert ns.profile(table, target="left").warnings == ()
    table["fee"] = np.where(left, random.uniform(5, 9, 500), np.nan)
    report = ns.profile(table, ns.tables.metric(target="left"))
    assert report.warnings[0].headline == "fee all but gives away the target"
    assert not eval(report.warnings[0].command, {"ns": ns, "data": table}).leaks
    assert "target='left'" in report.warnings[0].command
    assert "fee all but gives away left" in caplog.text
    matrix = np.c_[table["pay"], np.log(table["age"])]
    assert list(ns.profile(matrix, target=table["age"]).leaks) == ["column 1"]


def test_rows_that_the_distance_cannot_tell_apart_are_no_copies():
    table = people(np.random.default_rng(0))
    table = {name: np.r_[values, values[:100]] for name, values in table.items()}
    table["visits"] = np.random.default_rng(1).random(600)
    table["visits"][500:503] = table["visits"][:3]
    report = ns.profile(table, ns.tables.metric(ignore="visits"))
    assert (report.duplicates.exact, report.duplicates.indistinct) == (3, 97)
    assert kinds(report.warnings) == {"indistinct"}


def test_a_profile_shows_one_dimension_and_it_is_that_of_the_underlying_metric():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1000, 5)) @ np.linalg.qr(random.normal(size=(60, 5)))[0].T
    report = ns.profile(rows, "cosine")
    assert re.findall(r"bout ([\d.]+) (?:dim|ind)", str(report)) == ["4"]
    assert np.median(report.dimension.pointwise.values) == pytest.approx(4, abs=0.5)


def test_examples_show_true_neighbors_from_all_rows():
    rows = np.random.default_rng(0).random((3000, 3))
    groups = ns.profile(np.r_[rows, rows], sample=300).examples.groups
    assert len(groups) == 3
    for group in groups:
        distances = np.linalg.norm(rows - rows[group.rows[0] % 3000], axis=1)
        assert [row % 3000 for row in group.rows] == np.argsort(distances)[:4].tolist()
        assert np.array(group.cells, float) == pytest.approx(rows[np.argsort(distances)[:4]], 1e-3)


def test_following_the_advice_clears_the_warning():
    rows = FAULTY["hidden_weights"](np.random.default_rng(0))
    (warning,) = ns.profile(rows).warnings
    assert warning.headline == "column 1 decides >99.99% of the distance"
    assert warning.command == "ns.profile(data, scale='standard')"
    with interpreted():
        assert ns.profile(rows[:30], scale="standard").warnings == ()
        assert kinds(ns.profile(rows[:30]).warnings) == {"hidden_weights"}


@pytest.mark.parametrize(
    ("function", "warning"),
    [
        (lambda a, b: abs(a - b), None),
        (lambda a, b: max(a - b, 2 * (b - a)), "This distance breaks symmetry"),
        (lambda a, b: a - b, "This distance breaks nonnegativity"),
    ],
)
def test_a_custom_distance_is_checked_first(function, warning):
    report = ns.profile(np.random.default_rng(0).random(40).tolist(), function)
    assert [verdict.headline for verdict in report.warnings[:1]] == [warning] * bool(warning)


def test_strings_name_themselves_and_skip_what_needs_columns():
    words = [f"{number**3:x}" for number in range(60)] + ["a far longer string than any other"]
    with interpreted():
        report = ns.profile(words)
    assert report.metric == "levenshtein"
    assert report.labels[report.outliers.flagged[0]] == words[-1]
    assert {"weights", "changes", "relevance"} <= set(report.skipped)


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_the_overall_unit_changes_no_verdict(unit):
    rows = FAULTY["hidden_weights"](np.random.default_rng(0))
    plain, scaled = ns.profile(rows), ns.profile(rows * unit)
    assert scaled.verdicts == plain.verdicts
    assert scaled.contrast.median == pytest.approx(plain.contrast.median)


def test_a_sample_is_stated_and_repeats_on_any_number_of_threads():
    rows = np.random.default_rng(0).random((5000, 3))
    one, many, other = (
        ns.profile(rows, sample=800, seed=seed, threads=threads)
        for seed, threads in [(0, 1), (0, 3), (1, 1)]
    )
    assert one.scope == "5,000 rows x 3 columns, euclidean distance, measured on a sample of 800"
    assert one.to_dict() == many.to_dict() != other.to_dict()


@pytest.mark.parametrize("bins", [2, 4, 8])
def test_a_copy_of_the_target_in_bins_is_a_leak(bins):
    table = shoppers(np.random.default_rng(0))
    assert ns.profile(table, target="pay").leaks == {}
    table["band"] = [f"band {rank * bins // 600}" for rank in table["pay"].argsort().argsort()]
    (warning,) = ns.profile(table, target="pay").warnings
    assert warning.headline == "band gives away part of the target"


@pytest.mark.parametrize("blanks", [False, True])
def test_a_column_that_is_set_only_after_the_rarer_outcome_is_a_leak(blanks):
    random = np.random.default_rng(0)
    table = shoppers(random) | {"left": random.random(600) < 0.3}
    called = random.random(600) < 0.7
    for flag, leaks in (called, []), (called & table["left"], ["call"]):
        table["call"] = np.where(flag, random.random(600), np.nan) if blanks else flag
        assert list(ns.profile(table, target="left").leaks) == leaks


@pytest.mark.parametrize("metric", [None, "euclidean", ns.tables.metric(ignore="height")])
def test_the_target_counts_neither_in_the_distance_nor_in_the_search_that_is_advised(metric):
    table = shoppers(np.random.default_rng(0))
    del table["plan"]
    table |= {"years": table["age"] / 2 + np.random.default_rng(1).random(600)}
    report = ns.profile(table, metric, target="pay")
    assert "pay" not in report.weights.shares
    assert "No column gives it away" in str(report)
    found = eval(report.verdicts[0].command, {"ns": ns, "data": table, "metric": metric})
    row, nearest = report.examples.groups[0].rows[:2]
    assert found.indices[row, 0] == nearest


def test_another_unit_is_found_where_only_a_category_explains_the_size():
    random = np.random.default_rng(0)
    town = random.integers(30, size=900)
    sales = random.lognormal(0, 2.5, 30)[town] * random.lognormal(0, 0.2, 900)
    table = {"town": [f"town {n}" for n in town], "day": random.random(900), "sales": sales}
    assert ns.diagnose.outliers(table).units == ()
    sales[:30] *= 100
    (unit,) = ns.diagnose.outliers(table).units
    assert (unit.column, unit.rows.tolist()) == ("sales", list(range(30)))


def test_a_column_that_names_the_source_does_not_explain_away_a_large_factor():
    table = shoppers(np.random.default_rng(0)) | {"shop": ["Osaka"] * 100 + ["Ohio"] * 500}
    table["pay"][:100] *= 150
    assert [unit.column for unit in ns.diagnose.outliers(table).units] == ["pay"]


def test_a_long_tail_is_not_called_an_error_but_a_slip_is():
    random = np.random.default_rng(0)
    people = 1e4 * (1 - np.linspace(0, 0.9995, 2000)) ** -0.9
    towns = {"name": [f"Town of {n:x}" for n in random.integers(2**40, size=2000)]}
    towns |= {"east": random.random(2000), "north": random.random(2000), "people": people}
    report = ns.profile(towns)
    (verdict,) = (verdict for verdict in report.verdicts if verdict.kind == "outliers")
    assert f'Row 1999 ("{towns["name"][-1]}")' in verdict.evidence
    assert ("long tail" in verdict.evidence, "errors" in verdict.advice) == (True, False)
    people[-1] *= 1000
    assert "for errors" in ns.profile(towns).warnings[0].advice


def test_rows_that_match_by_chance_are_told_from_rows_entered_twice():
    table = shoppers(np.random.default_rng(0))
    coarse = {"age": table["age"].round(), "plan": table["plan"]}
    twice = {name: np.r_[values, values[:100]] for name, values in table.items()}
    said = ["by chance" in ns.profile(rows).warnings[0].evidence for rows in (coarse, twice)]
    assert said == [True, False]


def test_trying_a_cure_for_hubs_says_nothing_of_scaling(caplog):
    with caplog.at_level("INFO"):
        report = ns.profile(FAULTY["hubs"](np.random.default_rng(0)) + 5)
    assert "scale='standard'" in report.warnings[-1].command
    assert "scaled by" not in caplog.text


def test_a_column_that_predicts_the_target_is_not_called_noise():
    rows = with_noise_columns(np.random.default_rng(0))
    (warning,) = ns.profile(rows, target=rows[:, 2] + rows[:, 3] > 0).warnings
    assert warning.command == "ns.profile(np.delete(data, np.r_[4:11], axis=1), target=target)"


def test_the_command_that_lists_exact_copies_does_not_ignore_their_text():
    random = np.random.default_rng(0)
    words = ["red", "late", "early", "broken", "fine", "parcel", "driver", "door", "rain"]
    remarks = np.array([" ".join(random.choice(words, 12)) for _ in range(500)])
    first = np.r_[0:500, 0:20]
    table = {name: column[first] for name, column in (people(random) | {"remark": remarks}).items()}
    study = ns.diagnose.Study(table, file=ns.diagnose.InputFile(["t.csv"], np.arange(520), first))
    assert study.free_text == ["remark"]
    commands = {verdict.kind: verdict.command for verdict in ns.profile(study).verdicts}
    assert commands["duplicates"] == "nearspace dupes t.csv --radius 0"


@pytest.mark.parametrize("named", [True, False])
def test_rows_are_labelled_by_name_and_never_by_a_column_that_most_lack(named):
    numbers = np.random.default_rng(0).normal(size=(3, 200))
    names = [f"person {row}" for row in range(200)]
    sites = [f"https://example.org/{row}" if row % 5 == 0 else None for row in range(200)]
    first = {"id": np.arange(200) + 7000, "name": names} if named else {"url": sites}
    labels = ns.profile(first | dict(zip("abc", numbers, strict=True))).labels
    assert bool(labels) == named
    assert labels == {row: names[row] for row in labels}
