"""Dimensions of sets and measures against their true values, at 20,000 points."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.accuracy.scores import HEADINGS, Scores
from nearspace import datasets, dimension, metrics

POINTS = 20_000
THREE = ("correlation", "information", "box")
# Each set with the estimators to try on it; a number is a Renyi order.
SETS = {
    "Cantor set": (datasets.cantor, THREE),
    "Koch curve": (datasets.koch, THREE),
    "Sierpinski gasket": (datasets.sierpinski, THREE),
    "square": (datasets.cube, THREE),
    "binomial measure": (datasets.binomial, (0, 1, 2, 3, 4)),
    "Henon attractor": (datasets.henon, ("correlation",)),
    "Lorenz attractor": (datasets.lorenz, ("correlation",)),
    "1/n": (lambda n, seed: datasets.reciprocals(n), ("box", "assouad")),
    "gasket, snowflaked by 1/2": (datasets.sierpinski, ("correlation", "box")),
}


def table(seeds: range) -> Iterator[list[str]]:
    yield ["Set", "Estimator", "Truth", "Mean", *HEADINGS]
    yield ["---"] * 8
    overall = Scores()
    for name, (draw, kinds) in SETS.items():
        power = 0.5 if "snowflaked" in name else 1.0
        metric = metrics.snowflake("euclidean", power) if power < 1 else None
        samples = [draw(POINTS, seed=seed) for seed in seeds]
        surveys = [dimension.Survey(s, metric, seed=i) for i, s in enumerate(samples)]
        for kind in kinds:
            if isinstance(kind, str):
                label, estimator = f"`{kind}`", dimension.ESTIMATORS[kind]
                truth = samples[0].dimensions[kind] / power
            else:
                label, estimator = f"`renyi`, q = {kind}", partial(dimension.renyi, q=kind)
                truth = samples[0].renyi(kind)
            scores, estimates = Scores(), [estimator(survey) for survey in surveys]
            for estimate in estimates:
                for tally in (scores, overall):
                    tally.add(estimate, truth, samples[0].errors.get(kind, 0.0))
            mean = np.mean([estimate.value for estimate in estimates])
            yield [name, label, f"{truth:.3f}", f"{mean:.3f}", *scores.cells()]
    yield ["all", "", "", "", *overall.cells()]
