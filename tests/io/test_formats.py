import datetime as dt
import subprocess
import sys

import numpy as np
import pytest

from nearspace.io import read

POINTS = np.array([[0.5, 1, 2], [3, 4.25, 5], [6, 7, -8]])


def test_a_word_list_stays_words(tmp_path):
    (tmp_path / "words.txt").write_bytes(b"nan\r\nnull\r\n\r\n007\r\nyes, please\r\n")
    assert read(tmp_path / "words.txt") == ["nan", "null", "007", "yes, please"]


def test_a_text_file_of_numbers_is_an_array(tmp_path):
    np.savetxt(tmp_path / "points.txt", POINTS)
    np.testing.assert_array_equal(read(tmp_path / "points.txt"), POINTS)


def test_numpy_files(tmp_path):
    np.save(tmp_path / "one.npy", POINTS)
    np.savez(tmp_path / "two.npz", a=POINTS, b=-POINTS)
    np.testing.assert_array_equal(read(tmp_path / "one.npy"), POINTS)
    np.testing.assert_array_equal(read(tmp_path / "two.npz", part="b"), -POINTS)
    with pytest.raises(ValueError, match="choose one of a, b with --part"):
        read(tmp_path / "two.npz")


@pytest.mark.parametrize("name", ["one.npy", "one.npz"])
def test_pickled_objects_are_not_loaded(tmp_path, name):
    (np.save if name == "one.npy" else np.savez)(tmp_path / name, np.array([{}, None]))
    with pytest.raises(ValueError, match="plain values"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    "template", ["{} {} {} 0 0 1\n", "{},{},{}\n", "{}\t{}\t{}\n", "C  {}  {}  {}\n"]
)
def test_xyz_takes_the_three_coordinates(tmp_path, template):
    (tmp_path / "cloud.xyz").write_text("".join(template.format(*row) for row in POINTS))
    np.testing.assert_array_equal(read(tmp_path / "cloud.xyz"), POINTS)


def test_ply_keeps_repeated_vertices_in_order(tmp_path):
    vertices = POINTS[[2, 0, 0, 1]]
    properties = "".join(f"property double {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex 4\n{properties}end_header\n"
    (tmp_path / "cloud.ply").write_bytes(header.encode() + vertices.astype("<f8").tobytes())
    np.testing.assert_array_equal(read(tmp_path / "cloud.ply"), vertices)


def assert_is_the_shops(table):
    assert table["id"].tolist() == ["007", "008"]
    np.testing.assert_array_equal(table["area"], [1.234, np.nan])
    assert table["opened"].tolist() == [dt.datetime(2024, 2, 1), dt.datetime(2023, 4, 3)]


def test_a_spreadsheet_with_a_title_and_a_margin(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in [
        ["Shops"],
        [],
        [None, "id", "area", "opened"],
        [None, "007", 1.234, dt.date(2024, 2, 1)],
        [None, "008", "#N/A", dt.date(2023, 4, 3)],
    ]:
        book.active.append(row)
    book.save(tmp_path / "shops.xlsx")
    assert_is_the_shops(read(tmp_path / "shops.xlsx"))


def test_parquet_with_pattern_characters_in_its_name(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    opened = [dt.date(2024, 2, 1), dt.date(2023, 4, 3)]
    columns = {"id": ["007", "008"], "area": [1.234, None], "opened": opened}
    pq.write_table(pa.table(columns), tmp_path / "shops[1].parquet")
    pq.write_table(pa.table({"other": [1]}), tmp_path / "shops1.parquet")
    assert_is_the_shops(read(tmp_path / "shops[1].parquet"))


@pytest.mark.parametrize("suffix", ["npy", "npz", "xlsx", "parquet", "ply", "csv.gz", "json"])
@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, suffix, content):
    (tmp_path / f"data.{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=f"data.{suffix}: "):
        read(tmp_path / f"data.{suffix}")


def test_a_sheet_of_notes_beside_the_table_is_passed_over(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for name in ("first", "second"):
        sheet = book.create_sheet(name)
        for row in POINTS.tolist():
            sheet.append(row)
        book.save(tmp_path / f"{name}.xlsx")
    np.testing.assert_array_equal(read(tmp_path / "first.xlsx"), POINTS)
    with pytest.raises(ValueError, match="choose one of first, second"):
        read(tmp_path / "second.xlsx")


@pytest.mark.parametrize(
    ("name", "content"),
    [("m.smi", "smiles name\nCCO a\n\nc1ccccc1 b\n"), ("m.csv", "id,SMILES\n1,CCO\n2,c1ccccc1\n")],
)
def test_smiles_become_rdkits_fingerprints(tmp_path, name, content):
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    (tmp_path / name).write_text(content)
    molecules = map(Chem.MolFromSmiles, ["CCO", "c1ccccc1"])
    flags = list(map(GetMorganGenerator(2, fpSize=2048).GetFingerprintAsNumPy, molecules))
    np.testing.assert_array_equal(
        read(tmp_path / name, "smiles").packed, np.packbits(flags, axis=1)
    )


def test_a_bad_molecule_is_named_by_line(tmp_path):
    (tmp_path / "m.smi").write_text("CCO\n\nC1CC\n")
    with pytest.raises(ValueError, match="line 3: 'C1CC' is not a valid molecule"):
        read(tmp_path / "m.smi")


def test_packed_bits(tmp_path):
    packed = np.uint8([[255, 3], [0, 7]])
    np.savez(tmp_path / "named.npz", bits=packed)
    np.save(tmp_path / "bytes.npy", packed)
    np.testing.assert_array_equal(read(tmp_path / "named.npz").packed, packed)
    np.testing.assert_array_equal(read(tmp_path / "bytes.npy", "bits").packed, packed)
    assert isinstance(read(tmp_path / "bytes.npy"), np.ndarray)


def test_reading_works_in_a_notebook_without_ipywidgets(tmp_path):
    (tmp_path / "p.csv").write_text("a,b\n1,2\n")
    notebook = """if True:
        import sys, types
        shell = types.SimpleNamespace(config={"IPKernelApp": {}})
        sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
        sys.modules["ipywidgets"] = None
        import nearspace
        print(nearspace.read("p.csv")["b"])"""
    assert subprocess.check_output([sys.executable, "-c", notebook], cwd=tmp_path) == b"[2.]\n"
