"""The compiler's cache and the threads, as separate processes meet them."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nearspace

PROGRAM = """
import nearspace as ns
from nearspace._jit import on_compile
with on_compile(lambda: print("compiling")):
    print(ns.distance([0, 0, 0, 0], [3, 4, 0, 0]))
"""


def start(program, **environment):
    command, pipe = [sys.executable, "-c", program], subprocess.PIPE
    return subprocess.Popen(command, env=os.environ | environment, stdout=pipe, text=True)


def output(process):
    words = process.communicate(timeout=600)[0].split()
    assert process.returncode == 0
    return words


@pytest.fixture
def install(tmp_path):
    """A copy of the package with an empty cache."""
    source, skipped = Path(nearspace.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(source, tmp_path / "nearspace", ignore=skipped)
    return {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}


def test_processes_share_one_cache_which_notices_a_changed_callee(install, tmp_path):
    rivals = [start(PROGRAM, **install) for _ in range(3)]
    assert [output(process)[-1] for process in rivals] == ["5.0"] * 3
    assert output(start(PROGRAM, **install)) == ["5.0"]
    norms = tmp_path / "nearspace" / "metrics" / "norms.py"
    norms.write_text(norms.read_text().replace("math.sqrt(total)", "2 * math.sqrt(total)"))
    assert output(start(PROGRAM, **install))[-1] == "10.0"


def test_cached_kernels_run_and_fail_alike_without_numba(install):
    program = """
import sys, numpy as np, nearspace as ns
from nearspace.search.discrete.partitions import _count_agreements
from nearspace.points.ragged import Runs
print(ns.Index(["near", "bear", "far"]).knn(["fear"], k=3).distances.sum())
print(round(ns.distance([0, 0], [0, 1], "haversine")), ns.distance([0], [2], "minkowski(p=3)"))
print("numba" in sys.modules)
try:
    _count_agreements(Runs(np.zeros(1, np.uint8), np.array([0, 9])), 0, 1, np.zeros((2, 9), int))
except IndexError:
    print("refused")
"""
    cold, warm = (output(start(program, NUMBA_BOUNDSCHECK="1", **install)) for _ in range(2))
    assert cold == ["3.0", "1", "2.0", "True", "refused"]
    assert warm == ["3.0", "1", "2.0", "False", "refused"]


def test_code_under_another_kernels_name_is_not_run(install, tmp_path):
    program = PROGRAM + "    print(ns.pairwise(['ab'], ['b']).item())"
    output(start(program, **install))
    files = sorted(tmp_path.glob("**/*.nbc"))
    for file, content in zip(files[1:] + files[:1], [x.read_bytes() for x in files], strict=True):
        file.write_bytes(content)
    assert [x for x in output(start(program, **install)) if x != "compiling"] == ["5.0", "1.0"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_searches_though_its_parent_was_compiling(install):
    program = """
import os, signal, threading, nearspace as ns
compiling, job = threading.Event(), lambda: ns.distance([0, 0, 0, 0], [3, 4, 0, 0])
with ns.on_compile(compiling.set):
    threading.Thread(target=job).start()
    compiling.wait()
