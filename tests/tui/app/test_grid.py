"""Tests of the grid, its filter, and the item's page."""

import json

import pandas as pd
import pytest

from tests.support.app_driver import run_test_app
from trendtui.tui.app.widgets.bars import MAX_FOOTER_KEYS

pytestmark = pytest.mark.usefixtures("stub_classifier")
SMALL_SIZE = (80, 24)


def list_visible_ids(driver):
    return [
        line[1:].split()[0]
        for line in driver.get_pane_text("membership").splitlines()[2:-1]
        if "│" in line[1:-1]
    ]


def count_footer_keys(driver):
    paragraphs = driver.app.main_screen.query_one("#footer").page
    return sum(len(span.text.split()) for line in paragraphs for span in line.parts if span.style == "accent")


async def test_sorted_and_filtered_grid_is_exported(ratios_path, working_directory):
    frame = pd.read_csv(ratios_path, index_col=0)
    expected = frame[frame["desk"] == "north"].sort_values("=1+1", ascending=False)
    async with run_test_app(ratios_path, k=3, method="kmeans", size=SMALL_SIZE) as driver:
        await driver.wait_until_idle()
        await driver.type_text("vllo")
        await driver.wait_for_text("=1+1 ↓", "▲", "o sort by =1+1")
        assert list_visible_ids(driver)[:10] == frame["=1+1"].nlargest(10).index.tolist()
        await driver.type_text("Fde\t= no\t\r")
        await driver.wait_for_text("50 of 150 · desk = north", "◂")
        assert list_visible_ids(driver)[:3] == expected.index[:3].tolist()
        await driver.type_text("e\r")
        await driver.wait_for_text("Wrote")
    exported = pd.read_csv(working_directory / "ratios-grid.csv")
    assert exported["'=1+1"].tolist() == expected["=1+1"].tolist()
    assert {"id", "group", "k3", "margin [/yr]", "desk"} <= set(exported.columns)
    provenance = json.loads((working_directory / "ratios-grid.meta.json").read_text())
    assert provenance["grid"] == {
        "filter": "desk = north",
        "search": None,
        "sort": "=1+1",
        "descending": True,
    }


async def test_only_data_filter_restricts_analysis(ratios_path):
    async with run_test_app(ratios_path, k=2, method="kmeans", size=SMALL_SIZE) as driver:
        await driver.wait_until_idle()
        await driver.type_text("Fdsek = north\r")
        await driver.wait_for_text("Did you mean desk?")
        await driver.press_keys("escape")
        await driver.type_text("Fgroup = A\rW")
        await driver.wait_for_text("group is a result")
        await driver.press_keys("escape")
        await driver.type_text("Fdesk != north\rW")
        await driver.wait_for_text("100 of 150 items", "W analyse all rows")
        assert str(driver.session.analysis.config.settings.where) == "desk != north"
        await driver.press_keys("W")
        await driver.wait_until(
            lambda: driver.session.analysis and not driver.session.analysis.config.settings.where
        )
        assert len(driver.session.analysis.preprocessed.items) == 150


async def test_item_page_follows_cursor_in_ascii(ratios_path, monkeypatch):
    monkeypatch.setattr("trendtui.engine.reporting.glyphs.locale.getencoding", lambda: "ANSI_X3.4-1968")
    async with run_test_app(ratios_path, k=3, method="kmeans") as driver:
        await driver.wait_until_idle()
        assert "4 Cluster" in driver.get_pane_text("cluster")
        await driver.press_keys("v", "end")
        item = driver.session.analysis.preprocessed.items[driver.app.main_screen.view_state.item_index]
        await driver.wait_for_text(f"{item} is in C", "Its values", "margin [/yr]", "share it")
        assert driver.screen_text.isascii()


async def test_stock_screens_show_blend_and_few_keys():
    async with run_test_app("dow", k=3, method="nmf", size=SMALL_SIZE) as driver:
        await driver.wait_until_idle()
        await driver.type_text("/jpm\r")
        await driver.wait_for_text("blend", "closest replacements", "Goldman")
        await driver.press_keys("escape")
        await driver.pilot.resize_terminal(200, 48)
        for key in ("v", "1", "2", "4", "p"):
            await driver.press_keys(key)
            assert 8 <= count_footer_keys(driver) <= MAX_FOOTER_KEYS
        await driver.wait_until_idle()
        assert "verdict" not in "".join(driver.screen_text.lower().splitlines()[:8])
        await driver.press_keys("end")
        await driver.wait_for_text("Verdict:")
