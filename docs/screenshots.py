"""Regenerates the screenshots in docs/images from the bundled samples."""

import asyncio
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from trendtui.engine.config import AnalysisConfig, DataSource, apply_options
from trendtui.tui.app.app import TrendApp

IMAGE_DIRECTORY = Path(__file__).resolve().parent / "images"
TERMINAL_SIZE = (140, 42)


class ScreenshotSpec(NamedTuple):
    sample: str
    keys: tuple[str, ...] = ()  # pressed once the sample is analysed
    options: Mapping[str, str] = {}


HOLDINGS = {"holdings": "sp500-holdings"}
UNDERPERFORMERS = {"to": "2025-09", "where": "excess_return < -2%"}
SCREENSHOT_SPECS = {
    "sp500": ScreenshotSpec("sp500", options=HOLDINGS),
    "trades": ScreenshotSpec("sp500", ("H",), options=HOLDINGS),
    "timeline": ScreenshotSpec("sp500", ("P",), options=HOLDINGS),
    "accounts": ScreenshotSpec("accounts", ("T", "down")),
    "review": ScreenshotSpec(
        "account-values", ("V", "enter", "O", "!", "!", "!", "!"), options=UNDERPERFORMERS
    ),
    "grid": ScreenshotSpec("accounts", ("F", *"comm", "tab", *"> 60", "enter", "o")),
}


async def capture_screenshot(name: str, spec: ScreenshotSpec) -> None:
    app = TrendApp(apply_options(AnalysisConfig(DataSource((spec.sample,))), spec.options))
    async with app.run_test(size=TERMINAL_SIZE) as pilot:
        for keys in ((), spec.keys):
            await pilot.press(*keys)
            while (
                app.session.scheduler.is_busy() or app.is_frame_scheduled or app.main_screen.is_redraw_pending
            ):
                await asyncio.sleep(0.1)
            await pilot.pause(0.5)
        svg = app.export_screenshot(title=f"trendtui {spec.sample}")
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)  # or some viewers drop spaces
    # Removing the web font keeps the image from loading external resources.
    (IMAGE_DIRECTORY / f"{name}.svg").write_text(
        re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.S), "utf-8"
    )


def main() -> None:
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        home_directory = Path(temporary_directory)
        (home_directory / "work").mkdir()
        os.chdir(home_directory / "work")
        os.environ |= {"COLORTERM": "truecolor", "XDG_CACHE_HOME": str(home_directory / "cache")}
        for name, spec in SCREENSHOT_SPECS.items():
            # The screenshots share the result cache, but not the theme or the saved settings.
            os.environ |= {f"XDG_{kind}_HOME": str(home_directory / name) for kind in ("CONFIG", "STATE")}
            asyncio.run(capture_screenshot(name, spec))
        os.chdir(IMAGE_DIRECTORY)  # Windows cannot remove the working directory


if __name__ == "__main__":
    main()
