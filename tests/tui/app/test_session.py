"""Tests of settings, errors, persisted state and output files, through the app."""

import asyncio
import json
import os
import random
from pathlib import Path

import pandas as pd
import pytest
from textual import events
from textual.geometry import Size

from tests.support.app_driver import run_test_app
from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource
from trendtui.engine.pipeline import stages
from trendtui.tui.app.actions import ACTIONS
from trendtui.tui.app.preferences import get_preferences_path
from trendtui.tui.app.scheduler import TaskKind

FAST_OPTIONS = {"k": 4, "method": "kmeans"}
pytestmark = pytest.mark.usefixtures("stub_classifier")


def forbid_stages(monkeypatch):
    for stage in ("run_sweep", "run_model_selection", "run_validation", "run_explanation"):
        monkeypatch.setattr(stages, stage, lambda *_: 1 / 0)


async def test_settings_change_cancels_running_tasks(prices_path):
    async with run_test_app(prices_path, solver="multiplicative", transform="growth", k="3-20") as driver:
        await driver.wait_for_text("error · by iteration")
        await driver.set_options(solver="", transform="neutral", k="2-3", seed="5", **{"from": "2000"})
        await driver.wait_until_idle()
        assert "market-neutral returns" in driver.screen_text
        assert {fit.k for fit in driver.session.analysis.results.fits} == {2, 3}


