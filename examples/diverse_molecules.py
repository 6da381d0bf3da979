"""Choose a plate of molecules that are as unlike each other as can be, then top it up.

    python examples/diverse_molecules.py [LIBRARY.smi]

It needs the `chem` extra. With no file, it makes a small library of amides.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

import nearspace as ns

PLATE = 96
RINGS = "c1ccc({})cc1 c1ccc({})nc1 c1ccc({})s1 c1ccc({})o1 C1CCN({})CC1 c1cnc({})nc1 C1CC1({})"
GROUPS = "C CC O OC F Cl Br C#N C(F)(F)F S(C)(=O)=O N(C)C c2ccccc2"
LINKS = "C(=O)({}) C(C(=O){}) C(CC(=O){}) S(=O)(=O)({})"
AMINES = "NC NCCO NCc3ccccc3 Nc3ccncc3 N3CCOCC3 N3CCCC3 NC3CC3 Nc3nccs3 NCCN(C)C NC(C)C(=O)O"


def read_amides():
    parts = itertools.product(*(text.split() for text in (AMINES, LINKS, RINGS, GROUPS)))
    lines = [link.format(amine) + ring.format(group) for amine, link, ring, group in parts]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "amides.smi")
        file.write_text("\n".join(lines))
        return ns.read(file)


library = ns.read(sys.argv[1]) if len(sys.argv) > 1 else read_amides()
plate = ns.greedy(library, PLATE)
print(f"{PLATE} of {len(library):,} molecules, by Tanimoto distance. After the first:")
for row, radius in zip(plate.indices[1:6], plate.radii[1:6], strict=True):
    members = np.count_nonzero(plate.assignment == row)
    print(f"  row {row:6}  {radius:.2f} from all before it, and stands for {members:,}")

chance = np.random.default_rng(0).choice(len(library), PLATE, replace=False)
print("\n         farthest from the plate   closest pair on it")
for name, rows in (("greedy", plate.indices), ("random", chance)):
    left_out = ns.nets.is_covering(library, rows, 0).distance
    closest = ns.nets.is_packing(library, rows, 0).distance
    print(f"{name:8} {left_out:23.2f} {closest:20.2f}")

# A later purchase starts from what is on the shelf, and stops once everything has a relative there.
wanted = 0.9 * plate.covering_radius
more = ns.greedy(library, radius=wanted, start=plate.indices)
print(f"\n{len(more) - PLATE:,} more bring every molecule within {wanted:.2f} of a chosen one.")
