"""Each method against the scan, on more than one block of sites."""

import numpy as np
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal
from oracle import EDIT_DISTANCES, check_index, check_pairs, check_rows
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from scipy import sparse
from scipy.spatial import distance as spatial

import nearspace as ns
from nearspace import metrics
from nearspace._jit import interpreted
from nearspace.metrics.bulk import alignment

COLUMNWISE = "canberra", "braycurtis", "weighted_jaccard"


def check_queries(index, data, queries, k=5):
    matrix = ns.pairwise(queries, data, index.metric)
    for share in (0.002, 0.2):
        radius = float(np.quantile(matrix, share, method="lower"))
        check_rows(index, queries, matrix, range(matrix.shape[1]), k, radius)


def check_nearest(index, data, queries, k=7):
    """One kind of query, so that only one kernel compiles."""
    matrix = ns.pairwise(queries, data, index.metric)
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    found = index.knn(queries, k=k)
    assert found.indices.tolist() == order.tolist()
    assert found.distances.tolist() == np.take_along_axis(matrix, order, 1).tolist()
    return found


def test_words():
    words = samples.strings(2100, range(14), "abcdefgh")
    index = ns.Index(words[40:])
    assert index.plan.method == "letters"
    check_queries(index, words[40:], [*words[:40], "", "xyz😀", "a" * 70])
    assert index.knn(words[:40], k=1).evaluations.mean() < 50
    check_index(ns.Index(words[:600]), words[:600], words[600:620])


def test_a_scan_of_many_queries_goes_by_tiles(monkeypatch):
    words = samples.strings(1500, range(14), "abcd")
    index = ns.Index(words[300:], method="scan")
    index.remove([3, 700])
    expected = cdist(
        words[:300], [words[300 + row] for row in index.ids], scorer=Levenshtein.distance
    )
    check_rows(index, words[:300], expected, index.ids, 5, 2)
    monkeypatch.setenv("NEARSPACE_RESULT_GIB", "0.0001")  # a tile is no result
    assert set(index.knn(k=1).evaluations) == {len({words[300 + row] for row in index.ids})}


def test_a_fault_in_a_later_tile_names_its_rows():
    rows = np.random.default_rng(0).random((20_000, 3))
    queries = np.vstack([rows[:99], -rows[19_000]])
    with pytest.raises(ValueError, match="from row 99 to row 19000 is undefined"):
        ns.Index(rows, "braycurtis").knn(queries, k=1)


@pytest.mark.parametrize("name", ["levenshtein", "osa"])
def test_long_strings(name):
    texts = samples.strings(1130, [30, 63, 64, 65, 100, 128, 129, 200], "acgt")
    check_nearest(ns.Index(texts[30:], name), texts[30:], texts[:30])


def test_more_characters_than_groups_and_more_repeats_than_features():
    many = "".join(map(chr, range(0x4E00, 0x4E00 + 700)))
    texts = samples.strings(700, range(1, 7), many) + ["a" * n for n in (300, 301, 5000, 5003)]
    check_nearest(ns.Index(texts), texts, [*texts[::50], "a" * 299, "a" * 5002, "a" * 6000])


@pytest.mark.parametrize(
    "metric", ["damerau", "osa", "indel", "hamming", metrics.snowflake("levenshtein")]
)
def test_each_string_metric(metric):
    texts = samples.strings(16, [0, 2, 3, 4, 5], "abc") + samples.strings(3, [65], "abc")
    with interpreted():
        index = ns.Index(texts[2:], metric, "letters")
        check_queries(index, texts[2:], [*texts[:2], texts[-1][1:] + "b"], k=3)


def test_sequences_of_tokens_are_searched_as_strings_are(tmp_path):
    texts = samples.strings(700, range(9), "abcdef") + samples.strings(60, range(9), "defghi")
    tokens = {letter: (letter, 1) if letter < "c" else ord(letter) for letter in "abcdefghi"}
    items = [[tokens[letter] for letter in text] for text in texts]
    expected = cdist(texts[-30:], texts[:-30], scorer=Levenshtein.distance)
    assert ns.pairwise(items[-30:], items[:-30], "edit").tolist() == expected.tolist()
    index = ns.Index(items[:600], "edit")
    assert index.plan.method == "letters"
    index.add(items[600:-30])
    index.save(tmp_path / "tokens")
    for kept in (index, ns.load(tmp_path / "tokens")):
        check_rows(kept, items[-30:], expected, range(730), 5, 2)
    assert index.knn([100, "unseen", 101], k=1).distances.tolist() == [[1]]


