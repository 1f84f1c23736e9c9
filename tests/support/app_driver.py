"""Drives the app in tests by sending keys and reading the rendered screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from trendtui.engine.config import AnalysisConfig, DataSource, apply_options
from trendtui.tui.app.app import TrendApp


class AppDriver:
    """Wraps a Textual `Pilot` with methods that read the screen as text and wait for the app's workers."""

    def __init__(self, pilot):
        self.pilot, self.app, self.session = pilot, pilot.app, pilot.app.session

    @property
    def screen_text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def get_pane_text(self, pane_id):
        pane = self.app.main_screen.query_one(f"#{pane_id}")
        return "\n".join(strip.text for strip in pane.render_lines(pane.outer_size.region))

    async def press_keys(self, *keys):
        await self.pilot.press(*keys)

    async def type_text(self, text):
        """Post all keys of `text` in one burst, as a paste or a slow connection delivers them."""
        for character in text:
            key = {"\r": "enter", "\t": "tab", "\b": "backspace"}.get(character) or _character_to_key(
                character
            )
            self.app.post_message(events.Key(key, character))
        await self.pilot.pause()

    async def wait_until(self, condition, timeout=30):
        deadline = time.monotonic() + timeout
        while not condition():
            assert not self.session.tracebacks, self.session.tracebacks[0]
            assert self.app.is_running, "the app has exited"
            assert time.monotonic() < deadline, (
                f"timed out after {timeout} s; the screen is:\n{self.screen_text}"
            )
            await asyncio.sleep(0.02)

    async def wait_for_text(self, *texts):
        await self.wait_until(lambda: all(text in self.screen_text for text in texts))

    async def wait_until_idle(self):
        """Wait until a dataset has been requested, all tasks have ended, and the screen is redrawn."""
        await self.wait_until(
            lambda: self.app.dataset_opener.requested_config and not self.session.scheduler.is_busy()
        )
        await self.wait_until(
            lambda: not self.app.is_frame_scheduled and not self.app.main_screen.is_redraw_pending
        )
        await self.pilot.pause()

    async def set_options(self, **values):
        """Open the settings form, enter `values` by option name, and submit it."""
        await self.press_keys("s")
        await self.app.push_pending_dialogs()
        for field, editor in self.app.screen._editors.items():
            editor.value = values.get(field.name.replace("-", "_"), editor.value)
        await self.press_keys("enter")


@asynccontextmanager
async def run_test_app(*sources, size=(160, 48), **options):
    """Run the app headlessly and yield an `AppDriver`. Fail if a worker raises an unexpected exception."""
    config = apply_options(
        AnalysisConfig(DataSource(tuple(map(str, sources)))),
        {name: str(value) for name, value in options.items()},
    )
    app = TrendApp(config)
    async with app.run_test(size=size, notifications=True) as pilot:
        try:
            yield AppDriver(pilot)
        finally:
            app.session.stop_tasks()
    assert not app.session.tracebacks, app.session.tracebacks[0]
