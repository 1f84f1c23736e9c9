import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.io import PricingContext, read_holdings
from trendtui.engine.io.source_loader import load_sample_dataset
from trendtui.engine.preprocessing.panel import build_panel
from trendtui.samples.catalog import REAL_SAMPLES, SAMPLE_DESCRIPTIONS, SAMPLE_HOLDINGS_NAME
from trendtui.samples.generators import GENERATORS


def test_catalog_import_skips_numeric_libraries():
    code = "import sys, trendtui.samples.catalog; sys.exit(bool({'numpy', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "shape"), [("dow", (28, 252)), ("currencies", (27, 2561)), ("market", (400, 1258))]
)
def test_price_samples_load_complete_without_warnings(name, shape):
    dataset = load_sample_dataset(name)
    panel = build_panel(dataset)
    assert panel.log_prices.shape == shape
    assert dataset.text_data[[dataset.name_column, dataset.sector_column]].ne("").all(axis=None)
    assert [
        diagnostic.message for diagnostic in dataset.diagnostics + panel.diagnostics if diagnostic.is_warning
    ] == []


def test_every_sample_loads_by_name():
    for name in SAMPLE_DESCRIPTIONS:
        assert load_sample_dataset(name).name == (name if name in REAL_SAMPLES else f"{name} (simulated)")
    with pytest.raises(TrendtuiError, match="dow"):
        load_sample_dataset("nasdaq")


def test_first_sample_covers_2008_crash():
    dataset = load_sample_dataset(next(iter(SAMPLE_DESCRIPTIONS)))
    assert dataset.series.shape == (2518, 443) and dataset.series.notna().all(axis=None)
    assert dataset.text_data.loc["NVDA"].tolist() == [
        "Nvidia Corporation",
        "Information Technology",
        "Semiconductors",
        "USD",
    ]
    assert (dataset.series.loc["2009-03-09"] / dataset.series.loc["2007-10-09"]).median() < 0.55


def test_sample_holdings_load_unless_shadowed_by_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = load_sample_dataset("sp500")
    holdings = read_holdings(
        SAMPLE_HOLDINGS_NAME, dataset.items, PricingContext(dataset.series.iloc[-1].to_dict())
    )
    assert (len(holdings.weights), holdings.shares["NVDA"]) == (19, 1400)
    assert holdings.cash * holdings.value == pytest.approx(25_000)
    assert not any(diagnostic.is_warning for diagnostic in holdings.diagnostics)
    assert "invented" in holdings.diagnostics[0].message

    (tmp_path / SAMPLE_HOLDINGS_NAME).write_text("ticker,weight\nKO,0.5\nPEP,0.5\n")
    assert set(read_holdings(SAMPLE_HOLDINGS_NAME, dataset.items).weights) == {"KO", "PEP"}


def test_currency_series_rise_on_appreciation():
    series = load_sample_dataset("currencies").series
    assert series.loc["2015-01-15", "CHF"] > 1.1 * series.loc["2015-01-14", "CHF"]  # the cap was lifted
    assert series["TRY"].iloc[-1] < 0.1 * series["TRY"].iloc[0]


def test_simulated_market_is_reproducible_and_sector_independent():
    market = simulate_labeled_market(seed=3)
    pd.testing.assert_frame_equal(market.dataset.series, simulate_labeled_market(seed=3).dataset.series)
    assert "Simulated" in market.dataset.diagnostics[0].message
    assert abs(adjusted_rand_score(market.labels, market.dataset.text_data["sector"])) < 0.02
    assert np.log(market.dataset.series).diff().kurt().median() > 1


def test_large_simulated_market_has_unique_tickers():
    assert len(set(simulate_labeled_market(12_000, 5).dataset.items)) == 12_000


@pytest.mark.parametrize(("name", "changes"), [("market", (6, 4, 5)), ("accounts", (12, 20, 30))])
def test_next_period_samples_have_documented_changes(name, changes):
    periods = (GENERATORS[name](), GENERATORS[f"{name}-next"]())
    before, after = (pd.Series(simulation.labels, simulation.text_columns.index) for simulation in periods)
    common_items = before.index.intersection(after.index)
    assert (
        (before[common_items] != after[common_items]).sum(),
        len(before) - len(common_items),
        len(after) - len(common_items),
    ) == changes
