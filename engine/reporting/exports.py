"""Exports results as CSV and JSON files, together with their provenance."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..config import AnalysisConfig
from ..decomposition import Decomposition
from ..errors import TrendtuiError
from ..labeling import (
    build_explanation_frame,
    get_cluster_id,
    get_cluster_name,
    get_custom_names,
    list_cluster_labels,
)
from ..storage import check_output_path, write_atomically
from .blocks import Column, TableBlock
from .glyphs import escape_control_characters
from .item_rows import build_identifier_columns
from .presenters import create_presenter

# Renames the columns of `build_sfit_table` to their JSON keys.
_SFIT_HEADERS = {"group": "cluster", "effect": "median", "low": "ci_low", "high": "ci_high"}


def build_members_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return one row per item: its identifiers, its cluster and, if known, its confidence.

    The column "core" is true where the confidence reaches `MIN_CORE_CONFIDENCE`.
    """
    names = {label: get_cluster_name(analysis, fit, label) for label in list_cluster_labels(fit)}
    columns = [
        *build_identifier_columns(analysis.preprocessed),
        _build_cluster_id_column("cluster", analysis, fit),
        Column("group_name", fit.labels, exporter=names.get),
    ]
    if assignment := analysis.get_assignment(fit.clustering_key):
        columns += [Column("confidence", assignment.confidence), Column("core", assignment.is_core)]
    return TableBlock("members", columns)


def build_memberships_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return the members table with an additional column of cluster ids for every fit of the analysis."""
    fit_columns = (
        _build_cluster_id_column(f"{other_fit.method} k={other_fit.k}", analysis, other_fit)
        for other_fit in analysis.results.fits
    )
    return TableBlock("memberships", [*build_members_table(analysis, fit).columns, *fit_columns])


def _build_cluster_id_column(name: str, analysis: Analysis, fit: Decomposition) -> Column:
    """Return a column with each item's cluster id (a letter or a user label), which is empty if it is unassigned."""
    cluster_ids = [get_cluster_id(analysis, fit, label) for label in range(len(fit.trends))]
    return Column(name, np.array([*cluster_ids, ""], dtype=object)[fit.labels].tolist())


def build_weights_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return `fit.weights`, with one row per item and one column per cluster."""
    weight_columns = [
        Column(get_cluster_id(analysis, fit, label), weights) for label, weights in enumerate(fit.weights.T)
    ]
    return TableBlock("weights", [Column("item", analysis.preprocessed.items), *weight_columns])


def build_trends_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return the components or centroids of `fit`, with one row per date or feature and one column per cluster."""
    index_column = create_presenter(analysis).build_observation_column(fit.trends.shape[1])
    trend_columns = [
        Column(get_cluster_id(analysis, fit, label), trend) for label, trend in enumerate(fit.trends)
    ]
    return TableBlock("trends", [index_column, *trend_columns])


def build_sfit_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return the Single Feature Introduction Test (SFIT) results by cluster and feature or significant interaction."""
    frame = build_explanation_frame(analysis, fit)
    frame["group"] = [get_cluster_id(analysis, fit, label) for label in frame["group"]]
    frame = frame.rename(columns=_SFIT_HEADERS)
    return TableBlock("sfit", [Column(name, values.tolist()) for name, values in frame.items()])


def build_reproduction_config(analysis: Analysis, fit: Decomposition | None) -> AnalysisConfig:
    """Return the configuration that reproduces `fit`, including its custom cluster names."""
    if fit is None:
        return replace(analysis.config, use=None)
    custom_names = sorted(get_custom_names(analysis, fit).items())
    names = tuple((get_cluster_id(analysis, fit, label), name) for label, name in custom_names)
    config = analysis.select_fit(fit).config
    return replace(config, display=replace(config.display, names=names))


def to_json_types(value: Any) -> Any:
    """Convert `value` recursively to JSON types. NaN and infinity, which JSON lacks, become None."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biu":
            return value.tolist()
        if value.dtype.kind == "f" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {key: to_json_types(element) for key, element in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_types(element) for element in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, date) else value


