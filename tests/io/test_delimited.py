"""A file as people save it reads as the clean one does, or says why it cannot."""

import csv
import gzip
import io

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


def test_a_long_file_is_read_in_blocks_and_reports_its_progress(read_text):
    values, seen = np.arange(600_000.0).reshape(-1, 3), []  # 5 MB
    with on_progress(lambda *report: seen.append(report)):
        table = read_text("a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in values.tolist()))
    np.testing.assert_array_equal(table, values)
    assert seen[-1] == ("Reading", 3, 3)


@pytest.mark.parametrize("late", ["007", " 007", "1_000"])
def test_a_late_cell_that_only_looks_like_a_number_stays_text(read_text, late):
    assert read_text("a,b\n" + "1.5,1\n" * 400 + f"{late},2\n")["a"][-1] == late.strip()


def rows_of(table):
    return [list(table.names), *map(list, zip(*table.to_dict().values(), strict=True))]


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        (
            "quotes.tsv",
            'title\tn\n"Weird Al\t1\nplain\t2\nvinyl 12"\t3\n"Help" me\t4\n',
            [["title", "n"], ['"Weird Al', 1], ["plain", 2], ['vinyl 12"', 3], ['"Help" me', 4]],
        ),
        ("lines.tsv", 'a\tn\n"x\ny ""z"""\t1\nw\t2\n', [["a", "n"], ['x\ny "z"', 1], ["w", 2]]),
        (
            "padded.csv",
            'a, n\n "x, y" , 1\n5" nail, 2\n',
            [["a", "n"], ["x, y", 1], ['5" nail', 2]],
        ),
        (
            "commas.tsv",
            "id\tat\nn0\t0 Main St, Ayr, IL\nn1\t1 Main St, Ayr, IL\n",
            [["id", "at"], ["n0", "0 Main St, Ayr, IL"], ["n1", "1 Main St, Ayr, IL"]],
        ),
        (
            "bars.csv",
            "film,genres\nF0,Drama|Comedy|War\nF1,Drama|Comedy|War\n",
            [["film", "genres"], ["F0", "Drama|Comedy|War"], ["F1", "Drama|Comedy|War"]],
        ),
        ("one.csv", "genres\nWar|Crime\nWar|Drama\n", [["genres"], ["War|Crime"], ["War|Drama"]]),
        ("pandas.csv", ",kg\n3,70\n9,80\n", [["Unnamed: 0", "kg"], [3, 70], [9, 80]]),
        ("words.csv", ",a\n1,x\n2,y\n3,x\n", [["Unnamed: 0", "a"], [1, "x"], [2, "y"], [3, "x"]]),
        (
            "r.tsv",
            "kg\tcm\nAl\t7\t1\nBo\t8\t2\n",
            [["Unnamed: 0", "kg", "cm"], ["Al", 7, 1], ["Bo", 8, 2]],
        ),
        (
            "r.dat",
            '"a" "b"\n"A l" 7 1\n"Bo" 8 2\n',
            [["Unnamed: 0", "a", "b"], ["A l", 7, 1], ["Bo", 8, 2]],
        ),
        (
            "mixed.dat",
            "a  b\tc\n1\t\t2 3\n4\t5\t6\n7\t\t\t8 9\n",
            [list("abc"), [1, 2, 3], [4, 5, 6], [7, 8, 9]],
        ),
        (
            "table.txt",
            "name,city\nAnn,Ayr\nBo,Ely\n",
            [["name", "city"], ["Ann", "Ayr"], ["Bo", "Ely"]],
        ),
        (
            "colors.csv",
            "hex;n\n#ff0000;1\n#00ff00;2\n",
            [["hex", "n"], ["#ff0000", 1], ["#00ff00", 2]],
        ),
        (
            "serials.csv",
            "CCO,W-0039\nCCN,W-0051\n",
            [["column1", "column2"], ["CCO", "W-0039"], ["CCN", "W-0051"]],
        ),
    ],
)
def test_the_name_and_the_header_show_how_to_split(read_text, name, content, rows):
    assert rows_of(read_text(content, name)) == rows


@pytest.mark.parametrize(
    "above",
    [
        "Customers,north,by Ann,draft,\n",
        "Made by,Ann,on,2024-01-01,\nChecked by,Bo,on,2024-01-02,\n",
        "Made by,Ann,for,sales,north\n\n",
        ",Distance,Money,Contract,\n",
        "# a remark, with commas\n" * 300,
    ],
)
def test_notes_above_the_header_may_fill_most_cells(read_text, above):
    assert_is_the_table(read_text(above + text()))


