"""Tests of the workflow from one period to the next, through the app."""

import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support.app_driver import run_test_app
from trendtui.engine.labeling.cluster_names import format_cluster_title

FAST_OPTIONS = {"k": 3, "method": "kmeans"}
pytestmark = pytest.mark.usefixtures("stub_classifier")


@pytest.fixture
def quarterly_files(working_directory):
    """Files with three planted clusters. In q2.csv the smallest has grown, F000 has moved and F001 is an outlier."""
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2, 2], [70, 50, 30, 60])
    values = rng.normal(size=(210, 4)) + 8 * np.eye(3, 4)[labels]
    names = pd.Index([f"F{number:03}" for number in range(210)], name="firm")
    frame = pd.DataFrame(values.round(3), names, ["margin", "debt", "growth", "yield"])
    frame.iloc[:150].to_csv(working_directory / "q1.csv")
    frame.iloc[150:].to_csv(working_directory / "new.csv")
    frame.loc["F000"], frame.loc["F001", "yield"] = [0, 8, 0, 0], 900
    frame.to_csv(working_directory / "q2.csv")


def get_cluster_title(driver, item):
    analysis, fit = driver.session.analysis, driver.session.fit
    return format_cluster_title(analysis, fit, int(fit.labels[analysis.preprocessed.items.index(item)]))


async def rename_smallest_cluster(driver):
    await driver.wait_until_idle()
    await driver.type_text("/F149\rRGrowers\r")
    await driver.wait_for_text("Growers")
    return get_cluster_title(driver, "F149")


async def test_archive_comparison_leads_to_outliers_and_report(quarterly_files, working_directory):
    async with run_test_app("q1.csv", **FAST_OPTIONS) as driver:
        title = await rename_smallest_cluster(driver)
        await driver.type_text("S\r")
        await driver.wait_for_text("Wrote")
    async with run_test_app("q1.trendtui", size=(80, 24)) as driver:
        await driver.wait_for_text("Growers", "c compare")
        await driver.type_text("cq2.csv\r")
        await driver.wait_for_text("C carry on", "1 of the 150 items in both periods clearly changed")
        await driver.type_text("Ci")
        await driver.wait_for_text("Misfits", "F001", "900")
        assert get_cluster_title(driver, "F200") == title
        await driver.type_text("r\tSecond quarter\r")
        await driver.wait_for_text("Wrote")
    report = (working_directory / "q2-report.html").read_text()
    expected_texts = (
        "<title>Second quarter",
        "Growers",
        "What changed",
        "F000",
        "Statistical outliers",
        "F001",
    )
    assert [text for text in expected_texts if text not in report] == []


async def test_changed_file_keeps_cluster_ids_and_names(quarterly_files, working_directory):
    async with run_test_app("q1.csv", **FAST_OPTIONS) as driver:
        title = await rename_smallest_cluster(driver)
    shutil.copy("q2.csv", "q1.csv")
    async with run_test_app("q1.csv") as driver:
        await driver.wait_for_text("has changed since last time")
        assert get_cluster_title(driver, "F200") == title
        await driver.press_keys("c")
        await driver.wait_for_text("F000")
        await driver.wait_until_idle()
    async with run_test_app("q1.csv") as driver:
        await driver.wait_until_idle()
        assert get_cluster_title(driver, "F200") == title and "has changed" not in driver.screen_text


async def test_custom_names_survive_cache_loss_and_settings_change(quarterly_files, home_directory):
    async with run_test_app("q1.csv", names="A=First", **FAST_OPTIONS) as driver:
        await rename_smallest_cluster(driver)
        await driver.type_text("Rfirst\r")
        await driver.wait_for_text("already called")
    shutil.rmtree(home_directory / "cache")
    async with run_test_app("q1.csv", seed=1, **FAST_OPTIONS) as driver:
        await driver.wait_for_text("Growers", "First")


async def test_new_items_are_assigned_and_exported(quarterly_files, working_directory):
    async with run_test_app("q1.csv", **FAST_OPTIONS) as driver:
        await rename_smallest_cluster(driver)
        await driver.type_text("anew.csv\r")
        await driver.wait_for_text("F150")
        await driver.type_text("e\t\tplaced\r")
        await driver.wait_for_text("Wrote")
    assignments = pd.read_csv(working_directory / "placed.csv")
    assert "new.csv" in (working_directory / "placed.meta.json").read_text()
    assert len(assignments) == 60 and assignments["group"].str.contains("Growers").mean() > 0.9


async def test_against_page_shows_contingency_table(ratios_path):
    async with run_test_app(ratios_path, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.type_text("Adesk\r")
        await driver.wait_for_text("Groups against desk", "north", "more usual in another group")


async def test_changed_table_is_refitted_under_new_settings(quarterly_files, working_directory):
    shutil.copy("q1.csv", "firms.csv")
    async with run_test_app("firms.csv", k=3) as driver:
        await driver.wait_until_idle()
    shutil.copy("q2.csv", "firms.csv")
    async with run_test_app("firms.csv", k=2) as driver:
        await driver.wait_until_idle()
        assert driver.session.fit.clusters == 2


@pytest.fixture
def dated_path(quarterly_files):
    path_by_date = {"2024-03-31": "q1.csv", "2024-06-30": "q2.csv"}
    pd.concat(pd.read_csv(path).assign(date=day) for day, path in path_by_date.items()).to_csv(
        "all.csv", index=False
    )
    return "all.csv"


async def test_other_as_of_date_is_not_a_file_change(dated_path):
    for day in ("2024-03-31", "2024-06-30"):
        async with run_test_app(dated_path, to=day, k=3) as driver:
            await driver.wait_until_idle()
            assert f"as of {day}" in driver.screen_text and "has changed" not in driver.screen_text


@pytest.mark.parametrize(
    ("open_options", "other_date"), [({"to": "2024-03-31"}, "2024-06-30"), ({}, "2024-03-31")]
)
async def test_dated_table_compares_with_another_date(dated_path, open_options, other_date):
    async with run_test_app(dated_path, **open_options, **FAST_OPTIONS) as driver:
        await driver.type_text(f"c\t{open_options.get('to', '')}\r")
        await driver.wait_for_text(f"later         {dated_path}", "Type another day")
        await driver.type_text(f"{chr(8) * 10}{other_date}\r")
        await driver.wait_for_text("1 of the 150 items in both periods", "60 entered", "C carry on")
        assert "From 2024-03-31 to 2024-06-30." in driver.screen_text
        await driver.type_text("C")
        await driver.wait_until(
            lambda: len(driver.session.analysis.dataset.items) == 210 and not driver.session.page
        )


async def test_archive_name_includes_as_of_date(dated_path, working_directory):
    async with run_test_app(dated_path, to="2024-03-31", k=3) as driver:
        await driver.wait_until_idle()
        await driver.type_text("S\r")
        await driver.wait_for_text("Wrote")
    assert len(list(working_directory.glob("*-2024-03-31.trendtui"))) == 1


async def test_header_labels_continuum_as_overlapping():
    values = np.random.default_rng(0).normal(size=(400, 3))
    pd.DataFrame(values, [f"F{row}" for row in range(400)], list("abc")).to_csv(
        "cloud.csv", index_label="firm"
    )
    async with run_test_app("cloud.csv", k=3) as driver:
        await driver.wait_for_text("verdict: overlapping groups")
        await driver.press_keys("i")
        await driver.wait_for_text("Verdict: overlapping groups", "review")
