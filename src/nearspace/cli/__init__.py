"""The command line. A new command is a file here and a line in `application`."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import nearspace
from nearspace.cli import compile, dimension, dupes, index, match, profile, sample, search
from nearspace.cli.groups import add_command
from nearspace.cli.terminal import reporting, say

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports these signals


def application() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_overview)
    add_command(app, search.search)
    add_command(app, match.match, without=("metric", "scale", "weight", "unit", "target"))
    for command in dupes.dupes, sample.sample, dimension.dimension, profile.profile:
        add_command(app, command)
    add_command(app, compile.compile)
    app.add_typer(index.commands(), name="index")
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
