"""Converts the visible sheets of a workbook to grids."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import IO, TYPE_CHECKING

import numpy as np

from ...diagnostics import build_list_diagnostics
from ...progress import ProgressMonitor
from .grid import Grid, StringBlock, check_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

BLOCK_CELLS = 50_000
# calamine allocates this for every cell in the bounding box of a sheet's values, including empty cells.
BYTES_PER_CELL = 32
MIN_ISOLATION_GAP = 200  # empty rows or columns; far more than the usual gap between tables
MAX_ISOLATED_CELLS = 50  # more cells than this beyond a gap are treated as a table
DIMENSION_PATTERN = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
NON_EMPTY_CELL_PATTERN = re.compile(
    rb'<((?:\w+:)?c)\b[^>]*? r="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?</\1>', re.DOTALL
)

CellAddress = tuple[int, int]  # (row, column)


def read_workbook(source_name: str, stream: IO[bytes], monitor: ProgressMonitor) -> Iterator[Grid]:
    """Yield a grid for each visible, non-empty sheet. Raise `zipfile.BadZipFile` if the workbook is corrupt."""
    from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

    content, removed_addresses, has_1904_epoch = BytesIO(stream.read()), list[str](), False
    if zipfile.is_zipfile(content):
        package = zipfile.ZipFile(content)
        check_size(source_name, sum(entry.file_size for entry in package.infolist()))
        if "xl/workbook.xml" in package.namelist():
            has_1904_epoch = bool(re.search(rb'date1904="(1|true)"', package.read("xl/workbook.xml")))
            content, removed_addresses = _remove_isolated_cells(source_name, package, content)
    content.seek(0)
    diagnostics = tuple(
        build_list_diagnostics(
            "skipped", f"Stray cells of {source_name}, far from any table", removed_addresses
        )
    )
    try:
        workbook = CalamineWorkbook.from_filelike(content)
        for sheet_metadata in workbook.sheets_metadata:
            if sheet_metadata.visible != SheetVisibleEnum.Visible:
                continue
            monitor.report_progress(f"Reading {source_name}", 0, 1)
            try:
                sheet = workbook.get_sheet_by_name(sheet_metadata.name, load_merged_cells=True)
                merged_ranges = sheet.merged_cell_ranges
            except MergedCellsNotSupported:
                sheet, merged_ranges = (
                    workbook.get_sheet_by_name(sheet_metadata.name, load_merged_cells=False),
                    [],
                )
            if not sheet.height:
                continue
            check_size(source_name, cell_count=sheet.height * sheet.width)
            rows, blocks, rows_per_block = (
                _iter_sheet_rows(sheet, merged_ranges),
                [],
                max(1, BLOCK_CELLS // sheet.width),
            )
            while batch := list(islice(rows, rows_per_block)):
                blocks.append(StringBlock.from_rows(batch))
                monitor.report_progress(
                    f"Reading {source_name}",
                    len(blocks) * rows_per_block,
                    sheet.total_height + rows_per_block,
                )
            yield Grid(
                source_name,
                blocks,
                monitor,
                sheet=sheet_metadata.name,
                has_1904_epoch=has_1904_epoch,
                diagnostics=diagnostics,
            )
    except CalamineError as error:
        raise zipfile.BadZipFile(error) from error


def _iter_sheet_rows(
    sheet: "CalamineSheet", merged_ranges: list[tuple[CellAddress, CellAddress]]
) -> Iterator[list[str]]:
    """Yield each row as text, repeating the value of a merged cell in all of its rows."""
    first_column = (sheet.start or (0, 0))[1]
    merged_columns_by_row = defaultdict(list)
    for (top, left), (bottom, _) in merged_ranges:
        if 0 <= left - first_column < sheet.width:
            for row_index in range(top + 1, min(bottom, sheet.total_height) + 1):
                merged_columns_by_row[row_index].append(left - first_column)
    previous_row = [""] * sheet.width
    for row_index, values in enumerate(sheet.iter_rows()):
        row = [repr(value).removesuffix(".0") if isinstance(value, float) else str(value) for value in values]
        for column in merged_columns_by_row.get(row_index, ()):
            row[column] = previous_row[column]
        yield (previous_row := row)


def _remove_isolated_cells(
    source_name: str, package: zipfile.ZipFile, content: BytesIO
) -> tuple[BytesIO, list[str]]:
    """Return the xlsx `content` without the few cells far beyond the others, and the addresses of those cells."""
    cleaned_xml, removed_addresses = {}, []
    for entry in package.infolist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", entry.filename) and _is_possibly_sparse(package, entry):
            cleaned_xml[entry.filename], sheet_addresses = _remove_isolated_cells_from_xml(
                source_name, package.read(entry)
            )
            removed_addresses += sheet_addresses
    if not removed_addresses:
        return content, []
    with zipfile.ZipFile(content := BytesIO(), "w") as cleaned_package:
        for member_name in package.namelist():
            cleaned_package.writestr(member_name, cleaned_xml.get(member_name) or package.read(member_name))
    return content, removed_addresses


def _is_possibly_sparse(package: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    """Return whether a sheet declares no dimensions, or declares more cells than its XML has bytes."""
    with package.open(entry) as sheet:
        last_cell = DIMENSION_PATTERN.search(sheet.read(4096))
    return last_cell is None or _parse_column_letters(last_cell[1]) * int(last_cell[2]) > entry.file_size


def _remove_isolated_cells_from_xml(source_name: str, xml: bytes) -> tuple[bytes, list[str]]:
    addresses = [
        (_parse_column_letters(cell[2]), int(cell[3])) for cell in NON_EMPTY_CELL_PATTERN.finditer(xml)
    ]
    if not addresses:
        return xml, []
    last_column, last_row = map(_find_data_extent, np.array(addresses).T)
    check_size(source_name, byte_count=BYTES_PER_CELL * last_column * last_row)
    removed_addresses = []

    def remove_if_isolated(cell: re.Match[bytes]) -> bytes:
        if _parse_column_letters(cell[2]) <= last_column and int(cell[3]) <= last_row:
            return cell[0]
        removed_addresses.append((cell[2] + cell[3]).decode())
        return b""

    return NON_EMPTY_CELL_PATTERN.sub(remove_if_isolated, xml), removed_addresses


def _find_data_extent(indices: np.ndarray) -> int:
    """Return the largest of the row or column `indices`, ignoring a few that lie beyond a wide gap."""
    tail = np.sort(indices)[-min(MAX_ISOLATED_CELLS, len(indices) // 2) - 1 :]
    gaps = np.flatnonzero(np.diff(tail) > MIN_ISOLATION_GAP)
    return int(tail[gaps[0]] if len(gaps) else tail[-1])


def _parse_column_letters(letters: bytes) -> int:
    """Return the 1-based number of a spreadsheet column: 1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
