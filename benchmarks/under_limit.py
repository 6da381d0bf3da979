"""Run steps under a limit on memory that Linux enforces, and measure the peak of each.

A step is a command line, or Python if it starts with "ns.". All run twice: in the subfolder
"rehearsal" to load libraries and kernels, and then in the folder with only the budget to spare.
"""

import contextlib
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

import nearspace as ns
from nearspace.cli import main
from nearspace.limits import memory_budget


def peaks(folder, budget, *steps):
    """The bytes that each step had resident at most, beyond Python and its libraries."""
    small_stacks = ["sh", "-c", 'ulimit -s 2048 && exec "$@"', "sh"]  # unused, they count as well
    command = [*small_stacks, sys.executable, __file__, budget, *steps]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return list(map(int, done.stdout.split()))


def status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def run(step):
    with contextlib.redirect_stdout(sys.stderr):
        if step.startswith("ns."):
            exec(step, {"ns": ns, "np": np})
        elif main(step.split()):
            sys.exit(f"{step} failed")


if __name__ == "__main__":
    budget, steps = memory_budget(sys.argv[1]), sys.argv[2:]
    with contextlib.chdir("rehearsal"):
        for step in steps:
            run(step)
    np.ones((500, 500)) @ np.ones((500, 500))  # BLAS reserves addresses for each of its threads
    resident, limit = status("VmRSS"), status("VmData") + budget
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    for step in steps:
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
        run(step)
        print(status("VmHWM") - resident)  # this counts mapped pages too, which the limit does not
