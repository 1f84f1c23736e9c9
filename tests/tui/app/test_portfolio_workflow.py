"""Tests of the workflow from prices and a holdings file to exported trades, through the app."""

import json
import threading

import pandas as pd
import pytest

from tests.support.app_driver import run_test_app
from tests.support.fake_yahoo import install_fake_yahoo
from trendtui.engine.portfolio import service
from trendtui.engine.reporting.blocks import collect_table_blocks

FAST_OPTIONS = {"k": 4, "method": "kmeans"}
pytestmark = pytest.mark.usefixtures("stub_classifier")


@pytest.fixture
def holdings_path(working_directory, market):
    """A holdings file with share counts for sixteen stocks, most of them in one cluster."""
    tickers = [
        *(item for item, label in zip(market.dataset.items, market.labels, strict=True) if label == 0)
    ][:12]
    tickers += [item for item in market.dataset.items if item not in tickers][:4]
    pd.DataFrame({"Symbol": tickers, "Quantity": 1000}).to_csv(working_directory / "broker.csv", index=False)
    return "broker.csv"


async def test_exported_trades_use_displayed_constraints(prices_path, holdings_path, working_directory):
    async with run_test_app(size=(80, 24), **FAST_OPTIONS) as driver:
        await driver.wait_for_text("H holdings")
        await driver.type_text(f"H{holdings_path}\t{prices_path}\r")
        await driver.wait_for_text("[turnover 20%]", "trades would bring it to", "L limit", "e export")
        await driver.type_text("--e\r")  # the export does not wait for the page
        await driver.wait_for_text("Wrote", "[turnover 10%]", "selling 10% of the portfolio")
    trades = pd.read_csv(working_directory / "prices-trades.csv")
    assert set(trades["side"]) == {"buy", "sell"}
    assert 0.08 < trades.loc[trades["side"] == "sell", "weight"].abs().sum() < 0.1001
    assert (
        "--turnover 0.1" in json.loads((working_directory / "prices-trades.meta.json").read_text())["command"]
    )


async def test_typed_ahead_keys_wait_for_sample_load(working_directory):
    (working_directory / "mine.csv").write_text("ticker,value\nAAPL,500\nMSFT,300\nKO,200\n")
    async with run_test_app(**FAST_OPTIONS) as driver:
        await driver.type_text("jj\rHmine.csv\r")
        await driver.wait_for_text("dow ·", "Your volatility")


async def test_holdings_are_reviewed_automatically(prices_path, holdings_path):
    async with run_test_app(prices_path, holdings=holdings_path, **FAST_OPTIONS) as driver:
        await driver.wait_for_text("of it comes from", "trades would bring it to")
        assert driver.session.page is None


