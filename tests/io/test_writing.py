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
