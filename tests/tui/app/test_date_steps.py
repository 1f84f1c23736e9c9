"""Tests of the keys that step the as-of date."""

import json
from datetime import date

import pytest

from tests.support.app_driver import run_test_app
from tests.support.dated_data import write_dated_table, write_prices
from trendtui.engine.pipeline import stepping

pytestmark = pytest.mark.usefixtures("stub_classifier")


@pytest.fixture
def prices_path(working_directory):
    return write_prices(working_directory / "prices.csv")


async def test_steps_update_panes_and_keep_names(prices_path):
    async with run_test_app(prices_path, k=3, to="2021-06-30", size=(120, 36)) as driver:
        await driver.type_text("RMine\r")
        await driver.wait_for_text("A Mine")
        opened_fit = driver.session.fit
        await driver.type_text(".")
        await driver.wait_for_text("as of 2021-09-30", "from the trends of 2021-06-30", "verdict: strong")
        assert "2021-09-30" in driver.get_pane_text("datasets")
        assert "A Mine" in driver.get_pane_text("membership") and "A Mine" in driver.get_pane_text("cluster")
        await driver.type_text(",")
        await driver.wait_for_text("Back at 2021-06-30")
        assert driver.session.fit is opened_fit


async def test_repeated_key_computes_only_last_date(prices_path, monkeypatch):
    completed_dates, step_to_date = [], stepping.step_to_date

    def record_step(current, last_step, as_of, monitor):
        step = step_to_date(current, last_step, as_of, monitor)
        completed_dates.append(as_of)
        return step

    monkeypatch.setattr(stepping, "step_to_date", record_step)
    async with run_test_app(prices_path, k=3, period="month") as driver:
        await driver.wait_until_idle()
        for direction in [-1] * 8 + [1] * 2:
            driver.session.step_date(direction)
        await driver.wait_for_text("as of 2021-06-30")
        await driver.wait_until_idle()
    assert completed_dates[-1] == date(2021, 6, 30) and len(completed_dates) <= 2


async def test_escape_cancels_pending_step(prices_path):
    async with run_test_app(prices_path, k=3) as driver:
        await driver.wait_until_idle()
        driver.session.step_date(-1)
        driver.app.action_go_back()
        await driver.wait_until_idle()
        assert driver.session.analysis.as_of == date(2021, 12, 31)
        await driver.type_text(".")
        await driver.wait_for_text("no later period than 2021-12-31")


async def test_typed_ahead_export_is_of_new_date(prices_path, working_directory):
    async with run_test_app(prices_path, k=3) as driver:
        await driver.type_text(",,e\r")
        await driver.wait_for_text("Wrote")
    provenance = json.loads((working_directory / "prices-2021-06-30-members.meta.json").read_text())
    assert provenance["command"] is None and provenance["trail"][-1]["as_of"] == "2021-06-30"


async def test_stepped_clusters_are_not_remembered_or_cached(prices_path):
    async with run_test_app(prices_path, k=3, to="2021-03-31") as driver:
        await driver.type_text(".")
        await driver.wait_for_text("as of 2021-06-30")
        await driver.wait_until_idle()
        driver.session.save_recent_options()
    async with run_test_app(prices_path) as driver:
        await driver.wait_until_idle()
        assert driver.session.analysis.as_of == date(2021, 3, 31)
    async with run_test_app(prices_path, k=3, to="2021-06-30") as driver:
        await driver.wait_until_idle()
        assert [entry.origin for entry in driver.session.analysis.results.lineage] == ["found"]


async def test_other_settings_fit_stepped_date_afresh(prices_path):
    async with run_test_app(prices_path, k=3) as driver:
        await driver.type_text(",")
        await driver.wait_for_text("as of 2021-09-30")
        await driver.set_options(k="4")
        await driver.wait_until(lambda: driver.session.fit and driver.session.fit.k == 4)
        assert driver.session.analysis.as_of == date(2021, 9, 30) and not driver.session.view_state.is_stepped


async def test_saved_groups_are_not_replaced_in_silence(prices_path):
    async with run_test_app(prices_path, k=3) as driver:
        await driver.wait_until_idle()
        await driver.type_text("S\r")
        await driver.wait_for_text("Wrote")
    async with run_test_app("prices.trendtui") as driver:
        await driver.type_text(",")
        await driver.wait_for_text("not the approved groups of 2021-12-31")
        await driver.set_options(transform="neutral")
        await driver.wait_for_text("would replace the approved groups")


async def test_table_step_keeps_selected_item_and_filter(working_directory):
    async with run_test_app(write_dated_table(working_directory / "firms.csv"), k=3, size=(80, 24)) as driver:
        await driver.wait_until_idle()
        await driver.type_text("Fmargin > 4\rjjjjjjj")
        pane = driver.app.main_screen.membership_pane
        await driver.wait_until(lambda: pane.cursor == 7)
        item = driver.session.analysis.preprocessed.items[pane.item_index]
        await driver.type_text(",,")
        await driver.wait_for_text("as of 2021-06-30", "5 dropped", "margin > 4", "Model as of 2021-12-31")
        assert driver.session.analysis.preprocessed.items[pane.item_index] == item


async def test_undated_table_cannot_step():
    async with run_test_app("accounts", k=3, method="kmeans") as driver:
        await driver.type_text(",")
        await driver.wait_for_text("has no rows on other dates")
