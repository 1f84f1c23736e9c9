"""Tests currency inference and conversion for holdings."""

import pytest

from tests.support.holdings_data import ITEMS, UNIFORM_PRICES
from tests.support.io_data import join_diagnostics, write_file
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError
from trendtui.engine.io.holdings import PricingContext, read_accounts, read_holdings
from trendtui.engine.io.instruments import Instrument


@pytest.mark.parametrize(
    "content",
    [
        "Ticker,Currency,Value\nALDA,JPY,7500\nCORV,USD,50",
        "Ticker,Value\nALDA,$75\nCORV,€50",
        "Ticker,Quantity,Price\nALDA,5,10\nSAP.DE,3,10",
        "Ticker,Quantity\nALDA,5\nSAP.DE,3",
        "Ticker,Quantity,Price,Value\nALDA,5,10,50\nSAP.DE,3,10,30",
        "Ticker,Value\nALDA,50\nSAP.DE,30",
        "Ticker,Arvo\nALDA,500.5\nSAP.DE,300.5",
        "Ticker,Arvo\nALDA,$50.5\nCORV,€30.5",
        "Ticker,Value\nALDA,50\nUSD,30\nEUR,30",
        "Ticker,Currency,Quantity,Price,Value\nALDA,USD,5,10,50\nCash,EUR,,,30",
    ],
)
def test_mixed_currencies_require_explicit_size_column(read_holdings_file, content):
    with pytest.raises(AmbiguousInputError, match="currencies") as error_info:
        read_holdings_file(content, UNIFORM_PRICES)
    assert "one currency" in join_diagnostics(
        read_holdings_file(content, UNIFORM_PRICES, size_column=error_info.value.choices[0][0]), "suspicious"
    )


def get_exchange_rate(source, target):
    return {("EUR", "USD"): 1.25, ("USD", "EUR"): 0.8}.get((source, target))


@pytest.mark.parametrize(
    "content",
    [
        "Ticker,Quantity\nALDA,5\nSAP.DE,4",
        "Ticker,Quantity,Price,Value\nALDA,5,10,50\nSAP.DE,4,10,40",
        "Ticker,Currency,Value\nALDA,USD,50\nSAP.DE,EUR,20\nEUR,EUR,20",
        "Ticker,Value (USD)\nALDA,50\nSAP.DE,50",
        "Ticker,Value\nALDA,$50\nSAP.DE,$50",
        "Ticker,Value\nALDA,$50\nCORV,€40",
        "Ticker,Local Value\nALDA,50\nSAP.DE,40",
        "Ticker,Quantity,Value\nALDA,5,50\nSAP.DE,4,40",
        "Ticker,Currency,Quantity,Price,Value\nALDA,USD,5,10,50\nCash,EUR,,,40",
    ],
)
@pytest.mark.parametrize(("currency", "value"), [("USD", 100), ("EUR", 80)])
def test_dataset_rates_convert_to_requested_currency(read_holdings_file, content, currency, value):
    holdings = read_holdings_file(
        content, UNIFORM_PRICES, pricing=PricingContext(exchange_rate=get_exchange_rate, currency=currency)
    )
    assert (holdings.currency, holdings.value) == (currency, pytest.approx(value))
    assert holdings.weights["ALDA"] == pytest.approx(0.5) and not join_diagnostics(holdings, "suspicious")


def test_missing_exchange_rate_raises_error(read_holdings_file):
    with pytest.raises(TrendtuiError, match="no exchange rate to --currency CHF"):
        read_holdings_file(
            "Ticker,Value (USD)\nALDA,50\nCORV,50",
            UNIFORM_PRICES,
            pricing=PricingContext(exchange_rate=get_exchange_rate, currency="CHF"),
        )


@pytest.mark.parametrize(
    "content",
    [
        "Ticker,Quantity\nALDA,100\nCash,750",
        "Ticker,Quantity,Price\nALDA,100,250\nCash,750,",
        "Ticker,Quantity,Price\nALDA,100,2.5\nCash,750,",
        "Ticker,Currency,Quantity,Price\nALDA,GBP,100,250\nCash,GBP,750,1",
    ],
)
def test_pence_prices_converted_to_pounds(read_holdings_file, content):
    holdings = read_holdings_file(
        content, {"ALDA": 250}, pricing=PricingContext(instruments={"ALDA": Instrument("stock", "GBP", True)})
    )
    assert (holdings.value, holdings.currency, holdings.prices) == (1000, "GBP", {"ALDA": 2.5})


