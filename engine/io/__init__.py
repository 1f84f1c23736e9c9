"""Reads files, directories and data frames into a `Dataset`, holdings or user labels."""

from .cross_section.item_index import find_matching_column, parse_date_column, rank_id_columns
from .cross_section.leakage import find_dependent_columns
from .cross_section.periods import is_period_name
from .cross_section.records import read_records
from .dates import FREQUENCIES, get_frequency_name, infer_periods_per_year, is_date
from .decision_rows import DecisionRow, is_decision_file_header, read_decision_rows
from .formats.files import list_source_paths
from .holdings import (
    Holdings,
    Lot,
    Position,
    PricingContext,
    read_accounts,
    read_holding_tickers,
    read_holdings,
)
from .instruments import (
    Instrument,
    find_dominant_currency,
    find_exchange_rate,
    get_instruments,
    list_exchange_rate_tickers,
    match_listings,
    parse_currency,
)
from .name_matching import match_names, normalize_id
from .source_loader import read_dataset
from .table_selection import read_auxiliary_table, read_auxiliary_tables
from .user_labels import UserLabels, read_labels
from .vendors import TICKER
