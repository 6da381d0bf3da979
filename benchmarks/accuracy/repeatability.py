"""Whether an estimate of a real set repeats with another seed, and on a subset of its rows."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.accuracy import real_sets
from nearspace import dimension

CACHE = data.FOLDER
OTHERS = ("fashion_4_third", "digits", "letters", "gpt2_layer_6", "room_scan", "air_quality")


def difference(estimates: list[dimension.Estimate]) -> float:
    """The largest value over the smallest, less 1."""
    values = [estimate.value for estimate in estimates]
    return np.max(values) / np.min(values) - 1


def disjoint(estimates: list[dimension.Estimate]) -> bool:
    """Whether the intervals of two answers have no point in common."""
    lows, highs = np.array([estimate.interval for estimate in estimates]).T
    return bool((lows[:, None] > highs).any())


def contradicted(estimates: list[dimension.Estimate]) -> bool:
    """Whether some value lies outside the interval of an answer that is called reliable."""
    claims = [estimate.interval for estimate in estimates if estimate.reliable]
    return any(e.value < low or e.value > high for low, high in claims for e in estimates)


def intrinsic_table(sets: dict[str, real_sets.RealSet], seeds: range) -> Iterator[list[str]]:
    yield ["Set", "Size", "Estimate", "Seeds differ by", "Subsets differ by", "Intervals"]
    yield ["---"] * 6
    for name, (_, metric) in sets.items():
        try:
            rows = real_sets.load(name, CACHE)
        except data.MissingDataError as missing:
            print(f"{name}: skipped, {missing}", file=sys.stderr)
            continue
        whole = [dimension.intrinsic(rows, metric, seed=seed) for seed in seeds]
        parts = [
            dimension.intrinsic(three_quarters(rows, seed), metric, seed=seed) for seed in seeds
        ]
        both, (low, high) = whole + parts, whole[0].interval
        doubt = "" if whole[0].reliable else ", not reliable"
        yield [
            name,
            f"{len(rows):,} x {rows.shape[1]}",
            f"{whole[0].value:.3g} ({low:.3g} to {high:.3g}){doubt}",
            f"{difference(whole):.1%}",
            f"{difference(both):.1%}",
            "disjoint" if disjoint(both) else "overlap" if contradicted(both) else "hold all",
        ]


def three_quarters(rows: np.ndarray, seed: int) -> np.ndarray:
    return data.split(rows, len(rows) // 4, seed)[0]


def other_estimators(seeds: range) -> Iterator[list[str]]:
    """For each estimator, the sets on which the seed changes its answer or its claim."""
    yield ["Estimator", "Sets called reliable", "Seeds differ by at most", "Disjoint intervals"]
    yield ["---"] * 4
    surveys = {
        name: [dimension.Survey(real_sets.load(name, CACHE), seed=seed) for seed in seeds]
        for name in OTHERS
    }
    for label, estimator in dimension.ESTIMATORS.items():
        runs = {name: list(map(estimator, each)) for name, each in surveys.items()}
        claims = {name: [e for e in run if e.reliable] for name, run in runs.items()}
        worst = max(map(difference, filter(None, claims.values())), default=0.0)
        clashes = ", ".join(name for name in OTHERS if claims[name] and disjoint(runs[name]))
        yield [
            f"`{label}`",
            str(sum(map(bool, claims.values()))),
            f"{worst:.1%}",
            clashes or "none",
        ]


development = partial(intrinsic_table, real_sets.DEVELOPMENT)
held_back = partial(intrinsic_table, real_sets.HELD_BACK)
