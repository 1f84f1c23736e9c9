"""Handles input events strictly in order, so that typed-ahead keys reach the intended screen."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from textual import events
from textual.dom import DOMNode
from textual.errors import NoWidget
from textual.message_pump import MessagePump

from ...engine.errors import TrendtuiError
from .base_app import BaseApp
from .scheduler import NotReadyError
from .widgets.line_editor import LineEditor

MESSAGE_QUEUE_TIMEOUT_SECONDS = 1  # a widget may be removed before it has drained its queue


class TypeAheadApp(BaseApp):
    """Defers an action that raises `NotReadyError`, and buffers the following keys, which may be input for its form."""

    _deferred_action: str | None = None
    _buffered_events: tuple[events.Event, ...] = ()

    async def on_event(self, event: events.Event) -> None:
        """Handle `event`. For a key, click or paste, return only after it has taken effect."""
        if not isinstance(event, events.InputEvent | events.Paste) or event.is_forwarded:
            return await super().on_event(event)
        if self._deferred_action and isinstance(event, events.Key | events.Paste):
            if self._is_bound_to(event, "back"):
                return self._discard_buffered_input()
            if not self._is_bound_to(event, "quit", "suspend"):
                self._buffered_events += (event,)
                return
        await self.push_pending_dialogs()
        await super().on_event(event)
        if isinstance(event, events.MouseDown | events.MouseUp):
            with suppress(NoWidget):
                await _wait_for_message_queue(self.get_widget_at(event.x, event.y)[0])
        elif isinstance(self.focused, LineEditor) and not isinstance(event, events.MouseEvent):
            await _wait_for_message_queue(self.focused)

    async def run_action(
        self,
        action: Any,
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        """Run `action` and redraw. Show a `TrendtuiError` as a notification."""
        if default_namespace not in (self, self.main_screen):  # the action belongs to a dialog or an input
            return await super().run_action(action, default_namespace, namespaces)
        if default_namespace is self.main_screen and self.main_screen.is_editor_key(action):
            return False
        try:
            await super().run_action(action, default_namespace, namespaces)
        except NotReadyError as error:
            self._deferred_action = action
            self.show_notification(
                f"{error} Your keys will follow; {self.get_key_label('back')} forgets them."
            )
        except TrendtuiError as error:
            self.show_notification(str(error))
        self.redraw()
        return True

    async def on_base_app_callback_posted(self, message: BaseApp.CallbackPosted) -> None:
        """Run a worker's callback, then retry the deferred action and replay the buffered events."""
        message.callback()
        action, buffered_events = self._deferred_action, self._buffered_events
        if action is None:
            return
        await self.push_pending_dialogs()
        # The buffered keys were not intended for an error or a dialog that has appeared since.
        if self.session.error_message or self.screen is not self.main_screen:
            return self._discard_buffered_input()
        try:
            await super().run_action(action, self.main_screen)
        except NotReadyError:
            return
        except TrendtuiError as error:
            self._discard_buffered_input()
            return self.show_notification(str(error))
        self._discard_buffered_input()
        self.redraw()
        for event in buffered_events:
            await self.on_event(event)

    def _discard_buffered_input(self) -> None:
        self._deferred_action, self._buffered_events = None, ()
        self.dismiss_notifications()

    def _is_bound_to(self, event: events.Event, *action_ids: str) -> bool:
        """Return whether `event` is a key of one of `action_ids`. Printable keys may be text, so they never are."""
        if not isinstance(event, events.Key) or event.is_printable:
            return False
        return any(event.key in self.keys_by_action[action_id] for action_id in action_ids)


async def _wait_for_message_queue(widget: MessagePump) -> None:
    """Return once `widget` has handled its queued messages, or after `MESSAGE_QUEUE_TIMEOUT_SECONDS`."""
    is_drained = asyncio.Event()
    if widget.call_later(is_drained.set):
        with suppress(TimeoutError):
            await asyncio.wait_for(is_drained.wait(), MESSAGE_QUEUE_TIMEOUT_SECONDS)
