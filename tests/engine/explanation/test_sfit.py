"""Tests of the public `sfit` function, which applies the Single Feature Introduction Test to any model."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, quantile_test
from sklearn.linear_model import LinearRegression

from trendtui.engine.errors import TrendtuiError
from trendtui.engine.explanation.sfit import sfit

X = np.random.default_rng(0).normal(size=(3000, 7))


def compute_absolute_error(predicted, y):
    return np.abs(predicted - y)


def compute_target(x):
    return x[:, 0] + 2 * x[:, 1] * x[:, 2] + 2 * x[:, 3] * x[:, 4] * x[:, 5]


def get_significant_sets(effects):
    return {effect.columns for effect in effects if effect.significant}


def test_sfit_matches_reference_implementation(real_data_directory):
    reference_directory = real_data_directory / "sfit_reference"
    model = dict(np.load(reference_directory / "model.npz"))
    expected = json.loads((reference_directory / "expected.json").read_text())["significant"]

    def predict(x):
        for layer in "12":
            x = np.maximum(x @ model["w" + layer] + model["b" + layer], 0)
        return (x @ model["w3"] + model["b3"]).ravel()

    effects = sfit(predict, compute_absolute_error, model["x"], model["y"])
    medians = {effect.columns: effect.median for effect in effects if effect.significant}
    assert medians == pytest.approx(
        {tuple(entry["columns"]): entry["median"] for entry in expected}, abs=1e-4
    )


def test_sfit_stops_when_no_higher_order_remains():
    second_order = sfit(compute_target, compute_absolute_error, X, compute_target(X))
    assert get_significant_sets(second_order) == {(0,), (1, 2)} and second_order.higher_order_remains
    all_orders = sfit(compute_target, compute_absolute_error, X, compute_target(X), order=7)
    assert (
        get_significant_sets(all_orders) == {(0,), (1, 2), (3, 4, 5)} and not all_orders.higher_order_remains
    )
    assert max(len(effect.columns) for effect in all_orders) == 3


def test_interval_and_p_value_match_scipy():
    x, y = X[:41, :1], X[:41, 0] + X[:41, 1]
    (effect,) = sfit(np.ravel, compute_absolute_error, x, y, alpha=0.05, beta=0)
    gains = np.abs(y) - np.abs(y - x[:, 0])
    assert effect.ci == pytest.approx(tuple(quantile_test(gains).confidence_interval(0.95)))
    assert effect.p == pytest.approx(binomtest((gains > 0).sum(), 41, alternative="greater").pvalue)
    assert effect.median == pytest.approx(np.median(gains))


def test_predict_calls_are_batched_and_bounded():
    x, batch_sizes = np.random.default_rng(0).normal(size=(100, 300)), []
    sfit(
        lambda rows: batch_sizes.append(rows.size) or rows[:, 0], compute_absolute_error, x, x[:, 0], order=1
    )
    assert len(batch_sizes) < 20 and max(batch_sizes) <= 1_000_000


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"x": X[:, 0]}, "rows × features"),
        ({"x": X * np.nan}, "NaN"),
        ({"y": np.zeros(3)}, "rows to match x"),
        ({"loss": lambda predicted, y: compute_absolute_error(predicted, y).mean()}, "one number per row"),
        ({"alpha": 5}, "alpha"),
        ({"beta": -1}, "beta"),
        ({"order": 0}, "order"),
    ],
)
def test_invalid_argument_error_names_problem(overrides, message):
    with pytest.raises(TrendtuiError, match=message):
        sfit(
            **{"predict": compute_target, "loss": compute_absolute_error, "x": X, "y": compute_target(X)}
            | overrides
        )


def test_sfit_import_skips_heavy_libraries():
    code = (
        "import sys, trendtui.engine.explanation.sfit, trendtui.engine.explanation.item_explanation;"
        "sys.exit(bool({'torch', 'sklearn', 'scipy.stats'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_effects_use_data_frame_column_labels():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(300, 3)), columns=["size", "debt", "cash"])
    y = 2 * x["debt"]
    model = LinearRegression().fit(x, y)  # it would warn if it were given arrays
    for predict in (model.predict, lambda array: 2 * array[:, 1]):
        effects = sfit(predict, compute_absolute_error, x, y)
        significant = [(effect.columns, effect.features) for effect in effects if effect.significant]
        assert significant == [((1,), ("debt",))]
