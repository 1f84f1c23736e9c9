"""The table of all actions, from which the bindings, the footer, the help and the command palette are built.

The actions of a page are declared on its class in `pages`, and are collected here.
"""

from collections.abc import Mapping

from textual.binding import Binding, BindingType

from .action_spec import ActionGroup, ActionSpec, BindingScope
from .pages import PAGE_TYPES

_KEY_LABELS = {
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "less_than_sign": "<",
    "greater_than_sign": ">",
    "slash": "/",
    "question_mark": "?",
    "colon": ":",
    "comma": ",",
    "full_stop": ".",
    "exclamation_mark": "!",
    "escape": "esc",
    "plus": "+",
    "minus": "-",
    "equals_sign": "=",
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
}


def _list_page_actions(group: ActionGroup) -> tuple[ActionSpec, ...]:
    """Return the actions of the pages in `group`, in the order of the help."""
    page_types = [page_type for page_type in PAGE_TYPES if page_type.action_group is group]
    actions = [action for page in page_types for action in (page.open_action, *page.related_actions)]
    actions += [action for page in page_types for action in page.editing_actions]
    return tuple(dict.fromkeys(actions))  # several pages can share an editing action


def _create_pane_action(key: str, pane_id: str) -> ActionSpec:
    return ActionSpec(f"pane_{key}", key, f"Go to the {pane_id} pane", f"go_to('{pane_id}')")


ACTION_GROUPS = {
    ActionGroup.INSPECT: (
        ActionSpec("select", "enter", "Open what is under the cursor", "select", "documents"),
        ActionSpec("unfold", "u", "Unfold or fold every group, or a page", "toggle_expanded"),
        ActionSpec("find", "slash", "Find by ticker, name or sector", "find"),
        ActionSpec("filter", "F", "Filter the grid by any column", "edit_filter"),
        ActionSpec("why", "w", "Why this item is in its group", "toggle_why"),
        ActionSpec("view", "v", "Next view of this pane, or next goal", "next_view"),
        ActionSpec("next_cluster", "n", "Next group", "step_cluster(1)"),
        ActionSpec("previous_cluster", "N", "Previous group", "step_cluster(-1)"),
        ActionSpec("sort", "o", "Sort the grid by the marked column", "sort_rows"),
        *_list_page_actions(ActionGroup.INSPECT),
    ),
    ActionGroup.RECLUSTER: (
        ActionSpec("smaller_k", "left_square_bracket", "Fewer groups (k)", "step_k(-1)"),
        ActionSpec("larger_k", "right_square_bracket", "More groups", "step_k(1)"),
        ActionSpec("next_method", "m", "Next method", "step_method(1)"),
        ActionSpec("previous_method", "M", "Previous method", "step_method(-1)"),
        ActionSpec("suggested", "g", "Go to the suggested groups", "select_suggested"),
        ActionSpec(
            "analyse_filtered", "W", "Analyse only the filtered rows, or all again", "app.analyse_filtered"
        ),
        ActionSpec("settings", "s", "Settings: dates, k, limits and more"),
    ),
    ActionGroup.INVEST: _list_page_actions(ActionGroup.INVEST),
    ActionGroup.MONITOR: (
        ActionSpec("earlier_date", "comma", "Step back in time by one period", "step_date(-1)"),
        ActionSpec("later_date", "full_stop", "Step forward in time by one period", "step_date(1)"),
        ActionSpec("rename", "R", "Rename the group under the cursor", "app.rename"),
        *_list_page_actions(ActionGroup.MONITOR),
    ),
    ActionGroup.FILES: (
        ActionSpec("open_file", "f", "Open a file or folder by name"),
        ActionSpec("download", "D", "Download prices for tickers"),
        ActionSpec("export", "e", "Export a table as CSV or JSON"),
        ActionSpec("report", "r", "Report: write one HTML page"),
        ActionSpec("save", "S", "Save the analysis, for next time"),
        ActionSpec("copy", "y", "Copy this table to the clipboard"),
    ),
    ActionGroup.NAVIGATE: (
        _create_pane_action("1", "datasets"),
        _create_pane_action("2", "convergence"),
        _create_pane_action("3", "membership"),
        _create_pane_action("4", "cluster"),
        ActionSpec("next_pane", "tab", "Next pane", "step_pane(1)"),
        ActionSpec("previous_pane", "shift+tab", "Previous pane", "step_pane(-1)"),
        ActionSpec("zoom", "z", "Zoom this pane", "zoom"),
        ActionSpec("down", "down,j", "Down", "move(1, 'line')", "documents"),
        ActionSpec("up", "up,k", "Up", "move(-1, 'line')", "documents"),
        ActionSpec(
            "left", "left,h", "Previous column of the grid; elsewhere, fewer groups", "move_sideways(-1)"
        ),
        ActionSpec("right", "right,l", "Next column of the grid; elsewhere, more groups", "move_sideways(1)"),
        ActionSpec("page_left", "less_than_sign", "A page of columns to the left", "page_columns(-1)"),
        ActionSpec("page_right", "greater_than_sign", "A page of columns to the right", "page_columns(1)"),
        ActionSpec("page_down", "pagedown,space", "A page down", "move(1, 'page')", "documents"),
        ActionSpec("page_up", "pageup", "A page up", "move(-1, 'page')", "documents"),
        ActionSpec("first", "home", "To the top", "move(-1, 'all')", "documents"),
        ActionSpec("last", "end,G", "To the bottom", "move(1, 'all')", "documents"),
        ActionSpec("back", "escape", "Close, go back, or stop the work", "app.go_back", "everywhere"),
    ),
    ActionGroup.APP: (
        ActionSpec("theme", "T", "Light or dark theme", "app.switch_theme"),
        ActionSpec("palette", "colon,ctrl+p", "Command palette: find any action", "app.show_palette"),
        ActionSpec("help", "question_mark", "Help: steps, keys and terms", "app.show_help"),
        ActionSpec("suspend", "ctrl+z", "Suspend; fg resumes", "app.suspend_process", "everywhere"),
        ActionSpec("quit", "q,ctrl+c", "Quit", "app.quit", "everywhere"),
    ),
}
ACTIONS = {action.id: action for group in ACTION_GROUPS.values() for action in group}


