import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearspace as ns
from nearspace._jit import interpreted

VALUES = np.random.default_rng(0).lognormal(size=(20, 3)) * [1, 5, 100]
FRAME = pd.DataFrame(VALUES, columns=list("abc")).assign(plan=list("xy") * 10)


@pytest.fixture(autouse=True)
def plain_python():
    with interpreted():
        yield


def test_a_share_is_the_columns_part_of_the_squared_distance():
    found = ns.explain(FRAME, k=2)
    squares = ((VALUES[:, None] - VALUES[found.indices]) / VALUES.std(axis=0)) ** 2
    assert found.columns == ("a", "b", "c", "plan")
    assert_allclose(found.shares[..., :3], squares / found.distances[..., None] ** 2)
    assert_allclose(found.shares.sum(axis=2), 1)


@pytest.mark.parametrize("data", [FRAME, VALUES], ids=["table", "array"])
def test_a_match_survives_if_a_search_under_that_scaling_finds_it(data):
    found = ns.explain(data, k=2)
    assert set(found.survives) >= {"robust", "range"}
    for scale, survives in found.survives.items():
        again = ns.Index(data, method="scan", scale=scale).knn(k=2).indices
        assert_array_equal(survives, (found.indices[:, :, None] == again[:, None]).any(axis=2))
    assert 0 < found.stable.mean() < 1


def test_shares_of_other_norms():
    assert ns.tables.shares([0, 0], [1, 3], "manhattan") == {"column2": 0.75, "column1": 0.25}
    assert ns.tables.shares([1, 2], [1, 2]) == {"column1": 0, "column2": 0}
    with pytest.raises(ValueError, match="sum over columns"):
        ns.explain(VALUES, metric="cosine")
