"""The page that reviews the user's holdings, and on which the user edits the proposed trades.

With `--by-account`, it lists the accounts until the user opens one of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ....engine.commands import COMMANDS
from ....engine.config import OPTIONS, PortfolioConfig
from ....engine.config.portfolio_config import UserOrders
from ....engine.errors import TrendtuiError
from ....engine.reporting.blocks import Block, Page, Paragraph, Span, TableBlock
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import ActionHandlers, ActionSpec, KeyHints
from ..comparison_context import ComparisonContext
from ..form_fields import FieldError, FormField, FormValues, build_option_field, drop_empty_values
from ..page_tasks import create_holdings_task
from ..result_cache import PageTask
from ..scheduler import NotReadyError
from ..view_state import ViewState
from .app_page import PageHost
from .constrained_page import ConstrainedPage, format_account_title
from .constraint_controls import ConstraintControl, ResolvedCaps

if TYPE_CHECKING:
    from ....engine.analysis import Analysis
    from ....engine.commands.result import CommandResult
    from ....engine.decomposition import Decomposition
    from ....engine.portfolio import HoldingsReview, MultiAccountReview, Trade

TRADE_SIDES = ("sell", "buy")
HOLDINGS_HINT = "your broker's file, or tickers with weights, values or shares; sp500-holdings is a sample"
_SIZE_HINT = "an amount of money, or a share such as 50%: of the position to sell, or of the portfolio to buy"


class _UndoHistory(NamedTuple):
    portfolio_config: PortfolioConfig  # identifies the holdings file and the account of the entries
    entries: tuple[dict[str, UserOrders], ...]  # the orders before each edit, by side


class _SharedOrders(NamedTuple):
    portfolio_config: PortfolioConfig  # identifies the holdings file that the options apply to
    options: dict[str, object]  # the orders and the deposit that apply to every account


class HoldingsPage(ConstrainedPage["CommandResult[Any]"]):
    """The result's value is a `MultiAccountReview` while the accounts are listed, and else a `HoldingsReview`."""

    title = "Holdings"
    command = COMMANDS["portfolio"]
    open_action = ActionSpec("holdings", "H", "Holdings: your risk, and trades to cut it")
    editing_actions = (
        *ConstrainedPage.editing_actions,
        ActionSpec("edit_trade", "E", "Edit the size of the trade under the cursor"),
        ActionSpec("drop_trade", "X,delete", "Drop that trade"),
        ActionSpec("add_trade", "B", "Add a trade: buy or sell a name"),
        ActionSpec("undo_trade", "U", "Undo the last edit of the trades"),
    )
    settings_section = "Portfolio"

    def __init__(self, host: PageHost) -> None:
        super().__init__(host)
        self._undo_history: _UndoHistory | None = None
        self._shared_orders: _SharedOrders | None = None  # saved while one account is open

    def get_action_handlers(self) -> ActionHandlers:
        return super().get_action_handlers() | {
            "edit_trade": self.edit_trade,
            "drop_trade": self.drop_trade,
            "add_trade": self.add_trade,
            "undo_trade": self.undo_edit,
        }

    def open(self) -> None:
        if self.session.has_data() and not self.session.view_state.is_cross_section:
            self.show_or_prompt(OPTIONS["holdings"], "Your holdings", HOLDINGS_HINT, [OPTIONS["by-account"]])
        else:
            self.host.prompt_for_holdings_and_prices()

    def activate_row(self, row_index: int | None) -> None:
        if self.session.view_state.portfolio_config.accounts.is_multi_account:
            self._open_account(row_index)
        else:
            super().activate_row(row_index)

    def navigate_back(self) -> None:
        portfolio_config = self.session.view_state.portfolio_config
        if portfolio_config.accounts.by_account and not portfolio_config.accounts.is_multi_account:
            self._close_account()
        else:
            super().navigate_back()

    def edit_trade(self) -> None:
        trades = self._require_review().trades
        trade = self._require_selected_trade(trades)
        fields = [
            FormField("size", hint=_SIZE_HINT, default=f"{trade.value:,.0f}" if trade.value else "as it is")
        ]
        if trade.price and trade.quantity:
            fields.insert(0, FormField("shares", hint="how many to trade", default=f"{trade.quantity:g}"))

        def submit(values: FormValues) -> None:
            values = drop_empty_values(values)
            if len(values) != 1:
                raise TrendtuiError("Type either the shares or the size.")
            size = values.get("size") or _parse_order_value(values["shares"], trade.price or 0)
            self._apply_order_edit(_upsert_order(trades, trade.side, trade.order_name, size))

        account_text = f" in {trade.account}" if trade.account else ""
        self.host.show_form(f"{trade.side.title()} {trade.item}{account_text}", fields, submit)

    def drop_trade(self) -> None:
        trades = self._require_review().trades
        trade = self._require_selected_trade(trades)
        if len(trades) == 1:
            raise TrendtuiError("That is the only trade. For none at all, lower the turnover to 0%.")
        self._apply_order_edit(_build_orders_excluding(trades, trade.order_name))

    def add_trade(self) -> None:
        review = self._require_review()
        fields = [
            FormField("ticker", hint="a series in the data", required_message="Type a ticker."),
            FormField("size", hint=f"{_SIZE_HINT}. Empty sells it all, or buys with what the sales leave"),
            FormField("side", "buy", choices=TRADE_SIDES),
        ]
        if review.is_household:
            fields.append(
                FormField(
                    "account",
                    hint="the account that places the order; cash never crosses accounts",
                    default="choose one",
                    choices=["", *_list_accounts(review)],
                    required_message="Choose the account, with ← or →.",
                )
            )

        def submit(values: FormValues) -> None:
            values = drop_empty_values(values)
            if values["side"] == "buy" and "size" not in values and not review.has_unspent_cash:
                raise FieldError("size", "Type a size: the other trades leave nothing to buy it with.")
            order_name = (
                f"{values['account']}:{values['ticker']}" if review.is_household else values["ticker"]
            )
            self._apply_order_edit(
                _upsert_order(review.trades, values["side"], order_name, values.get("size"))
            )

        self.host.show_form("Add a trade", fields, submit)

    def undo_edit(self) -> None:
        """Restore the orders before the last edit or, with no recorded edit, the optimizer's trades."""
        if not self.session.view_state.has_manual_trades:
            raise TrendtuiError("The trades are as advised, so there is no edit to undo.")
        entries = self._get_undo_entries()
        self._undo_history = _UndoHistory(self.config.portfolio, entries[:-1])
        self.update_options(entries[-1] if entries else dict.fromkeys(TRADE_SIDES, ()))

    def create_task(
        self, analysis: "Analysis", fit: "Decomposition | None", context: ComparisonContext
    ) -> PageTask | None:
        return create_holdings_task(analysis, fit)

    def build_content(
        self, analysis: "Analysis", view_state: ViewState, viewport: Viewport, *, is_expanded: bool
    ) -> Page:
        from ....engine.reporting.download_summary import describe_small_universe

        content = super().build_content(analysis, view_state, viewport, is_expanded=is_expanded)
        blocks = [_make_trades_selectable(block) for block in content]
        if (result := view_state.command_result) and _needs_tax_exempt_hint(result.value):
            hint = (
                "Every account is taken as taxable. To exempt one, press "
                f"{self.host.get_key_label('next_limit')} until the bar above selects tax-exempt, "
                f"and then {self.host.get_key_label('select')}."
            )
            blocks.insert(1, Paragraph(hint, bullet=Span("! ", "warn")))
        if description := describe_small_universe(analysis):
            hint = f"{description} {self.host.get_key_label('download')} downloads about 270 large US stocks."
            blocks.insert(1, Paragraph(hint, bullet=Span("! ", "warn")))
        return blocks

    def build_control_fields(self, control: ConstraintControl) -> list[FormField]:
        """Add the account names to the form of --tax-exempt, and the account to that of --deposit."""
        from ....engine.diagnostics import format_truncated_list

        (field,) = super().build_control_fields(control)
        result = self.session.view_state.command_result
        accounts = _list_accounts(result.value) if result else []
        if control.option_name == "tax-exempt" and any(accounts):
            hint = f"{field.hint}, with commas; part of a name is enough: {format_truncated_list(accounts)}"
            return [replace(field, hint=hint)]
        if control.option_name == "deposit" and (len(accounts) > 1 or not result):
            account_field = build_option_field(OPTIONS["deposit-account"], self.config)
            if accounts:
                account_field = replace(account_field, default="choose one", choices=["", *accounts])
            return [field, account_field]
        return [field]

    def build_title(self, view_state: ViewState) -> str:
        return format_account_title(self.title, view_state)

    def get_error_hint(self, view_state: ViewState) -> str:
        key_label = self.host.get_key_label("undo_trade")
        return f" {key_label} undoes the last edit." if view_state.has_manual_trades else ""

    def format_status(self, view_state: ViewState) -> str:
        return super().format_status(view_state) or (
            "your own trades: " if view_state.has_manual_trades else ""
        )

    def get_resolved_caps(self, view_state: ViewState) -> ResolvedCaps | None:
        # The caps do not constrain manual trades, and each account resolves its own.
        if view_state.has_manual_trades or view_state.portfolio_config.accounts.is_multi_account:
            return None
        return super().get_resolved_caps(view_state)

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        if view_state.portfolio_config.accounts.is_multi_account:
            hints = {"select": "open account"}
        else:
            hints = {"edit_trade": "edit", "drop_trade": "drop", "add_trade": "add"}
            if view_state.has_manual_trades:
                hints["undo_trade"] = "undo"
        for action_ids, label in super().get_key_hints(view_state).items():
            hints.setdefault(action_ids, label)
        return hints | {self.open_action.id: "another file"}

    def list_row_keys(self, view_state: ViewState) -> list[str]:
        if (result := view_state.command_result) is None:
            return []
        from ....engine.portfolio import MultiAccountReview

        review: HoldingsReview | MultiAccountReview = result.value
        if isinstance(review, MultiAccountReview):
            return [account.name for account in review.accounts]
        return [trade.order_name for trade in review.trades]

    def get_initial_row_key(self, previous_state: ViewState, view_state: ViewState) -> str | None:
        """Return the account that was open, on returning to the list of accounts."""
        return (
            previous_state.portfolio_config.accounts.account
            if view_state.portfolio_config.accounts.is_multi_account
            else None
        )

    def _open_account(self, row_index: int | None) -> None:
        review: MultiAccountReview = self._require_result().value
        if row_index is None:
            return
        options = {
            name: OPTIONS[name].get_value(self.config)
            for name in (*TRADE_SIDES, "deposit", "deposit-account")
        }
        self._shared_orders, self._undo_history = _SharedOrders(self.config.portfolio, options), None
        self.update_options({"account": review.accounts[row_index].name, **options})

    def _close_account(self) -> None:
        """Return to the list of accounts, and discard the edits of this account's trades."""
        shared, self._shared_orders = self._shared_orders, None
        options = (
            shared.options
            if shared and shared.portfolio_config.accounts.holdings == self.config.portfolio.accounts.holdings
            else {}
        )
        self.update_options({"account": None, **options})

    def _require_result(self) -> "CommandResult[Any]":
        """Return the current result. Raise `NotReadyError` while it is pending, so that edits apply in order."""
        self.session.require_analysis()
        if not self.is_open:
            key_label = self.host.get_key_label(self.open_action.id)
            raise TrendtuiError(f"Trades are edited on the holdings page, which {key_label} shows.")
        if result := self.get_result():
            return result
        view_state = self.session.view_state
        if view_state.is_stale or (view_state.page_result is None and self.session.scheduler.is_busy()):
            raise NotReadyError("The trades are still being worked out.")
        raise TrendtuiError("There are no trades to edit.")

    def _require_review(self) -> "HoldingsReview":
        if self.config.portfolio.accounts.is_multi_account:
            raise TrendtuiError(f"Open an account first, with {self.host.get_key_label('select')}.")
        return self._require_result().value

    def _require_selected_trade(self, trades: "Sequence[Trade]") -> "Trade":
        if (row_index := self.host.reveal_selected_row()) is None:
            raise TrendtuiError(f"There is no trade here. {self.host.get_key_label('add_trade')} adds one.")
        return trades[row_index]

    def _apply_order_edit(self, orders: Mapping[str, object]) -> None:
        entries = self._get_undo_entries()
        previous_orders = {side: OPTIONS[side].get_value(self.config) for side in TRADE_SIDES}
        self.update_options(orders)
        self._undo_history = _UndoHistory(self.config.portfolio, (*entries, previous_orders))

    def _get_undo_entries(self) -> tuple[dict[str, UserOrders], ...]:
        """Return the undo entries if they belong to the current holdings file and account."""
        history = self._undo_history
        if not (history and self.session.view_state.has_manual_trades):
            return ()
        recorded, current = history.portfolio_config, self.config.portfolio
        return (
            history.entries
            if (recorded.accounts.holdings, recorded.accounts.account)
            == (current.accounts.holdings, current.accounts.account)
            else ()
        )


