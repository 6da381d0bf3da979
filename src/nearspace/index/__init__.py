"""The index, its changes and its file, and searches whose results are streamed."""

from nearspace.index.index import Index
from nearspace.index.matching import NOTHING, Found, MatchStream, likeliest

__all__ = ["NOTHING", "Found", "Index", "MatchStream", "likeliest"]
