"""Everything that touches Numba. Importing this package does not import Numba.

A `@kernel` is called from Python. It is built from `@inline` functions and `@record` methods,
and the same source runs interpreted when an argument holds Python objects.
"""

from nearspace._jit.dispatch import (
    compile_for,
    compiles,
    interpreted,
    is_jitted,
    kernel,
    on_compile,
)
from nearspace._jit.registry import Array, Family, aligned, inline, record, scramble, unrolled
from nearspace._jit.threads import (
    for_threads,
    map_slabs,
    on_progress,
    report_progress,
    run_chunks,
    take_rows,
    thread_count,
    using_threads,
)

__all__ = [
    "Array",
    "Family",
    "aligned",
    "compile_for",
    "compiles",
    "for_threads",
    "inline",
    "interpreted",
    "is_jitted",
    "kernel",
    "map_slabs",
    "on_compile",
    "on_progress",
    "record",
    "report_progress",
    "run_chunks",
    "scramble",
    "take_rows",
    "thread_count",
    "unrolled",
    "using_threads",
]
