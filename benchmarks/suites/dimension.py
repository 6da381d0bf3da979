"""Estimates of dimension against scikit-dimension and SciPy."""

import numpy as np

from benchmarks import data
from benchmarks.harness import Race, suite
from nearspace import datasets
from nearspace import dimension as ours


def near(estimate, theirs, tolerance=0.5):
    """The peers make no correction for edges, so they agree only roughly in high dimension."""
    return abs(estimate.value / theirs - 1) < tolerance


def slope_of_pair_counts(points, radii):
    from scipy.spatial import cKDTree

    tree = cKDTree(points)
    pairs = tree.count_neighbors(tree, radii, cumulative=False).cumsum() - len(points)
    return np.polyfit(np.log(radii), np.log(pairs), 1)[0]


@suite
def dimension(threads):
    from skdim.id import MLE, TwoNN

    pictures = data.fashion("t10k")
    yield Race(
        "intrinsic, Fashion-MNIST 10k x 784",
        lambda: ours.intrinsic(pictures, threads=threads),
        {
            "skdim TwoNN": lambda: TwoNN().fit(pictures).dimension_,
            "skdim MLE": lambda: MLE().fit(pictures, n_jobs=threads).dimension_,
        },
        target=5,
        agree=near,
    )
    for make in (datasets.sierpinski, datasets.lorenz):
        sample = make(100_000)
        found = ours.correlation(sample)
        radii = found.curve.scales
        radii = radii[(found.scales[0] <= radii) & (radii <= found.scales[1])]
        yield Race(
            f"correlation, {sample.name} 100k, fitted radii",
            lambda: ours.correlation(sample, threads=threads),
            {"scipy": lambda: slope_of_pair_counts(sample.points, radii)},
            target=10,
            agree=lambda estimate, theirs: near(estimate, theirs, 0.03),
        )
