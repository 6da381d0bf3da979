"""Sets under a measure. A set becomes the sparse row that holds its elements' weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.errors import InvalidRowsError
from nearspace.metrics.base import Axioms, Metric, Ruler
from nearspace.metrics.columnwise import Columnwise
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.sparse import OnSparse
from nearspace.points.bits import BitRows, read_bits
from nearspace.points.kinds import kind_of
from nearspace.points.ragged import rows_at
from nearspace.points.sets import Vocabulary, read_sets
from nearspace.points.sparse import Sparse, read_sparse
from nearspace.stored import stored

_ON_ROWS = {
    "hamming": OnSparse(Minkowski(1.0)),
    "jaccard": OnSparse(Columnwise("weighted_jaccard")),
    "dice": OnSparse(Columnwise("braycurtis")),
}


@stored("metrics.Measured")
@dataclass(frozen=True, eq=False)
class Measured(Metric):
    form: str
    vocabulary: Vocabulary
    weights: Array
    of_sets: bool = False  # whether the items list their elements, or have a column for each

    @property
    def axioms(self) -> Axioms:
        return self.base.axioms._replace(isolation=bool(self.weights.all()))

    @property
    def base(self) -> Metric:
        return _ON_ROWS[self.form]

    def fit(self, data: Any) -> Metric:
        return replace(self, of_sets=True) if kind_of(data) == "sets" else self

    def read(self, data: Any, like: Sparse | None = None) -> Sparse:
        rows = self._listed(data, like is not None) if self.of_sets else self._flagged(data)
        return replace(rows, amounts=self.weights[rows.codes])

    def _listed(self, data: Any, lone: bool) -> Sparse:
        sets = read_sets(data, lone)
        coded = sets.coded_by(self.vocabulary)
        if len(unknown := np.flatnonzero(coded.codes == len(self.weights))):
            element = sets.vocabulary.elements[sets.codes[unknown[0]]]
            rows = rows_at(sets.offsets, unknown)
            raise InvalidRowsError(rows, f"holds {element!r:.40}, which has no weight")
        return Sparse(coded.ascending(), sets.offsets, np.empty(0), len(self.weights))

    def _flagged(self, data: Any) -> Sparse:
        columns = len(self.weights)
        if kind_of(data) == "sparse":
            return read_sparse(data, columns)
        blank = BitRows(np.empty((0, 0), np.uint64), np.empty(0, np.int32), columns)
        flags = read_bits(data, blank).flags()
        if flags[:, columns:].any():
            raise ValueError(f"these rows have bits beyond the {columns} that have weights")
        owners, codes = np.nonzero(flags)
        offsets = np.searchsorted(owners, np.arange(len(flags) + 1))
        return Sparse(np.ascontiguousarray(codes), offsets, np.empty(0), columns)

    def ruler(self, sites: Sparse, queries: Sparse) -> Ruler:
        return self.base.ruler(sites, queries)

    def cost(self, sites: Sparse) -> float:
        return self.base.cost(sites)


def measured(form: str, weights: Any) -> Measured:
    named = isinstance(weights, Mapping)
    amounts = np.array(list(weights.values()) if named else weights, np.float64)
    if amounts.ndim != 1 or not ((amounts >= 0).all() and 0 < amounts.sum() < 1e300):
        raise ValueError("weights must be finite numbers, none negative and at least one positive")
    elements = tuple(weights if named else range(len(amounts)))
    return Measured(form, Vocabulary(elements), amounts, of_sets=named)