async def test_stale_result_stays_visible_during_recomputation(prices_path, monkeypatch):
    may_solve, plan_rebalance = threading.Event(), service.plan_rebalance

    def plan_after_release(*arguments):
        may_solve.wait(30)
        return plan_rebalance(*arguments)

    async with run_test_app(prices_path, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.press_keys("p")
        await driver.wait_for_text("[stock cap 5%]", "volatility")
        previous_text = driver.get_pane_text("page")
        monkeypatch.setattr(service, "plan_rebalance", plan_after_release)
        await driver.press_keys("minus")
        assert "[stock cap 4%]" in driver.screen_text and driver.get_pane_text("page") == previous_text
        await driver.wait_for_text("updating")
        may_solve.set()
        await driver.wait_until_idle()
        assert (
            "updating" not in driver.screen_text
            and driver.session.view_state.command_result.value.weights.max() < 0.0401
        )


async def test_constraint_bar_lists_active_and_selected_controls(prices_path, holdings_path):
    async with run_test_app(prices_path, holdings=holdings_path, size=(80, 24), **FAST_OPTIONS) as driver:
        await driver.type_text("H")
        await driver.wait_for_text("goal min-risk · [turnover 20%] · stock cap ", " more")
        assert "target risk" not in driver.screen_text
        await driver.press_keys("L")
        await driver.wait_for_text("turnover 20% · [no target risk]")
        await driver.press_keys("minus", "L")
        await driver.wait_for_text("target risk 30% · [no cap on gains]")


async def test_objective_determines_controls_and_settings(prices_path):
    async with run_test_app(prices_path, stocks=25, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.type_text("pvvv")
        await driver.wait_until_idle()
        assert (
            "goal picks" in driver.screen_text
            and "per group 2" in driver.screen_text
            and "stock cap" not in driver.screen_text
        )
        assert len(driver.session.view_state.command_result.value.positions) == 8
        await driver.press_keys("s")
        await driver.wait_for_text("per-group")
        assert "max-weight" not in driver.screen_text and "turnover" not in driver.screen_text
        await driver.press_keys("right")  # changes the objective, which is the first field on this page
        await driver.wait_for_text("max-weight")
        await driver.type_text("\rLL\r\b\b30\r")
        await driver.wait_until_idle()
        assert "[stocks 30]" in driver.screen_text and "up to 30 stocks" in driver.screen_text


async def test_holdings_read_option_applies_to_one_file(prices_path, holdings_path, market):
    sizes = pd.DataFrame({"ticker": market.dataset.items[:3], "Alice": [70, 20, 10], "Bob": [10, 20, 70]})
    sizes.to_csv("family.csv", index=False)
    async with run_test_app(prices_path, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.type_text("Hfamily.csv\r")
        await driver.wait_for_text("How should this be read?", "Alice", "Bob")
        await driver.press_keys("down", "enter")
        await driver.wait_until(lambda: driver.session.view_state.holdings_review)
        assert (
            max(driver.session.view_state.holdings_review.holdings, key=lambda holding: holding.weight).item
            == sizes.ticker[2]
        )
        await driver.type_text(f"H{holdings_path}\r")
        await driver.wait_until_idle()
        assert len(driver.session.view_state.holdings_review.holdings) == 16


def get_orders(driver):
    """Return the side and the quantity of each current trade, by item."""
    return {
        trade.item: (trade.side, trade.quantity) for trade in driver.session.view_state.holdings_review.trades
    }


async def test_trade_edits_are_undoable_and_not_persisted(
    prices_path, holdings_path, market, working_directory
):
    async with run_test_app(prices_path, holdings=holdings_path, size=(80, 24), **FAST_OPTIONS) as driver:
        await driver.type_text("H")
        await driver.wait_for_text("E edit", "X drop", "B add")
        await driver.wait_until_idle()
        proposed_orders, original_volatility = (
            get_orders(driver),
            driver.session.view_state.holdings_review.forecast_volatility,
        )
        first_item = next(iter(proposed_orders))
        new_item = next(item for item in market.dataset.items[::-1] if item not in proposed_orders)
        await driver.type_text("E7\r")
        await driver.wait_until(lambda: get_orders(driver)[first_item] == ("sell", 7))
        assert (
            list(get_orders(driver))[driver.app.main_screen.page_pane.selected_row_index]
            == first_item
            != next(iter(get_orders(driver)))
        )
        await driver.type_text(f"jXB{new_item}\t5000\r")  # each edit waits for the previous one
        await driver.wait_until(lambda: new_item in get_orders(driver))
        edited_orders = get_orders(driver)
        assert edited_orders.pop(new_item)[0] == "buy" and edited_orders.pop(first_item) == ("sell", 7)
        assert (
            len(edited_orders) == len(proposed_orders) - 2
            and edited_orders.items() <= proposed_orders.items()
        )
        assert driver.session.view_state.holdings_review.forecast_volatility != original_volatility
        await driver.type_text("e\r")
        await driver.wait_for_text("Wrote")
        assert set(pd.read_csv(working_directory / "prices-trades.csv")["item"]) == set(get_orders(driver))
        await driver.type_text("BNOSUCH\t5000\r")
        await driver.wait_for_text("NOSUCH", "U undoes")
        await driver.type_text("UUUU")
        await driver.wait_until_idle()
        assert get_orders(driver) == proposed_orders
        await driver.type_text("Xb")
        await driver.wait_for_text("Backtest")
        await driver.wait_until_idle()
        assert "--sell" not in driver.screen_text
    async with run_test_app(prices_path) as driver:
        await driver.wait_until_idle()
        assert get_orders(driver) == proposed_orders


async def test_purchase_requires_size_without_unspent_cash(prices_path, holdings_path, market):
    async with run_test_app(prices_path, holdings=holdings_path, **FAST_OPTIONS) as driver:
        await driver.type_text("H")
        await driver.wait_until_idle()
        new_item = next(item for item in market.dataset.items[::-1] if item not in get_orders(driver))
        await driver.type_text(f"B{new_item}\r")
        await driver.wait_for_text("Add a trade", "Type a size")
        await driver.type_text("5000")
        await driver.wait_for_text("5000")
        assert f"{new_item}5000" not in driver.screen_text
        # The last trade is a purchase, so dropping it leaves cash.
        await driver.press_keys("escape", *["down"] * (len(get_orders(driver)) - 1), "X")
        await driver.wait_until_idle()
        await driver.type_text(f"B{new_item}\r")
        await driver.wait_until(lambda: new_item in get_orders(driver))


async def test_constraint_change_and_edit_scroll_into_view(prices_path, holdings_path):
    async with run_test_app(prices_path, holdings=holdings_path, size=(80, 24), **FAST_OPTIONS) as driver:
        await driver.type_text("H")
        await driver.wait_until_idle()
        await driver.press_keys("end")
        assert "Your volatility" not in driver.screen_text
        await driver.press_keys("minus")
        await driver.wait_for_text("[turnover 15%]", "Your volatility")
        await driver.wait_until_idle()
        await driver.press_keys("end")
        last_item = list(get_orders(driver))[-1]
        assert f"buy   {last_item}" not in driver.screen_text
        await driver.press_keys("E", "escape")
        await driver.wait_for_text(f"buy   {last_item}")


async def test_holdings_backtest_expands_to_baseline_clusterings(prices_path, holdings_path):
    async with run_test_app(
        prices_path, holdings=holdings_path, train=200, test=100, **FAST_OPTIONS
    ) as driver:
        await driver.type_text("b")
        await driver.wait_for_text("your holdings", "after the trades", "u rival groupings")
        assert "stock cap auto" not in driver.screen_text
        assert "groupings" not in [
            table.name for table in collect_table_blocks(driver.app.main_screen.page_pane.page)
        ]
        await driver.press_keys("u")
        await driver.wait_for_text("separation")


async def test_backtest_warns_about_manual_trades(prices_path, holdings_path):
    async with run_test_app(
        prices_path, holdings=holdings_path, deposit=1000, train=200, test=100, **FAST_OPTIONS
    ) as driver:
        await driver.type_text("b")
        await driver.wait_for_text("does not test today's trades")


async def test_enter_opens_selected_account(prices_path, market, working_directory):
    accounts = {"Ann": market.dataset.items[:5], "Bob": market.dataset.items[5:25]}
    rows = [(name, item, 100) for name, items in accounts.items() for item in items]
    pd.DataFrame(rows, columns=["Account", "Symbol", "Quantity"]).to_csv("book.csv", index=False)
    async with run_test_app(prices_path, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.type_text("Hbook.csv\tl\r")
        await driver.wait_for_text("2 accounts", "open account")
        second_account = driver.session.view_state.command_result.value.accounts[1]
        await driver.type_text("j\r")
        await driver.wait_for_text(f"Holdings · {second_account.name}", "Your volatility")
        assert driver.session.view_state.holdings_review.trades == second_account.trades
        await driver.press_keys("escape")
        await driver.wait_for_text("2 accounts")
        assert driver.app.main_screen.page_pane.selected_row_index == 1
        await driver.type_text("e\r")
        await driver.wait_for_text("Wrote")
    assert set(pd.read_csv(working_directory / "prices-trades.csv")["account"]) == set(accounts)


async def test_account_inherits_deposit_and_isolates_edits(prices_path, market, working_directory):
    rows = [
        (name, item, 100) for name, count in (("Ann", 3), ("Bob", 8)) for item in market.dataset.items[:count]
    ]
    pd.DataFrame(rows, columns=["Account", "Symbol", "Quantity"]).to_csv("book.csv", index=False)
    async with run_test_app(
        prices_path,
        holdings="book.csv",
        **{"by-account": "yes", "deposit-account": "Ann"},
        deposit=5000,
        **FAST_OPTIONS,
    ) as driver:
        await driver.wait_until_idle()
        await driver.type_text("H")
        await driver.wait_for_text("2 accounts", "open account")
        first_account = driver.session.view_state.command_result.value.accounts[0]
        await driver.type_text("\r")
        await driver.wait_for_text("Holdings · ", "would invest")
        assert driver.session.view_state.holdings_review.trades == first_account.trades
        await driver.type_text("X")
        await driver.wait_for_text("your own")
        await driver.press_keys("escape")
        await driver.wait_for_text("2 accounts")
        assert driver.session.view_state.command_result.value.accounts[0].trades == first_account.trades


async def test_undo_history_is_per_account(prices_path, market, working_directory):
    items = market.dataset.items[:8]
    rows = [(name, item, 100) for name in ("Ann", "Bob") for item in items]
    pd.DataFrame(rows, columns=["Account", "Symbol", "Quantity"]).to_csv("book.csv", index=False)
    async with run_test_app(
        prices_path, holdings="book.csv", **{"by-account": "yes"}, sell=items[0], **FAST_OPTIONS
    ) as driver:
        await driver.wait_until_idle()
        await driver.type_text("H")
        await driver.wait_for_text("2 accounts", "open account")
        await driver.type_text("\r")
        for item in items[1:3]:
            await driver.wait_until_idle()
            await driver.type_text(f"B{item}\t\tl\r")
            await driver.wait_until(lambda item=item: item in get_orders(driver))
        await driver.press_keys("escape")
        await driver.wait_for_text("2 accounts")
        await driver.type_text("j\r")
        await driver.wait_for_text("Holdings · ", "your own")
        await driver.type_text("U")
        await driver.wait_until_idle()
        assert not driver.session.view_state.has_manual_trades


async def test_ticker_list_offers_download(working_directory, monkeypatch, tmp_path_factory):
    install_fake_yahoo(monkeypatch, tmp_path_factory)
    (working_directory / "list.txt").write_text("ALDA\nBRK-B\n7203.T\nNA\nGONE\n")
    (working_directory / "prices.csv").write_text("precious")
    async with run_test_app("list.txt") as driver:
        await driver.wait_for_text("list of tickers")
        await driver.type_text("\r\r")
        await driver.wait_for_text("prices.csv already exists")
        assert (working_directory / "prices.csv").read_text() == "precious"
        await driver.press_keys("down", "enter")
        await driver.wait_for_text("1 ticker failed", "GONE")
        await driver.wait_until(lambda: driver.session.analysis)
        assert len(driver.session.analysis.dataset.items) == 5  # includes the JPY exchange rate


async def test_dropping_trade_preserves_values_below_one(prices_path, holdings_path, working_directory):
    pd.read_csv(working_directory / holdings_path).assign(Quantity=0.02).to_csv(
        working_directory / holdings_path, index=False
    )
    async with run_test_app(prices_path, holdings=holdings_path, **FAST_OPTIONS) as driver:
        await driver.type_text("H")
        await driver.wait_for_text("X drop")
        await driver.wait_until_idle()
        first_trade, *other_trades = driver.session.view_state.holdings_review.trades
        assert any(trade.value < 1 and trade.weight_after for trade in other_trades)
        await driver.type_text("X")
        await driver.wait_until(lambda: first_trade.item not in get_orders(driver))
        assert get_orders(driver) == {trade.item: (trade.side, trade.quantity) for trade in other_trades}


@pytest.fixture
def household_path(working_directory, market):
    """A holdings file in which both accounts hold the first stock, and the taxable one has two lots of it."""
    items = market.dataset.items
    rows = [
        ("Joint Brokerage", items[0], "2012-03-16", 100, 9000, 10000),
        ("Joint Brokerage", items[0], "2016-06-10", 900, 45000, 90000),
        *(("Joint Brokerage", item, "2014-12-05", 100, 5000, 10000) for item in items[1:4]),
        ("Joint Brokerage", "ZZQX", "2014-01-15", 50, 4000, 5000),
        ("Joint Brokerage", "Cash", None, None, None, 12000),
        ("Rollover IRA", items[0], "2014-02-03", 100, 2000, 10000),
        ("Rollover IRA", items[4], "2013-07-01", 100, 5000, 10000),
        ("Rollover IRA", "Cash", None, None, None, 4000),
    ]
    columns = ["Account", "Symbol", "Date Acquired", "Quantity", "Cost Basis", "Value"]
    pd.DataFrame(rows, columns=columns).to_csv(working_directory / "household.csv", index=False)
    return "household.csv"


def get_sales(driver, item):
    """Return the quantity of `item` that each account sells."""
    trades = driver.session.view_state.holdings_review.trades
    return {trade.account: trade.quantity for trade in trades if (trade.item, trade.side) == (item, "sell")}


async def test_household_export_becomes_orders_with_accounts_and_lots(prices_path, household_path, market):
    item = market.dataset.items[0]
    async with run_test_app(prices_path, size=(80, 24), **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.type_text(f"H{household_path}\r")
        await driver.wait_for_text("Every account is taken as taxable")
        await driver.type_text("LL\r5000\rL\r")
        await driver.wait_for_text("Joint Brokerage, Rollover IRA")
        await driver.type_text("ira\r")
        await driver.wait_for_text("[tax-exempt ira]", "taxable gains", f"Joint Brokerage sell {item}")
        await driver.wait_until_idle()
        assert "taken as taxable" not in driver.screen_text
        assert driver.session.view_state.holdings_review.realized_gains <= 5000
        proposed_sales = get_sales(driver, item)
        assert proposed_sales["Rollover IRA"] == 100 and proposed_sales["Joint Brokerage"] > 150

        await driver.type_text("E")
        await driver.wait_for_text(f"Sell {item} in Joint Brokerage")
        await driver.type_text("150\r")
        await driver.wait_until(
            lambda: get_sales(driver, item) == {"Joint Brokerage": 150, "Rollover IRA": 100}
        )
        await driver.type_text("X")
        await driver.wait_until(lambda: get_sales(driver, item) == {"Rollover IRA": 100})
        await driver.type_text(f"UB{item}\t50%\tl\r")
        await driver.wait_for_text("Choose the account")
        await driver.type_text("ll\r")
        await driver.wait_until(
            lambda: get_sales(driver, item) == {"Joint Brokerage": 150, "Rollover IRA": 50}
        )
        await driver.type_text("U")
        await driver.wait_until(
            lambda: get_sales(driver, item) == {"Joint Brokerage": 150, "Rollover IRA": 100}
        )
        await driver.type_text("e\r")
        await driver.wait_for_text("Wrote")
    orders = pd.read_csv("prices-trades.csv").query("item == @item").set_index("account")
    assert orders["lots"].to_dict() == {
        "Joint Brokerage": "100 of 2012-03-16; 50 of 2016-06-10",
        "Rollover IRA": "100 of 2014-02-03",
    }
    assert orders.loc["Joint Brokerage", "gain"] == pytest.approx(100 * 10 + 50 * 50)


async def test_household_deposit_form_selects_account(prices_path, household_path):
    async with run_test_app(prices_path, holdings=household_path, **FAST_OPTIONS) as driver:
        await driver.type_text("H")
        await driver.wait_for_text("Your volatility", "X drop")
        await driver.wait_until_idle()
        await driver.type_text("L" * 13 + "\r5000\tll\r")
        await driver.wait_for_text("[deposit 5,000]", "would invest")
        cash_flows = driver.session.view_state.holdings_review.cash_flows
        assert [cash_flow.deposit for cash_flow in cash_flows] == pytest.approx([0, 5000])


async def test_another_holdings_file_resets_client_options(
    prices_path, household_path, holdings_path, market
):
    items = market.dataset.items
    options = {"turnover": "100%", "never": items[5], "only": ",".join(items[6:]), "tax-exempt": "ira"}
    async with run_test_app(prices_path, holdings=household_path, **options, **FAST_OPTIONS) as driver:
        await driver.type_text("H")
        await driver.wait_for_text("[turnover 100%]", "Your volatility")
        await driver.type_text("H" + "\b" * len(household_path) + f"{holdings_path}\r")
        await driver.wait_for_text("[turnover 20%]", "Your volatility")
        config = driver.session.analysis.config.portfolio
        assert (config.constraints.never, config.constraints.only, config.accounts.tax_exempt) == ((), (), ())


async def test_headline_starts_with_low_coverage(prices_path, market, working_directory):
    (working_directory / "mine.csv").write_text(f"ticker,value\nZZQX,9300\n{market.dataset.items[0]},700\n")
    options = {"holdings": "mine.csv", "target-risk": "90%"}
    async with run_test_app(prices_path, size=(80, 24), **options, **FAST_OPTIONS) as driver:
        await driver.wait_for_text("its risk is unknown")
        assert driver.screen_text.splitlines()[1].strip().startswith("The data covers only 7")
        assert "No trade is needed" not in driver.screen_text
