"""Escapes control characters in users' text, and provides ASCII fallbacks for terminals without Unicode."""

import locale
import os
import re
import sys
import unicodedata
from functools import cache

from rich.cells import cell_len

# The terminal would interpret control codes, and bidirectional overrides would reorder the surrounding text.
_CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_GLYPHS_BY_FALLBACK = {
    "-": "─━╌–—−▱",
    "|": "│┃▏▎▕",
    "+": "╭╮╰╯┌┐└┘┏┓┗┛┬┴┼├┤±",
    "=": "═▄▅",
    "#": "█▰▌▋▊▉▍▇",
    ".": "·…░▁▂",
    ":": "▒▃",
    "%": "▓▆",
    "x": "×",
    "o": "●○",
    "*": "•◆",
    "^": "▲↑",
    "v": "▼↓▾",
    ">": "▸›→↳≥",
    "<": "‹←≤◂",
    "~": "≈",
}
_ASCII_FALLBACKS = {glyph: fallback for fallback, glyphs in _GLYPHS_BY_FALLBACK.items() for glyph in glyphs}


def escape_control_characters(text: str) -> str:
    """Replace line breaks and tabs in `text` with spaces, and other control characters with escape sequences."""
    return _CONTROL_CHARACTER_PATTERN.sub(
        lambda match: " " if match[0].isspace() else ascii(match[0])[1:-1], text
    )


def escape_multiline_text(text: str) -> str:
    """Escape the control characters of `text`, but keep its line feeds."""
    return "\n".join(map(escape_control_characters, text.split("\n")))


def to_ascii(text: str) -> str:
    """Transliterate `text` to ASCII, preserving its width in terminal cells."""
    return text if text.isascii() else "".join(map(_get_ascii_fallback, text))


@cache
def _get_ascii_fallback(glyph: str) -> str:
    width = cell_len(glyph)
    fallback = (
        _ASCII_FALLBACKS.get(glyph) or unicodedata.normalize("NFKD", glyph).encode("ascii", "ignore").decode()
    )
    return glyph if glyph.isascii() else fallback[:width].ljust(width, "?")


def is_utf8_locale() -> bool:
    """Return whether the user's locale is UTF-8. A C locale that Python coerced to C.UTF-8 does not count."""
    is_coerced = (
        sys.flags.utf8_mode and os.environ.get("LC_CTYPE") == "C.UTF-8" and not os.environ.get("LC_ALL")
    )
    return sys.platform == "win32" or (locale.getencoding().upper() == "UTF-8" and not is_coerced)
