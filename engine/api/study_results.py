"""The result classes of the Python API. Each wraps one kind of command result, and declares all of its attributes.

An *item* is a stock or a row of a table. For prices, each cluster has a *trend*: the common factor of its members'
returns, defined by a long-only *basket* of stocks.
"""

from collections import defaultdict
from typing import Any

import pandas as pd

from ..commands.against import ContingencyResult
from ..commands.backtest import BacktestResult
from ..commands.explain import ExplainResult
from ..commands.misfits import MisfitsResult
from ..commands.movers import MoversResult
from ..commands.portfolio import HoldingsReviewResult, MultiAccountResult, PortfolioResult
from ..commands.result import BaseResult, convert_table_to_frame
from ..commands.timeline import PriceTimelineResult, TableTimelineResult
from ..progress import NULL_MONITOR
from ..reporting import exports
from ..reporting.blocks import Page, build_muted_paragraph, collect_table_blocks
from ..reporting.terminal.page_layout import render_page_text
from .item_keys import ItemKeys
from .rendering import convert_message_cells_to_str, convert_messages_to_str, render_page, render_text

TEXT_WIDTH = 100  # of a `repr`, in characters


class PageReprMixin:
    """Renders the blocks of `_build_page` as the `repr` of an object, and as HTML in a notebook."""

    def _build_page(self) -> Page:
        raise NotImplementedError

    def __repr__(self) -> str:
        return render_page_text(render_page(self._build_page()), TEXT_WIDTH).rstrip()

    def _repr_html_(self) -> str:
        from ..reporting.html.renderer import render_fragment

        return render_fragment(render_page(self._build_page()))


class StudyResult(PageReprMixin):
    """The result of a command. It prints as the command's page."""

    details: dict[str, Any]  # the command's JSON record
    warnings: list[str]

    def __init__(self, result: BaseResult) -> None:
        record = result.prepare_record(NULL_MONITOR).to_record()
        self.details = convert_messages_to_str(exports.to_json_types(record))
        self.warnings = [render_text(message) for message in record.get("warnings", ())]
        selection = result.format_selection()
        self._page = [
            *([build_muted_paragraph(f"Selected: {selection}.")] if selection else []),
            *result.build_page(),
        ]
        self._table_blocks = collect_table_blocks([*self._page, *result.build_export_tables()])

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the page and of the command's exports, by name."""
        return {
            table.name: convert_message_cells_to_str(convert_table_to_frame(table))
            for table in self._table_blocks
            if table.has_header
        }

    def _build_page(self) -> Page:
        return self._page


