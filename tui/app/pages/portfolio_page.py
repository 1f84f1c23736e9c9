"""The page that constructs a new portfolio from cash, regardless of any holdings."""

from typing import TYPE_CHECKING

from ....engine.commands import COMMANDS
from ....engine.config import AnalysisConfig, reset_options
from ..comparison_context import ComparisonContext
from ..page_tasks import create_command_task
from ..result_cache import PageTask
from .command_page import create_open_action
from .constrained_page import ConstrainedPage

if TYPE_CHECKING:
    from ....engine.analysis import Analysis
    from ....engine.commands.portfolio import PortfolioResult  # noqa: F401
    from ....engine.decomposition import Decomposition


class PortfolioPage(ConstrainedPage["PortfolioResult"]):
    command = COMMANDS["portfolio"]
    open_action = create_open_action(command)
    settings_section = "Portfolio"
    exports_holdings_trades = False  # its trades buy the new portfolio

    def create_task(
        self, analysis: "Analysis", fit: "Decomposition | None", context: ComparisonContext
    ) -> PageTask | None:
        from ....engine.commands.portfolio import compute_portfolio_result

        return create_command_task(self.command, compute_portfolio_result, analysis, fit)

    def get_effective_config(self, config: AnalysisConfig) -> AnalysisConfig:
        return reset_options(config, ["holdings"])
