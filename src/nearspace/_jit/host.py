"""The one place that picks vector instructions for this processor."""

import functools
import os

from nearspace._jit import cache


@functools.cache
def instructions() -> str:
    """The best byte multiplication here: vnni512, avx512, vnni256, avx2, dotprod or portable.

    NEARSPACE_INSTRUCTIONS names a lesser one, so that one machine can test several.
    """
    if (features := cache.read("features")) is None:
        cache.write("features", features := _features().encode())
    needs = {
        "vnni512": {"+avx512bw", "+avx512vnni"},
        "avx512": {"+avx512bw"},
        "vnni256": {"+avx2", "+avxvnni"},
        "avx2": {"+avx2"},
        "dotprod": {"+dotprod"},
        "portable": set(),
    }
    present = set(features.decode().split(","))
    available = [name for name, needed in needs.items() if needed <= present]
    choice = os.environ.get("NEARSPACE_INSTRUCTIONS", available[0])
    if choice not in available:
        raise ValueError(f"NEARSPACE_INSTRUCTIONS is {choice!r}; this processor has {available}")
    return choice


def _features() -> str:
    """The features that Numba compiles for, which its settings may narrow."""
    import numba
    from llvmlite import binding
    from numba.core.codegen import get_host_cpu_features

    if numba.config.CPU_FEATURES is not None:
        return str(numba.config.CPU_FEATURES)
    apple = binding.get_host_cpu_name().startswith("apple")  # macOS may list no features
    return f"{get_host_cpu_features()}{',+dotprod' * apple}"


def register_lanes() -> int:
    """How many 32-bit numbers the byte instructions produce at once."""
    return {"vnni512": 16, "avx512": 16, "dotprod": 4}.get(instructions(), 8)


def largest_code() -> int:
    """The largest magnitude of a signed byte that `add_products` sums without saturating.

    Arm's instruction reads both bytes as signed, so twice this must be a signed byte too.
    """
    return {"avx512": 90, "avx2": 90, "dotprod": 63}.get(instructions(), 127)


def largest_tally() -> int:
    """Without VNNI, sums of products are twice as quick in 16 bits, where they may wrap around."""
    return 2**15 - 1 if instructions().startswith("avx") else 2**30
