"""The headers of account values, flows and benchmarks, and the detection of a table that has them."""

import re
from itertools import chain

from ...dataset import Diagnostic
from ...errors import AmbiguousInputError
from ...messages import Message
from .. import vendors
from ..layout.grid_sample import CellType
from ..layout.table_structure import TableLayout
from ..name_matching import PhraseVocabulary
from ..numbers import CURRENCY_CODES

ACCOUNT = PhraseVocabulary(
    vendors.ACCOUNT, vendors.ACCOUNT_SYNONYM, r"(account|acct|portfolio|client|mandate) (code|ref|key)|conto"
)
_VALUE_PREFIX = r"((account|acct|end|ending|closing|eom|eod|month|period|quarter|of|total|net) )*"
VALUE = PhraseVocabulary(
    _VALUE_PREFIX + str(vendors.MARKET_VALUE) + r"( end| eom| eod)?",
    _VALUE_PREFIX
    + r"(emv|nav|aum|balance|(asset|liquidation) value|saldo|solde|vermogen|kontostand)( \w{3})?",
)
_FLOW_PREFIX, _FLOW_SUFFIX = (
    r"((net|total|external|client|cash|capital) ?)*",
    rf"( amount| amt)?( in)?( ({CURRENCY_CODES.lower()}))?",
)
_DEPOSITS = (
    r"(deposits?|contributions?|in ?flows?|additions?|subscriptions?|einzahlung(en)?|einlagen?|apports?)"
)
_WITHDRAWALS = r"(withdrawals?|out ?flows?|redemptions?|auszahlung(en)?|entnahmen?|retraits?)"
NET_FLOW = PhraseVocabulary(
    rf"{_FLOW_PREFIX}(flows?|{_DEPOSITS} (and |less )?{_WITHDRAWALS}){_FLOW_SUFFIX}",
    rf"net ?({_DEPOSITS}|transfers?|new (money|assets)){_FLOW_SUFFIX}|nnm|nna",
    r"(netto ?)?(mittel(zu)?fluss|zufluss|einzahlung(en)? auszahlung(en)?)|flu[xj]o?( neto?s?)?",
)
DEPOSIT = PhraseVocabulary(_FLOW_PREFIX + _DEPOSITS + _FLOW_SUFFIX)
WITHDRAWAL = PhraseVocabulary(_FLOW_PREFIX + _WITHDRAWALS + _FLOW_SUFFIX)
FLOW = PhraseVocabulary(NET_FLOW, DEPOSIT, WITHDRAWAL)
_BENCHMARK = r"(benchmark|bench|bmk?|bmark|index|indice|vergleichsindex|referenzindex)"
BENCHMARK = PhraseVocabulary(
    rf"{_BENCHMARK}( ?(value|val|level|index|price|close|nav|tr|wert|stand))+",
    _BENCHMARK.replace("|index|", "|"),  # a bare `index` is a row number
    rf"{_BENCHMARK} ?(return|ret|rendite)( pct)?",
)
# A table with such a column has its metrics already.
_METRIC_PATTERN = re.compile(r"(?i)excess|tracking|sharpe|drawdown|volatility")
_FLOW_WORD_PATTERN = re.compile(r"(?<![a-z])([Ff]low|[Dd]eposit|[Ww]ithdrawal|[Cc]ontribution)s?(?![a-z])")
MAX_FIELDS_PER_ACCOUNT = 10  # in a wide table
MIN_ROWS_PER_ACCOUNT = 1.5  # on average; with fewer, the date is an attribute of each account
# Without a flow or a benchmark, a value is only a feature unless it spans a year of quarters.
MIN_ROWS_WITHOUT_FLOWS = 5
MAX_SCANNED_COLUMNS = 200  # a wider table has a column per series


