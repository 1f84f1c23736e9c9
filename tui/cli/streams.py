"""Writes to stdout and stderr, even when they are closed, full, or in an encoding other than UTF-8."""

import codecs
import sys
from contextlib import suppress
from typing import TextIO

from ...engine.errors import TrendtuiError
from ...engine.reporting.glyphs import escape_multiline_text, is_utf8_locale, to_ascii


def is_utf8_stream(stream: TextIO | None) -> bool:
    return (
        stream is not None and is_utf8_locale() and codecs.lookup(stream.encoding or "utf-8").name == "utf-8"
    )


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def write_stdout(text: str) -> None:
    """Write `text` to stdout. A broken pipe, as `head` causes, is ignored; other failures raise `TrendtuiError`."""
    if sys.stdout is None:
        raise TrendtuiError("Cannot print the result: stdout is closed.")
    try:
        _write_stream(sys.stdout, text)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise TrendtuiError(f"Cannot print the result: {error.strerror}.") from error


def print_message(message: str) -> None:
    """Write `message` to stderr as a line, with control characters escaped."""
    write_stderr(escape_multiline_text(message) + "\n")


def write_stderr(text: str) -> None:
    """Write `text` to stderr. Failures are ignored, so that the command still writes its files."""
    if sys.stderr is not None:
        with suppress(OSError):
            _write_stream(sys.stderr, text)


def _write_stream(stream: TextIO, text: str) -> None:
    stream.write(text if is_utf8_stream(stream) else to_ascii(text))
    stream.flush()
