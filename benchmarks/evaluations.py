"""Count the distances that a query takes, for each method, against size and intrinsic dimension.

Prints Markdown tables, and with --plot draws them. Counts are the same on every machine.
"""

import argparse
import math
import sys
import time
from pathlib import Path

import numpy as np

import nearspace as ns

COLUMNS, QUERIES = 16, 200
SIZES, DIMENSION = (1_000, 10_000, 100_000, 1_000_000), 3
DIMENSIONS, SIZE = (1, 2, 3, 4, 6, 8, 12, 16), 30_000
BY_TRIANGLE = "greedy_tree", "clarkson", "karger_ruhl", "navigating_net"
BY_COORDINATES = "kdtree", "filter"
METHODS = "scan", *BY_TRIANGLE, *BY_COORDINATES
REFUSED, CAPPED = "refused", "capped"

Cell = float | str
Table = dict[str, list[Cell]]


def cube(size: int, dimension: int) -> list[np.ndarray]:
    """Sites and queries, uniform in a cube that is turned at random in 16 columns."""
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.normal(size=(COLUMNS, COLUMNS)))[0][:dimension]
    return np.split(random.random((size + QUERIES, dimension)) @ rotation, [size])


def cell(method: str, size: int, dimension: int) -> Cell:
    sites, queries = cube(size, dimension)
    try:
        index = ns.Index(sites, method=method)
    except ValueError as error:
        if "budget" not in str(error):
            raise
        return REFUSED
    found = index.knn(queries, k=1)
    nearest = ns.pairwise(queries[:10], sites).argmin(axis=1)
    if not np.array_equal(found.indices[:10, 0], nearest):
        raise AssertionError(f"{method} is wrong on {size:,} sites of dimension {dimension}")
    return float(found.evaluations.mean())


def series(method: str, cases: list[tuple[int, int]], cap: float) -> list[Cell]:
    """The cases grow harder, so they end where the next is likely to take over `cap` seconds."""
    cell(method, 5_000, cases[-1][1])  # compiles
    cells: list[Cell] = []
    seconds_each = 0.0
    for size, dimension in cases:
        if seconds_each * size > cap:
            cells.append(CAPPED)
            continue
        start = time.process_time()
        cells.append(cell(method, size, dimension))
        print(method, size, dimension, cells[-1], file=sys.stderr)
        seconds_each = (time.process_time() - start) / size if size > 5_000 else 0.0
    return cells


def calls_against_ball_tree(dimension: int) -> list[float]:
    """Calls of a Python function on 20,000 sites: ours and BallTree's to build, then for k = 5."""
    from sklearn.neighbors import BallTree

    calls = [0]

    def counted(a: np.ndarray, b: np.ndarray) -> float:
        calls[-1] += 1
        return math.dist(a.tolist(), b.tolist())

    sites, queries = cube(20_000, dimension)
    index = ns.Index(sites, ns.metrics.declare(counted))
    calls.append(0)
    tree = BallTree(sites, metric="pyfunc", func=counted)
    calls.append(0)
    ours = index.knn(queries, k=5).indices
    calls.append(0)
    if not np.array_equal(ours, tree.query(queries, 5)[1]):
        raise AssertionError(f"BallTree differs in dimension {dimension}")
    return [calls[0] / len(sites), calls[1] / len(sites), calls[2] / QUERIES, calls[3] / QUERIES]


def show(corner: str, headings: tuple[int, ...], table: Table) -> None:
    print(f"| {corner} | {' | '.join(f'{heading:,}' for heading in headings)} |")
    print(f"|---|{'--:|' * len(headings)}")
    for name, cells in table.items():
        texts = (value if isinstance(value, str) else f"{value:,.0f}" for value in cells)
        print(f"| {name} | {' | '.join(texts)} |")
    print(flush=True)


def draw(by_size: Table, by_dimension: Table, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.5, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, places, table in ((left, SIZES, by_size), (right, DIMENSIONS, by_dimension)):
        for method, cells in table.items():
            counts = [math.nan if isinstance(value, str) else value for value in cells]
            style = "o-" if method in BY_TRIANGLE else ".:" if method in BY_COORDINATES else "k--"
            axes.loglog(places, counts, style, label=method)
        axes.grid(alpha=0.25)
    left.set(xlabel="sites", ylabel="distances per query", title=f"Dimension {DIMENSION}")
    right.set(xlabel="intrinsic dimension", title=f"{SIZE:,} sites")
    right.set_xticks(DIMENSIONS, map(str, DIMENSIONS))
    right.set_xticks([], minor=True)
    figure.legend(*left.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evaluations", description=__doc__)
    parser.add_argument("parts", nargs="*", help="methods, calls, or by default both")
    parser.add_argument("--cap", type=float, default=20, help="CPU seconds for one cell")
    parser.add_argument("--plot", type=Path, help="an image file to write")
    options = parser.parse_args()
    parts = options.parts or ["methods", "calls"]
    if "methods" in parts:
        sweeps = [(size, DIMENSION) for size in SIZES], [(SIZE, each) for each in DIMENSIONS]
        by_size, by_dimension = (
            {method: series(method, cases, options.cap) for method in METHODS} for cases in sweeps
        )
        show("Sites", SIZES, by_size)
        show("Dimension", DIMENSIONS, by_dimension)
        if options.plot:
            draw(by_size, by_dimension, options.plot)
    if "calls" in parts:
        dimensions = 1, 2, 4, 6
        rows = zip(*map(calls_against_ball_tree, dimensions), strict=True)
        names = [
            f"{who}, {what}"
            for what in ("per site to build", "per query")
            for who in ("nearspace", "BallTree")
        ]
        show("Dimension", dimensions, dict(zip(names, map(list, rows), strict=True)))


if __name__ == "__main__":
    main()
