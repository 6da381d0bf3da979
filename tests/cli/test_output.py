"""Errors are one line, nothing is lost, and users' text stays text."""

import contextlib
import functools
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nearspace.cli import output

POINTS = "0,0\n3,4\n"
HOSTILE = "=1+1\n\x1b[31m[bold]red\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search absent.csv", "absent.csv: No such file"),
        ("search p.csv -k 5", "k is 5"),
        ("search p.csv -k 0", "'-k'"),
        ("search p.csv -r -1", "radius must be at least 0"),
        ("search p.csv --closest 1 -k 1", "--closest"),
        ("search p.csv --metric cosin", "did you mean 'cosine'"),
        ("search p.csv --weight column1", "NAME=NUMBER"),
        ("search p.csv -q w.txt", "w.txt: "),
        ("search w.txt --columns a", "no columns"),
        ("search w.txt --explain", "sum over columns"),
        ("search p.csv -o p.csv", "will not write over the input"),
        ("search w.txt -q p.csv -o ./p.csv", "will not write over the input"),
        ("search p.csv -o out.xlsx", "end its name in"),
        ("search p.csv -o absent/out.csv", "no folder"),
        ("sample p.csv -n 1 --assignments p.csv", "will not write over the input"),
        ("sample p.csv -n 1 -o a.csv --assignments a.csv", "a file of their own"),
        ("dimension p.csv -e twonn --scales 1 2", "leave out --scales"),
        ("dimension p.csv --sample most", "--sample takes"),
        ("dimension p.csv -e magic", "choose from"),
        ("dimension p.csv --series", "--columns"),
        ("dimension p.csv --plot p.csv", ".png"),
        ("search p.csv --sample-queries p.csv", "--recall 0.95"),
        ("search p.csv --recall 0.9 --sample-queries p.csv", "2 sample queries cannot show"),
        ("serch", "No such command"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(run, command, message):
    status, out, err = run(command, p_csv=POINTS, w_txt="one\ntwo\n")
    assert (status != 0, out) == (True, "")
    [line] = err.splitlines()
    assert line.startswith("error: ") and message in line
    assert sorted(os.listdir()) == ["p.csv", "w.txt"]  # noqa: PTH208
    assert Path("p.csv").read_text() == POINTS


@pytest.mark.parametrize("command", ["search", "dupes", "sample", "dimension"])
def test_help_has_examples(run, command):
    assert f"  nearspace {command} " in run(f"{command} --help").out.partition("Examples:")[2]


@pytest.mark.parametrize("command", ["", "index", "search", "match", "dupes", "sample", "profile"])
def test_help_fits_a_terminal_with_nothing_cut_short(run, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = run(f"{command} --help").out.splitlines()[1:]  # after the usage
    assert [line for line in lines if len(line) > 80 or line.endswith("...")] == []


def test_only_csv_escapes_formulas_and_says_how_many(run):
    found = run("search w.txt", w_txt=HOSTILE)
    assert found.column("query_text") == ["'=1+1", "\x1b[31m[bold]red"]
    assert "put ' before 2 cells" in found.err
    assert json.loads(run("search w.txt --json").out)[0]["query_text"] == "=1+1"


@pytest.mark.parametrize("options", ["", "-o -"])
def test_a_terminal_is_shown_escapes_and_markup_as_text(run, monkeypatch, options):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = run(f"search w.txt {options}", w_txt=HOSTILE).out
    assert "\\x1b[31m[bold]red" in out and "\x1b" not in out
    assert ("," in out) == bool(options)


def test_notes_spell_out_escapes_in_column_names(run):
    err = run("search t.csv", t_csv="a\x1b[2J,b\n1,2\n3,5\n").err
    assert "a\\x1b[2J" in err and "\x1b" not in err


def test_long_work_reports_its_progress(capsys):
    bar = output._Bar()
    bar.update("Searching", 1, 8)
    bar.since -= 60
    bar.update("Searching", 1, 4)
    assert capsys.readouterr().err == "Searching: 25%\n"


def test_the_module_runs_as_a_program():
    command = [sys.executable, "-m", "nearspace", "--version"]
    assert subprocess.check_output(command, text=True).startswith("nearspace 0.")


@pytest.mark.parametrize("command", ["search p.csv", "search p.csv --json", "dimension p.csv"])
def test_standard_output_may_be_a_stream_of_text(run, command):
    expected = run(command, p_csv=POINTS).out
    with contextlib.redirect_stdout(io.StringIO()) as text:
        assert run(command).status == 0
    assert text.getvalue() == expected != ""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_stop_leaves_no_file(tmp_path, number):
    (tmp_path / "p.csv").write_text("".join(f"{i},{i * i % 997}\n" for i in range(30_000)))
    command = [sys.executable, "-m", "nearspace", "search", "p.csv", "-k", "2000", "-o", "out.csv"]
    as_usual = functools.partial(signal.signal, number, signal.SIG_DFL)  # nohup would ignore it
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=as_usual) as process:
        while process.poll() is None and len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        process.send_signal(number)
    assert (process.returncode, [file.name for file in tmp_path.iterdir()]) == (
        128 + number,
        ["p.csv"],
    )


def test_a_narrow_terminal_keeps_both_names_and_folds_long_lines(run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    trees = ["Ash", "Elm", "Fir", "Oak", "Yew", "Box", "Fig", "Bay", "Ivy", "Gum", "Tea"]
    names = [f"{tree}land Islands" for tree in trees]
    rows = (f"{900_001 + 7 * n},{name},{n * n},{n},{n % 4}" for n, name in enumerate(names))
    table = "\n".join(["country_id,name,square_kilometers,millions_of_people,borders", *rows])
    first = run("search c.csv -k 1", c_csv=table).out.split("\n")[2]
    assert "Ashland Islands" in first and "Elmland Islands" in first
    assert max(map(len, run("index build c.csv").out.split("\n"))) <= 80
    assert "Ashland Islands" in run("sample c.csv").out
    assert len(run("sample c.csv -o -").rows) == 10