def _list_accounts(review: "HoldingsReview | MultiAccountReview") -> list[str]:
    from ....engine.portfolio import MultiAccountReview

    accounts = review.accounts if isinstance(review, MultiAccountReview) else review.cash_flows
    return [account.name for account in accounts]


def _needs_tax_exempt_hint(review: "HoldingsReview | MultiAccountReview") -> bool:
    """Return whether `review` combines several accounts, realizes gains and has no tax-exempt account."""
    from ....engine.portfolio import HoldingsReview

    return (
        isinstance(review, HoldingsReview)
        and review.is_household
        and not review.config.accounts.tax_exempt
        and (review.realized_gains is not None or review.config.orders.max_gains is not None)
    )


def _make_trades_selectable(block: Block) -> Block:
    if isinstance(block, TableBlock) and block.name == "trades":
        return replace(block, is_selectable=True)
    return block


def _upsert_order(trades: "Sequence[Trade]", side: str, item: str, size: object) -> Mapping[str, object]:
    """Return the order options for `trades`, with the order for `item` added or replaced."""
    orders = _build_orders_excluding(trades, item)
    return orders | {side: (*orders[side], (item, size))}


def _build_orders_excluding(trades: "Sequence[Trade]", item: str) -> dict[str, UserOrders]:
    from ....engine.portfolio import to_order_options

    return to_order_options(
        [
            trade
            for trade in trades
            if item.casefold() not in (trade.item.casefold(), trade.order_name.casefold())
        ]
    )


def _parse_order_value(share_count_text: str, price: float) -> float:
    """Return the monetary value of a share count. It must exceed 1, since a size up to 1 is read as a fraction."""
    digits = share_count_text.replace(",", "")
    if not digits.isdecimal() or (value := int(digits) * price) <= 1:
        raise TrendtuiError("Type a whole number of shares that are worth more than 1.")
    return value
