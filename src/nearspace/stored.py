"""The tags by which files and pickles name classes, so that no rename or move can break them."""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

Maker = TypeVar("Maker", bound=Callable[..., Any])

PERMANENT = ("points", "metrics", "tables")  # the packages that hold a user's data and metric
_PACKAGES = (*PERMANENT, "search", "nets", "approximate", "index")


class Tag(NamedTuple):
    name: str
    version: int
    stored_as: Mapping[str, str]


class UnknownTagError(Exception):
    """A class, or a set of fields, that this version of nearspace does not have."""


TAGS: dict[Callable[..., Any], Tag] = {}
_MAKERS: dict[tuple[str, int], Callable[..., Any]] = {}


def stored(
    name: str, version: int = 1, *, stored_as: Mapping[str, str] | None = None
) -> Callable[[Maker], Maker]:
    """Let files hold this dataclass or named tuple, under a name that never changes.

    `stored_as` maps a renamed field to the name that files have for it. A new field needs a
    default, and one with `init=False` is not saved. Any other change needs a new `version`. A
    search structure of an older version is built again. For data and metrics, which cannot be, put
    the old name and version on a function that takes the old fields and returns today's object.
    """

    def register(maker: Maker) -> Maker:
        known = _MAKERS.setdefault((name, version), maker)
        if known.__qualname__ != maker.__qualname__:
            raise TypeError(f"{maker.__qualname__} and {known.__qualname__} share the tag {name}")
        TAGS[maker] = Tag(name, version, stored_as or {})
        if isinstance(maker, type):
            maker.__reduce_ex__ = _reduce  # type: ignore[assignment,method-assign]
            if name.startswith(PERMANENT):
                maker.__setstate__ = take_attributes  # type: ignore[attr-defined]
        return maker

    return register


def fields_of(value: Any) -> dict[str, Any]:
    """The fields of a stored object, by the names that files have for them."""
    is_tuple, stored_as = isinstance(value, tuple), TAGS[type(value)].stored_as
    names = value._fields if is_tuple else [f.name for f in dataclasses.fields(value) if f.init]
    return {stored_as.get(name, name): getattr(value, name) for name in names}


def field_names(maker: Callable[..., Any]) -> list[str]:
    """The stored names of the fields that a class, or a function that upgrades one, takes."""
    return [TAGS[maker].stored_as.get(name, name) for name in inspect.signature(maker).parameters]


def maker_of(name: str, version: int = 1) -> Callable[..., Any]:
    if (name, version) not in _MAKERS:
        import_stored_classes()
    if (name, version) not in _MAKERS:
        raise UnknownTagError(name if version == 1 else f"{name}, version {version}")
    return _MAKERS[name, version]


def import_stored_classes() -> None:
    for package in _PACKAGES:
        root = importlib.import_module(f"nearspace.{package}")
        for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            importlib.import_module(module.name)


def restore(name: str, version: int, fields: Mapping[str, Any]) -> Any:
    """An object from its stored fields. Pickles name this function, so it never moves."""
    maker = maker_of(name, version)
    renamed = {old: new for new, old in TAGS[maker].stored_as.items()}
    try:
        return maker(**{renamed.get(field, field): value for field, value in fields.items()})
    except TypeError:
        raise UnknownTagError(f"{name} with {', '.join(fields)}") from None


def _reduce(self: Any, protocol: int) -> Any:
    if (tag := TAGS.get(type(self))) is None:  # a user's subclass
        return object.__reduce_ex__(self, protocol)
    fields = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
    unsaved = {field.name: getattr(self, field.name) for field in fields if not field.init}
    return restore, (tag.name, tag.version, fields_of(self)), unsaved or None


def take_attributes(self: Any, attributes: dict[str, Any], name: str | None = None) -> None:
    """Become the object whose attributes, cached ones among them, were pickled by 0.3.0."""
    if name is None and type(self) not in TAGS:
        vars(self).update(attributes)
        return
    name = name or TAGS[type(self)].name
    fields = field_names(maker_of(name))
    made = restore(name, 1, {key: value for key, value in attributes.items() if key in fields})
    object.__setattr__(self, "__class__", type(made))
    vars(self).update(vars(made))
