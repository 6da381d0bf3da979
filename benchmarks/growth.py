"""`nearspace search` on ten times the rows, beside the work that those rows make necessary."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import nearspace as ns
from benchmarks.harness import best_time
from benchmarks.suites.commands import LAUNCHER
from benchmarks.suites.tables import numeric_table

QUERIES = 1000


def whole_process(frame):
    """The seconds and the peak megabytes of a search for all neighbors."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "in.csv"), index=False)
        command = [sys.executable, "-S", "-c", LAUNCHER, "-m", "nearspace", "search", "in.csv"]
        start = time.perf_counter()
        done = subprocess.run(
            [*command, "-o", "out.csv"], cwd=folder, check=True, capture_output=True
        )
        return time.perf_counter() - start, int(done.stdout) // 1000


def blocks_within_reach(rows, queries):
    """How many blocks' boxes touch a query's true ball: no search can leave those unopened."""
    index = ns.Index(rows, method="filter")
    cells = index._snapshot.segments[0].method.cells
    centers, halves = cells.nodes[: cells.levels[1]].transpose(2, 0, 3, 1) / cells.frame.scale
    reaches = index.knn(queries, k=11).distances[:, -1]
    gaps = (np.maximum(abs(centers - query) - halves, 0) for query in queries)
    touched = (np.linalg.norm(g, axis=2) <= reach for g, reach in zip(gaps, reaches, strict=True))
    return np.mean([each.sum() for each in touched])


def tree_microseconds(rows, queries):
    tree = KDTree(rows, balanced_tree=False, compact_nodes=False)
    return best_time(lambda: tree.query(queries, 11), 3)[0] / len(queries) * 1e6


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (1_000_000, 10_000_000)):
        frame = numeric_table(size)
        seconds, megabytes = whole_process(frame)
        rows = np.ascontiguousarray((frame - frame.mean()) / frame.std(ddof=0))
        print(
            f"{size:,} rows: {seconds:.1f} s, {megabytes:,} MB, "
            f"{blocks_within_reach(rows, rows[:QUERIES]):.0f} blocks within reach, "
            f"{tree_microseconds(rows, rows[:QUERIES]):.0f} microseconds a query in SciPy's tree",
            flush=True,
        )
