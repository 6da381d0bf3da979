import random

import pytest
from scipy import sparse

from nearspace.metrics import Metric
from nearspace.metrics.choice import FACTORIES, as_metric, parse

VALUES = [
    *("0", "1", "-1", "2.5", "1e999", "-1e999", "1e-320", "9" * 400, "1j", "True", "None", "..."),
    *("''", "'NFC'", "'a\\nb'", "'\\d'", "b'a'", "'cosine'", "'snowflake(power=0.5)'", "cosine"),
    *("[]", "[1, 2]", "[[1, 0], [0, 1]]", "[[1], []]", "['euclidean']", "[None]", "()", "{}"),
    *("{1: 2}", "{'a': 'b'}", "{1, 2}", "[('euclidean', [0])]", "*[1]", "**{}"),
]
OPTIONS = ["p", "weights", "box", "metric", "normalize", "casefold", "q", "radius", "power"]
MARKS = "()[]{},='\"\\*#\n\0 é\ud800"


def some_name(rng):
    parts = rng.choices(VALUES, k=rng.randrange(3))
    parts += [f"{rng.choice(OPTIONS)}={rng.choice(VALUES)}"] * (rng.random() < 0.4)
    text = f"{rng.choice(sorted(FACTORIES))}({', '.join(parts)})"
    if rng.random() < 0.25:
        cut = rng.randrange(len(text))
        return text[:cut] + rng.choice(MARKS) + text[cut + rng.randrange(2) :]
    return text


def outcome(text):
    try:
        return parse(text)
    except (ValueError, TypeError) as error:
        return str(error)


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
def test_any_text_gives_a_metric_or_one_line():
    rng, made = random.Random(0), 0
    for text in (some_name(rng) for _ in range(10_000)):
        result = outcome(text)
        made += isinstance(result, Metric)
        assert isinstance(result, Metric) or len(result.splitlines()) == 1, text
    assert made > 1000


@pytest.mark.parametrize("piece", ["(", "[", "-", "9", "1+", "'a'", "x."])
def test_a_huge_name_is_refused_in_few_words(piece):
    for text in (piece * 100_000, f"minkowski({piece * 100_000})"):
        assert len(outcome(text)) < 600


def test_a_class_in_place_of_a_metric_is_named():
    with pytest.raises(TypeError, match=r"pass Metric\(\.\.\.\)"):
        as_metric(Metric)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        *((name, [[1, 2], [3, 5]]) for name in ("manhattan", "minkowski(p=3)", "inner_product")),
        *((name, ["one", "two"]) for name in ("levenshtein", "qgram(3)", "tfidf")),
        ("hausdorff", [[[0, 1]], [[1, 2], [3, 4]]]),
        ("cosine", sparse.eye_array(2, format="csr")),
    ],
)
def test_a_fitted_metric_goes_by_the_name_that_it_was_asked_by(name, data):
    assert as_metric(name).fit(data).describe() == name