if os.fork() == 0:
    signal.alarm(120)
    os._exit(int(job()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert output(start(program, **install)) == ["5"]


def test_the_users_folder_serves_where_the_package_cannot_be_written(install, tmp_path):
    (tmp_path / "nearspace" / "_jit" / "__pycache__").touch()
    home = str(tmp_path / "home")
    environment = install | {"NUMBA_CACHE_DIR": "", "HOME": home, "XDG_CACHE_HOME": home}
    assert output(start(PROGRAM, **environment))[-2:] == ["compiling", "5.0"]
    assert output(start(PROGRAM, **environment)) == ["5.0"]


def test_it_runs_with_nowhere_to_write(install, tmp_path):
    for folder in list((tmp_path / "nearspace").glob("**/")):
        (folder / "__pycache__").touch()  # a file in the folder's place stops root too
    (blocked := tmp_path / "cache").touch()
    environment = install | {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    words = output(start("import sys; sys.stderr = sys.stdout" + PROGRAM, **environment))
    assert words[-1] == "5.0"
    assert words.count("NUMBA_CACHE_DIR") == 1
    assert not list(tmp_path.glob("**/*.nbc"))


def test_a_damaged_cache_is_compiled_again(install, tmp_path):
    output(start(PROGRAM, **install))
    for spoil in (lambda code: code[:40], lambda code: code[:512] + bytes(4096) + code[4608:]):
        files = list(tmp_path.glob("**/*.nbc"))
        assert files
        for file in files:
            file.write_bytes(spoil(file.read_bytes()))
        assert output(start(PROGRAM, **install))[-2:] == ["compiling", "5.0"]
    assert output(start(PROGRAM, **install)) == ["5.0"]


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_it_runs_on_a_full_disk(install):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert output(start(limit + PROGRAM, PYTHONDONTWRITEBYTECODE="1", **install))[-1] == "5.0"


def test_it_runs_with_the_compiler_disabled():
    program = """
import numpy as np, nearspace as ns
print(*ns.Index(np.arange(600.0).reshape(-1, 2), method="kdtree").knn([[5, 6]], k=2).indices[0])
print(*ns.greedy([1, 2, 9], metric=ns.metrics.declare(lambda a, b: abs(a - b))).indices)
"""
    assert output(start(program, NUMBA_DISABLE_JIT="1")) == ["2", "3", "0", "2", "1"]


@pytest.mark.parametrize("place", ["_object_compiled_hook", "_optimize_final_module"])
def test_an_interrupt_while_compiling_stops_it_and_spoils_nothing(install, place):
    """The first place is a callback from LLVM, where an exception would be lost."""
    program = f"""
import signal, sys, nearspace as ns
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(frame, event, _):
    if frame.f_code.co_name == {place!r}:
        sys.settrace(None)
        signal.raise_signal(signal.SIGINT)
sys.settrace(interrupt)
try:
    ns.distance([0, 0, 0, 0], [3, 4, 0, 0])
except KeyboardInterrupt:
    print("stopped", ns.distance([0, 0, 0, 0], [3, 4, 0, 0]))
"""
    assert output(start(program, **install)) == ["stopped", "5.0"]


def test_the_portable_kernels_agree_under_bounds_checks():
    program = """
import numpy as np, nearspace as ns
sites, queries = np.random.default_rng(0).normal(size=(2, 300, 200))
expected = np.linalg.norm(queries[:, None] - sites, axis=2).argsort()[:, :10]
print((ns.Index(sites, method="filter").knn(queries).indices == expected).all())
"""
    process = start(program, NEARSPACE_INSTRUCTIONS="portable", NUMBA_BOUNDSCHECK="1")
    assert output(process) == ["True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_searches_after_its_parent_used_threads():
    program = """
import os, numpy as np, nearspace as ns
index = ns.Index(np.random.default_rng(0).random((50_000, 3)), threads=4)
expected = index.knn().indices
if os.fork() == 0:
    os._exit(int((index.knn().indices != expected).any()))
print(os.wait()[1])
"""
    assert output(start(program)) == ["0"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_an_interrupt_ends_a_search_that_would_take_hours():
    program = """
import signal, numpy as np, nearspace as ns
signal.signal(signal.SIGINT, signal.default_int_handler)
index = ns.Index(np.random.default_rng(0).random((3_000_000, 3)), method="scan", threads=3)
index.knn(np.zeros((2, 3)))
try:
    print("started", flush=True)
    index.knn(k=1)
except KeyboardInterrupt:
    print(index.knn(np.zeros((2, 3))).indices.shape[1])
"""
    process = start(program)
    assert process.stdout.readline() == "started\n"
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert output(process) == ["10"]


def test_importing_loads_no_compiler():
    program = "import sys, nearspace; nearspace.Index; print({'numba', 'scipy'} & set(sys.modules))"
    assert output(start(program)) == ["set()"]
