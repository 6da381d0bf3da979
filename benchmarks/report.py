"""Tables and a figure from the rows that --json wrote: python -m benchmarks.report ROWS [FIGURE]"""

import itertools
import json
import sys
from pathlib import Path

HEADLINES = {
    "3-D uniform 1M: k=10": "3-D points, 1M",
    "sentence embeddings, cosine": "Embeddings, 50k x 384",
    "Fashion-MNIST": "Images, 60k x 784",
}


def latest(path: Path) -> dict[tuple[str, str], dict[int, dict]]:
    """For each suite and row, its last measurement with each number of threads."""
    rows: dict[tuple[str, str], dict[int, dict]] = {}
    for row in map(json.loads, path.read_text().splitlines()):
        rows.setdefault((row["suite"], row["name"]), {})[row["threads"]] = row
    return rows


def fastest(row: dict) -> str:
    return min(row["peers"], key=row["peers"].get)


def ratio(row: dict | None) -> str:
    if row is None:
        return ""
    text = f"{row['ratio']:,.{2 if row['ratio'] < 3 else 1 if row['ratio'] < 30 else 0}f}x"
    return text if row["ratio"] >= row["target"] else f"**{text}**"


def print_tables(rows: dict) -> None:
    counts = sorted({threads for runs in rows.values() for threads in runs})
    titles = " | ".join(f"{count} thread{'s' * (count > 1)}" for count in counts)
    for suite, members in itertools.groupby(rows.items(), lambda item: item[0][0]):
        print(f"\n`{suite}`\n\n| Work | Fastest peer | Our seconds | Target | {titles} |")
        print("|---|---|" + "--:|" * (2 + len(counts)))
        for (_, name), runs in members:
            first = runs[min(runs)]
            ratios = " | ".join(ratio(runs.get(count)) for count in counts)
            print(
                f"| {name} | {fastest(first)} | {first['ours']:.3g} | {first['target']:g}x | {ratios} |"
            )


def draw(rows: dict, path: str) -> None:
    from matplotlib.figure import Figure

    chosen = [(HEADLINES[name], runs[1]) for (_, name), runs in rows.items() if name in HEADLINES]
    chosen.sort(key=lambda item: item[1]["ratio"])
    figure = Figure((8, 0.3 * len(chosen) + 0.9), layout="constrained")
    axes = figure.subplots()
    ratios = [row["ratio"] for _, row in chosen]
    bars = axes.barh([label for label, _ in chosen], ratios, 0.65, color="#2a6f97", log=True)
    axes.bar_label(bars, [f" {row['ratio']:,.1f}x {fastest(row)}" for _, row in chosen])
    axes.set(xlim=(1, 8 * max(ratios)), xlabel="Speed relative to the fastest peer, one thread")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    measured = latest(Path(sys.argv[1]))
    print_tables(measured)
    if sys.argv[2:]:
        draw(measured, sys.argv[2])
