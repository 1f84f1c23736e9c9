"""Processes a large matrix in blocks of rows."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ..parallel import map_in_threads
from ..progress import ProgressMonitor

BLOCK_CELLS = 100_000  # temporary arrays of this size fit in the CPU cache
MIN_PARALLEL_BLOCKS = 8  # with fewer blocks, the thread startup cost dominates

ResultT = TypeVar("ResultT")


def iter_row_blocks(matrix: np.ndarray, monitor: ProgressMonitor) -> Iterator[slice]:
    """Yield row slices of `matrix`, small enough to bound both temporary memory and cancellation latency."""
    block_size = max(1, BLOCK_CELLS // max(matrix.shape[1], 1))
    for start in range(0, len(matrix), block_size):
        monitor.check_cancelled()
        yield slice(start, start + block_size)


def map_row_blocks(
    function: Callable[[slice], ResultT], matrix: np.ndarray, monitor: ProgressMonitor
) -> list[ResultT]:
    """Return `function(rows)` for each slice of `iter_row_blocks`, using threads if `matrix` is large."""

    def process_block(rows: slice) -> ResultT:
        monitor.check_cancelled()
        return function(rows)

    blocks = list(iter_row_blocks(matrix, monitor))
    return list(
        map_in_threads(process_block, blocks)
        if len(blocks) >= MIN_PARALLEL_BLOCKS
        else map(process_block, blocks)
    )
