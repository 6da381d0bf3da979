"""Matching two tables, against the truth of made-up records."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from people import appointed, mistyped, people

import nearspace as ns
from nearspace.linkage import candidates
from nearspace.linkage.checks import precision_of

ALL = people(700)
RIGHT = ALL[:300]


def pairs(links):
    return list(zip(links.left.tolist(), links.right.tolist(), strict=True))


def diagonal(count):
    return [(row, row) for row in range(count)]


@pytest.mark.parametrize("one_to_one", [False, True])
@pytest.mark.parametrize("partners", [300, 150, 30, 3, 0])
def test_it_finds_the_partners_however_few_they_are(partners, one_to_one):
    links = ns.match(mistyped(ALL[:partners]) + ALL[300 + partners : 600], RIGHT, one_to_one)
    assert pairs(links) == diagonal(partners)
    assert partners == 3 or ("nothing in common" in str(links)) == (partners == 0)


def test_large_tables_are_searched_by_rare_keys_with_the_same_result(monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_STEPS", 0)
    common = [{"name": "Ann Lee", "street": "", "town": "", "born": None}]
    links = ns.match(mistyped(ALL[:150]) + ALL[450:600] + common, RIGHT + common * 101)
    assert pairs(links) == [*diagonal(150), (300, 300)]


def test_look_alikes_of_one_kind_are_not_matched():
    kinds = [row["name"] for row in ALL[:30]]
    series = [
        f"{kind} {cup} Cup" for kind in kinds for cup in [*range(1990, 2000), "North", "South"]
    ]
    series = np.random.default_rng(0).permutation(series).tolist()
    links = ns.match(series[::2], series[1::2])
    assert len(links) <= 2 and "nothing in common" in str(links)
    copied = ns.match(series[::2] + series[1:80:2], series[1::2])
    assert pairs(copied) == [(180 + row, row) for row in range(40)]


def test_duplicates_within_each_side_do_not_hide_the_matches():
    rows = ALL[:400] + mistyped(ALL[:400]) + mistyped(ALL[:400], 1)
    order = np.random.default_rng(0).permutation(len(rows))
    ours, theirs = order[::2], order[1::2]
    links = ns.match([rows[row] for row in ours], [rows[row] for row in theirs])
    assert links.left.tolist() == np.flatnonzero(np.isin(ours % 400, theirs % 400)).tolist()
    assert (ours[links.left] % 400 == theirs[links.right] % 400).all()


def test_short_names_that_differ_are_no_match_or_a_doubtful_one():
    assert not len(ns.match(["Austria"], ["Australia"]))
    names = [row["name"] for row in ALL[:50]]
    assert pairs(ns.match([*names, "Austria"], [*names, "Australia"])) == diagonal(50)
    assert len(ns.match(["Jon Smith"], ["John Smith"]))
    assert pairs(ns.match(["A+", "A-", "C++", "C#"], ["A-", "B+", "C", "c#"])) == [(1, 0), (3, 3)]
    words = sorted({row["name"][:6] for row in ALL})
    links = ns.match([word[:3] + word[4:] for word in words[::3]], words)
    assert len(links) and links.doubtful.all()


def test_a_blank_cell_is_no_lost_word():
    left = [row | {"street": None} if at % 5 == 0 else row for at, row in enumerate(ALL[:100])]
    assert pairs(ns.match(left + ALL[400:600], RIGHT)) == diagonal(100)


def test_a_difference_that_other_matches_never_have_is_doubtful():
    left = [ALL[0] | {"town": "Elsewhere"}, *ALL[1:200]]
    links = ns.match(mistyped(left), RIGHT)
    assert pairs(links) == diagonal(200) and np.flatnonzero(links.doubtful).tolist() == [0]


def test_columns_with_other_names_are_paired_by_their_values_or_named():
    random = np.random.default_rng(0)
    cars = pd.DataFrame(
        {"name": [row["name"] for row in ALL[:50]] * 2, "kg": random.permutation(100) + 900}
    )
    left = cars.assign(sold=cars.kg % 2, shelf=random.integers(5, size=100))
    right = cars.rename(columns={"kg": "mass"}).assign(
        sold=np.where(cars.kg % 2, "yes", "no"), rank=left.shelf[::-1].values
    )
    links = ns.match(left, right)
    assert pairs(links) == diagonal(100) and "not compared: shelf, rank" in str(links)
    assert set(links.to_frame()["agree"]) == {"name, sold, kg=mass"}


def test_a_right_row_is_used_once_only_if_that_is_asked_for():
    left = [*mistyped(ALL[:100]), *ALL[:100]]
    assert ns.match(left, RIGHT).right.tolist() == [*range(100)] * 2
    once = ns.match(left, RIGHT, one_to_one=True)
    assert sorted(once.right) == [*range(100)] and (once.left % 100 == once.right).all()


def test_one_of_several_equal_left_rows_gets_the_right_row():
    links = ns.match(["Eva Lind"] * 3 + ["Li Wei"], ["Eva Lind", "Li Wei"], one_to_one=True)
    assert links.right.tolist() == [0, 1] and links.doubtful.tolist() == [True, False]


def test_equal_right_rows_give_a_doubtful_match():
    links = ns.match(ALL[:50], RIGHT + [ALL[7]] * 5)
    assert pairs(links) == diagonal(50) and np.flatnonzero(links.doubtful).tolist() == [7]


def test_model_numbers_tell_siblings_apart():
    kinds = [row["name"] for row in ALL[:40]]
    catalog = [f"{kind} Camera KX{7 * n}{size}0B" for n, kind in enumerate(kinds) for size in "357"]
    offers = [f"{name.replace('KX', 'kx-').lower()} with case" for name in catalog[::2]]
    assert ns.match(offers, catalog).right.tolist() == [*range(0, 120, 2)]


def test_columns_that_mean_nothing_across_the_tables_do_no_harm():
    random = np.random.default_rng(0)
    left, right = (
        pd.DataFrame({"id": range(len(rows)), "name": [row["name"] for row in rows]})
        for rows in (mistyped(ALL[:100]), RIGHT)
    )
    left["stock"], right["stock"] = random.integers(9999, size=100), random.integers(9999, size=300)
    assert pairs(ns.match(left[::-1].assign(id=range(100)), right)) == [
        (row, 99 - row) for row in range(100)
    ]


def test_columns_are_paired_by_kind_or_as_told():
    right = pd.DataFrame(RIGHT)
    split = pd.DataFrame([row["name"].split() for row in ALL[:150]], columns=["first", "last"])
    assert pairs(ns.match(split, right[["name"]])) == diagonal(150)
    left = right[:50].rename(columns={"name": "who", "born": "year"})
    links = ns.match(left, right, pair={"who": "name", "year": "born"}, ignore="town")
    assert set(links.to_frame()["agree"]) == {"who=name, street, year=born"}


def test_a_place_tells_towns_of_one_name_apart():
    random = np.random.default_rng(0)
    towns = pd.DataFrame(random.uniform(0, 50, (300, 2)), columns=["lat", "lon"])
    towns["name"] = [row["name"] for row in ALL[:100]] * 3
    assert pairs(ns.match(towns.assign(lat=towns.lat + 0.01), towns)) == diagonal(300)


def test_same_keeps_matches_within_a_block_and_a_blank_matches_nothing():
    left = [ALL[0] | {"town": "Elsewhere"}, ALL[1] | {"town": None}, *mistyped(ALL[2:50])]
    right = [RIGHT[0], RIGHT[1] | {"town": None}, *RIGHT[2:]]
    assert pairs(ns.match(left, right)) == diagonal(50)
    assert pairs(ns.match(left, right, same="town")) == diagonal(50)[2:]


def test_blank_texts_match_nothing():
    assert pairs(ns.match(["", None, "-", "Eva Lind"], ["", "eva lind", None])) == [(3, 1)]
    assert not len(ns.match(["Eva Lind"], ["北京"]))


def test_the_frame_has_every_left_row_and_both_sides_cells():
    left = pd.DataFrame({"name": ["Eva Lind", "Nobody Else"], "zip": ["007", "010"]}, index=[5, 5])
    right = pd.DataFrame({"name": ["Omar Haddad", "Lind, Éva"], "key": [2**60, 2**60 + 1]})
    frame = ns.match(left, right).to_frame()
    assert frame["left_zip"].tolist() == ["007", "010"]
    assert frame["right"].tolist() == [1, pd.NA]
    assert frame["right_key"].tolist() == [2**60 + 1, pd.NA]


@pytest.mark.parametrize("index", [[2, 1, 0], [7, 8, 9], [5, 5, 5], list("abc")])
@pytest.mark.parametrize("theirs", [pd.DataFrame, pa.table])
def test_the_frame_takes_right_rows_by_position_whatever_their_index(theirs, index):
    right = pd.DataFrame({"name": ["Li Wei", "Lind, Éva", "Omar Haddad"]}, index=index)
    frame = ns.match(["Omar Haddad", "Li Wei"], theirs(right)).to_frame()
    assert frame["right_name"].tolist() == ["Omar Haddad", "Li Wei"]


@pytest.mark.parametrize("theirs", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
@pytest.mark.parametrize(
    ("ours", "kind"), [(pl.DataFrame,) * 2, (pl.LazyFrame, pl.DataFrame), (pa.table, pa.Table)]
)
def test_the_frame_is_of_the_left_tables_kind(ours, kind, theirs):
    right = theirs({"name": ["Omar Haddad", "Lind, Éva"], "key": [2**60, 2**60 + 1]})
    frame = ns.match(ours({"name": ["Eva Lind", "Nobody Else"]}), right).to_frame()
    assert isinstance(frame, kind)
    cells = pa.table(frame).select(["right", "right_key", "agree"]).to_pydict()
    assert cells == {"right": [1, None], "right_key": [2**60 + 1, None], "agree": ["name", None]}


def test_one_row_and_a_generator_keep_their_cells():
    frame = ns.match({"name": "Eva Lind"}, iter(["Li Wei", "Lind, Eva"])).to_frame()
    assert frame[["left_name", "right_text"]].values.tolist() == [["Eva Lind", "Lind, Eva"]]


@pytest.mark.parametrize("ours", [pd.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("right", "cell"),
    [
        ({"name": "Eva Lind", "cell": [1.5, 2.5]}, [1.5, 2.5]),
        ({"name": ["Eva Lind"], "cell": [[1.5, 2.5]]}, [1.5, 2.5]),
        (ns.tables.as_table({"name": ["Li Wei", "Eva Lind"], "cell": np.eye(2)}), [0, 1]),
        (pd.Series({"name": "Eva Lind", "cell": 7}), 7),
        ([pd.Series({"name": "Eva Lind", "cell": 7})], 7),
        (np.array([("Eva Lind", 7)], [("name", "U8"), ("cell", int)]), 7),
        ({"name": pd.Series(["Li Wei", "Eva Lind"], [1, 0]), "cell": pd.Series([3, 7])}, 7),
    ],
)
def test_every_kind_of_table_keeps_its_cells_in_the_frame(ours, right, cell):
    frame = pa.table(ns.match(ours({"name": ["Eva Lind"]}), right).to_frame())
    assert frame.select(["right_name", "right_cell"]).to_pylist() == [
        {"right_name": "Eva Lind", "right_cell": cell}
    ]


def test_checked_pairs_are_obeyed():
    left = mistyped(ALL[:50]) + ALL[600:610]
    checked = [(0, 0, False), (55, 200, True), *((row, row, True) for row in range(1, 30))]
    links = ns.match(left, RIGHT, checked=checked)
    assert pairs(links) == [*diagonal(50)[1:], (55, 200)]
    assert 0.8 < links.precision.low < links.precision.value < links.precision.high <= 1


def test_the_interval_covers_the_precision_when_mostly_doubtful_pairs_are_checked():
    random, doubtful, covered = np.random.default_rng(0), np.arange(2000) < 200, 0
    for _ in range(100):
        right = random.random(2000) < np.where(doubtful, 0.5, 0.93)
        checked = random.random(2000) < np.where(doubtful, 0.25, 0.02)
        precision = precision_of(np.where(checked, right, np.nan), doubtful)
        covered += precision.low <= right[right | ~checked].mean() <= precision.high
    assert covered >= 90


@pytest.mark.parametrize(
    ("left", "options", "message"),
    [
        ({"km": [1.5, 2.5]}, {}, "no names, text or codes are on both sides"),
        (np.eye(3), {}, "for rows of numbers use search"),
        ("left.csv", {}, "not one text"),
        ([], {}, "no rows"),
        (ALL[:9], {"ignore": "nmae"}, "did you mean 'name'"),
        (ALL[:9], {"same": "country"}, "no column 'country'"),
        (ALL[:9], {"weights": {"name": 2}}, "learns its own weights"),
        (ALL[:9], {"checked": [(9, 0, 1)]}, "left 9, which should be a row from 0 to 8"),
        (ALL[:9], {"checked": [(1, 0, 1), (1, 0, 0)]}, "both yes and no"),
        (ALL[:9], {"checked": {"left": [1], "right": [1]}}, "left, right and match"),
    ],
)
def test_bad_input_is_named(left, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ns.match(left, RIGHT, **options)


@pytest.mark.parametrize("index", [list("abc"), list("aab")])
def test_a_series_is_a_column_of_texts_whatever_its_index(index):
    texts = pd.Series(["Eva Lind", "Omar Haddad", "Eva Lind"], index)
    names = ["Omar Haddad", "Li Wei"]
    assert ns.deduplicate(texts).first.tolist() == [0, 1, 0]
    for other in (names, pd.Series(names, list("ab")), {"name": names}):
        assert pairs(ns.match(texts, other)) == [(1, 0)]
        assert ns.match(other, texts).to_frame()["right_text"][0] == "Omar Haddad"


def test_a_series_is_a_row_if_it_names_a_paired_column():
    row, table = pd.Series({"cell": 7, "who": "Eva Lind"}), {"name": ["Li Wei", "Eva Lind"]}
    assert pairs(ns.match(row, table, pair={"who": "name"})) == [(0, 1)]


def test_blanks_in_an_arrow_column_are_not_the_same_thing():
    texts = pa.array(["Eva Lind", None, "Li Wei", None])
    assert ns.deduplicate(texts).first.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("column", [pd.Series, pl.Series, pa.array])
def test_a_column_of_texts_has_one_heading_in_the_frame(column):
    frame = ns.match(["Li Wei"], column(["Eva Lind", "Li Wei"])).to_frame()
    assert frame["right_text"].tolist() == ["Li Wei"]


def test_a_blank_in_an_arrow_column_is_blank_in_the_frame():
    towns = pa.chunked_array([["Oslo", None]]).dictionary_encode()
    frame = ns.match({"name": ["Eva Lind", "Li Wei"], "town": towns}, ["Li Wei"]).to_frame()
    assert frame["left_town"].isna().tolist() == [False, True]


@pytest.mark.parametrize(("columns", "index"), [(["name", "town"], 0), (["name", "born"], "c17")])
def test_two_series_that_are_rows_match_as_rows(columns, index):
    row = {"name": "Eva Lind", "town": "Oslo", "born": 1984}
    left = pd.DataFrame([row], [index])[columns]
    right = left.assign(name="Lind, Éva")[columns[::-1]]
    found, expected = (ns.match(left.iloc[at], right.iloc[at]).to_frame() for at in (0, [0]))
    assert found["right_name"].tolist() == ["Lind, Éva"]
    pd.testing.assert_frame_equal(found, expected)


def test_two_columns_with_one_text_index_stay_columns():
    frame = pd.DataFrame({"a": ["Eva Lind", "Li Wei"], "b": ["Li Wei", "Eva Lind"]}, ["x", "y"])
    assert pairs(ns.match(frame["a"], frame["b"])) == [(0, 1), (1, 0)]
    long = pd.DataFrame([row["name"] for row in RIGHT]).rename("r{}".format)[0]
    assert len(ns.match(long, long).to_frame()) == len(RIGHT)


@pytest.mark.parametrize("name", [None, "key"])
def test_a_stored_index_counts_no_more_than_that_of_a_frame(name, tmp_path):
    keys = pd.Index([f"k{row}x" for row in range(60)], name=name)
    frames = [pd.DataFrame(rows, keys) for rows in (mistyped(ALL[:60]), ALL[30:90])]
    frames[0].to_parquet(tmp_path / "left.parquet")
    stored = ns.read(tmp_path / "left.parquet"), pa.table(frames[1])
    found, expected = ns.match(*stored), ns.match(*frames)
    assert (str(found), found.score.tolist()) == (str(expected), expected.score.tolist())
    assert str(ns.deduplicate(stored[1])) == str(ns.deduplicate(frames[1]))
    assert not name or "key" in str(ns.match(*stored, text=name))
    assert not name or set(pairs(ns.match(*stored, same=name))) <= set(diagonal(60))


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table])
def test_names_count_when_they_are_the_index(convert):
    frames = [pd.DataFrame(rows) for rows in (mistyped(ALL[:60]), ALL[30:90])]
    indexed = [convert(frame.set_index("name")) for frame in frames]
    found, expected = ns.match(*indexed), ns.match(*frames)
    assert "name: equal in" in str(found)
    assert pairs(found) == pairs(expected)
    assert "left_name" in pa.table(found.to_frame()).column_names
    twice = pd.concat(frames)
    groups = ns.deduplicate(convert(twice.set_index("name")))
    assert "name: equal in" in str(groups)
    assert groups.first.tolist() == ns.deduplicate(twice).first.tolist()


def test_places_that_share_only_their_town_are_no_sure_duplicates():
    names = [row["name"] for row in ALL[:120]]
    towns = [name.split()[-1] + " Falls" for name in names[:40]]
    rows = [
        {"region": f"R{n // 4}", "hub": town[:3].upper() + str(n), "town": town, "airport": name}
        | {"code": name[::3][:3].upper()}
        for n, town in enumerate(towns)
        for name in names[40 + 2 * n : 42 + 2 * n]
    ]
    groups = ns.deduplicate(rows)
    assert groups.doubtful[groups.first != np.arange(80)].all()


@pytest.mark.parametrize("copied", [0, 100])
def test_people_who_share_all_but_their_name_are_no_match(copied):
    rows = appointed(ALL)
    rows = [rows[row] for row in np.random.default_rng(0).permutation(700)]
    left, right = rows[:copied] + rows[350:], rows[:350]
    assert pairs(ns.match(left, right)) == diagonal(copied)
    terms = [row["term"] for row in right]
    row = next(at for at in range(copied, 350) if left[at]["term"] in terms)
    pair = row, terms.index(left[row]["term"])
    checked = {"left": [row], "right": [pair[1]], "match": ["yes"]}
    assert pair in pairs(ns.match(left, right, checked=checked))


def test_names_in_another_language_do_not_hide_the_matches():
    left = [row | {"name": other["name"]} for row, other in zip(RIGHT, ALL[400:], strict=True)]
    assert pairs(ns.match(left, RIGHT)) == diagonal(300)


@pytest.mark.parametrize("turned", [False, True])
def test_columns_that_share_their_values_are_paired_though_one_repeats_them(turned):
    lands = [row["name"] for row in ALL[:40]]
    rulers = {"ruler": [row["name"] for row in ALL[100:300]], "realm": lands * 5}
    sides = [rulers, {"country": lands, "code": [x[::2][:3].upper() for x in lands]}]
    links = ns.match(*sides[:: -1 if turned else 1])
    assert (links.left % 40 == links.right % 40).all() and len(links) == (40 if turned else 200)
    assert turned or not links.doubtful.any()


@pytest.mark.parametrize("levels", [["name"], ["town", "name"]])
def test_names_count_when_they_are_an_unnamed_index(levels):
    frames = [pd.DataFrame(rows)[["name", "town", "born"]] for rows in (ALL[:200], ALL[100:300])]
    left, right = (x.set_index(levels).rename_axis([None] * len(levels)) for x in frames)
    for other in (right, pa.table(right), frames[1]):
        links = ns.match(left, other)
        assert pairs(links) == [(100 + row, row) for row in range(100)]
    assert links.to_frame().filter(like="left_").iloc[:, 0].tolist() == frames[0]["name"].tolist()
    assert ns.deduplicate(left).first.tolist() == [*range(200)]


def test_spouses_are_no_sure_match():
    def person(row, sex):
        title = "Mr" if sex == "male" else "Mrs"
        return {"name": f"{title} {row['name']}", "sex": sex, "town": row["town"]}

    left = [person(row, "female" if at < 40 else "male") for at, row in enumerate(ALL[:300])]
    right = [
        person(row, "male" if at < 300 else "female") for at, row in enumerate(ALL[:40] + ALL[400:])
    ]
    assert ns.match(left, right).to_frame()["doubtful"][:40].all()


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table])
@pytest.mark.parametrize("case", [str.upper, str.lower])
@pytest.mark.parametrize("count", [8, 60])
def test_an_index_of_letter_codes_only_labels_the_rows(count, case, convert):
    codes = [case(x) for x in sorted({row["name"][:3] for row in ALL})[:count]]
    left, right = (pd.DataFrame(x, codes)[["name"]] for x in (ALL[2 : count + 2], ALL[:count]))
    links = ns.match(convert(left), convert(right))
    assert pairs(links) == [(row, row + 2) for row in range(count - 2)]
    assert not links.doubtful.any() and set(links.details["agree"].compressed()) == {"name"}
    assert not links.details["differ"].compressed().any()


def families(size):
    """Those of a family share a surname and a ticket, and are listed together."""
    random = np.random.default_rng(0)
    given = [row["name"].split()[0] for row in ALL]
    return [
        {"name": f"{row['name'].split()[1]}, {title} {given[size * at + member]}"}
        | {"age": int(random.integers(1, 80)), "ticket": f"T{7919 * at % 100_000:05}"}
        | {"street": row["street"], "town": row["town"], "deck": "ABC"[at % 3]}
        for at, row in enumerate(ALL[: 600 // size])
        for member, title in enumerate(["Mr", "Mrs", "Miss", "Master"][:size])
    ]


@pytest.mark.parametrize("copied", [0, 30, 200])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("size", [3, 4])
def test_relatives_are_no_match(size, shuffled, copied):
    rows = families(size)
    if shuffled:
        rows = [rows[row] for row in np.random.default_rng(0).permutation(len(rows))]
    links = ns.match(mistyped(rows[1::2][:copied]) + rows[::2], rows[1::2])
    true = (links.left == links.right) & (links.left < copied)
    assert true.sum() >= 0.95 * copied
    assert np.sum(~true) <= 15 and np.sum(~true & ~links.doubtful) <= 1


def test_relatives_are_no_duplicates():
    rows = families(4)
    first = ns.deduplicate(rows + mistyped(rows[:100:5])).first
    assert first.tolist() == [*range(600), *range(0, 100, 5)]


def test_a_nickname_is_no_relative():
    rows = families(4)
    left = [row | {"name": row["name"].rsplit(" ", 1)[0] + " Bob"} for row in rows[:160:4]]
    links = ns.match(left + mistyped(rows[160:]), rows)
    assert links.right.tolist() == [*range(0, 160, 4), *range(160, 600)]


def test_a_few_relatives_do_not_hide_many_changed_names():
    rows = families(4)[:24] + families(4)[24::4]
    left = [row | {"name": "Lind," + row["name"].split(",")[1], "deck": "D"} for row in rows[24:64]]
    links = ns.match(left + mistyped(rows[64:]), rows)
    assert links.right.tolist() == [*range(24, len(rows))]


def test_amounts_that_all_differ_do_not_hide_equal_names():
    random, names = np.random.default_rng(0), [row["name"] for row in ALL[:30]]
    amounts = "stock", "price", "sold", "rank", "views"
    left, right = (
        {"name": names} | {amount: random.integers(10_000, size=30) for amount in amounts}
        for _ in range(2)
    )
    assert pairs(ns.match(left, right)) == [(row, row) for row in range(30)]


def test_the_order_of_words_chooses_between_names_that_have_the_same_words():
    names = [row["name"] for row in ALL[:60]]
    suits = [f"{a} v. {b}" for a, b in zip(names, names[::-1], strict=True)]
    assert pairs(ns.match(suits, suits)) == diagonal(60)
    links = ns.match(suits[:20], suits[20:])
    assert links.doubtful.all()


def test_a_variant_is_doubtful_only_if_the_right_table_holds_such_variants():
    def models(rows, number):
        return [row | {"name": f"{row['name']} {number}"} for row in rows]

    left = models(ALL[:30], "970F") + mistyped(ALL[100:300])
    right = models(ALL[:100], "970") + ALL[100:300]
    assert not ns.match(left, right).doubtful[:30].any()
    links = ns.match(left, right + models(ALL[30:100], "970K"))
    assert links.doubtful[links.left < 30].all() and links.doubtful[links.left >= 30].mean() < 0.1


@pytest.mark.parametrize("order", [1, -1])
def test_the_two_senators_of_a_state_are_never_a_sure_match(order):
    states = [row["name"].replace(" ", "") for row in ALL[:50]]
    shared = {"state": states, "party": ["Left", "Right"] * 25, "support": range(30, 80)}
    left, right = (
        dict([*shared.items(), ("senator", [row["name"] for row in rows])][::order])
        for rows in (ALL[100:150], ALL[150:200])
    )
    assert ns.match(left, right).doubtful.all()


def test_duplicates_in_the_right_table_do_not_hide_the_matches():
    left, right = (mistyped(ALL[:300], seed) + mistyped(ALL[:300], seed + 1) for seed in (0, 2))
    links = ns.match(left, right)
    assert len(links) > 570 and np.all(links.left % 300 == links.right % 300)
