"""Saved analyses, their formats and migrations, and atomic file writes."""

from .atomic_write import (
    WRITE_LOCK,
    OutputExistsError,
    check_archive_name,
    check_output_path,
    list_files,
    write_atomically,
)
from .recent import decode_recent_entries, encode_recent_entries
