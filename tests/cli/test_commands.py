import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nearspace import datasets
from nearspace.cli import main

PEOPLE = """id,name,city
1,Maria Lindqvist,Malmo
2,Omar Haddad,Malmo
3,Maria Lindquist,Malmo
4,Omar Haddad,Malmo
5,Wei Chen,Lund
"""


def test_dupes_tells_exact_from_near_and_reads_names_as_text(run):
    found = run("dupes people.csv --radius 0.9", people_csv=PEOPLE)
    assert found.column("group") == ["1", "1", "2", "2"]
    assert found.column("id") == ["1", "3", "2", "4"]
    assert found.column("kind") == ["kept", "near", "kept", "exact"]


def test_dupes_lists_the_rows_to_keep_with_their_columns(run):
    found = run("dupes people.csv -r 0 --unique --with-columns", people_csv=PEOPLE)
    assert found.column("name") == ["Maria Lindqvist", "Omar Haddad", "Maria Lindquist", "Wei Chen"]
    assert found.column("copies", int) == [1, 2, 1, 1]


def test_no_duplicates_give_only_the_header(run):
    found = run("dupes p.csv", p_csv="0,0\n5,1\n9,9\n")
    assert (found.rows, found.out.split(",")[0]) == ([], "group")


def test_sample_by_count_with_assignments(run):
    found = run("sample p.csv -n 3 --assignments cells.csv", p_csv="0\n1\n4\n10\n")
    assert found.column("row", int) == [0, 3, 2]
    assert found.column("radius") == ["", "10.0", "4.0"]
    assert found.column("members", int) == [2, 1, 1]
    cells = csv.DictReader(Path("cells.csv").read_text().splitlines())
    assert [row["pick"] for row in cells] == ["0", "0", "2", "3"]


def test_sample_by_radius_from_a_start(run):
    found = run("sample p.csv -r 4 --start 3 --json", p_csv="0\n1\n4\n10\n")
    assert [row["row"] for row in json.loads(found.out)] == [3, 0]


@pytest.fixture
def dimension(tmp_path, monkeypatch, capsys):
    """Runs the command, compiled, on an array."""
    monkeypatch.chdir(tmp_path)

    def dimension(points, options):
        np.save("points.npy", points)
        assert main(["dimension", "points.npy", *options.split()]) == 0
        return capsys.readouterr().out

    return dimension


def test_dimension_as_csv_and_as_a_picture(dimension):
    out = dimension(datasets.sierpinski(3000).points, "-q 2 --plot curve.png")
    [row] = csv.DictReader(out.splitlines())
    assert float(row["value"]) == pytest.approx(1.585, abs=0.08)
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


def test_dimension_from_a_sample_or_from_all(dimension):
    points = datasets.cube(1000).points
    some, every = (json.loads(dimension(points, f"--sample {n} --json")) for n in (200, "all"))
    assert "200 of the 1,000" in " ".join(some["notes"])
    assert "sample of" not in " ".join(every["notes"])


def test_dimension_of_a_series(dimension):
    found = json.loads(dimension(datasets.henon(3000).points[:, 0], "--embed 2 --lag 1 --json"))
    assert found["value"] == pytest.approx(1.21, abs=0.1)


def test_a_sweep_has_a_row_for_its_answer_and_for_each_embedding(dimension):
    out = dimension(datasets.henon(1000).points[:, 0], "--series --max-embed 2")
    assert [row["embedding"] for row in csv.DictReader(out.splitlines())] == ["", "1", "2"]


def test_too_few_points_give_no_number(run):
    assert json.loads(run("dimension p.csv --json", p_csv="0,0\n1,1\n").out)["value"] is None


def test_whole_numbers_are_written_back_whole(run):
    found = run("sample t.csv -n 3 --with-columns", t_csv="visits,km\n3,1.5\n,2\n12,9\n")
    assert sorted(found.column("visits")) == ["", "12", "3"]


@pytest.mark.parametrize(("file", "radius"), [("p.npy", "0.2"), ("w.txt", "1"), ("t.csv", "0.5")])
def test_after_compile_the_commands_compile_nothing(tmp_path, file, radius):
    random = np.random.default_rng(0)
    np.save(tmp_path / "p.npy", random.random((40, 3)))
    words = list(map("".join, random.choice([*"etaoinshrdlu"], (20_000, 8))))
    rows = (f"{word},{random.random():.3f}\n" for word in words[:200])
    (tmp_path / "t.csv").write_text("name,price\n" + "".join(rows))
    (tmp_path / "w.txt").write_text("\n".join(words))

    def notes(*arguments, chunk_seconds=10):
        # Chunks of work grow with the machine's speed, and their size can choose a kernel.
        speed = f"import nearspace._jit.threads as t; t._CHUNK_SECONDS = {chunk_seconds}"
        program = f"{speed}; import runpy; runpy.run_module('nearspace', run_name='__main__')"
        command = [sys.executable, "-c", program, *arguments]
        cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        return subprocess.run(
            command, cwd=tmp_path, env=cache, capture_output=True, check=True
        ).stderr

    assert b"compiling" in notes("compile", file, chunk_seconds=0)
    for command, *options in (
        ("search", "--radius", radius),
        ("dupes", "--radius", radius),
        ("dupes",),
        ("sample", "-n", "20"),
        ("dimension",),
        ("profile",),
    ):
        assert b"compiling" not in notes(command, file, *options)
    assert file != "t.csv" or b"compiling" not in notes("match", file, file)
    if file == "t.csv":
        rows = (f"{x},{y},{int(99 * z)}\n" for x, y, z in random.random((30_000, 3)))
        (tmp_path / "shops.csv").write_text("x,y,shop\n" + "".join(rows))
        notes("index", "build", "shops.csv", "--tag", "shop")
        notes("compile", "shops.nsi", chunk_seconds=0)
        for option in ("--same", "--different"):
            assert b"compiling" not in notes("search", "shops.nsi", option, "shop")


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_a_file_is_written_though_the_standard_streams_are_closed(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3,5\n9,9\n")
    script = '"$0" -m nearspace search t.csv -k 1 -o out.csv <&- >&- 2>&-'
    subprocess.run(["sh", "-c", script, sys.executable], cwd=tmp_path, check=True)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 4


def test_a_radius_may_be_negative_under_the_inner_product(run):
    command = "search p.csv --metric inner_product --scale none --radius -7"
    found = run(command, p_csv="x,y\n1,0\n2,2\n3,1\n")
    assert found.column("neighbor") == ["", "2", "1"]
