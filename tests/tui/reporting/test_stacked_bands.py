"""Tests of the terminal's stacked bands."""

import numpy as np

from trendtui.engine.reporting.blocks import Chart, Trace
from trendtui.engine.reporting.glyphs import to_ascii
from trendtui.engine.reporting.terminal.page_layout import render_page_text
from trendtui.engine.reporting.terminal.stacked_bands import BAND_GLYPHS

DATES = np.array(["2020-12-31", "2021-12-31"], "datetime64[D]")
CHART = Chart(
    "Blend",
    [
        Trace("Banks", DATES, np.array([0.8, 0.3]), "group0"),
        Trace("Chips", DATES, np.array([0.2, 0.4]), "group1"),
    ],
    height=12,
    is_stacked=True,
)


def test_band_heights_match_fractions():
    rows = render_page_text([CHART], 40).splitlines()[1:11]
    assert "".join(row[0] for row in rows) == "▒" * 2 + "█" * 8
    assert "".join(row.ljust(40)[30] for row in rows) == " " * 3 + "▒" * 4 + "█" * 3
    assert rows[-1].endswith("█ Banks") and rows[-2].endswith("▒ Chips")


def test_narrow_page_shows_only_title():
    assert render_page_text([CHART], 10).splitlines() == ["Blend"]


def test_glyphs_stay_distinct_in_ascii():
    assert len(set(to_ascii(BAND_GLYPHS))) == len(BAND_GLYPHS)
