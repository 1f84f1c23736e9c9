"""The app's base class, which owns the session and the main screen, and shows notifications and dialogs."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text
from textual.message import Message
from textual.screen import Screen

from ...engine.errors import AmbiguousInputError
from ...engine.reporting.glyphs import escape_multiline_text
from .form_fields import FormField, FormValues
from .page_interface import PageInterface
from .screens.dialogs import ChoiceDialog
from .screens.form import FormDialog
from .screens.main_screen import MainScreen
from .session import Session
from .themes import ThemedApp
from .view_state import ViewState

FRAME_INTERVAL_SECONDS = 0.25  # while tasks run; a higher frame rate saturates slow connections


class BaseApp(ThemedApp):
    """Implements `SessionHost`, and provides the services that the collaborators share."""

    @dataclass
    class CallbackPosted(Message):
        """Carries a worker's callback to the UI thread."""

        callback: Callable[[], None]

    @dataclass
    class QuestionPosted(Message):
        """Reports an ambiguity in a task's input, which the user must resolve."""

        error: AmbiguousInputError
        page: PageInterface[ViewState] | None  # None if the task does not belong to a page

    def __init__(self) -> None:
        super().__init__()
        self.session = Session(self)
        self.main_screen = MainScreen(self.session)
        self.is_frame_scheduled, self._last_frame_time = False, 0.0
        self._pending_dialogs: list[Screen[None]] = []

    def get_default_screen(self) -> Screen[None]:
        return self.main_screen

    def _fatal_error(self) -> None:
        """Exit with a plain traceback. Textual's own lists local variables, which is slow and exposes users' data."""
        self.panic(Text(escape_multiline_text(traceback.format_exc())))

    def post_callback(self, callback: Callable[[], None]) -> None:
        self.post_message(self.CallbackPosted(callback))

    def post_question(self, error: AmbiguousInputError, page: PageInterface[ViewState] | None) -> None:
        self.post_message(self.QuestionPosted(error, page))

    def redraw(self) -> None:
        """Redraw immediately. Use this after a key press, or when a result that the user waits for arrives."""
        if self.is_running and self.screen_stack:
            self.main_screen.redraw()

    def schedule_redraw(self) -> None:
        """Redraw every `FRAME_INTERVAL_SECONDS` until the scheduler is idle."""
        if not self.is_frame_scheduled:
            self.is_frame_scheduled = True
            delay = max(0.01, self._last_frame_time + FRAME_INTERVAL_SECONDS - time.monotonic())
            self.set_timer(delay, self._draw_frame)

    def _draw_frame(self) -> None:
        self.is_frame_scheduled, self._last_frame_time = False, time.monotonic()
        self.redraw()
        if self.session.scheduler.is_busy():
            self.schedule_redraw()

    def show_notification(self, message: str) -> None:
        """Replace any notification with `message`."""
        self.dismiss_notifications()
        self.notify(escape_multiline_text(message), markup=False)

    def dismiss_notifications(self) -> None:
        """Remove all notifications, including those that are still in the message queue."""
        self.call_later(self.clear_notifications)

    def show_dialog(self, dialog: Screen[None]) -> None:
        """Queue `dialog`. It opens after the current form has closed, and before the next key is handled."""
        self._pending_dialogs.append(dialog)
        self.call_later(self.push_pending_dialogs)

    def show_form(
        self, title: str, fields: Sequence[FormField], on_submit: Callable[[FormValues], None]
    ) -> None:
        self.show_dialog(FormDialog(title, fields, on_submit))

    async def push_pending_dialogs(self) -> None:
        """Open the queued dialogs, and return once they accept input."""
        while self._pending_dialogs:
            dialog = self._pending_dialogs.pop(0)
            await self.push_screen(dialog)
            if dialog.focused is None:
                dialog.focus_next()

    def confirm_overwrite(self, path: Path, on_confirm: Callable[[], None]) -> None:
        def handle_answer(answer: str) -> None:
            if answer == "replace":
                on_confirm()

        choices = [("keep", "write nothing"), ("replace", "its present content is lost")]
        self.show_dialog(ChoiceDialog("Replace the file?", f"{path} already exists.", choices, handle_answer))
