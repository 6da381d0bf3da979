"""The classes that an index file may name: this library's own dataclasses and named tuples.

A class that holds data or a metric is named by its package and its own name, as in
"metrics.Minkowski", so its module is free to move. A class of a search structure is named in full:
if it moves, the structure is rebuilt.
"""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Iterator

PERMANENT = ("points", "metrics", "tables")
REBUILT = ("space", "search", "nets", "approximate", "index")
# A name that was released, to today's. For a structure it spares the rebuild.
RENAMED = {"search.filter.coders.Origins": "search.filter.origins.Origins"}


def name_of(cls: type) -> str | None:
    """What a file calls this class, if it may hold it."""
    library, _, module = cls.__module__.partition(".")
    package = module.partition(".")[0]
    if library != "nearspace" or package not in PERMANENT + REBUILT or not _is_plain(cls):
        return None
    return f"{package if package in PERMANENT else module}.{cls.__name__}"


def class_named(name: str) -> type | None:
    name = RENAMED.get(name, name)
    package = name.partition(".")[0]
    return _classes_by_name(package).get(name) if package in PERMANENT + REBUILT else None


def field_names(cls: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls) if field.init)
    return tuple(getattr(cls, "_fields", ()))


def classes_in(package: str) -> Iterator[type]:
    root = importlib.import_module(f"nearspace.{package}")
    found = pkgutil.walk_packages(getattr(root, "__path__", []), f"{root.__name__}.")
    for module in (root, *(importlib.import_module(each.name) for each in found)):
        for value in vars(module).values():
            if isinstance(value, type) and value.__module__ == module.__name__ and _is_plain(value):
                yield value


@functools.cache
def _classes_by_name(package: str) -> dict[str | None, type]:
    return {name_of(cls): cls for cls in classes_in(package)}


def _is_plain(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
