"""Reads the user's holdings from a broker's statement or a manually written list, in these stages:

- `position_tables` selects the tables that list the positions, and `accounts` finds the account of each row.
- `statements` joins those tables, and `currency_labels` reads the stated currencies of each row.
- `lots` replaces a position by the lots listed below it, and matches sales to buys.
- `row_descriptions` collects what each row states, and `securities` matches it to an item of the dataset or to cash.
- `position_rows` drops totals, headings and earlier snapshots.
- `directions` classifies each row as long, short, buy or sell, and rejects transaction histories.
- `numeric_columns` classifies the columns as weights, values, quantity, price and costs.
- `sizes` selects the columns that determine the position sizes.
- `currencies` determines the currency of each value, checks it against quantity × price, and converts it.
- `costs` determines the cost basis of each row, and checks it against a stated gain.
- `lot_dates` reads the date of each lot, and detects later splits.
- `positions` groups the rows by account and security, into the classes of `records`.
- `summary_entries` finds the balances outside those tables, and `summary_cash` adds the cash among them.
- `statement_diagnostics` reports how the file was read.

`holding_tickers` runs the first stages without a dataset, for a download.

A file with more than one valid interpretation raises `AmbiguousInputError`.
"""

from .holding_tickers import read_holding_tickers
from .positions import read_accounts, read_holdings
from .pricing_context import PricingContext
from .records import Holdings, Lot, Position
