"""Commands from annotated functions.

Options that commands share are declared once, as the fields of a dataclass. A command that takes
that dataclass gets them all. Typer does much the same, but takes a tenth of a second to start.
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import is_dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click


class _AtLeast(click.IntRange):
    name = "whole number"


class Option:
    """In `Annotated`, makes a parameter an option. Without flags, its name is its flag."""

    def __init__(
        self,
        *flags: str,
        help: str,
        metavar: str | None = None,
        min: int | None = None,
        parser: Callable[[str], Any] | None = None,
        heading: str = "Options",
    ) -> None:
        self.flags, self.help, self.metavar, self.heading = flags, help, metavar, heading
        self.type = parser if min is None else _AtLeast(min)


class Argument(Option):
    def __init__(self, *, help: str, metavar: str) -> None:
        super().__init__(help=help, metavar=metavar, heading="Arguments")


def section(heading: str) -> Callable[..., Option]:
    """A function that declares options, which --help lists under this heading."""

    def option(help: str, metavar: str | None = None, *flags: str, min: int | None = None) -> Any:
        return Option(*flags, metavar=metavar, help=help, min=min, heading=heading)

    return option


class Command(click.Command):
    """`without` names the options of its dataclasses that the command has no use for."""

    def __init__(self, function: Callable[..., None], without: Collection[str] = ()) -> None:
        own = inspect.signature(function).parameters.values()
        groups: dict[str, Any] = {x.name: x.annotation for x in own if is_dataclass(x.annotation)}
        fields = {name: _options_of(group, without) for name, group in groups.items()}
        declared = [*_options_of(function, ()), *(x for group in fields.values() for x in group)]

        def run(**given: Any) -> None:
            for name in [x.name for x in declared if _many(x)]:
                given[name] = list(given[name]) or None
            for name, group in groups.items():
                given[name] = group(**{x.name: given.pop(x.name) for x in fields[name]})
            function(**given)

        self._declared: dict[str | None, Option] = {x.name: _declaration(x) for x in declared}
        parameters = list(map(_parameter, declared))
        super().__init__(function.__name__, callback=run, params=parameters, help=function.__doc__)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            declared = self._declared.get(parameter.name, Option(help=""))
            line = isinstance(parameter, click.Option) and parameter.get_help_record(ctx)
            sections.setdefault(declared.heading, []).append(
                line or (str(declared.metavar), declared.help)
            )
        for heading in filter(sections.get, sections):
            with formatter.section(heading):
                formatter.write_dl(sections[heading], col_max=24)


def _options_of(owner: Any, without: Collection[str]) -> list[inspect.Parameter]:
    fields = inspect.signature(owner).parameters.values()
    return [x for x in fields if get_origin(x.annotation) is Annotated and x.name not in without]


def _declaration(parameter: inspect.Parameter) -> Option:
    declared: Option = get_args(parameter.annotation)[1]
    return declared


def _given_type(parameter: inspect.Parameter) -> Any:
    """The type of the value if one is given: X, of `X | None`."""
    kind = get_args(parameter.annotation)[0]
    return get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind


def _many(parameter: inspect.Parameter) -> bool:
    return get_origin(_given_type(parameter)) is list


def _parameter(parameter: inspect.Parameter) -> click.Parameter:
    declared, kind, many = _declaration(parameter), _given_type(parameter), _many(parameter)
    if get_origin(kind) is Literal:
        kind = click.Choice(get_args(kind))
    elif get_args(kind):
        kind = get_args(kind)[0] if many else get_args(kind)
    kind = declared.type or (click.Path(readable=False, path_type=Path) if kind is Path else kind)
    required = parameter.default is parameter.empty
    shared: Any = {"type": kind, "metavar": declared.metavar, "required": required}
    if isinstance(declared, Argument):
        return click.Argument([parameter.name], nargs=-1 if many else 1, **shared)
    flags = declared.flags or [f"--{parameter.name.replace('_', '-')}"]
    shared |= {"default": parameter.default, "help": declared.help, "show_default": True}
    return click.Option([*flags, parameter.name], multiple=many, is_flag=kind is bool, **shared)