def test_only_empty_items():
    with interpreted():
        for data, method in (([""] * 3, "letters"), ([set()] * 3, "inverted")):
            query = ["ab"] if method == "letters" else [{1}]
            check_index(ns.Index(data, method=method), data, query + data[:1], k=2)


def test_bitslices_of_less_than_a_byte():
    rows = samples.flags(1630, 7)  # so few differ that the planner would scan them
    rows[0], rows[1] = False, True
    check_queries(ns.Index(rows[30:], method="bitslices"), rows[30:], rows[:30])


@pytest.mark.parametrize("columns", [9, 64, 300])
def test_bits(columns):
    rows = samples.flags(1630, columns)
    rows[0], rows[1] = False, True
    index = ns.Index(rows[30:])
    assert index.plan.method == "bitslices"
    check_queries(index, rows[30:], rows[:30])


@pytest.mark.parametrize("name", ["hamming", "dice", "jaccard"])
def test_each_bit_metric(name):
    rows = samples.flags(24, 70)
    with interpreted():
        check_index(ns.Index(rows[4:], name, "bitslices"), rows[4:], rows[:4])


def test_pairs_skip_only_the_blocks_of_earlier_ids():
    rows = samples.flags(1500, 24)
    rows[700:1000] = rows[3]
    index = ns.Index(rows, "hamming")
    index.remove([0, 701])
    kept = rows[index.ids]
    check_pairs(index, (kept[:, None] != kept).sum(axis=2), index.ids, 2)


def test_hamming_on_random_codes():
    codes = ns.Bits(np.random.default_rng(0).integers(0, 256, (5200, 32), dtype=np.uint8))
    found = check_nearest(ns.Index(codes[200:], "hamming"), codes[200:], codes[:200])
    assert found.evaluations.mean() < 500


def test_many_neighbors_for_many_queries():
    """So many that a sample of the sites is searched first, for a guess at each reach."""
    for items in samples.strings(1250, range(14)), samples.flags(1250, 64), samples.sets(1250, 60):
        check_nearest(ns.Index(items[250:]), items[250:], items[:250], k=100)


def test_sets():
    sets = samples.sets(330, 60)
    index = ns.Index(sets[30:])
    assert index.plan.method == "inverted"
    check_nearest(index, sets[30:], [*sets[:30], {"unseen", 0, 3}, set()])


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
@pytest.mark.parametrize("name", ["cosine", "euclidean"])
def test_sparse_rows(name, scale):
    rows = samples.sparse_rows(530, 200) * scale
    index = ns.Index(rows[30:], name)
    assert index.plan.method == "inverted"
    assert check_nearest(index, rows[30:], rows[:30]).evaluations.mean() < 200
    for factor in (1e-60, 1e60):
        check_nearest(index, rows[30:], rows[:5] * factor)


@pytest.mark.parametrize("name", ["cosine", "euclidean", "jaccard"])
def test_rows_that_share_columns_with_few_others(name):
    random = np.random.default_rng(0)
    places = np.repeat(np.arange(3040), 3), random.integers(3000, size=9120)
    rows = sparse.csr_array((random.random(9120) + 0.5, places))
    index = ns.Index(rows[40:], name)
    for k in (1, 30):
        found = check_nearest(index, rows[40:], rows[:40], k)
        assert name == "euclidean" or found.evaluations.max() < 100  # ties at 1 are not measured


@pytest.mark.parametrize("method", ["scan", "inverted"])
def test_short_rows_find_the_nearest_of_a_few_long_ones(method):
    random = np.random.default_rng(0)
    centers = random.normal(size=(40, 900)) * (random.random((40, 900)) < 0.5)
    rows = random.random((200, 900)) * (random.random((200, 900)) < 0.005)
    sites, queries = sparse.csr_array(centers), sparse.csr_array(rows)
    index = ns.Index(sites, method=method)
    found = check_nearest(index, sites, queries)
    assert_allclose(found.distances, np.sort(spatial.cdist(rows, centers))[:, :7], rtol=1e-13)
    assert index.knn(queries[:3], k=7).distances.tolist() == found.distances[:3].tolist()


