"""Random indexes against a full matrix of distances: python tests/differential.py QUERIES [SEED]"""

import sys

import awkward
import numpy as np
import samples
from numpy.testing import assert_array_equal

import nearspace as ns

VECTOR = ["kdtree", "filter", "stripes"]
GENERAL = ["greedy_tree", "clarkson", "karger_ruhl", "navigating_net"]
TAME = [shape for shape in awkward.SHAPES if shape not in ("tiny", "huge", "every scale")]


def vectors(columns, shapes=tuple(awkward.SHAPES), dtype="f8", shift=0.0):
    def make(count, random):
        shape, width = random.choice(shapes), random.choice(columns)
        rows = np.vstack(awkward.sites_and_queries(shape, count - 50, 50, width, random))
        return (rows + shift * np.arange(1, width + 1)).astype(dtype)

    return make


def places(count, random):
    rows = random.normal(size=(count, 2)) * random.choice([1e-6, 1, 100]) + [88, 179]
    return np.column_stack([rows[:, 0].clip(-90, 90), (rows[:, 1] + 180) % 360 - 180])


def words(count, random):
    lengths = [range(9), range(60, 70), range(140)][random.integers(3)]
    return np.array(samples.strings(count, lengths, "abcé字", random), object)


def flags(count, random):
    return samples.flags(count, random.choice([9, 64, 300]), random)


def sparse_rows(count, random):
    return samples.sparse_rows(count, 200, random)


WIDE = [4, 9, 33, 70, 200]
CASES = [
    ("euclidean", vectors(WIDE), VECTOR),
    ("euclidean", vectors([3]), ["kdtree", "scan", *GENERAL]),
    ("euclidean", vectors([70, 400], TAME, "f4"), ["filter"]),
    ("manhattan", vectors(WIDE), VECTOR),
    ("chebyshev", vectors(WIDE), VECTOR),
    ("minkowski(3)", vectors([4, 9]), ["filter"]),
    ("sqeuclidean(weights=[4, 0, 0.01])", vectors([3], TAME), ["kdtree"]),
    ("euclidean(box=1.5)", vectors([2]), ["kdtree"]),
    ("cosine", vectors([9, 70], TAME, "f4", 0.01), VECTOR),
    ("great_circle", places, ["kdtree"]),
    ("levenshtein", words, ["letters", "greedy_tree", "scan"]),
    ("jaccard", flags, ["bitslices"]),
    ("hamming", flags, ["bitslices"]),
    ("cosine", sparse_rows, ["inverted", "scan"]),
    ("canberra", vectors([9], TAME), ["scan"]),
]


def check(index, queries, matrix, ids, random, k=None):
    """Each kind of query, once for each row of the matrix. Infinity there hides a site."""
    order = np.argsort(matrix, axis=1, kind="stable")
    ranked, ranked_ids = np.take_along_axis(matrix, order, 1), ids[order]
    k = min(k or random.choice([1, 2, 10, 33, 90]), len(ids) - 1)
    found = index.knn(queries, k=k)
    assert_array_equal(found.indices, ranked_ids[:, :k])
    assert_array_equal(found.distances, ranked[:, :k])
    radii = ranked[
        np.arange(len(ranked)), random.integers(min(2 * k, len(ids) - 1), size=len(ranked))
    ]
    inside = ranked <= radii[:, None]
    padded = index.knn(queries, k=k, radius=radii)
    assert_array_equal(padded.indices, np.where(inside, ranked_ids, -1)[:, :k])
    matches = index.within(queries, radii)
    assert_array_equal(matches.indices, ranked_ids[inside])
    assert_array_equal(matches.distances, ranked[inside])
    assert_array_equal(index.count(queries, radii), inside.sum(axis=1))
    for row in range(0 if queries is None else 3):
        check_one(index, queries[row : row + 1], ranked[row], ranked_ids[row], k)
    return 4 * len(matrix)


def check_one(index, query, ranked, ranked_ids, k):
    """One query a call takes the search that stays set up between calls."""
    radius = float(ranked[k])
    query = query[0] if isinstance(query, np.ndarray) and query.dtype == object else query
    assert_array_equal(index.knn(query, k=k).indices[0], ranked_ids[:k])
    assert_array_equal(index.within(query, radius).indices, ranked_ids[ranked <= radius])
    assert_array_equal(index.count(query, radius), [(ranked <= radius).sum()])


def one_round(case, random, method=None, count=None, k=None):
    """Build, perhaps change, and check. Returns the number of queries."""
    metric, make, methods = case
    count = count or random.choice([40, 300, 1100, 4500])
    method = method or str(random.choice(methods))
    items, first = make(count + 200, random), random.choice([count, count * 2 // 3])
    options = (
        {"packets": True} if method == "kdtree" else {}
    )  # by default only a large tree has them
    index = ns.Index(items[:first], metric, method, threads=random.choice([1, 3]), **options)
    if first < count:
        index.add(items[first:count])
        index.remove(random.choice(count, count // 8, replace=False))
    sites, ids = items[index.ids], index.ids
    done = check(index, items[count:], ns.pairwise(items[count:], sites, index.metric), ids, random)
    if count <= 300 or (count <= 1100 and method in VECTOR):
        matrix = ns.pairwise(sites, None, index.metric)
        np.fill_diagonal(matrix, np.inf)
        radius = np.quantile(matrix, 0.1, method="lower")
        close = np.triu(matrix <= radius, 1).sum()
        assert len(index.pairs(radius)) == index.pair_counts([radius])[0] == close
        done += check(index, None, matrix, ids, random, k)
    return done


def run(queries, seed=0, cases=CASES):
    done = 0
    while done < queries:
        case = cases[seed % len(cases)]
        try:
            done += one_round(case, np.random.default_rng(seed))
        except Exception as error:
            error.add_note(f"in the round of seed {seed}, under {case[0]}")
            raise
        seed += 1
    return done


if __name__ == "__main__":
    print(f"{run(*map(int, sys.argv[1:])):,} queries, no mismatch")
