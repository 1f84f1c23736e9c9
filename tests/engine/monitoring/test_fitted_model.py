"""Tests of the `FittedModel` contract on prices and on a table, and of the typed fields of its reasons."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from tests.support.monitoring_data import (
    MixtureGenerator,
    ReturnGenerator,
    make_clustered_analysis,
    make_dataset_from_returns,
    make_feature_dataset,
)
from trendtui.engine.clustering import TableClusterer, get_trend_model
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.monitoring import FeatureChange, ModelStatistic, Reason, StatisticKind, get_fitted_model
from trendtui.engine.reporting.reason_text import ReasonFormatter

CLUSTER_COUNT = 3
TRUE_LABELS = np.arange(60) % CLUSTER_COUNT
BREAK_DATE = date(2021, 3, 31)


@pytest.fixture(scope="module")
def analyses():
    rng = np.random.default_rng(0)
    returns = ReturnGenerator.from_random(CLUSTER_COUNT, 300, rng).sample_returns(TRUE_LABELS, rng)
    values = MixtureGenerator.from_random(CLUSTER_COUNT, 5, "normal", rng).sample_rows(TRUE_LABELS, rng)
    datasets = {"prices": make_dataset_from_returns(returns), "table": make_feature_dataset(values)}
    return {kind: make_clustered_analysis(dataset, k=CLUSTER_COUNT) for kind, dataset in datasets.items()}


@pytest.fixture(params=["prices", "table"])
def model(request, analyses):
    return get_fitted_model(analyses[request.param], analyses[request.param].selected_fit)


def test_predict_reproduces_fitted_labels(model):
    np.testing.assert_array_equal(model.predict(model.analysis.dataset).labels, model.fit.labels)


def test_transform_returns_normalized_weights(model):
    weights = model.transform(model.analysis.dataset).weights
    assert weights.shape == (len(TRUE_LABELS), CLUSTER_COUNT)
    np.testing.assert_allclose(weights.sum(axis=1), model.fit.labels >= 0, atol=1e-6)


def test_outlier_scores_follow_item_order(model):
    assert tuple(outlier.item for outlier in model.score_outliers()) == model.analysis.preprocessed.items


def test_transfer_to_identical_data_has_no_moves(model):
    transferred = model.transfer_clusters(model.analysis, model.align_items(model.analysis))
    np.testing.assert_array_equal(transferred.fit.labels, model.fit.labels)
    assert transferred.moves == []


def test_predict_rejects_other_kind_of_data(model, analyses):
    [other_analysis] = (analysis for analysis in analyses.values() if analysis is not model.analysis)
    with pytest.raises(TrendtuiError, match="The saved analysis is of"):
        model.predict(other_analysis.dataset)


def test_trend_model_is_cached(analyses):
    preprocessed, fit = analyses["prices"].preprocessed, analyses["prices"].selected_fit
    assert get_trend_model(preprocessed, fit) is get_trend_model(preprocessed, fit)


def test_surrogate_model_is_fitted_once(analyses, monkeypatch):
    fitted_keys, fit_model = [], TableClusterer.fit_model

    def record_fit(clusterer, fit):
        fitted_keys.append(fit.clustering_key)
        return fit_model(clusterer, fit)

    monkeypatch.setattr(TableClusterer, "fit_model", record_fit)
    analysis = analyses["table"]
    for _ in range(2):
        analysis = replace(analysis, results=replace(analysis.results, models={}))
        get_fitted_model(analysis, analysis.selected_fit).score_outliers()
    assert fitted_keys == [analysis.selected_fit.clustering_key]


def test_structural_break_names_and_text(analyses):
    banks, chips = (ModelStatistic(StatisticKind.MEMBERSHIP_WEIGHT, name) for name in ("Banks", "Chips"))
    reasons = [
        Reason.from_statistic(banks._replace(since=BREAK_DATE), 0.1, 0.8),
        Reason.from_statistic(banks._replace(is_before_break=True), 0.9, 0.8),
        Reason.from_statistic(chips._replace(since=BREAK_DATE), 0.7, 0.8),
    ]
    assert [reason.feature for reason in reasons] == [
        "share of Banks since 2021-03-31",
        "share of Banks until then",
        "share of Chips since 2021-03-31",
    ]
    assert ReasonFormatter(analyses["prices"]).format_reasons(reasons) == (
        "its blend was 90% Banks, but since 2021-03-31 is 10% Banks and 70% Chips"
    )


def test_date_in_cluster_name_is_not_parsed(analyses):
    statistic = ModelStatistic(StatisticKind.MEMBERSHIP_WEIGHT, "Held since 2020-01-01")
    formatter = ReasonFormatter(analyses["prices"])
    reason, change = (
        record_type.from_statistic(statistic, 0.6, 0.8) for record_type in (Reason, FeatureChange)
    )
    assert formatter.format_reasons([reason]) == "a blend of 60% Held since 2020-01-01"
    assert formatter.format_changes([change]) == "Held since 2020-01-01 60% to 80% of its blend"
