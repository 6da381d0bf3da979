"""One-to-one matching among candidate pairs."""

import numpy as np

from nearspace._jit import Array

_LEVELS = 2**24  # SciPy's solver can cycle on fractions, so costs are rounded to whole numbers


def least_total(rows: Array, columns: Array, costs: Array) -> Array:
    """Which pairs to take so that no row or column is in two: as many as can be, and of those the
    ones with the least total cost, up to one part in 16 million of the range of costs for each.

    >>> least_total(np.array([0, 0, 1]), np.array([5, 7, 5]), np.array([1.0, 3.0, 2.0]))
    array([False,  True,  True])
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(rows):
        return np.zeros(0, bool)
    left, right = (np.unique(side, return_inverse=True)[1] for side in (rows, columns))
    height, width = int(left.max()) + 1, int(right.max()) + 1
    whole = 1 + np.round((costs - costs.min()) / (np.ptp(costs) or 1) * _LEVELS)
    # Each row may take a column of its own instead, at more than all real pairs together cost.
    own, unmatched = np.arange(height), np.full(height, (_LEVELS + 1.0) * (height + 1))
    places = (np.r_[left, own].astype(np.int32), np.r_[right, width + own].astype(np.int32))
    partners = min_weight_full_bipartite_matching(csr_array((np.r_[whole, unmatched], places)))[1]
    return np.asarray(partners[left] == right)
