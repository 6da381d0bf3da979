"""Predict from a tenth of each real data set, then measure on all of it. Prints a Markdown table."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import nearspace as ns
from benchmarks import data
from nearspace.space import Space

K = 10
QUERIES = 4000
JOIN_ERROR, DISTANCE_ERROR, EFFORT_FACTOR = 0.2, 0.1, 1.5

SETS: dict[str, tuple[Callable[[], Any], str | None]] = {
    "Fashion-MNIST images": (data.fashion, None),
    "WordNet sentence embeddings": (
        lambda: data.array("vec_wordnet_minilm384").astype(np.float32),
        "cosine",
    ),
    "GloVe word vectors": (lambda: data.array("vec_glove_twitter25"), None),
    "Letter features": (lambda: data.array("table_letter"), None),
    "Airborne LiDAR": (lambda: data.array("cloud_isprs_airborne_utm"), None),
    "Room scan, half copies": (lambda: data.array("cloud_room"), None),
    "GeoNames towns": (data.places, "great_circle"),
    "Telco customers": (lambda: ns.read(data.path("Telco-Customer-Churn.csv")), None),
    "MOSES fingerprints": (
        lambda: ns.Bits(np.load(data.path("fingerprints_moses.npz"))["bits"]),
        None,
    ),
    "English words": (data.words, None),
}


def compare(name: str, space: Space, seed: int) -> tuple[str, list[bool]]:
    """A row of the table, and whether each prediction met its target."""
    rows, random = len(space), np.random.default_rng(seed)
    forecast = ns.diagnose.forecast(space.sample(rows // 10, seed), seed=seed)
    index = ns.Index(space)
    order = random.permutation(rows)
    found = index.knn(space.take(order[:QUERIES]), k=K + 1)  # the first is the row itself
    radius = float(np.median(found.distances[:, K]))
    pairs = measured_pairs(index, space.take(order), radius, found.evaluations.mean())
    effort = forecast.effort(k=K + 1, n=rows)
    compared = [
        (forecast.join_size(radius, n=rows), pairs),
        (float(np.median(forecast.neighbor_distance(k=K, n=rows))), radius),
        (effort.evaluations, found.evaluations.mean()),
    ]
    join, distance, work = (predicted / measured for predicted, measured in compared)
    met = [
        abs(join - 1) <= JOIN_ERROR,
        abs(distance - 1) <= DISTANCE_ERROR,
        max(work, 1 / work) <= EFFORT_FACTOR,
    ]
    cells = [
        f"{short(predicted)} / {short(measured)} ({predicted / measured:.2f}{', missed' * (not ok)})"
        for (predicted, measured), ok in zip(compared, met, strict=True)
    ]
    methods = " / ".join(dict.fromkeys([effort.method, index.plan.method]))
    return f"| {name} | {rows:,} | {' | '.join(cells)} | {methods} |", met


def measured_pairs(index: ns.Index, shuffled: Space, radius: float, evaluations: float) -> float:
    """The size of the join, from all rows or from as many as a billion evaluations allow."""
    centers = shuffled.take(
        np.arange(
            min(len(shuffled), 20_000 if evaluations > 100 else 10**9, int(1e9 / evaluations))
        )
    )
    return (index.count(centers, radius).mean() - 1) * len(shuffled) / 2


def short(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 1000 else f"{value:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.predictions", description=__doc__)
    parser.add_argument("--data", type=Path, default=data.FOLDER, help="a folder of real data")
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the sets' names")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    data.FOLDER = options.data
    print("| Data | Rows | Join size | Median 10th distance | Evaluations a query | Method |")
    print("|---|--:|--:|--:|--:|---|")
    results = []
    for name, (load, metric) in SETS.items():
        if any(part in name for part in options.only):
            try:
                line, met = compare(name, Space.of(load(), metric), options.seed)
            except data.MissingDataError as missing:
                line, met = f"{name}: skipped, {missing}", []
            print(line, flush=True)
            results += met
    print(f"\n{sum(results)} of {len(results)} predictions met their targets")


if __name__ == "__main__":
    main()
