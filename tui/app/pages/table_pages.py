"""The pages that display a command's tables and have no actions other than opening."""

from typing import TYPE_CHECKING

from ....engine.commands import COMMANDS
from ....engine.config import OPTIONS
from ..action_spec import ActionGroup, ActionSpec
from .command_page import CommandPage, create_open_action

if TYPE_CHECKING:
    from ....engine.commands.against import ContingencyResult  # noqa: F401
    from ....engine.commands.misfits import MisfitsResult  # noqa: F401
    from ....engine.commands.movers import MoversResult  # noqa: F401


class MisfitsPage(CommandPage["MisfitsResult"]):
    """The outliers of each cluster."""

    command = COMMANDS["misfits"]
    action_group = ActionGroup.MONITOR
    open_action = create_open_action(command)


class MoversPage(CommandPage["MoversResult"]):
    """The stocks that changed cluster within the date range."""

    command = COMMANDS["movers"]
    action_group = ActionGroup.INVEST
    open_action = create_open_action(command)


class AgainstPage(CommandPage["ContingencyResult"]):
    """The contingency table of the clusters and a reference column."""

    command = COMMANDS["against"]
    action_group = ActionGroup.MONITOR
    open_action = ActionSpec("against", "A", "Against: cross the groups with a column")

    def open(self) -> None:
        hint = "a known column, such as a rating or a sector; it is then never a feature"
        self.show_or_prompt(OPTIONS["against"], "Cross the groups with a column", hint)
