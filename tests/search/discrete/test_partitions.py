"""Large batches of strings within few edits, against RapidFuzz and the scan."""

import itertools

import numpy as np
import pytest
import samples
from numpy.testing import assert_array_equal
from oracle import EDIT_DISTANCES
from rapidfuzz.process import cdist

import nearspace as ns
from nearspace import metrics
from nearspace.nets import duplicates
from nearspace.search.discrete.partitions import Partitions
from nearspace.search.method import TRIAL_QUERIES


def edited(seeds, count, alphabet):
    """Up to three edits of each seed, anywhere in it, and some exact copies."""
    random, texts = np.random.default_rng(0), []
    for text in itertools.islice(itertools.cycle(seeds), count):
        for kind in random.integers(4, size=random.integers(4)):
            place, letter = random.integers(len(text) + 1), alphabet[random.integers(len(alphabet))]
            start, rest = text[:place], text[place:]
            swapped = rest[1:2] + rest[:1] + rest[2:]
            text = start + (rest[1:], letter + rest, letter + rest[1:], swapped)[kind]
        texts.append(text)
    return texts


def collection(kind):
    if kind == "every short string":
        sizes = [("ab", size) for size in range(11)] + [("cde", size) for size in range(6)]
        return ["".join(text) for ab, size in sizes for text in itertools.product(ab, repeat=size)]
    alphabet = "abcdefghijklmnopqrs\0éß語😀" if kind == "any script" else "acgt"
    lengths = [33, 64, 65, 90] if kind == "long" else range(21)
    ends = ("CASS", "EQYFGPGTRLTVTED") if kind == "shared ends" else ("", "")
    seeds = [text.join(ends) for text in samples.strings(400, lengths, alphabet)]
    return edited(seeds, 3200, alphabet)


@pytest.fixture
def partitioned(monkeypatch):
    """The number of queries in each call of the partitions."""
    calls, candidates = [], Partitions._candidates

    def counted(self, queries, *floor):
        if len(queries) != TRIAL_QUERIES:
            calls.append(len(queries))
        return candidates(self, queries, *floor)

    monkeypatch.setattr(Partitions, "_candidates", counted)
    return calls


def check_matches(found, matrix, radius, ids=None):
    rows, columns = np.nonzero(matrix <= radius)
    order = np.lexsort((columns, matrix[rows, columns], rows))
    assert_array_equal(found.counts, np.bincount(rows, minlength=len(matrix)))
    assert_array_equal(found.indices, (columns if ids is None else ids[columns])[order])
    assert_array_equal(found.distances, matrix[rows, columns][order])


def check_pairs(found, matrix, radius, ids=None):
    left, right = np.nonzero(np.triu(matrix <= radius, 1))
    order = np.lexsort((right, matrix[left, right], left))
    expected = np.c_[left, right][order]
    assert_array_equal(np.c_[found.left, found.right], expected if ids is None else ids[expected])
    assert_array_equal(found.distances, matrix[left, right][order])


@pytest.mark.parametrize("name", ["levenshtein", "hamming"])
@pytest.mark.parametrize("kind", ["every short string", "any script", "shared ends", "long"])
def test_each_kind_of_text(kind, name, partitioned, monkeypatch):
    monkeypatch.setattr(Partitions, "is_selective", lambda self: True)
    texts = collection(kind)
    queries = [*edited(texts, 2100, "acxß"), "", "a" * 500]
    matrix = cdist(queries, texts, scorer=EDIT_DISTANCES[name].distance, score_cutoff=3)
    index = ns.Index(texts, name)
    for radius in (0, 1, 2.5):
        check_matches(index.within(queries, radius), matrix, radius)
    assert sum(partitioned) >= 3 * len(queries)


@pytest.mark.parametrize("copies", ["none", "few", "many"])
@pytest.mark.parametrize("name", ["levenshtein", "hamming"])
@pytest.mark.parametrize("kind", ["every short string", "any script", "shared ends", "long"])
def test_pairs_of_each_kind_of_text(kind, name, copies, partitioned, monkeypatch):
    monkeypatch.setattr(Partitions, "is_selective", lambda self: True)
    texts = list(dict.fromkeys(collection(kind)))
    texts += {"none": [], "few": texts[::200], "many": texts[::3] + texts[:9] * 40}[copies]
    np.random.default_rng(0).shuffle(texts)
    matrix = cdist(texts, texts, scorer=EDIT_DISTANCES[name].distance, score_cutoff=3)
    index = ns.Index(texts, name)
    for radius in (0, 1, 2.5):
        check_pairs(index.pairs(radius), matrix, radius)
    index.remove(np.arange(0, len(texts), 17))
    check_pairs(index.pairs(1), matrix[np.ix_(index.ids, index.ids)], 1, index.ids)
    assert sum(partitioned) >= 4 * len(set(texts)) - 4 * TRIAL_QUERIES


