"""The page that shows the walk-forward backtest of the current portfolio config."""

from typing import TYPE_CHECKING

from ....engine.commands import COMMANDS
from ..page_interface import ReportInputs
from ..view_state import ViewState
from .command_page import create_open_action
from .constrained_page import ConstrainedPage, format_account_title

if TYPE_CHECKING:
    from ....engine.commands.backtest import BacktestResult  # noqa: F401


class BacktestPage(ConstrainedPage["BacktestResult"]):
    command = COMMANDS["backtest"]
    open_action = create_open_action(command)
    settings_section = "Backtest"

    def build_title(self, view_state: ViewState) -> str:
        return format_account_title(self.title, view_state)

    def extend_report(self, inputs: ReportInputs) -> ReportInputs:
        result = self.get_result()
        return inputs._replace(backtest=result.value if result else None)
