"""SMILES as Morgan fingerprints, which RDKit computes."""

from collections.abc import Iterable, Sequence

import numpy as np

from nearspace._jit import run_chunks
from nearspace.extras import extra
from nearspace.io.options import Contents
from nearspace.points import Bits
from nearspace.tables import Table
from nearspace.tables.ids import is_id, words_of

RADIUS, BITS = 2, 2048
_NOTE = f"made Morgan fingerprints of radius {RADIUS} and {BITS:,} bits"


def molecules_of_lines(text: Iterable[str]) -> Contents:
    """A molecule on each line, which may go on with its name."""
    lines = [(number, item) for number, line in enumerate(text, 1) if (item := line.strip())]
    if not lines:
        raise ValueError("the file is empty")
    header = lines[0][1].split()[0].lower().endswith("smiles")
    rows = [(number, line.split(None, 1)) for number, line in lines[header:] if line[0] != "#"]
    places = [f"line {number}" for number, _ in rows]
    bits = _fingerprints([cells[0] for _, cells in rows], places)
    return Contents(bits, [cells[-1] for _, cells in rows], (_NOTE,))


def molecules_of_table(table: Table) -> Contents:
    """The molecules in the column called smiles, named by the table's id if it has one."""
    called = [column for column in table.columns if "smiles" in words_of(column.name)]
    column = called[0] if called else table.column("smiles")
    ids = [c for c in table.columns if c is not column and is_id(c, c is table.columns[0])]
    smiles, labels = (c.as_text().to_numpy().tolist() for c in (column, [*ids, column][0]))
    places = [f"row {row}" for row in range(len(table))]
    return Contents(_fingerprints(smiles, places), labels, (_NOTE,))


def _fingerprints(smiles: Sequence[str], places: Sequence[str]) -> Bits:
    chem, structures = extra("rdkit.Chem", "chem"), extra("rdkit.DataStructs", "chem")
    generators = extra("rdkit.Chem.rdFingerprintGenerator", "chem")
    generator = generators.GetMorganGenerator(radius=RADIUS, fpSize=BITS)
    packed = np.empty((len(smiles), BITS // 8), np.uint8)

    def work(start: int, stop: int) -> None:
        for row in range(start, stop):
            molecule = chem.MolFromSmiles(smiles[row]) if smiles[row] else None
            if molecule is None:
                raise ValueError(f"{places[row]}: {smiles[row][:80]!r} is not a valid molecule")
            text = structures.BitVectToBinaryText(generator.GetFingerprint(molecule))
            packed[row] = np.packbits(
                np.unpackbits(np.frombuffer(text, np.uint8), bitorder="little")
            )

    with extra("rdkit.rdBase", "chem").BlockLogs():
        run_chunks(work, len(smiles), 1, smallest=64, label="Reading molecules")
    return Bits(packed)
