"""Print the accuracy tables of docs/dimension.md."""

import argparse

from benchmarks.accuracy import fractals, manifolds

TABLES = {"manifolds": (manifolds.table, 2), "fractals": (fractals.table, 20)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of: {', '.join(TABLES)}")
    parser.add_argument("--seeds", type=int, help="samples of each set")
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    options = parser.parse_args()
    for name in options.tables or TABLES:
        table, seeds = TABLES[name]
        for row in table(range(options.first, options.first + (options.seeds or seeds))):
            print("|", " | ".join(row), "|", flush=True)
        print()


if __name__ == "__main__":
    main()
