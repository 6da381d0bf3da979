"""Every estimator of dimension, and the profile, on awkward data.

A peer gets at most PEER_ROWS rows, or a fifth of that if many columns make it very slow, and its
time is scaled up in proportion. That flatters it, since its time grows faster than the rows.
"""

import warnings

import numpy as np

import nearspace as ns
from benchmarks.harness import Race, suite
from benchmarks.suites.dimension import slope_of_pair_counts
from benchmarks.suites.sweep_nets import LARGE, SMALL, edits, inputs, some_words

PEER_ROWS = 10_000


def likelihood(rows):
    from skdim.id import MLE

    return MLE().fit(rows)


def two_neighbors(rows):
    from skdim.id import TwoNN

    return TwoNN().fit(rows)


def pair_counts(rows):
    span = np.median(np.linalg.norm(rows[:50] - rows[-50:], axis=1))
    return slope_of_pair_counts(rows, span * np.geomspace(0.05, 0.5, 12))


def box_counts(rows):
    scaled = (rows - rows.min(axis=0)) / np.ptp(rows)
    cells = 2 ** np.arange(1, 11)
    counts = [len(np.unique((scaled * each).astype(np.int32), axis=0)) for each in cells]
    return np.polyfit(np.log(cells), np.log(counts), 1)[0]


def tree_lengths(rows):
    from quitefastmst import mst_euclid

    sizes = len(rows) // 2 ** np.arange(5)
    totals = [mst_euclid(rows[:size])[0].sum() for size in sizes]
    return 1 / (1 - np.polyfit(np.log(sizes), np.log(totals), 1)[0])


# Each peer, with the estimators that a user would otherwise run it for.
PEERS = {
    ("skdim MLE", likelihood): ("intrinsic", "levina_bickel", "pointwise"),
    ("skdim TwoNN", two_neighbors): ("twonn", "neighbor_graph"),
    ("scipy", pair_counts): ("correlation", "information", "energy", "doubling_measure"),
    ("NumPy", box_counts): ("box", "packing", "hausdorff", "assouad", "doubling_constant"),
    ("quitefastmst", tree_lengths): ("spanning_tree", "tour", "matching", "kozma"),
}
ON_EVERY_SHAPE = ("intrinsic", "correlation", "box")


def race(name, ours, rows, peer, work):
    quick = work is likelihood or rows.shape[1] <= (16 if len(rows) <= PEER_ROWS else 3)
    most = PEER_ROWS if quick else PEER_ROWS // 5
    part = rows[np.random.default_rng(0).permutation(len(rows))[:most]].astype(np.float64)

    def quietly():
        with warnings.catch_warnings(action="ignore"):
            return work(part + np.random.default_rng(0).normal(0, 1e-9, part.shape))  # copies

    return Race(name, ours, {peer: quietly}, 1, fractions={peer: len(part) / len(rows)})


def estimating(sizes, threads):
    """The main estimators meet every shape, and the others take turns."""
    for turn, (name, rows) in enumerate(inputs(sizes)):
        for (peer, work), estimators in PEERS.items():
            for place, estimator in enumerate(estimators):
                if estimator in ON_EVERY_SHAPE or (turn + place) % 5 == 0:
                    yield race(
                        f"{estimator}, {name}",
                        lambda: ns.dimension.ESTIMATORS[estimator](rows, threads=threads),
                        rows,
                        peer,
                        work,
                    )


@suite
def sweep_dimension_small(threads):
    yield from estimating(SMALL, threads)


@suite
def sweep_dimension_large(threads):
    yield from estimating(LARGE[:-1], threads)


@suite
def sweep_dimension_wide(threads):
    yield from estimating(LARGE[-1:], threads)


@suite
def sweep_profile(threads):
    """Nothing else makes a profile, so the peer is the one estimate that users start with."""
    for name, rows in inputs(SMALL + LARGE):
        yield race(
            f"profile, {name}",
            lambda: str(ns.profile(rows, threads=threads)),
            rows,
            "skdim MLE",
            likelihood,
        )


@suite
def sweep_word_dimension(threads):
    """The peer only finds the distances that any estimate would start from."""
    for count in (10_000, 600_000):
        words = some_words(count)
        for name, work in (("intrinsic", ns.dimension.intrinsic), ("profile", ns.profile)):
            yield Race(
                f"{name}, {count:,} words",
                lambda: str(work(words, threads=threads)),
                {"RapidFuzz": lambda: np.partition(edits(words[:100], words, threads), 20)},
                1,
                fractions={"RapidFuzz": 100 / count},
            )
