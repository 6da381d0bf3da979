import numpy as np
import pandas as pd
import pytest

from nearspace._jit import interpreted


@pytest.fixture
def plain_python():
    with interpreted():
        yield


@pytest.fixture
def customers():
    """Makes a frame with a column of each kind, blanks among the numbers and the categories."""

    def make(rows=24, seed=0):
        generator = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {
                "customer_id": [f"{row:05}" for row in range(rows)],
                "km": generator.integers(0, 9, rows) / 2,
                "spend": generator.lognormal(7, 1, rows).round(2),
                "plan": generator.choice(["basic", "plus", "family"], rows),
                "member": generator.random(rows) < 0.5,
                "joined": pd.Timestamp("2020-01-01")
                + pd.to_timedelta(generator.integers(0, 900, rows), "D"),
                "country": "NL",
            }
        )
        frame.loc[1::7, "spend"] = np.nan
        frame.loc[2::11, "plan"] = None
        return frame

    return make
