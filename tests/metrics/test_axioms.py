"""Checks and repairs, and that every named metric has the axioms that it declares."""

import numpy as np
import pytest
import samples
from numpy.testing import assert_allclose

import nearspace as ns
from nearspace import metrics
from nearspace._jit import interpreted
from nearspace.space import Space

ROWS = np.random.default_rng(0).integers(1, 9, (14, 3)) + np.arange(3) / 7
NAMED = {
    "euclidean manhattan chebyshev sqeuclidean cosine correlation angular hamming": ROWS,
    "canberra braycurtis weighted_jaccard hellinger jensenshannon uniform hausdorff edit": ROWS,
    "levenshtein damerau osa indel hamming qgram tfidf": samples.strings(14, range(5), "abc"),
    "jaccard dice symmetric_difference": samples.sets(14, 5),
}


@pytest.fixture(autouse=True)
def no_compiling():
    with interpreted():
        yield


@pytest.mark.parametrize(
    ("name", "data"), [(name, data) for names, data in NAMED.items() for name in names.split()]
)
def test_declared_axioms_hold(name, data):
    declared, found = Space.of(data, name).metric.axioms, ns.axioms.check(data, name).axioms
    assert all(held for claimed, held in zip(declared, found, strict=True) if claimed)
    if declared.symmetry:  # to the last bit, since `pairs` may measure from either end
        matrix = ns.pairwise(data, data[::-1], name)[:, ::-1]
        assert (matrix == matrix.T).all()


@pytest.mark.parametrize(
    ("function", "axiom", "rows", "distances"),
    [
        (lambda a, b: (a - b) ** 2, "triangle", (0, 1, 2), (4, 1, 1)),
        (lambda a, b: max(a - b, 2 * (b - a)), "symmetry", (0, 2), (4, 2)),
        (lambda a, b: abs(a % 2 - b % 2), "isolation", (0, 2), (0,)),
        (lambda a, b: max(a, b), "identity", (2,), (2,)),
    ],
)
def test_each_broken_axiom_has_a_witness(function, axiom, rows, distances):
    report = ns.axioms.check([0, 1, 2], function)
    assert not report and report.exhaustive
    assert report.witnesses == {axiom: metrics.Witness(axiom, rows, distances)}


def test_a_negative_distance_is_reported():
    witness = ns.axioms.check([0, 1], lambda a, b: a - b).witnesses["nonnegativity"]
    assert str(witness) == "D(0, 1) = -1"


def test_copies_do_not_break_isolation():
    assert ns.axioms.check([[1, 2], [1, 2], [3, 4]])


def test_sampling_finds_a_break_that_shows_only_between_close_items():
    line = np.random.default_rng(0).random(20_000).tolist()

    def gap(a, b):
        return min(abs(a - b) * 500, 1) ** 2

    report = ns.axioms.check(line, gap, size=100)
    a, b, c = (line[row] for row in report.witnesses["triangle"].rows)
    assert not report.exhaustive and gap(a, c) > gap(a, b) + gap(b, c)


@pytest.mark.parametrize("squared", ["sqeuclidean", lambda a, b: (a - b) ** 2])
def test_squared_distance_declared_a_metric_is_refused(squared):
    with pytest.raises(ValueError, match=r"triangle fails on rows 0, 1, 2.*4 > 1 \+ 1"):
        ns.Index([0, 1, 2], metrics.declare(squared))


def test_zero_classes():
    classes = ns.axioms.zero_classes([3, 4, 6, 7, 9, 5], lambda a, b: float(a % 3 != b % 3))
    assert classes.labels.tolist() == [0, 1, 0, 1, 0, 2]
    assert classes.representatives.tolist() == [0, 1, 5]
    assert ns.axioms.zero_classes(["A", "b", "a"], "levenshtein(casefold=True)").labels[2] == 0


def test_symmetrizing():
    def uphill(a, b):
        return max(a - b, 3 * (b - a))

    assert ns.pairwise([0, 1], None, metrics.symmetrize(uphill)).tolist() == [[0, 2], [2, 0]]
    assert ns.distance(1, 0, metrics.symmetrize(uphill, "max")) == 3


@pytest.mark.parametrize("symmetric", [True, False])
def test_closure_agrees_with_scipy(symmetric):
    from scipy.sparse.csgraph import floyd_warshall

    matrix = np.random.default_rng(0).random((36, 36)) ** 3 + 0.01
    matrix = np.minimum(matrix, matrix.T) if symmetric else matrix
    matrix[:5, 5:] = matrix[5:, :5] = np.inf
    closed = ns.axioms.closure(matrix, "precomputed")
    assert np.array_equal(closed.matrix, floyd_warshall(matrix))
    assert closed.axioms.symmetry == symmetric


def test_closure_is_the_shortest_path():
    line = np.array([0, 1, 3, 3, 6])
    walked = np.cumsum(np.diff(line, prepend=0) ** 2)
    closed = ns.axioms.closure(line, "sqeuclidean")
    assert_allclose(closed.matrix, abs(walked[:, None] - walked))
    assert closed.axioms.prunable


def test_the_snowflake_power_is_the_largest_that_works():
    power = ns.axioms.snowflake_power(ROWS, "sqeuclidean")
    assert ns.axioms.check(ROWS, metrics.snowflake("sqeuclidean", power))
    assert not ns.axioms.check(ROWS, metrics.snowflake("sqeuclidean", power * 1.001))
    assert ns.axioms.snowflake_power(ROWS) == 1
    with pytest.raises(ValueError, match="no power repairs"):
        ns.axioms.snowflake_power([[0, 0, 1], [0, 0, 0], [1, 0, 0]], "precomputed")


def test_repairs_refuse_too_many_items_at_once():
    with pytest.raises(ValueError, match="at most 5,000 items"):
        ns.axioms.closure(np.arange(5001))


def test_the_names_of_release_0_3_0_still_lead_here():
    from nearspace.metrics import check, closure

    assert (check, closure) == (ns.axioms.check, ns.axioms.closure)
    assert not hasattr(metrics, "MOST_REPAIRED")
