import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace.cli import main
from nearspace.index import matching
from nearspace.search.results import Neighbors

COUNT = 6000


def fading(count=COUNT, columns=40, seed=0):
    normal = np.random.default_rng(seed).standard_normal((count, columns))
    return (normal / np.arange(1, columns + 1) ** 0.5).astype(np.float32)


def awkward(name):
    sites, random = fading(), np.random.default_rng(1)
    match name:
        case "heavy tails":
            return random.standard_t(1.5, sites.shape).astype(np.float32)
        case "copies":
            return sites[random.integers(COUNT // 3, size=COUNT)]
        case "merged copies":
            return np.vstack([sites[:5000], np.repeat(sites[:4], 250, axis=0)])
        case "near copies":
            sites[:1200] = sites[-30:].repeat(40, axis=0) + 1e-4 * sites[:1200]
        case "ties":
            return random.integers(0, 3, (COUNT, 12)).astype(np.float32)
        case "outliers":
            sites[::200] *= 1e4
        case "far from the origin":
            return sites + np.float32(3000)
        case "tiny":
            return sites * np.float32(1e-30)
        case "wide":
            return fading(columns=20) @ fading(20, 403, seed=1)
    return sites


SITES = fading()


def recall_of(found, sites, metric="euclidean"):
    """Of every third row. Also checks that distances are true and ordered, with no id twice."""
    rows, k = np.arange(0, len(sites), 3), found.indices.shape[1]
    matrix = cdist(sites[rows], sites, metric)
    matrix[np.arange(len(rows)), rows] = np.inf
    measured = np.take_along_axis(matrix, found.query_ids.searchsorted(found.indices[rows]), 1)
    np.testing.assert_allclose(found.distances[rows], measured, rtol=1e-9)
    gaps, steps = np.diff(found.distances), np.diff(found.indices)
    assert ((gaps > 0) | ((gaps == 0) & (steps > 0))).all()
    assert np.isin(found.indices, found.query_ids).all()
    return np.mean(measured <= np.partition(matrix, k - 1)[:, k - 1, None] * (1 + 1e-12))


@pytest.mark.parametrize(
    ("k", "target"), [(1, 0.95), (5, 0.8), (10, 0.95), (10, 0.99), (50, 0.95), (70, 0.9)]
)
def test_it_reaches_the_target_and_reports_what_it_measured(k, target):
    found = ns.Index(SITES, recall=target).knn(k=k)
    reached, (low, high) = recall_of(found, SITES), found.recall.interval
    assert target - 0.01 <= reached < 1
    assert low - 0.01 < reached < high + 0.01
    assert (found.recall.k, found.own, found.certified.any()) == (k, True, False)


@pytest.mark.parametrize(
    "name",
    [
        "heavy tails",
        "copies",
        "merged copies",
        "near copies",
        "ties",
        "outliers",
        "far from the origin",
        "tiny",
        "wide",
    ],
)
def test_awkward_data(name):
    sites = awkward(name)
    found = ns.Index(sites, method="ivf", recall=0.95).knn(k=10)
    assert found.recall is not None
    assert recall_of(found, sites) >= 0.94


@pytest.mark.parametrize("metric", ["cosine", "cityblock"])
def test_other_metrics(metric):
    sites = SITES * np.random.default_rng(0).lognormal(0, 0.2, (COUNT, 1)).astype(np.float32)
    found = ns.Index(sites, metric, "ivf", recall=0.95).knn(k=10)
    assert found.recall is not None
    assert recall_of(found, sites, metric) >= 0.94


def test_a_site_whose_cells_hold_too_few_still_gets_all_its_neighbors():
    sites = awkward("outliers")
    found = ns.Index(sites, recall=0.05).knn(k=20)
    assert found.recall is not None
    assert found.valid.all()
    assert recall_of(found, sites) >= 0.04


@pytest.mark.parametrize(
    ("sites", "k"),
    [
        (fading(columns=40, count=20)[np.arange(COUNT) % 20] + 1e-4 * SITES, 10),  # too fine
        (SITES[np.arange(COUNT) % 100], 10),  # few differ
        (SITES, 200),
    ],
)
def test_it_is_exact_where_codes_would_not_help(sites, k):
    found = ns.Index(sites, recall=0.9).knn(k=k)
    assert found.recall is None
    assert found.certified.all()
    assert recall_of(found, sites) == 1


def test_a_row_beyond_the_range_of_the_codes_rules_them_out():
    sites = np.vstack([SITES[1:], SITES[:1] * np.float32(1e25)])
    found = ns.Index(sites, recall=0.9).knn(k=10)
    assert found.recall is None
    assert recall_of(found, sites) >= 0.89


def test_answers_repeat_for_any_threads_and_after_saving(tmp_path):
    index = ns.Index(SITES, method="ivf", recall=0.9, threads=1)
    found, pickled = index.knn(k=10), pickle.loads(pickle.dumps(index))
    index.save(tmp_path / "own.nsi")
    threaded = ns.Index(SITES, method="ivf", recall=0.9, threads=7)
    for other in (index, pickled, threaded, ns.load(tmp_path / "own.nsi")):
        again = other.knn(k=10)
        assert (again.indices == found.indices).all()
        assert again.recall == found.recall


def test_removed_items_are_neither_asked_about_nor_found():
    index, kept = ns.Index(SITES, recall=0.95), np.arange(COUNT) % 7 > 0
    index.remove(np.flatnonzero(~kept))
    found = index.knn(k=10)
    assert (found.query_ids == np.flatnonzero(kept)).all()
    assert recall_of(found, SITES[kept]) >= 0.94
    assert found.to_sparse().shape == (COUNT, COUNT)


def test_a_radius_cuts_the_same_rows():
    index = ns.Index(SITES, recall=0.9)
    whole = index.knn(k=10)
    radii = whole.distances[np.arange(COUNT), np.arange(COUNT) % 10]
    cut = index.knn(k=10, radius=radii)
    assert (cut.indices == np.where(whole.distances <= radii[:, None], whole.indices, -1)).all()
    assert np.isinf(cut.distances[~cut.valid]).all()


def test_epsilon_stays_a_guarantee():
    found = ns.Index(SITES, recall=0.5).knn(k=5, epsilon=1e-12)
    assert found.certified.all()
    assert recall_of(found, SITES) == 1


def test_the_command_line_says_what_it_measured(tmp_path, capsys, monkeypatch):
    np.save(tmp_path / "sites.npy", SITES)
    monkeypatch.setattr(matching, "_ENTRIES", 10_000)
    search = ["search", str(tmp_path / "sites.npy"), "--recall", "0.95"]
    assert main([*search, "--method", "ivf", "-k", "5"]) == 0
    out, err = capsys.readouterr()
    rows = np.loadtxt(out.splitlines()[1:], delimiter=",", usecols=(0, 2, 3)).reshape(COUNT, 5, 3)
    found = Neighbors(rows[..., 2], rows[..., 1].astype(int), rows[:, 0, 0], None, None, COUNT)
    assert recall_of(found, SITES) >= 0.94
    assert "measured recall 0.9" in err
    np.save(queries := tmp_path / "queries.npy", SITES[:600] + 0.01)
    assert main([*search, "-q", str(queries)]) == 0
    assert "it is exact, since a recall of 0.95 would save no time" in capsys.readouterr().err
    assert main([*search, "--method", "ivf", "-q", str(queries)]) == 0
    assert "a check of some of 600 queries measured recall" in capsys.readouterr().err
