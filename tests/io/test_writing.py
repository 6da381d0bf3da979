import csv
import io
import json

import numpy as np
import pytest

from nearspace.files import replacing
from nearspace.io.writing import check_destination, write_rows

NAMES = ["=1+1", "-5", "@home", 'a "b",\nc', "007", "- x"]


def written(format):
    batches = [
        {"name": np.array(NAMES, dtype=object), "value": np.arange(6) / -3},
        {"name": np.ma.array(["x"], object, mask=True), "value": np.ma.array([1.0], mask=True)},
    ]
    stream = io.BytesIO()
    return write_rows(batches, stream.write, format), stream.getvalue()


def test_csv_escapes_only_text_that_would_run():
    counts, content = written("csv")
    header, *rows = csv.reader(io.StringIO(content.decode()))
    assert header == ["name", "value"]
    assert [row[0] for row in rows] == ["'=1+1", "-5", "'@home", NAMES[3], "007", "'- x", ""]
    assert [float(row[1]) for row in rows[:6]] == (np.arange(6) / -3).tolist()
    assert (counts.rows, counts.escaped) == (7, 3)


def test_json_and_parquet_are_verbatim():
    import pyarrow.parquet as pq

    expected = [{"name": name, "value": i / -3} for i, name in enumerate(NAMES)]
    expected.append({"name": None, "value": None})
    assert json.loads(written("json")[1]) == expected
    assert pq.read_table(io.BytesIO(written("parquet")[1])).to_pylist() == expected


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_input_is_recognized_under_another_name(tmp_path):
    (tmp_path / "in.csv").write_text("a")
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(ValueError, match="will not write over the input"):
        check_destination(tmp_path / "link.csv", [tmp_path / "in.csv"])


@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl"])
def test_any_text_and_float_comes_back_from_a_long_batch(format):
    random = np.random.default_rng(0)
    words = ["a" + "".join(row) for row in random.choice(list('b ,\t"\\\n\r\0é字'), (50, 3))]
    texts = random.choice(np.array([*words, None], object), 40_000)
    floats = (random.normal(size=40_000) * 10.0 ** random.integers(-9, 25, 40_000)).round(7)
    stream = io.BytesIO()
    write_rows([{"t": texts[:0], "x": floats[:0]}, {"t": texts, "x": floats}], stream.write, format)
    lines = io.StringIO(stream.getvalue().decode(), newline="")
    if format == "jsonl":
        rows = list(map(json.loads, lines))
    else:
        rows = list(csv.DictReader(lines, delimiter="," if format == "csv" else "\t"))
    assert [row["t"] or None for row in rows] == texts.tolist()
    assert [float(row["x"]) for row in rows] == floats.tolist()


def test_only_what_is_plainly_a_number_goes_without_a_guard():
    numbers = ["-5", "+44 20 7946 0900", "-1,234.50", "-3%", "-$5", "-1e-3", "-"]
    formulas = ["-1+1", "+1-555-0100", "-A1", " =1", "\u3000＝1", "\t5", "-5\n=1"]
    stream = io.BytesIO()
    write_rows([{"=": np.array(numbers + formulas, object)}], stream.write, "csv")
    cells = [cell for [cell] in csv.reader(io.StringIO(stream.getvalue().decode()))]
    assert cells == ["'=", *numbers, *("'" + cell for cell in formulas)]
