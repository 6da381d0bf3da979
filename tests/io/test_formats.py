import datetime as dt
import io
import json
import struct
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

from nearspace.io import read
from nearspace.io.contents import ReadOptions
from nearspace.io.reading import FORMATS, read_contents

POINTS = np.array([[0.5, 1, 2], [3, 4.25, 5], [6, 7, -8]])
SUFFIXES = [x.suffixes.split()[0] for name, x in FORMATS.items() if x.suffixes]
SUFFIXES = sorted(set(SUFFIXES) - {"csv", "txt", "xyz"})


def lines(template):
    return "".join(template.format(*row) + "\n" for row in POINTS)


@pytest.fixture
def contents_of(tmp_path):
    def contents_of(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_contents(tmp_path / name, ReadOptions(**options))

    return contents_of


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


@pytest.mark.parametrize("suffix", [*SUFFIXES, "csv.gz"])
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


def test_a_small_csv_is_read_and_written_without_importing_pandas(tmp_path):
    (tmp_path / "p.csv").write_text("a,b\n1,x\nNA,=y\n")
    program = """if True:
        import sys, nearspace
        from nearspace.io.writing import write_rows
        write_rows([nearspace.read("p.csv").to_dict()], sys.stdout.buffer.write, "csv")
        assert "pandas" not in sys.modules"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert printed == b"a,b\n1.0,x\n,'=y\n"


def ply(format, vertices=3, faces=0):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    face = f"element face {faces}\nproperty list uchar int vertex_indices\n"
    return f"ply\nformat {format} 1.0\nelement vertex {vertices}\n{axes}{face}end_header\n"


FACES = struct.pack(">B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 0)
TRIANGLE = bytes(12) + POINTS.astype("<f4").tobytes() + bytes(2)
PCD = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 3\nHEIGHT 1\n"
PCD += "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 3\nDATA "
SAVED_POINTS = {
    "named.xyz": "id x y z\n" + lines("7 {} {} {}"),
    "reordered.xyz": "# z x y\n" + lines("{2} {0} {1}"),
    "molecule.xyz": "3\nenergy -76.4 at 300 K\n" + lines("O {} {} {}"),
    "counted.pts": "3\n" + lines("{} {} {} 255"),
    "table.dat": lines("{}  {}  {}"),
    "text.ply": ply("ascii", faces=1) + lines("{} {} {}") + "3 0 1 2\n",
    "quads.ply": ply("binary_big_endian", 3, 2).encode() + POINTS.astype(">f4").tobytes() + FACES,
    "mesh.obj": "# made by hand\nvn 0 0 1\n" + lines("v {} {} {} 1 0 0") + "vt 0 1\nf 1 2 3\n",
    "mesh.off": "OFF\n# a triangle\n3 1 0\n" + lines("{} {} {}") + "3 0 1 2\n",
    "joined.off": "OFF3 1 0\n" + lines("{} {} {}") + "3 0 1 2\n",
    "text.stl": "solid\n" + 2 * lines(" vertex {} {} {}") + "endsolid\n",
    "binary.stl": b"solid".ljust(80) + struct.pack("<I", 2) + 2 * TRIANGLE,
    "text.pcd": PCD + "ascii\n" + lines("{} {} {}"),
    "binary.pcd": f"{PCD}binary\n".encode() + POINTS.astype("<f4").tobytes(),
    "base.fvecs": b"".join(struct.pack("<i3f", 3, *row) for row in POINTS),
    "words.vec": "3 3\n" + lines("w{0} {0} {1} {2} "),
    "word2vec.txt": "3 3\n" + lines('" {} {} {}'),
    "glove.txt": lines("w{0} {0} {1} {2}"),
    "rows.json": json.dumps(POINTS.tolist(), indent=1),
    "wrapped.json": json.dumps({"model": "m", "vectors": POINTS.tolist()}),
    "rows.jsonl": lines("[{}, {}, {}]"),
}


@pytest.mark.parametrize("name", SAVED_POINTS)
def test_each_format_gives_the_points(contents_of, name):
    np.testing.assert_array_equal(contents_of(name, SAVED_POINTS[name]).data, POINTS)


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_las_is_scaled_and_must_be_whole(tmp_path, suffix):
    import laspy

    cloud = laspy.create()
    cloud.x, cloud.y, cloud.z = POINTS.T
    cloud.write(path := tmp_path / f"scan.{suffix}")
    np.testing.assert_allclose(read(path), POINTS)
    path.write_bytes(path.read_bytes()[:-34])
    with pytest.raises(ValueError, match=r"not a whole|declares 3 points"):
        read(path)


def saved(save, array):
    save(stream := io.BytesIO(), array)
    return stream.getvalue()


NPZ = saved(np.savez_compressed, np.arange(999.0))
BROKEN = {
    "short.ply": (ply("ascii", 5) + lines("{} {} {}"), "2 lines fewer"),
    "binary.ply": (ply("binary_little_endian", 5) + "\0" * 24, "declares 5 points, but has 2"),
    "short.off": ("OFF\n4 1 0\n" + lines("{} {} {}") + "3 0 1 2\n", "declares 5"),
    "short.stl": (SAVED_POINTS["binary.stl"][:-9], "not a whole STL"),
    "short.pcd": (SAVED_POINTS["binary.pcd"][:-12], "whole PCD|declares 3"),
    "short.fvecs": (SAVED_POINTS["base.fvecs"][:-4], "equally long"),
    "short.vec": ("4 3\n" + lines("w {} {} {}"), "declares 4 words, but has 3"),
    "uneven.vec": ("a 1 2\nb 1 2 3\n", r"row 1 \('b 1'\) is not a word and 2 numbers"),
    "frames.xyz": (2 * SAVED_POINTS["molecule.xyz"], "several molecules"),
    "strings.npy": (saved(np.save, [["a", "b"], ["c", "d"]]), r"shape \(2, 2\)"),
    "damaged.npz": (NPZ[:70] + bytes(40) + NPZ[110:], "not a whole .npy or .npz"),
    "uneven.txt": ("1 2 3\n4 5 6\n7 8\n9 1 2\n3 4 5\n", "row 2 has 2 cells"),
    "uneven.json": ("[[1, 2], [3]]", "row 1 has 1 value where row 0 has 2"),
    "cut.jsonl": ('{"a": 1}\n\n{"a": ', "line 3, column 7 is not valid JSON"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "areas.geojson": ('{"type": "Feature", "geometry": {"type": "Polygon"}}', "only points"),
    "prose.doc": ("Dear Ann,\nit is late.\n", "--format .* csv, text, lines"),
    "matrix.mtx": ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 0.5\n", "--format"),
    "model.h5": (b"\x89HDF\r\n\x1a\n", "--format .* parquet"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_file_that_cannot_be_read_whole_is_refused_with_the_cause(contents_of, name):
    with pytest.raises(ValueError, match=BROKEN[name][1]):
        contents_of(name, BROKEN[name][0])


@pytest.mark.parametrize(
    "items",
    [["Smith, John", "Doe, Jane", "Roe, Al"], ["Route 66", "Area 51"], ["12 Elm St", "3 Oak Rd"]],
)
def test_names_and_addresses_are_lines_and_no_table(contents_of, items):
    assert contents_of("list.txt", "\n".join(items)).data == items


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table", "list", "lines"])
def test_json_as_pandas_writes_it(contents_of, orient):
    import pandas as pd

    frame = pd.DataFrame({"id": ["007", "008"], "area": [1.234, None]})
    frame["opened"] = ["2024-02-01", "2023-04-03"]
    if orient == "list":
        content = json.dumps(frame.to_dict("list"))
    else:
        content = frame.to_json(orient=orient.replace("lines", "records"), lines=orient == "lines")
    assert_is_the_shops(contents_of("shops.json", content).data)
    assert_is_the_shops(contents_of("shops", content).data)


def test_nested_fields_vectors_and_geojson_points(contents_of):
    record = '{"at": {"city": "Ayr"}, "embedding": [1, 0.5]}'
    for name in ("one.jsonl", "one.json"):
        table = contents_of(name, record).data
        assert (table["at.city"].tolist(), table["embedding"].tolist()) == (["Ayr"], [[1, 0.5]])
    point = {"type": "Point", "coordinates": [-4.6, 55.5]}
    features = [{"type": "Feature", "properties": {"n": 1}, "geometry": x} for x in (point, None)]
    table = contents_of("towns.geojson", json.dumps({"features": features})).data
    assert table.names == ("n", "longitude", "latitude")
    np.testing.assert_array_equal(table, [[1, -4.6, 55.5], [1, np.nan, np.nan]])


def test_items_are_labelled_by_their_words_and_ids(contents_of):
    assert contents_of("g.txt", "the 0.1 2\n. . . 3 4\n", format="glove").labels == ["the", ". . ."]
    genes = contents_of("genes.fa", ">a first\nACGT\nac\n\n>b\nTT\n")
    assert (genes.data, genes.labels) == (["ACGTAC", "TT"], ["a", "b"])
    assert contents_of("b.bvecs", struct.pack("<i2B", 2, 7, 255)).data.tolist() == [[7, 255]]


@pytest.mark.parametrize(
    "content",
    ["CCO,ethanol\nCN,methylamine\n", "ethanol\tCCO\nmethylamine\tCN\n"]
    + [f"id{x}SMILES\nethanol{x}CCO\nmethylamine{x}CN\n" for x in ", "],
)
def test_smiles_with_commas_or_after_their_names(contents_of, content):
    found = contents_of("m.smi", content)
    assert (found.originals, found.labels) == (["CCO", "CN"], ["ethanol", "methylamine"])


def test_fps_has_the_bits_that_rdkit_wrote(contents_of):
    from rdkit import Chem, DataStructs
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    bits = GetMorganGenerator(2, fpSize=2048).GetFingerprint(Chem.MolFromSmiles("CCO"))
    found = contents_of("m.fps", f"#FPS1\n{DataStructs.BitVectToFPSText(bits)}\tethanol\n")
    assert np.flatnonzero(np.unpackbits(found.data.packed)).tolist() == list(bits.GetOnBits())
    assert found.labels == ["ethanol"]


@pytest.mark.parametrize("content", ["hash\n255\n257\n", "00ff\n0101\n", "0xFF\n0x101\n"])
def test_hashes_in_decimal_or_hexadecimal(contents_of, content):
    packed = contents_of("hashes.txt", content, format="bits").data.packed
    assert packed.view("<u8").ravel().tolist() == [255, 257]


def test_merged_cells_and_long_durations_in_a_spreadsheet(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    hours = [dt.timedelta(hours=count) for count in (1000, 2, 30)]
    for row in [[], ["Use"], ["site", "run"], *zip(["Ayr", None, "Ely"], hours, strict=True)]:
        book.active.append([None, *row])
    book.active.merge_cells("B2:C2")
    book.active.merge_cells("B4:B5")
    book.save(tmp_path / "use.xlsx")
    table = read(tmp_path / "use.xlsx")
    assert (table["site"].tolist(), table["run"].tolist()) == (["Ayr", "Ayr", "Ely"], hours)


def test_parquet_is_read_as_its_frame_is_wherever_it_lies(tmp_path):
    import pandas as pd

    frame = pd.DataFrame({"c0": pd.Categorical(["10", "900"]), "list": [[3, None], [1, 2]]})
    frame["took"] = pd.to_timedelta([1, 4000], unit="h")
    frame["id"] = [Decimal(10**17 + 1), Decimal(10**17 + 2)]
    (tmp_path / "c0=zzz").mkdir()
    frame.to_parquet(tmp_path / "c0=zzz" / "t.parquet")
    table = read(tmp_path / "c0=zzz" / "t.parquet")
    assert table["c0"].tolist() == ["10", "900"]
    np.testing.assert_array_equal(table["list"], [[3, np.nan], [1, 2]])
    np.testing.assert_array_equal(table["took"], frame["took"])
    assert table["id"].tolist() == [str(10**17 + 1), str(10**17 + 2)]
