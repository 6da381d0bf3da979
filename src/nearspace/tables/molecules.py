"""Molecules as Morgan fingerprints, which RDKit computes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nearspace._jit import run_chunks
from nearspace.extras import extra
from nearspace.points import Bits

RADIUS, BITS = 2, 2048


def fingerprints(smiles: Sequence[str]) -> tuple[Bits, dict[int, str]]:
    """A fingerprint for each SMILES, and the reason for each row that is no molecule.

    Those rows have no bit set. Different molecules, such as mirror images, can have equal bits.

    >>> bits, invalid = fingerprints(["CCO", "C1CC"])
    >>> len(bits), invalid
    (2, {1: "'C1CC' is not a valid molecule"})
    """
    parse = extra("rdkit.Chem", "chem").MolFromSmiles
    bits, failed = fingerprints_of(len(smiles), lambda row: parse(smiles[row] or "?"))
    return bits, {row: f"{smiles[row][:80]!r} is not a valid molecule" for row in failed}


def fingerprints_of(count: int, molecule_at: Callable[[int], Any]) -> tuple[Bits, list[int]]:
    """The fingerprints of RDKit molecules, and the rows for which there was None."""
    as_bytes = extra("rdkit.DataStructs", "chem").BitVectToBinaryText
    generators = extra("rdkit.Chem.rdFingerprintGenerator", "chem")
    generator = generators.GetMorganGenerator(radius=RADIUS, fpSize=BITS)
    packed, failed = np.zeros((count, BITS // 8), np.uint8), []

    def work(start: int, stop: int) -> None:
        for row in range(start, stop):
            if (molecule := molecule_at(row)) is None:
                failed.append(row)
            else:
                packed[row] = np.frombuffer(as_bytes(generator.GetFingerprint(molecule)), np.uint8)

    with extra("rdkit.rdBase", "chem").BlockLogs():
        run_chunks(work, count, 1, smallest=64, label="Reading molecules")
    return from_lowest_bit(packed), sorted(failed)


def from_lowest_bit(packed: Any) -> Bits:
    """`Bits` from bytes that begin at their lowest bit, as chemists' fingerprints do."""
    every_byte = np.arange(256, dtype=np.uint8)
    return Bits(np.packbits(np.unpackbits(every_byte), bitorder="little")[packed])