def offer_performance_kind(layout: TableLayout) -> list[Diagnostic]:
    """Raise `AmbiguousInputError` if `layout` holds account values by date, and no option says how to read them.

    As features, such values would be clustered by account size, and as prices, deposits would count as returns. A table
    with nothing but the values is a valid price file, so it gets only the returned warning.
    """
    if layout.options.kind or layout.options.price_column:
        return []
    if _has_flow_column_per_account(layout) or _has_values_with_other_numbers(layout):
        choices = [
            ("performance", "returns net of flows and other metrics, for each account"),
            ("features", "each account's latest row as it is, including its size"),
            ("prices", "the values as prices, which ignores flows"),
        ]
        template = (
            "{name} has account values by date, which --kind performance turns into metrics. "
            "What is to be clustered?"
        )
        raise AmbiguousInputError(Message(template, name=layout.name), "kind", choices)
    if not _has_only_account_values(layout):
        return []
    message = Message(
        "Account values are read as prices. For each account's metrics, pass --kind performance."
    )
    return [Diagnostic("suspicious", message)]


def _has_flow_column_per_account(layout: TableLayout) -> bool:
    """Return whether `layout` has a row per date, and headers such as `A1 flow` and `A2 flow`."""
    if CellType.DATE not in layout.column_types[:2] or CellType.TEXT in layout.column_types:
        return False
    flow_count = len(_FLOW_WORD_PATTERN.findall("\n".join(chain(*layout.headers))))
    return flow_count >= max(2, len(layout.column_types) / MAX_FIELDS_PER_ACCOUNT)


def _list_numeric_names(layout: TableLayout) -> list[str]:
    """Return the headers of the numeric columns, or [] unless `layout` may be a long table of accounts by date."""
    names = layout.column_names
    if len(names) > MAX_SCANNED_COLUMNS or vendors.TICKER.find_matches(names):
        return []
    if CellType.DATE not in layout.column_types and not vendors.DATE.find_matches(names):
        return []
    numeric_names = [names[column] for column in layout.find_columns_by_type(CellType.NUMBER)]
    return [name for name in numeric_names if name not in ACCOUNT and name not in vendors.DATE]


def _count_rows_per_account(layout: TableLayout, id_name: str) -> float:
    accounts = layout.grid.encode_column(layout.body_rows, layout.column_names.index(id_name))[1]
    return len(layout.body_rows) / len(accounts)


def _has_values_with_other_numbers(layout: TableLayout) -> bool:
    """Return whether `layout` is a long table of account values with flows, a benchmark or other numeric columns."""
    names, numeric_names = layout.column_names, _list_numeric_names(layout)
    if not (value_name := VALUE.find_best_match(numeric_names)):
        return False
    account_name = ACCOUNT.find_best_match(names)
    # A company also has a market value and a cash flow, and a bank has deposits.
    has_flows = any(
        name in FLOW if account_name else name in NET_FLOW and "cash" not in name.lower() for name in names
    )
    is_fund_price = value_name in vendors.PRICE and not account_name  # such as a NAV
    if is_fund_price or (any(map(_METRIC_PATTERN.search, names)) and not has_flows):
        return False
    text_names = [names[column] for column in layout.find_columns_by_type(CellType.TEXT)]
    id_name = account_name or vendors.ID.find_best_match(names) or next(iter(text_names), None)
    if id_name is None:  # one file per account
        return has_flows
    if has_flows or BENCHMARK.find_matches(numeric_names):
        return _count_rows_per_account(layout, id_name) >= MIN_ROWS_PER_ACCOUNT
    return (
        bool(account_name)
        and len(numeric_names) > 1
        and _count_rows_per_account(layout, id_name) >= MIN_ROWS_WITHOUT_FLOWS
    )


def _has_only_account_values(layout: TableLayout) -> bool:
    """Return whether `layout` has only accounts, dates and values, either long or with the dates across the top."""
    if layout.is_transposed:
        return layout.column_types[0] == CellType.DATE and layout.column_names[0] in ACCOUNT
    numeric_names = _list_numeric_names(layout)
    account_name = len(numeric_names) == 1 and ACCOUNT.find_best_match(layout.column_names)
    return bool(
        account_name
        and numeric_names[0] in VALUE
        and _count_rows_per_account(layout, account_name) >= MIN_ROWS_PER_ACCOUNT
    )
