"""Seeded samples of sets and measures whose dimensions are known.

>>> from nearspace import datasets
>>> datasets.sierpinski(1000)
Sierpinski gasket: 1,000 points in 2 coordinates, dimension 1.585
"""

from nearspace.datasets.attractors import henon, logistic, lorenz, rossler
from nearspace.datasets.dataset import Dataset
from nearspace.datasets.fractals import (
    bedford_mcmullen,
    binomial,
    cantor,
    koch,
    menger,
    reciprocals,
    sierpinski,
    sierpinski_carpet,
)
from nearspace.datasets.manifolds import ball, cube, gaussian, helix, sphere, swiss_roll, torus

__all__ = [
    "Dataset",
    "ball",
    "bedford_mcmullen",
    "binomial",
    "cantor",
    "cube",
    "gaussian",
    "helix",
    "henon",
    "koch",
    "logistic",
    "lorenz",
    "menger",
    "reciprocals",
    "rossler",
    "sierpinski",
    "sierpinski_carpet",
    "sphere",
    "swiss_roll",
    "torus",
]
