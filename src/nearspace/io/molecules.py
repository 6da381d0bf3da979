"""Molecules as fingerprints, and biological sequences as strings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearspace._jit import Array
from nearspace.extras import extra
from nearspace.io.contents import Contents, ReadOptions, written_from
from nearspace.io.delimited import read_delimited
from nearspace.io.text import blocks_of, lines_in, stated_lines
from nearspace.tables.ids import is_id, words_of
from nearspace.tables.molecules import BITS, RADIUS, fingerprints, fingerprints_of, from_lowest_bit

_NOTE = f"made Morgan fingerprints of radius {RADIUS} and {BITS:,} bits"
_AFTER_SMILES = re.compile(r"\s*[,;]\s*|\s+")  # none of which a SMILES can hold


def read_smiles(path: Path, options: ReadOptions) -> Contents:
    """A molecule on each line, which may go on with its name; or a table with a header."""
    blocks = list(blocks_of(path, options.encoding))
    lines = list(stated_lines(blocks))
    if not lines:
        raise ValueError("the file is empty")
    header = lines[0][1]
    titles = ["smiles" in words_of(title) for title in _AFTER_SMILES.split(header)]
    if any(titles[1:]) and not titles[0] and fingerprints(_cells(header)[:1])[1]:
        separator = options.separator or next((mark for mark in "\t,;" if mark in header), " ")
        options = replace(options, header=True, separator=separator)
        return of_smiles_column(read_delimited(iter(blocks), options))
    lines = lines[titles[0] :]
    rows = [_cells(line) for _, line in lines]
    firsts, lasts = ([row[i] for row in rows[:10]] for i in (0, -1))
    if len(fingerprints(firsts)[1]) == len(firsts) > len(fingerprints(lasts)[1]):
        rows = [row[::-1] for row in rows]  # the names come first
    smiles = [row[0] for row in rows]
    bits, invalid = fingerprints(smiles)
    reasons = {row: f"line {lines[row][0]}: {reason}" for row, reason in invalid.items()}
    cells = {"smiles": np.array(smiles, object)}
    if any(len(row) > 1 for row in rows):
        cells["name"] = np.array([[*row, None][1] for row in rows], object)
    return Contents(bits, [row[-1] for row in rows], (_NOTE,), written_from(cells), reasons, smiles)


def _cells(line: str) -> list[str]:
    return [cell.strip('"') for cell in _AFTER_SMILES.split(line, 1) if cell] or [""]


def of_smiles_column(contents: Contents) -> Contents:
    """The molecules in the column called smiles, named by the table's id if it has one."""
    table = contents.data
    called = [column for column in table.columns if "smiles" in words_of(column.name)]
    column = called[0] if called else table.column("smiles")
    ids = [c for c in table.columns if c is not column and is_id(c, c is table.columns[0])]
    smiles, labels = (c.as_text().to_numpy().tolist() for c in (column, [*ids, column][0]))
    bits, invalid = fingerprints(smiles)
    reasons = {row: f"row {row}: {reason}" for row, reason in invalid.items()}
    return Contents(bits, labels, (_NOTE,), contents.written, reasons, smiles)


def read_sdf(path: Path, options: ReadOptions) -> Contents:
    """Molecules named by their titles. Their canonical SMILES say which are really the same."""
    chem = extra("rdkit.Chem", "chem")
    records = re.split(r"(?m)^\$\$\$\$.*\n", "".join(blocks_of(path, options.encoding)))
    if not records[-1].strip():
        records.pop()
    if not any("M  END" in record for record in records):
        raise ValueError("this holds no molecules")
    smiles = [""] * len(records)

    def molecule_at(row: int) -> object:
        molecule = chem.MolFromMolBlock(records[row])
        if molecule is not None:
            smiles[row] = chem.MolToSmiles(molecule)
        return molecule if smiles[row] else None

    bits, failed = fingerprints_of(len(records), molecule_at)
    titles = [record.partition("\n")[0].strip() for record in records]
    starts = np.cumsum([1, *(record.count("\n") + 1 for record in records)])
    reasons = {row: f"line {starts[row]}: this record is not a valid molecule" for row in failed}
    labels = [title or text for title, text in zip(titles, smiles, strict=True)]
    written = None
    if options.keep_written:
        written = written_from({"smiles": np.array(smiles, object)} | _data_fields(records))
    return Contents(bits, labels, (_NOTE,), written, reasons, smiles)


def _data_fields(records: Sequence[str]) -> dict[str, Array]:
    """The named values that follow each molecule."""
    field = re.compile(r"(?m)^>.*<(.+)>.*\n((?:.+\n)*)")
    rows = [{name: text.rstrip("\n") for name, text in field.findall(x)} for x in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name) for row in rows], object) for name in names}


def of_fps(blocks: Iterable[str]) -> Contents:
    """chemfp's format: on each line a fingerprint in hex, a tab and an id."""
    prints: list[bytes] = []
    labels, lines = [], []
    for number, line in stated_lines(blocks):
        digits, label, *_ = *line.split("\t"), ""
        if not re.fullmatch(r"(?:[0-9a-fA-F]{2})+", digits):
            raise ValueError(f"line {number} does not start with a fingerprint in hex")
        prints.append(bytes.fromhex(digits))
        labels.append(label)
        lines.append(line)
        if len(prints[-1]) != len(prints[0]):
            raise ValueError(f"line {number} has a fingerprint of another length than the first")
    if not prints:
        raise ValueError("the file has no rows")
    packed = np.frombuffer(b"".join(prints), np.uint8).reshape(len(prints), -1)
    return Contents(from_lowest_bit(packed), labels, originals=lines)


def of_fasta(blocks: Iterable[str]) -> Contents:
    """Sequences in capitals, each named by the first word of the line that starts it with >."""
    titles: list[str] = []
    parts: list[list[str]] = []
    for number, line in enumerate(lines_in(blocks), start=1):
        if line.startswith(">"):
            titles.append(line[1:].strip())
            parts.append([])
        elif line and line[0] not in ";#":
            if not parts:
                raise ValueError(f"line {number} comes before any line that starts with >")
            parts[-1].extend(line.split())
    sequences = list(map("".join, parts))
    cells = {"title": np.array(titles, object), "sequence": np.array(sequences, object)}
    labels = [title.partition(" ")[0] for title in titles]
    return Contents(list(map(str.upper, sequences)), labels, written=written_from(cells))
