"""Tests that a trend is named after an industry, and after a sector only if it covers that sector."""

import numpy as np
import pandas as pd
import pytest

from trendtui.engine.config import InMemoryInput
from trendtui.engine.labeling import get_cluster_name
from trendtui.engine.labeling.industries import generalize_industry

TECHNOLOGY = "Information Technology"
# (label, count, sector, sub-industry)
STOCK_GROUPS = [
    (0, 3, TECHNOLOGY, "Application Software"),
    (0, 3, TECHNOLOGY, "Systems Software"),
    (0, 2, "Industrials", "Human Resource & Employment Services"),
    (1, 3, TECHNOLOGY, "Semiconductors"),
    (1, 3, TECHNOLOGY, "Semiconductor Materials & Equipment"),
    (2, 3, "Financials", "Diversified Banks"),
    (2, 3, "Financials", "Life & Health Insurance"),
    (2, 3, "Financials", "Financial Exchanges & Data"),
    (3, 3, "Materials", "Steel"),
    (3, 3, "Industrials", "Passenger Airlines"),
    (3, 2, "Consumer Discretionary", "Restaurants"),
]


@pytest.fixture
def list_trend_names(open_data, make_decomposition):
    def list_names(columns, groups=STOCK_GROUPS):
        rows = [(label, *categories) for label, count, *categories in groups for _ in range(count)]
        tickers = pd.Index([f"S{index:02}X" for index in range(len(rows))], name="ticker")
        info = pd.DataFrame(rows, tickers, ["label", "Sector", "GICS Sub-Industry"])
        returns = np.random.default_rng(0).normal(0, 0.01, (120, len(rows)))
        prices = pd.DataFrame(
            np.exp(returns.cumsum(axis=0)), pd.bdate_range("2020-01-01", periods=120), tickers
        )
        analysis = open_data(prices, info=InMemoryInput("info", info[columns]))
        fit = make_decomposition(info["label"].to_numpy())
        return [get_cluster_name(analysis, fit, label) for label in fit.cluster_sizes]

    return list_names


def test_sub_industries_are_pooled(list_trend_names):
    names = list_trend_names(["Sector", "GICS Sub-Industry"])
    assert names == ["Software", "Semiconductors", "Financials", "Airlines, Metals & Mining"]


def test_sub_industries_without_sectors_are_pooled(list_trend_names):
    assert list_trend_names(["GICS Sub-Industry"])[0] == "Software"


def test_partly_covered_sector_is_never_a_bare_name(list_trend_names):
    groups = [(0, 6, TECHNOLOGY, ""), (1, 4, TECHNOLOGY, ""), (1, 12, "Financials", "")]
    technology, financials = list_trend_names(["Sector"], groups)
    assert technology.startswith("Tech (e.g. ") and financials == "Financials"


def test_industry_named_like_partly_covered_sector_is_not_bare(list_trend_names):
    groups = [
        (0, 5, "Utilities", "Electric Utilities"),
        (1, 4, "Utilities", "Gas Utilities"),
        (1, 9, "Energy", ""),
    ]
    assert list_trend_names(["Sector", "GICS Sub-Industry"], groups)[0] == "Electric Utilities"


@pytest.mark.parametrize(
    ("sub_industry", "expected"),
    [
        ("Software - Infrastructure", "Software"),
        ("Health Care REITs", "REITs"),
        ("Asset Management & Custody Banks", "Capital Markets"),
        ("Utilities - Regulated Gas", "Utilities"),
        ("Automotive Retail", "Retail"),
        ("Tobacco", "Tobacco"),
    ],
)
def test_sub_industry_maps_to_industry(sub_industry, expected):
    assert generalize_industry(sub_industry) == expected
