"""Several accounts as one household: each account's cash, gains, deposits and manual orders."""

import pytest

from tests.support.portfolio_data import (
    CONCENTRATED_TICKERS,
    LAST_PRICES,
    OTHER_CLUSTER_TICKERS,
    make_lot_statement,
)
from trendtui.engine.errors import TrendtuiError

pytestmark = pytest.mark.filterwarnings("error")

SHARED, JOINT_ONLY, IRA_ONLY = CONCENTRATED_TICKERS[:3]
NEW_TICKER = OTHER_CLUSTER_TICKERS[0]
HOUSEHOLD = make_lot_statement(
    [
        ("Joint 1234", SHARED, 1_000, 0.5, "2001-03-16"),
        ("Joint 1234", JOINT_ONLY, 1_000, 0.5, "2001-03-16"),
        ("Roth IRA", SHARED, 1_000, 0.2, "2002-07-15"),
        ("Roth IRA", IRA_ONLY, 1_000, 0.2, "2002-07-15"),
    ]
)


def list_orders(result):
    return [tuple(row) for row in result.trades[["account", "side", "item", "shares"]].to_numpy()]


def test_loss_does_not_offset_gain_of_other_account(study):
    holdings = make_lot_statement([("One", SHARED, 700, 0.1, None), ("Two", JOINT_ONLY, 300, 2.0, None)])
    result = study.portfolio(holdings=holdings, max_gains=0)
    assert set(result.trades["account"]) == {"Two"} and result.details["gains"] < 0


def test_exempt_account_trades_under_cap_of_zero(study):
    result = study.portfolio(holdings=HOUSEHOLD, max_gains=0, tax_exempt="roth")
    assert set(result.trades["account"]) == {"Roth IRA"} and result.details["turnover"] > 0.19
    assert result.details["gains"] == 0 < result.household.at["Roth IRA", "gains"]


@pytest.mark.parametrize(("tax_exempt", "expected_account"), [((), "Joint 1234"), ("roth-ira", "Roth IRA")])
def test_sale_prefers_exempt_account_then_lowest_gain(study, tax_exempt, expected_account):
    holdings = HOUSEHOLD[HOUSEHOLD["Symbol"] == SHARED]
    assert set(study.portfolio(holdings=holdings, tax_exempt=tax_exempt).trades["account"]) == {
        expected_account
    }


@pytest.mark.parametrize(("deposit", "expected_side"), [(20_000, "buy"), (-20_000, "sell")])
def test_deposit_stays_in_its_account(study, deposit, expected_side):
    result = study.portfolio(
        holdings=HOUSEHOLD, deposit=deposit, deposit_account="1234", turnover=0, tax_exempt="IRA"
    )
    assert {order[:2] for order in list_orders(result)} == {("Joint 1234", expected_side)}
    assert 0 <= result.household.at["Joint 1234", "cash_left"] < LAST_PRICES.max()


def test_unqualified_orders_apply_to_each_holder(study):
    result = study.portfolio(holdings=HOUSEHOLD, sell=f"{SHARED}=50%", buy=NEW_TICKER, cost=0)
    share_count = 500 * LAST_PRICES[SHARED] // LAST_PRICES[NEW_TICKER]
    assert list_orders(result) == [
        (account, *order)
        for account in ("Joint 1234", "Roth IRA")
        for order in (("sell", SHARED, 500), ("buy", NEW_TICKER, share_count))
    ]


def test_purchase_defaults_to_only_selling_account(study):
    result = study.portfolio(holdings=HOUSEHOLD, sell=f"roth:{SHARED}", buy=f"{NEW_TICKER}=5000")
    assert [order[:3] for order in list_orders(result)] == [
        ("Roth IRA", "sell", SHARED),
        ("Roth IRA", "buy", NEW_TICKER),
    ]


def test_purchase_funded_by_other_account_warns(study):
    result = study.portfolio(holdings=HOUSEHOLD, sell=f"roth:{SHARED}", buy=f"joint:{NEW_TICKER}=5000")
    assert any("the cash of Joint 1234 are" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tax_exempt": "401k"}, "'401k': the accounts are Joint 1234, Roth IRA"),
        ({"tax_exempt": "o"}, "it matches Joint 1234, Roth IRA"),
        ({"deposit": 5_000}, "needs an account.*Joint 1234, Roth IRA"),
        ({"deposit": 5_000, "by_account": True}, "needs an account"),
        ({"deposit_account": "roth"}, "give it with deposit"),
        ({"deposit": -1e6, "deposit_account": "roth"}, "holdings of Roth IRA are worth"),
        ({"deposit": -5_000, "deposit_account": "roth", "keep": [SHARED, IRA_ONLY]}, "more than may be sold"),
        ({"sell": f"{SHARED}=5000"}, f'as in "Joint 1234:{SHARED}=5000"'),
        ({"sell": f"{SHARED}=5000", "by_account": True}, "needs an account"),
        ({"buy": f"{NEW_TICKER}=5000"}, "needs an account"),
        ({"buy": f"{NEW_TICKER}=5000", "by_account": True}, "needs an account"),
        ({"sell": f"roth:{JOINT_ONLY}"}, "not held in Roth IRA"),
        ({"sell": f"trust:{SHARED}"}, "'trust': the accounts are"),
        ({"sell": f"roth:{SHARED}", "account": "joint"}, "names Roth IRA, but account is Joint 1234"),
    ],
)
def test_unclear_account_raises_error(study, options, message):
    with pytest.raises(TrendtuiError, match=message):
        study.portfolio(holdings=HOUSEHOLD, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"deposit": 20_000, "deposit_account": "roth", "turnover": 0},
        {"buy": f"roth:{NEW_TICKER}=5000"},
        {"sell": f"{IRA_ONLY}=5000"},
    ],
)
def test_amount_under_by_account_reaches_one_account(study, options):
    assert set(study.portfolio(holdings=HOUSEHOLD, by_account=True, **options).trades["account"]) == {
        "Roth IRA"
    }


def test_item_short_in_one_account_is_not_traded(study):
    holdings = make_lot_statement(
        [
            ("One", SHARED, 900, 0.5, None),
            ("One", JOINT_ONLY, 900, 0.5, None),
            ("Two", SHARED, -100, 0.5, None),
        ]
    )
    trades = study.portfolio(holdings=holdings).trades
    assert trades.loc[trades["side"] == "sell", "item"].tolist() == [JOINT_ONLY]


def test_export_appends_account_after_released_columns(study):
    columns = study.portfolio(holdings=HOUSEHOLD).tables["trades"].columns.tolist()
    assert columns[0] == "side" and columns[-3:] == ["gain", "account", "lots"]


def test_file_of_directory_is_reviewed_as_household(study, tmp_path):
    HOUSEHOLD.to_csv(tmp_path / "Ames.csv", index=False)
    HOUSEHOLD.iloc[:2].to_csv(tmp_path / "Bly.csv", index=False)
    result = study.portfolio(
        holdings=tmp_path, by_account=True, deposit=20_000, deposit_account="roth", turnover=0
    )
    assert set(result.accounts.index) == {"Ames", "Bly"}
    assert set(result.trades["account"]) == {"Ames/Roth IRA"}
