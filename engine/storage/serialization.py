"""Serializes a dataclass as a ZIP of one JSON manifest and its NumPy arrays. Nothing is pickled."""

import datetime
import hashlib
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pandas as pd

from ..errors import InvalidOptionError, TrendtuiError
from .manifest_schema import to_stored_keys
from .migrations import FORMAT_VERSION, Manifest, migrate_manifest

MANIFEST_FILENAME, CHECKSUM_FILENAME = "manifest.json", "manifest.sha256"
FIRST_FORMAT_WITH_CHECKSUM = 2
MAX_UNCOMPRESSED_BYTES = 4 * 2**30  # so that a corrupt archive cannot exhaust the memory

StoredT = TypeVar("StoredT")


class CorruptArchiveError(TrendtuiError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged, or is not a saved analysis ({cause}).")


def serialize(field_values: dict[str, Any]) -> bytes:
    """Return a ZIP file with `field_values` as its manifest, the manifest's checksum, and one member per array."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # Unlike msgspec's encoder, the standard one preserves infinities.
        manifest = json.dumps(
            {"format": FORMAT_VERSION, **field_values}, default=partial(_encode_value, archive)
        ).encode()
        archive.writestr(MANIFEST_FILENAME, manifest, zipfile.ZIP_DEFLATED)
        archive.writestr(CHECKSUM_FILENAME, hashlib.sha256(manifest).hexdigest())
    return buffer.getvalue()


def deserialize(path: Path, target_type: type[StoredT], to_fields: Callable[[Manifest], Manifest]) -> StoredT:
    """Read the archive at `path` as a `target_type`, migrating it and validating the types of its fields.

    `to_fields` converts the migrated manifest to the fields of `target_type`, by attribute name.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.filelist) > MAX_UNCOMPRESSED_BYTES:
                raise TrendtuiError(
                    f"{path} unpacks to more than {MAX_UNCOMPRESSED_BYTES // 2**30} GiB, which is the limit."
                )
            manifest_bytes = archive.read(MANIFEST_FILENAME)
            manifest = json.loads(manifest_bytes)
            if manifest["format"] > FORMAT_VERSION:
                raise TrendtuiError(f"{path} was saved by a newer trendtui. Upgrade to open it.")
            has_checksum = manifest["format"] >= FIRST_FORMAT_WITH_CHECKSUM
            if (
                has_checksum
                and archive.read(CHECKSUM_FILENAME).decode() != hashlib.sha256(manifest_bytes).hexdigest()
            ):
                raise CorruptArchiveError(path, "its manifest was changed after it was saved")
            read_array = cache(partial(_read_array, archive))
            return msgspec.convert(
                to_fields(migrate_manifest(manifest)),
                target_type,
                dec_hook=partial(_decode_value, read_array),
            )
    except InvalidOptionError as error:  # an option stored in the file, and not one that the user passed
        raise CorruptArchiveError(path, error) from error
    except TrendtuiError:
        raise
    except OSError as error:
        raise TrendtuiError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        RuntimeError,  # a corrupt header may declare encryption or an unknown compression method
        AttributeError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise CorruptArchiveError(path, error) from error


def _compute_array_filename(array: np.ndarray) -> str:
    """Return a name derived from the array's content, which deduplicates arrays and detects modification."""
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(array.ravel().view(np.uint8).data)
    return f"arrays/{digest.hexdigest()[:20]}.npy"


def _encode_value(archive: zipfile.ZipFile, value: Any) -> object:
    """Encode a dataclass, date, NumPy scalar, array or DataFrame as JSON. Arrays are written to `archive`."""
    if is_dataclass(value):
        return to_stored_keys(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        name = _compute_array_filename(value)
        if name not in archive.NameToInfo:
            with archive.open(name, "w", force_zip64=True) as file:
                np.save(file, value, allow_pickle=False)
        return name
    cells = value.to_numpy()
    return {
        "dates" if isinstance(value.index, pd.DatetimeIndex) else "items": value.index.astype(str).tolist(),
        "columns": value.columns.tolist(),
        "values": cells.tolist() if cells.dtype == object else cells,
    }


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    # Read the member in full, so that its CRC is checked before NumPy parses it.
    content = io.BytesIO(archive.read(name))
    array = np.lib.format.read_array(content, allow_pickle=False)
    if _compute_array_filename(array) != name:
        raise ValueError(f"{name} was changed after it was saved")
    return array


def _decode_value(read_array: Any, target_type: type, value: Any) -> object:
    """Return the array or DataFrame that `_encode_value` encoded as `value`."""
    if target_type is not pd.DataFrame:
        return read_array(value)
    index = pd.to_datetime(value["dates"]) if "dates" in value else pd.Index(value["items"], dtype="str")
    values = read_array(value["values"]) if isinstance(value["values"], str) else value["values"]
    return pd.DataFrame(values, index, pd.Index(value["columns"], dtype="str"), copy=False)
