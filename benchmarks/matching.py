"""Record linkage with no labels: `python -m benchmarks.matching` and then `quality`, `unseen`,
`speed` or `growth`. `benchmarks.matching_tasks` says where the tables come from.
"""

import logging
import resource
import sys
import time
from collections import defaultdict

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

import nearspace as ns
from benchmarks import matching_tasks
from benchmarks.matching_tasks import made_up
from nearspace._jit import thread_count
from nearspace.metrics.tfidf import plain


def trigram_neighbors(left, right, k):
    """The usual ten lines: TF-IDF on the short columns, and each row's k nearest."""
    names = [name for name in left if name in right and name not in ("description", "price")]
    texts = [plain(" ".join(row)) for side in (left, right) for row in side[names].values.tolist()]
    vectors = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32
    ).fit_transform(texts)
    ours, theirs = vectors[: len(left)], vectors[len(left) :].T.tocsr()
    return sp_matmul_topn(ours, theirs, top_n=k, n_threads=thread_count(None)).tocoo()


def best_f1(right, scores, true_pairs):
    """With the cut-off that the truth shows to be best."""
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * right[order].cumsum() / (np.arange(1, len(order) + 1) + true_pairs)
    return f1[np.append(np.diff(scores[order]) < 0, True)].max()


def baseline(task):
    """The F1 of TF-IDF trigrams with the best cut-off."""
    things, left = task.things, task.left
    if not task.partners:
        return np.nan
    if task.right is None:
        near = trigram_neighbors(left, left, 100 if task.partners > len(left) else 10)
        once, right = near.row < near.col, things[near.row] == things[near.col]
        return best_f1(right[once], near.data[once], task.partners)
    near, taken, used = trigram_neighbors(left, task.right, 10), {}, set()
    for pair in np.argsort(-near.data, kind="stable").tolist():
        if near.row[pair] not in taken and not (task.one_to_one and near.col[pair] in used):
            taken[near.row[pair]] = pair
            used.add(near.col[pair])
    pairs, right = list(taken.values()), things[near.row] == things[len(left) + near.col]
    return best_f1(right[pairs], near.data[pairs], task.partners)


def measured(task):
    """The task, its baseline and our quality. It prints how many clear matches are right."""
    left = task.left.reset_index(drop=True)  # the index holds the truth
    if task.right is None:
        return task, baseline(task), task.quality_of_groups(ns.deduplicate(left).first)
    links = ns.match(left, task.right.reset_index(drop=True), task.one_to_one)
    right = task.left.index[links.left] == task.right.index[links.right]
    clear, doubtful = right[~links.doubtful], right[links.doubtful]
    print(f"  right: {sum(clear)} of {len(clear)} clear, {sum(doubtful)} of {len(doubtful)} others")
    return task, baseline(task), task.quality(right.sum(), len(links))


def report(results):
    """Each task, and then the means for each kind of task."""
    kinds = defaultdict(list)
    for task, usual, ours in results:
        print(f"{task.name}: baseline {usual:.3f}, nearspace {ours:.3f}", flush=True)
        kind = "lists of names" if task.name.startswith("list:") else "others"
        kind = "short" if "short" in task.name else kind
        job = "dupes" if task.right is None else "match"
        kinds[job, kind if task.partners else "nothing to find"].append((usual, ours))
    for (job, kind), pairs in sorted(kinds.items()):
        usual, ours = np.transpose(pairs)
        print(
            f"{job}, {kind}: {len(ours)} tasks, baseline {usual.mean():.3f}, nearspace "
            f"{ours.mean():.3f}, of which {np.sum(ours < usual - 0.01)} are over 0.01 below"
        )


def quality():
    report(map(measured, matching_tasks.fitted()))


def unseen():
    report(map(measured, matching_tasks.unseen()))


def by_nearspace(left, right):
    found = ns.match(left, right)
    return found.left, found.right


def by_trigrams(left, right):
    near = trigram_neighbors(left, right, 1)
    return near.row[near.data > 0.7], near.col[near.data > 0.7]


def by_splink(left, right):
    """The steps of Splink's tutorial, with a model written for these columns."""
    import splink.comparison_library as compare
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    rules = [block_on("given_name", "surname"), block_on("date_of_birth")]
    settings = SettingsCreator(
        link_type="link_only",
        blocking_rules_to_generate_predictions=[*rules, block_on("postcode", "street_number")],
        comparisons=[
            *map(compare.NameComparison, ["given_name", "surname"]),
            compare.DateOfBirthComparison("date_of_birth", input_is_string=True),
            *map(compare.DamerauLevenshteinAtThresholds, ["address_1", "suburb", "postcode"]),
            *map(compare.ExactMatch, ["street_number", "state"]),
        ],
    )
    database = DuckDBAPI()
    sides = [x.replace("", None).assign(unique_id=range(len(x))) for x in (left, right)]
    tables = [
        database.register(x, dataset_display_name=name) for name, x in zip("ab", sides, strict=True)
    ]
    linker = Linker(tables, settings)
    logging.getLogger("splink").setLevel("ERROR")
    strict = [block_on("given_name", "surname", "date_of_birth")]
    linker.training.estimate_probability_two_random_records_match(strict, recall=0.6)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6)
    for rule in rules:
        linker.training.estimate_parameters_using_expectation_maximisation(rule)
    found = linker.inference.predict(threshold_match_probability=0.5).as_pandas_dataframe()
    return found["unique_id_l"].to_numpy(), found["unique_id_r"].to_numpy()


def timed(method, left, right):
    method(left[-2000:], right[: len(right) // 2][-2000:])  # imports and compiles
    start, work = time.perf_counter(), time.process_time()
    ours, theirs = method(left, right)
    seconds, gigabytes = time.perf_counter() - start, resource.getrusage(0).ru_maxrss / 2**20
    right_ones = np.sum(left.index[ours] == right.index[theirs])
    f1 = matching_tasks.Task("", "", left, right).quality(right_ones, len(ours))
    print(
        f"{len(left):,} rows a side {method.__name__}: {seconds:.1f} s "
        f"({time.process_time() - work:.1f} of CPU), "
        f"F1 {f1:.3f}, at most {gigabytes:.1f} GB so far",
        flush=True,
    )
    return seconds


def speed(rows=100_000):
    for kind, peer in ("names", by_trigrams), ("people", by_splink):
        tables = made_up(kind, int(rows))
        ours, theirs = timed(by_nearspace, *tables), timed(peer, *tables)
        print(f"{kind}: {theirs / ours:.1f} times as fast")


def growth(kind="people"):
    small, large = (timed(by_nearspace, *made_up(kind, rows)) for rows in (100_000, 1_000_000))
    print(f"{kind}: ten times the rows take {large / small:.1f} times as long")


if __name__ == "__main__":
    commands = {"quality": quality, "unseen": unseen, "speed": speed, "growth": growth}
    commands[sys.argv[1]](*sys.argv[2:])
