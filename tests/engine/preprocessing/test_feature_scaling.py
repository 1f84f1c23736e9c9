import numpy as np
import pandas as pd
import pytest

from trendtui.engine.preprocessing.features import compute_price_features, scale_features
from trendtui.engine.preprocessing.panel import Panel

NO_CATEGORIES = pd.DataFrame()


@pytest.mark.parametrize("scaling", ["rank", "winsor", "zscore"])
def test_missing_values_imputed_with_median(scaling):
    numbers = pd.DataFrame({"a": [1, 2, np.nan, 1e300, np.inf], "flat": 3.0, "void": np.nan})
    features = scale_features(numbers, NO_CATEGORIES, scaling)
    assert features.names == ("a",)
    assert features.is_missing[:, 0].tolist() == [False, False, True, False, True]
    assert features.matrix[2] == features.matrix[4] == features.matrix[1]
    assert features.matrix.mean() == pytest.approx(0)
    assert features.diagnostics[0].details == ("a: 2 missing",)
    assert "flat (constant), void (empty)" in features.diagnostics[1].message


def test_rank_scaling_invariant_to_monotonic_transform():
    values = np.random.default_rng(0).normal(size=500)
    matrix = scale_features(pd.DataFrame({"a": values, "b": np.exp(9 * values)}), NO_CATEGORIES).matrix
    assert np.array_equal(matrix[:, 0], matrix[:, 1])
    assert matrix.std() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("scaling", ["rank", "winsor"])
def test_rare_flag_has_bounded_scaled_range(scaling):
    features = scale_features(pd.DataFrame({"flag": 1.0 * (np.arange(1000) < 5)}), NO_CATEGORIES, scaling)
    assert features.kinds == ("flag",)
    assert 2 < np.ptp(features.matrix) < 4


def test_categorical_feature_excluded_from_clustering_matrix():
    text = pd.DataFrame({"sector": ["b", "a", "b", "", "a", "b"], "code": list("uvwxyz")})
    features = scale_features(pd.DataFrame({"x": np.arange(6.0)}), text)
    assert (features.names, features.levels[1]) == (("x", "sector"), ("b", "a"))
    assert features.feature_indices.tolist() == [0, 1, 1]
    assert features.matrix.shape == (6, 1)
    assert features.is_missing[3, 1] and not features.scaled[3, 1:].any()


@pytest.mark.parametrize("scaling", ["rank", "winsor", "zscore"])
def test_scaling_invariant_to_row_order(scaling):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.lognormal(size=(500, 3)).round(2)).mask(rng.random((500, 3)) < 0.1)
    permutation = rng.permutation(500)
    original, shuffled = (
        scale_features(frame, NO_CATEGORIES, scaling) for frame in (numbers, numbers.iloc[permutation])
    )
    assert np.array_equal(original.scaled[permutation], shuffled.scaled)


@pytest.mark.parametrize("periods_per_year", [252, 12])
def test_price_features_match_closed_form_values(periods_per_year):
    log_returns = np.tile([0.02, -0.01], 30)
    log_prices = np.outer([1, 2, 0], np.r_[0, np.cumsum(log_returns)])
    dates = np.datetime64("2020-01-01") + np.arange(61)
    features = compute_price_features(
        Panel(("market", "double", "flat"), dates, log_prices, periods_per_year)
    )
    assert features["beta"].tolist() == pytest.approx([1, 2, 0])
    assert features.loc["market", "volatility"] == pytest.approx(0.015 * periods_per_year**0.5)
    assert features.loc["market", "annual_return"] == pytest.approx(np.expm1(0.005 * periods_per_year))
    assert features.loc["double", "max_drawdown"] == pytest.approx(1 - np.exp(-0.02))
    assert np.isnan(features.loc["flat", "skew"])
