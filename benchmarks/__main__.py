"""The benchmark command."""

import argparse
import importlib
import json
import os
import pkgutil
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import data, harness, suites


def line(row: dict) -> str:
    peers = ", ".join(f"{name} {seconds:.3g} s" for name, seconds in row["peers"].items())
    verdict = "met" if row["ratio"] >= row["target"] else "MISSED"
    differing = f"  ANSWERS DIFFER: {', '.join(row['differing'])}" if row["differing"] else ""
    return (
        f"{row['name']:58} {row['threads']:2}t {row['ratio']:7.2f}x  (target {row['target']:g}x "
        f"{verdict})  ours {row['ours']:.3g} s, {peers}{differing}"
    )


def main() -> None:
    for module in pkgutil.iter_modules(suites.__path__):
        importlib.import_module(f"{suites.__name__}.{module.name}")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(harness.SUITES)}")
    parser.add_argument("--data", type=Path, default=data.FOLDER, help="a folder of real data")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, os.cpu_count()}))
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--budget", type=float, default=1.0, help="seconds of repeats for a timing")
    parser.add_argument("--json", type=Path, help="append each row to this file")
    options = parser.parse_args()
    data.FOLDER = options.data
    for name in options.suites or harness.SUITES:
        for threads in options.threads:
            try:
                run_suite(name, threads, options)
            except data.MissingDataError as missing:
                print(f"{name}: skipped, {missing}")


def run_suite(name: str, threads: int, options: argparse.Namespace) -> None:
    for race in harness.SUITES[name](threads):
        if options.only in race.name:
            with threadpool_limits(threads):
                row = harness.run(race, options.budget) | {"suite": name, "threads": threads}
            print(line(row), flush=True)
            if options.json:
                with options.json.open("a") as file:
                    print(json.dumps(row), file=file)


if __name__ == "__main__":
    main()
