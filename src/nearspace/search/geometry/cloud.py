"""The shape of a sample: what is true of it however many sites it stands for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nearspace._jit import Array
from nearspace.search.labels import spaced

MOST_AXES = 768


@dataclass(frozen=True, eq=False)
class Cloud:
    sample: Array
    _shares: dict[int, Array] = field(default_factory=dict, init=False)

    @cached_property
    def center(self) -> Array:
        """The mean, but for outliers."""
        first = self.sample[:: len(self.sample) // 15 + 1]
        offsets = self.sample - np.median(first, axis=0)
        squares = np.einsum("ij,ij->i", offsets, offsets)
        center: Array = self.sample[squares <= 100 * np.median(squares)].mean(axis=0)
        return center

    @cached_property
    def tamed(self) -> Array:
        """The centered sample with its outliers pulled in, so that they choose no axis.

        It only guides choices, so it is scaled to fit float32, whose products take half the time.
        """
        offsets = self.sample - self.center
        lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) + 1e-300
        usual = np.partition(lengths, rank := len(lengths) * 9 // 10)[rank]
        offsets /= np.maximum(usual, lengths)[:, None]
        return np.asarray(offsets, np.float32)

    @cached_property
    def principal(self) -> tuple[Array, Array]:
        """Principal axes as columns, and the share of variance that each prefix leaves out."""
        rows, basis = self.tamed, None
        if rows.shape[1] > 4 * MOST_AXES // 3:  # one step of power iteration finds their span
            span = rows.T @ (rows @ rows[spaced(len(rows), MOST_AXES)].T)
            basis = np.linalg.qr(span.astype(float))[0]
            rows = rows @ basis.astype(np.float32)
        variances, axes = np.linalg.eigh((rows.T @ rows).astype(float))
        total = np.einsum("ij,ij->i", self.tamed, self.tamed).sum(dtype=float) + 1e-300
        left_out = 1 - np.cumsum(variances[::-1]) / total
        return (axes if basis is None else basis @ axes)[:, ::-1], left_out

    @cached_property
    def widths(self) -> Array:
        """The numbers of principal axes that are worth trying for a scan over codes."""
        widths = np.unique(np.ceil(2 ** np.arange(0, 7, 0.25)).astype(int)) * 8 - 1
        return np.asarray(
            widths[widths < min(0.85 * self.sample.shape[1], self.principal[0].shape[1])]
        )

    def surviving(self, rank: int) -> Array:
        """For each width, the share of rows that it cannot tell from the nearest `rank`."""
        if rank not in self._shares:
            self._shares[rank] = self._surviving(rank)
        return self._shares[rank]

    def _surviving(self, rank: int) -> Array:
        widths = self.widths
        rows = self.tamed @ self.principal[0][:, : widths[-1]].astype(np.float32)
        picks = spaced(len(rows), 48)
        squares = np.einsum("ij,ij->i", self.tamed, self.tamed)
        sums = squares[picks, None] + squares
        reach = np.partition(sums - 2 * self.tamed[picks] @ self.tamed.T, rank)[:, rank, None]
        survivors, left = [], squares.copy()
        for start, stop in zip([0, *widths], widths, strict=False):
            part = rows[:, start:stop]
            sums -= 2 * part[picks] @ part.T
            left -= np.einsum("ij,ij->i", part, part)
            lengths = np.sqrt(left.clip(0))
            survivors.append((sums - 2 * lengths[picks, None] * lengths <= reach).sum())
        return np.asarray(np.array(survivors) / len(picks) / len(rows))
