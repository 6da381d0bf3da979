"""`intrinsic` against scikit-dimension's TwoNN, at 2,500 points."""

from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.cases import noisy, scikit_dimension
from benchmarks.accuracy.development import development
from benchmarks.accuracy.held_out import held_out
from benchmarks.accuracy.scores import HEADINGS, Scores
from nearspace import dimension

POINTS = 2500
GROUPS = {
    "scikit-dimension's benchmark": (scikit_dimension, False),
    "development": (development, False),
    "development, noisy": (development, True),
    "held out": (held_out, False),
    "held out, noisy": (held_out, True),
}


def table(seeds: range) -> Iterator[list[str]]:
    from skdim.id import TwoNN

    yield ["Families", "Sets", *HEADINGS, "TwoNN's mean error"]
    yield ["---"] * 7
    for group, (draw, with_noise) in GROUPS.items():
        ours, theirs = Scores(), []
        for seed in seeds:
            cases = list(draw(POINTS, seed))
            if with_noise:  # each seed gives each family another strength of noise
                turn = seed % len(cases)
                cases = noisy(cases[turn:] + cases[:turn], np.random.default_rng([seed, 1]))
            for _, points, truth in cases:
                ours.add(dimension.intrinsic(points), truth)
                theirs.append(abs(TwoNN().fit(points).dimension_ / truth - 1))
        yield [group, str(len(theirs) // len(seeds)), *ours.cells(), f"{np.mean(theirs):.1%}"]
