"""A file as people save it reads as the clean one does, or says why it cannot."""

import gzip

import numpy as np
import pytest

from nearspace._jit import on_progress
from nearspace.io import read
from nearspace.io import text as io_text
from nearspace.tables import Table

HEADER = ["id", "km", "spent", "plan", "joined"]
ROWS = [
    ["007", "9.7", "1509.46", "plus", "2019-01-25"],
    ["008", "13.7", "", "family", "2021-04-04"],
    ["010", "0.5", "1358.5", "plus", "2019-03-15"],
    ["011", "2", "134.99", "basic", "2024-06-18"],
]
EXPECTED = {
    "id": ["007", "008", "010", "011"],
    "km": [9.7, 13.7, 0.5, 2.0],
    "spent": [1509.46, np.nan, 1358.5, 134.99],
    "plan": ["plus", "family", "plus", "basic"],
    "joined": np.array(["2019-01-25", "2021-04-04", "2019-03-15", "2024-06-18"], "datetime64[us]"),
}


def text(separator=",", end="\n", **columns):
    rows = [
        [
            columns[name][i] if name in columns else cell
            for name, cell in zip(HEADER, row, strict=True)
        ]
        for i, row in enumerate(ROWS)
    ]
    return "".join(separator.join(row) + end for row in [HEADER, *rows])


def below_header(line):
    header, rest = text().split("\n", 1)
    return f"{header}\n{line}\n{rest}"


SAVED = {
    "clean": text(),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "pipes": text("|"),
    "padded cells": text(" , "),
    "byte-order mark": "\ufeff" + text(),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "no final newline": text().rstrip(),
    "empty columns": text(";", ";;\n"),
    "empty rows": text(end="\n,,,,\n\n"),
    "title": "Customers, 2024\nMade by: sales; north\n\n" + text(";"),
    "separator line": "sep=;\n" + text(";"),
    "comment": "# exported\n" + text(),
    "units row": below_header(",[km],[EUR],,"),
    "totals": text() + "Total,25.9,3002.95,,\n",
    "remark below": text() + "\nSource: our books\n",
    "decimal commas": text(
        ";", km=["9,7", "13,7", "0,5", "2"], spent=["1.509,46", "", "1.358,5", "134,99"]
    ),
    "currency": text(spent=['"$1,509.46"', "n/a", '"$1,358.50"', "$134.99"]),
    "units in cells": text(km=["9.7 km", "13.7 km", "0.5km", "2 km"]),
    "day first": text(joined=["25.01.2019", "4.4.2021", "15.03.2019", "18.06.2024"]),
    "month first": text(joined=["1/25/19", "4/4/21", "3/15/19", "6/18/24"]),
    "month names": text(joined=["25 Jan 2019", '"April 4, 2021"', "15-Mar-19", "18 June 2024"]),
}


def assert_is_the_table(table):
    assert table.names == tuple(HEADER)
    for name, values in EXPECTED.items():
        np.testing.assert_array_equal(table[name], values)


@pytest.fixture
def read_text(tmp_path):
    def read_text(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / name, **options)

    return read_text


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(read_text, way):
    assert_is_the_table(read_text(SAVED[way]))


@pytest.mark.parametrize("way", ["clean", "padded cells", "title", "empty rows", "remark below"])
def test_labels_are_in_order_of_appearance(read_text, way):
    assert_is_the_table(table := read_text(SAVED[way]))
    assert table.column("plan").labels == ("plus", "family", "basic")


def test_gzip_and_other_encodings(read_text):
    assert_is_the_table(read_text(gzip.compress(text().encode()), "data.CSV.gz"))
    assert_is_the_table(read_text(text().encode("utf-16"), encoding="utf-16"))


@pytest.mark.parametrize("cell", ["plus\tmore", "a&nbsp;b", "a|b", '"two\nlines, ""quoted"""'])
def test_punctuation_in_one_cell_does_not_change_the_separator(read_text, cell):
    table = read_text(text(plan=[cell, "family", "plus", "basic"]))
    np.testing.assert_array_equal(table["km"], EXPECTED["km"])
    assert table["plan"][0] == cell.replace('""', "'").strip('"').replace("'", '"')


@pytest.mark.parametrize(
    "content",
    ["1.5,2\n3,4e0\n", "1,5;2\n3;4,0\n", "# x y\n1.5  2\n 3   4\n", "1.5\t2\n3\t4\n"],
)
def test_numbers_without_a_header_are_coordinates(read_text, content):
    np.testing.assert_array_equal(read_text(content), [[1.5, 2], [3, 4]])


