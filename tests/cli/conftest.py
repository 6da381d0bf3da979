import csv
import io
from typing import NamedTuple

import pytest

from nearspace._jit import interpreted
from nearspace.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name, kind=str):
        return [kind(row[name]) for row in self.rows]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command, uncompiled, in a folder with the files given as name_suffix=text."""
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text, encoding="utf-8")
        with interpreted():
            status = main(command.split())
        return Outcome(status, *capsys.readouterr())

    return run
