import signal
import traceback
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import samples
from numpy.testing import assert_array_equal
from oracle import EDIT_DISTANCES
from rapidfuzz import distance as fuzz
from rapidfuzz.process import cdist

import nearspace as ns
from nearspace import metrics
from nearspace._jit import interpreted
from nearspace.points.strings import text_of
from nearspace.space import Space

AROUND_EACH_WORD = [0, 1, 2, 5, 62, 63, 64, 65, 66, 127, 128, 129, 191, 192, 193, 300]


@pytest.mark.parametrize("name", EDIT_DISTANCES)
def test_values_are_rapidfuzz_s_on_both_sides_of_each_word_boundary(name):
    for alphabet in ("ab", "abcdefgh", "aя語😀\0\ud800"):
        texts = samples.strings(70, AROUND_EACH_WORD, alphabet)
        expected = cdist(texts[:40], texts, scorer=EDIT_DISTANCES[name].distance)
        assert_array_equal(ns.pairwise(texts[:40], texts, name), expected)
        assert_array_equal([ns.pairwise([one], texts, name)[0] for one in texts[:40]], expected)
    short = samples.strings(300, range(8), "abc")
    assert_array_equal(
        ns.pairwise(short, None, name), cdist(short, short, scorer=EDIT_DISTANCES[name].distance)
    )


@pytest.mark.parametrize("name", EDIT_DISTANCES)
def test_a_swap_across_a_word_boundary(name):
    text = "".join(chr(0x4E00 + place) for place in range(140))
    for at in (62, 63, 64, 127):
        swapped = text[:at] + text[at + 1] + text[at] + text[at + 2 :]
        assert ns.distance(text, swapped, name) == (1 if name in ("osa", "damerau") else 2)


