"""Floyd and Warshall's shortest paths, in steps that use all threads and answer Ctrl-C."""

from functools import partial

import numpy as np

from nearspace._jit import Array, kernel, report_progress, run_chunks
from nearspace._jit.vectors import minimum

_BLOCK = 16  # stopovers whose rows stay in cache while every other row meets them


def shorten_to_paths(matrix: Array, threads: int) -> None:
    """Replace each distance, in place, with the length of the shortest path."""
    np.fill_diagonal(matrix, 0.0)
    for first in range(0, len(matrix), _BLOCK):
        # Each stopover's row as it is when its turn comes, which keeps a symmetric matrix so.
        onward = matrix[first : first + _BLOCK].copy()
        for turn in range(1, len(onward)):
            _stop_over(onward, onward[:turn], first, turn, turn + 1)
        run_chunks(partial(_stop_over, matrix, onward, first), len(matrix), threads, smallest=256)
        report_progress("Closing", first + len(onward), len(matrix))


@kernel
def _stop_over(matrix: Array, onward: Array, first: int, start: int, stop: int) -> None:
    for row in range(start, stop):
        best = matrix[row]
        for turn in range(len(onward)):
            there, rest = best[first + turn], onward[turn]
            for column in range(len(best)):
                best[column] = minimum(there + rest[column], best[column])
