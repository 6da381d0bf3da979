"""Join two tables that name the same things differently, and list the rows to check by eye.

    python examples/fuzzy_join.py [LEFT RIGHT]

Each file is a table, or has one name a line. With no files, it joins vendors.csv to register.csv.
"""

import sys
from pathlib import Path

import numpy as np

import nearspace as ns

HERE = Path(__file__).parent

left, right = map(ns.read, sys.argv[1:] or [HERE / "vendors.csv", HERE / "register.csv"])
links = ns.match(left, right)
print(links)  # what it learned, and the cut-off that it chose


def cells(side, row):
    if isinstance(side, list):
        return side[row]
    return ", ".join(str(values[0]) for values in side[row].to_dict().values())


for title, chosen in ("Clear", ~links.doubtful), ("Doubtful", links.doubtful):
    print(f"\n{title} matches: {chosen.sum():,}")
    for at in np.flatnonzero(chosen)[:5]:
        print(f"  {links.score[at]:.2f}  {cells(left, links.left[at])}")
        print(f"        {cells(right, links.right[at])}")

unmatched = np.setdiff1d(np.arange(len(left)), links.left)
print(f"\nRows with no match: {len(unmatched):,}")
for row in unmatched[:5]:
    print(f"        {cells(left, row)}")
