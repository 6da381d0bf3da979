"""Files of every release still open, and spoiled copies of them are refused."""

import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xxhash
from kept_files import FOLDER, KINDS, K, gap, queries_for
from numpy.testing import assert_allclose

import nearspace as ns
from nearspace import stored
from nearspace._jit import interpreted
from nearspace.index.container import Reader
from nearspace.points import Points
from nearspace.search.planner import METHODS

DAMAGED = [
    "captions",
    "filter",
    "method_inverted",
    "method_kdtree",
    "product",
    "sets",
    "sparse",
    "table",
]
GONE = set()  # the tags of search structures that no longer exist
FILES = sorted(FOLDER.glob("*/*.nsi"))
PICKLES = [
    zipfile.Path(archive, kind)
    for archive in sorted(FOLDER.glob("*/pickles.zip"))
    for kind in zipfile.ZipFile(archive).namelist()
]
NEWEST = [FOLDER / ns.__version__ / f"{kind}.nsi" for kind in ("changed", "function", *DAMAGED)]
STRANGE = [
    None,
    -1,
    2**70,
    0.5,
    "",
    "|O",
    [],
    {},
    [[]],
    {"array": 999},
    {"scalar": ["|O", "41" * 8]},
]


def name(path):
    return f"{path.parent.name}/{path.stem}"


def load(path, kind):
    return ns.load(path, gap if kind == "function" else None)


@pytest.fixture(autouse=True)
def uncompiled():
    with interpreted():
        yield


def check_answers_and_changes(index, folder, kind, tmp_path):
    expected, queries = json.loads((folder / "answers.json").read_text())[kind], queries_for(kind)
    distances, ids = index.knn(queries, k=K)
    assert ids.tolist() == expected["ids"]
    assert_allclose(distances, expected["distances"], rtol=1e-12)
    if kind.startswith("method_"):
        assert f"method_{index.plan.method}" == kind
    if kind in (
        "method_graph",
        "method_ivf",
    ):  # a change would build it again, which is slow when interpreted
        assert index.recall.value >= 0.9
        return
    index.remove(ids[0, 0])
    if kind == "named":
        assert index.knn(queries, k=1, same={"lot": 2}).names[0, 0] in map(str, range(2, 72, 5))
    labels = {"names": [*"xyz"], "tags": {"lot": [0, 1, 2]}} if kind == "named" else {}
    added = index.add(queries, **labels)
    index.save(tmp_path / "changed.nsi")
    found = pickle.loads(pickle.dumps(load(tmp_path / "changed.nsi", kind)))
    found = found.within(queries, 1e9)
    assert set(added) <= set(found.indices) and ids[0, 0] not in found.indices


@pytest.mark.parametrize("path", FILES, ids=name)
def test_a_kept_file_gives_its_answers_and_can_be_changed(path, tmp_path):
    check_answers_and_changes(load(path, path.stem), path.parent, path.stem, tmp_path)


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.name)
def test_a_kept_pickle_gives_its_answers_and_can_be_changed(path, tmp_path):
    """If this fails, a named tuple of `old_pickles.NAMES` may have new fields: rename it."""
    folder = Path(path.root.filename).parent
    check_answers_and_changes(pickle.loads(path.read_bytes()), folder, path.name, tmp_path)
    assert callable(ns.metrics.minkowski) and callable(ns.metrics.precomputed)


@pytest.mark.parametrize("method", METHODS)
def test_a_kept_file_holds_each_method_which_is_used_and_saved_again(method, tmp_path):
    path = FOLDER / ns.__version__ / f"method_{method}.nsi"
    (kept,) = Reader(path).manifest["segments"]
    assert kept["method"] == method
    if kept["layout"] == stored.TAGS[METHODS[method]].version:
        index = ns.load(path)
    else:
        items, options = KINDS[f"method_{method}"]
        index = ns.Index(items, **options)
    pickle.loads(pickle.dumps(index)).save(tmp_path / "again.nsi")
    (again,) = Reader(tmp_path / "again.nsi").manifest["segments"]
    assert again["method"] == method  # so few items, if built again, would be left to a scan


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_the_codes_of_a_filter_are_saved_for_each_norm(metric, tmp_path):
    ns.Index(KINDS["gaps"][0], metric, "filter").save(tmp_path / "filter.nsi")
    assert ns.load(tmp_path / "filter.nsi")._snapshot.segments[0].method.name == "filter"


