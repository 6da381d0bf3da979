"""Names, `get` and `upsert`."""

import pickle
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from kept_files import FOLDER, KINDS, WORDS, part

import nearspace as ns
from nearspace._jit import interpreted
from nearspace.index.container import Reader
from nearspace.space import Space


@pytest.fixture(autouse=True)
def uncompiled():
    with interpreted():
        yield


def small():
    return ns.Index([0, 1, 5], names=["a", "b", "c"], tags={"owner": ["ann", "bo", "ann"]})


@pytest.mark.parametrize(
    "name_of", [lambda n: f"doc {n}", lambda n: 2**62 - n], ids=["text", "int"]
)
def test_names_follow_any_changes_as_a_dictionary_does(name_of, tmp_path):
    rng, model = np.random.default_rng(0), {}
    index = ns.Index(np.zeros((0, 2)), threads=1, names=[], tags={"odd": []})
    for step in range(40):
        numbers = rng.choice(25, rng.integers(1, 6), replace=False)
        names, rows = list(map(name_of, numbers.tolist())), rng.random((len(numbers), 2))
        index.upsert(rows, names=names, tags={"odd": numbers % 2})
        model |= dict(zip(names, zip(rows, numbers % 2, strict=True), strict=True))
        if step % 3 == 2:
            index.remove(names=names[0])
            del model[names[0]]
        if step % 10 == 9:
            index.save(tmp_path / "a.nsi", overwrite=True)
            index = ns.load(tmp_path / "a.nsi", memory="64MB" if step == 19 else None)
        elif step == 13:
            index = pickle.loads(pickle.dumps(index))
        assert sorted(index.names[index.ids]) == sorted(model)
        np.testing.assert_array_equal(index.get(names=list(model)), [x for x, _ in model.values()])
        odd = sorted((np.hypot(*x), name) for name, (x, odd) in model.items() if odd)
        found = index.within([0.0, 0.0], np.inf, same={"odd": 1})
        assert found.names.tolist() == [name for _, name in odd]


def test_a_reader_sees_the_old_item_or_the_new():
    index, seen, done = small(), set(), threading.Event()

    def read():
        with interpreted():
            while not done.is_set():
                seen.add(tuple(sorted(index.within([0], 99).names)))

    interval, reader = sys.getswitchinterval(), threading.Thread(target=read)
    sys.setswitchinterval(1e-5)
    reader.start()
    try:
        for place in range(60):
            index.upsert([place], names=["b"], tags={"owner": "bo"})
    finally:
        done.set()
        reader.join()
        sys.setswitchinterval(interval)
    assert seen == {("a", "b", "c")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.add([7], names=["a"], tags={"owner": "bo"}), "named 'a' already"),
        (lambda x: x.upsert([7, 8], names=["a", "a"], tags={"owner": "bo"}), "both named 'a'"),
        (lambda x: x.upsert([7, 8], names=["a"], tags={"owner": "bo"}), "1 names for 2 items"),
        (lambda x: x.upsert([7], names=[""], tags={"owner": "bo"}), "is empty"),
        (lambda x: x.upsert([7], names=[4], tags={"owner": "bo"}), "are text"),
        (lambda x: x.upsert([7], names=[0.5], tags={"owner": "bo"}), "not float"),
        (lambda x: x.upsert([np.nan], names=["a"], tags={"owner": "bo"}), "row 0"),
        (lambda x: x.upsert([7], names=["a"]), "need the tag 'owner'"),
        (lambda x: x.upsert([7], names=["a"], tags={"owner": 1, "size": 2}), "no tag 'size'"),
        (lambda x: x.upsert([7], names=["a"], tags={"owner": [1, 2]}), "2 values for 1 items"),
        (lambda x: x.add([7], tags={"owner": "bo"}), "pass names="),
        (lambda x: x.remove(names=["a", "z"]), "no item is named 'z'"),
        (lambda x: x.remove(names=[0]), "no item is named 0"),
        (lambda x: x.remove(), "either ids or names"),
        (lambda x: x.get([0, 3]), "no item with id 3"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(change, message):
    index = small()
    with pytest.raises((ValueError, TypeError), match=message):
        change(index)
    assert index.next_id == 3
    assert index.knn([0], k=3, same={"owner": "ann"}).names.tolist() == [["a", "c", None]]


def test_a_file_has_no_trace_of_a_removed_item_and_the_lowest_format(tmp_path):
    index = ns.Index([0, 1], names=["kept", "secret"], tags={"owner": ["ann", "hidden"]})
    index.remove(names="secret")
    index.save(tmp_path / "a.nsi")
    content = (tmp_path / "a.nsi").read_bytes()
    assert "kept".encode("utf-32-le") in content and b'"ann"' in content and content[8] == 2
    assert "secret".encode("utf-32-le") not in content and b"hidden" not in content
    old = ns.load(FOLDER / "0.3.0" / "captions.nsi")
    assert old.names[old.ids].tolist() == WORDS[:-3]
    old.save(tmp_path / "b.nsi")
    again, first = Reader(tmp_path / "b.nsi"), Reader(FOLDER / "0.3.0" / "captions.nsi")
    assert again.stamp[8] == 1 and again.manifest["index"].keys() == first.manifest["index"].keys()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.startswith("method_")])
