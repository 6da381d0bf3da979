"""Match misspelt names to a register, and say which matches are ambiguous.

    python examples/fuzzy_join.py [REGISTER.txt NAMES.txt]

Each file has one name a line. With no files, it makes a register and adds typing errors.
"""

import itertools
import random
import sys
from pathlib import Path

import numpy as np

import nearspace as ns

MOST_EDITS = 2
PREFIXES = "North South East West Upper Lower Great Little Old New Saint Fort"
STEMS = "Ash Brad Carl Dun Elm Fair Glen Hart Ing Kirk Lang Mar Nor Oak Pen Ros Stan Thorn Wal År"
LINKS = "ing en er al is an o"
ENDINGS = "bury by combe dale field ford ham hurst ley mouth stead ton wick worth"


def mistyped(name, chance):
    at = chance.randrange(len(name) - 1)
    first, second = name[at : at + 2]
    slip = chance.choice([second, second + first, first * 2 + second, "e" + second])
    return name[:at] + slip + name[at + 2 :]


def made_up():
    parts = itertools.product(*(text.split() for text in (PREFIXES, STEMS, LINKS, ENDINGS)))
    register, chance = ["{} {}{}{}".format(*part) for part in parts], random.Random(0)
    typed = [mistyped(name, chance).upper() for name in chance.sample(register, 2000)]
    return register, [*typed, "Atlantis"]


files = [Path(name).read_text("utf-8-sig").splitlines() for name in sys.argv[1:]]
register, names = files or made_up()
index = ns.Index(register, ns.metrics.damerau(casefold=True))

# The nearest alone would hide ties, so its distance becomes each name's radius.
best = index.knn(names, k=1, radius=MOST_EDITS).distances[:, 0]
matches = index.within(names, np.minimum(best, MOST_EDITS))

print(f"{len(names):,} names against a register of {len(register):,}")
for verdict, chosen in (
    ("match one entry", matches.counts == 1),
    ("are ambiguous", matches.counts > 1),
    (f"have nothing within {MOST_EDITS} edits", matches.counts == 0),
):
    print(f"\n{chosen.sum():,} {verdict}")
    for row in np.flatnonzero(chosen)[:3]:
        print(f"  {names[row]:28} {' | '.join(register[site] for site in matches[row][1][:4])}")