class StudyPortfolio(StudyResult):
    """A new portfolio. It is also the base class of `StudyHoldingsReview`."""

    positions: pd.DataFrame  # indexed by item
    trades: pd.DataFrame  # one row per trade, with the JSON keys as columns
    forecast_volatility: float  # annualized

    def __init__(self, result: PortfolioResult | HoldingsReviewResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        frames = build_user_frames(result, item_keys)
        self.positions = frames["positions"]
        self.trades = frames["trades"]
        self.forecast_volatility = float(self.details["forecast_volatility"])

    @property
    def weights(self) -> pd.Series:
        """The weight of each position, as a fraction."""
        return self.positions["weight"]


class StudyHoldingsReview(StudyPortfolio):
    """The risk of the current holdings, and the trades. The inherited attributes describe the portfolio after them."""

    holdings: pd.DataFrame  # indexed by item, before the trades
    by_trend: pd.DataFrame  # the exposure to each trend, indexed by label
    episodes: pd.DataFrame  # one row per past market drawdown, with the portfolio's return in it
    shocks: pd.DataFrame  # one row per hypothetical fall of one trend
    lots: pd.DataFrame  # one row per tax lot that the trades sell
    household: pd.DataFrame  # the totals of the trades, indexed by account
    coverage: float  # the fraction of the portfolio that is in the data or in cash

    def __init__(self, result: HoldingsReviewResult, item_keys: ItemKeys) -> None:
        super().__init__(result, item_keys)
        frames = build_user_frames(result, item_keys)
        self.holdings = frames["holdings"]
        self.by_trend = frames["by_trend"]
        self.episodes = frames["episodes"]
        self.shocks = frames["shocks"]
        self.lots = frames["lots"]
        self.household = frames["household"]
        self.coverage = result.value.coverage


class StudyAccounts(StudyResult):
    """A separate review of each account in the holdings."""

    accounts: pd.DataFrame  # indexed by account
    trades: pd.DataFrame  # one row per trade, with its account
    lots: pd.DataFrame  # one row per tax lot that the trades sell

    def __init__(self, result: MultiAccountResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        frames = build_user_frames(result, item_keys)
        self.accounts = frames["accounts"]
        self.trades = frames["trades"]
        self.lots = frames["lots"]


class StudyBacktest(StudyResult):
    """The out-of-sample results of a walk-forward backtest."""

    portfolios: pd.DataFrame  # one row per portfolio, with its risk and return
    groupings: pd.DataFrame  # the separation and stability of the trends and of each baseline clustering
    curves: pd.DataFrame  # dates × portfolios: the value of 1 invested
    conclusion: str

    def __init__(self, result: BacktestResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        frames = build_user_frames(result, item_keys)
        self.portfolios = frames["portfolios"]
        self.groupings = frames["groupings"]
        self.curves = frames["curves"]
        self.conclusion = " ".join(map(render_text, result.value.conclusion))


class StudyContingency(StudyResult):
    """The clusters cross-tabulated against a reference column."""

    rates: pd.DataFrame  # one row per cluster: the frequency of the outcome, as in the JSON key `rates`

    def __init__(self, result: ContingencyResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        self.rates = build_user_frames(result, item_keys)["rates"]


class StudyMisfits(StudyResult):
    """The outliers, and the values that may be data errors."""

    misfits: pd.DataFrame  # indexed by item, by descending outlier score
    values_to_check: pd.DataFrame  # one row per extreme value

    def __init__(self, result: MisfitsResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        frames = build_user_frames(result, item_keys)
        self.misfits = frames["misfits"]
        self.values_to_check = frames["values_to_check"]


class StudyExplanation(StudyResult):
    """The significance of each feature for each cluster, by the Single Feature Introduction Test (SFIT)."""

    effects: pd.DataFrame  # one row per cluster and feature, and per significant interaction

    def __init__(self, result: ExplainResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        self.effects = build_user_frames(result, item_keys)["effects"]


class StudyMovers(StudyResult):
    """The stocks that changed cluster within the date range."""

    movers: pd.DataFrame  # indexed by item

    def __init__(self, result: MoversResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        self.movers = build_user_frames(result, item_keys)["movers"]


class StudyTimeline(StudyResult):
    """The model, period by period. Each period is identified by its last date, and each cluster by its label.

    The attributes for prices are empty for a dated table, and those for a dated table are empty for prices.
    """

    returns: pd.DataFrame  # periods × labels: the return of each trend's basket, as a fraction
    market: pd.Series  # the market's return by period
    emerging: pd.DataFrame  # one row per set of stocks that has recently begun to move together
    blends: pd.DataFrame  # periods × labels: the membership weights of `item`
    # By period: the fraction of the risk of `holdings` by label, the idiosyncratic fraction `own`, and `volatility`.
    risk: pd.DataFrame
    sizes: pd.DataFrame  # for a dated table, periods × labels: the number of members
    labels: pd.DataFrame  # for a dated table, items × periods; missing where the item is absent
    transitions: pd.DataFrame  # for a dated table, the `count` of items by `period`, `from` and `to`

    def __init__(self, result: PriceTimelineResult | TableTimelineResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        frames = defaultdict(pd.DataFrame, build_user_frames(result, item_keys))
        self.returns = frames["returns"]
        self.market = frames["market"].get("return", pd.Series(dtype=float)).rename("market")
        self.emerging = frames["emerging"]
        self.blends = frames["blends"]
        self.risk = frames["risk"]
        self.sizes = frames["sizes"]
        self.labels = frames["labels"]
        self.transitions = frames["transitions"]


def wrap_portfolio_result(
    result: PortfolioResult | HoldingsReviewResult | MultiAccountResult, item_keys: ItemKeys
) -> StudyPortfolio | StudyAccounts:
    match result:
        case PortfolioResult():
            return StudyPortfolio(result, item_keys)
        case HoldingsReviewResult():
            return StudyHoldingsReview(result, item_keys)
        case MultiAccountResult():
            return StudyAccounts(result, item_keys)


def wrap_result(result: BaseResult, item_keys: ItemKeys) -> StudyResult:
    """Wrap `result` in the class for its kind. A kind that has no DataFrames gets a plain `StudyResult`."""
    match result:
        case PortfolioResult() | HoldingsReviewResult() | MultiAccountResult():
            return wrap_portfolio_result(result, item_keys)
        case BacktestResult():
            return StudyBacktest(result, item_keys)
        case ContingencyResult():
            return StudyContingency(result, item_keys)
        case MisfitsResult():
            return StudyMisfits(result, item_keys)
        case ExplainResult():
            return StudyExplanation(result, item_keys)
        case MoversResult():
            return StudyMovers(result, item_keys)
        case PriceTimelineResult() | TableTimelineResult():
            return StudyTimeline(result, item_keys)
        case _:
            return StudyResult(result)


def build_user_frames(result: BaseResult, item_keys: ItemKeys) -> dict[str, pd.DataFrame]:
    """Return the DataFrames of `result` by name, with the caller's item keys and plain strings."""
    return {
        name: item_keys.restore_user_keys(convert_message_cells_to_str(frame))
        for name, frame in result.to_frames().items()
    }
