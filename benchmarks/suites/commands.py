"""Each command as a whole warm process, beside the script that a user would write."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import data, usual_scripts
from benchmarks.harness import Race, suite

# A child of this large process would inherit its peak memory, so a small one starts the work.
LAUNCHER = """import os, sys
child = os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ)
_, status, used = os.wait4(child, 0)
print(used.ru_maxrss)
sys.exit(bool(status))"""


def orders(rows):
    """An id, four skewed or clustered numbers and two categories. One row in 50 is a copy."""
    import pandas as pd

    random = np.random.default_rng(1)
    kinds = random.choice(5, rows, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    frame = pd.DataFrame(
        {
            "price": random.lognormal(3 + kinds / 2, 0.6).round(2),
            "grams": random.normal(400 * (kinds + 1), 90).round(),
            "km": random.gamma(1.5, 40, rows).round(1),
            "age": random.integers(18, 90, rows),
            "kind": np.array(["books", "toys", "garden", "tools", "sports"])[kinds],
            "paid_by": random.choice(["card", "invoice", "cash"], rows),
        }
    )
    sources = np.where(
        np.arange(rows) % 50 == 49, random.integers(rows, size=rows), np.arange(rows)
    )
    return frame.iloc[sources].assign(id=[f"A{row:07}" for row in range(rows)])


def names(rows):
    """Made-up names, and up to 1,000 of them with a letter lost."""
    random = np.random.default_rng(1)
    syllables = np.array([a + b for a in "bdfghklmnprstvz" for b in ("a", "e", "i", "on", "ur")])
    made = ["{}{} {}{}{}".format(*row) for row in random.choice(syllables, (rows, 5)).tolist()]
    return made, [name[: i % 9] + name[i % 9 + 1 :] for i, name in enumerate(made[-1000:])]


class Folder:
    """The files of one size, and the processes that run on them."""

    def __init__(self, path, rows, threads):
        self.path, self.rows, self.threads, self.peaks = Path(path), rows, threads, {}

    def make_up_files(self):
        orders(self.rows).to_csv(self.path / "orders.csv", index=False)
        for name, lines in zip(("names.txt", "typos.txt"), names(self.rows), strict=True):
            (self.path / name).write_text("\n".join(lines) + "\n")

    def run(self, name, *arguments):
        """The share of its whole time that the process spent."""
        start = time.perf_counter()
        command = [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)]
        installed = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # a package has its bytecode
        done = subprocess.run(
            command, cwd=self.path, env=installed, check=True, capture_output=True, text=True
        )
        seconds, (*printed, peak) = time.perf_counter() - start, done.stdout.splitlines()
        self.peaks[name] = int(peak) // 1000
        return seconds / (seconds + sum(map(float, printed))) if name != "ours" else 1.0

    def race(self, name, command, scripts, agree):
        words, fractions = command.split(), {}
        file = next(word for word in words if "." in word)

        def theirs(script):
            peer = script.partition("_")[2]
            fractions[peer] = self.run(peer, usual_scripts.__file__, script, file, self.threads)

        def ours():
            self.run("ours", "-m", "nearspace", *words, "--threads", self.threads)

        peers = {script.partition("_")[2]: functools.partial(theirs, script) for script in scripts}
        check = (lambda *_: agree(*map(self.result, ("ours.csv", "theirs.csv")))) if agree else None
        return Race(f"{name}, {self.rows:,} rows", ours, peers, 1, check, fractions)

    def result(self, name):
        import pandas as pd

        return pd.read_csv(self.path / name)


def same_distances(ours, theirs):
    return np.allclose(ours["distance"][: len(theirs)], theirs["distance"], atol=1e-6)


def same_rows(ours, theirs):
    return len(set(ours["row"]) ^ set(theirs["row"])) <= len(theirs) // 100


def same_spread(ours, theirs):
    """Copies tie, and the script's squares round otherwise, so a few picks may differ."""
    return len(ours) == len(theirs) and np.isin(ours["row"], theirs["row"]).mean() > 0.9


def rows_for(size):
    yield (
        "search",
        "search orders.csv -o ours.csv",
        ["search_scipy", "search_sklearn"],
        same_distances,
    )
    join = "search names.txt -q typos.txt -k 1 -o ours.csv"
    yield "search --queries, names", join, ["join_rapidfuzz"], same_distances
    yield "dupes", "dupes orders.csv -r 0.01 -o ours.csv", ["dupes_scipy"], same_rows
    picks = f"sample orders.csv -n {min(size // 10, 1000)} -o ours.csv"
    yield "sample", picks, ["sample_numpy"], same_spread
    yield "dimension", "dimension orders.csv", ["dimension_skdim"], None
    yield "profile", "profile orders.csv", ["profile_sklearn"], None
    yield "index build", "index build orders.csv", ["index_scipy"], None


def races(threads, *sizes):
    for size in sizes:
        with tempfile.TemporaryDirectory() as path:
            folder = Folder(path, size, threads)
            folder.make_up_files()
            for row in rows_for(size):
                yield folder.race(*row)
                if folder.peaks:
                    print("    peak MB:", ", ".join(f"{n} {mb}" for n, mb in folder.peaks.items()))
                    folder.peaks.clear()


def same_pairs(ours, theirs):
    """Ours lists each pair from both sides."""
    return (ours["query"] < ours["neighbor"]).sum() == len(theirs)


@suite
def commands_real(threads):
    with tempfile.TemporaryDirectory() as path:
        for load in (data.film_titles, data.town_names):
            folder = Folder(path, len(texts := load()), threads)
            Path(path, "texts.txt").write_text("\n".join(texts) + "\n")
            join = "search texts.txt --format lines --radius 2 -o ours.csv"
            yield folder.race(f"two edits, {load.__name__}", join, ["edits_symscan"], same_pairs)
        for name, load in data.HELD_BACK.items():
            sites, queries = load()
            np.save(Path(path, "sites.npy"), sites)
            np.save(Path(path, "queries.npy"), queries)
            folder = Folder(path, len(sites), threads)
            search = "search sites.npy -q queries.npy -o ours.csv"
            yield folder.race(name, search, ["vectors_numpy"], same_distances)


@suite
def commands_small(threads):
    return races(threads, 100, 10_000)


@suite
def commands_large(threads):
    return races(threads, 1_000_000)
