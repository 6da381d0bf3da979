import json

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