def test_items_come_back_in_a_form_that_finds_them(kind):
    items, options = KINDS[kind]
    index = ns.Index(items, options.get("metric"), "scan")
    got = index.get([5, 2, 5])
    expected = ns.pairwise(part(items, slice(2, 3)), items, index.metric)[0]
    np.testing.assert_array_equal(index.within(got, np.inf)[1][0], np.sort(expected))
    if kind in ("kdtree", "filter", "words", "sets", "function", "tokens"):
        assert not isinstance(got, Space)
        np.testing.assert_array_equal(got[1], items[2])


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frames_index_and_queries_with_no_match_come_back(library):
    shops = pd.DataFrame({"x": [0.0, 1, 5]}, index=[2**60 + 1, 7, 7])
    homes = pd.DataFrame({"x": [0.1, 50]}, index=["near", "far"])
    frame = ns.Index(shops, scale="none").knn(homes, k=1, radius=1).to_frame(library)
    if library == "pandas":
        assert frame["neighbor"].dtype == "Int64"
        frame = frame.astype(object).where(frame.notna(), None).to_dict("list")
    else:
        frame = (frame.to_arrow() if library == "polars" else frame).to_pydict()
    assert frame == {
        "query": [0, 1],
        "rank": [1, None],
        "neighbor": [0, None],
        "distance": [0.1, None],
        "query_name": ["near", "far"],
        "neighbor_name": [2**60 + 1, None],
    }


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        (pd.date_range("2024-01-01", periods=2), "2024-01-01"),
        (pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), "('a', 1)"),
        (pd.Index(["a", None]), "a"),
        (pd.Index([0.5, 1.5]), "0.5"),
    ],
)
def test_any_other_index_of_a_frame_comes_back_as_text(labels, first):
    index = ns.Index(pd.DataFrame({"x": [0.0, 1]}, index=labels))
    index.add(pd.DataFrame({"x": [9.0]}))
    assert index.knn({"x": 0}, k=3).names[0, [0, 2]].tolist() == [first, None]


def test_own_neighbors_and_pairs_have_names_on_both_sides():
    assert small().knn(k=1).to_frame()["query_name"].tolist() == ["a", "b", "c"]
    assert small().pairs(4).names.tolist() == [["a", "b"], ["b", "c"]]
    assert small().pairs(9, same={"owner": "ann"}).to_dict()["right_name"].tolist() == ["c"]


def test_a_mask_of_zeros_and_ones_is_not_taken_for_ids():
    with pytest.raises(ValueError, match="astype"):
        ns.Index(np.arange(5.0)).knn([1.0], k=1, among=[0, 0, 1, 1, 1])
