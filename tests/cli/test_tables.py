"""No command loses a row or a cell, and each compares what the file's owner would."""

import io
import sys
from pathlib import Path

import pytest

import nearspace as ns
from nearspace.cli import index

URLS = "url,status\n" + "".join(f"https://example.org/2024/{i}7,{i % 2}04\n" for i in range(12))
MOLECULES = "C[C@H](N)C(=O)O L\nC[C@@H](N)C(=O)O D\nCCCCCCO hexanol\nCCCCCCCCCCO decanol\n"
ASSAYS = "SMILES,pIC50\nCCO,5.0\nc1ccccc1,5.0\nCCN,5.0\nCCO,5.0\n"
TOWNS = "town,Latitude,Longitude\nChicago,41.88,-87.63\nAtlanta,33.75,-84.39\nLoop,41.89,-87.62\n"
FIRMS = (
    "company,city,staff,sales\nHarbor Mills,Lund,4,9\nNorth Dairy,Lund,7,1\nElm Press,Oslo,9,5\n"
)


@pytest.mark.parametrize("options", ["", "-r 0"])
@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [
        ("t_csv", URLS, 12),
        ("t_csv", ASSAYS, 3),
        ("t_smi", MOLECULES, 4),
        ("t_csv", "version,tool\n1.1,a\n1.10,a\n1.1,a\n", 2),
        ("t_csv", "id,plan\n1,plus\n2,plus\n3,plus\n", 1),
        ("t_csv", "id,name\n1,\n2,\n3,Al\n", 3),
    ],
)
def test_unique_drops_only_exact_copies(run, name, text, kept, options):
    found = run(f"dupes {name.replace('_', '.')} --unique {options}", **{name: text})
    assert len(found.rows) == kept


def test_equal_fingerprints_are_not_exact(run):
    assert run("dupes m.smi", m_smi=MOLECULES).column("kind") == ["kept", "near"] * 2
    assert run("dupes t.csv", t_csv=ASSAYS).column("kind") == ["kept", "exact"]


def test_rows_that_differ_only_in_their_id_are_copies(run):
    found = run("dupes t.csv", t_csv="id,plan,km\n1,plus,2\n2,plus,2\n")
    assert (found.column("id"), found.column("kind")) == (["1", "2"], ["kept", "exact"])


def test_a_radius_of_0_groups_by_the_columns_that_were_chosen(run):
    found = run("dupes t.csv -r 0 --ignore seen", t_csv="plan,seen\nplus,3\nbasic,5\nplus,8\n")
    assert (found.column("row"), found.column("kind")) == (["0", "2"], ["kept", "near"])


def test_a_blank_matches_nothing(run):
    names = "id,name\n1,\n2,\n3,Al\n4,Margarethe\n"
    assert run("dupes t.csv -r 2", t_csv=names).rows == []
    assert run("dupes t.csv -r 2 --unique").column("row") == ["0", "1", "2", "3"]
    assert run("search t.csv -k 1").column("neighbor") == ["", "", "3", "2"]


@pytest.mark.parametrize("command", ["dupes t.csv --unique", "sample t.csv -n 2"])
def test_cells_are_written_back_as_they_were(run, command):
    first = "+442079460900,1.10,2E1,12%,2024-01-01T02:00:00+05:30"
    text = f"phone,a,b,c,seen\n{first}\n+442079460901,7,3,50%,2024-03-01T02:00:00+01:00\n"
    assert run(f"{command} --with-columns", t_csv=text).out.split("\n")[1].endswith(first)


def test_a_query_that_cannot_be_used_has_no_match(run):
    queries = "shop,lat,lng\nA,,\nB,33.7,-84.4\nC,120,0\nD,41.9,-87.6\nE,,\n"
    found = run("search t.csv -q q.csv -k 1", t_csv=TOWNS, q_csv=queries)
    assert found.column("neighbor") == ["", "1", "", "2", ""]
    assert found.column("query") == [*"01234"]
    assert "3 queries had no match" in found.err
    assert "paired Latitude with lat, Longitude with lng" in found.err


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("t_smi", "CCO\nC1CC\nc1ccccc1\nCCCO\n", "line 2"),
        ("t_csv", "smiles,n\nCCO,1\nC1CC,2\nc1ccccc1,3\nCCCO,4\n", "row 1"),
        ("t_csv", "0,0\ninf,1\n9,9\n1,0\n", "row 1"),
        ("t_csv", "lat,lon\n0,0\n,5\n9,9\n1,0\n", "row 1"),
        ("t_csv", "row,km\n0,0\n1,far\n2,9\n3,1\n", "row 1"),
    ],
)
def test_invalid_rows_are_named_or_skipped_and_keep_their_numbers(run, name, text, place):
    file = name.replace("_", ".")
    refused = run(f"search {file}", **{name: text})
    assert refused.status == 1 and place in refused.err and "--skip-invalid" in refused.err
    found = run(f"search {file} -k 1 --skip-invalid").column("neighbor")
    assert (found[0], found[1], found[3]) == ("3", "", "0")
    assert run(f"sample {file} -n 2 --skip-invalid").column("row") == ["0", "2"]
    assert run(f"dupes {file} -r 1e-3 --unique --skip-invalid").column("row") == [*"0123"]
    assert run(f"index build {file} --skip-invalid").status == 0
    assert ns.load("t.nsi").ids.tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("name", "text"),
    [("q_csv", "vendor\nElm Prss\nHarbour Mill\n"), ("q_txt", "Elm Prss\nHarbor\n")],
)
def test_the_only_text_columns_are_paired(run, name, text):
    found = run(f"search t.csv -q {name.replace('_', '.')} -k 1", t_csv=FIRMS, **{name: text})
    assert found.column("neighbor_text") == ["Elm Press", "Harbor Mills"]
    assert "not in the queries): city, staff, sales" in found.err


