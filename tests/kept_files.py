"""A small index of each kind. Every release keeps a folder of them, which all later ones must open.

`python tests/kept_files.py` writes this version's folder, with the answers that a scan gives.
Run it before a release, and never again for a version that has been released.
"""

import json
import shutil
from pathlib import Path

import numpy as np
from scipy import sparse

import nearspace as ns
from nearspace import metrics
from nearspace._jit import interpreted
from nearspace.cli import main
from nearspace.index import catalog
from nearspace.points import Points

FOLDER = Path(__file__).parent / "index" / "kept"
K = 4

# Arithmetic, not a random generator, so that the queries are the same in every version.
NUMBERS = (
    np.arange(1, 76)[:, None] ** 2 * [7, 11, 13, 17, 19, 23] % 101 + np.arange(75)[:, None] % 7
)
ROWS = (NUMBERS[:, :3] + 1) / 8
WORDS = [f"{a:x}ñ{b * c:o}"[: 2 + a % 6] for a, b, c in NUMBERS[:, :3].tolist()]
SETS = [{a % 9, f"tag {b % 5}", (c % 4, "pair")} for a, b, c in NUMBERS[:, :3].tolist()]
TABLE = {
    "key": np.array([f"K{row:03}" for row in range(75)]),
    "km": np.where(NUMBERS[:, 0] > 95, np.nan, ROWS[:, 0]),
    "joined": np.datetime64("2024-01-01") + NUMBERS[:, 1],
    "plan": np.array(["basic", "plus", "pro"])[NUMBERS[:, 2] % 3],
}


def gap(a, b):
    return abs(len(a) - len(b)) + (a[0] != b[0])


# The items, of which the last three are queries, and the options of the index.
KINDS = {
    "kdtree": (ROWS, {}),
    "filter": (np.float32(NUMBERS + 1), {"metric": "cosine", "method": "filter"}),
    "gaps": (NUMBERS / 3, {"metric": "manhattan", "method": "filter"}),
    "stripes": (NUMBERS / 3, {}),
    "categories": (
        {name: [f"kind {row % size}" for row in range(75)] for name, size in (("a", 35), ("b", 4))},
        {},
    ),
    "periodic": (ROWS, {"metric": metrics.minkowski(3, [1, 2, 0.5], box=9)}),
    "mahalanobis": (ROWS, {"metric": "mahalanobis"}),
    "places": (ROWS[:, :2] * 6, {"metric": "great_circle"}),
    "snowflake": (ROWS, {"metric": metrics.snowflake("manhattan"), "method": "greedy_tree"}),
    "sum": (ROWS, {"metric": metrics.weighted_sum(["canberra", "chebyshev"], [2, 1])}),
    "words": (WORDS, {}),
    "bits": (NUMBERS % 3 == 0, {"metric": "jaccard"}),
    "sets": (SETS, {}),
    "sparse": (
        sparse.csr_array((NUMBERS + 1) * (np.arange(6) % 3 == NUMBERS % 3) + np.eye(75, 6)),
        {},
    ),
    "table": (TABLE, {}),
    "table_by_metric": (TABLE, {"metric": "manhattan"}),
    "function": (WORDS, {"metric": gap}),
    "graph": (ROWS, {"recall": 0.9, "method": "graph"}),
    "changed": (np.tile(ROWS[:9], (32, 1)), {}),
    "budget": (ROWS, {}),
    "captions": (WORDS, {}),
}


def part(items, rows):
    return {name: x[rows] for name, x in items.items()} if isinstance(items, dict) else items[rows]


def queries_for(kind):
    return part(KINDS[kind][0], slice(-3, None))


def save(kind, path):
    """Write one file, and return the ids and distances of each query's neighbors."""
    sites, options = part(KINDS[kind][0], slice(-3)), KINDS[kind][1]
    index = ns.Index(part(sites, slice(-5)) if kind == "changed" else sites, **options)
    if kind == "changed":
        index.add(sites[-5:])
        index.remove([6, 15, 283])
    if kind == "budget":
        ns.build(sites, path, memory="32MB")
    elif kind == "captions":
        path.with_suffix(".txt").write_text("\n".join(sites), "utf-8")
        main(["index", "build", str(path.with_suffix(".txt")), "--format", "lines"])
        path.with_suffix(".txt").unlink()
    else:
        index.save(path)
    matrix = ns.pairwise(queries_for(kind), sites, index.metric)[:, index.ids]
    order = np.argsort(matrix, kind="stable")[:, :K]
    distances = np.take_along_axis(matrix, order, 1)
    return {"ids": index.ids[order].tolist(), "distances": distances.tolist()}


def permanent_fields():
    """The fields of every class that can hold a file's data or metric."""
    classes = (cls for package in catalog.PERMANENT for cls in catalog.classes_in(package))
    kept = metrics.Metric, Points
    return {catalog.name_of(c): catalog.field_names(c) for c in classes if issubclass(c, kept)}


if __name__ == "__main__":
    folder = FOLDER / ns.__version__
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with interpreted():
        answers = {kind: save(kind, folder / f"{kind}.nsi") for kind in KINDS}
    for name, facts in (("answers", answers), ("fields", permanent_fields())):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in facts.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
