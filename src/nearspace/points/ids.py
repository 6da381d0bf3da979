"""Items that are only numbers: the nodes of a graph, or the rows of a matrix of distances."""

from typing import Any

import numpy as np

from nearspace.errors import InvalidRowsError
from nearspace.points.dense import Dense, read_dense


def read_ids(data: Any, limit: int) -> Dense:
    """One column of whole numbers below `limit`."""
    values = read_dense(data).values
    if values.shape[1] != 1:
        raise ValueError(f"each item is one number from 0 to {limit - 1}, not {values.shape[1]}")
    if len(rows := np.flatnonzero((values < 0) | (values >= limit) | (values % 1 != 0))):
        raise InvalidRowsError(
            rows, f"is {values[rows[0], 0]:g}, not a whole number from 0 to {limit - 1}"
        )
    return Dense(values.astype(np.int64))
