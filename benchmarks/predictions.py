"""Predict from a tenth of each real data set, measure on all of it, and print a table."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import nearspace as ns
from benchmarks import data
from nearspace.space import Space

K = 10
QUERIES, CENTERS = 4000, 10_000
# Predicted over measured, for the join size, the distance and the evaluations.
LOWEST, HIGHEST = np.array([0.8, 0.9, 1 / 1.5]), np.array([1.2, 1.1, 1.5])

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


def compare(name: str, space: Space, tenths: int) -> tuple[str, np.ndarray]:
    """A row of the table, and for each tenth whether its three predictions met their targets."""
    rows, index = len(space), ns.Index(space)
    found = index.knn(space.sample(QUERIES), k=K + 1)  # the first is the row itself
    radius = float(np.median(found.distances[:, K]))
    measured = measured_pairs(index, space, radius), radius, found.evaluations.mean()
    predicted = np.array([predict(space, radius, seed) for seed in range(tenths)])
    ratios = predicted / measured
    met = (ratios >= LOWEST) & (ratios <= HIGHEST)
    cells = [
        f"{short(np.median(ours))} / {short(truth)} ({ratio.min():.2f} to {ratio.max():.2f}"
        + (")" if ok.all() else f", {(~ok).sum()} missed)")
        for ours, truth, ratio, ok in zip(predicted.T, measured, ratios.T, met.T, strict=True)
    ]
    return f"| {name} | {rows:,} | {' | '.join(cells)} | {index.plan.method} |", met


def predict(space: Space, radius: float, seed: int) -> tuple[float, float, float]:
    rows = len(space)
    forecast = ns.diagnose.forecast(space.sample(rows // 10, seed + 1), seed=seed)
    return (
        forecast.join_size(radius, n=rows),
        float(np.median(forecast.neighbor_distance(k=K, n=rows))),
        forecast.effort(k=K + 1, n=rows).evaluations,
    )


def measured_pairs(index: ns.Index, space: Space, radius: float) -> float:
    """The size of the join: from all rows where a tree makes that quick, or else from 10,000."""
    centers = space if index.plan.method == "kdtree" else space.sample(CENTERS)
    return (index.count(centers, radius).mean() - 1) * len(space) / 2


def short(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 1000 else f"{value:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.predictions", description=__doc__)
    parser.add_argument("--data", type=Path, default=data.FOLDER, help="a folder of real data")
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the sets' names")
    parser.add_argument("--tenths", type=int, default=5, help="how many samples to predict from")
    options = parser.parse_args()
    data.FOLDER = options.data
    print("| Data | Rows | Join size | Median 10th distance | Evaluations a query | Method |")
    print("|---|--:|--:|--:|--:|---|")
    results = []
    for name, (load, metric) in SETS.items():
        if any(part in name for part in options.only):
            try:
                line, met = compare(name, Space.of(load(), metric), options.tenths)
            except data.MissingDataError as missing:
                line, met = f"{name}: skipped, {missing}", np.empty(0, bool)
            print(line, flush=True)
            results += met.ravel().tolist()
    print(f"\n{sum(results)} of {len(results)} predictions met their targets")


if __name__ == "__main__":
    main()