def test_floats_come_back_to_the_last_bit(read_text):
    values = np.random.default_rng(0).normal(size=(500, 3)) * 1e-3
    content = "".join(",".join(map(repr, row)) + "\n" for row in values.tolist())
    np.testing.assert_array_equal(read_text(content), values)


def test_what_lies_beyond_the_first_rows_still_decides_a_column(read_text):
    table = read_text("code,x\n" + "12,1\n" * 400 + "007,2\n")
    assert table["code"][-1] == "007"
    assert read_text("id,x\n9007199254740993,1\n5,2\n")["id"][0] == "9007199254740993"


@pytest.mark.parametrize(
    ("cells", "option", "settled", "value"),
    [
        (
            ["01/02/2024", "03/04/2024"],
            "--dates",
            {"dates": "day-first"},
            np.datetime64("2024-02-01"),
        ),
        (["1,234", "2,500"], "--decimal", {"decimal": ","}, 1.234),
        (["1.5", "2.5", "3.5", "unknown"], "--missing", {"missing": "unknown"}, 1.5),
    ],
)
def test_an_ambiguous_column_names_the_option_that_settles_it(
    read_text, cells, option, settled, value
):
    content = "n;a\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))
    assert option in read_text(content).column("a").doubt
    assert read_text(content, **settled)["a"][0] == value


def test_mixed_units_are_not_compared(read_text):
    assert "another unit" in read_text("n,a\n1,5 km\n2,300 m\n").column("a").doubt


def test_a_header_over_words_is_announced_and_can_be_denied(read_text, caplog):
    content = "teh\tthe\nnan\tNA\n"
    assert "--no-header" in (read_text(content), caplog.text)[1]
    table = read_text(content, header=False)
    assert isinstance(table, Table)
    assert table["column1"].tolist() == ["teh", "nan"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 1 has 2 cells where the header has 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 1 has 3 cells"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3,4,5,6\n", "row 300 has 6 cells"),
        ('a,b\n1,"x\n2,y\n', "quote"),
        ("a,b\n1,caf\xe9\n".encode("cp1252"), "--encoding"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read_text, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read_text(content)


def test_one_column_with_decimal_commas_is_not_two(read_text):
    assert read_text("price\n1,5\n2,25\n3,5\n")["price"].tolist() == [1.5, 2.25, 3.5]
    assert read_text("1,5\n2,25\n", decimal=",").tolist() == [[1.5], [2.25]]
    assert read_text("1,5\n2,25\n").tolist() == [[1, 5], [2, 25]]


def test_semicolons_inside_the_cells_of_a_comma_file(read_text):
    assert read_text("x,y,tags\n" + "1,2,a;b\n3,4,c;d\n" * 3).names == ("x", "y", "tags")


def test_points_that_may_group_thousands_are_not_guessed(read_text):
    assert "--decimal" in read_text("n;a\n1;980\n2;1.250\n").column("a").doubt


@pytest.mark.parametrize("word", ["nan", "NA"])
def test_a_row_of_missing_values_keeps_its_place(read_text, word):
    values = read_text(f"1,2\n{word},{word}\n3,4\n")
    np.testing.assert_array_equal(values, [[1, 2], [np.nan, np.nan], [3, 4]])


@pytest.mark.parametrize("marks", [",.", ".,"])
def test_long_columns_read_as_their_first_rows_do(read_text, marks):
    values = (np.random.default_rng(0).normal(size=(400, 3)) * [1, 1e3, 1e7]).round(2)
    values[::7, 1] = np.nan
    rows = (";".join(f"{x:,.2f}".replace("nan", "N/A") for x in row) for row in values)
    content = "\n".join(rows).translate(str.maketrans(",.", marks))
    np.testing.assert_array_equal(read_text(content), values)


def test_a_late_cell_is_not_guessed_at(read_text):
    assert "--decimal" in read_text("n;a\n" + "1;980\n" * 300 + "2;1.250\n").column("a").doubt
    assert read_text("n,a\n" + "1,\n" * 300 + "2,None\n")["a"][-1] == "None"


def test_a_long_file_is_read_in_blocks_and_reports_its_progress(read_text, monkeypatch):
    monkeypatch.setattr(io_text, "_BLOCK", 500)
    values, seen = np.arange(600.0).reshape(-1, 3), []
    with on_progress(lambda *report: seen.append(report)):
        table = read_text("a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in values))
    np.testing.assert_array_equal(table, values)
    assert seen[-1] == ("Reading", 3, 3)


@pytest.mark.parametrize("late", ["007", " 007", "1_000"])
def test_a_late_cell_that_only_looks_like_a_number_stays_text(read_text, late):
    assert read_text("a,b\n" + "1.5,1\n" * 400 + f"{late},2\n")["a"][-1] == late.strip()
