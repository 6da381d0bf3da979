"""Every dimension of a metric space, each as an `Estimate` with an interval and its evidence.

>>> from nearspace import datasets, dimension
>>> round(dimension.intrinsic(datasets.swiss_roll(2000)).value)
2
"""

from collections.abc import Callable
from functools import partial

from nearspace.dimension.covering import box, content, hausdorff, packing
from nearspace.dimension.doubling import assouad, doubling_constant, doubling_measure
from nearspace.dimension.estimate import Curve, Estimate
from nearspace.dimension.graphs import extremal, kozma
from nearspace.dimension.likelihood import (
    Pointwise,
    levina_bickel,
    pointwise,
    pointwise_from_neighbors,
    twonn,
)
from nearspace.dimension.manifold import from_neighbors, intrinsic
from nearspace.dimension.mass import (
    Multifractal,
    Spectrum,
    correlation,
    energy,
    from_pair_counts,
    information,
    multifractal,
    renyi,
    spectrum,
)
from nearspace.dimension.series import (
    Sweep,
    choose_lag,
    choose_theiler,
    delay_embed,
    embedding_sweep,
)
from nearspace.dimension.survey import Survey

# Each is called as estimator(data, metric), with the options of Survey as keywords.
ESTIMATORS: dict[str, Callable[..., Estimate]] = {
    "intrinsic": intrinsic,
    "levina_bickel": levina_bickel,
    "twonn": twonn,
    "pointwise": pointwise,
    "box": box,
    "packing": packing,
    "hausdorff": hausdorff,
    "assouad": assouad,
    "doubling_constant": doubling_constant,
    "correlation": correlation,
    "information": information,
    "energy": energy,
    "doubling_measure": doubling_measure,
    "neighbor_graph": partial(extremal, graph="neighbor"),
    "spanning_tree": partial(extremal, graph="tree"),
    "tour": partial(extremal, graph="tour"),
    "matching": partial(extremal, graph="matching"),
    "kozma": kozma,
}

__all__ = [
    "ESTIMATORS",
    "Curve",
    "Estimate",
    "Multifractal",
    "Pointwise",
    "Spectrum",
    "Survey",
    "Sweep",
    "assouad",
    "box",
    "choose_lag",
    "choose_theiler",
    "content",
    "correlation",
    "delay_embed",
    "doubling_constant",
    "doubling_measure",
    "embedding_sweep",
    "energy",
    "extremal",
    "from_neighbors",
    "from_pair_counts",
    "hausdorff",
    "information",
    "intrinsic",
    "kozma",
    "levina_bickel",
    "multifractal",
    "packing",
    "pointwise",
    "pointwise_from_neighbors",
    "renyi",
    "spectrum",
    "twonn",
]
