"""Files of every release still open, and spoiled copies of them are refused."""

import json
import struct

import numpy as np
import pytest
import xxhash
from kept_files import FOLDER, KINDS, K, gap, queries_for
from numpy.testing import assert_allclose

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.index import catalog

FILES = sorted(FOLDER.glob("*/*.nsi"))
NEWEST = [FOLDER / ns.__version__ / f"{kind}.nsi" for kind in KINDS]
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


@pytest.mark.parametrize("path", FILES, ids=name)
def test_a_kept_file_gives_its_answers_and_can_be_changed(path, tmp_path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    index, queries = load(path, path.stem), queries_for(path.stem)
    distances, ids = index.knn(queries, k=K)
    assert ids.tolist() == expected["ids"]
    assert_allclose(distances, expected["distances"], rtol=1e-12)
    index.remove(ids[0, 0])
    added = index.add(queries)
    index.save(tmp_path / "changed.nsi")
    found = load(tmp_path / "changed.nsi", path.stem).within(queries, 1e9)
    assert set(added) <= set(found.indices) and ids[0, 0] not in found.indices


@pytest.mark.parametrize("listing", sorted(FOLDER.glob("*/fields.json")), ids=name)
def test_no_permanent_class_or_field_is_lost(listing):
    for class_name, fields in json.loads(listing.read_text()).items():
        assert catalog.class_named(class_name), f"{class_name} is gone: add it to RENAMED"
        assert set(fields) <= set(catalog.field_names(catalog.class_named(class_name)))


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