def get_available_actions(*, is_cross_section: bool) -> dict[ActionGroup, tuple[ActionSpec, ...]]:
    """Return the actions that the help and the palette list. Cross-sectional data has no portfolio actions."""
    return {
        group: actions
        for group, actions in ACTION_GROUPS.items()
        if not (is_cross_section and group is ActionGroup.INVEST)
    }


def build_bindings(*scopes: BindingScope) -> list[BindingType]:
    """Return the bindings of the actions in `scopes`.

    They are priority bindings, which run before the next key is read, so that keys typed ahead over a slow
    connection reach the intended screen.
    """
    return [
        Binding(action.keys, action.textual_action, action.description, priority=True, id=action.id)
        for action in ACTIONS.values()
        if action.scope in scopes
    ]


def build_keymap(overrides: Mapping[str, str]) -> dict[str, list[str]]:
    """Return Textual's key names by action id. A key in `overrides` is removed from its default action."""
    name_by_label = {label: name for name, label in _KEY_LABELS.items()}
    user_keymap = {
        action_id: [name_by_label.get(key.strip(), key.strip()) for key in keys.split(",") if key.strip()]
        for action_id, keys in overrides.items()
    }
    reassigned_keys = {key for keys in user_keymap.values() for key in keys}
    default_keymap = {
        action.id: [key for key in action.keys.split(",") if key not in reassigned_keys]
        for action in ACTIONS.values()
    }
    return default_keymap | user_keymap


def format_key(key: str) -> str:
    return _KEY_LABELS.get(key, key)
