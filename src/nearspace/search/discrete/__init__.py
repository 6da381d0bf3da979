"""Methods for strings, bits, sets, sparse rows and graphs."""

from nearspace.search.discrete.expansion import Expansion
from nearspace.search.discrete.fingerprints import BitSlices
from nearspace.search.discrete.inverted import Inverted
from nearspace.search.discrete.letters import LetterCounts

__all__ = ["BitSlices", "Expansion", "Inverted", "LetterCounts"]