@pytest.mark.parametrize(
    "content",
    [
        "Ticker,Value (GBX),Cost\nALDA,25000,20000\nCORV,75000,60000",
        "Ticker,Value (GBp),Cost (GBP)\nALDA,25000,200\nCORV,75000,600",
        "Ticker,Value (GBP),Cost (GBX)\nALDA,250,20000\nCORV,750,60000",
        "Ticker,Value,Cost\nALDA,25000 GBX,20000\nCORV,750 GBP,600",
    ],
)
def test_pence_values_and_costs_converted_to_pounds(read_holdings_file, content):
    holdings = read_holdings_file(content)
    assert (holdings.value, holdings.currency) == (pytest.approx(1000), "GBP")
    lots = [(position.item, lot.value, lot.cost) for position in holdings.positions for lot in position.lots]
    assert lots == [pytest.approx(("ALDA", 250, 200)), pytest.approx(("CORV", 750, 600))]


@pytest.mark.parametrize(("symbol", "code"), [("C$", "CAD"), ("HK$", "HKD"), ("zł", "PLN"), ("Fr.", "CHF")])
def test_currency_symbol_maps_to_code(read_holdings_file, symbol, code):
    assert read_holdings_file(f"Ticker,Value\nALDA,{symbol}250\nCORV,{symbol}750").currency == code


def test_listing_currency_disambiguates_krona_symbol(read_holdings_file):
    content = "Ticker,Currency,Value\nALDA.ST,SEK,250 kr\nCORV.ST,SEK,750 kr"
    assert read_holdings_file(content).currency == "SEK"


@pytest.mark.parametrize("suffix", ["AT", "IR", "PR", "BD", "KQ", "IS", "TA", "VX"])
def test_ticker_matches_with_exchange_suffix(read_holdings_file, suffix):
    assert read_holdings_file(f"Ticker,Weight\nALDA.{suffix},0.25\nCORV.{suffix},0.75").weights == {
        "ALDA": 0.25,
        "CORV": 0.75,
    }


def test_unlabeled_multi_exchange_values_are_ambiguous(read_holdings_file):
    pricing, content = (
        PricingContext(exchange_rate=get_exchange_rate, currency="USD"),
        "Ticker,Shares,Value\nALDA,5,50\nSAP.DE,4,50",
    )
    with pytest.raises(
        AmbiguousInputError, match=r"may mix EUR, USD.*Value \(USD\).*column called Currency"
    ) as error_info:
        read_holdings_file(content, UNIFORM_PRICES, pricing=pricing)
    for choice, _ in error_info.value.choices:
        assert read_holdings_file(content, UNIFORM_PRICES, pricing=pricing, size_column=choice).value == 100
    assert not join_diagnostics(read_holdings_file("Ticker,Weight\nALDA,50\nSAP.DE,30"), "suspicious")


def test_selected_weight_column_skips_currency_conversion(read_holdings_file):
    content = "Ticker,Currency,Target Weight\nALDA,USD,100\nSAP.DE,EUR,-100"
    holdings = read_holdings_file(
        content, pricing=PricingContext(exchange_rate=get_exchange_rate), size_column="Target Weight"
    )
    assert (holdings.weights, holdings.value) == ({"ALDA": 0.5, "SAP.DE": -0.5}, None)


def test_currency_inferred_per_account(tmp_path):
    path = write_file(tmp_path, "Account,Ticker,Value\nA,ALDA,$50\nA,CORV,$30\nB,ALDA,€20\nB,CORV,€10\n")
    assert [holdings.currency for holdings in read_accounts(str(path), ITEMS).values()] == ["USD", "EUR"]


def test_file_rates_convert_mixed_currency_symbols(tmp_path):
    path = write_file(tmp_path, "Symbol,Value,FX Rate To Base\nAAA,$600,1\nBBB,€200,2\n")
    assert read_holdings(str(path), ["AAA", "BBB"]).weights == pytest.approx({"AAA": 0.6, "BBB": 0.4})