def test_other_columns_are_paired_by_the_user(run):
    files = {"t_csv": "staff,sales\n4,9\n7,1\n", "q_csv": "people,turnover\n7,2\n"}
    assert "--pair staff=NAME" in run("search t.csv -q q.csv", **files).err
    pairs = "-k 1 --pair staff=people --pair sales=turnover"
    assert run(f"search t.csv -q q.csv {pairs}").column("neighbor") == ["1"]
    run("index build t.csv")
    assert run(f"search t.nsi -q q.csv {pairs}").column("neighbor") == ["1"]


def test_a_table_is_joined_to_molecules_and_to_a_list(run):
    found = run("search m.smi -q t.csv -k 1", m_smi="c1ccccc1\nCCO\n", t_csv=ASSAYS)
    assert found.column("neighbor")[:2] == ["1", "0"]
    assert run("search t.csv -q m.smi -k 1").column("neighbor") == ["1", "0"]
    found = run("search w.txt -q f.csv -k 1", w_txt="Elm Pres\nNorth Diary\n", f_csv=FIRMS)
    assert found.column("neighbor")[1:] == ["1", "0"]


def test_a_radius_around_a_place_is_in_kilometers(run):
    towns = "lat,long,price\n41.88,-87.63,5\n33.75,-84.39,5\n41.89,-87.62,9\n"
    found = run("search t.csv --place lat,long --radius 5", t_csv=towns)
    assert found.column("neighbor") == ["2", "", "0"]
    assert "is not in kilometers" in run("search t.csv --radius 5").err


@pytest.mark.parametrize("text", ["10115\n10117\n80331\n", "code\n10115\n10117\nSW1A\n"])
def test_postal_codes_are_text_under_a_metric_for_strings(run, text):
    found = run("search t.csv --closest 1 --metric levenshtein", t_csv=text)
    assert (found.column("query_text"), found.column("distance")) == (["10115"], ["1.0"])


def test_rows_from_a_pipe_are_added_when_another_writer_comes_first(run, monkeypatch):
    def second_try(path, change):
        change(ns.load(path))
        return update(path, change)

    update = index.update
    run("index build w.txt", w_txt="one\ntwo\n")
    monkeypatch.setattr(index, "update", second_try)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"three\n")))
    assert (run("index add w.nsi -").status, len(ns.load(Path("w.nsi")))) == (0, 3)


def test_a_terminal_shows_the_matched_text_in_80_columns(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    titles = [f"{word} walnut writing table with two drawers" for word in ("Large", "Small", "Old")]
    text = "name,price\n" + "".join(f"{title},{len(title)}\n" for title in titles)
    status, out, err = run("search t.csv -k 1", t_csv=text)
    assert status == 0 and max(map(len, (out + err).splitlines())) <= 80
    assert out.count("drawers") == 6


def test_help_groups_its_options(run):
    out = run("search --help").out
    assert out.index("What to compare:") < out.index("--ignore NAMES") < out.index("How to read")


@pytest.mark.parametrize("options", ["-k 1", "-r 5", "--one-to-one", "-k 1 --with-columns"])
@pytest.mark.parametrize(
    "queries", ["id,Latitude,Longitude\n7,,\n", "id,Latitude,Longitude\n7,120,0\n"]
)
def test_the_only_query_may_be_one_that_cannot_be_used(run, queries, options):
    found = run(f"search t.csv -q q.csv {options}", t_csv=TOWNS, q_csv=queries)
    assert (found.column("query"), found.column("neighbor")) == (["0"], [""])
    assert "1 query had no match" in found.err
    assert run("search t.csv -q q.csv -r 5 --count").column("count") == [""]
    assert run("search t.csv -q q.csv --closest 1").rows == []


def test_a_column_that_is_mostly_blank_does_not_name_the_rows(run):
    rows = (f"{f'x{row}' * (row < 22)},{row * 7 % 60 / 8},{row**2 % 61 / 8}\n" for row in range(60))
    found = run("search t.csv -k 1", t_csv="old_id,kg,cm\n" + "".join(rows))
    assert "query_id" not in found.rows[0]
    assert "left out (an id): old_id" in found.err


def test_rows_are_shown_by_their_name_beside_their_id(run):
    towns = ["Ayr", "Bath", "Cork", "Derby", "Ely", "Frome", "Goole", "Hull", "Ince", "Jarrow"]
    lines = [f"{70 + 3 * n},Old Shire,{town},{n**2},{n**3}" for n, town in enumerate(towns)]
    text = "\n".join(["geoid,county_name,name,area,people", *lines, lines[-1]])
    found = run("search t.csv -k 1", t_csv=text)
    assert (found.column("query_id")[0], found.column("neighbor_id")[0]) == ("70", "73")
    assert (found.column("query_name")[0], found.column("neighbor_name")[0]) == ("Ayr", "Bath")
    assert run("dupes t.csv -r 0").column("name") == ["Jarrow", "Jarrow"]
    assert "query_name" not in run("search t.csv -k 1 --id geoid").rows[0]
    assert run("search t.csv -k 1 --with-columns").out.count("query_name") == 1


def test_a_code_that_tells_duplicates_apart_still_names_them(run):
    lines = [f"N{n},{50 + n % 3},{2 + n % 2}" for n in [*range(30), 4]]
    found = run("dupes t.csv -r 0.1", t_csv="\n".join(["tail,seats,engines", *lines]))
    assert found.column("id") == ["N4", "N4"]
