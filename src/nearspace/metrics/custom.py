"""Everything that you need to write a compiled metric of your own.

Subclass `Metric` and give it three things: its `axioms`, a `read` method that calls one of the
readers here, and a `kernel` method that returns a `@record` that derives from `DistanceKernel`.
"""

from nearspace._jit import Array, inline, record
from nearspace.errors import InvalidRowsError
from nearspace.metrics.base import METRIC, PSEUDOMETRIC, Axioms, DistanceKernel, Embedding, Metric
from nearspace.points.bits import read_bits
from nearspace.points.dense import read_dense
from nearspace.points.sets import read_sets
from nearspace.points.sparse import read_sparse
from nearspace.points.strings import read_strings

__all__ = [
    "METRIC",
    "PSEUDOMETRIC",
    "Array",
    "Axioms",
    "DistanceKernel",
    "Embedding",
    "InvalidRowsError",
    "Metric",
    "inline",
    "read_bits",
    "read_dense",
    "read_sets",
    "read_sparse",
    "read_strings",
    "record",
]
