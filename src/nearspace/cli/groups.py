"""Groups of options: declared once as the fields of a dataclass, and listed together in --help."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, get_origin

from typer import Typer
from typer.core import TyperCommand


def add_command(app: Typer, command: Callable[..., None], without: Collection[str] = ()) -> None:
    """`without` names the options of its groups that the command has no use for."""
    app.command(cls=_GroupedHelp)(_with_groups(command, without))


class _GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if line := parameter.get_help_record(ctx):
                heading = getattr(parameter, "rich_help_panel", None) or usual
                sections.setdefault(heading, []).append(line)
        for heading, lines in sections.items():
            with formatter.section(heading):
                formatter.write_dl(lines, col_max=24)


def _with_groups(command: Callable[..., None], without: Collection[str]) -> Callable[..., None]:
    """The command as Typer should see it: each dataclass parameter spread out into its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in own.items()
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)
    }
    spread = [parameter for name, parameter in own.items() if name not in groups]
    for group in groups.values():
        spread += _options_of(group, without)

    @functools.wraps(command)
    def run(**options: Any) -> None:
        for name, group in groups.items():
            given = {x.name: options.pop(x.name) for x in _options_of(group, without)}
            options[name] = group(**given)
        command(**options)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in spread]
    run.__dict__["__signature__"] = inspect.Signature(keywords)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return run


def _options_of(group: type, without: Collection[str]) -> list[inspect.Parameter]:
    fields = inspect.signature(group).parameters.values()
    return [x for x in fields if get_origin(x.annotation) is Annotated and x.name not in without]
