"""The file format of the app's decision log: JSON Lines, with the keys that a saved analysis has for a decision."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from ..analysis import Decision
from .manifest_schema import from_stored_keys, to_stored_keys


def encode_decision_lines(records: Iterable[Decision]) -> bytes:
    """Return a line for each record. Each starts with its line break, which ends any half-written line before it."""
    return b"".join(b"\n" + msgspec.json.encode(to_stored_keys(record)) for record in records)


def decode_decision_lines(content: bytes) -> list[Decision]:
    """Return the records of the valid lines of `content`."""
    records = []
    for line in content.splitlines():
        with suppress(TypeError, ValueError, msgspec.MsgspecError):
            fields = from_stored_keys(msgspec.json.decode(line, type=dict), Decision)
            records.append(msgspec.convert(fields, Decision))
    return records
