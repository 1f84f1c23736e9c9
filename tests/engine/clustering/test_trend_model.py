"""Tests of the trend model: baskets, loadings, selection of k, validation and reproducibility."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from tests.support.io_data import make_series_dataset
from tests.support.synthetic_clusters import (
    cluster_with_all_methods,
    compute_recovery_score,
    get_model_selection,
    make_dataset_from_log_prices,
    make_unclustered_analysis,
    simulate_clustered_market,
)
from trendtui.engine import parallel
from trendtui.engine.clustering import (
    build_trend_model,
    compute_adjusted_rand_index,
    compute_consensus_matrix,
    fit_suggested_decomposition,
)
from trendtui.engine.clustering.factor_loadings import regress_on_factors
from trendtui.engine.config import CONSENSUS_METHOD, ClusteringKey, DataSource
from trendtui.engine.errors import OperationCancelledError
from trendtui.engine.io import read_dataset
from trendtui.engine.pipeline.stages import ensure_clustered, ensure_validated
from trendtui.engine.preprocessing import compute_returns_and_jumps
from trendtui.engine.progress import NULL_MONITOR, ProgressMonitor

pytestmark = pytest.mark.filterwarnings("error")


def cluster_dataset(dataset, **settings):
    return ensure_clustered(make_unclustered_analysis(dataset, **settings))


def cluster_returns(returns, **settings):
    return cluster_dataset(make_dataset_from_log_prices(returns.cumsum(axis=1)), **settings)


def simulate_returns(rng, cluster_count, stock_count, day_count):
    """Return the market factor, the trends, and stock returns in which stock `i` follows trend `i % cluster_count`."""
    market, trends = rng.normal(size=day_count), rng.normal(size=(cluster_count, day_count))
    return (
        market,
        trends,
        market + trends[np.arange(stock_count) % cluster_count] + rng.normal(size=(stock_count, day_count)),
    )


@pytest.fixture(scope="module")
def overlapping_analysis():
    """An analysis of overlapping clusters, whose labels are sensitive to any numerical difference."""
    return cluster_with_all_methods(
        simulate_clustered_market(5, 70, 250, seed=2, strength=0.33)[0], ks=(3, 4, 5, 6)
    )


@given(st.integers(0, 2**31), st.integers(1, 9))
def test_loadings_match_leave_one_out_nnls(seed, k):
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=60) * rng.normal(1, 1, (25, 1)) + rng.normal(size=(25, 60))) / 10
    baskets = rng.dirichlet(np.full(25, 0.3), k)
    loadings = regress_on_factors(rows, baskets @ rows, baskets.T)
    for index in range(25):
        trends = np.delete(baskets, index, axis=1) @ np.delete(rows, index, axis=0)
        weights, residual = nnls(trends.T, rows[index])
        np.testing.assert_allclose(loadings.weights[index] @ trends, weights @ trends, atol=1e-3)
        assert loadings.r_squared[index] == pytest.approx(
            1 - residual**2 / np.sum(rows[index] ** 2), abs=1e-4
        )
    assert loadings.weights.min() >= 0


def test_baskets_are_long_only_with_argmax_labels(overlapping_analysis):
    for assignment in get_model_selection(overlapping_analysis).assignments:
        fit = overlapping_analysis.results.get_fit(ClusteringKey(CONSENSUS_METHOD, assignment.k))
        is_assigned, cluster_labels = fit.labels >= 0, np.unique(fit.labels[fit.labels >= 0])
        assert fit.baskets.min() >= 0 and np.bincount(fit.labels[is_assigned])[cluster_labels].min() >= 2
        np.testing.assert_allclose(fit.baskets[cluster_labels].sum(axis=1), 1)
        np.testing.assert_allclose(fit.model_memberships.sum(axis=1), is_assigned)
        np.testing.assert_array_equal(
            fit.model_memberships.argmax(axis=1)[is_assigned], fit.labels[is_assigned]
        )
        np.testing.assert_array_equal(
            build_trend_model(overlapping_analysis.preprocessed, fit).member_loadings.labels, fit.labels
        )


def test_mixed_stock_has_split_membership_and_lower_confidence():
    rng = np.random.default_rng(0)
    market, trends, stock_returns = simulate_returns(rng, 4, 60, 1_500)
    mixed_returns = market + (trends[0] + trends[1]) / 2 + rng.normal(size=(8, 1_500))
    analysis = cluster_returns(np.vstack([stock_returns, mixed_returns]), ks=(4,))
    fit, assignment = analysis.selected_fit, get_model_selection(analysis).suggested
    np.testing.assert_allclose(fit.model_memberships[60:, fit.labels[:2]], 0.5, atol=0.12)
    assert fit.model_memberships[:60].max(axis=1).min() > 0.8
    assert assignment.is_core[:60].all() and not assignment.is_core[60:].all()


def test_funds_and_bonds_are_excluded_from_baskets():
    rng = np.random.default_rng(0)
    market, _, stock_returns = simulate_returns(rng, 4, 80, 750)
    fund = stock_returns.mean(axis=0) + 0.05 * rng.normal(size=750)
    analysis = cluster_returns(np.vstack([stock_returns, fund, rng.normal(size=750) - 0.3 * market]))
    fit = analysis.selected_fit
    assert fit.k == 4 and not fit.baskets[:, -2:].any()
    np.testing.assert_allclose(fit.model_memberships[-2], 0.25, atol=0.05)
    assert fit.r_squared[-2] > 0.95 and fit.labels[-1] == -1 and not fit.model_memberships[-1].any()


def make_named_dataset(returns, items):
    dates = pd.bdate_range("2020", periods=returns.shape[1])
    return make_series_dataset(pd.DataFrame(50 * np.exp(0.01 * returns.cumsum(axis=1).T), dates, items))


@pytest.mark.parametrize("stock_count", [3, 12, 30])
@pytest.mark.parametrize(
    "settings", [{}, {"transform": "neutral"}, {"transform": "log"}, {"preset": "paper"}]
)
def test_exchange_rates_and_indexes_are_in_no_basket(stock_count, settings):
    rng = np.random.default_rng(0)
    stock_returns = simulate_returns(rng, 2, stock_count, 300)[2]
    returns = np.vstack([rng.normal(size=(3, 300)), stock_returns[::2].mean(axis=0), stock_returns])
    items = ["EURUSD=X", "GBPUSD=X", "JPY=X", "^IDX", *(f"S{number}" for number in range(stock_count))]
    analysis = cluster_with_all_methods(make_named_dataset(returns, items), ks=(2,), **settings)
    assert len(analysis.results.fits) > 3
    for fit in analysis.results.fits:
        assert fit.labels[:3].tolist() == [-1, -1, -1] and fit.labels[3] >= 0
        assert not build_trend_model(analysis.preprocessed, fit).baskets[:, :4].any()


@pytest.mark.parametrize(
    "items",
    [
        [f"{code}=X" for code in ("EUR", "JPY", "CHF", "AUD", "SEK", "NZD", "NOK", "CAD")],
        [*(f"{code}=X" for code in ("EUR", "JPY", "CHF", "AUD", "SEK", "NZD")), "GLD", "SLV"],
        [*(f"^I{number}" for number in range(6)), "SPY", "EFA"],
    ],
    ids=["exchange rates", "mostly exchange rates", "mostly indexes"],
)
def test_dataset_of_untradable_series_is_clustered(items):
    returns = simulate_returns(np.random.default_rng(0), 2, 8, 500)[2]
    fit = cluster_dataset(make_named_dataset(returns, items), ks=(2,)).selected_fit
    assert compute_adjusted_rand_index(fit.labels + 1, np.arange(8) % 2) == 1


def test_highly_correlated_cluster_is_not_screened_out():
    rng = np.random.default_rng(0)
    market, _, stock_returns = simulate_returns(rng, 3, 60, 750)
    correlated_returns = market + 2 * rng.normal(size=750) + 0.3 * rng.normal(size=(8, 750))
    labels = cluster_returns(np.vstack([stock_returns, correlated_returns])).selected_fit.labels
    assert compute_adjusted_rand_index(labels + 1, np.append(np.arange(60) % 3, [3] * 8)) == 1


def test_short_history_loadings_use_observed_days():
    rng = np.random.default_rng(0)
    market, trends, stock_returns = simulate_returns(rng, 3, 45, 900)
    analysis = cluster_returns(stock_returns, ks=(3,))
    short_returns = (market + trends[[1, 2]] + rng.normal(size=(2, 900)))[:, 1:]
    short_returns[0, :-150] = short_returns[1, :-10] = np.nan
    loadings = build_trend_model(analysis.preprocessed, analysis.selected_fit).estimate_loadings(
        short_returns
    )
    assert (
        loadings.labels.tolist() == [analysis.selected_fit.labels[1], -1]
        and loadings.membership_weights[0].max() > 0.8
    )


def test_independent_markets_form_two_clusters():
    rng, true_labels = np.random.default_rng(0), np.arange(40) // 20
    analysis = cluster_returns(rng.normal(size=(2, 400))[true_labels] + rng.normal(size=(40, 400)))
    assert (analysis.selected_fit.k, get_model_selection(analysis).validation_level) == (2, "strong")
    assert compute_adjusted_rand_index(analysis.selected_fit.labels, true_labels) == 1


@pytest.mark.parametrize("cluster_count", [5, 15])
def test_true_k_is_selected_without_sweep(cluster_count):
    dataset, true_labels = simulate_clustered_market(cluster_count, 8 * cluster_count, 600, seed=0)
    analysis = cluster_dataset(dataset)
    assert (analysis.selected_fit.k, get_model_selection(analysis).validation_level) == (
        cluster_count,
        "strong",
    )
    assert compute_recovery_score(analysis, true_labels) >= 0.95 and analysis.results.fits == (
        analysis.selected_fit,
    )


def test_nested_clusters_are_recovered():
    rng, labels = np.random.default_rng(0), np.arange(96) % 12
    trends = 0.6 * rng.normal(size=(3, 600))[labels % 3] + 0.5 * rng.normal(size=(12, 600))[labels]
    analysis = cluster_returns(rng.normal(size=600) + trends + rng.normal(size=(96, 600)))
    assert compute_adjusted_rand_index(analysis.selected_fit.labels + 1, labels) == 1


def test_fixed_k_range_adds_larger_k_advice():
    analysis = cluster_with_all_methods(simulate_clustered_market(6, 60, 500, seed=0)[0], ks=(4, 5))
    assert analysis.get_k_values("nmf") == analysis.get_k_values(CONSENSUS_METHOD) == (4, 5)
    assert "a larger -k may find more" in get_model_selection(analysis).reasons[-1]


@pytest.mark.parametrize("case", ["one large cluster", "wide betas", "betas by cluster", "weak trends"])
def test_clusters_are_recovered_in_difficult_markets(case):
    rng, stock_indices = np.random.default_rng(1), np.arange(150)
    labels = (
        np.where(stock_indices < 80, 0, 1 + stock_indices % 4)
        if case == "one large cluster"
        else stock_indices % 5
    )
    betas = {"wide betas": rng.uniform(0.2, 2.5, 150), "betas by cluster": 0.3 + 0.4 * labels}
    beta = betas.get(case, rng.uniform(0.5, 1.5, 150))
    trends = (0.28 if case == "weak trends" else 0.5) * rng.normal(size=(5, 800))
    returns = np.outer(beta, rng.normal(size=800)) + trends[labels] + rng.normal(size=(150, 800))
    assert (
        compute_adjusted_rand_index(labels, cluster_returns(returns, ks=(4, 5, 6)).selected_fit.labels + 1)
        >= 0.95
    )


def test_singleton_stock_is_unassigned():
    rng = np.random.default_rng(0)
    trends = rng.normal(size=(3, 300))[[0] * 10 + [1] * 10 + [2]]
    labels = cluster_returns(trends + 0.5 * rng.normal(size=(21, 300)), ks=(3,)).selected_fit.labels
    assert labels[-1] == -1 and not set(labels[:10]) & set(labels[10:20])


def assert_same_clustering(first, second):
    """Assert that two analyses have equal labels, confidence and scores, matching their items by name."""
    item_indices = pd.Index(second.preprocessed.items).get_indexer(first.preprocessed.items)
    for first_fit, second_fit in zip(first.results.fits, second.results.fits, strict=True):
        np.testing.assert_array_equal(first_fit.labels, second_fit.labels[item_indices])
    expected, actual = get_model_selection(first), get_model_selection(second)
    np.testing.assert_array_equal(expected.suggested.confidence, actual.suggested.confidence[item_indices])
    assert (expected.scores, expected.reasons) == (actual.scores, actual.reasons)


def test_clustering_is_invariant_to_stock_order(overlapping_analysis):
    dataset, order = overlapping_analysis.dataset, np.random.default_rng(0).permutation(70)
    shuffled = replace(
        dataset,
        series=dataset.series.iloc[:, order],
        numeric_data=dataset.numeric_data.iloc[order],
        text_data=dataset.text_data.iloc[order],
    )
    assert_same_clustering(overlapping_analysis, cluster_with_all_methods(shuffled, ks=(3, 4, 5, 6)))


def test_clustering_is_invariant_to_thread_count(overlapping_analysis, monkeypatch):
    monkeypatch.setattr(parallel, "get_worker_count", lambda: 3)
    assert_same_clustering(
        overlapping_analysis, cluster_with_all_methods(overlapping_analysis.dataset, ks=(3, 4, 5, 6))
    )


def test_suggested_decomposition_matches_selected_fit(overlapping_analysis):
    fit = fit_suggested_decomposition(
        overlapping_analysis.preprocessed, overlapping_analysis.config.settings, NULL_MONITOR
    )
    np.testing.assert_array_equal(fit.labels, overlapping_analysis.selected_fit.labels)


def test_consensus_matrix_equals_vote_coassociation(overlapping_analysis):
    assignment = get_model_selection(overlapping_analysis).suggested
    full_matrix, block_matrix = compute_consensus_matrix(assignment), compute_consensus_matrix(assignment, 10)
    votes = assignment.votes[full_matrix.item_indices]
    coassociation = ((votes[:, None] == votes) & (votes >= 0)).mean(axis=2)
    np.testing.assert_allclose(full_matrix.coassociation, coassociation, atol=1e-6)
    np.testing.assert_allclose(
        block_matrix.coassociation, coassociation.reshape(10, 7, 10, 7).mean(axis=(1, 3)), atol=1e-6
    )


def test_cross_validation_can_be_cancelled():
    monitor = ProgressMonitor(
        lambda progress: monitor.cancel() if "Cross-validating" in progress.stage else None
    )
    with pytest.raises(OperationCancelledError):
        ensure_clustered(
            make_unclustered_analysis(simulate_clustered_market(3, 20, 100, seed=0)[0], ks=(3,)), monitor
        )


@pytest.mark.parametrize(
    ("stock_count", "day_count", "transform"), [(20, 300, "returns"), (28, 60, "log"), (60, 400, "returns")]
)
def test_market_factor_alone_has_level_none(stock_count, day_count, transform):
    selection = get_model_selection(
        cluster_dataset(simulate_clustered_market(0, stock_count, day_count, seed=0)[0], transform=transform)
    )
    assert selection.validation_level == "none" and "chance" in selection.reasons[0]


def test_continuous_factor_exposure_has_level_weak():
    rng = np.random.default_rng(0)
    style = 0.6 * np.outer(rng.normal(size=100), rng.normal(size=600))
    selection = get_model_selection(
        cluster_returns(rng.normal(size=600) + style + rng.normal(size=(100, 600)))
    )
    assert selection.validation_level == "weak"


def test_low_strength_trends_have_level_weak():
    selection = get_model_selection(
        cluster_dataset(simulate_clustered_market(4, 80, 300, seed=0, strength=0.33)[0])
    )
    assert selection.validation_level == "weak" and "depends on the sample" in selection.reasons[0]


@pytest.mark.parametrize(
    ("timing", "expected_reason"), [("stale", "Stale prices"), ("shifted", "close hours apart")]
)
@pytest.mark.parametrize("cluster_count", [0, 3])
def test_non_synchronous_prices_are_reported_and_corrected(timing, expected_reason, cluster_count):
    dataset, true_labels = simulate_clustered_market(cluster_count, 90, 700, seed=1, timing=timing)
    analysis = cluster_dataset(dataset)
    selection = get_model_selection(analysis)
    assert any(expected_reason in reason for reason in selection.reasons)
    if cluster_count:
        assert (
            selection.validation_level == "strong" and compute_recovery_score(analysis, true_labels) >= 0.95
        )
    else:
        assert selection.validation_level == "none"


def test_mean_reversion_is_not_reported_as_lag():
    rng = np.random.default_rng(0)
    overshoot = np.outer(np.arange(40) % 2, np.diff(rng.normal(size=501)))
    returns = rng.normal(size=500) + 0.5 * overshoot + rng.normal(size=(40, 500))
    assert not any(
        "hours apart" in reason for reason in get_model_selection(cluster_returns(returns, ks=(2,))).reasons
    )


def test_validation_level_depends_on_label_noise():
    dataset, true_labels = simulate_clustered_market(4, 60, 400, seed=0)
    analysis = cluster_dataset(dataset, ks=(4,))
    rng = np.random.default_rng(0)
    label_array = true_labels.to_numpy()
    noisy_labels = np.where(rng.random(60) < 0.35, rng.permutation(label_array), label_array)
    for labels, expected_level in (
        ((label_array + 1) % 4, "strong"),
        (noisy_labels, "weak"),
        (rng.permutation(label_array), "none"),
    ):
        fit = replace(analysis.selected_fit, labels=labels)
        assert ensure_validated(analysis, fit).get_validation(fit).level == expected_level


def test_real_trends_explain_next_year_returns():
    dataset, gains = read_dataset(DataSource(("sp500",))), []
    for year in range(2010, 2017):
        start, end, test_end = (date(year + offset, 1, 3) for offset in (-3, 0, 1))
        analysis = make_unclustered_analysis(dataset, ks=(11,), start=start, end=end)
        model = build_trend_model(
            analysis.preprocessed,
            fit_suggested_decomposition(analysis.preprocessed, analysis.config.settings, NULL_MONITOR),
        )
        gains.append(
            model.compute_out_of_sample_gain(
                compute_returns_and_jumps(dataset, analysis.preprocessed.items, end, test_end)[0]
            )
        )
    assert np.mean(gains) >= 0.104


def test_real_funds_have_mixed_or_no_membership(real_data_directory):
    files = (real_data_directory / "sp500" / "prices.csv.gz", real_data_directory / "funds" / "prices.csv")
    analysis = cluster_dataset(read_dataset(DataSource(tuple(map(str, files)))))
    fit, get_row_index = analysis.selected_fit, analysis.preprocessed.items.index
    assert [fit.labels[get_row_index(fund)] for fund in ("TLT", "AGG", "GLD")] == [-1] * 3
    assert (
        np.sum(fit.model_memberships[get_row_index("SPY")] > 0.05) >= 5
        and not fit.baskets[:, get_row_index("SPY")].any()
    )


def test_use_option_accepts_k_outside_default_range():
    analysis = make_unclustered_analysis(simulate_clustered_market(3, 40, 200, seed=0)[0])
    use_option_analysis = replace(
        analysis, config=replace(analysis.config, use=ClusteringKey(CONSENSUS_METHOD, 11))
    )
    assert ensure_clustered(use_option_analysis).selected_fit.k == 11
