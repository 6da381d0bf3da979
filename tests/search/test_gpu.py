"""The GPU scan against the oracle. With no GPU, the processor does the same arithmetic."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import check_index

import nearspace as ns
from nearspace.cli import main
from nearspace.search import gpu
from nearspace.space import Space

torch = pytest.importorskip("torch")
SITES = 2200


@pytest.fixture(autouse=True)
def _a_device(monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr(gpu, "open_device", lambda name: torch.device("cpu"))
        monkeypatch.setattr(torch, "mm", lambda a, b, out_dtype: a.to(out_dtype) @ b.to(out_dtype))


def rows_of(kind, count=SITES + 30, columns=24):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((count, columns))
    match kind:
        case "far from the origin":
            return rows + 1.7e9
        case "tiny":
            return rows * 1e-140
        case "huge":
            return rows * 1e140
        case "heavy tails":
            return rows * np.exp(3 * rng.standard_normal((count, 1)))
        case "outliers":
            rows[::97] *= 1e12
        case "tight clusters":
            return rows[rng.integers(0, 5, count)] + 1e-6 * rows
        case "ties":
            return rng.integers(0, 2, (count, columns)) + np.eye(columns)[0]
        case "copies":
            return rows[rng.integers(0, count // 2, count)]
    return rows


KINDS = ["plain", "far from the origin", "tiny", "huge", "heavy tails", "outliers"]
KINDS += ["tight clusters", "ties", "copies"]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_answer_is_that_of_a_scan(kind, metric):
    rows = rows_of(kind)
    sites, queries = rows[:SITES], np.vstack([rows[SITES:], rows[:3], 1e6 * rows[:2]])
    index = ns.Index(sites, metric, device="cuda")
    assert index.plan.method == "gpu"
    check_index(index, sites, queries, own=False)


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [17, 1500])
def test_no_bound_is_above_its_distance(kind, metric, columns):
    rows = np.abs(rows_of(kind, 340, columns))  # sums of one sign lose the most to rounding
    space = Space.of(rows[:300], metric, signed=True)
    scan, queries = gpu.GpuScan.over(space, "cuda", 1), space.read(rows[280:])
    codes, *terms = scan._encode_queries(queries.values)
    bounds = scan._bounds(gpu._keys(codes, scan.rows, np.zeros(0)), *terms).cpu().numpy()
    assert (bounds[:, :300] <= space.matrix(queries)).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_little_more_than_the_answer_is_measured(metric):
    rows = rows_of("plain", 20_000, 100).astype(np.float32) + 0.5
    assert ns.Index(rows[50:], metric, device="cuda").knn(rows[:50]).evaluations.mean() < 13


def test_own_neighbors_pairs_filters_and_changes_are_as_on_the_processor():
    rows, tags = rows_of("copies"), {"group": np.arange(SITES + 30) % 3}
    ours, theirs = (ns.Index(rows, tags=tags, device=name) for name in ("cuda", "cpu"))
    for index in (ours, theirs):
        index.remove(np.arange(0, 100, 2))
        index.add(rows[:5] + 0.01, tags={"group": [0] * 5})
    assert (ours.plan.method, theirs.device) == ("gpu", None)
    for how in ({}, {"k": 100}, {"different": "group"}, {"among": np.arange(101, SITES, 2)}):
        assert_array_equal(list(ours.knn(**how)), list(theirs.knn(**how)))
    assert_array_equal(ours.edges(radius=4), theirs.edges(radius=4))
    assert_array_equal(list(ours.knn(rows[7])), list(theirs.knn(rows[7])))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.uint8])
def test_small_types(dtype):
    rows = (np.abs(rows_of("plain")) * 20).astype(dtype)
    check_index(ns.Index(rows[:SITES], device="cuda"), rows[:SITES], rows[SITES:], own=False)


def test_a_file_holds_no_device_and_a_pickle_does(tmp_path):
    rows = rows_of("plain")
    index = ns.Index(rows, device="cuda")
    expected = index.knn(rows[:9])
    index.save(tmp_path / "rows.nsi")
    loaded = ns.load(tmp_path / "rows.nsi")
    assert loaded.device is None
    assert_array_equal(list(loaded.knn(rows[:9])), list(expected))
    loaded.device = "cuda"
    for each in (loaded, pickle.loads(pickle.dumps(index))):
        assert each.plan.method == "gpu"
        assert_array_equal(list(each.knn(rows[:9])), list(expected))


def test_a_point_cloud_stays_with_its_tree():
    assert ns.Index(rows_of("plain", 30_000, 3), device="cuda").plan.method == "kdtree"


def test_what_a_gpu_cannot_do_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="a GPU cannot search this data"):
        ns.Index(["pear", "peach"], device="cuda")
    with pytest.raises(ValueError, match="a GPU cannot search this data"):
        ns.Index(rows_of("plain"), "manhattan", device="cuda")
    with pytest.raises(TypeError, match="no recall"):
        ns.Index(rows_of("plain"), device="cuda", recall=0.9)
    monkeypatch.undo()
    with pytest.raises(ValueError, match="must be 'cpu', 'cuda'"):
        ns.Index(rows_of("plain"), device="tpu")
    with pytest.raises(ValueError, match="there is no device 'cuda:99'"):
        ns.Index(rows_of("plain"), device="cuda:99")


def test_the_command_searches_a_file_and_a_saved_index(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", rows := rows_of("plain"))
    ns.Index(rows).save("rows.nsi")
    searched, search = [], gpu.GpuScan.search
    monkeypatch.setattr(gpu.GpuScan, "search", lambda *args: searched.append(search(*args)))
    for file in ("rows.npy", "rows.nsi"):
        answers = []
        for device in ("cpu", "cuda"):
            searched.clear()
            assert main(["search", file, "-k", "2", "--device", device]) == 0
            assert bool(searched) == (device == "cuda")
            answers.append(capsys.readouterr().out)
        assert answers[0] == answers[1]
