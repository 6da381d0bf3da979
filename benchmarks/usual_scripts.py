"""What a user would write in place of each command. Run as: SCRIPT FILE THREADS.

A script that would take minutes does a share of its slow part, and prints the seconds it spared.
"""

import sys
import time

MOST_QUERIES = 20_000


def scaled(path):
    import pandas as pd

    frame = pd.read_csv(path).drop(columns="id")
    numbers = frame.select_dtypes("number")
    standard = (numbers - numbers.mean()) / numbers.std(ddof=0)
    return pd.concat(
        [standard, pd.get_dummies(frame.drop(columns=list(numbers)))], axis=1
    ).to_numpy(float)


def write(**columns):
    import pandas as pd

    pd.DataFrame(columns).to_csv("theirs.csv", index=False)


def neighbors(rows, find):
    import numpy as np

    start, queries = time.perf_counter(), rows[:MOST_QUERIES]
    distances, found = (part[:, 1:].ravel() for part in find(queries))
    write(query=np.arange(len(queries)).repeat(10), neighbor=found, distance=distances)
    print((time.perf_counter() - start) * (len(rows) / len(queries) - 1))


def search_scipy(path, threads):
    from scipy.spatial import KDTree

    tree = KDTree(scaled(path))
    neighbors(tree.data, lambda queries: tree.query(queries, 11, workers=threads))


def search_sklearn(path, threads):
    from sklearn.neighbors import NearestNeighbors

    rows = scaled(path)
    neighbors(rows, NearestNeighbors(n_neighbors=11, n_jobs=threads).fit(rows).kneighbors)


def join_rapidfuzz(path, threads):
    from pathlib import Path

    from rapidfuzz import distance, process

    names, typos = (Path(name).read_text().splitlines() for name in (path, "typos.txt"))
    start, asked = time.perf_counter(), typos[: 10**8 // len(names)]
    edits = process.cdist(asked, names, scorer=distance.Levenshtein.distance, workers=threads)
    found = zip(asked, edits.argmin(axis=1), edits.min(axis=1), strict=True)
    Path("theirs.csv").write_text(
        "text,neighbor,distance\n" + "".join(f"{a},{b},{c}\n" for a, b, c in found)
    )
    print((time.perf_counter() - start) * (len(typos) / len(asked) - 1))


def edits_symscan(path, threads):
    import os
    from pathlib import Path

    os.environ["RAYON_NUM_THREADS"] = str(threads)
    import numpy as np
    import symscan

    texts = np.array(Path(path).read_text().splitlines(), object)
    left, right, edits = symscan.get_neighbors_within(texts.tolist(), 2)
    write(query=left, neighbor=right, distance=edits, text=texts[left], other=texts[right])


def vectors_numpy(path, threads):
    import numpy as np

    sites, queries = np.load(path), np.load("queries.npy")
    halves, distances, found = np.square(sites).sum(axis=1) / 2, [], []
    for part in np.array_split(queries, len(queries) // 250):
        nearest = np.argpartition(halves - part @ sites.T, 10)[:, :10]
        lengths = np.linalg.norm(sites[nearest] - part[:, None], axis=2)
        found.append(np.take_along_axis(nearest, lengths.argsort(), 1))
        distances.append(np.sort(lengths))
    rows = np.arange(len(queries)).repeat(10)
    write(query=rows, neighbor=np.ravel(found), distance=np.ravel(distances))


def dupes_scipy(path, threads):
    import numpy as np
    from scipy import sparse, spatial

    rows = scaled(path)
    left, right = spatial.KDTree(rows).query_pairs(0.01, output_type="ndarray").T
    graph = sparse.coo_array((np.ones(len(left)), (left, right)), shape=(len(rows),) * 2)
    groups = sparse.csgraph.connected_components(graph, directed=False)[1]
    repeated = np.flatnonzero(np.bincount(groups)[groups] > 1)
    write(group=groups[repeated], row=repeated)


def sample_numpy(path, threads):
    import numpy as np

    rows, picks = scaled(path), [0]
    lengths, nearest = np.square(rows).sum(axis=1), np.inf
    while len(picks) < min(len(rows) // 10, 1000):
        nearest = np.minimum(nearest, lengths - 2 * (rows @ rows[picks[-1]]) + lengths[picks[-1]])
        picks.append(nearest.argmax())
    write(row=picks)


def dimension_skdim(path, threads):
    import numpy as np
    import skdim

    rows = scaled(path)
    print(skdim.id.TwoNN().fit(np.unique(rows[:10_000], axis=0)).dimension_, file=sys.stderr)


def profile_sklearn(path, threads):
    """Duplicates in all the rows; dimension, hubs, contrast and outliers in the first 10,000."""
    import numpy as np
    import pandas as pd
    from scipy import spatial, stats
    from sklearn.neighbors import LocalOutlierFactor

    rows = scaled(path)
    sample = np.unique(rows[:10_000], axis=0)
    outliers = LocalOutlierFactor(n_jobs=threads).fit(sample)
    distances, found = outliers.kneighbors()
    facts = {
        "duplicates": pd.DataFrame(rows).duplicated().sum(),
        "dimension": 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean(),
        "hubness": stats.skew(np.bincount(found.ravel())),
        "contrast": spatial.distance.pdist(sample[::5]).mean() / distances[:, 0].mean(),
        "outliers": outliers.negative_outlier_factor_.argsort()[:5],
    }
    print(facts, file=sys.stderr)


def index_scipy(path, threads):
    import pickle
    from pathlib import Path

    from scipy.spatial import KDTree

    Path("theirs.pickle").write_bytes(pickle.dumps(KDTree(scaled(path))))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
