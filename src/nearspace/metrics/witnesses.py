"""Find the items that break an axiom, in a matrix of distances."""

from dataclasses import dataclass

import numpy as np

from nearspace._jit import Array, kernel, run_chunks, thread_count

TOLERANCE = 1e-9  # a relative difference below this is rounding


@dataclass(frozen=True)
class Witness:
    """Rows of the data that break an axiom, and the distances that show it."""

    axiom: str
    rows: tuple[int, ...]
    distances: tuple[float, ...]

    def __str__(self) -> str:
        values = [f"{distance:.12g}" for distance in self.distances]
        sentence = {
            "nonnegativity": "D({0}, {1}) = {d[0]}",
            "identity": "D({0}, {0}) = {d[0]}, not 0",
            "isolation": "D({0}, {1}) = 0, but the items differ",
            "symmetry": "D({0}, {1}) = {d[0]} but D({1}, {0}) = {d[1]}",
            "triangle": "D({0}, {2}) > D({0}, {1}) + D({1}, {2}): {d[0]} > {d[1]} + {d[2]}",
        }[self.axiom]
        return sentence.format(*self.rows, d=values)


def find_witnesses(matrix: Array, rows: Array, threads: int | None = None) -> list[Witness]:
    """One for each broken axiom but isolation. `rows` names the items of the square matrix."""
    found = (
        _against_sign(matrix, rows),
        _against_identity(matrix, rows),
        _against_symmetry(matrix, rows),
        _against_triangle(matrix, rows, threads),
    )
    return [witness for witness in found if witness]


def _witness(axiom: str, rows: Array, places: tuple[int, ...], *distances: float) -> Witness:
    return Witness(axiom, tuple(int(rows[p]) for p in places), tuple(map(float, distances)))


def _noise(matrix: Array) -> float:
    """What a formula such as 1 - x may lose, in units of a typical distance."""
    finite = matrix[np.isfinite(matrix) & (matrix > 0)]
    return 1e-14 * float(np.median(finite[:: len(finite) // 1000 + 1])) if len(finite) else 0.0


def _against_sign(matrix: Array, rows: Array) -> Witness | None:
    if (valid := matrix >= 0).all():
        return None
    a, b = divmod(int(valid.argmin()), len(matrix))
    return _witness("nonnegativity", rows, (a, b), matrix[a, b])


def _against_identity(matrix: Array, rows: Array) -> Witness | None:
    own = np.abs(matrix.diagonal())
    if not (own > _noise(matrix)).any():
        return None
    worst = int(np.nanargmax(own))
    return _witness("identity", rows, (worst,), matrix[worst, worst])


def _against_symmetry(matrix: Array, rows: Array) -> Witness | None:
    broken = matrix > matrix.T + TOLERANCE * np.abs(matrix.T) + _noise(matrix)
    if not broken.any():
        return None
    gaps = np.subtract(matrix, matrix.T, out=np.zeros_like(matrix), where=broken)
    a, b = divmod(int(gaps.argmax()), len(matrix))
    return _witness("symmetry", rows, (a, b), matrix[a, b], matrix[b, a])


def _against_triangle(matrix: Array, rows: Array, threads: int | None) -> Witness | None:
    """The pair that a detour shortens most, with that detour."""
    detours = shortest_detours(matrix, threads)
    broken = matrix > detours + TOLERANCE * np.abs(detours) + _noise(matrix)
    np.fill_diagonal(broken, False)
    if not broken.any():
        return None
    gains = np.subtract(matrix, detours, out=np.zeros_like(matrix), where=broken)
    a, c = divmod(int(gains.argmax()), len(matrix))
    b = int(np.nanargmin(matrix[a] + matrix[:, c]))
    return _witness("triangle", rows, (a, b, c), matrix[a, c], matrix[a, b], matrix[b, c])


def shortest_detours(matrix: Array, threads: int | None) -> Array:
    """For each a and c, the least D(a, b) + D(b, c)."""
    detours = np.full_like(matrix, np.inf)
    if len(matrix) <= 128:  # quicker than compiling
        for b in range(len(matrix)):
            np.fmin(detours, matrix[:, b, None] + matrix[b], out=detours)
        return detours

    def work(start: int, stop: int) -> None:
        _relax(matrix, start, stop, detours)

    run_chunks(work, len(matrix), thread_count(threads), label="Checking")
    return detours


@kernel
def _relax(matrix: Array, start: int, stop: int, detours: Array) -> None:
    for a in range(start, stop):
        best = detours[a]
        for b in range(len(matrix)):
            first, onward = matrix[a, b], matrix[b]
            for c in range(len(matrix)):
                best[c] = first + onward[c] if first + onward[c] < best[c] else best[c]
