"""Runs one command: validates its output paths, computes its result, writes its files, and then prints."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, assert_never

from ...engine.analysis import Analysis
from ...engine.commands import Command, CommandInputs, InputKind, OutputKind
from ...engine.commands.result import BaseResult, CommandResult, build_provenance
from ...engine.config import AnalysisConfig, expand_path
from ...engine.errors import TrendtuiError
from ...engine.pipeline.loader import load_new_items, open_analysis, open_later_analysis, open_saved_analysis
from ...engine.pipeline.stages import ensure_k_sweep_fitted
from ...engine.progress import ProgressMonitor
from ...engine.reporting import dataset_summary, exports
from ...engine.reporting.blocks import Heading
from ...engine.storage import check_archive_name, check_output_path, write_atomically
from .output import print_page, show_progress
from .streams import print_message, write_stdout

ALL_METHODS_TABLES = ("memberships", "fits")  # the tables that need every method fitted at every k
EXIT_SUCCESS = 0
EXIT_PARTIAL_FAILURE = 1  # a download in which some tickers failed


@dataclass(frozen=True)
class CommandRunner:
    """A command, its config, and the command-line arguments that are not part of a config."""

    command: Command
    config: AnalysisConfig
    saved_analysis_path: str | None  # the analysis that the data is assigned to or compared with
    output_path: Path | None  # --out
    table_name: str | None  # --table
    save_path: Path | None  # --save
    print_json: bool  # --json
    overwrite: bool  # --force
    universe: str | None  # --universe

    def run(self) -> int:
        """Run the command, and return its exit status."""
        match self.command.output_kind:
            case OutputKind.TABLE:
                return self._run_analysis()
            case OutputKind.DATASET:
                return self._run_inspect()
            case OutputKind.REPORT:
                return self._run_report()
            case OutputKind.PRICES:
                return self._run_download()
            case unhandled_kind:
                assert_never(unhandled_kind)

    def _run_analysis(self) -> int:
        """Run a command whose result is a page with tables, and return its exit status."""
        self._validate_output_paths()
        if self.output_path:
            exports.validate_export_path(self.output_path, self.config, overwrite=self.overwrite)
        with show_progress() as monitor:
            analysis, inputs = self._load_inputs(monitor)
            result = self.command.run(analysis, monitor, **inputs)
            if self.table_name in ALL_METHODS_TABLES:
                result = replace(result, analysis=ensure_k_sweep_fitted(result.analysis, monitor))
            if self.print_json or self._writes_record:
                result = result.prepare_record(monitor)
        provenance = self._build_provenance(result)
        if self.output_path and self._writes_record:
            self._write_file(self.output_path, _format_json(result, provenance).encode())
        elif self.output_path:
            self._export_table(self.output_path, result, provenance)
        self._save_analysis(result.analysis)
        if self.print_json:
            write_stdout(_format_json(result, provenance))
        else:
            warning_sections = dataset_summary.build_warning_sections(result.get_diagnostics())
            print_page([Heading(result.format_heading(), "strong"), *result.build_page(), *warning_sections])
        return EXIT_SUCCESS

    def _run_report(self) -> int:
        from ...engine.commands import report

        assert self.output_path  # the parser requires --out
        self._validate_output_paths()
        exports.validate_report_path(self.output_path)
        with show_progress() as monitor:
            analysis, inputs = self._load_inputs(monitor)
            analysis = self.command.prepare(analysis, monitor, **inputs)
            result = report.compute_result(analysis, monitor, inputs.get("earlier"))
        for message in dataset_summary.list_warning_messages(
            [*result.warnings, *result.analysis.decision_diagnostics]
        ):
            print_message(f"Warning: {message}")
        self._write_file(self.output_path, result.value)
        self._save_analysis(result.analysis)
        if self.print_json:
            write_stdout(exports.to_json({"report": str(self.output_path), **self._build_provenance(result)}))
        return EXIT_SUCCESS

    def _run_inspect(self) -> int:
        from ...engine.commands import inspect

        self._validate_output_paths()
        with show_progress() as monitor:
            result = inspect.compute_result(self.config, monitor)
        if self.output_path and self._writes_record:
            self._write_file(self.output_path, exports.to_json(result.to_record()).encode())
        elif self.output_path:
            self._write_file(self.output_path, exports.encode_csv(result.to_csv()))
        self._print_result(result)
        return EXIT_SUCCESS

    def _run_download(self) -> int:
        """Run `download`, which validates the output path itself because it may update an existing file."""
        from ...engine.commands import download

        assert self.output_path  # the parser requires --out
        tickers = list(map(str, self.config.source.data))
        with show_progress() as monitor:
            result = download.compute_result(
                tickers, self.output_path, self.overwrite, monitor, self.universe
            )
        self._print_result(result)
        return EXIT_PARTIAL_FAILURE if result.summary.failures else EXIT_SUCCESS

    @property
    def _writes_record(self) -> bool:
        """Whether `--out` receives the record (the object that `--json` prints) instead of one table."""
        return (
            self.output_path is not None
            and self.output_path.suffix.lower() == ".json"
            and not self.table_name
        )

    def _validate_output_paths(self) -> None:
        if self.table_name and not self.output_path:
            raise TrendtuiError("--table selects the table that --out writes. Pass --out too.")
        if self.save_path:
            check_archive_name(self.save_path)
        saved_paths = [expand_path(self.saved_analysis_path)] if self.saved_analysis_path else []
        for path in filter(None, (self.output_path, self.save_path)):
            check_output_path(
                path, overwrite=self.overwrite, input_paths=self.config.input_paths + saved_paths
            )

    def _load_inputs(self, monitor: ProgressMonitor) -> tuple[Analysis, CommandInputs]:
        """Return the analysis that the command runs on, and its additional inputs."""
        if self.saved_analysis_path is None:
            uses_clusters = bool(
                self.command.needs_clusters or self.command.output_kind is OutputKind.REPORT or self.save_path
            )
            return open_analysis(self.config, monitor, uses_clusters=uses_clusters), {}
        saved_analysis = open_saved_analysis(self.saved_analysis_path, self.config, monitor)
        if self.command.input_kind is InputKind.NEW_ITEMS:
            return saved_analysis, {"new_dataset": load_new_items(saved_analysis, self.config, monitor)}
        return open_later_analysis(saved_analysis, self.config, monitor), {"earlier": saved_analysis}

    def _build_provenance(self, result: CommandResult[Any]) -> dict[str, Any]:
        fit = result.fit if result.has_clustering else None
        provenance = build_provenance(result.analysis, self.command, fit) | result.get_extra_provenance()
        if self.saved_analysis_path and self.command.since_help:
            provenance["command"] = self.command.format_command_line(
                self.config, "--since", self.saved_analysis_path
            )
        elif self.saved_analysis_path:
            source = replace(self.config.source, data=(self.saved_analysis_path, *self.config.source.data))
            provenance["command"] = self.command.format_command_line(replace(self.config, source=source))
        return provenance

    def _export_table(self, path: Path, result: CommandResult[Any], provenance: Mapping[str, Any]) -> None:
        """Write the table that `--table` names, or else the command's default table, to `path`."""
        from ...engine.commands.exportable_tables import collect_exportable_tables

        fit = result.fit if result.has_clustering else None
        table_builders = collect_exportable_tables(
            result.analysis, fit, [*result.build_page(), *result.build_export_tables()]
        )
        if (name := self.table_name or result.default_table) not in table_builders:
            raise TrendtuiError(
                f"`{self.command.name}` has no table {name!r}. It has: {', '.join(table_builders)}."
            )
        for written_path in exports.export_table(
            path, table_builders[name](), provenance, overwrite=self.overwrite
        ):
            print_message(f"Wrote {written_path}")

    def _print_result(self, result: BaseResult) -> None:
        if self.print_json:
            write_stdout(exports.to_json(result.to_record()))
        else:
            print_page(result.build_page())

    def _save_analysis(self, analysis: Analysis) -> None:
        if self.save_path:
            from ...engine.storage.archive import serialize_analysis

            self._write_file(self.save_path, serialize_analysis(analysis))

    def _write_file(self, path: Path, content: bytes) -> None:
        write_atomically(path, content, overwrite=self.overwrite)
        print_message(f"Wrote {path}")


def _format_json(result: CommandResult[Any], provenance: Mapping[str, Any]) -> str:
    """Return the result's record as JSON, with its provenance and all of its distinct warnings."""
    record = result.to_record()
    warnings = [*record.get("warnings", ()), *dataset_summary.list_warning_messages(result.get_diagnostics())]
    return exports.to_json(record | {"warnings": list(dict.fromkeys(warnings)), **provenance})
