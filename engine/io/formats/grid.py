"""Stores the cells of one file or sheet as blocks of rows in Arrow arrays, without a Python object per cell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...cache import cached_property
from ...dataset import Diagnostic
from ...errors import TrendtuiError
from ...parallel import map_in_threads
from ...progress import ProgressMonitor

MAX_BYTES = 4 * 10**9
MAX_CELLS = 300 * 10**6
CHUNK_CELLS = 400_000  # cells converted at a time, which bounds temporary memory and cancellation latency


@dataclass(frozen=True, eq=False)
class StringBlock:
    """A block of trimmed text. Row i has `row_lengths[i]` cells, and cell j is `cells[row_offsets[i] + j * stride]`."""

    cells: pa.StringArray
    row_offsets: np.ndarray
    stride: int
    row_lengths: np.ndarray
    non_empty_mask: np.ndarray  # whether each row has any text

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]]) -> "StringBlock":
        """Build a block from `rows` of equal length."""
        return cls.from_columns(pa.array(chain(*zip(*rows, strict=True)), pa.string()), len(rows[0]))

    @classmethod
    def from_columns(cls, cells: pa.StringArray, column_count: int) -> "StringBlock":
        """Build a block from `cells` in column-major order."""
        cells, row_count = _trim_whitespace(cells), len(cells) // column_count
        non_empty_mask = np.diff(get_byte_offsets(cells)).reshape(column_count, row_count).max(axis=0) > 0
        row_lengths = np.broadcast_to(np.int32(column_count), row_count)
        return cls(cells, np.arange(row_count, dtype=np.int32), row_count, row_lengths, non_empty_mask)

    @classmethod
    def from_ragged_rows(cls, cells: pa.StringArray, row_lengths: np.ndarray) -> "StringBlock":
        """Build a block from `cells` in row-major order, with `row_lengths` cells per row."""
        cells, bounds = _trim_whitespace(cells), np.cumsum(np.append(0, row_lengths), dtype=np.int32)
        return cls(cells, bounds[:-1], 1, row_lengths, np.diff(get_byte_offsets(cells)[bounds]) > 0)

    def get_text(self, rows: np.ndarray, columns: np.ndarray) -> pa.StringArray:
        """Return the cells of `rows` × `columns` in column-major order, with "" past the end of a row."""
        row_selector = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
        cell_indices = (
            columns[:, None].astype(np.int32) * self.stride + self.row_offsets[row_selector]
        ).ravel()
        if self.row_lengths[row_selector].min() <= columns.max():
            is_past_row_end = (columns[:, None] >= self.row_lengths[row_selector]).ravel()
            return self.cells.take(pa.array(cell_indices, mask=is_past_row_end)).fill_null("")
        if (np.diff(cell_indices) == 1).all():  # a contiguous range, such as an entire column, needs no copy
            return self.cells.slice(cell_indices[0], len(cell_indices))
        return self.cells.take(cell_indices)

    def get_column(self, rows: np.ndarray, column: int) -> pa.Array:
        return self.get_text(rows, np.array([column]))

    def has_contiguous_rows(self, rows: np.ndarray, column_count: int) -> bool:
        """Return whether `cells` is row-major, and each of `rows` has at least `column_count` cells."""
        return self.stride == 1 and self.row_lengths[rows].min() >= column_count

    def get_text_by_row(self, rows: np.ndarray, columns: np.ndarray) -> pa.StringArray:
        """Return the cells in row-major order, which is faster than `get_text` and requires `has_contiguous_rows`."""
        return self.cells.take((self.row_offsets[rows, None] + columns.astype(np.int32)).ravel())


@dataclass(frozen=True, eq=False)
class TypedBlock:
    """A block of natively typed columns. Cells are converted to text only on request."""

    columns: Sequence[pa.Array]

    @property
    def row_lengths(self) -> np.ndarray:
        return np.full(len(self.columns[0]), len(self.columns), np.int32)

    @property
    def non_empty_mask(self) -> np.ndarray:
        mask = np.zeros(len(self.columns[0]), dtype=bool)
        for column in self.columns:
            mask |= column.is_valid().to_numpy(zero_copy_only=False)
            if mask.all():
                break
        return mask

    def get_text(self, rows: np.ndarray, columns: np.ndarray) -> pa.StringArray:
        return to_string_array(
            pa.concat_arrays([self.get_column(rows, column).cast(pa.string()) for column in columns])
        )

    def get_column(self, rows: np.ndarray, column: int) -> pa.Array:
        if column >= len(self.columns):
            return pa.nulls(len(rows), pa.string())
        return self.columns[column].take(rows)

    def are_columns_numeric(self, columns: Sequence[int]) -> bool:
        return all(column < len(self.columns) and is_numeric(self.columns[column]) for column in columns)


GridBlock: TypeAlias = StringBlock | TypedBlock


def is_numeric(column: pa.Array) -> bool:
    return bool(pa.types.is_floating(column.type) or pa.types.is_integer(column.type))


def to_string_array(cells: pa.Array) -> pa.StringArray:
    text = cells if cells.type == pa.string() else cells.cast(pa.string())
    return _trim_whitespace(text.fill_null("") if text.null_count else text)


def get_byte_offsets(cells: pa.StringArray) -> np.ndarray:
    """Return the start offset of each cell in the array's data buffer, followed by the end offset of the last."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def get_cell_bytes(cells: pa.StringArray) -> memoryview:
    """Return the concatenated UTF-8 bytes of `cells`, without copying."""
    offsets = get_byte_offsets(cells)
    return memoryview(cells.buffers()[2] or b"")[offsets[0] : offsets[-1]]


