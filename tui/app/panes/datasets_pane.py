"""Pane 1, which lists the samples, the recent datasets and a directory, and summarizes the open dataset."""

import os
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ....engine.config import ARCHIVE_SUFFIX, AnalysisConfig
from ....engine.reporting.blocks import Column, Page, Span, TableBlock
from ....engine.reporting.terminal.page_layout import Viewport
from ....samples.catalog import SAMPLE_DESCRIPTIONS
from .. import user_state
from ..action_spec import KeyHints
from ..view_state import ViewState
from ..widgets.bars import get_date_hints
from .base import PANE_HINTS, Pane

MAX_RECENT_ROWS = 5
MIN_WIDTH_FOR_DESCRIPTIONS = 50
SAMPLE_NAME_WIDTH = max(map(len, SAMPLE_DESCRIPTIONS)) + 1
_TEXT_SUFFIXES, _WORKBOOK_SUFFIXES = (".csv", ".tsv", ".txt", ".dat"), (".xlsx", ".xlsm", ".xls", ".ods")
DATA_SUFFIXES = (
    *_TEXT_SUFFIXES,
    *_WORKBOOK_SUFFIXES,
    ".parquet",
    ".gz",
    ".bz2",
    ".xz",
    ".zip",
    ARCHIVE_SUFFIX,
)


class BrowserEntry(NamedTuple):
    """A dataset to open (`sources`), a `directory` to enter or, if it has neither, a heading."""

    name: str
    description: str = ""
    sources: tuple[str, ...] = ()
    directory: Path | None = None

    @property
    def is_heading(self) -> bool:
        return not (self.sources or self.directory)


class DatasetsPane(Pane):
    TITLE = "1 Datasets"

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._recent_sources = [_get_source_names(entry.config) for entry in user_state.load_recent_entries()]
        self._directory, self._directory_entries = Path(), _list_directory(Path())
        self._current_sources: tuple[str, ...] = ()  # the open dataset's sources, as the user typed them
        self._absolute_sources: tuple[str, ...] = ()  # the same sources, with absolute paths
        self.cursor = 1

    @property
    def entries(self) -> list[BrowserEntry]:
        recent_sources = [
            sources for sources in self._recent_sources if sources and sources[0] not in SAMPLE_DESCRIPTIONS
        ][:MAX_RECENT_ROWS]
        entries = [
            BrowserEntry("Samples"),
            *(BrowserEntry(name, description, (name,)) for name, description in SAMPLE_DESCRIPTIONS.items()),
        ]
        if recent_sources:
            entries += [BrowserEntry("Recent"), *map(_create_recent_entry, recent_sources)]
        return [
            *entries,
            BrowserEntry(f"Files in {self._directory.resolve().name or '/'}"),
            *self._directory_entries,
        ]

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        hints = {"up down": "choose", "select": "open", "open_file": "open by name"}
        return {**hints, **get_date_hints(view_state), **PANE_HINTS}

    def get_content_key(self, view_state: ViewState) -> Hashable:
        return view_state.preprocessed, self._directory

    def watch_view_state(self, previous_state: ViewState, view_state: ViewState) -> None:
        """Move the cursor to a newly opened dataset."""
        if view_state.analysis and _get_source_names(view_state.analysis.config) != self._current_sources:
            self._current_sources = _get_source_names(view_state.analysis.config)
            self._absolute_sources = _get_source_names(
                user_state.resolve_config_paths(view_state.analysis.config)
            )
            if self._absolute_sources not in self._recent_sources[:MAX_RECENT_ROWS]:
                self._recent_sources.insert(0, self._absolute_sources)
            indices = (
                index for index, entry in enumerate(self.entries) if entry.sources == self._absolute_sources
            )
            self.cursor = next(indices, self.cursor)
        self.update_content()

    def build_page(self, view_state: ViewState, viewport: Viewport) -> Page:
        entries = self.entries

        def format_name(entry: BrowserEntry) -> Span:
            if entry.is_heading:
                return Span(entry.name, "accent")
            marker = "▸" if entry.sources and entry.sources == self._absolute_sources else " "
            return Span(f"{marker} {entry.name:<{SAMPLE_NAME_WIDTH}}")

        def get_description(entry: BrowserEntry) -> str:
            return entry.description

        annotator = get_description if viewport.width >= MIN_WIDTH_FOR_DESCRIPTIONS else None
        column = Column("name", entries, format_name, width=viewport.width, annotator=annotator)
        table = TableBlock("datasets", [column], is_selectable=True, has_header=False)
        if view_state.analysis is None:
            return [table]
        from ....engine.reporting.dataset_summary import build_dataset_summary

        return [
            *build_dataset_summary(view_state.analysis.preprocessed, self.app.get_key_label("data")),
            table,
        ]

    def move_cursor(self, step: int, unit: str = "line") -> None:
        super().move_cursor(step, unit)
        if self.entries[self.cursor].is_heading:
            super().move_cursor(1 if step >= 0 or not self.cursor else -1)

    def activate_row(self) -> str | None:
        entry = self.entries[self.cursor]
        if entry.directory:
            self._directory, self._directory_entries = entry.directory, _list_directory(entry.directory)
            self.update_content(cursor=len(self.entries) - len(self._directory_entries))
        return "open_data" if entry.sources else None


def _list_directory(directory: Path) -> list[BrowserEntry]:
    """Return entries for the parent, for all data files together, for each subdirectory and for each data file."""
    subdirectories, files = [], []
    with suppress(OSError), os.scandir(directory) as children:
        visible_children = (child for child in children if not child.name.startswith("."))
        for child in sorted(visible_children, key=lambda child: child.name.casefold()):
            if child.is_dir():
                subdirectories.append(BrowserEntry(f"{child.name}/", directory=directory / child.name))
            elif child.name.lower().endswith(DATA_SUFFIXES):
                files.append(BrowserEntry(child.name, sources=(str(directory / child.name),)))
    entries = [BrowserEntry("../", directory=directory.resolve().parent)]
    if len(files) > 1:
        description = "as one data set, such as a file per ticker"
        entries.append(BrowserEntry(f"all {len(files):,} files", description, (str(directory),)))
    return [*entries, *subdirectories, *files]


def _get_source_names(config: AnalysisConfig) -> tuple[str, ...]:
    return tuple(map(str, config.source.data))


def _create_recent_entry(sources: tuple[str, ...]) -> BrowserEntry:
    first_path = Path(sources[0])
    return BrowserEntry(
        f"{first_path.name} …" if len(sources) > 1 else first_path.name, f"in {first_path.parent}", sources
    )
