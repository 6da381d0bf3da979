"""Join two tables that name the same things differently, and list the rows to check by eye.

    python examples/fuzzy_join.py [LEFT RIGHT]

Each file is a table, or has one name a line. With no files, it joins vendors.csv to register.csv.
"""

import sys
from pathlib import Path

import nearspace as ns

HERE = Path(__file__).parent

left, right = map(ns.read, sys.argv[1:] or [HERE / "vendors.csv", HERE / "register.csv"])
links = ns.match(left, right)
print(links)  # what it learned, and the cut-off that it chose

joined = links.to_frame()
shown = ["score", *(name for name in joined if name.startswith(("left_", "right_")))]
unmatched = joined["right"].isna()
for title, rows in (
    ("clear matches", ~unmatched & ~joined["doubtful"]),
    ("doubtful rows", joined["doubtful"]),
    ("rows with no match", unmatched & ~joined["doubtful"]),
):
    print(f"\n{rows.sum():,} {title}")
    if rows.any():
        print(joined.loc[rows, shown].head().to_string(na_rep=""))
