"""Builds the pages for a new portfolio, a holdings review, a multi-account review and a backtest."""

from ..json_schema import JSON_KEYS
from .account_masking import mask_account_names
from .accounts_page import (
    build_account_features_table,
    build_account_orders_table,
    build_accounts_page,
    generate_account_notes,
    summarize_accounts,
)
from .backtest_page import build_backtest_page, build_backtest_summary, build_holdings_backtest_page
from .holdings_page import (
    build_holdings_appendix,
    build_holdings_page,
    build_review_tables,
)
from .json_keys import PORTFOLIO_JSON_KEYS
from .order_tables import (
    build_household_table,
    build_lots_table,
    build_orders_table,
    fit_orders_to_print,
    has_distinct_lots,
)
from .portfolio_blocks import build_positions_table, relabel_columns, rename_columns
from .portfolio_page import build_portfolio_page, build_portfolio_summary, build_portfolio_tables
from .scenario_tables import build_scenario_blocks
from .summary_text import describe_cash_flows, format_money, summarize_review

JSON_KEYS.update(PORTFOLIO_JSON_KEYS)
