"""A table and a figure from the rows that --json wrote."""

import argparse
import json
from pathlib import Path

HEADLINES = {
    "3-D uniform 1M: k=10": "3-D points, 1M",
    "sentence embeddings, cosine": "Embeddings, 50k x 384",
    "Fashion-MNIST": "Images, 60k x 784",
    "234,908 places": "Places on the globe, 235k",
    "5 nearest of 660k words": "Misspelled words, 660k",
    "Tanimoto top 10, 176k Morgan fingerprints": "Molecules, 176k",
    "Hamming top 10, 1M x 256 bits": "Binary codes, 1M",
    "cosine top 10, 100k TF-IDF rows of words": "TF-IDF rows, 100k",
    "10,000 picks, uniform 500,000 x 3": "Diverse sample of a cloud",
    "intrinsic, Fashion-MNIST 10k x 784": "Intrinsic dimension",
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


def table(rows: dict, suites: list[str]) -> str:
    """In Markdown, with each missed target in bold."""
    chosen = [runs for suite in suites for (of, _), runs in rows.items() if of == suite]
    counts = sorted({threads for runs in chosen for threads in runs})
    titles = [f"{count} thread{'s' * (count > 1)}" for count in counts]
    lines = [["Work", "Fastest peer", "Our seconds", "Target", *titles]]
    lines.append(["---", "---", *["--:"] * (2 + len(counts))])
    for runs in chosen:
        first = runs[min(runs)]
        target = f"{first['target']:.3g}x" if first["target"] else ""
        facts = [first["name"], fastest(first), f"{first['ours']:.3g}", target]
        lines.append([*facts, *(ratio(runs.get(count)) for count in counts)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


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
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("suites", nargs="*")
    parser.add_argument("--figure")
    options = parser.parse_args()
    measured = latest(options.rows)
    print(table(measured, options.suites or list(dict.fromkeys(suite for suite, _ in measured))))
    if options.figure:
        draw(measured, options.figure)
