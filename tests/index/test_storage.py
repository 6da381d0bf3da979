import copy
import errno
import json
import multiprocessing
import os
import pickle
import pickletools
import resource
import signal
import stat
import struct
import subprocess
import sys
from dataclasses import dataclass

import joblib
import numpy as np
import pytest
import xxhash
from numpy.testing import assert_array_equal
from oracle import check_index

import nearspace as ns
from nearspace import stored
from nearspace.index.snapshot import lock_of
from nearspace.index.storage import update

POINTS = np.random.default_rng(0).random((300, 3))
QUERIES = POINTS[:6] + 0.01


@pytest.fixture
def path(tmp_path):
    ns.Index(POINTS).save(tmp_path / "points.nsi")
    return tmp_path / "points.nsi"


def rewrite_manifest(path, edit):
    """Change a file as another version would have written it, by the documented layout."""
    content = path.read_bytes()
    start = struct.unpack_from("<Q", content, 16)[0]
    manifest = json.loads(content[start:])
    edit(manifest)
    text = json.dumps(manifest).encode()
    ending = struct.pack("<Q", start + len(text)) + xxhash.xxh3_128_hexdigest(text).encode()
    path.write_bytes(content[:24] + ending + content[64:start] + text)


def test_a_read_only_file_is_searched_and_changed_in_memory(path):
    path.chmod(0o444)
    before, index = path.read_bytes(), ns.load(path)
    assert index.plan == ns.Index(POINTS).plan
    assert not index._snapshot.segments[0].method.space.points.values.flags.writeable
    index.add(QUERIES)
    index.remove([0])
    check_index(index, np.concatenate([POINTS[1:], QUERIES]), QUERIES, ids=range(1, 306))
    assert path.read_bytes() == before


@pytest.mark.parametrize("memory", [None, "64MB"])
def test_an_open_index_outlives_its_file(path, memory):
    index = ns.load(path, memory=memory)
    ns.Index([1, 2]).save(path)
    check_index(index, POINTS, QUERIES, own=False)


def overwritings(path):
    """As `cp` does with an index of the same size and a smaller one, and as `dd` does in part."""
    sound, other = path.read_bytes(), path.with_name("other.nsi")
    for points in (POINTS[::-1], POINTS[:2]):
        ns.Index(points).save(other)
        yield other.read_bytes()
    yield b""
    yield sound[:2000] + bytes(len(sound) - 2000)


@pytest.mark.parametrize("verify", [True, False])
def test_an_open_index_is_not_changed_when_its_file_is_overwritten(path, verify):
    index = ns.load(path, verify=verify)
    for content in overwritings(path):
        path.write_bytes(content)
        check_index(index, POINTS, QUERIES, own=False)


def test_an_index_on_disk_refuses_a_file_that_was_overwritten(path):
    index = ns.load(path)
    index.add(QUERIES + 5)  # a second segment, so that the first must be read again
    index.save(path)
    index, sound = ns.load(path, memory="64MB", verify=False), path.read_bytes()
    for content in overwritings(path):
        path.write_bytes(content)
        with pytest.raises(ns.IndexFileError, match=r"has changed|is damaged"):
            index.knn(QUERIES)
    path.write_bytes(sound)
    check_index(index, np.concatenate([POINTS, QUERIES + 5]), QUERIES, own=False)


