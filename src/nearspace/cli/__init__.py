"""The command line. A new command is a file here and a line in `application`."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

import nearspace
from nearspace.cli import compile, dimension, dupes, index, match, profile, sample, search
from nearspace.cli.options import Command
from nearspace.cli.output import reporting, say

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports these signals


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # by use, not by the alphabet


def application() -> click.Group:
    actions = [Command(index.build, without=("scheduler", "device"))]
    actions += Command(index.info), Command(index.add), Command(index.remove)
    about = "Build, inspect and change a saved index. Search accepts it as DATA."
    return _Group(
        commands=[
            Command(search.search),
            Command(match.match, without=("metric", "scale", "weight", "unit", "target")),
            Command(dupes.dupes),
            Command(sample.sample),
            Command(dimension.dimension),
            Command(profile.profile),
            Command(compile.compile, without=("scheduler", "device")),
            _Group("index", actions, help=about, no_args_is_help=False),
        ],
        callback=_overview,
        params=[click.Option(["--version"], is_flag=True, help="Show the version.")],
        help=_overview.__doc__,
        invoke_without_command=True,
        subcommand_metavar="COMMAND [ARGS]...",
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _overview(version: bool) -> None:
    """What is near what, in any metric, exactly, and how far that can be trusted.

    \b
    Examples:
      nearspace search customers.csv --closest 5 --explain
      nearspace match vendors.csv register.csv -o joined.csv
      nearspace search --help
    """
    context = click.get_current_context()
    if version or context.invoked_subcommand is None:
        print(f"nearspace {nearspace.__version__}" if version else context.get_help())
        context.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on standard error."""
    app, words = application(), list(sys.argv[1:] if arguments is None else arguments)
    try:
        with reporting(), suppress(click.exceptions.Exit):  # which ends --help
            app.invoke(app.make_context("nearspace", words))
        sys.stdout.flush()
        return 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return _PIPE_CLOSED
    except click.ClickException as error:
        say(f"error: {error.format_message()} (see --help)")
        return 2
    except (ValueError, TypeError, OSError, EOFError, ImportError, MemoryError) as error:
        say(f"error: {_cause(error)}")
        return 1


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or "there is not enough memory"
