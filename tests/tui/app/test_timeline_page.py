"""Tests of the timeline page, and of the bands on a stock's page."""

import re

import numpy as np
import pytest

from tests.support.app_driver import run_test_app
from tests.support.monitoring_data import ReturnGenerator, make_dataset_from_returns
from tests.support.timeline_data import make_dated_table

pytestmark = pytest.mark.usefixtures("stub_classifier")


@pytest.fixture
def prices_path(tmp_path):
    rng = np.random.default_rng(0)
    returns = ReturnGenerator.from_random(3, 1000, rng, strength=0.9).sample_returns(np.arange(30) % 3, rng)
    make_dataset_from_returns(returns).series.to_csv(tmp_path / "prices.csv", index_label="date")
    return tmp_path / "prices.csv"


def read_sorted_column(screen_text):
    """Return the three trends' percentages under the header that has the sort marker."""
    lines = screen_text.splitlines()
    index, marker = next(
        (index, match) for index, line in enumerate(lines) if (match := re.search("[▼▲]", line))
    )
    return [int(line[: marker.end()].split()[-1].rstrip("%")) for line in lines[index + 1 : index + 4]]


async def test_heat_map_scrolls_and_sorts_at_80_columns(prices_path):
    async with run_test_app(prices_path, size=(80, 24), k=3, method="kmeans") as driver:
        await driver.wait_until_idle()
        await driver.press_keys("P")
        await driver.wait_for_text("Returns by trend, less the market", "1 year▼", "hindsight")
        assert "20Q1" not in driver.screen_text
        await driver.press_keys(*["left"] * 17, "o")
        await driver.wait_for_text("20Q1▼")
        descending = read_sorted_column(driver.screen_text)
        await driver.press_keys("o")
        await driver.wait_for_text("20Q1▲")
        assert read_sorted_column(driver.screen_text) == descending[::-1] == sorted(descending)
        await driver.press_keys("v", "Y")
        await driver.wait_for_text("Returns by trend, with the market", "Timeline by year", "2021")


async def test_stock_page_shows_blend_through_time(prices_path):
    async with run_test_app(prices_path, k=3, method="kmeans") as driver:
        await driver.wait_until_idle()
        await driver.type_text("/S12\r\r")
        await driver.press_keys("z")
        await driver.wait_for_text("Its blend through time")


async def test_table_page_shows_path_of_selected_item(tmp_path):
    make_dated_table(np.random.default_rng(0))[0].to_csv(tmp_path / "firms.csv", index=False)
    async with run_test_app(tmp_path / "firms.csv", k=3, method="kmeans", transform="zscore") as driver:
        await driver.wait_until_idle()
        await driver.type_text("/F15\r")
        await driver.wait_until_idle()
        await driver.press_keys("P")
        await driver.wait_for_text("went from 30 to 45 members", "F15: ", "from 2023 Q3.", "Transitions")