AS_ON_WINDOWS = """
import mmap, os, pathlib, sys
import numpy as np, nearspace as ns

sys.modules["fcntl"] = None
del mmap.MADV_DONTNEED, os.preadv
plain_open, plain_replace = os.open, pathlib.Path.replace

def no_folders(path, *args, **options):
    if os.path.isdir(path):
        raise PermissionError(path)
    return plain_open(path, *args, **options)

def unless_in_use(self, target):
    held = [os.path.realpath(link) for link in pathlib.Path("/proc/self/fd").iterdir()]
    if str(target) in held or str(target) in pathlib.Path("/proc/self/maps").read_text():
        raise PermissionError(target)
    return plain_replace(self, target)

os.open, pathlib.Path.replace = no_folders, unless_in_use
np.save("rows.npy", np.arange(40.0))
ns.Index(np.arange(40.0)).save("plain.nsi")
for name, index in {
    "plain.nsi": ns.load("plain.nsi"), "built.nsi": ns.build("rows.npy", "built.nsi", memory="64MB")
}.items():
    for item in (50, 60):
        index.add(item)
        index.remove(item // 10)
        index.save(name)
    print(*index.knn([6], k=1).indices[0], *ns.load(name).knn([59], k=1).indices[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for open files in /proc")
def test_it_builds_loads_and_saves_with_only_what_windows_has(tmp_path):
    command, environment = [sys.executable, "-c", AS_ON_WINDOWS], {"NUMBA_DISABLE_JIT": "1"}
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment)
    assert printed.split() == [b"7", b"41"] * 2
    assert {file.name for file in tmp_path.iterdir()} == {"rows.npy", "plain.nsi", "built.nsi"}


def test_removed_items_are_not_in_the_file(path):
    secret, index = POINTS[7].tobytes(), ns.load(path)
    assert secret in path.read_bytes()
    index.remove(7)
    index.save(path)
    assert secret not in path.read_bytes()
    assert ns.load(path).add(QUERIES[0]).tolist() == [300]


@pytest.mark.parametrize("verify", [True, False])
def test_damage_to_any_byte_is_refused(tmp_path, verify):
    path = tmp_path / "small.nsi"
    ns.Index(POINTS[:70]).save(path)
    sound, refused = path.read_bytes(), 0
    arrays = json.loads(sound[struct.unpack_from("<Q", sound, 16)[0] :])["arrays"]
    starts = np.array([entry["start"] for entry in arrays] + [sound.rindex(b'{"written_by')])
    for place in [*range(64), *range(64, len(sound), 11)]:
        owner = starts.searchsorted(place, "right") - 1
        if verify or not (0 <= owner < len(arrays) and "f" in arrays[owner]["dtype"]):
            path.write_bytes(sound[:place] + bytes([sound[place] ^ 16]) + sound[place + 1 :])
            with pytest.raises(ns.IndexFileError, match=r"small\.nsi"):
                ns.load(path, verify=verify)
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "not a nearspace index"),
        (lambda content: pickle.dumps(POINTS), "not a nearspace index"),
        (lambda content: content[:20], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content + b"\n", "has grown"),
        (lambda content: content[:8] + b"\3" + content[9:], "newer nearspace: it has format 3"),
    ],
)
def test_other_files_are_refused_with_the_reason(path, spoil, message):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ns.IndexFileError, match=message):
        ns.load(path)


@pytest.mark.parametrize(
    "metric",
    [["metrics.Future", {}], ["metrics.Minkowski", {"twist": 1}], ["os.system", {"command": ""}]],
)
def test_a_file_can_name_only_known_classes_and_fields(path, metric):
    rewrite_manifest(path, lambda manifest: manifest.update(metric={"object": metric}))
    with pytest.raises(ns.IndexFileError, match="newer nearspace"):
        ns.load(path)


@pytest.mark.parametrize(
    "change",
    [{"layout": 0}, {"method": "retired"}, {"structure": {"cells": {"object": ["search.X", {}]}}}],
)
def test_a_structure_of_another_version_is_rebuilt(path, change):
    rewrite_manifest(path, lambda manifest: manifest["segments"][0].update(change))
    index = ns.load(path)
    assert index._snapshot.segments[0].method.name == "kdtree"
    check_index(index, POINTS, QUERIES)


def test_a_class_may_be_renamed_gain_and_rename_fields_or_be_replaced(monkeypatch):
    monkeypatch.setattr(stored, "_MAKERS", {})
    monkeypatch.setattr(stored, "TAGS", {})

    @stored.stored("metrics.Example")
    @dataclass
    class Before:
        size: int

    pickled = pickle.dumps(Before(3))
    stored._MAKERS.clear()

    @stored.stored("metrics.Example", stored_as={"length": "size"})
    @dataclass
    class After:
        length: int
        unit: str = "m"

    assert pickle.loads(pickled) == After(3, "m")
    assert stored.fields_of(After(3)) == {"size": 3, "unit": "m"}
    stored._MAKERS.clear()
    stored.stored("metrics.Example")(lambda size: [size])
    assert pickle.loads(pickled) == [3]


def size_gap(a, b):
    return abs(len(a) - len(b))


def test_a_custom_metric_is_passed_again_and_checked(path):
    items = ["pear", ("a", 1.5, None), {"k": np.arange(3)}, b"\0" * 7, frozenset({np.int8(2)})]
    ns.Index(items, size_gap).save(path)
    assert ns.load(path, size_gap).knn(["plums"], k=5).indices.tolist() == [[0, 1, 3, 2, 4]]
    with pytest.raises(ValueError, match=r"custom metric \('size_gap'\)"):
        ns.load(path)
    with pytest.raises(ValueError, match="this is not the metric"):
        ns.load(path, lambda a, b: 2 * size_gap(a, b))


@dataclass(frozen=True)
class OwnMetric(type(ns.metrics.euclidean())):
    pass


def test_a_metric_class_of_the_user_is_passed_again(path):
    with pytest.raises(ValueError, match="holds its own metric"):
        ns.load(path, "cosine")
    ns.Index(POINTS, OwnMetric()).save(path)
    check_index(ns.load(path, OwnMetric()), POINTS, QUERIES, own=False)


def test_arbitrary_objects_are_refused_and_the_old_file_stays(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"cannot save range\(0, 3\)"):
        ns.Index(["ab", range(3)], size_gap).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def save_under_size_limit(path, dies):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if dies else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    try:
        ns.Index(POINTS[:60]).save(path)
    except OSError as error:
        os._exit(error.errno)


@pytest.mark.parametrize(("dies", "status"), [(True, -signal.SIGXFSZ), (False, errno.EFBIG)])
def test_a_kill_or_a_full_disk_leaves_the_old_file(path, dies, status):
    before = path.read_bytes()
    child = multiprocessing.get_context("fork").Process(
        target=save_under_size_limit, args=(path, dies)
    )
    child.start()
    child.join()
    assert (child.exitcode, path.read_bytes()) == (status, before)
    assert dies or list(path.parent.iterdir()) == [path]
    update(path, lambda index: index.add(QUERIES))
    assert len(ns.load(path)) == 306


def test_the_second_of_two_writers_is_refused(path):
    first, second = ns.load(path), pickle.loads(pickle.dumps(ns.load(path)))
    for _ in range(2):
        first.add(QUERIES)
        first.save(path)
    second.remove(0)
    with pytest.raises(ns.ConflictError, match="has changed"):
        second.save(path)
    assert len(ns.load(path)) == 312
    second.save(path, overwrite=True)
    assert len(ns.load(path)) == 299


def add_five(path):
    return [int(update(path, lambda index: index.add(QUERIES[0]))[0]) for _ in range(5)]


def test_updates_from_many_processes_all_arrive(path):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        given = pool.map(add_five, [path] * 3)
    assert sorted(np.ravel(given)) == list(range(300, 315))
    assert len(ns.load(path)) == 315


def test_saving_spares_other_files_and_keeps_links_and_permissions(path):
    data, link = path.with_name("data.csv"), path.with_name("link.nsi")
    data.write_text("1,2\n")
    with pytest.raises(FileExistsError, match="is not an index"):
        ns.Index(POINTS).save(data)
    link.symlink_to(path)
    path.chmod(0o600)
    ns.Index([1, 2]).save(link)
    assert (len(ns.load(path)), stat.S_IMODE(path.stat().st_mode)) == (2, 0o600)


def nearest_ids(index):
    return index.knn(QUERIES, k=3).indices


def test_pickle_joblib_and_copy(path):
    index = ns.load(path)
    joblib.dump(index, path.with_suffix(".joblib"))
    mapped = joblib.load(path.with_suffix(".joblib"), mmap_mode="r")
    for other in (pickle.loads(pickle.dumps(index)), mapped, copy.copy(index)):
        assert_array_equal(nearest_ids(other), nearest_ids(index))
        other.remove(0)
    assert len(index) == 300


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_multiprocessing(start):
    index = ns.Index(POINTS)
    expected = nearest_ids(index)
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert_array_equal(pool.apply(ns.Index.knn, (index, QUERIES), {"k": 3})[1], expected)


def test_a_child_forked_during_a_change_can_make_its_own():
    index = ns.Index(POINTS)
    with lock_of(index):
        child = multiprocessing.get_context("fork").Process(target=index.remove, args=(0,))
        child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_a_pickled_structure_of_another_version_is_built_again():
    state = ns.Index(POINTS, method="kdtree").__getstate__()
    state["_contents"]["manifest"]["segments"][0].update(layout=-1, structure={})
    index = ns.Index.__new__(ns.Index)
    index.__setstate__(state)
    assert index._snapshot.segments[0].method.name == "kdtree"
    check_index(index, POINTS, QUERIES, own=False)


def test_a_pickle_holds_any_objects_and_names_no_module_that_may_move():
    pickled = pickle.dumps(ns.Index(["ab", range(3), range(7)], size_gap))
    assert pickle.loads(pickled).knn(["abcdef"], k=1).indices.tolist() == [[2]]
    modules = {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}
    assert {text for text in modules if text.startswith("nearspace.")} == {ns.Index.__module__}
