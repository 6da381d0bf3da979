"""Strings within one or two edits of each other, with the build, against symscan."""

import itertools
import os

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, suite


def random_text(random, letters, sizes, weights=None):
    text = "".join(random.choice(list(letters), sizes.sum(), p=weights))
    return [text[stop - size : stop] for size, stop in zip(sizes, sizes.cumsum(), strict=True)]


def receptors(count=1_000_000):
    """Like T-cell receptors: one of a few beginnings, some amino acids, and one of a few ends."""
    random = np.random.default_rng(1)
    starts = random.choice(["CASS", "CASSL", "CASSP", "CASR", "CSAR", "CAWS", "CATS"], count)
    ends = random.choice(["EQYF", "NEQFF", "TEAFF", "DTQYF", "GELFF", "YGYTF", "QPQHF"], count)
    weights = 1 / np.arange(4, 24)
    sizes = random.integers(5, 11, count)
    middles = random_text(random, "GSRTALDPEQNVYFIKHWMC", sizes, weights / weights.sum())
    return list(map("".join, zip(starts, middles, ends, strict=True)))


def barcodes(count=1_000_000):
    """Fourteen random bases between two fixed adapters."""
    cores = random_text(np.random.default_rng(1), "ACGT", np.full(count, 14))
    return [f"TCTG{core}AGCT" for core in cores]


def ascii_words():
    """symscan takes no other characters."""
    return [word for word in data.words() if word.isascii()]


def races(name, texts, metric, edits, threads):
    import symscan

    sizes, queries, sites = np.array([len(text) for text in texts]), texts[::2], texts[1::2]

    def same(left, right, distances, theirs, lengths=(sizes, sizes)):
        """symscan has no Hamming distance between strings of different lengths."""
        kept = (lengths[0][left] == lengths[1][right]) | (metric != "hamming")
        ours = left[kept], right[kept], distances[kept]
        keys = [
            np.sort((a.astype(int) * len(texts) + b) * 4 + c.astype(int))
            for a, b, c in (ours, theirs)
        ]
        return np.array_equal(*keys)

    def same_matches(ours, theirs):
        rows = np.repeat(ours.query_ids, ours.counts)
        return same(rows, ours.indices, ours.distances, theirs, (sizes[::2], sizes[1::2]))

    def none_kept_together(ours, theirs):
        kept = ours.assignment == np.arange(len(texts))
        return not (kept[theirs[0]] & kept[theirs[1]]).any()

    label = f"{name}, {metric} {edits}"
    all_pairs = {"symscan": lambda: symscan.get_neighbors_within(texts, edits, metric)}
    yield Race(
        f"pairs of {label}",
        lambda: ns.Index(texts, metric, threads=threads).pairs(edits),
        all_pairs,
        2,
        lambda ours, theirs: same(ours.left, ours.right, ours.distances, theirs),
    )
    yield Race(
        f"within, half against half of {label}",
        lambda: ns.Index(sites, metric, threads=threads).within(queries, edits),
        {"symscan": lambda: symscan.get_neighbors_across(queries, sites, edits, metric)},
        2,
        same_matches,
    )
    yield Race(  # the peer only lists the pairs
        f"duplicates of {label}",
        lambda: ns.nets.duplicates(texts, edits, metric, threads=threads),
        all_pairs,
        2,
        none_kept_together,
    )


def set_symscan_threads(threads):
    if os.environ.setdefault("RAYON_NUM_THREADS", str(threads)) != str(threads):
        raise data.MissingDataError(
            f"symscan keeps its threads: run with --threads {threads} alone"
        )


@suite
def string_joins(threads):
    set_symscan_threads(threads)
    sets = {"660k words": ascii_words, "1M receptors": receptors, "1M barcodes": barcodes}
    for name, load in sets.items():
        texts = load()
        for metric, edits in itertools.product(("levenshtein", "hamming"), (1, 2)):
            yield from races(name, texts, metric, edits, threads)


@suite
def string_joins_real(threads):
    set_symscan_threads(threads)
    for load in (data.film_titles, data.identifiers, data.town_names):
        texts = load()
        for edits in (1, 2):
            yield from races(load.__name__.replace("_", " "), texts, "levenshtein", edits, threads)