async def test_settings_form_rejects_invalid_value(prices_path):
    async with run_test_app(prices_path, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.press_keys("s", "x", "enter")
        await driver.wait_for_text("-k cannot be 'x'")
        await driver.press_keys("backspace", "6", "enter")
        await driver.wait_for_text("k=6")


async def test_load_error_keeps_previous_analysis():
    async with run_test_app("dow", **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        original_row = driver.get_pane_text("membership").splitlines()[2]
        await driver.set_options(k="30")
        await driver.wait_for_text("k=30 exceeds the item count", original_row)
        await driver.type_text("fnowhere.csv")
        await driver.press_keys("enter")
        await driver.wait_for_text("No such file or directory: nowhere.csv", original_row)
        await driver.press_keys("escape")
        assert "nowhere.csv" not in driver.screen_text


async def test_ambiguous_input_prompts_for_option(prices_path, working_directory):
    frame = pd.read_csv(prices_path, index_col=0).iloc[:120]
    frame.set_axis(pd.date_range("2001-01-01", periods=120, freq="MS").strftime("%d/%m/%Y")).to_csv(
        "months.csv", index_label="date"
    )
    async with run_test_app("months.csv") as driver:
        await driver.wait_for_text("How should this be read?", "dmy", "mdy")
        await driver.press_keys("enter")
        await driver.wait_for_text("60 series × 120 months")


async def test_stopped_tasks_can_be_resumed(prices_path):
    async with run_test_app(prices_path, solver="multiplicative", transform="growth", k="3-20") as driver:
        await driver.wait_for_text("error · by iteration")
        await driver.press_keys("escape")
        assert not driver.session.scheduler.is_busy(TaskKind.SELECT_MODEL) and "stopped" in driver.screen_text
        await driver.press_keys("g")
        assert driver.session.scheduler.is_busy(TaskKind.SELECT_MODEL)


async def test_reopening_restores_settings_and_results(prices_path, monkeypatch):
    async with run_test_app(prices_path, k="3-5", seed=3) as driver:
        await driver.wait_until_idle()
        expected_text = driver.get_pane_text("membership"), driver.get_pane_text("cluster")
    forbid_stages(monkeypatch)
    async with run_test_app(prices_path) as driver:
        await driver.wait_until_idle()
        await driver.press_keys("escape")
        driver.app.clear_notifications()
        assert driver.session.analysis.config.settings.seed == 3
        assert (driver.get_pane_text("membership"), driver.get_pane_text("cluster")) == expected_text


async def test_changed_data_invalidates_cached_results(prices_path):
    async with run_test_app(prices_path, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        original_error = driver.session.fit.error
    stat_result, frame = Path(prices_path).stat(), pd.read_csv(prices_path, index_col=0)
    frame.iloc[100, 3] *= 1.02
    frame.to_csv(prices_path)
    os.utime(prices_path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    async with run_test_app(prices_path) as driver:
        await driver.wait_until_idle()
        assert driver.session.fit.k == 4 and driver.session.fit.error != original_error


async def test_app_runs_with_unwritable_home(home_directory, monkeypatch):
    (home_directory / "file").touch()
    for name in ("CONFIG", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(home_directory / "file" / name))
    async with run_test_app("dow", k=3, method="nmf") as driver:
        await driver.wait_until_idle()
        await driver.press_keys("T")
        assert driver.app.theme == "light" and not driver.session.error_message
        await driver.wait_for_text("verdict:")


async def test_archive_opens_without_source_data(prices_path, working_directory, monkeypatch):
    async with run_test_app(prices_path, info="info.csv", k="3-4") as driver:
        await driver.wait_until_idle()
        await driver.press_keys("m")
        await driver.wait_until_idle()
        expected_text = driver.get_pane_text("membership"), driver.get_pane_text("cluster")
        await driver.type_text("Smarch")
        await driver.press_keys("enter")
        await driver.wait_for_text("Wrote", "march.trendtui")
    (working_directory / prices_path).unlink()
    monkeypatch.setenv("XDG_CACHE_HOME", str(working_directory / "elsewhere"))
    forbid_stages(monkeypatch)
    async with run_test_app("march.trendtui") as driver:
        await driver.wait_until_idle()
        assert (driver.get_pane_text("membership"), driver.get_pane_text("cluster")) == expected_text


async def test_export_confirms_before_overwriting(prices_path, working_directory):
    output_path = working_directory / "prices-members.csv"
    output_path.write_text("precious")
    async with run_test_app(prices_path, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.press_keys("e", "enter")
        await driver.wait_for_text("already exists")
        await driver.press_keys("enter")
        await driver.wait_until_idle()
        assert output_path.read_text() == "precious"
        await driver.press_keys("e", "enter", "down", "enter")
        await driver.wait_for_text("Wrote")
    assert pd.read_csv(output_path)["cluster"].nunique() == 4
    assert json.loads((working_directory / "prices-members.meta.json").read_text())["settings"]["ks"] == [4]


async def test_report_and_clipboard_use_displayed_clustering(prices_path, working_directory):
    async with run_test_app(prices_path, k=4, method="nmf,kmeans") as driver:
        await driver.wait_until_idle()
        await driver.press_keys("m", "r", "enter")
        await driver.wait_for_text("Wrote")
        await driver.press_keys("v", "y")
        await driver.wait_for_text("Asked the terminal to copy")
        assert len(driver.app.clipboard.splitlines()) == 61
    assert "--use nmf:4" in (working_directory / "prices-report.html").read_text()


async def test_preferences_remap_keys_and_preserve_comments():
    get_preferences_path().parent.mkdir(parents=True)
    get_preferences_path().write_text('# mine\nplots = "ascii"\n[keys]\nnext_method = "z"\nzoom = "Z"\n')
    async with run_test_app("dow", k=3) as driver:
        await driver.wait_until_idle()
        await driver.press_keys("z", "m", "T")
        await driver.wait_for_text("z method", " NMF · k=3", "Samples", "****")
        await driver.press_keys("4")
        await driver.wait_for_text("Z zoom")
    assert (
        get_preferences_path().read_text().startswith("# mine")
        and 'theme = "light"' in get_preferences_path().read_text()
    )


@pytest.mark.parametrize("text", ["theme = ", 'theme = "sepia"', "plots = 3", '[keys]\nfly = "f"'])
async def test_invalid_preferences_are_reported_and_unmodified(text):
    get_preferences_path().parent.mkdir(parents=True)
    get_preferences_path().write_text(text)
    async with run_test_app(size=(200, 40)) as driver:
        await driver.wait_for_text("config.toml is not used")
        await driver.press_keys("T")
    assert get_preferences_path().read_text() == text


async def test_non_utf8_locale_renders_ascii(monkeypatch):
    monkeypatch.setattr("trendtui.engine.reporting.glyphs.locale.getencoding", lambda: "ANSI_X3.4-1968")
    async with run_test_app("dow", k=3, method="nmf") as driver:
        await driver.wait_until_idle()
        for key in ("2", "t", "p", "question_mark", "escape", "s"):
            await driver.press_keys(key)
            assert driver.screen_text.isascii()


async def test_random_input_causes_no_crash_or_stale_fit(prices_path, monkeypatch):
    monkeypatch.setattr("trendtui.tui.app.price_downloader.fetch_prices", lambda *_: ())  # no network access
    rng = random.Random(0)
    keys = [
        key
        for action in ACTIONS.values()
        if action.id not in ("quit", "suspend")
        for key in action.keys.split(",")
    ]
    keys += ["escape"] * 8 + ["enter", "v", "down", "m"] * 2
    async with run_test_app(prices_path, k="3-5", method="nmf", size=(110, 32)) as driver:
        app, session, checked_fit_count = driver.app, driver.session, 0
        for step in range(240):
            key = rng.choice(keys)
            if key == "enter" and app.focused is app.main_screen.datasets_pane:
                continue  # the file browser could leave the test's directory
            app.post_message(events.Key(key, key if len(key) == 1 else None))
            await asyncio.sleep(0)
            if step % 60 == 0:
                app.open_dataset(
                    AnalysisConfig(
                        DataSource((prices_path,)),
                        ClusteringConfig(("nmf",), seed=step, ks=(2 + step // 60 % 3, 5)),
                    )
                )
            if step % 120 == 0:  # on every second load, wait so that the next keys act on results
                await driver.wait_until(lambda: session.fit or not session.scheduler.is_busy())
            if step % 40 == 0:
                size = Size(rng.choice([1, 7, 40, 80, 110, 200]), rng.choice([1, 5, 24, 32, 60]))
                app.post_message(events.Resize(size, size))
            if step % 5 == 0:
                await driver.pilot.pause(0)
                checked_fit_count += sum(
                    assert_fits_current(pane.view_state) for pane in app.main_screen.panes
                )
        await driver.wait_until(lambda: not app.message_queue_size)
        assert checked_fit_count > 5  # otherwise no fit was displayed, and nothing was checked


def assert_fits_current(view_state):
    """Assert that every fit belongs to the current data and settings, and return the number of fits checked."""
    if not (analysis := view_state.analysis):
        return 0
    assert view_state.fit is None or view_state.fit in analysis.results.fits
    for fit in analysis.method_fits:
        assert fit.method == "dbscan" or fit.k in analysis.config.settings.ks
        residual = analysis.preprocessed.matrix - fit.weights @ fit.trends
        assert (residual**2).sum() ** 0.5 == pytest.approx(fit.error)
    return len(analysis.method_fits)


async def test_typed_ahead_keys_reach_intended_screen(working_directory):
    async with run_test_app("dow", **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        await driver.type_text("/ibx\bm\rwSmine\r1")
        await driver.wait_for_text("Wrote", "1 match", "It moves most like")
        assert driver.app.main_screen.current_pane is driver.app.main_screen.datasets_pane
    assert (working_directory / "mine.trendtui").exists()


async def test_missing_recent_file_keeps_other_options(prices_path, working_directory):
    async with run_test_app(
        prices_path, info="info.csv", holdings="mine.csv", seed=7, **FAST_OPTIONS
    ) as driver:
        await driver.wait_until_idle()
    (working_directory / "mine.csv").unlink()
    async with run_test_app(prices_path) as driver:
        await driver.wait_for_text("no longer works", "mine.csv", "verdict:")
        assert (
            driver.session.analysis.config.settings.seed == 7 and driver.session.analysis.preprocessed.sectors
        )


async def test_new_holdings_file_resets_dependent_options(prices_path, working_directory):
    (working_directory / "other.csv").write_text((working_directory / "mine.csv").read_text())
    options = {"target-risk": "15%", "account": "Joint", "cost": 30}
    async with run_test_app(prices_path, holdings="mine.csv", **options, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
    for holdings, expected in (("mine.csv", (0.15, "Joint", 30)), ("other.csv", (None, None, 30))):
        async with run_test_app(prices_path, holdings=holdings) as driver:
            await driver.wait_until_idle()
            portfolio_config = driver.session.analysis.config.portfolio
            assert (
                portfolio_config.constraints.target_risk,
                portfolio_config.accounts.account,
                portfolio_config.cost,
            ) == expected


async def test_explicit_default_overrides_recent_option(prices_path):
    async with run_test_app(prices_path, seed=5, ticks="keep", cost=30, stocks=25, **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
    async with run_test_app(prices_path, cost=10) as driver:
        await driver.wait_until_idle()
        config = driver.session.analysis.config
        assert (config.settings.seed, config.portfolio.cost, config.portfolio.constraints.stocks) == (
            5,
            10,
            25,
        )
    async with run_test_app(prices_path, seed=0, ticks="repair", **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        settings = driver.session.analysis.config.settings
        assert (settings.seed, settings.ticks) == (0, "repair")


async def test_changed_file_in_subdirectory_is_reloaded(market, working_directory):
    subdirectory = working_directory / "data" / "stocks"
    subdirectory.mkdir(parents=True)
    series = market.dataset.series.iloc[:, :8]
    for ticker in series:
        series[ticker].iloc[:300].rename("Close").to_csv(subdirectory / f"{ticker}.csv", index_label="Date")
    async with run_test_app("data", k=2, method="kmeans") as driver:
        await driver.wait_for_text("300 days")
        for ticker in series:
            series[ticker].rename("Close").to_csv(subdirectory / f"{ticker}.csv", index_label="Date")
        await driver.set_options(seed="1")
        await driver.wait_for_text("420 days")


async def test_only_final_fit_is_explained_and_cached_once(prices_path, home_directory, monkeypatch):
    explained_fits, run_explanation = [], stages.run_explanation
    monkeypatch.setattr(
        stages,
        "run_explanation",
        lambda *arguments: explained_fits.append(arguments[1]) or run_explanation(*arguments),
    )
    async with run_test_app(prices_path, k="3-5", method="nmf") as driver:
        await driver.wait_until_idle()
        assert set(explained_fits) == {driver.session.fit}

    def get_inodes():  # an atomic rewrite changes the inode
        return {file: file.stat().st_ino for file in home_directory.rglob("*.*") if file.is_file()}

    original_inodes = get_inodes()
    async with run_test_app(prices_path) as driver:
        await driver.wait_until_idle()
    assert len(original_inodes) == 3 and get_inodes() == original_inodes


async def test_first_release_state_files_still_load(prices_path, working_directory, home_directory):
    get_preferences_path().parent.mkdir(parents=True)
    # Later releases bind these keys to other actions by default.
    get_preferences_path().write_text('[keys]\nnext_method = "a"\npane_4 = "R"\n')
    settings = {"methods": ["ward"], "ks": [3], "alpha": 0.05, "beta": 0.001}
    stored_config = {"source": {"data": [str(working_directory / prices_path)]}, "settings": settings}
    (home_directory / "state" / "trendtui").mkdir(parents=True)
    (home_directory / "state" / "trendtui" / "recent.json").write_text(
        json.dumps([{"request": stored_config, "stamp": ""}])
    )
    async with run_test_app(prices_path) as driver:
        await driver.wait_for_text("Ward · k=3", "verdict:")
        await driver.press_keys("a", "R")
        assert (
            "Ward" not in driver.screen_text.splitlines()[0]
            and driver.app.main_screen.current_pane is driver.app.main_screen.cluster_pane
        )


async def test_no_color_uses_terminal_default_colors(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with run_test_app("dow", k=3, method="nmf") as driver:
        await driver.wait_until_idle()
        for key in ("j", "s"):
            await driver.press_keys(key)
            styles = {
                segment.style for strip in driver.app.screen._compositor.render_strips() for segment in strip
            }
            colors = {
                color for style in filter(None, styles) for color in (style.color, style.bgcolor) if color
            }
            assert all(color.is_default for color in colors)
            assert any(style and style.reverse for style in styles)  # the cursor is still visible


async def test_late_listed_holding_does_not_change_clustered_items(market, working_directory):
    series = market.dataset.series.copy()
    series.iloc[:120, 0] = None  # a late listing, which the date range excludes
    series.to_csv(working_directory / "ragged.csv", index_label="date")
    (working_directory / "mine.csv").write_text(
        f"ticker,weight\n{series.columns[0]},0.5\n{series.columns[1]},0.5\n"
    )
    async with run_test_app("ragged.csv", **FAST_OPTIONS) as driver:
        await driver.wait_until_idle()
        assert len(driver.session.fit.labels) == 59
        await driver.type_text("Hmine.csv\r")
        await driver.wait_until_idle()
        assert (
            len(driver.session.fit.labels) == 59
            and len(driver.session.view_state.holdings_review.holdings) == 2
        )


async def test_long_form_error_is_fully_visible(prices_path):
    async with run_test_app(prices_path, size=(80, 24), k=4, method="kmeans") as driver:
        await driver.wait_until_idle()
        await driver.set_options(seed="word " * 70 + "END")
        await driver.wait_for_text("END", "esc cancel")
