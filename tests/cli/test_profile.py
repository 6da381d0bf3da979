import csv
import json
import shlex

import numpy as np
import pytest

from nearspace.cli import main


@pytest.fixture
def profile(tmp_path, monkeypatch, capsys):
    """Runs the command on a table of 300 people, of whom the last earns far too much."""
    monkeypatch.chdir(tmp_path)
    ages, pays = np.random.default_rng(0).uniform([20, 2e4], [70, 9e4], (300, 2)).T
    pays[-1] = 4e5
    lines = [f"<b>p{row},{ages[row]:.2f},{pays[row]:.1f}" for row in range(300)]
    (tmp_path / "people.csv").write_text("\n".join(["id,age,pay", *lines]))
    return lambda options="": (main(f"profile people.csv {options}".split()), *capsys.readouterr())


def test_a_table_is_scaled_unless_told_otherwise(profile):
    status, out, err = profile()
    assert (status, "scaled by standard deviation" in err) == (0, True)
    assert out.startswith("people.csv: 300 rows x 2 columns")
    assert "+ Nearest neighbors mean something here" in out
    assert "! pay decides >99.99% of the distance" in profile("--scale none")[1]


def test_json_says_how_much_was_sampled_and_names_the_rows(profile, tmp_path):
    facts = json.loads(profile("--json --sample 200 -o out.json")[1])
    assert facts == json.loads((tmp_path / "out.json").read_text())
    assert (facts["rows"], facts["sampled"]) == (300, 200)
    assert facts["outliers"]["flagged"] == [299]
    assert facts["labels"]["299"] == "<b>p299"


def test_it_writes_a_page(profile, tmp_path):
    assert profile("-o report.html")[0] == 0
    assert "299 · &lt;b&gt;p299" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("output", ["people.csv", "report.pdf", "missing/report.html"])
def test_a_bad_destination_is_refused_and_nothing_is_lost(profile, tmp_path, output):
    before = (tmp_path / "people.csv").read_bytes()
    status, out, err = profile(f"-o {output}")
    assert (status, out, err.startswith("error: ")) == (1, "", True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_advice_is_a_command_that_keeps_the_options_and_runs(profile):
    verdicts = json.loads(profile("--json --scale none --id id")[1])["verdicts"]
    commands = [verdict["command"] for verdict in verdicts]
    assert "nearspace profile people.csv --id id --scale standard" in commands
    assert [main(shlex.split(command)[1:]) for command in commands] == [0] * len(commands)


def test_the_advice_for_many_columns_of_noise_is_short_and_leaves_them_out(tmp_path, capsys):
    random = np.random.default_rng(0)
    rows = random.normal(size=(500, 2)) @ random.normal(size=(2, 10))
    np.save(file := tmp_path / "rows.npy", np.c_[rows, 2 * random.normal(size=(500, 30))])
    main(["profile", str(file), "--json"])
    command = json.loads(capsys.readouterr().out)["verdicts"][0]["command"]
    assert command.endswith("--ignore column11..column40")
    main([*shlex.split(command)[1:], "--json"])
    assert json.loads(capsys.readouterr().out)["columns"] == 10


def test_a_target_is_checked_for_leaks_and_left_out_of_the_distance(profile):
    plain, checked = (json.loads(profile(f"--json {more}")[1]) for more in ("", "--target age"))
    assert (plain["leaks"], checked["leaks"]) == (None, {})
    assert list(checked["weights"]["shares"]) == ["pay"]
    (healthy,) = json.loads(profile("--json --target pay")[1])["verdicts"]
    assert healthy["command"] == "nearspace search people.csv --ignore pay -k 10"


def test_rows_keep_their_numbers_in_the_file_and_copies_are_those_of_dupes(profile, tmp_path):
    lines = (tmp_path / "people.csv").read_text().split("\n")
    lines[1:4] = ["<b>p0,,", "<b>p1,30,31000.1", "<b>p2,30,31000.10"]
    lines[6] = "<b>p5," + lines[5].split(",", 1)[1]
    (tmp_path / "people.csv").write_text("\n".join(lines))
    facts = json.loads(profile("--json --scores scores.csv")[1])
    assert (facts["rows"], facts["sampled"]) == (299, 299)
    assert facts["outliers"]["flagged"] == [299]
    assert (facts["duplicates"]["exact"], facts["duplicates"]["indistinct"]) == (1, 1)
    assert facts["duplicates"]["largest"] == [{"row": 4, "times": 2}]
    scores = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [row["row"] for row in scores] == [str(row) for row in range(1, 300)]
    last = scores[-1]
    assert (last["id"], last["outlier"], last["column"]) == ("<b>p299", "true", "pay")
