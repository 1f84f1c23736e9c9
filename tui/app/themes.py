"""Applies the colors, glyphs and key bindings that the terminal and the user's preferences require."""

from rich.console import Console
from rich.segment import Segment
from textual.app import App
from textual.color import Color
from textual.filter import LineFilter, Monochrome, NoColor
from textual.theme import Theme

from ...engine.errors import TrendtuiError
from ...engine.reporting import colors
from ...engine.reporting.glyphs import is_utf8_locale, to_ascii
from .actions import build_keymap, format_key
from .preferences import Preferences, read_preferences, save_theme

EXTREME_VALUE_TINT = 0.22  # the opacity of the background that marks an extreme value in the grid
HEAT_MAP_TINTS = (0.12, 0.26, 0.45)  # the opacity of a heat map's cell, by increasing magnitude
THEMES = (
    Theme(
        "dark",
        primary="#5fafff",
        accent="#5fafff",
        foreground="#dde2ea",
        background="#14171c",
        surface="#1b1f26",
        panel="#26282c",
        success="#5fd787",
        warning="#ffc15e",
        error="#ff7b72",
        dark=True,
    ),
    Theme(
        "light",
        primary="#005fd7",
        accent="#005fd7",
        foreground="#1c2026",
        background="#fcfcfa",
        surface="#f1f2f4",
        panel="#e2e6ec",
        success="#00713f",
        warning="#9a5b00",
        error="#b3261e",
        dark=False,
    ),
)


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]


class ThemedApp(App[None], inherit_bindings=False):
    """Provides widgets with `style_console`, which resolves style names, and with `plot_marker`."""

    def __init__(self) -> None:
        super().__init__()
        self.preferences, self.preferences_error = Preferences(), ""
        try:
            self.preferences = read_preferences()
        except TrendtuiError as error:
            self.preferences_error = str(error)
        self.keys_by_action = build_keymap(self.preferences.keys)
        self._is_ascii = not is_utf8_locale()
        self.plot_marker = "ascii" if self._is_ascii else self.preferences.plots
        for theme in THEMES:
            self.register_theme(theme)
        self._apply_theme(self.preferences.theme)

    def on_mount(self) -> None:
        if self.preferences.keys:
            self.set_keymap(
                {action_id: ",".join(keys) or "unbound" for action_id, keys in self.keys_by_action.items()}
            )

    def get_key_label(self, action_id: str) -> str:
        """Return the display label of the action's first key, or "" if it has no key."""
        key = next(iter(self.keys_by_action[action_id]), "")
        # In ASCII, these arrows would be drawn as < and >, which are other keys.
        return key if self._is_ascii and key in ("left", "right") else format_key(key)

    def action_switch_theme(self) -> None:
        name = "light" if self.current_theme.dark else "dark"
        self._apply_theme(name)
        save_theme(name)

    def get_line_filters(self) -> list[LineFilter]:
        # Textual renders NO_COLOR as grayscale, in which it treats the terminal's default colors as black.
        filters = [
            NoColor() if isinstance(line_filter, Monochrome) else line_filter
            for line_filter in super().get_line_filters()
        ]
        return [*filters, AsciiFilter()] if self._is_ascii else filters

    def _apply_theme(self, name: str) -> None:
        # A theme's shades are indistinguishable in 16 colors, whereas the terminal's palette is always legible.
        if self.no_color or self.console.color_system == "standard":
            name = "ansi-dark" if self.available_themes[name].dark else "ansi-light"
        self.theme = name
        self.style_console = _create_style_console(self.current_theme)


def _create_style_console(theme: Theme) -> Console:
    if theme.ansi:
        return Console(theme=colors.build_rich_theme())
    palette = theme.to_color_system().generate()
    foreground, background, accent = (
        Color.parse(palette[role]) for role in ("foreground", "background", "primary")
    )
    role_styles = {
        "muted": background.blend(foreground, 0.65).hex6,
        "accent": f"bold {accent.hex6}",
        "good": Color.parse(palette["success"]).hex6,
        "warn": Color.parse(palette["warning"]).hex6,
        "bad": f"bold {Color.parse(palette['error']).hex6}",
        "high": f"on {background.blend(Color.parse(palette['warning']), EXTREME_VALUE_TINT).hex6}",
        "low": f"on {background.blend(accent, EXTREME_VALUE_TINT).hex6}",
    }
    role_styles |= {
        f"{direction}{level}": f"on {background.blend(Color.parse(palette[role]), tint).hex6}"
        for direction, role in (("gain", "success"), ("loss", "error"))
        for level, tint in enumerate(HEAT_MAP_TINTS, 1)
    }
    return Console(
        theme=colors.build_rich_theme(
            colors.DARK_THEME_COLORS if theme.dark else colors.LIGHT_THEME_COLORS, role_styles
        )
    )
