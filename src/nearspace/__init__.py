"""What is near what, in any metric, exactly, and how far that can be trusted."""

import importlib
from typing import TYPE_CHECKING, Any

from nearspace import old_pickles

if TYPE_CHECKING:
    from nearspace import metrics as metrics
    from nearspace._jit import Array as Array
    from nearspace._jit import on_compile as on_compile
    from nearspace._jit import on_progress as on_progress
    from nearspace.errors import InvalidRowsError as InvalidRowsError
    from nearspace.index import Index as Index
    from nearspace.index.container import IndexFileError as IndexFileError
    from nearspace.index.explanation import explain as explain
    from nearspace.index.manifest import ConflictError as ConflictError
    from nearspace.index.storage import load as load
    from nearspace.io.large import build as build
    from nearspace.linkage import deduplicate as deduplicate
    from nearspace.linkage import match as match
    from nearspace.nets import greedy as greedy
    from nearspace.nets import spanning_tree as spanning_tree
    from nearspace.search.results import Matches as Matches
    from nearspace.search.results import Neighbors as Neighbors
    from nearspace.space import Space as Space
    from nearspace.space import cosine_similarity as cosine_similarity
    from nearspace.space import distance as distance
    from nearspace.space import pairwise as pairwise

__version__ = "0.4.0"

old_pickles.install()

# Each name loads on first use, so that a program pays only for the parts it calls.
_PACKAGES = ("axioms", "datasets", "diagnose", "dimension", "linkage", "metrics", "nets", "tables")
_HOMES = {
    "Array": "_jit",
    "Bits": "points",
    "ConflictError": "index.manifest",
    "Index": "index",
    "IndexFileError": "index.container",
    "InvalidRowsError": "errors",
    "Matches": "search.results",
    "Neighbors": "search.results",
    "Space": "space",
    "build": "io.large",
    "cosine_similarity": "space",
    "deduplicate": "linkage",
    "distance": "space",
    "explain": "index.explanation",
    "greedy": "nets",
    "load": "index.storage",
    "match": "linkage",
    "on_compile": "_jit",
    "on_progress": "_jit",
    "pairwise": "space",
    "profile": "diagnose",
    "read": "io",
    "spanning_tree": "nets",
}
__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
