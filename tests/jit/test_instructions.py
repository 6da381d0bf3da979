"""The code for other processors: compiled for real, and run with its instructions imitated."""

import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 instructions")

COMPILE_ONLY = """
import numpy as np
from nearspace._jit import compiler, host, kernel
from nearspace._jit.vectors import add_products, load, store, tallied, tile_zeros

@kernel
def dot(words):
    zeros = tile_zeros()
    tally = add_products(zeros, load(words, 0, zeros), load(words, 64, zeros))
    store(words, 0, tallied(tally, zeros))

dot.bind(np.zeros(128, np.int32))
print(host.instructions(), *compiler._dispatchers[-1].inspect_asm().values())
"""

IMITATED = """
import numpy as np, nearspace as ns
from nearspace._jit import lowering, host

def halved(form):
    def emit(e, *values):
        halves = [[e.shuffle(v, v, range(at, at + 8)) for v in values] for at in (0, 8)]
        return lowering._concatenate(e, [form(e, *half) for half in halves])
    return emit

host.instructions = lambda: {name!r}
lowering._vnni = lowering._portable
lowering._avx = halved(lowering._avx)
lowering._avx_difference = halved(lowering._avx_difference)
sites, queries = np.split(np.random.default_rng(0).normal(size=(1500, 400)).cumsum(axis=0), [1470])
expected = np.linalg.norm(queries[:, None] - sites, axis=2).argsort()[:, :10]
found = ns.Index(sites, method="filter").knn(queries)
print((found.indices == expected).all(), found.evaluations.mean() < 100)
"""

TO_A_RECALL = """
sites = np.random.default_rng(0).normal(size=(4200, 200)) / np.arange(1, 201)
tenth = np.sort([np.linalg.norm(site - sites, axis=1) for site in sites[:400]])[:, 10, None]
found = ns.Index(sites, method="ivf", recall=0.95).knn(k=10)
print(bool(found.recall), np.mean(found.distances[:400] <= tenth * (1 + 1e-9)) > 0.93)
"""


def output(program, **environment):
    environment = {**os.environ, **environment}
    environment.pop("NEARSPACE_INSTRUCTIONS", None)
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


@pytest.mark.parametrize(
    ("name", "features", "instruction"),
    [
        ("vnni512", "+avx512f,+avx512bw,+avx512vnni", "vpdpbusd"),
        ("avx512", "+avx512f,+avx512bw", "vpmaddubsw"),
        ("vnni256", "+avxvnni", "vpdpbusd"),
    ],
)
def test_each_instruction_set_compiles(name, features, instruction):
    text = output(COMPILE_ONLY, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES=f"+avx2,{features}")
    assert text.startswith(name)
    assert instruction in text
    assert ("zmm" in text) == name.endswith("512")


@pytest.mark.parametrize(
    ("name", "more"), [("vnni512", TO_A_RECALL), ("avx512", "")], ids=["vnni", "avx"]
)
def test_wider_tiles_give_the_same_answers(name, more, tmp_path):
    cache = str(tmp_path)  # an imitation must not be kept
    assert set(output(IMITATED.format(name=name) + more, NUMBA_CACHE_DIR=cache).split()) == {"True"}
