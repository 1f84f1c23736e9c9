"""Reads and updates the user's TOML preferences file."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs
from textual.theme import BUILTIN_THEMES

from ...engine.errors import TrendtuiError
from ...engine.storage import write_atomically
from .actions import ACTIONS


class Preferences(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    theme: str = "dark"
    plots: Literal["braille", "block", "ascii"] = "braille"
    keys: dict[str, str] = {}


def get_preferences_path() -> Path:
    return platformdirs.user_config_path("trendtui") / "config.toml"


def read_preferences() -> Preferences:
    """Return the preferences, or the defaults if there is no file. Raise `TrendtuiError` if it is invalid."""
    try:
        preferences = msgspec.convert(tomllib.loads(_read_preferences_text()), Preferences)
        if unknown_ids := preferences.keys.keys() - ACTIONS.keys():
            raise ValueError(f"there is no action {min(unknown_ids)!r}")
        if preferences.theme not in ("dark", "light", *BUILTIN_THEMES):
            raise ValueError(f"there is no theme {preferences.theme!r}")
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise TrendtuiError(
            f"{get_preferences_path()} is not used, and is left as it is: {error}."
        ) from error
    return preferences


def save_theme(theme: str) -> None:
    """Store `theme`, preserving the other lines and comments. Raise `TrendtuiError` if the file is invalid."""
    import tomlkit

    read_preferences()
    document = tomlkit.parse(_read_preferences_text())
    document["theme"] = theme
    with suppress(OSError):  # the write below reports the error
        get_preferences_path().parent.mkdir(parents=True, exist_ok=True)
    write_atomically(get_preferences_path(), tomlkit.dumps(document).encode(), overwrite=True)


def _read_preferences_text() -> str:
    return get_preferences_path().read_text("utf-8-sig") if get_preferences_path().exists() else ""
