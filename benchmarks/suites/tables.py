"""Tables from file to answer, beside pandas and scikit-learn."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import nearspace as ns
from benchmarks import data
from benchmarks.harness import Race, same_distances, suite

PEER_QUERIES = 2000  # the peers answer this many rows of a large table, and their time is scaled


def numeric_table(rows: int):
    """Ten independent columns in unlike units: no tree finds structure in them."""
    import pandas as pd

    values = np.random.default_rng(0).normal(size=(rows, 10)) * 10.0 ** (np.arange(10) % 5)
    return pd.DataFrame(values.round(4), columns=[f"measure_{i}" for i in range(10)])


def mixed_table(rows: int):
    """An id, six numbers of which one has blanks, and six columns of 2 to 20 categories."""
    import pandas as pd

    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"id": [f"C{row:07}" for row in range(rows)]})
    for i in range(6):
        frame[f"amount_{i}"] = generator.lognormal(i, 0.5, rows).round(2)
    frame.loc[generator.random(rows) < 0.02, "amount_0"] = np.nan
    for size in (2, 3, 4, 5, 8, 20):
        chances = 1 / np.arange(1, size + 1)
        levels = [f"kind {level}" for level in range(size)]
        frame[f"one_of_{size}"] = generator.choice(levels, rows, p=chances / chances.sum())
    return frame


def telco_table(rows: int):
    """Customers drawn from the Telco table, with their amounts varied by a few percent."""
    import pandas as pd

    frame = pd.read_csv(data.path("Telco-Customer-Churn.csv"), na_values=" ")
    frame = frame.sample(rows, replace=True, random_state=0).reset_index(drop=True)
    for seed, name in enumerate(["tenure", "MonthlyCharges", "TotalCharges"]):
        frame[name] = (frame[name] * np.random.default_rng(seed).normal(1, 0.05, rows)).round(2)
    return frame.rename(columns={"customerID": "id"})


def one_hot(frame) -> np.ndarray:
    """The same distance as ours, as a user of pandas would encode it."""
    import pandas as pd

    numbers = frame.select_dtypes("number")
    scaled = (numbers - numbers.mean()) / numbers.std(ddof=0)
    blanks = numbers.isna().loc[:, numbers.isna().any()] * 2**0.5
    words = frame.drop(columns=[*numbers, "id"], errors="ignore")
    dummies = [pd.get_dummies(words)] if len(words.columns) else []
    return pd.concat([scaled.fillna(0), blanks, *dummies], axis=1).to_numpy(float)


def scikit_learn(frame, algorithm: str, threads: int):
    """The first rows' neighbors."""
    from sklearn.neighbors import NearestNeighbors

    values = one_hot(frame)
    model = NearestNeighbors(n_neighbors=11, algorithm=algorithm, n_jobs=threads).fit(values)
    return lambda: [part[:, 1:] for part in model.kneighbors(values[:PEER_QUERIES])]


def _race(name: str, frame, ours, threads: int, agree) -> Race:
    """The peers' reading, encoding and indexing are left out of their time, which favors them."""
    peers = {f"scikit-learn {a}": scikit_learn(frame, a, threads) for a in ("kd_tree", "brute")}
    return Race(name, ours, peers, 3, agree, dict.fromkeys(peers, PEER_QUERIES / len(frame)))


def _near(ours, theirs) -> bool:
    return same_distances(ours, theirs, 1e-6)


@suite
def mixed_tables(threads: int) -> Iterator[Race]:
    for name, make in (("independent columns", mixed_table), ("Telco customers", telco_table)):
        frame = make(100_000)

        def ours(frame=frame):
            return ns.Index(frame, threads=threads).knn(k=10)

        yield _race(f"100k mixed rows, {name}, all neighbors", frame, ours, threads, _near)


@suite
def table_files(threads: int) -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:
        frame, source, result = numeric_table(1_000_000), f"{folder}/in.csv", f"{folder}/out.csv"
        frame.to_csv(source, index=False)
        command = [sys.executable, "-m", "nearspace", "search", source, "--threads", str(threads)]

        def ours() -> Path:
            subprocess.run([*command, "-o", result], check=True, capture_output=True)
            return Path(result)

        def agree(written: Path, theirs) -> bool:
            found = np.loadtxt(
                written, delimiter=",", skiprows=1, usecols=3, max_rows=10 * PEER_QUERIES
            )
            return _near([found.reshape(-1, 10)], theirs)

        yield _race("1M x 10 CSV, all neighbors, whole process", frame, ours, threads, agree)
