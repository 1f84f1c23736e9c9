from dataclasses import replace

import pandas as pd
import pytest

from tests.support.io_data import make_prices, make_series_dataset
from trendtui.engine.io.instruments import (
    find_exchange_rate,
    get_instruments,
    infer_instrument,
    list_exchange_rate_tickers,
)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("BRK.B",), ("stock", "", 1)),
        (("NTRS", "Equity", "", "Northern Trust"), ("stock", "", 1)),
        (("7203.T",), ("stock", "JPY", 1)),
        (("SAP GY Equity",), ("stock", "EUR", 1)),
        (("VOD.L",), ("stock", "GBP", 0.01)),
        (("VOD.L", "EQUITY", "GBp"), ("stock", "GBP", 0.01)),
        (("VUSA.L", "ETF", "GBP"), ("fund", "GBP", 1)),
        (("SPY", "Equity", "$", "SPDR S&P 500 ETF Trust"), ("fund", "USD", 1)),
        (("EFA",), ("fund", "", 1)),
        (("efa.us",), ("fund", "USD", 1)),
        (("XLK US Equity",), ("fund", "USD", 1)),
        (("DIA", "", "", "DiaSorin"), ("stock", "", 1)),
        (("DIA.MC",), ("stock", "EUR", 1)),
        (("VFIAX", "MUTUALFUND"), ("mutual fund", "", 1)),
        (("AGG", "Fixed Income"), ("fund", "", 1)),
        (("IE00B3F81R35", "Bond", "EUR", "iShares Corp Bond UCITS"), ("fund", "EUR", 1)),
        (("XS0000000044", "Bond"), ("bond", "", 0.01)),
        (("CEDAR30", "", "", "CEDAR CORP 4.25% 05/15/2030"), ("bond", "", 0.01)),
        (("BTC-EUR",), ("coin", "EUR", 1)),
        (("^VIX",), ("index", "", 1)),
        (("CL=F",), ("future", "", 1)),
        (("EURUSD=X",), ("exchange rate", "", 1)),
    ],
)
def test_instrument_is_inferred_from_metadata_then_ticker(arguments, expected):
    instrument = infer_instrument(*arguments)
    assert (instrument.kind, instrument.currency, instrument.price_multiplier) == expected


def test_usd_default_requires_foreign_tickers():
    def infer_currencies(*items):
        return [
            instrument.currency
            for instrument in get_instruments(make_series_dataset(make_prices(items, 9))).values()
        ]

    assert infer_currencies("AAA", "BBB") == ["", ""]
    assert infer_currencies("AAA", "BBB.DE", "XS0000000044") == ["USD", "EUR", ""]


def test_type_and_currency_come_from_dataset_columns():
    dataset = make_series_dataset(make_prices(["AAA", "BBB"], 9))
    text = pd.DataFrame({"Type": ["ETF", "EQUITY"], "Currency": ["CAD", "GBp"]}, list(dataset.items))
    first, second = get_instruments(replace(dataset, text_data=text)).values()
    assert (first.is_fund, first.currency, second.is_fund, second.price_multiplier) == (
        True,
        "CAD",
        False,
        0.01,
    )


def test_inverse_and_cross_exchange_rates_are_derived():
    dataset = make_series_dataset(make_prices(["AAA"], 9).assign(**{"EURUSD=X": 1.25, "JPY=X": 100.0}))
    assert find_exchange_rate(dataset, "USD", "EUR").iloc[-1] == pytest.approx(0.8)
    assert find_exchange_rate(dataset, "JPY", "USD").iloc[-1] == pytest.approx(0.01)
    assert find_exchange_rate(dataset, "EUR", "JPY").iloc[-1] == pytest.approx(125)
    assert find_exchange_rate(dataset, "GBP", "USD") is None
    assert (list_exchange_rate_tickers(["GBp", "GBP", ""]), list_exchange_rate_tickers(["GBp", "USD"])) == (
        [],
        ["GBPUSD=X"],
    )
