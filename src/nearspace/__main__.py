"""The `nearspace` program: what belongs to the process and not to any command."""

import gc
import io
import os
import signal
import sys

_SIGNALLED = 128  # a shell adds the number of the signal


def run() -> int:
    # Imports and compilation make millions of lasting objects, in which collection finds nothing.
    gc.set_threshold(200_000)
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # it was closed
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115, PTH123
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a letter
    received = [signal.SIGINT]

    def stop(number: int, _: object) -> None:
        received.append(signal.Signals(number))
        raise KeyboardInterrupt  # the way out of Ctrl-C, which leaves no half-written file

    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), stop)
    try:
        from nearspace.cli import main

        status = main()
    except KeyboardInterrupt:
        status = _SIGNALLED + signal.SIGINT
    finally:
        gc.freeze()
    return _SIGNALLED + received[-1] if status == _SIGNALLED + signal.SIGINT else status


if __name__ == "__main__":
    raise SystemExit(run())
