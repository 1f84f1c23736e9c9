"""The bundled reference markets: lists of stocks that are clustered together with a user's holdings."""

import csv
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from ...samples.catalog import SAMPLES_DIRECTORY
from ..errors import InvalidOptionError
from .price_file import PriceHistory
from .tickers import get_canonical_symbol

# The list of companies and the index fund of each reference market.
UNIVERSE_SOURCES = {"us": (SAMPLES_DIRECTORY / "universe_us.csv", "SPY")}
# Yahoo's sectors under their GICS names, which the lists use. The others have the same name in both.
_GICS_SECTOR_BY_YAHOO_SECTOR = {
    "Basic Materials": "Materials",
    "Consumer Cyclical": "Consumer Discretionary",
    "Consumer Defensive": "Consumer Staples",
    "Financial Services": "Financials",
    "Healthcare": "Health Care",
    "Technology": "Information Technology",
}


class Company(NamedTuple):
    ticker: str
    name: str
    sector: str
    industry: str


@dataclass(frozen=True, eq=False)
class ReferenceMarket:
    """A reference market. Its list also has companies that are not members, to describe the user's own stocks."""

    name: str
    index_fund: str
    members: tuple[str, ...]  # the tickers to download, without the index fund
    companies: dict[str, Company]  # by canonical symbol

    def find_company(self, ticker: str) -> Company | None:
        return self.companies.get(get_canonical_symbol(ticker))

    def resolve_share_class(self, ticker: str) -> str:
        """Return the listed ticker if `ticker` only lacks its separator, as BRKB does, and else `ticker`."""
        company = self.find_company(f"{ticker[:-1]}.{ticker[-1:]}")
        return company.ticker if company and not self.find_company(ticker) else ticker

    def apply_classification(self, ticker: str, history: PriceHistory) -> PriceHistory:
        """Return `history` with the list's sector and industry, or else with the list's name for its sector."""
        if company := self.find_company(ticker):
            name = history.name or company.name
            return replace(history, name=name, sector=company.sector, industry=company.industry)
        return replace(history, sector=_GICS_SECTOR_BY_YAHOO_SECTOR.get(history.sector, history.sector))


@cache
def load_universe(name: str) -> ReferenceMarket:
    """Return the reference market `name`. Raise `InvalidOptionError` if there is none."""
    if name.lower() not in UNIVERSE_SOURCES:
        raise InvalidOptionError("--universe", name, f"choose {', '.join(UNIVERSE_SOURCES)}")
    path, index_fund = UNIVERSE_SOURCES[name.lower()]
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    companies = [Company(*(row[field] for field in Company._fields)) for row in rows]
    return ReferenceMarket(
        name.lower(),
        index_fund,
        tuple(row["ticker"] for row in rows if row["is_member"] == "1"),
        {get_canonical_symbol(company.ticker): company for company in companies},
    )


def detect_universe(histories: dict[str, PriceHistory]) -> ReferenceMarket | None:
    """Return the reference market that an earlier download added to `histories`, or None.

    Such a file has most of the members with the list's industries, which differ from Yahoo's.
    """
    for universe in map(load_universe, UNIVERSE_SOURCES):
        classified_count = sum(
            company is not None and (history.sector, history.industry) == (company.sector, company.industry)
            for company, history in zip(
                map(universe.find_company, histories), histories.values(), strict=True
            )
        )
        if classified_count > len(universe.members) / 2:
            return universe
    return None