def test_a_first_row_with_a_stray_word_is_not_the_header(read_text):
    table = read_text("name,age\nAl,unknown\nBo,3\nCy,4\nDi,5\n", missing="unknown")
    assert table["name"].tolist() == ["Al", "Bo", "Cy", "Di"]
    assert len(read_text("name,a,b\nAl,unknown,unknown\nBo,3,1\nCy,4,2\n")) == 3
    assert len(read_text("rooms,area\n5+,\n3,70\n2,40\n")) == 3


def test_a_last_row_that_was_cut_short_is_no_remark(read_text):
    with pytest.raises(ValueError, match="row 2 has 1 cell"):
        read_text("a,b\n1,2\n3,4\n5")


@pytest.mark.parametrize("separator", [",", "\t", ";"])
def test_any_cells_that_pythons_writer_quotes_come_back(read_text, separator):
    """There are 13 MB, and most lines end inside a quoted cell, so some block does."""
    random = np.random.default_rng(0)
    words = ["x" + "".join(random.choice(list('ab ,;|"\né'), 60)) + "y" for _ in range(1800)]
    rows = [["n", "a", "b"], *([i, words[i % 1800], words[i % 1799]] for i in range(90_000))]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows(rows)
    assert rows_of(read_text(content.getvalue())) == rows


@pytest.mark.parametrize("lines", [3, 60, 500])
@pytest.mark.parametrize(("separator", "name"), [("\t", "a.tsv"), (";", "a.csv"), (",", "a.csv")])
def test_texts_of_many_lines_stay_in_their_rows(read_text, separator, name, lines):
    text = "\n".join(f"Good, then bad {line}" for line in range(lines))
    rows = [["tags", "review"], *([f"new,top{row}", f"{row}. {text}"] for row in range(30))]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows(rows)
    assert rows_of(read_text(content.getvalue(), name)) == rows


@pytest.mark.parametrize("lines", [2, 60])
@pytest.mark.parametrize("words", ["Good then bad", "Good, then bad", "Good; then\tbad"])
@pytest.mark.parametrize(("separator", "name"), [("\t", "a.tsv"), (",", "a.csv")])
def test_so_do_those_of_a_lone_column(read_text, separator, name, words, lines):
    text = "\n".join(f"{words} {line}" for line in range(lines))
    rows = [["review"], *([f"{row}. {text}" if row % 3 else f"Fine {row}"] for row in range(30))]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows(rows)
    assert rows_of(read_text(content.getvalue(), name)) == rows


@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
def test_a_line_past_the_limit_is_refused_even_if_it_is_the_last(read_text, name):
    with pytest.raises(ValueError, match="line 1,001 is longer than the limit of 10,000,000"):
        read_text("a,b\n" + "1,x\n" * 999 + "2," + "x" * io_text.LONGEST_LINE, name)


def test_thousands_of_columns_are_read_up_to_the_limit(read_text):
    values = np.random.default_rng(0).integers(0, 99, (5, 3000))
    content = "".join(",".join(map(str, row)) + "\n" for row in values)
    np.testing.assert_array_equal(read_text(content), values)
    with pytest.raises(ValueError, match="100,001 columns, over the limit of 100,000"):
        read_text(("1," * 100_000 + "1\n") * 2)


def test_one_column_is_not_split_at_its_spaces_and_punctuation(read_text):
    assert read_text("people\n1 234\n2 500\n")["people"].tolist() == [1234, 2500]
    names = ["Smith, Jo", "Doe, Al"]
    assert read_text("name\n" + "\n".join(names))["name"].tolist() == names
    days = read_text("first day\n31 Jan 2024\n1 Feb 2024\n")["first day"]
    assert days[1] == np.datetime64("2024-02-01")


def test_a_header_may_call_one_column_by_its_year(tmp_path):
    rows = "".join(f"land {letter},GDP,{ord(letter) * 1000}\n" for letter in "abcdefgh")
    (tmp_path / "t.csv").write_text(f"Updated,7/8/16,\n,,\nCountry,Indicator,2015\n{rows}")
    assert read(tmp_path / "t.csv").names == ("Country", "Indicator", "2015")
