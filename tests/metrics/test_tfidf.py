"""The text metric, against scikit-learn's vectorizer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import nearspace as ns
from nearspace._jit import interpreted

RANDOM = np.random.default_rng(0)
TEXTS = [
    " ".join("".join(RANDOM.choice(list("abcdя7"), RANDOM.integers(1, 6))) for _ in range(size))
    for size in RANDOM.integers(1, 5, 60)
]


@pytest.fixture(autouse=True)
def no_compiling():
    with interpreted():
        yield


@pytest.mark.parametrize("method", ["scan", "inverted"])
def test_distances_are_those_of_scikit_learn(method):
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(TEXTS)
    expected = 1 - (vectors[:9] @ vectors.T).toarray()
    found = ns.Index(TEXTS, "tfidf", method).knn(TEXTS[:9], k=5)
    assert_allclose(found.distances, np.sort(expected)[:, :5], atol=1e-12)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Lind, Éva", "eva LIND"),
        ("O'Brien & Søn", "obrien son"),
        ("Straße 5", "５ STRASSE"),
        ("Σοφία Λόρεν", "λορεν σοφια"),
        ("مُحَمَّد علي", "علي محمد"),
        ("北京大学", "北京 大学"),
        ("", " - "),
    ],
)
def test_case_accents_punctuation_and_order_do_not_count(a, b):
    assert ns.distance(a, b, "tfidf") == 0


@pytest.mark.parametrize(("a", "b"), [("कम", "काम"), ("かき", "がき"), ("서울", "사울"), ("", "a")])
def test_marks_that_spell_a_word_count(a, b):
    assert ns.distance(a, b, "tfidf") > 0.1


def test_a_saved_index_keeps_its_rarities_and_finds_new_words(tmp_path):
    index = ns.Index(TEXTS, "tfidf")
    index.add(["zyx wv"])
    index.save(tmp_path / "names.nsi")
    queries = ["wv zyxu", TEXTS[3] + "a"]
    found, before = ns.load(tmp_path / "names.nsi").knn(queries, k=2), index.knn(queries, k=2)
    assert found.indices[0, 0] == len(TEXTS)
    assert_allclose(found.distances, before.distances, rtol=0)


def test_a_text_column_of_a_table_follows_the_metric():
    table = {"name": TEXTS, "kind": ["a", "b"] * 30}
    squares = ns.pairwise(table, None, ns.tables.metric(text="name"))[::2, ::2] ** 2
    assert np.abs(squares / 2 - ns.pairwise(TEXTS, None, "tfidf")[::2, ::2]).mean() < 0.05
