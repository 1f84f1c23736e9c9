"""The POSIX terminal driver, which handles bursts of input, exit signals and job control.

Only this module uses private names of Textual. tests/tui/app/test_terminal.py fails if they change.
"""

import asyncio
import codecs
import os
import re
import select
import signal
import sys
import termios
import threading
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from textual._xterm_parser import XTermParser
from textual.constants import ESCAPE_DELAY
from textual.drivers.linux_driver import LinuxDriver
from textual.widgets import Input

from ..process import exit_immediately
from .base_app import BaseApp

RESTORE_TIMEOUT_SECONDS = 2  # after a signal, the longest wait for a terminal that has stopped reading
_EXIT_CODES = {signal.SIGTERM: 0, signal.SIGHUP: 128 + signal.SIGHUP, signal.SIGINT: 128 + signal.SIGINT}
_ESCAPE = "\x1b"
_ESCAPE_KEY = "\x1b[27u"  # the CSI u encoding of escape, which is not a prefix of another key
_WORD_EDITING_KEYS = ("b", "f", "\x7f")  # with alt, these move or delete by word in a text input


class TerminalDriver(LinuxDriver):
    def __init__(self, app: BaseApp, **options: Any) -> None:
        super().__init__(app, **options)
        self._file = sys.__stdout__  # Textual draws on stderr, which `2> log` would redirect
        self._trend_app = app
        self._stop_read_fd, self._stop_write_fd = os.pipe()
        # Only handlers that are registered with the event loop wake it. Others would wait for the next key press.
        loop = asyncio.get_running_loop()
        for signal_number, exit_code in _EXIT_CODES.items():
            loop.add_signal_handler(signal_number, self._handle_exit_signal, exit_code)
        loop.add_signal_handler(signal.SIGTSTP, self._suspend_process_group)
        signal.signal(signal.SIGCONT, signal.SIG_DFL)  # `_suspend_process_group` resumes the app

    def run_input_thread(self) -> None:
        """Read and parse input. Unlike Textual's, this accepts invalid UTF-8, drops no escape and stops promptly."""
        parser = XTermParser()
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        pending_escape = ""  # it is the escape key unless the rest of a sequence follows within ESCAPE_DELAY
        while (chunk := self._read_input()) is not None:
            if chunk:
                text = disambiguate_escapes(pending_escape + decode(chunk), self._get_alt_keys())
                text, pending_escape = (text[:-1], _ESCAPE) if text.endswith(_ESCAPE) else (text, "")
            else:
                text, pending_escape = _ESCAPE_KEY if pending_escape else "", ""
            for event in (*(parser.feed(text) if text else ()), *parser.tick()):
                self.process_message(event)

    def _read_input(self) -> bytes | None:
        """Return the available bytes, b"" after `ESCAPE_DELAY`, or None if input is disabled or has hung up."""
        readable_fds, _, _ = select.select([self.fileno, self._stop_read_fd], [], [], ESCAPE_DELAY)
        if not readable_fds:
            return b""
        if self._stop_read_fd not in readable_fds:
            with suppress(OSError):
                return os.read(self.fileno, 4096) or None
        return None

    def disable_input(self) -> None:
        os.write(self._stop_write_fd, b".")
        super().disable_input()
        os.read(self._stop_read_fd, 1)

    def _get_alt_keys(self) -> set[str]:
        app = self._trend_app
        bound_keys = {
            key.removeprefix("alt+") for keys in app.keys_by_action.values() for key in keys if "alt+" in key
        }
        is_editing = any(isinstance(screen.focused, Input) for screen in app.screen_stack[-1:])
        return bound_keys | {*_WORD_EDITING_KEYS} if is_editing else bound_keys

    def _handle_exit_signal(self, exit_code: int) -> None:
        def save_and_exit() -> None:
            self._trend_app.session.save_recent_options()
            exit_immediately(exit_code)

        if not os.isatty(self.fileno):  # the terminal has hung up, so there is nothing to restore
            save_and_exit()
        _start_daemon_timer(RESTORE_TIMEOUT_SECONDS, save_and_exit)
        self._trend_app.exit(return_code=exit_code)

    def _suspend_process_group(self) -> None:
        """Stop the process group, as the terminal would. The signal has no effect without a job-control shell."""
        with self._trend_app.suspend(), _use_default_signal_handlers(signal.SIGTSTP, *_EXIT_CODES):
            os.killpg(0, signal.SIGTSTP)
            with suppress(termios.error):
                termios.tcdrain(self.fileno)  # after `bg`, this stops the job again until `fg`


def disambiguate_escapes(text: str, alt_keys: Container[str]) -> str:
    """Encode each escape as `_ESCAPE_KEY`, unless it starts a control sequence or precedes one of `alt_keys`.

    Otherwise, an escape and the next key in the same burst would be parsed as alt plus that key.
    """
    return re.sub(r"\x1b(?=([^\[O]))", lambda match: match[0] if match[1] in alt_keys else _ESCAPE_KEY, text)


def _start_daemon_timer(delay_seconds: float, callback: Callable[[], None]) -> None:
    timer = threading.Timer(delay_seconds, callback)
    timer.daemon = True
    timer.start()


@contextmanager
def _use_default_signal_handlers(*signal_numbers: signal.Signals) -> Iterator[None]:
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in signal_numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