@pytest.mark.parametrize("name", ["levenshtein", "indel", "osa", "damerau"])
def test_long_strings_whose_alignment_strays_from_the_diagonal(name):
    random, texts = np.random.default_rng(0), [""]
    for size in (511, 513, 1025, 1700):
        text = "".join(random.choice(list("acgt"), size))
        swapped = text[:510] + text[511:513] + "x" + text[510] + text[513:]
        texts += ["x" * (size // 2) + text[: size // 2 + 9], "y" * (size // 2) + "x" * (size // 2)]
        texts += [text, swapped, text[3:] + "ta", text[70:] + text[:70], text[:200] + text[390:]]
    expected = cdist(texts, texts, scorer=EDIT_DISTANCES[name].distance)
    space = Space.of(texts, name)
    left, right = np.indices(expected.shape).reshape(2, -1)
    assert_array_equal(space.between(left, right), expected.ravel())
    assert_array_equal(ns.pairwise(texts, None, name), expected)
    if name == "damerau":  # a cutoff narrows the band, and its swaps reach the farthest
        index = ns.Index(texts, name, "scan")
        for radii in np.sort(expected)[:, 1:5].T:
            assert_array_equal(index.count(texts, radii), (expected <= radii[:, None]).sum(axis=1))


def test_queries_in_packets_of_mixed_lengths_over_several_tiles():
    texts = samples.strings(45, [0, 1, 64, 65, 700, 1500], "ab語") + samples.strings(2, [4097])
    expected = cdist(texts, texts, scorer=fuzz.Levenshtein.distance)
    assert_array_equal(ns.pairwise(texts), expected)
    assert_array_equal(ns.pairwise(texts[-21:], texts[:40]), expected[-21:, :40])


@pytest.mark.parametrize("alphabet", ["ab", "aéÿ²", "a語"])
def test_texts_are_split_wherever_they_end_in_a_vector(alphabet):
    texts = samples.strings(200, range(70), alphabet)
    assert_array_equal(Space.of(texts).points.sizes, [len(text) for text in texts])
    assert text_of(Space.of(texts).points.codes) == "".join(texts)
    assert ns.pairwise(["x²"], ["x2"], "levenshtein(normalize='NFKC')", threads=2) == 0


def test_an_accent_never_joins_the_text_before():
    for end in ("", "\0"):
        found = ns.pairwise(["e" + end, "\u0301", "e\u0301", ""], ["", "\u00e9"])
        assert found.tolist() == [[1 + len(end)] * 2, [1, 1], [1, 0], [0, 1]]


def test_many_blocks_with_a_few_very_long_strings():
    texts = samples.strings(1100, range(20, 40)) + samples.strings(3, [3000])
    texts[5] = texts[-1][7:]
    assert_array_equal(ns.pairwise(texts), cdist(texts, texts, scorer=fuzz.Levenshtein.distance))


@pytest.mark.parametrize("name", EDIT_DISTANCES)
def test_a_search_that_aligns_only_near_the_diagonal(name):
    texts = samples.strings(90, [9, 10, 11], "ab")
    expected = cdist(texts[-4:], texts, scorer=EDIT_DISTANCES[name].distance)
    with interpreted():
        index = ns.Index(texts, name, "letters")
        for radius in (1, 2, 3, 5):
            found = index.within(texts[-4:], radius)
            for query, row in enumerate(expected):
                assert found[query][0].tolist() == sorted(row[row <= radius])


def test_a_query_may_have_characters_that_no_site_has():
    assert ns.pairwise(["😀a語", "b"], ["a", ""]).tolist() == [[2, 3], [1, 1]]


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
@pytest.mark.parametrize("casefold", [False, True])
def test_each_text_of_a_list_is_respelled_by_itself(form, casefold):
    texts = ["e", "\u0301a", "", "\u1100", "\u1161", "\u0323", "\u0307\u0323", "ΟΔΟΣ", "ﬁß", "Å"]
    metric = metrics.levenshtein(normalize=form, casefold=casefold)
    folded = [unicodedata.normalize(form[:-1] + "D", text).casefold() for text in texts]
    expected = [unicodedata.normalize(form, text) for text in (folded if casefold else texts)]
    assert metric.read(texts).texts() == expected


def test_normalization_is_on_by_default():
    assert ns.distance("ni\u00f1o", "nin\u0303o") == 0
    assert ns.distance("ni\u00f1o", "nin\u0303o", metrics.levenshtein(normalize=None)) == 2
    assert ns.distance("ﬁn", "fin", "levenshtein(normalize='NFKC')") == 0
    with pytest.raises(ValueError, match="normalize must be"):
        metrics.levenshtein(normalize="nfc")


@pytest.mark.parametrize("name", [*EDIT_DISTANCES, "qgram"])
def test_case_folding(name):
    with interpreted():
        assert ns.distance("STRASSE Ñ", "Straße n\u0303", f"{name}(casefold=True)") == 0
        assert ns.distance("Ab", "ab", name) > 0


def test_every_container_of_text_reads_alike():
    words = ["nan", "", "None"]
    expected = [[0, 3, 3], [3, 0, 4], [3, 4, 0]]
    for data in (
        tuple(words),
        np.array(words),
        np.array(words, object),
        np.array(words, "T"),
        pd.Series(words, index=[7, 8, 9]),
        pa.chunked_array([words[:1], words[1:]]),
        [word.encode() for word in words],
    ):
        assert ns.pairwise(data).tolist() == expected
    assert ns.pairwise(iter(words), None, "levenshtein").tolist() == expected


def test_what_is_not_text_is_refused_by_row():
    for stranger in (None, float("nan"), 3):
        with pytest.raises(TypeError, match=r"row 1 is .*, not text"):
            ns.pairwise(["a", stranger])
    with pytest.raises(TypeError, match="not one str"):
        ns.Index("word", "levenshtein")


def test_only_optimal_string_alignment_disclaims_the_triangle_inequality():
    for name in EDIT_DISTANCES:
        report = metrics.check(["ca", "ac", "abc"], name)
        assert bool(report) == (name != "osa") == ns.Index(["a"], name).metric.axioms.triangle


@pytest.mark.parametrize(("q", "pad"), [(1, True), (2, False), (3, True), (3, False), (7, True)])
def test_qgram_is_jaccard_of_substrings(q, pad):
    texts = samples.strings(40, range(12), "ab😀")

    def grams(text):
        padded = ("#" * (q - 1) * pad + text + "#" * (q - 1) * pad) if text else ""
        return {padded[i : i + q] for i in range(len(padded) - q + 1)} or {text} - {""}

    sets = [grams(text) for text in texts]
    expected = [[len(a ^ b) / max(len(a | b), 1) for b in sets[10:]] for a in sets]
    assert_array_equal(ns.pairwise(texts, texts[10:], metrics.qgram(q, pad=pad)), expected)


@pytest.mark.parametrize("blank", [None, float("nan")])
def test_a_blank_before_the_first_text_is_the_row_that_is_named(blank):
    with pytest.raises((TypeError, ValueError), match="row 0"):
        ns.Index([blank, "cat", "dog"])


def test_rows_of_one_column_are_their_text():
    for rows in [["pear"], ["peach"]], np.array([["pear"], ["peach"]]):
        assert ns.pairwise(rows, rows, "levenshtein").tolist() == [[0, 2], [2, 0]]
    with pytest.raises(ns.InvalidRowsError, match=r"row 1 is .* not text"):
        ns.pairwise([["pear"], ["peach", "plum"]], None, "levenshtein")


@pytest.mark.parametrize("name", ["levenshtein", "indel"])
def test_very_long_pairs_are_measured_a_wave_at_a_time(name):
    """Two of these make a table of over 5e10 cells. Each new letter costs an edit of its own."""
    long = "".join(np.random.default_rng(0).choice(list("acgt"), 240_000))
    marked = "x".join(long[start : start + 1000] for start in range(0, len(long), 1000))
    found = ns.pairwise([long, long[:9]], [marked, long[:9], "", long], name)
    assert found.tolist() == [[239, 239_991, 240_000, 0], [240_230, 0, 9, 239_991]]


def test_ctrl_c_stops_a_distance_between_very_long_strings():
    """Left alone it takes most of a minute, and the alarm would be seen only after that."""
    a, b = ("".join(np.random.default_rng(seed).choice(list("acgt"), 1_500_000)) for seed in (0, 1))
    ns.distance(a[:300_000], a[:300_000])  # compiles
    stopped_in = []

    def interrupt(number, frame):
        stopped_in.extend(each.name for each in traceback.extract_stack(frame))
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            ns.distance(a, b)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert "in_band" in stopped_in  # in the middle of the table