def _encode_json_value(value: Any) -> Any:
    """Convert a `Message` or a NumPy value, which msgspec cannot encode."""
    return str(value) if isinstance(value, str) else value.tolist()


def to_json(document: Mapping[str, Any]) -> str:
    """Serialize `document` as JSON. NaN and infinity become null.

    The output is ASCII, so it cannot inject terminal control codes and does not depend on the output encoding.
    """
    text = msgspec.json.encode(document, enc_hook=_encode_json_value).decode()
    return re.sub(r"[^\x00-\x7e]+", lambda match: json.dumps(match[0])[1:-1], text) + "\n"


def iter_records(table: TableBlock) -> Iterator[Sequence[Any]]:
    """Yield the header, and then the unformatted export values of each row."""
    yield [column.name for column in table.columns]
    row_indices = np.asarray(table.row_indices, dtype=int)
    yield from map(list, zip(*(_export_values(column, row_indices) for column in table.columns), strict=True))


def _export_values(column: Column, row_indices: np.ndarray) -> list[Any]:
    values = column.values
    if isinstance(values, np.ndarray | pd.Index):
        values = values[row_indices]
    else:
        values = [values[row_index] for row_index in row_indices.tolist()]
    if column.exporter:
        return to_json_types(list(map(column.exporter, values)))
    return values.tolist() if isinstance(values, pd.Index) else to_json_types(values)


def escape_spreadsheet_text(text: str) -> str:
    """Escape control characters, and prefix an apostrophe to text that a spreadsheet would run as a formula."""
    text = escape_control_characters(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_delimited_text(table: TableBlock, delimiter: str = ",") -> str:
    """Return `table` as CSV text with a header, escaped so that a spreadsheet runs none of it as a formula."""
    buffer = io.StringIO()
    rows = (
        [escape_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]
        for row in iter_records(table)
    )
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def encode_csv(text: str) -> bytes:
    """Encode `text`, with a byte-order mark unless it is ASCII. Excel needs the mark to detect UTF-8."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def validate_report_path(path: Path) -> None:
    """Raise `TrendtuiError` if `path` has a suffix other than that of an HTML file."""
    if path.suffix.lower() not in (".html", ".htm", ""):
        raise TrendtuiError(
            f"The report is an HTML page, so end {path.stem} in .html. For a PDF, print it from a browser."
        )


def validate_export_path(path: Path, config: AnalysisConfig, *, overwrite: bool) -> None:
    """Raise `TrendtuiError` unless `path`, and the provenance sidecar of a CSV file, can be written."""
    if path.suffix.lower() not in (".csv", ".json"):
        raise TrendtuiError(f"Cannot tell the format of {path}. End its name in .csv or .json.")
    for target in [path, _get_sidecar_path(path)] if path.suffix.lower() == ".csv" else [path]:
        check_output_path(target, overwrite=overwrite, input_paths=config.input_paths)


def export_table(
    path: Path, table: TableBlock, provenance: Mapping[str, Any], *, overwrite: bool
) -> list[Path]:
    """Write `table` to `path` and return the paths written. A CSV file gets a JSON sidecar with `provenance`."""
    if path.suffix.lower() == ".json":
        header, *rows = iter_records(table)
        document = {
            "table": table.name,
            **provenance,
            "rows": [dict(zip(header, row, strict=True)) for row in rows],
        }
        write_atomically(path, to_json(document).encode(), overwrite=overwrite)
        return [path]
    write_atomically(path, encode_csv(to_delimited_text(table)), overwrite=overwrite)
    write_atomically(
        _get_sidecar_path(path), to_json({"table": table.name, **provenance}).encode(), overwrite=overwrite
    )
    return [path, _get_sidecar_path(path)]


def _get_sidecar_path(path: Path) -> Path:
    return path.with_suffix(".meta.json")
