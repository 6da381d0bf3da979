import numpy as np
import pytest

from nearspace.approximate.ivf.codes import ROUNDING, codes_of, multiply, new_tallies, stripes_of


@pytest.mark.parametrize("columns", [9, 96, 731, 1500, 16_384])
@pytest.mark.parametrize("kind", ["normal", "signs", "one half"])
def test_products_never_overflow_and_err_as_stated(kind, columns):
    """Numbers that are all alike all round the same way, and a vector meets itself."""
    rows = np.random.default_rng(0).normal(size=(32, columns))
    if kind != "normal":
        rows = np.sign(rows) * (np.arange(columns) % 4 < (2 if kind == "one half" else 4))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    products, asked = np.empty((21, 32), np.float32), np.arange(21)
    multiply(stripes_of(rows), codes_of(rows), asked, new_tallies(), products)
    errors = products - rows[asked] @ rows.T
    assert np.abs(errors).max() < 0.03
    if kind == "normal" and columns > 100:
        assert np.median(np.abs(errors)) < 1.2 * ROUNDING
