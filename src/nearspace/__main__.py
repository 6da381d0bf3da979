"""The `nearspace` program: what belongs to the process and not to any command."""

import gc
import io
import sys

_INTERRUPTED = 130  # as a shell reports the signal


def run() -> int:
    # Imports and compilation make millions of lasting objects, in which collection finds nothing.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a letter
    try:
        from nearspace.cli import main

        return main()
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        gc.freeze()


if __name__ == "__main__":
    raise SystemExit(run())
