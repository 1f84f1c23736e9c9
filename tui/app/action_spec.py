"""The types with which `actions` and the pages declare actions and footer hints."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Literal, NamedTuple

# Where a key is bound: on the main screen only, also in dialogs that show a document, or also in forms.
BindingScope = Literal["main", "documents", "everywhere"]
ActionHandlers = dict[str, Callable[[], None]]  # by action id
KeyLabelGetter = Callable[[str], str]  # maps an action id to the label of its first key
# One footer line, in descending priority. Each key holds one or two action ids, and its value is their label.
KeyHints = Mapping[str, str]


class ActionGroup(StrEnum):
    """A section of the help. The value is its heading."""

    INSPECT = "Look at the groups"
    RECLUSTER = "Try other groups"
    INVEST = "Invest"
    MONITOR = "Keep track"
    FILES = "Files"
    NAVIGATE = "Move"
    APP = "App"


class ActionSpec(NamedTuple):
    """The declaration of an action.

    Attributes:
        id: The name of the action in the preferences file.
        keys: Textual's names for the default keys, separated by commas.
        description: The text in the help and the command palette.
        method_call: Textual's syntax for calling an `action_` method of the screen or, after "app.", of the app.
            If it is empty, the app calls the handler that a page or a collaborator provides for `id`.
        scope: The screens on which the keys are bound.
    """

    id: str
    keys: str
    description: str
    method_call: str = ""
    scope: BindingScope = "main"

    @property
    def textual_action(self) -> str:
        """The action string for Textual's `Binding` and `run_action`."""
        return self.method_call or f"app.run_handler({self.id!r})"
