"""Tests of the page registry, and of the behavior that all pages share."""

import pytest

from tests.support.app_driver import run_test_app
from trendtui.tui.app.actions import ACTION_GROUPS, ACTIONS
from trendtui.tui.app.app import TrendApp
from trendtui.tui.app.pages import PAGE_TYPES

pytestmark = pytest.mark.usefixtures("stub_classifier")


def test_action_ids_and_default_keys_are_unique():
    actions = [action for group in ACTION_GROUPS.values() for action in group]
    keys = [key for action in actions for key in action.keys.split(",")]
    assert len(actions) == len(ACTIONS) and len(keys) == len(set(keys))


def test_handlers_match_declared_actions():
    expected_ids = {action.id for action in ACTIONS.values() if not action.method_call}
    assert TrendApp().action_handlers.keys() == expected_ids
    assert {page_type.open_action.id for page_type in PAGE_TYPES} <= expected_ids


async def test_price_actions_are_rejected_for_cross_section(ratios_path):
    async with run_test_app(ratios_path, k=3, method="kmeans") as driver:
        await driver.wait_until_idle()
        for key, expected_text in {
            "p": "The portfolio view needs prices",
            "b": "The backtest view needs prices",
            "x": "The movers view needs prices",
            "L": "Limits are changed on",
            "E": "Trades are edited on the holdings page",
        }.items():
            await driver.press_keys(key)
            await driver.wait_for_text(expected_text)
            assert driver.session.page is None


async def test_crash_prints_traceback_without_local_variables(capsys):
    def raise_error():
        account_number = "".join(["AC", "99999"])
        raise RuntimeError(len(account_number))

    with pytest.raises(RuntimeError):
        async with run_test_app() as driver:
            driver.app.post_callback(raise_error)
            await driver.pilot.pause()
    stderr = capsys.readouterr().err
    assert "RuntimeError: 7" in stderr and "AC99999" not in stderr
