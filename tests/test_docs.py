"""The manual's examples run, its links lead somewhere, and its reference is current."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, caplog):
    caplog.set_level("NOTSET", "nearspace")  # and so back to that, whatever an example sets
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, monkeypatch):
    monkeypatch.setitem(sys.modules, "page", module := type(sys)("page"))
    command = f'nearspace() {{ {shlex.quote(sys.executable)} -m nearspace "$@"; }}'
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
            continue
        for line in re.findall(r"^nearspace .*", code.replace("\\\n", " "), re.M):
            done = subprocess.run(f"{command}; {line}", shell=True, capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stderr}"


def test_the_readme_shows_what_its_commands_print():
    readme = (ROOT / "README.md").read_text("utf-8")
    shown = re.findall(r"^```sh\nnearspace (.*)\n```\n\n```text\n((?s:.*?))```", readme, re.M)
    assert len(shown) == 3
    for line, output in shown:
        command = [sys.executable, "-m", "nearspace", *shlex.split(line)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        printed = (done.stdout + done.stderr).replace(",", " ")  # a pipe gets CSV, with all digits
        words = [word[:7] for word in output.replace(",", " ").split() if set(word) != {"-"}]
        assert [word for word in words if word not in printed] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_prints_its_answer(example, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [example.name])
    runpy.run_path(f"examples/{example.name}", run_name="__main__")
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_is_current(capsys):
    runpy.run_path(str(ROOT / "docs" / "write_api.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs" / "api.md").read_text("utf-8"), "run make api"
