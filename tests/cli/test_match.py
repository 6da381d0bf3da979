"""`match`, and `dupes` on tables of records."""

import pytest
from people import as_csv, mistyped, people

ALL = people(40)
OURS = "firm,phone,rate\nHarbor Mills Ltd,+4420794,1.10\nElm Press,007,2E1\n"
THEIRS = "id,firm\n01,North Dairy\n02,HARBOUR MILLS LTD.\n"


def test_every_left_row_is_written_with_both_sides_cells(run):
    first, second = run("match a.csv b.csv", a_csv=OURS, b_csv=THEIRS).rows
    assert (first["left"], first["right"], first["differ"]) == ("0", "1", "firm")
    assert [first[name] for name in ("left_rate", "right_id")] == ["1.10", "02"]
    assert [second[name] for name in ("right", "score", "right_firm")] == ["", "", ""]
    assert second["left_phone"] == "007"


def test_lines_of_text_are_matched_to_a_table(run):
    found = run("match a.txt b.csv", a_txt="Dairy, North\nElm Press\n", b_csv=THEIRS)
    assert (found.column("right"), found.column("left_text")[1]) == (["0", ""], "Elm Press")


def test_the_options_reach_the_model(run):
    left = [ALL[0] | {"town": "Elsewhere"}, ALL[1], *ALL[1:9]]
    files = {"a_csv": as_csv(left).replace("town", "city"), "b_csv": as_csv(ALL)}
    command = "match a.csv b.csv --pair city=town --same city --one-to-one --checked c.csv"
    found = run(command, c_csv="left,right,match\n1,1,no\n3,2,yes\n4,3,\n", **files)
    assert found.column("right") == ["", "", *"12345678"]
    assert "precision is" in found.err


def test_rows_of_numbers_are_refused(run):
    assert "use search" in run("match a.csv a.csv", a_csv="1,2\n3,4\n").err


def test_dupes_groups_records_with_no_radius(run):
    found = run("dupes t.csv", t_csv=as_csv(ALL + mistyped(ALL[:2]) + ALL[5:6]))
    assert found.column("row", int) == [0, 40, 1, 41, 5, 42]
    assert found.column("kind") == ["kept", "near", "kept", "near", "kept", "exact"]


def test_unique_drops_what_is_beyond_doubt_and_points_out_the_rest(run):
    shouted = ALL[3] | {"name": ALL[3]["name"].upper().replace(" ", ".  ")}
    typo = ALL[4] | {"name": ALL[4]["name"][:-1]}
    found = run("dupes t.csv --unique", t_csv=as_csv([*ALL, shouted, typo, typo]))
    assert found.column("row", int) == [*range(40), 41]
    assert found.column("maybe_copy_of") == [""] * 40 + ["4"]


def test_unique_keeps_namesakes_that_have_ids_of_their_own(run):
    rows = [{"id": 3 * at} | row for at, row in enumerate([*ALL, ALL[0]])]
    assert len(run("dupes t.csv --unique", t_csv=as_csv(rows)).rows) == 40
    names = as_csv([{"id": row["id"], "name": row["name"]} for row in rows])
    assert run("dupes t.csv --unique", t_csv=names).column("maybe_copy_of") == [""] * 40 + ["0"]
    assert len(run("dupes t.csv --unique -r 0", t_csv=names).rows) == 40


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Learn C++ today,1", "Learn C# today,1"),
        ("5 MW laser,1", "5 mW laser,1"),
        ("Año,1", "Ano,1"),
        ("Polish,1", "polish,1"),
        ("Eva Weiß,1", "Eva Weiss,1"),
        ("Grade A+,1", "Grade A-,1"),
        ("Paris to Rome,1", "Rome to Paris,1"),
        ("Cable 1.5 m,1", "Cable 15 m,1"),
        ("Eva Lind,1", "Eva Lind,2"),
        ("Eva Lind,1.1", "EVA LIND,1.10"),
        ("https://a.org/Xy,1", "https://a.org/xy,1"),
    ],
)
def test_unique_keeps_rows_that_may_differ(run, ours, theirs):
    text = "name,qty\n" + "".join(f"{row['name']},1\n" for row in ALL) + f"{ours}\n{theirs}\n"
    assert len(run("dupes t.csv --unique", t_csv=text).rows) == 42
