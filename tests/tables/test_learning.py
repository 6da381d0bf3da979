import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from nearspace.tables import learn_weights, metric

RULES = {
    "line": lambda x: x[:, 0] + x[:, 1] > 0,
    "quadrants": lambda x: x[:, 0] * x[:, 1] > 0,
    "ring": lambda x: np.hypot(x[:, 0], x[:, 1]) > 1.18,
}


def accuracy(x, y):
    return KNeighborsClassifier().fit(x[:600], y[:600]).score(x[600:], y[600:])


@pytest.mark.parametrize("rule", RULES)
def test_two_useful_columns_are_found_among_fifty_of_noise(rule):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2000, 52))
    y = RULES[rule](x) ^ (generator.random(2000) < 0.03)
    raw = x * 10.0 ** generator.integers(-3, 4, 52)
    weights = learn_weights(raw[:600], y[:600])
    assert accuracy(raw * np.sqrt(weights), y) >= accuracy(x[:, :2], y) - 0.02


def test_a_target_column_weighs_a_mixed_table_and_is_no_feature():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(400, 4)), columns=list("abcd"))
    frame["plan"], frame["region"] = generator.choice(list("xyz"), (2, 400))
    frame["spend"] = frame.a + 3 * (frame.plan == "x") + generator.normal(0, 0.1, 400)
    frame.loc[::9, "spend"] = np.nan
    fitted = metric(target="spend").fit(frame)
    assert fitted.schema.used == ("a", "plan")
    assert "left out (no help with spend): b, c, d, region" in str(fitted)
    assert len(fitted.read(frame[["a", "plan"]])) == 400


@pytest.mark.parametrize(
    ("target", "message"),
    [(np.ones(50), "same in every row"), (np.arange(49), "49 targets"), ([None] * 50, "at least")],
)
def test_a_useless_target_is_refused(target, message):
    with pytest.raises(ValueError, match=message):
        learn_weights(np.random.default_rng(0).random((50, 2)), target)


def test_a_target_of_noise_is_refused_even_if_a_column_survives_the_pruning():
    generator = np.random.default_rng(7)
    x, y = generator.normal(size=(100, 6)), generator.normal(size=100)
    with pytest.raises(ValueError, match="no column helps"):
        learn_weights(x, y)
