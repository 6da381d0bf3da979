"""`nearspace search` and `dupes` on ten times the rows of a table with many-valued categories."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

COMMANDS = ["search", "dupes", "dupes -r 0"]


def even(rows):
    """Every store and product is about as common as any other."""
    random = np.random.default_rng(0)
    stores, products = random.integers(rows // 10, size=rows), random.integers(rows // 5, size=rows)
    columns = {"store": np.char.add("s", stores.astype(str)), "qty": random.integers(1, 4, rows)}
    return pd.DataFrame(columns | {"product": np.char.add("p", products.astype(str))})


def skewed(rows):
    """A few stores, products and customers have most of the lines, and prices vary."""
    random, columns = np.random.default_rng(0), {}
    for name, count in (("store", 300), ("product", rows // 20), ("customer", rows // 5)):
        codes = (count ** random.random(rows)).astype(int)
        columns[name] = np.char.add(name[0], codes.astype(str))
    columns["qty"] = random.geometric(0.4, rows)
    return pd.DataFrame(columns | {"price": random.lognormal(3, 1, rows).round(2)})


def seconds(command, folder):
    name, *options = command.split()
    line = [sys.executable, "-m", "nearspace", name, "in.csv", *options, "-o", "out.csv"]
    start = time.perf_counter()
    subprocess.run(line, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    for table in (even, skewed):
        times = {command: [] for command in COMMANDS}
        for size in map(int, sys.argv[1:] or (100_000, 100_000, 1_000_000)):  # the first compiles
            with tempfile.TemporaryDirectory() as folder:
                table(size).to_csv(Path(folder, "in.csv"), index=False)
                for command in COMMANDS:
                    times[command].append(seconds(command, folder))
        for command, (*_, small, large) in times.items():
            growth = f"{small:.1f} s, then {large:.1f} s: {large / small:.1f} times"
            print(f"{table.__name__} {command}: {growth}", flush=True)
