"""Which tax lots a sale takes, and the cap on gains at each lot's own cost."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

from tests.support.portfolio_data import CONCENTRATED_TICKERS, LAST_PRICES, make_lot_statement
from trendtui.engine.errors import TrendtuiError

pytestmark = pytest.mark.filterwarnings("error")

TICKER = CONCENTRATED_TICKERS[0]
LOT_VALUE = 100 * LAST_PRICES[TICKER]


def list_sold_lots(result):
    """Return the date, the shares and the gain as a fraction of `LOT_VALUE`, of each lot sold."""
    return [
        (
            lot["acquired"] and str(lot["acquired"]),
            lot["shares"],
            lot["gain"] and round(lot["gain"] / LOT_VALUE, 6),
        )
        for trade in result.details["trades"]
        for lot in trade["lots"]
    ]


@pytest.mark.parametrize(
    ("lot_method", "expected_lots"),
    [
        ("fifo", [("2001-03-16", 100, 0.8), ("2002-07-15", 50, -0.2)]),
        ("highest-cost", [("2002-07-15", 100, -0.4), ("2003-11-17", 50, 0.1)]),
        ("average", [("2001-03-16", 100, 0.2), ("2002-07-15", 50, 0.1)]),
    ],
)
def test_sale_takes_lots_by_method(study, lot_method, expected_lots):
    holdings = make_lot_statement(
        [
            ("", TICKER, 100, 0.8, "2003-11-17"),
            ("", TICKER, 100, 0.2, "2001-03-16"),
            ("", TICKER, 100, 1.4, "2002-07-15"),
        ]
    )
    result = study.portfolio(holdings=holdings, sell=f"{TICKER}=50%", lot_method=lot_method)
    assert list_sold_lots(result) == expected_lots
    assert result.details["gains"] == pytest.approx(LOT_VALUE * sum(lot[2] for lot in expected_lots))


def test_undated_lots_are_sold_last_at_average_cost(study):
    holdings = make_lot_statement(
        [("", TICKER, 100, 0.2, None), ("", TICKER, 100, 0.6, None), ("", TICKER, 50, 0.9, "2003-11-17")]
    )
    result = study.portfolio(holdings=holdings, sell=f"{TICKER}=60%")
    assert list_sold_lots(result) == [("2003-11-17", 50, 0.05), (None, 100, 0.6)]


UNKNOWN_COST_STATEMENT = make_lot_statement(
    [
        ("", TICKER, 100, 0.9, "2001-03-16"),
        ("", TICKER, 100, np.nan, "2002-07-15"),
        ("", TICKER, 100, 0.9, "2003-11-17"),
    ]
)


def test_capped_sale_stops_at_lot_without_cost(study):
    result = study.portfolio(holdings=UNKNOWN_COST_STATEMENT, turnover=1, max_gains=1e9)
    assert list_sold_lots(result) == [("2001-03-16", 100, 0.1)]
    assert f"for lack of a cost basis: lots of {TICKER}." in " ".join(result.details["notes"])


def test_lot_without_cost_blanks_gain_of_its_order(study):
    result = study.portfolio(holdings=UNKNOWN_COST_STATEMENT, sell=TICKER)
    assert result.details["trades"][0]["gain"] is None
    assert result.details["gains"] == pytest.approx(0.2 * LOT_VALUE)
    assert f"The gains leave out sales with no cost basis: {TICKER}." in result.details["notes"]


def test_cap_uses_cost_of_oldest_lot(study):
    holdings = make_lot_statement(
        [("", TICKER, 100, 0.2, "2001-03-16"), ("", TICKER, 100, 0.9, "2002-07-15")]
    )
    result = study.portfolio(holdings=holdings, turnover=0.5, max_gains=0.405 * LOT_VALUE)
    assert list_sold_lots(result) == [("2001-03-16", 50, 0.4)]


def test_cap_reaches_loss_behind_gain(study):
    holdings = make_lot_statement(
        [("", TICKER, 100, 0.7, "2001-03-16"), ("", TICKER, 300, 1.4, "2002-07-15")]
    )
    result = study.portfolio(holdings=holdings, turnover=0.5, max_gains=0)
    assert list_sold_lots(result) == [("2001-03-16", 100, 0.3), ("2002-07-15", 100, -0.4)]


def test_gains_in_infeasibility_error_are_sufficient(study):
    holdings = make_lot_statement(
        [("", TICKER, 100, 0.2, "2001-03-16"), ("", TICKER, 100, 1.4, "2002-07-15")]
    )
    options = {"holdings": holdings, "deposit": -LOT_VALUE / 2, "turnover": 0, "cost": 0}
    with pytest.raises(TrendtuiError, match="The lowest gains found") as error:
        study.portfolio(**options, max_gains=0)
    min_gains = int(re.search(r"are ([\d,]+)", str(error.value))[1].replace(",", ""))
    assert min_gains == np.ceil(0.4 * LOT_VALUE)
    assert list_sold_lots(study.portfolio(**options, max_gains=min_gains)) == [("2001-03-16", 50, 0.4)]


def test_lots_appear_in_frames_exports_and_page(study):
    holdings = make_lot_statement(
        [("", TICKER, 100, 0.2, "2001-03-16"), ("", TICKER, 100, 0.9, "2002-07-15")]
    )
    result = study.portfolio(holdings=holdings, sell=f"{TICKER}=75%")
    expected = pd.DataFrame(
        {"item": TICKER, "acquired": [date(2001, 3, 16), date(2002, 7, 15)], "shares": [100, 50]}
    )
    pd.testing.assert_frame_equal(result.lots[list(expected)], expected)
    assert result.tables["trades"]["lots"].tolist() == ["100 of 2001-03-16; 50 of 2002-07-15"]
    assert "2002-07-15" in repr(result)
