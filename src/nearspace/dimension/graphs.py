"""Dimension from how the edges of a shortest graph shrink as points are added.

The total of length ** beta over n points grows as n ** (1 - beta / d). Its slope against n is used,
and never its value at one n, which depends on the unit of length.
"""

import math
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from nearspace.dimension.covering import from_nets, local_view, net_law, nets_of
from nearspace.dimension.estimate import Estimate, Floats, Range
from nearspace.dimension.moments import power_mean
from nearspace.dimension.scaling import PowerLaw
from nearspace.dimension.survey import FEWEST_POINTS, Options, Survey, per_survey
from nearspace.index import Index
from nearspace.metrics import MetricLike
from nearspace.nets import spanning_tree
from nearspace.search.results import Pairs
from nearspace.space import Space

Graph = Literal["neighbor", "tree", "tour", "matching"]

_MOST_BLOCKS = 16  # disjoint samples of one size
_NAMES = {
    "neighbor": "neighbor-graph",
    "tree": "spanning-tree",
    "tour": "heuristic tour",
    "matching": "heuristic matching",
}
_HEURISTICS = {
    "tour": "The tour is a heuristic: a walk around the spanning tree, at most twice the shortest.",
    "matching": "The matching is a heuristic: every other edge of a walk around the spanning tree.",
}


def extremal(
    data: Any,
    metric: MetricLike = None,
    *,
    graph: Graph = "tree",
    beta: float | None = None,
    scales: Range | None = None,
    **options: Unpack[Options],
) -> Estimate:
    """The dimension from a nearest-neighbor graph, spanning tree, tour or matching.

    On a manifold every edge power `beta` below the dimension gives the same answer. Otherwise it
    gives the Renyi dimension of order 1 - beta / d. By default the power is small and the longest
    fifth of the edges are capped, so that no outlier or gap between clusters decides the total.

    >>> from nearspace import datasets
    >>> round(extremal(datasets.sierpinski(4000), graph="tree").value, 1)
    1.6
    """
    if graph not in _NAMES:
        raise ValueError(f"graph must be one of {', '.join(_NAMES)}, not {graph!r}")
    if beta is not None and not 0 < beta < math.inf:
        raise ValueError(f"beta must be positive and finite, not {beta}")
    survey = Survey.of(data, metric, **options)
    power = beta or (local_view(survey).dimension / 4 if len(survey) >= FEWEST_POINTS else 0.0)
    name = f"{_NAMES[graph]} dimension"
    found = survey.estimate(
        name, lambda: _edge_law(survey, graph, power / survey.root, not beta), scales
    )
    notes = [_HEURISTICS[graph]] if graph in _HEURISTICS else []
    if len(survey) >= FEWEST_POINTS and (most := _sizes(survey)[-1]) < len(survey):
        notes.append(f"The graphs are of at most {most:,} of the {len(survey):,} points.")
    if beta and beta > 0.8 * found.value:
        found = replace(found, value=math.nan, interval=(0.0, found.interval[1]))
        notes.insert(0, f"With beta = {power:g} the longest edges decide the total: lower beta.")
    return replace(found, details={"beta": power}).noting(*notes)


def kozma(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The power t at which the total of length ** t over spanning trees of nets stops growing.

    By Kozma, Lotker and Stupp it is the upper box dimension. Only the shorter half of each tree's
    edges is summed: the longer ones belong to coarser nets, and would hide the turning point.

    >>> from nearspace import datasets
    >>> round(kozma(datasets.reciprocals(5000)).value, 1)
    0.5
    """

    def law(survey: Survey) -> PowerLaw:
        nets = nets_of(survey)
        sizes = np.unique(nets.size(nets.scales(24, fewest=12)))[::-1]
        sizes = sizes[sizes > 1]
        trees = (spanning_tree(nets.prefix(int(size)), threads=survey.threads) for size in sizes)
        halves = [tree.distances[: (len(tree) + 1) // 2] for tree in trees]
        lengths = np.array([np.exp(np.log(half).mean()) for half in halves])
        return net_law("points in the tree", lengths, sizes, survey)

    return from_nets(Survey.of(data, metric, **options), "Kozma dimension", law, scales)


def _sizes(survey: Survey) -> list[int]:
    most = survey.sample_size(survey.affordable(20_480, fewest=1000, seconds=1.0))
    return sorted({round(most / 1.5**step) for step in range(int(math.log(most / 12, 1.5)))})


def _edge_law(survey: Survey, graph: Graph, beta: float, capped: bool) -> PowerLaw:
    sizes, logs, variances = [], [], []
    for size in reversed(_sizes(survey)):
        lengths = _edges(survey, graph, size)
        if capped:
            lengths = np.minimum(lengths, np.quantile(lengths, 0.8, method="lower"))
        shares = np.full(len(lengths), 1 / len(lengths))
        log, effects = power_mean(np.log(lengths)[:, None], shares, beta)
        if math.exp(log[0]) >= 1.5 * survey.floor:
            sizes.append(size)
            logs.append(log[0])
            variances.append(2 * (effects**2).sum())  # neighboring edges share their points
    x, counts = np.array(logs), np.array(sizes, dtype=np.float64)
    law = PowerLaw("points in the graph", np.exp(x), counts, x, -np.log(counts), np.diag(variances))
    on_grid = survey.floor / law.scales  # no edge is shorter than a step, which bends the law
    return replace(law, covariance=law.covariance * law.steepness**2, bias=on_grid)


def _blocks(survey: Survey, size: int) -> list[Space]:
    count = min(max(min(len(survey), _sizes(survey)[-1], 8192) // size, 1), _MOST_BLOCKS)
    return [survey.space.take(np.arange(size) + block * size) for block in range(count)]


@per_survey
def _trees(survey: Survey, size: int) -> list[Pairs]:
    return [spanning_tree(block, threads=survey.threads) for block in _blocks(survey, size)]


def _edges(survey: Survey, graph: Graph, size: int) -> Floats:
    """The lengths of the edges in the graphs of all blocks of this size."""
    if graph == "neighbor":
        indexes = (Index(block, threads=survey.threads) for block in _blocks(survey, size))
        return np.concatenate([index.knn(k=1).distances[:, 0] for index in indexes])
    if graph == "tree":
        return np.concatenate([tree.distances for tree in _trees(survey, size)])
    if graph == "tour":
        return _tours(survey, size).ravel()
    pairs = _tours(survey, size)[:, : size - size % 2].reshape(-1, size // 2, 2)
    return np.concatenate([both[:, both.sum(axis=0).argmin()] for both in pairs])


def _tours(survey: Survey, size: int) -> Floats:
    """A row of edge lengths for each block, in the order of a walk around its spanning tree."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import depth_first_order

    tours = []
    for block, tree in zip(_blocks(survey, size), _trees(survey, size), strict=True):
        links = csr_array((np.ones(len(tree)), (tree.left, tree.right)), shape=(size, size))
        stops = depth_first_order(links, 0, directed=False)[0]
        tours.append(block.between(stops, np.roll(stops, -1), survey.threads))
    return np.array(tours)
