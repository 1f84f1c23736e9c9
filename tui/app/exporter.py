"""The output actions: copying and exporting tables, writing the HTML report, and saving the analysis.

The table "sfit" holds the feature significance results of the Single Feature Introduction Test. The table "grid" is
the membership pane's table of items, with its current filter and sort order.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...engine.commands import COMMANDS
from ...engine.config import ARCHIVE_SUFFIX, expand_path
from ...engine.errors import TrendtuiError
from ...engine.progress import NULL_MONITOR, ProgressMonitor
from ...engine.reporting.blocks import Page, collect_table_blocks
from .action_spec import ActionHandlers
from .base_app import BaseApp
from .config_updates import edit_config
from .file_writer import FileWriter
from .form_fields import FormField, FormValues
from .page_interface import ReportInputs
from .pages import AppPage

if TYPE_CHECKING:
    from ...engine.analysis import Analysis

MAX_COPIED_CELLS = 500_000  # more would block the UI thread for over a second
# Maps a table in a pane to the exportable table of which it shows a part.
_FULL_TABLE_NAMES = {"features": "sfit", "groups": "members"}
# The commands that reproduce these tables, whichever page is open.
_COMMAND_BY_TABLE = {"sfit": COMMANDS["explain"], "trades": COMMANDS["portfolio"]}
_FORMAT_HINT = "a CSV file gets its settings, seed and data hash in a .meta.json beside it"
_LENGTH_HINT = "brief is only the first two pages, which stand alone"


class Exporter:
    def __init__(self, app: BaseApp, file_writer: FileWriter, pages: Sequence[AppPage]) -> None:
        self._app, self._session, self._file_writer, self._pages = app, app.session, file_writer, pages

    def get_action_handlers(self) -> ActionHandlers:
        return {
            "copy": self.copy_tables,
            "export": self.export_table,
            "report": self.write_report,
            "save": self.save_analysis,
        }

    def copy_tables(self) -> None:
        """Copy the tables of the focused pane or the open page to the clipboard, as tab-separated text."""
        tables = [table for table in collect_table_blocks(self._collect_current_blocks()) if table.has_header]
        if not tables:
            raise TrendtuiError("Cannot copy: this view has no table.")
        if sum(len(table.row_indices) * len(table.columns) for table in tables) > MAX_COPIED_CELLS:
            raise TrendtuiError(
                f"This is too much to copy. Export it with {self._app.get_key_label('export')}."
            )
        from ...engine.reporting.exports import to_delimited_text

        self._app.copy_to_clipboard("\n".join(to_delimited_text(table, "\t") for table in tables))
        self._app.show_notification(
            f"Asked the terminal to copy {', '.join(table.name for table in tables)}. "
            f"If it does not paste, export it with {self._app.get_key_label('export')}."
        )

    def export_table(self) -> None:
        """Prompt for a table and a path, and write the table. The main table on screen is preselected."""
        analysis, view_state = self._session.require_analysis(), self._session.view_state
        from ...engine.commands import portfolio
        from ...engine.commands.exportable_tables import collect_exportable_tables
        from ...engine.commands.result import build_provenance
        from ...engine.reporting import exports

        fit, result, page = view_state.fit, view_state.command_result, view_state.page
        command = page.export_command if page else COMMANDS["cluster"]
        blocks = self._collect_current_blocks()
        table_builders = collect_exportable_tables(analysis, fit, () if view_state.is_stale else blocks)
        has_holdings = view_state.portfolio_config.accounts.holdings and not view_state.is_cross_section
        if fit and has_holdings and (page is None or page.exports_holdings_trades):
            # The trades are recomputed, so that they match the current constraints even if the page is stale.
            selected_analysis = analysis.select_fit(fit)
            table_builders["trades"] = lambda: next(
                table
                for table in portfolio.compute_result(selected_analysis, NULL_MONITOR).build_export_tables()
                if table.name == "trades"
            )
        if not table_builders:
            raise TrendtuiError("Cannot export: no fit has finished.")
        visible_names = [
            _FULL_TABLE_NAMES.get(table.name, table.name) for table in collect_table_blocks(blocks)
        ]
        candidate_names = (result.default_table if result else "", *visible_names, *table_builders)
        default_name = next(name for name in candidate_names if name in table_builders)
        file_stem, grid_query = (
            _build_file_stem(analysis),
            self._app.main_screen.membership_pane.describe_query(),
        )

        def submit(values: FormValues) -> None:
            table_name = values["table"]
            file_name = values["file"].strip() or f"{file_stem}-{table_name.replace(' ', '-')}"
            path = _resolve_output_path(file_name, f".{values['format']}", ".csv", ".json")

            def write(overwrite: bool, monitor: ProgressMonitor) -> Sequence[Path]:
                provenance = build_provenance(analysis, _COMMAND_BY_TABLE.get(table_name, command), fit)
                if (
                    table_name in visible_names
                    and result
                    and (extra_provenance := result.get_extra_provenance())
                ):
                    # No single command line reproduces a result from two datasets.
                    provenance = build_provenance(result.analysis, command, result.fit)
                    provenance |= {**extra_provenance, "command": None}
                if table_name == "grid":
                    provenance |= {"grid": grid_query}
                return exports.export_table(
                    path, table_builders[table_name](), provenance, overwrite=overwrite
                )

            check_path = partial(exports.validate_export_path, path, analysis.config)
            self._file_writer.write_with_confirmation(path, write, check_path)

        fields = [
            FormField(
                "table",
                default_name,
                "what to write; grid has the rows as shown" if "grid" in table_builders else "what to write",
                choices=list(table_builders),
            ),
            FormField("format", "csv", _FORMAT_HINT, choices=("csv", "json")),
            FormField("file", "", "where to write", f"{file_stem}-TABLE.FORMAT", is_path=True),
        ]
        self._app.show_form("Export", fields, submit)

    def write_report(self) -> None:
        """Prompt for a path, a title and a length, and write the HTML report."""
        session, inputs = self._session, self._collect_report_inputs()
        analysis = inputs.analysis
        default_name = f"{_build_file_stem(analysis)}-report.html"

        def submit(values: FormValues) -> None:
            text_options = {name: values[name] for name in ("title", "note")}
            config = replace(edit_config(analysis.config, text_options), brief=values["length"] == "brief")

            def build_report(monitor: ProgressMonitor) -> bytes:
                monitor.report_progress("Writing the report", 0, 1)
                from ...engine.commands import report

                report_data = report.ReportData(
                    replace(analysis, config=config).select_fit(inputs.fit),
                    backtest=inputs.backtest,
                    compare_result=inputs.compare_result,
                    assign_result=inputs.assign_result,
                )
                return report.generate_report(report_data, monitor).value

            path = _resolve_output_path(values["file"].strip() or default_name, ".html")
            self._file_writer.write_bytes(path, build_report, config.input_paths)
            if session.analysis:  # the title and the note become the defaults for the next report
                session.set_config(edit_config(session.analysis.config, text_options))

        fields = [
            FormField("file", default_name, "one file, to read in a browser or print", is_path=True),
            FormField(
                "title", analysis.config.display.title or "", "at the top of its first page", "automatic"
            ),
            FormField(
                "note", analysis.config.display.note or "", "optional: your commentary, for the first page"
            ),
            FormField("length", "full", _LENGTH_HINT, choices=("full", "brief")),
        ]
        self._app.show_form(f"Report on {analysis.dataset.name}", fields, submit)

    def save_analysis(self) -> None:
        """Prompt for a name, and write the analysis as an archive that opens on the displayed clustering."""
        analysis = self._session.require_analysis()
        from ...engine.reporting.exports import build_reproduction_config
        from ...engine.storage.archive import serialize_analysis

        if fit := self._session.final_fit:
            analysis = replace(analysis, config=build_reproduction_config(analysis, fit))
        file_stem = _build_file_stem(analysis)

        def submit(values: FormValues) -> None:
            path = _resolve_output_path(values["name"].strip() or file_stem, ARCHIVE_SUFFIX)
            # `input_paths` is empty because an archive may overwrite the archive that it was loaded from.
            self._file_writer.write_bytes(path, lambda monitor: serialize_analysis(analysis), input_paths=())

        hint = f"NAME{ARCHIVE_SUFFIX} holds the data, the settings, the results, your names and decisions"
        self._app.show_form("Save the analysis", [FormField("name", file_stem, hint, is_path=True)], submit)

    def _collect_current_blocks(self) -> Page:
        """Return the blocks of the focused pane, followed by the open page's export tables."""
        view_state = self._session.view_state
        export_tables = view_state.page.build_export_tables(view_state) if view_state.page else ()
        return [*self._app.main_screen.current_pane.collect_export_blocks(), *export_tables]

    def _collect_report_inputs(self) -> ReportInputs:
        session = self._session
        inputs = ReportInputs(session.require_analysis(), session.require_fit())
        if session.page and (override := session.page.get_report_override(session.view_state)):
            return override
        for page in self._pages:
            inputs = page.extend_report(inputs)
        return inputs


def _build_file_stem(analysis: "Analysis") -> str:
    """Return the dataset's name, with its as-of date if one is set, so that periods get distinct file names."""
    name = re.sub(r"\W+", "-", re.split(r"\.| \(", analysis.dataset.name)[0]).strip("-") or "trendtui"
    return f"{name}-{analysis.as_of}" if analysis.config.settings.end else name


def _resolve_output_path(name: str, default_suffix: str, *other_suffixes: str) -> Path:
    """Return the absolute path for `name`. Append `default_suffix` unless it ends in one of the suffixes."""
    has_suffix = name.lower().endswith((default_suffix, *other_suffixes))
    return expand_path(name if has_suffix else name + default_suffix).absolute()
