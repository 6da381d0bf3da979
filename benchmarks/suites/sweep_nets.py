"""Picks, duplicates, spanning trees and net indexes on awkward data."""

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, same_distances, suite
from benchmarks.suites.sweep import shapes

SMALL = [(10_000, columns) for columns in (3, 16, 128)]
LARGE = [(1_000_000, 3), (1_000_000, 16), (200_000, 128)]
TREES = [(1_000_000, 3), (30_000, 16)]
PEER_PICKS = 10  # a peer whose picks all cost the same makes this many of a large input's
PEER_ROWS = 2000  # of wide rows, for SciPy's pairs. Scaling its time in proportion flatters it


def inputs(sizes):
    for count, columns in sizes:
        for name, rows in shapes(count, columns):
            yield f"{name} {count:,} x {columns}", rows


def some_words(count):
    words = data.words()
    return [words[row] for row in np.random.default_rng(0).permutation(len(words))[:count]]


def edits(words, others, threads):
    from rapidfuzz import distance, process

    return process.cdist(words, others, scorer=distance.Levenshtein.distance, workers=threads)


def farthest_first(distances_from, count):
    """The loop that users write."""
    picks, gaps = [0], distances_from(0)
    while len(picks) < count:
        picks.append(int(gaps.argmax()))
        np.minimum(gaps, distances_from(picks[-1]), out=gaps)
    return picks


def pickers(rows, count):
    """The peers, and the share of the picks that each makes."""
    import fpsample

    rows, made = rows.astype(np.float64), min(count, PEER_PICKS)

    def squares_from(row):
        offsets = rows - rows[row]
        return np.einsum("ij,ij->i", offsets, offsets)

    peers = {
        "NumPy": lambda: farthest_first(squares_from, made),
        "fpsample": lambda: fpsample.fps_sampling(rows, made, start_idx=0),
    }
    fractions = dict.fromkeys(peers, made / count)
    if rows.shape[1] <= 8 and count > PEER_PICKS:
        height = 5 if len(rows) <= 10_000 else 7
        peers["fpsample buckets"] = lambda: fpsample.bucket_fps_kdline_sampling(
            rows, count, height, start_idx=0
        )
    return peers, fractions


def same_first_picks(ours, theirs):
    """Only the plain loops are judged: fpsample rounds to float32, which changes ties."""
    return not isinstance(theirs, list) or ours.indices[:3].tolist() == theirs[:3]


def picking(sizes, threads):
    for name, rows in inputs(sizes):
        many = min(len(rows) // 2, 1000)
        radius = ns.greedy(rows, many).covering_radius
        net = len(ns.greedy(rows, radius=radius))
        requests = {"10 picks": (10, 10, None), f"{many:,} picks": (many, many, None)}
        if name.startswith("clustered"):
            requests[f"a net of {net:,} by radius"] = net, None, radius
        for request, (count, n, radius) in requests.items():
            peers, fractions = pickers(rows, count)
            yield Race(
                f"{request}, {name}",
                lambda: ns.greedy(rows, n, radius, threads=threads),
                peers,
                1,
                same_first_picks,
                fractions,
            )


@suite
def sweep_picks_small(threads):
    yield from picking(SMALL, threads)


@suite
def sweep_picks_large(threads):
    yield from picking(LARGE, threads)


def close_pairs(rows, radius):
    """What users start from. They still have to turn the pairs into groups."""
    from scipy.spatial import cKDTree

    return cKDTree(rows, balanced_tree=False).query_pairs(radius, output_type="ndarray")


def first_copies(rows):
    import pandas as pd

    return np.flatnonzero(~pd.DataFrame(rows).duplicated())


@suite
def sweep_duplicates(threads):
    """SciPy lists every pair of copies, so pandas first drops the exact ones where they abound."""
    for name, rows in inputs(SMALL + LARGE):
        yield Race(
            f"exact copies, {name}",
            lambda: ns.nets.duplicates(rows, 0, threads=threads),
            {"pandas": lambda: first_copies(rows)},
            1,
            lambda ours, theirs: np.array_equal(ours.keep, theirs),
        )
        noisy = rows + 0.0
        noisy[::20] = rows[1::20] + np.random.default_rng(0).normal(0, 1e-7, rows[::20].shape)
        copied = name.startswith(("duplicated", "integer"))
        part = noisy[: len(rows) if rows.shape[1] == 3 else PEER_ROWS]
        yield Race(
            f"near copies, {name}",
            lambda: ns.nets.duplicates(noisy, 1e-5, threads=threads),
            {"scipy": lambda: close_pairs(part[first_copies(part)] if copied else part, 1e-5)},
            1,
            fractions={"scipy": len(part) / len(rows)},
        )


@suite
def sweep_spanning(threads):
    """Time is quadratic for everyone in many dimensions, so the wide inputs are shorter."""
    import quitefastmst

    quitefastmst.omp_set_num_threads(threads)
    for name, rows in inputs([*SMALL, *TREES]):
        values = rows.astype(np.float64)
        yield Race(
            f"spanning tree, {name}",
            lambda: ns.spanning_tree(rows, threads=threads),
            {"quitefastmst": lambda: quitefastmst.mst_euclid(values)},
            1,
            lambda ours, theirs: np.allclose(ours.distances, theirs[0], atol=0),
        )


@suite
def sweep_word_nets(threads):
    from scipy.sparse.csgraph import minimum_spanning_tree

    for count in (10_000, 600_000):
        words = some_words(count)
        for picks in (10, min(count // 2, 1000)):
            yield Race(
                f"{picks:,} picks, {count:,} words",
                lambda: ns.greedy(words, picks, threads=threads),
                {
                    "RapidFuzz": lambda: farthest_first(
                        lambda row: edits([words[row]], words, threads)[0], PEER_PICKS
                    )
                },
                1,
                same_first_picks,
                {"RapidFuzz": PEER_PICKS / picks},
            )
        asked = words[:100]
        yield Race(
            f"near copies within 1 edit, {count:,} words",
            lambda: ns.nets.duplicates(words, 1, threads=threads),
            {"RapidFuzz": lambda: np.nonzero(edits(asked, words, threads) <= 1)},
            1,
            fractions={"RapidFuzz": min(2 * len(asked) / count, 1)},  # each pair is needed once
        )
    words = some_words(3000)
    yield Race(
        "spanning tree, 3,000 words",
        lambda: ns.spanning_tree(words, threads=threads),
        {"scipy": lambda: minimum_spanning_tree(np.triu(edits(words, words, threads)))},
        1,
        lambda ours, theirs: ours.distances.sum() == theirs.sum(),
    )


@suite
def sweep_net_indexes(threads):
    """A build and a search, beside the tree that needs only the triangle inequality."""
    from sklearn.neighbors import BallTree

    for name, rows in inputs([*SMALL, (1_000_000, 3)]):
        queries = rows[:: max(len(rows) // 1000, 1)] + 0.01
        layered = ("clarkson", "karger_ruhl", "navigating_net") * (rows.shape == (10_000, 3))
        for method in ("greedy_tree", *layered):
            yield Race(
                f"{method}, {name}",
                lambda: ns.Index(rows, method=method, threads=threads).knn(queries, k=10),
                {"BallTree": lambda: BallTree(rows).query(queries, 10)},
                1,
                same_distances,
            )
