"""Print the accuracy tables of docs/dimension.md."""

import argparse
from pathlib import Path

from benchmarks import data
from benchmarks.accuracy import fractals, manifolds, r_tables, repeatability

TABLES = {
    "manifolds": (manifolds.table, 2),
    "fractals": (fractals.table, 20),
    "real": (repeatability.development, 3),
    "real-held-back": (repeatability.held_back, 3),
    "real-others": (repeatability.other_estimators, 3),
    "tables": (r_tables.development, 3),
    "tables-held-back": (r_tables.held_back, 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of: {', '.join(TABLES)}")
    parser.add_argument("--seeds", type=int, help="samples of each set")
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    parser.add_argument("--data", type=Path, default=data.FOLDER, help="a folder of real data")
    parser.add_argument("--cache", type=Path, help="where to keep the real sets; default --data")
    options = parser.parse_args()
    data.FOLDER, repeatability.CACHE = options.data, options.cache or options.data
    for name in options.tables or TABLES:
        table, seeds = TABLES[name]
        for row in table(range(options.first, options.first + (options.seeds or seeds))):
            print("|", " | ".join(row), "|", flush=True)
        print()


if __name__ == "__main__":
    main()
