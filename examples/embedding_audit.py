"""Audit embeddings before building a search on them, repair them, and plan for growth.

    python examples/embedding_audit.py [EMBEDDINGS.npy] [-o report.html]

With no file it makes up 3,000 embeddings that have two faults common in real ones: one coordinate
that dwarfs the rest, and documents that were ingested twice.
"""

import argparse

import numpy as np

import nearspace as ns

PLANNED_ROWS = 1_000_000


def faulty_embeddings():
    """Rows on 30 topics, and the topic of each."""
    random = np.random.default_rng(0)
    topics = random.integers(30, size=2500)
    meaning = 1.5 * random.normal(size=(30, 10))[topics] + random.normal(size=(2500, 10))
    rows = np.tanh(meaning @ random.normal(size=(10, 96)) / 6)
    rows[:, 41] = random.normal(0, 30, 2500)
    kept = np.r_[:2500, :500]
    return rows[kept], topics[kept]


def on_topic(rows, topics):
    """The share of each row's ten nearest that have its topic."""
    return np.mean(topics[ns.Index(rows, "cosine").knn(k=10).indices] == topics[:, None])


def audit(rows, topics, title):
    report = ns.profile(rows, "cosine", title=title)
    print(f"\n{title}: {report.scope}")
    for verdict in report.verdicts:
        print(f"  [{verdict.level}] {verdict.headline}")
    if topics is not None:
        print(f"  {on_topic(rows, topics):.0%} of neighbors are on the right topic")
    return report


def repaired(rows, report):
    """Apply what the verdicts call for. Returns the new rows, and the old row of each."""
    kinds = {verdict.kind for verdict in report.verdicts}
    kept = np.arange(len(rows))
    if "duplicates" in kinds:
        kept = np.sort(np.unique(rows, axis=0, return_index=True)[1])
    rows = rows[kept].astype(np.float64)
    if kinds & {"hidden_weights", "hubs"}:
        rows -= rows.mean(axis=0)
    if "hidden_weights" in kinds:
        spreads = rows.std(axis=0)
        rows /= np.where(spreads > 0, spreads, 1)
    return rows, kept


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", help="a .npy file with an embedding in each row")
    parser.add_argument("-o", "--output", help="write the first profile to this HTML file")
    options = parser.parse_args()
    rows, topics = (np.load(options.file), None) if options.file else faulty_embeddings()

    report = audit(rows, topics, "Embeddings as given")
    if options.output:
        report.to_html(options.output)
    if report.warnings:
        rows, kept = repaired(rows, report)
        report = audit(rows, None if topics is None else topics[kept], "After repair")

    future = report.forecast
    radius = np.median(future.neighbor_distance(k=10, n=PLANNED_ROWS))
    effort = future.effort(k=10, n=PLANNED_ROWS)
    print(f"\nWith {PLANNED_ROWS:,} rows from the same source, expect")
    print(f"  the tenth neighbor at a cosine distance of {radius:.2g}")
    print(f"  {effort.evaluations:,.0f} exact distances a query, by the {effort.method} method")


if __name__ == "__main__":
    main()
