"""The pages, each of which replaces the four panes while it is open.

To add a page, subclass `AppPage` (or `CommandPage`, if a worker computes its content) and list the class in
`PAGE_TYPES`. Its keys, help entries and palette entries follow from the class. These modules are imported before the
first frame, so they import numeric code only inside functions.
"""

from .app_page import AppPage, PageHost
from .assign_page import AssignPage
from .backtest_page import BacktestPage
from .compare_page import ComparePage
from .data_page import DataPage
from .holdings_page import HOLDINGS_HINT, HoldingsPage
from .portfolio_page import PortfolioPage
from .review_page import ReviewPage
from .table_pages import AgainstPage, MisfitsPage, MoversPage
from .timeline_page import TimelinePage
from .validation_page import ValidationPage

# The help lists the pages of each action group in this order.
PAGE_TYPES: tuple[type[AppPage], ...] = (
    ValidationPage,
    DataPage,
    HoldingsPage,
    PortfolioPage,
    BacktestPage,
    MoversPage,
    TimelinePage,
    MisfitsPage,
    ReviewPage,
    AssignPage,
    ComparePage,
    AgainstPage,
)
