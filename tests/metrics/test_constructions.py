"""New metrics from old: their values, their axioms and their searches."""

import math
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose
from oracle import check_index
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist as edit_matrix
from scipy.spatial.distance import cdist

import nearspace as ns
from nearspace import metrics as m
from nearspace._jit import interpreted
from nearspace.space import Space

X = np.random.default_rng(0).normal(size=(12, 3))
L1, L2 = cdist(X, X, "cityblock"), cdist(X, X)
LEFT, RIGHT = cdist(X[:, :2], X[:, :2]), cdist(X[:, 2:], X[:, 2:])
SPLIT = {(0, 1): "euclidean", 2: "euclidean"}


def about(*anchors):
    return np.max([2 * L2 / (L2[a, :, None] + L2[a] + L2 + 1e-300) for a in anchors], axis=0)


CASES = {
    "sum": (2 * m.euclidean() + m.manhattan() / 4, 2 * L2 + L1 / 4),
    "maximum": (m.maximum(1.3 * m.euclidean(), "manhattan"), np.maximum(1.3 * L2, L1)),
    "product": (m.product(SPLIT), L2),
    "weighted": (m.product(SPLIT, 3, [2, 5]), np.cbrt(2 * LEFT**3 + 5 * RIGHT**3)),
    "largest": (m.product(SPLIT, math.inf), np.maximum(LEFT, RIGHT)),
    "snowflake": (m.snowflake("manhattan", 0.3), L1**0.3),
    "bounded": (m.bounded(scale=2), L2 / (2 + L2)),
    "schoenberg": (m.schoenberg(rate=3), 1 - np.exp(-3 * L2)),
    "own curve": (m.transform("euclidean", math.log1p), np.log1p(L2)),
    "steinhaus": (m.steinhaus("euclidean", X[0]), about(0)),
    "anchors": (m.steinhaus("euclidean", X[:3]), about(0, 1, 2)),
    "nested": (
        m.snowflake(m.bounded(m.product(SPLIT, 1)) + m.manhattan()),
        np.sqrt((LEFT + RIGHT) / (1 + LEFT + RIGHT) + L1),
    ),
}


@pytest.mark.parametrize(("metric", "expected"), CASES.values(), ids=CASES)
def test_values_axioms_and_search(metric, expected):
    with interpreted():
        assert_allclose(ns.pairwise(X, None, metric), expected)
        assert m.check(X, metric)
        index = ns.Index(X[2:], metric, "greedy_tree")
        assert all(index.metric.axioms)
        check_index(index, X[2:], X[:2], own=False)


def test_a_composition_is_compiled_when_its_parts_are():
    metric, expected = CASES["nested"]
    assert Space.of(X, metric).compiled
    assert_allclose(ns.pairwise(X, None, metric), expected)
    assert not Space.of(X, m.euclidean() + m.declare(math.dist)).compiled


def test_records_of_every_shape():
    names, person = samples.strings(12, range(6)), namedtuple("person", "name x y")
    people = [person(name, x, y) for name, (x, y, _) in zip(names, X.tolist(), strict=True)]
    expected = edit_matrix(names, names, scorer=Levenshtein.distance) + 3 * LEFT
    metric = m.product({"name": None, ("x", "y"): "euclidean"}, 1, [1, 3])
    with interpreted():
        for data in (people, [one._asdict() for one in people], pd.DataFrame(people)):
            assert_allclose(ns.pairwise(data, None, metric), expected)
        assert ns.Index(people, metric).knn(people[5], k=1).indices.tolist() == [[5]]
        with pytest.raises(ValueError, match="row 1 has no field 'name'"):
            ns.Index([people[0]._asdict(), {"x": 0, "y": 0}], metric)


def test_steinhaus_turns_symmetric_difference_into_jaccard():
    sets = [*samples.sets(12, 9), set()]
    expected = [[len(a ^ b) / max(len(a | b), 1) for b in sets] for a in sets]
    with interpreted():
        assert_allclose(
            ns.pairwise(sets, None, m.steinhaus("symmetric_difference", set())), expected
        )


@pytest.mark.parametrize(
    "build",
    [
        lambda inner: 2 * inner + m.manhattan(),
        lambda inner: m.maximum(inner, "manhattan"),
        lambda inner: m.product({0: inner, 1: "euclidean"}),
        lambda inner: m.snowflake(inner, 0.9),
        lambda inner: m.steinhaus(inner, X[0]),
        m.bounded,
        m.symmetrize,
        m.hausdorff,
        m.edit,
    ],
)
def test_no_construction_invents_the_triangle_inequality(build):
    with interpreted():
        assert Space.of(X, build(m.euclidean())).metric.axioms.prunable
        assert not Space.of(X, build(m.sqeuclidean())).metric.axioms.triangle


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: m.snowflake(power=2), "4 > 1 \\+ 1"),
        (lambda: m.snowflake(power=0), "above 0"),
        (lambda: -1 * m.euclidean(), "must be positive"),
        (lambda: m.weighted_sum(["l1", "l2"], [1, -1]), "not negative"),
        (lambda: m.weighted_sum(["l1", "l2"], [0, 0]), "at least one positive"),
        (lambda: m.product(SPLIT, 0.5), "at least 1"),
        (lambda: m.schoenberg(rate=math.nan), "must be positive"),
        (lambda: m.edit(gap=0), "must be positive"),
        (lambda: m.transform("l2", lambda z: z * z), "concave"),
        (lambda: m.transform("l2", lambda z: z + 1), "0 at 0"),
        (lambda: m.transform("l2", lambda z: z / (1 + z * z)), "increasing"),
        (lambda: m.symmetrize("l2", "min"), "breaks triangles"),
    ],
)
def test_parameters_that_break_the_axioms_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
