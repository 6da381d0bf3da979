"""Finding the same thing twice in one table."""

import numpy as np
import pytest
from people import appointed, mistyped, people

import nearspace as ns
from nearspace.linkage import candidates

ALL = people(400)


@pytest.mark.parametrize("most_steps", [0, np.inf])
@pytest.mark.parametrize("repeated", [200, 4, 0])
def test_it_finds_the_repeated_people_however_few(repeated, most_steps, monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_STEPS", most_steps)
    groups = ns.deduplicate(ALL + mistyped(ALL[:repeated]) + mistyped(ALL[:repeated], 1))
    assert groups.first.tolist() == [*range(400), *range(repeated), *range(repeated)]


def test_a_group_may_be_larger_than_the_neighbors_first_asked_for():
    groups = ns.deduplicate(ALL + mistyped(ALL[:10] * 40))
    assert groups.first.tolist() == [*range(400), *[*range(10)] * 40]


def test_a_row_that_resembles_two_strangers_does_not_join_them():
    a, b = ALL[:2]
    both = a | {"name": f"{a['name']} {b['name']}", "street": f"{a['street']} {b['street']}"}
    first = ns.deduplicate([*ALL, *mistyped(ALL[:200]), both | {"town": None, "born": None}]).first
    assert first[:600].tolist() == [*range(400), *range(200)]


def test_an_account_number_of_its_own_does_not_hide_a_duplicate():
    rows = [
        row | {"account": f"K{7 * at + 1000}"} for at, row in enumerate(ALL + mistyped(ALL[:20]))
    ]
    assert ns.deduplicate(rows).first.tolist() == [*range(400), *range(20)]


def test_spouses_are_different_people():
    def couple(row, at):
        for title, sex, age in ("Mr", "male", 30 + at % 30), ("Mrs", "female", 25 + at % 33):
            own = f" ({ALL[-at - 1]['name']})" * (sex == "female")
            yield {
                "name": f"{title} {row['name']}{own}",
                "sex": sex,
                "age": age,
                "port": row["town"],
            }

    rows = [person for at, row in enumerate(ALL[:150]) for person in couple(row, at)]
    assert ns.deduplicate(rows).first.tolist() == [*range(300)]


def test_blank_rows_are_in_no_group():
    assert ns.deduplicate(["", "Eva Lind", None, "EVA LIND"]).first.tolist() == [0, 1, 2, 1]


@pytest.mark.parametrize("heading", ["name", "member"])
@pytest.mark.parametrize("repeated", [0, 20])
def test_people_who_share_all_but_their_name_are_different_people(heading, repeated):
    rows = appointed(ALL)
    rows += [row | {"name": row["name"][:-1]} for row in rows[:repeated]]
    groups = ns.deduplicate([{heading: row.pop("name")} | row for row in rows])
    assert groups.first.tolist() == [*range(400), *range(repeated)]


def test_the_most_varied_name_is_that_of_the_row():
    towns = [row["name"] + " Falls" for row in ALL[:50]]
    rows = [
        {"hub": f"H{at // 2}X", "town name": towns[at // 2], "airport name": row["name"]}
        for at, row in enumerate(ALL[100:200])
    ]
    assert ns.deduplicate(rows).first.tolist() == [*range(100)]


@pytest.mark.parametrize("heading", ["name", "member"])
@pytest.mark.parametrize("other", ["comment", "address"])
@pytest.mark.parametrize("repeated", [20, 200])
def test_text_that_always_differs_does_not_hide_a_duplicate(heading, other, repeated):
    texts = [row["name"] + " Lane" for row in people(400, seed=1)]
    rows = [
        {heading: row["name"], "phone": f"555-{7919 * at % 10_000:04}", "born": row["born"]}
        for at, row in enumerate(ALL[:200])
    ]
    rows = [row | {other: texts[at]} for at, row in enumerate(rows + rows[:repeated])]
    for order in (1, -1):
        groups = ns.deduplicate([dict(list(row.items())[::order]) for row in rows])
        assert groups.first.tolist() == [*range(200), *range(repeated)]


def test_a_lone_pair_does_not_show_that_its_difference_is_usual():
    groups = ns.deduplicate([*ALL, ALL[0] | {"town": "Elsewhere"}])
    assert groups.first[-1] == 0 and groups.doubtful[-1]


@pytest.mark.parametrize("headings", [["c1", "c2", "c3", "c4"], ["Kürzel", "Netz", "Ort", "Platz"]])
def test_the_name_is_found_whatever_the_headings(headings):
    towns = [row["name"] + " Falls" for row in ALL[:50]]
    rows = [
        ("".join(chr(65 + x) for x in divmod(at, 26)), f"H{at // 2}X", towns[at // 2], row["name"])
        for at, row in enumerate(ALL[100:200])
    ]
    for first in (0, 1):
        table = [dict(zip(headings[first:], row[first:], strict=True)) for row in rows]
        assert ns.deduplicate(table).first.tolist() == [*range(100)]


def test_a_table_without_names_is_refused():
    random = np.random.default_rng(0)
    cases = {name: random.integers(6, size=200) for name in ("parity", "induced", "age")}
    with pytest.raises(ValueError, match="no column holds names"):
        ns.deduplicate(cases | {"school": random.choice(["primary", "college"], 200)})


def test_an_exact_copy_does_not_make_a_doubtful_row_sure():
    rows = [*ALL, *mistyped(ALL[:200]), ALL[300] | {"born": ALL[0]["born"]}]
    assert ns.deduplicate(rows).doubtful[-1]
    groups = ns.deduplicate([*rows, rows[-1]])
    assert groups.first[-2:].tolist() == [300, 300]
    assert groups.doubtful[-2:].all()


def test_copies_whose_numbers_were_rounded_are_found():
    random = np.random.default_rng(0)
    rows = [
        {"name": row["name"]} | dict(zip("abcdefghij", random.normal(size=10), strict=True))
        for row in ALL[:75]
    ]
    again = [row | {key: round(row[key], 3) for key in "abcdefghij"} for row in rows[:5]]
    assert ns.deduplicate(rows + again).first.tolist() == [*range(75), *range(5)]


def test_a_few_true_duplicates_do_not_make_colleagues_one_person():
    random = np.random.default_rng(0)

    def vote():
        yes = int(random.integers(2))
        return {"party": "DR"[yes], "vote": ["Nay", "Yea"][yes], "code": yes}

    states = [
        {"state": row["name"].split()[1][:7], "opinion": random.integers(55, 80)} | vote()
        for row in ALL[:50]
    ]
    rows = [
        states[at // 2] | {"senator": row["name"]} | (vote() if at % 3 == 0 else {})
        for at, row in enumerate(ALL[100:200])
    ]
    again = [row | {"senator": row["senator"][:3] + row["senator"][4:]} for row in rows[:25:5]]
    assert ns.deduplicate(rows + again).first.tolist() == [*range(100), *range(0, 25, 5)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("9700", "9700F"), ("G4900", "G4920"), ("Part", "Part 2"), ("Type A", "Type B"), ("", "PRO")],
)
def test_the_members_of_a_series_are_never_sure_duplicates(ours, theirs):
    series = [row | {"name": f"{row['name']} {x}"} for row in ALL[:20] for x in (ours, theirs)]
    groups = ns.deduplicate(series + ALL[20:] + mistyped(ALL[20:60]))
    assert np.all(groups.doubtful[1:40:2] | (groups.first[1:40:2] == range(1, 40, 2)))
    assert groups.first[420:].tolist() == [*range(40, 80)]
    assert groups.doubtful[420:].mean() < 0.2


def test_courses_that_differ_only_in_their_number_are_never_sure_duplicates():
    rows = [row | {"course": f"{at % 40}A"} for at, row in enumerate(ALL)]
    groups = ns.deduplicate(rows + [row | {"course": row["course"][:-1] + "1"} for row in rows[:9]])
    assert np.all(groups.doubtful[400:] | (groups.first[400:] == range(400, 409)))


@pytest.mark.parametrize(
    ("ours", "theirs", "doubtful"),
    [
        ("electron-tau mass ratio", "tau-electron mass ratio", True),
        ("Milk chocolate", "Chocolate milk", True),
        ("Eva Maria Lind", "Lind, Eva Maria", False),
    ],
)
def test_another_order_of_words_is_doubtful_unless_a_comma_explains_it(ours, theirs, doubtful):
    groups = ns.deduplicate([*(row["name"] for row in ALL), ours, theirs])
    assert groups.first[-1] == 400 and groups.doubtful[-1] == doubtful
