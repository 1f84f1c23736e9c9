"""Tests the transform and the minority groups that are fitted to each column."""

import numpy as np
import pytest
import scipy

from trendtui.engine.preprocessing import fit_column_mixtures

pytestmark = pytest.mark.filterwarnings("error")


def find_group_rows(column):
    groups = fit_column_mixtures(("ratio",), column[:, None]).minority_groups
    return sorted(np.flatnonzero(group.is_member).tolist() for group in groups)


def test_groups_on_both_sides_exclude_missing_values():
    column = np.random.default_rng(0).normal(size=1_000)
    column[:30] += 12
    column[30:100] -= 12
    column[-50:] = np.nan
    assert find_group_rows(column) == [list(range(30)), list(range(30, 100))]


@pytest.mark.parametrize(
    ("distribution", "parameter"),
    [("pareto", 1), ("standard_t", 3), ("gamma", 0.5), ("poisson", 2), ("lognormal", 0)],
)
def test_long_tail_is_not_minority_group(distribution, parameter):
    values = getattr(np.random.default_rng(0), distribution)(parameter, size=(500, 10)).astype(float)
    assert not fit_column_mixtures(tuple("abcdefghij"), values).minority_groups


def test_transform_removes_strong_skew():
    values = np.random.default_rng(0).lognormal(0, 1.6, (1_000, 1))
    assert abs(scipy.stats.skew(fit_column_mixtures(("ratio",), values).scaling(values)[:, 0])) < 0.3


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(np.full(100, np.nan), id="empty"),
        pytest.param(np.arange(100.0) % 2, id="binary"),
        pytest.param(np.repeat([0.0, 1.0], [901, 100]), id="nearly constant"),
        pytest.param(np.append(np.arange(99.0), 1e300), id="huge value"),
        pytest.param(np.append(np.arange(999.0), 1e300), id="huge clipped value"),
        pytest.param(np.arange(100.0) * 1e-300, id="tiny values"),
    ],
)
def test_degenerate_column_has_finite_scores(column):
    assert np.isfinite(fit_column_mixtures(("ratio",), column[:, None]).scaling.knot_scores).all()
