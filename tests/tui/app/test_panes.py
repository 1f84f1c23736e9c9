"""Tests of the main screen. Most open one saved analysis, so that they do not wait for a fit."""

import re

import pytest

from tests.support.app_driver import run_test_app
from trendtui.engine.config import AnalysisConfig, DataSource, apply_options
from trendtui.engine.labeling.cluster_names import format_cluster_title, get_cluster_name
from trendtui.engine.pipeline import stages
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.storage.archive import serialize_analysis
from trendtui.samples.catalog import SAMPLE_DESCRIPTIONS

PANE_TITLES = ("1 Datasets", "2 Convergence", "3 Membership", "4 ")
FOOTER_HINTS = (
    "1-4 pane",
    "m method",
    "[ ] k",
    "/ find",
    "enter open",
    "F filter",
    "e export",
    "? help",
    "q quit",
)
SMALL_SIZE, LARGE_SIZE = (80, 24), (160, 48)


@pytest.fixture(scope="module")
def explained_analysis(market, tmp_path_factory):
    directory = tmp_path_factory.mktemp("analysis")
    market.dataset.series.round(4).to_csv(directory / "prices.csv", index_label="date")
    market.dataset.text_data.to_csv(directory / "info.csv", index_label="ticker")
    config = AnalysisConfig(DataSource((str(directory / "prices.csv"),)))
    analysis = stages.ensure_k_sweep_fitted(
        open_analysis(apply_options(config, {"info": str(directory / "info.csv")}))
    )
    return stages.ensure_explained(analysis, analysis.selected_fit)


@pytest.fixture
def archive_path(explained_analysis, working_directory):
    (working_directory / "saved.trendtui").write_bytes(serialize_analysis(explained_analysis))
    return "saved.trendtui"


def has_plot(text):
    return len(re.findall("[\u2801-\u28ff]", text)) > 20


def get_selected_item(driver):
    """Return the item under the membership pane's cursor."""
    view_state = driver.app.main_screen.view_state
    return view_state.analysis.preprocessed.items[view_state.item_index]


@pytest.mark.parametrize("size", [SMALL_SIZE, LARGE_SIZE])
async def test_initial_screen_shows_cluster_names_and_risk(
    prices_path, archive_path, explained_analysis, size
):
    async with run_test_app(archive_path, holdings="mine.csv", size=size) as driver:
        await driver.wait_until_idle()
        await driver.wait_for_text(*PANE_TITLES, *FOOTER_HINTS, "verdict: strong", "12 · k=4", "H holdings")
        assert driver.screen_text.splitlines()[1].startswith(" Your volatility is ")
        assert "of it comes from" in driver.screen_text and "your risk" in driver.get_pane_text("membership")
        assert all(
            format_cluster_title(explained_analysis, explained_analysis.selected_fit, label)
            in driver.get_pane_text("membership")
            for label in range(4)
        )
        if size == LARGE_SIZE:
            assert "60 series × 420 days" in driver.get_pane_text("datasets")
            plots = driver.get_pane_text("convergence")
            assert has_plot(plots) and "converged" in plots and "growth of 100" in plots
            assert "95% interval" in driver.get_pane_text("cluster")


@pytest.mark.parametrize("size", [SMALL_SIZE, (110, 32)])
async def test_start_screen_describes_samples(size, working_directory):
    (working_directory / "a file with a name far longer than any sample has.csv").touch()
    async with run_test_app(size=size) as driver:
        await driver.wait_for_text(
            *SAMPLE_DESCRIPTIONS.values(), "far longer than any sample has.csv", "enter open", "f open"
        )


async def test_datasets_pane_opens_samples_and_files(archive_path, working_directory):
    (working_directory / "inner").mkdir()
    (working_directory / archive_path).rename(working_directory / "inner" / archive_path)
    async with run_test_app() as driver:
        await driver.press_keys("end", "enter")
        await driver.wait_for_text("Files in inner")
        await driver.press_keys("end", "enter")
        await driver.wait_for_text("verdict: strong", "Recent", "▸ saved.trendtui")
        await driver.press_keys("1", "home", "j", "j", "enter")
        await driver.wait_for_text("28 series × 252 days", "▸ dow")