@pytest.mark.parametrize("copies", [0, 200_000])
def test_too_many_pairs_are_refused(copies, partitioned, monkeypatch):
    monkeypatch.setenv("NEARSPACE_RESULT_GIB", "1" if copies else "0.00005")
    with pytest.raises(ValueError, match="would hold at least"):
        ns.Index(list(dict.fromkeys(collection("any script"))) + ["same"] * copies).pairs(2)
    assert partitioned


@pytest.mark.parametrize(("name", "radius"), [("indel", 2), ("osa", 1), ("damerau", 1)])
def test_other_edits(name, radius, partitioned):
    texts = collection("any script")
    matrix = cdist(texts, texts, scorer=EDIT_DISTANCES[name].distance, score_cutoff=radius)
    check_matches(ns.Index(texts, name).within(texts, radius), matrix, radius)
    check_pairs(ns.Index(texts, name).pairs(radius), matrix, radius)
    assert partitioned


def test_repeats_removals_and_own_ids(partitioned):
    texts = collection("any script") + collection("shared ends")[:999] + ["", "ab", "abc"] * 150
    index = ns.Index(texts)
    texts += (added := edited(texts, 50, "xy"))
    index.add(added)
    index.remove(np.arange(0, len(texts), 17))
    kept = [texts[row] for row in index.ids]
    matrix = cdist(kept, kept, scorer=EDIT_DISTANCES["levenshtein"].distance, score_cutoff=3)
    np.fill_diagonal(matrix, 9)
    radii = np.arange(len(kept)) % 3
    check_matches(index.within(radius=radii), matrix, radii[:, None], index.ids)
    assert_array_equal(index.count(radius=2), (matrix <= 2).sum(axis=1))
    check_pairs(index.pairs(1), matrix, 1, index.ids)
    assert sum(partitioned) >= 2 * len(kept)


def test_a_filter_for_each_query(partitioned):
    texts = collection("any script")
    sides = np.arange(len(texts)) % 3
    matrix = cdist(texts, texts, scorer=EDIT_DISTANCES["levenshtein"].distance, score_cutoff=2)
    matrix[sides[:, None] == sides] = 9
    index = ns.Index(texts, tags={"side": sides})
    check_matches(index.within(texts, 1, different={"side": sides}), matrix, 1)
    assert partitioned


def test_a_transformed_metric_agrees_with_the_scan(partitioned):
    texts, metric = collection("any script"), metrics.snowflake("levenshtein")
    matrix = np.asarray(ns.pairwise(texts, texts, metric))
    radius = np.unique(matrix[0:50])[2]
    check_matches(ns.Index(texts, metric).within(texts, radius), matrix, radius)
    check_pairs(ns.Index(texts, metric).pairs(radius), matrix, radius)
    assert partitioned


@pytest.mark.parametrize("radius", [1, 2])
@pytest.mark.parametrize("copies", [0, 30, 2000])
def test_duplicates_follow_the_greedy_rule(copies, radius, partitioned):
    texts = list(dict.fromkeys(edited(samples.strings(900, range(8, 30)), 4000, "abcde")))
    texts += texts[:copies]
    matrix = cdist(texts, texts, scorer=EDIT_DISTANCES["levenshtein"].distance, score_cutoff=2)
    kept = []
    for row in range(len(texts)):
        if not (matrix[row, kept] <= radius).any():
            kept.append(row)
    found = duplicates(texts, radius)
    assert found.keep.tolist() == kept
    assert_array_equal(found.assignment, np.array(kept)[matrix[:, kept].argmin(axis=1)])
    assert partitioned


def test_a_shared_end_costs_few_distances():
    cores = np.random.default_rng(0).choice(list("ACDEFGHIKL"), (5000, 9))
    texts = ["https://example.org/items/" + "".join(core) + "/index.html" for core in cores]
    assert ns.Index(texts).within(radius=2).evaluations.mean() < 1


def test_few_queries_and_copies_of_one_template_do_without(partitioned):
    ns.Index(collection("any script")).within(["abc", "abd"], 1)
    template = np.tile(list("abcdefghij" * 10), (2500, 1))
    template[np.arange(2500)[:, None], np.random.default_rng(0).integers(100, size=(2500, 3))] = "x"
    texts = list(map("".join, template))
    matrix = cdist(texts, texts, scorer=EDIT_DISTANCES["levenshtein"].distance, score_cutoff=3)
    check_matches(ns.Index(texts).within(texts, 2), matrix, 2)
    assert not partitioned