@pytest.mark.parametrize("name", ["cosine", "jaccard"])
def test_columns_that_are_spread_over_a_huge_range(name):
    rows = sparse.csr_array(samples.sparse_rows(330, 200))
    wide = sparse.csr_array((rows.data, rows.indices * np.int64(2**40), rows.indptr), (330, 2**48))
    found = check_nearest(ns.Index(wide[30:], name), wide[30:], wide[:30])
    assert found.distances.tolist() == ns.Index(rows[30:], name).knn(rows[:30], k=7)[0].tolist()


def test_a_column_beyond_the_shape_is_refused():
    with pytest.raises(ValueError, match="must be < 3"):
        ns.Index(sparse.csr_array(([1.0, 2.0], [0, 7], [0, 2]), (1, 3)))


def test_strangers_tie_by_id_after_changes():
    sets = [{number, -(number // 2)} for number in range(1, 2001)]
    index = ns.Index(sets[:700])
    index.add(sets[700:])
    index.remove(np.arange(0, 600, 2))
    found = index.knn([{1999}, {"unseen"}, {2, 900}], k=40)
    for row, near in zip(found.indices.tolist(), ([1998], [], [1, 899]), strict=True):
        assert row == [*near, *(site for site in range(1, 600, 2) if site not in near)][:40]


def test_ties_go_to_the_lowest_id_that_is_left():
    words = samples.strings(3000, [4, 5], "abcdef")
    index = ns.Index(words)
    index.remove(np.arange(0, 900, 3))
    kept = index.ids
    matrix = ns.pairwise(words[:50], [words[row] for row in kept])
    for k in (3, 100):
        expected = kept[np.argsort(matrix, axis=1, kind="stable")[:, :k]]
        assert index.knn(words[:50], k=k).indices.tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["levenshtein", "osa", "damerau"])
def test_queries_of_one_length_that_align_whole_blocks_together(name):
    """Few letters make many ties, and copies make sites with several ids."""
    words = samples.strings(3000, [7, 8, 9, 12], "abcd") + ["abcdabcd", "dcbadcbaa"] * 400
    words = np.random.default_rng(0).permutation(words).tolist()
    queries = samples.strings(150, [6, 8, 11], "abcde", seed=1)
    matrix = cdist(queries, words, scorer=EDIT_DISTANCES[name].distance)
    found = ns.Index(words, name).knn(queries, k=6)
    assert found.indices.tolist() == np.argsort(matrix, kind="stable")[:, :6].tolist()
    assert found.distances.tolist() == np.sort(matrix)[:, :6].tolist()


def check_one_at_a_time(index, queries, lone, radius):
    batch, matches = index.knn(queries, k=4), index.within(queries, radius)
    for row, query in enumerate(lone):
        found = index.knn(query, k=4)
        assert (found.indices[0] == batch.indices[row]).all()
        assert (found.distances[0] == batch.distances[row]).all()
        assert index.within(query, radius).indices.tolist() == matches[row][1].tolist()
        assert index.count(query, radius) == matches.counts[row]


def test_one_string_a_call():
    words = samples.strings(2000, [*range(9), 70], "abcdéf")
    index = ns.Index(words[30:])
    queries = [*words[:30], "", "abe\u0301😀", "a" * 256, "a" * 257, "bc"]
    check_one_at_a_time(index, queries, queries, 2)
    index.add(["bcc", "fed"])
    check_one_at_a_time(index, queries, [[text] for text in queries], 2)


def test_one_row_of_bits_a_call():
    rows = samples.flags(700, 70)
    index, packed = ns.Index(rows[20:]), ns.Bits(np.packbits(rows[:20], axis=1))
    for lone in (rows[:20], packed):
        check_one_at_a_time(index, rows[:20], lone, 0.6)
    with pytest.raises(ValueError, match="69 bits"):
        index.knn(rows[0, 1:], k=4)


def test_a_large_common_column_hides_no_neighbor():
    rows = sparse.hstack([np.full((320, 1), 1.7e9), samples.sparse_rows(320, 30)]).tocsr()
    check_nearest(ns.Index(rows[20:]), rows[20:], rows[:20])


@pytest.mark.parametrize(
    "name",
    ["sqeuclidean", "manhattan", "angular", "jaccard", "dice", "hamming", *COLUMNWISE],
)
def test_each_sparse_metric(name):
    rows = samples.sparse_rows(20, 40, signed=name != "weighted_jaccard")
    with interpreted():
        check_index(ns.Index(rows[4:], name, "inverted"), rows[4:], rows[:4])


def test_graph():
    random = np.random.default_rng(0)
    edges = random.integers(1, 4, (90, 90)) * (random.random((90, 90)) < 0.02)
    nodes = random.integers(90, size=80)
    check_nearest(ns.Index(nodes, metrics.shortest_path(edges)), nodes, np.arange(90), k=70)
    with interpreted():
        index = ns.Index(nodes[:20], metrics.shortest_path(edges, directed=True), "dijkstra")
        check_index(index, nodes[:20], np.arange(5))


def test_added_items_may_bring_new_elements(tmp_path):
    batches = samples.sets(12, 9), [{"new", 0}, {"newer", "new"}], [{"newer"}, {frozenset([1])}]
    queries = [{"new"}, {"newer", 0}, {"unseen"}]
    with interpreted():
        index = ns.Index(batches[0], method="inverted")
        for batch in batches[1:]:
            index.add(batch)
        index.save(tmp_path / "sets")
        for kept in (index, ns.load(tmp_path / "sets")):
            check_index(kept, [item for batch in batches for item in batch], queries)


@pytest.mark.parametrize(
    "items",
    [["a", "ab", "ba", ""], [{1, 2}, {2, 1, 3}, set()], np.eye(3, dtype=bool), sparse.eye_array(3)],
    ids=["text", "sets", "bits", "sparse"],
)
def test_copies_are_measured_once(items):
    if sparse.issparse(items):
        data, kinds = sparse.vstack([items] * 500), 3
    else:
        data, kinds = list(items) * 500, len(items)
    with interpreted():
        index = ns.Index(data)
        assert index.plan.method == "scan"  # of the few that differ
        found = index.knn(items, k=2)
    assert found.indices.tolist() == [[row, row + kinds] for row in range(kinds)]
    assert found.evaluations.max() <= kinds


@pytest.mark.parametrize(
    ("method", "items"), [("letters", ["a"]), ("bitslices", [[True]]), ("inverted", [{1}])]
)
def test_an_unknown_option_is_refused(method, items):
    with pytest.raises(TypeError, match=f"'{method}' takes no option 'leaf_size'"):
        ns.Index(items, method=method, leaf_size=3)


@pytest.mark.parametrize("name", EDIT_DISTANCES)
@pytest.mark.parametrize("letters", [3, 600])
@pytest.mark.parametrize("window", [False, True])
def test_blocks_are_aligned_in_bands_of_every_width(name, letters, window, monkeypatch):
    """Lengths straddle the window of eight columns, and 600 letters evict each other's marks."""
    monkeypatch.setattr(alignment, "_holds_window", lambda depth: window and depth < 5)
    alphabet = "".join(map(chr, range(0x4E00, 0x4E00 + letters))) + "\u4e00\u4f00" * (letters // 2)
    texts = samples.strings(2600, [0, 1, 7, 8, 9, 13, 16, 17, 31, 33, 41], alphabet)
    index, queries = ns.Index(texts[200:], name, "letters"), texts[:200]
    matrix = cdist(queries, texts[200:], scorer=EDIT_DISTANCES[name].distance)
    found = index.knn(queries, k=5)
    assert_array_equal(found.indices, matrix.argsort(kind="stable")[:, :5])
    assert_array_equal(found.distances, np.sort(matrix)[:, :5])
    radii = np.array([3, 4, 5, 6, 7, 8, 9, 12, 17, 25])
    for most in range(1, len(radii) + 1):
        expected = (matrix[:, :, None] <= radii[:most]).sum(axis=1)
        assert_array_equal(index.count_curves(queries, radii[:most]), expected)
