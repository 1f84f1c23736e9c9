"""Prints pages to stdout, and progress to stderr."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ...engine.progress import Progress, ProgressMonitor
from ...engine.reporting.blocks import Page
from ...engine.reporting.formatters import draw_progress_bar
from ...engine.reporting.glyphs import escape_control_characters
from ...engine.reporting.terminal.page_layout import render_page_text
from .streams import is_terminal, is_utf8_stream, print_message, write_stderr, write_stdout

PIPED_WIDTH = 120  # in characters, when stdout is not a terminal
REDRAW_INTERVAL_SECONDS = 0.2


def print_page(page: Page) -> None:
    is_interactive = is_terminal(sys.stdout)
    plot_marker = "braille" if is_utf8_stream(sys.stdout) else "ascii"
    write_stdout(
        render_page_text(page, None if is_interactive else PIPED_WIDTH, plot_marker, use_color=is_interactive)
    )


@contextmanager
def show_progress() -> Iterator[ProgressMonitor]:
    """Yield a monitor that redraws one progress line on a terminal, and otherwise prints one line per stage."""
    is_interactive, last_draw_time = is_terminal(sys.stderr), 0.0
    reported_stages: set[str] = set()
    draw_lock = threading.Lock()  # the tasks of one command report from several threads

    def draw_progress(progress: Progress) -> None:
        nonlocal last_draw_time
        with draw_lock:
            is_new_stage = progress.stage not in reported_stages
            reported_stages.add(progress.stage)
            if is_interactive and (
                is_new_stage or time.monotonic() > last_draw_time + REDRAW_INTERVAL_SECONDS
            ):
                bar = draw_progress_bar(progress.completed, progress.total)
                write_stderr(f"\r{bar} {escape_control_characters(progress.stage)[:60]}\x1b[K")
                last_draw_time = time.monotonic()
            elif is_new_stage and not is_interactive:
                print_message(f"{progress.stage}…")

    try:
        yield ProgressMonitor(draw_progress)
    finally:
        if is_interactive:
            write_stderr("\r\x1b[K")
