import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from trendtui.engine.config import InMemoryInput
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.labeling.cluster_names import (
    apply_requested_names,
    format_cluster_title,
    get_cluster_description,
    get_cluster_id,
    get_cluster_name,
    list_cluster_labels,
    rename_cluster,
)


def list_names(analysis, fit):
    return [get_cluster_name(analysis, fit, label) for label in list_cluster_labels(fit)]


def test_sector_name_requires_member_majority(open_data, make_decomposition, firms):
    frame, labels = firms
    analysis, fit = open_data(frame), make_decomposition(labels)
    assert list_names(analysis, fit) == ["Utilities", "Loss-making", "High cash"]
    assert format_cluster_title(analysis, fit, 1) == "B Loss-making"
    assert get_cluster_description(analysis, fit, 1).startswith("Loss-making: net margin -3.9% against 7.4%")
    assert get_cluster_description(analysis, fit, 0).endswith("36 of 40 in Utilities.")


def test_names_invariant_to_row_and_column_order(open_data, make_decomposition, firms):
    frame, labels = firms
    rows = np.random.default_rng(0).permutation(len(labels))
    original = open_data(frame), make_decomposition(labels)
    shuffled = open_data(frame.iloc[rows, ::-1]), make_decomposition(labels[rows])
    assert list_names(*original) == list_names(*shuffled)
    assert [get_cluster_description(*original, label) for label in range(3)] == [
        get_cluster_description(*shuffled, label) for label in range(3)
    ]


def test_similar_clusters_get_unique_names(open_data, make_decomposition, firms):
    frame, labels = firms
    names = list_names(open_data(frame), make_decomposition(2 * labels + np.arange(120) % 2))
    assert len(set(names)) == 6 and sum(name.startswith("Utilities") for name in names) == 2


def test_random_clusters_have_no_salient_features(open_data, make_decomposition, firms):
    analysis, fit = open_data(firms[0].drop(columns="sector")), make_decomposition(np.arange(120) % 2)
    assert list_names(analysis, fit) == ["Mixed (A)", "Mixed (B)"]
    assert get_cluster_description(analysis, fit, 0) == "No single feature sets it apart from the rest."


def test_mostly_missing_feature_is_not_salient(open_data, make_decomposition, firms):
    frame, labels = firms
    rare = np.where(np.arange(120) % 4 == 0, 100 * (labels == 1) + np.arange(120.0), np.nan)
    capital = np.where(labels == 0, np.arange(120.0), np.nan)
    analysis = open_data(frame[["employees"]].assign(rare=rare + 0.5, capital=capital + 0.5))
    fit = make_decomposition(labels)
    assert "rare" not in get_cluster_description(analysis, fit, 1)
    assert (
        get_cluster_description(analysis, fit, 0)
        == "Reported only by members: capital, 100% against 0% for the rest."
    )


def test_mixed_sector_cluster_is_named_after_tickers(open_data, make_decomposition):
    analysis = open_data("dow")
    labels_by_ticker = {"XOM": 1, "CVX": 1, "JPM": 2, "GS": 2, "AXP": 2, "AAPL": 3, "KO": 3, "BA": -1}
    fit = make_decomposition([labels_by_ticker.get(item, 0) for item in analysis.preprocessed.items])
    mixed, _, banks, pair, unassigned = list_names(analysis, fit)
    assert (banks, pair, unassigned) == ("Financials", "AAPL & KO", "Unassigned")
    assert mixed.startswith("Like ") and not set(mixed[5:].split(" & ")) & set(labels_by_ticker)


def test_shared_sector_name_adds_example_tickers(open_data, make_decomposition):
    analysis = open_data("dow")
    labels_by_ticker = {"MSFT": 1, "INTC": 1, "CSCO": 1, "IBM": 2, "V": 2}
    names = list_names(
        analysis, make_decomposition([labels_by_ticker.get(item, 0) for item in analysis.preprocessed.items])
    )
    assert re.fullmatch(r"Tech \(e\.g\. (MSFT|INTC|CSCO), (MSFT|INTC|CSCO)\)", names[1])
    assert names[2] == "Tech (IBM, V)"  # those are all of its members


@pytest.mark.parametrize("labels", [[0] * 120, [-1] * 120, [0] + [2] * 119, [0] * 60 + [-1] * 60])
def test_degenerate_clusterings_have_names_and_descriptions(open_data, make_decomposition, firms, labels):
    analysis, fit = open_data(firms[0]), make_decomposition(labels)
    assert len(set(list_names(analysis, fit))) == len(set(labels))
    assert all(get_cluster_description(analysis, fit, label).endswith(".") for label in range(-1, 3))


def test_user_labels_are_displayed_unchanged(open_data):
    analysis = open_data("accounts", labels="review_group")
    fit = analysis.selected_fit
    assert (
        get_cluster_id(analysis, fit, 0)
        == get_cluster_name(analysis, fit, 0)
        == format_cluster_title(analysis, fit, 0)
        == "Churned"
    )


