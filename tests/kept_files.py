"""A small index of each kind. Every release keeps a folder of them, which all later ones must open.

`python tests/kept_files.py` writes this version's folder: a file and a pickle of each kind, the
answers that a scan gives, and the tags of the stored classes. Run it before a release, and never
again for a version that has been released.
"""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
from scipy import sparse

import nearspace as ns
from nearspace import metrics, stored
from nearspace._jit import interpreted
from nearspace.cli import main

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
MANY = np.sin(np.arange(1, 404)[:, None] ** 2 * [0.7, 1.1, 1.3]).astype(np.float32)
RING = sparse.diags_array([NUMBERS[1:, 0] + 1.0, [5.0]], offsets=[1, 74])
GROUPS = [ROWS[row : row + 1 + row % 3] for row in range(73)]
CATEGORIES = {
    name: [f"kind {row % size}" for row in range(75)] for name, size in (("a", 35), ("b", 4))
}
DIARY = {
    "day": [f"{day % 28 + 1}/{day % 12 + 1}/2024" for day in NUMBERS[:, 0]],
    "note": [f"{word} and {word[::-1]}" for word in WORDS],
    "lat": ROWS[:, 0] * 6,
    "lon": ROWS[:, 1] * 6,
}


def gap(a, b):
    return abs(len(a) - len(b)) + (a[0] != b[0])


# The items, of which the last three are queries, and the options of the index.
KINDS = {
    "kdtree": (ROWS, {}),
    "filter": (np.float32(NUMBERS + 1), {"metric": "cosine", "method": "filter"}),
    "gaps": (NUMBERS / 3, {"metric": "manhattan", "method": "filter"}),
    "stripes": (NUMBERS / 3, {}),
    "categories": (CATEGORIES, {}),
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
    "bounded": (ROWS, {"metric": metrics.bounded(metrics.schoenberg(metrics.scaled("l1", 0.1)))}),
    "bytes": ((NUMBERS % 100).astype(np.int8), {}),
    "named": (NUMBERS / 3, {"names": [*map(str, range(72))], "tags": {"lot": np.arange(72) % 5}}),
    "declared": (ROWS, {"metric": metrics.declare(metrics.symmetrize("canberra", "max"))}),
    "diary": (
        {name: column[:12] for name, column in DIARY.items()},
        {"metric": ns.tables.metric(text=["note"], place=["lat", "lon"]), "method": "scan"},
    ),
    "edit": (GROUPS, {"metric": metrics.edit("euclidean", 2.0)}),
    "grams": (WORDS, {"metric": metrics.qgram(2, casefold=True)}),
    "hamming": ([f"{a:03}{b:03}" for a, b in NUMBERS[:, :2].tolist()], {"metric": "hamming"}),
    "hausdorff": (GROUPS, {"metric": metrics.hausdorff()}),
    "hellinger": (ROWS, {"metric": "hellinger"}),
    "jensenshannon": (ROWS, {"metric": metrics.jensenshannon(2)}),
    "matrix": (np.arange(23), {"metric": metrics.precomputed(abs(ROWS[:23, :1] - ROWS[:23, 0]))}),
    "product": (
        list(zip(WORDS, ROWS.tolist(), strict=True)),
        {"metric": metrics.product({0: "levenshtein", 1: "euclidean"})},
    ),
    "sparse_sets": (sparse.csr_array(NUMBERS % 3 == 0), {"metric": "jaccard"}),
    "steinhaus": (ROWS, {"metric": metrics.steinhaus("euclidean", ROWS[:2])}),
    "tokens": ([list(word) for word in WORDS], {"metric": metrics.edit()}),
    "uniform": (WORDS, {"metric": "uniform"}),
    "weighted_sets": (
        [{a % 9, b % 9} for a, b in NUMBERS[:, :2].tolist()],
        {"metric": metrics.jaccard({element: 1 + element for element in range(9)})},
    ),
}
# Few items are often left to a scan, so these name their method, and a test sees that they hold it.
METHOD_DATA = {
    "bitslices": (NUMBERS % 3 == 0, {"metric": "jaccard"}),
    "categories": (CATEGORIES, {}),
    "clarkson": (ROWS, {}),
    "dijkstra": (np.arange(75), {"metric": metrics.shortest_path(RING)}),
    "filter": (NUMBERS / 3, {}),
    "graph": (MANY, {"recall": 0.9}),
    "greedy_tree": (ROWS, {}),
    "inverted": (SETS, {}),
    "ivf": (np.tile(MANY, 3), {"recall": 0.93}),
    "karger_ruhl": (ROWS, {}),
    "kdtree": (MANY, {}),
    "letters": (WORDS, {}),
    "navigating_net": (ROWS, {}),
    "products": (NUMBERS / 3, {"metric": "inner_product"}),
    "scan": (ROWS, {}),
    "stripes": (NUMBERS / 3, {}),
}
KINDS |= {
    f"method_{name}": (items, options | {"method": name})
    for name, (items, options) in METHOD_DATA.items()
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
    pickled = pickle.dumps(index)
    if kind == "budget":
        ns.build(sites, path, memory="32MB")
    elif kind == "captions":
        path.with_suffix(".txt").write_text("\n".join(sites), "utf-8")
        main(["index", "build", str(path.with_suffix(".txt")), "--format", "lines"])
        path.with_suffix(".txt").unlink()
        pickled = pickle.dumps(ns.load(path))
    else:
        index.save(path)
    with zipfile.ZipFile(path.with_name("pickles.zip"), "a", zipfile.ZIP_DEFLATED) as pickles:
        pickles.writestr(kind, pickled)
    matrix = ns.pairwise(queries_for(kind), sites, index.metric)[:, index.ids]
    order = np.argsort(matrix, kind="stable")[:, :K]
    distances = np.take_along_axis(matrix, order, 1)
    return {"ids": index.ids[order].tolist(), "distances": distances.tolist()}


def tags():
    """The stored names of the fields of each tag, with its version if that is not 1."""
    stored.import_stored_classes()
    return {
        tag.name + (f" {tag.version}" if tag.version != 1 else ""): stored.field_names(maker)
        for maker, tag in sorted(stored.TAGS.items(), key=lambda item: item[1][:2])
    }


def write_all():
    folder = FOLDER / ns.__version__
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with interpreted():
        answers = {kind: save(kind, folder / f"{kind}.nsi") for kind in KINDS}
    for name, facts in (("answers", answers), ("fields", tags())):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in facts.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    import kept_files  # so that the pickles name this module, and not __main__

    kept_files.write_all()