async def test_cluster_expands_and_panes_follow_cursor(archive_path, explained_analysis):
    fit, items = explained_analysis.selected_fit, explained_analysis.preprocessed.items
    members = {item for item, label in zip(items, fit.labels, strict=True) if label == 1}

    def get_listed_items():
        return set(re.findall(r"^.    (\S+)", driver.get_pane_text("membership"), re.MULTILINE)) & set(items)

    async with run_test_app(archive_path) as driver:
        await driver.wait_until_idle()
        assert not get_listed_items()
        await driver.press_keys("down", "enter")
        assert get_listed_items() == members
        await driver.wait_until(
            lambda: (
                f"◂B {get_cluster_name(explained_analysis, fit, 1)}"[:12]
                in driver.get_pane_text("convergence")
            )
        )
        await driver.press_keys("down", "escape")
        assert not get_listed_items() and get_selected_item(driver) in members
        await driver.press_keys("u", "n", "end")
        assert (
            get_selected_item(driver) in get_listed_items() and driver.app.main_screen.view_state.label == 3
        )
        await driver.press_keys("u", "home", "enter", "down", "enter")
        assert (
            driver.app.main_screen.current_pane is driver.app.main_screen.cluster_pane
            and driver.app.main_screen.view_state.label == 0
        )


async def test_search_finds_collapsed_item_and_keeps_cursor(archive_path, market):
    expected_item = market.dataset.items[17]
    async with run_test_app(archive_path) as driver:
        await driver.wait_until_idle()
        fits = driver.session.analysis.results.fits
        await driver.type_text(f"/{expected_item.lower()}\rw")
        await driver.wait_for_text("1 match", "It moves most like")
        await driver.press_keys("escape", "m", "m", "right_square_bracket")
        assert "C-NMF · k=5" in driver.screen_text and "holds for k" in driver.get_pane_text("membership")
        assert "4 groups that hold up" not in driver.screen_text
        assert get_selected_item(driver) == expected_item and expected_item in driver.get_pane_text(
            "membership"
        )
        await driver.press_keys("o", "home")
        assert min(market.dataset.items) in driver.get_pane_text("membership").splitlines()[2]
        await driver.press_keys("v", "g")
        assert "██" in driver.get_pane_text("membership") and "12 · k=4" in driver.screen_text
        await driver.type_text("/zzzzz")
        await driver.wait_for_text("Nothing matches")
        assert driver.session.analysis.results.fits == fits


async def test_convergence_pane_plots_every_view(archive_path):
    async with run_test_app(archive_path) as driver:
        await driver.wait_until_idle()
        await driver.press_keys("2")
        for expected in ("Error against k", "Trends", "beside its reconstruction", "Classifier's loss"):
            await driver.press_keys("v")
            await driver.wait_until(lambda text=expected: text in driver.get_pane_text("convergence"))
            assert has_plot(driver.get_pane_text("convergence"))


async def test_small_terminal_and_zoom_show_one_pane(archive_path):
    async with run_test_app(archive_path, size=(109, 40)) as driver:
        await driver.wait_for_text("[3 Membership]", "verdict")
        await driver.press_keys("enter", "down", "enter")
        await driver.wait_for_text("[4 Item]", "esc back")
        await driver.press_keys("escape", "shift+tab")
        await driver.wait_for_text("[2 Convergence]", "by iteration")
        await driver.pilot.resize_terminal(*LARGE_SIZE)
        await driver.wait_for_text("Samples", "by iteration")
        await driver.press_keys("z")
        assert "Samples" not in driver.screen_text


async def test_long_list_pins_header_and_accepts_clicks(archive_path):
    async with run_test_app(archive_path, size=SMALL_SIZE) as driver:
        await driver.wait_until_idle()
        await driver.pilot.double_click("#membership", offset=(8, 3))
        await driver.wait_for_text("▾ B")
        await driver.press_keys("u", "u", "end")
        header, *rows = driver.get_pane_text("membership").splitlines()[1:-1]
        assert "holds for k" in header and get_selected_item(driver) in rows[-1]
        await driver.pilot.click("#membership", offset=(8, 2))
        assert get_selected_item(driver) in rows[0]


async def test_cross_section_names_render_as_literal_text(ratios_path):
    async with run_test_app(ratios_path, k=3) as driver:
        await driver.wait_until_idle()
        await driver.wait_for_text("150 items × 5 features", "3 groups that hold up", "Profiles", "Items · ↑")
        await driver.wait_for_text("margin [/yr]", "<b>R&D</b>", "=1+1", "\\x1b[31mred", "株式会社")
        assert "\x1b" not in driver.screen_text and "p portfolio" not in driver.screen_text


async def test_interaction_opens_from_user_label_explanation():
    async with run_test_app(
        "accounts", labels="review_group", k=4, method="kmeans", size=(110, 32)
    ) as driver:
        await driver.wait_until_idle()
        await driver.press_keys("end", "4")
        await driver.wait_for_text("4 Cluster · Unsuitable", " × ", "not significant")
        await driver.press_keys("enter")
        await driver.wait_for_text("high risk", "with low equity")


async def test_load_failure_shows_datasets_pane():
    async with run_test_app("nosuch.csv", size=SMALL_SIZE) as driver:
        await driver.wait_for_text(
            "nosuch.csv", "accounts-next.", "esc dismisses ─╯", "[1 Datasets]", "enter open"
        )
        assert "▸" not in driver.get_pane_text("datasets")