def _trim_whitespace(cells: pa.StringArray) -> pa.StringArray:
    # As signed bytes, whitespace and all non-ASCII bytes are at most the code of a space. Most data has neither.
    content = np.frombuffer(get_cell_bytes(cells), np.int8)
    return cells if content.min(initial=127) > ord(" ") else pc.utf8_trim_whitespace(cells)


class SizeLimitError(TrendtuiError):
    """The input exceeds a limit on bytes, cells or line length."""

    def __init__(self, source_name: str, limit: str) -> None:
        super().__init__(
            f"{source_name} is too large: the limit is {limit}. Export fewer series, dates or columns."
        )


def check_size(source_name: str, byte_count: float = 0, cell_count: float = 0) -> None:
    """Raise `SizeLimitError` if `byte_count` exceeds `MAX_BYTES` or `cell_count` exceeds `MAX_CELLS`."""
    if byte_count > MAX_BYTES or cell_count > MAX_CELLS:
        raise SizeLimitError(
            source_name, f"{MAX_BYTES / 1e9:g} GB uncompressed and {MAX_CELLS / 1e6:g} million cells"
        )


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of one file or sheet. Row i is line i + 1, and every method requires `rows` in ascending order."""

    name: str
    blocks: Sequence[GridBlock]
    monitor: ProgressMonitor
    delimiter: str = ""  # empty unless the source is delimited text
    encoding: str | None = None
    sheet: str | None = None
    has_1904_epoch: bool = False  # whether a workbook's serial dates count from 1904
    header_row_count: int = 0  # 0 unless the format declares its header rows
    index_column_count: int = 0  # 0 unless the format declares its index columns
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def is_typed(self) -> bool:
        return isinstance(self.blocks[-1], TypedBlock)

    @cached_property
    def row_lengths(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.int32), *(block.row_lengths for block in self.blocks)])

    @cached_property
    def non_empty_rows(self) -> np.ndarray:
        """The indices of the rows that have at least one non-empty cell."""
        mask = np.concatenate([np.zeros(0, dtype=bool), *(block.non_empty_mask for block in self.blocks)])
        return np.arange(len(mask), dtype=np.int32)[mask]

    @cached_property
    def _block_offsets(self) -> np.ndarray:
        return np.cumsum([0, *(len(block.row_lengths) for block in self.blocks)], dtype=np.int32)

    def iter_blocks(self, rows: np.ndarray) -> Iterator[tuple[GridBlock, np.ndarray]]:
        """Yield each block that contains some of `rows`, with their indices relative to that block."""
        boundaries = rows.searchsorted(self._block_offsets)
        for index in np.flatnonzero(boundaries[1:] > boundaries[:-1]).tolist():
            self.monitor.check_cancelled()
            yield (
                self.blocks[index],
                rows[boundaries[index] : boundaries[index + 1]] - self._block_offsets[index],
            )

    def iter_chunks(self, indices: np.ndarray, cells_per_index: int) -> Iterator[np.ndarray]:
        """Yield `indices` in chunks of about `CHUNK_CELLS` cells, checking for cancellation before each."""
        step = max(1, CHUNK_CELLS // cells_per_index)
        for start in range(0, len(indices), step):
            self.monitor.check_cancelled()
            yield indices[start : start + step]

    def get_text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return `rows` × `columns` as an object array of Python strings. Use it only for small selections."""
        if not len(rows) or not len(columns):
            return np.empty((len(rows), len(columns)), dtype=object)
        block_cells = (block.get_text(block_rows, columns) for block, block_rows in self.iter_blocks(rows))
        return np.vstack(
            [cells.to_numpy(zero_copy_only=False).reshape(len(columns), -1).T for cells in block_cells]
        )

    def get_row(self, row: int, column_count: int) -> list[str]:
        return self.get_text(np.array([row]), np.arange(column_count))[0].tolist()

    def encode_column(self, rows: np.ndarray, column: int) -> tuple[np.ndarray, pa.StringArray]:
        """Dictionary-encode `column`: return a code per row, and the distinct texts in order of appearance."""

        def encode_block(block_and_rows: tuple[GridBlock, np.ndarray]) -> pa.DictionaryArray:
            block, block_rows = block_and_rows
            encoded = block.get_column(block_rows, column).dictionary_encode(null_encoding="encode")
            texts = to_string_array(encoded.dictionary)  # only distinct values are converted to text
            return encoded if texts is encoded.dictionary else texts.dictionary_encode().take(encoded.indices)

        chunks = list(
            (map_in_threads if len(rows) > CHUNK_CELLS else map)(encode_block, self.iter_blocks(rows))
        )
        if not chunks:
            return np.zeros(0, np.int32), pa.array([], pa.string())
        if len(chunks) > 1:
            chunks = pa.chunked_array(chunks).unify_dictionaries().chunks
        return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[0].dictionary

    def factorize_column(self, rows: np.ndarray, column: int) -> tuple[np.ndarray, list[str]]:
        """Return the result of `encode_column`, with the texts as Python strings."""
        codes, texts = self.encode_column(rows, column)
        return codes, texts.to_pylist()

    def map_column(self, rows: np.ndarray, column: int, convert: Callable[[str], object]) -> np.ndarray:
        """Return `convert(text)` for each row of `column`, calling `convert` once per distinct text."""
        codes, texts = self.factorize_column(rows, column)
        return np.array([*map(convert, texts)])[codes]

    def transpose_rows(self, rows: np.ndarray) -> "Grid":
        """Return a grid whose columns are the `rows` of this one."""
        column_count = int(self.row_lengths[rows].max())
        check_size(self.name, cell_count=column_count * len(rows))
        blocks = []
        for columns in self.iter_chunks(np.arange(column_count), len(rows)):
            self.monitor.report_progress(f"Transposing {self.name}", columns[0], column_count)
            block_cells = [
                block.get_text(block_rows, columns) for block, block_rows in self.iter_blocks(rows)
            ]
            row_major_cells = [
                cells.take(np.arange(len(cells)).reshape(len(columns), -1).T.ravel()) for cells in block_cells
            ]
            blocks.append(StringBlock.from_columns(pa.concat_arrays(row_major_cells), len(rows)))
        return replace(self, blocks=blocks, header_row_count=0, index_column_count=0)
