"""Maps style names to colours."""

from collections.abc import Mapping

from rich.theme import Theme

# Each cluster's colour on a dark and on a light background. Adjacent colours differ in lightness as well as in hue.
_CLUSTER_COLORS = (
    ("#5fafff", "#005fd7"),  # blue
    ("#ffaf5f", "#bf5500"),  # orange
    ("#5fd787", "#00804a"),  # green
    ("#ff87d7", "#c0008f"),  # pink
    ("#d7d75f", "#7a7000"),  # olive
    ("#af87ff", "#7030d0"),  # violet
    ("#5fd7d7", "#007a8a"),  # teal
    ("#ff7f7f", "#c62828"),  # red
    ("#afd7ff", "#3d5a80"),  # slate
    ("#d7af87", "#8a5a2b"),  # brown
    ("#afff5f", "#4a7f00"),  # lime
    ("#bcbcbc", "#555555"),  # grey
)
DARK_THEME_COLORS = [dark for dark, _ in _CLUSTER_COLORS]
LIGHT_THEME_COLORS = [light for _, light in _CLUSTER_COLORS]
_ANSI_HUES = ["blue", "yellow", "green", "magenta", "cyan", "red"]
ANSI_COLORS = [*_ANSI_HUES, *(f"bright_{hue}" for hue in _ANSI_HUES)]
# The Rich style for each semantic style name of blocks.py.
ANSI_ROLE_STYLES = {
    "muted": "dim",
    "accent": "bold cyan",
    "good": "green",
    "warn": "yellow",
    "bad": "bold red",
    "high": "bold yellow",
    "low": "bold cyan",
}
# The cells of a heat map, by increasing magnitude. The attributes distinguish the levels without colour.
_HEAT_MAP_STYLES = {
    f"{direction}{level}": f"{attribute} {hue}"
    for direction, hue in (("gain", "green"), ("loss", "red"))
    for level, attribute in enumerate(("", "bold", "reverse"), 1)
}


def build_rich_theme(
    cluster_colors: list[str] = ANSI_COLORS, role_styles: Mapping[str, str] = ANSI_ROLE_STYLES
) -> Theme:
    """Return a theme that defines the semantic styles, and "group0", "group1", … from `cluster_colors`."""
    faint_style = f"dim {role_styles['muted']}"
    styles = {
        "strong": "bold",
        "cursor": "bold reverse",
        "faint": faint_style,
        **_HEAT_MAP_STYLES,
        **role_styles,
    }
    styles |= {f"group{index}": color for index, color in enumerate(cluster_colors)}
    return Theme(styles, inherit=False)
