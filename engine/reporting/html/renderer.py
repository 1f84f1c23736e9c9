"""Renders pages as HTML for the report and for notebooks. Users' text is always escaped."""

from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from ..blocks import Cell, Chart, Page, flatten_blocks, to_span
from ..colors import LIGHT_THEME_COLORS
from ..glyphs import escape_control_characters

MAX_NOTEBOOK_ROWS = 60  # per table; the table's DataFrame has all rows


def render_blocks(page: Page, max_rows: int | None = None) -> Markup:
    """Return the HTML of `page`, with at most `max_rows` rows in each table."""
    return Markup(load_template("blocks.html").render(page=list(flatten_blocks(page)), max_rows=max_rows))


def render_fragment(page: Page) -> str:
    """Return `page` as an HTML fragment with its own style sheet, for embedding in another document."""
    return load_template("fragment.html").render(content=render_blocks(page, MAX_NOTEBOOK_ROWS))


def load_template(name: str) -> jinja2.Template:
    return _create_environment().get_template(name)


@cache
def _create_environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "render_cell": _render_cell,
        "escape_control_characters": escape_control_characters,
        "render_svg": _render_svg,
        "type_name": lambda block: type(block).__name__,
    }
    environment.globals["cluster_colors"] = LIGHT_THEME_COLORS
    return environment


def _render_cell(cell: Cell) -> Markup:
    text, style = to_span(cell)
    return Markup('<span class="{}">{}</span>' if style else "{1}").format(
        style, escape_control_characters(text)
    )


def _render_svg(chart: Chart) -> Markup:
    from .charts import build_figure

    return Markup(build_figure(chart)._repr_svg_() if chart.traces else "")