def test_custom_name_follows_members_across_fits(open_data, make_decomposition, firms):
    frame, labels = firms
    fit = make_decomposition(labels)
    analysis = rename_cluster(open_data(frame), fit, 1, " Watch  list ")
    assert list_names(analysis, fit) == ["Utilities", "Watch list", "High cash"]
    permuted_labels = np.array([2, 0, 1])[labels]
    permuted_labels[40:45] = 1
    assert get_cluster_name(analysis, make_decomposition(permuted_labels), 0) == "Watch list"
    merged, split = np.zeros(120, dtype=int), np.where(labels == 1, 3 + np.arange(120) % 3, labels)
    assert "Watch list" not in list_names(analysis, make_decomposition(merged)) + list_names(
        analysis, make_decomposition(split)
    )
    later = replace(open_data(frame.iloc[55:]), custom_names=analysis.custom_names)
    assert list_names(later, make_decomposition(2 - labels[55:]))[1] == "Watch list"
    assert list_names(rename_cluster(analysis, fit, 1, ""), fit)[1] == "Loss-making"


def test_custom_names_take_precedence_and_stay_unique(open_data, make_decomposition, firms):
    fit = make_decomposition(firms[1])
    analysis = rename_cluster(open_data(firms[0]), fit, 1, "Utilities")
    assert list_names(analysis, fit).count("Utilities") == 1
    with pytest.raises(TrendtuiError, match="already called"):
        rename_cluster(analysis, fit, 2, "utilities")
    with pytest.raises(TrendtuiError, match="unassigned"):
        rename_cluster(analysis, fit, -1, "Rest")


def test_names_option_binds_to_members_once(open_data, make_decomposition, firms):
    frame, labels = firms
    analysis = apply_requested_names(open_data(frame, names="a=Safe,C=Rich"), make_decomposition(labels))
    other_fit = make_decomposition(2 - labels)
    assert list_names(apply_requested_names(analysis, other_fit), other_fit) == [
        "Rich",
        "Loss-making",
        "Safe",
    ]
    with pytest.raises(TrendtuiError, match=r"no group F.*A, B, C"):
        apply_requested_names(open_data(frame, names="F=Safe"), make_decomposition(labels))


def test_negative_roe_is_not_named_loss_making(open_data, make_decomposition, firms):
    frame, labels = firms
    tangible = np.where(labels == 1, -60, 15) + np.arange(120) / 50
    analysis = open_data(frame[["employees"]].assign(**{"Return On Tangible Equity": tangible}))
    assert get_cluster_name(analysis, make_decomposition(labels), 1) == "Low tangible ROE"


def test_generated_names_respect_length_limit(open_data, make_decomposition, firms):
    frame, labels = firms
    long_names = {"cash_pct": "cash and short-term investments over total liabilities"}
    names = list_names(
        open_data(frame[["cash_pct"]].rename(columns=long_names)),
        make_decomposition(2 * labels + np.arange(120) % 2),
    )
    assert len(set(names)) == 6 and max(map(len, names)) <= 26


@pytest.mark.parametrize(("column", "name"), [("trades", "Many trades"), ("stress", "High stress")])
def test_many_qualifier_applies_only_to_counts(open_data, make_decomposition, column, name):
    labels = np.repeat([0, 1], 30)
    frame = pd.DataFrame(
        {column: np.where(labels, 2, 40) + np.arange(60) % 3, "age in years": np.arange(60) % 7}
    )
    assert get_cluster_name(open_data(frame, kind="features"), make_decomposition(labels), 0) == name


def test_stock_description_omits_founding_year_and_exchange(open_data, make_decomposition):
    labels = np.arange(60) % 2
    returns = np.random.default_rng(0).normal(0, 0.01, (200, 60))
    tickers = pd.Index([f"S{index:02}X" for index in range(60)], name="ticker")
    prices = pd.DataFrame(
        50 * np.exp(returns.cumsum(axis=0)), pd.bdate_range("2020-01-01", periods=200), tickers
    )
    info = pd.DataFrame(
        {
            "exchange": np.where(labels, "NASDAQ", "NYSE"),
            "founded": 1900.5 + 90 * labels + np.arange(60) % 9,
            "payout": np.arange(60) / 600 + labels,
        },
        tickers,
    )
    analysis = open_data(prices, info=InMemoryInput("info", info))
    description = get_cluster_description(analysis, make_decomposition(labels), 1).casefold()
    assert "payout" in description and "nasdaq" not in description and "founded" not in description


def test_negative_median_is_not_named_high(open_data, make_decomposition):
    labels = np.repeat([0, 1], 30)
    frame = pd.DataFrame({"alpha": np.where(labels, -9, -2) + np.arange(60) / 100, "age": np.arange(60) % 7})
    analysis = open_data(frame, kind="features")
    assert list_names(analysis, make_decomposition(labels)) == ["Less negative alpha", "Low alpha"]
