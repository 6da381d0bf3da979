"""Print the API reference, from the docstrings: python docs/write_api.py > docs/api.md"""

import importlib
import inspect
from collections.abc import Iterator

import nearspace
from nearspace.metrics import Metric
from nearspace.search.searcher import Searchable

MODULES = [
    "",
    ".metrics",
    ".metrics.custom",
    ".tables",
    ".nets",
    ".dimension",
    ".datasets",
    ".diagnose",
]
MODULES += [".axioms", ".linkage", ".index", ".io"]
MODULES += [".sklearn", ".scipy", ".dask", ".shards"]
RESULTS = {"search.results": ["Pairs"], "approximate": ["Recall"]}


def brief(default):
    plain = isinstance(default, str | float | int | None) or type(default) is tuple
    return default if plain or default is inspect.Parameter.empty else ...


def signature(value) -> str:
    """Without annotations, and with only plain defaults."""
    parameters = [
        each.replace(annotation=each.empty, default=brief(each.default))
        for each in inspect.signature(value).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def prose(value) -> str:
    text, arrows, example = inspect.cleandoc(value.__doc__ or "").partition(">>> ")
    return text.strip() + (f"\n\n```pycon\n{arrows}{example}\n```" if example else "")


def entry(name: str, value) -> Iterator[str]:
    plain = inspect.isclass(value) and issubclass(value, Exception)
    yield f"### `{name}{'' if plain else signature(value)}`"
    if value.__doc__ and not value.__doc__.startswith(f"{name}("):
        yield prose(value)
    members = dict(vars(value)) if inspect.isclass(value) else {}
    if value is nearspace.Index:
        members = dict(vars(Searchable)) | members  # every other index has the same queries
    for member_name, member in members.items():
        is_property = isinstance(member, property)
        if issubclass(value, Metric) and not member.__doc__:  # `Metric` says what it is for
            continue
        if member_name[0] != "_" and (is_property or inspect.isfunction(member)):
            yield f"#### `{name}.{member_name}{'' if is_property else signature(member)}`"
            yield prose(member)


def sections() -> Iterator[str]:
    yield "# API reference\n\nWritten from the docstrings by `make api`."
    seen = set()
    for suffix in MODULES:
        module = importlib.import_module(f"nearspace{suffix}")
        yield f"## {module.__name__}\n\n{prose(module)}"
        own = [n for n, v in vars(module).items() if inspect.getmodule(v) is module and n[0] != "_"]
        for name in sorted(getattr(module, "__all__", own)):
            value = getattr(module, name)
            if (inspect.isclass(value) or inspect.isfunction(value)) and value not in seen:
                seen.add(value)
                yield from entry(name, value)
    yield "## Results"
    for home, names in RESULTS.items():
        for name in names:
            yield from entry(name, getattr(importlib.import_module(f"nearspace.{home}"), name))


if __name__ == "__main__":
    print("\n\n".join(filter(None, sections())))