def test_every_tag_in_the_newest_files_is_known():
    stored.import_stored_classes()
    manifests = [Reader(path).manifest for path in (FOLDER / ns.__version__).glob("*.nsi")]
    named = {holder[key][0] for holder, key in places_in(manifests) if key == "object"}
    assert len(named) > 50 and named <= GONE | {tag.name for tag in stored.TAGS.values()}


@pytest.mark.parametrize("listing", sorted(FOLDER.glob("*/fields.json")), ids=name)
def test_no_tag_or_stored_field_is_lost(listing):
    """A renamed field needs `stored_as`. Only a search structure may take a new version instead."""
    stored.import_stored_classes()
    today = {tag[:2]: stored.field_names(maker) for maker, tag in stored.TAGS.items()}
    for entry, fields in json.loads(listing.read_text()).items():
        tag, _, version = entry.partition(" ")
        key = tag, int(version or 1)
        if key in today:
            assert set(fields) <= set(today[key]), f"files hold {tag} with the fields {fields}"
        else:
            assert not tag.startswith(stored.PERMANENT), f"keep {tag} on a class or a function"
            assert tag in GONE | {name for name, _ in today}, f"keep {tag}, or add it to GONE"


def descendants(cls):
    for child in cls.__subclasses__():
        yield from (child, *descendants(child))


def test_every_metric_and_form_of_points_has_a_tag():
    stored.import_stored_classes()
    classes = {*descendants(ns.metrics.Metric), *descendants(Points), *METHODS.values()}
    packages = tuple(f"nearspace.{package}" for package in stored.PERMANENT)
    ours = {cls for cls in classes if cls.__module__.startswith(packages)} | {*METHODS.values()}
    assert not {cls for cls in ours if not cls.__subclasses__()} - set(stored.TAGS)


def spoiled(content, random):
    """As disks, transfers and careless programs do it."""
    start, other = random.integers(len(content), size=2)
    size = int(2 ** random.uniform(0, 12))
    middles = b"", bytes(size), random.bytes(size), content[other : other + size]
    if random.random() < 0.1:
        return content.replace(b"\n", b"\r\n")
    skipped = size * (random.random() < 0.8)
    return content[:start] + middles[random.integers(4)] + content[start + skipped :]


@pytest.mark.parametrize("path", NEWEST, ids=name)
def test_random_damage_is_always_refused(path, tmp_path):
    sound, random = path.read_bytes(), np.random.default_rng(0)
    for content in {spoiled(sound, random) for _ in range(100)} - {sound}:
        (tmp_path / "spoiled.nsi").write_bytes(content)
        with pytest.raises(ns.IndexFileError, match=r"spoiled\.nsi"):
            load(tmp_path / "spoiled.nsi", path.stem)


def places_in(value):
    """Each container in a manifest, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@pytest.mark.parametrize("path", [path for path in NEWEST if path.stem != "function"], ids=name)
def test_a_malformed_manifest_under_a_good_checksum_raises_no_other_error(path, tmp_path):
    sound, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    start = struct.unpack_from("<Q", sound, 16)[0]
    for _ in range(150):
        places = list(places_in(manifest := json.loads(sound[start:])))
        holder, key = places[random.integers(len(places))]
        holder[key] = STRANGE[random.integers(len(STRANGE))]
        if random.random() < 0.2:
            del holder[key]
        text = json.dumps(manifest).encode()
        ending = struct.pack("<Q", start + len(text)) + xxhash.xxh3_128_hexdigest(text).encode()
        (tmp_path / "odd.nsi").write_bytes(sound[:24] + ending + sound[64:start] + text)
        try:
            ns.load(tmp_path / "odd.nsi")
        except ns.IndexFileError:
            refused += 1
    assert refused > 50
