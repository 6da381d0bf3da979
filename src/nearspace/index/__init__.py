"""Saved indexes that several programs change, and searches whose results are streamed."""

from nearspace.index.container import is_index_file
from nearspace.index.explanation import Reasons
from nearspace.index.index import Index
from nearspace.index.manifest import check_target
from nearspace.index.matching import NOTHING, Found, MatchStream, likeliest
from nearspace.index.storage import update
from nearspace.points.names import Names

__all__ = [
    "NOTHING",
    "Found",
    "Index",
    "MatchStream",
    "Names",
    "Reasons",
    "check_target",
    "is_index_file",
    "likeliest",
    "update",
]
