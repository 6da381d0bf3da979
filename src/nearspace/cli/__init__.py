"""The command line. A new command is a file here and a line in `application`.

Options that commands share are declared once, as the fields of a dataclass. A command that takes
that dataclass gets them all.
"""

import dataclasses
import functools
import inspect
import os
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperCommand

import nearspace
from nearspace.cli import compile, dimension, dupes, index, match, profile, sample, search
from nearspace.cli.output import reporting, say

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports these signals


def application() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_overview)
    _add(app, search.search)
    _add(app, match.match, without=("metric", "scale", "weight", "unit", "target"))
    for command in dupes.dupes, sample.sample, dimension.dimension, profile.profile:
        _add(app, command)
    _add(app, compile.compile, without=("scheduler", "device"))
    saved = typer.Typer(help="Build, inspect and change a saved index. Search accepts it as DATA.")
    app.add_typer(saved, name="index")
    _add(saved, index.build, without=("scheduler", "device"))
    for action in index.info, index.add, index.remove:
        _add(saved, action)
    return app


def _overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """What is near what, in any metric, exactly, and how far that can be trusted.

    \b
    Examples:
      nearspace search customers.csv --closest 5 --explain
      nearspace match vendors.csv register.csv -o joined.csv
      nearspace search --help
    """
    if version or context.invoked_subcommand is None:
        print(f"nearspace {nearspace.__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on standard error."""
    try:
        with reporting():
            status = application()(arguments, "nearspace", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return _PIPE_CLOSED
    except typer.TyperException as error:
        say(f"error: {error.format_message()} (see --help)")
        return 2
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        say(f"error: {_cause(error)}")
        return 1


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or "there is not enough memory"


def _add(app: typer.Typer, command: Callable[..., None], without: Collection[str] = ()) -> None:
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
