"""The cells that are written back are the user's own, and bad items keep their row numbers."""

import csv
import datetime as dt
import io
import json
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearspace.io import read
from nearspace.io.contents import ReadOptions
from nearspace.io.reading import read_contents
from nearspace.io.writing import write_rows

KEEP = ReadOptions(keep_written=True)
CELLS = [
    ["phone", "price", "code", "share", "seen"],
    ["+442079460900", "1.10", "2E1", "12%", "2024-01-01T02:00:00+05:30"],
    ["+442079460901", "-5", "3E1", "-3%", ""],
    ["+442079460902", "2.50", "4E1", "1%", "2024-01-03T02:00:00+01:00"],
]


def rewritten(contents, rows, format):
    stream = io.BytesIO()
    write_rows([contents.written(np.array([row])) for row in rows], stream.write, format)
    return stream.getvalue()


@pytest.mark.parametrize("name", ["calls.csv", "-"])
def test_text_comes_back_as_it_was_written(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    content = "Calls\n\n" + "".join(",".join(row) + ",\n\n" for row in CELLS)
    Path("calls.csv").write_text(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    lines = rewritten(read_contents(Path(name), KEEP), [2, 0, 1], "csv").decode().splitlines()
    assert list(csv.reader(lines)) == [CELLS[i] for i in (0, 3, 1, 2)]


def test_a_matrix_has_its_cells_by_position(tmp_path):
    (tmp_path / "m.csv").write_text(",1.10,2\n,3,4e0\n")
    assert rewritten(read_contents(tmp_path / "m.csv", KEEP), [1], "csv") == (
        b"column1,column2\n3,4e0\n"
    )
    np.save(tmp_path / "m.npy", np.array([[2**60 + 1, 2]]))
    assert read_contents(tmp_path / "m.npy", KEEP).written(np.array([0]))["column1"] == 2**60 + 1
    assert read_contents(tmp_path / "m.csv", ReadOptions()).written is None


def test_parquet_values_come_back_unrounded(tmp_path):
    columns = {
        "id": [2**62 + 1, None],
        "sum": [None, Decimal("100000000000000001.10")],
        "day": [dt.date(2024, 1, 2), None],
        "vector": [[0.1, 2.0], [3.0, 4.0]],
        "size": pa.array([0.1, 1e20], pa.float32()),
        "sure": [True, None],
        "name": ["a,b", "007"],
    }
    pq.write_table(table := pa.table(columns), tmp_path / "t.parquet")
    contents = read_contents(tmp_path / "t.parquet", KEEP)
    again = pq.read_table(io.BytesIO(rewritten(contents, [0, 1], "parquet")))
    assert again.to_pylist() == table.to_pylist()
    assert rewritten(contents, [0, 1], "csv").decode().splitlines()[1:] == [
        '4611686018427387905,,2024-01-02,"[0.1, 2.0]",0.1,true,"a,b"',
        ',100000000000000001.10,,"[3.0, 4.0]",1e+20,,007',
    ]


def test_json_and_excel_values_keep_their_types(tmp_path):
    import openpyxl

    rows = [{"n": 7, "mixed": "x", "x": 1.5}, {"n": 8, "mixed": 3, "x": None}]
    (tmp_path / "t.json").write_text(json.dumps(rows))
    book = openpyxl.Workbook()
    for row in [rows[0].keys(), *(row.values() for row in rows)]:
        book.active.append(list(row))
    book.save(tmp_path / "t.xlsx")
    for name in ("t.json", "t.xlsx"):
        contents = read_contents(tmp_path / name, KEEP)
        assert json.loads(rewritten(contents, [0, 1], "json")) == rows
        assert rewritten(contents, [0, 1], "csv") == b"n,mixed,x\n7,x,1.5\n8,3,\n"
        again = pq.read_table(io.BytesIO(rewritten(contents, [1, 0], "parquet")))
        assert again.to_pydict() == {"n": [8, 7], "mixed": ["3", "x"], "x": [None, 1.5]}


def test_bad_molecules_keep_their_places_and_mirror_images_differ(tmp_path):
    from rdkit import Chem

    smiles = ["C[C@H](N)C(=O)O", "C1CC", "C[C@@H](N)C(=O)O"]
    (tmp_path / "m.smi").write_text("\n".join(smiles))
    first, last = (Chem.MolToMolBlock(Chem.MolFromSmiles(text)) for text in smiles[::2])
    (tmp_path / "m.sdf").write_text(f"{first}> <pKa>\n2.30\n\n$$$$\nbad\n$$$$\n{last}$$$$\n")
    for name, line in [("m.smi", 2), ("m.sdf", first.count("\n") + 5)]:
        contents = read_contents(tmp_path / name, KEEP)
        assert list(contents.invalid) == [1]
        np.testing.assert_array_equal(contents.data.packed[0], contents.data.packed[2])
        assert contents.originals[::2] == smiles[::2]
        with pytest.raises(ValueError, match=f"line {line}: .* not a valid molecule"):
            read(tmp_path / name)
    assert contents.written(np.array([0, 2]))["pKa"].tolist() == ["2.30", None]
