"""Runs the app on the terminal, and completes any pending output after it exits."""

import sys

from ...engine.config import AnalysisConfig
from ...engine.errors import TrendtuiError
from ...engine.reporting.glyphs import escape_control_characters


def launch_app(config: AnalysisConfig) -> int:
    """Run the app and return its exit code. Raise `TrendtuiError` if stdin or stdout is not a terminal."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        if config.source.data:  # an error in the data is more useful than the error below
            from ...engine.pipeline.loader import open_analysis

            open_analysis(config)
        raise TrendtuiError(
            "The app needs a terminal (over SSH, use ssh -t). For plain output, use `trendtui cluster DATA`."
        )
    from .app import TrendApp

    app = TrendApp(config)
    if sys.platform != "win32":
        from .terminal import TerminalDriver

        app.driver_class = TerminalDriver
    app.run()
    app.session.save_recent_options()
    print(*app.session.tracebacks, sep="\n", end="", file=sys.stderr)
    if app.file_writer.is_writing:
        print("Finishing the file that you asked for; ctrl+c gives it up.", file=sys.stderr)
        for path in app.file_writer.wait_for_write():
            print(f"Wrote {escape_control_characters(str(path))}", file=sys.stderr)
    return app.return_code or 0
