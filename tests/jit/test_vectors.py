import numpy as np

from nearspace._jit import interpreted, kernel
from nearspace._jit.vectors import at


@kernel
def fifth(array):
    return at(array, 4)


def test_at_counts_elements_from_the_start_of_an_array_of_any_shape():
    matrix = np.arange(10, 16, dtype=np.float32).reshape(2, 3)
    with interpreted():
        assert fifth(matrix) == 14
    assert fifth(matrix) == 14
