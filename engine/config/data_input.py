"""The types of a data input: the name of a file or sample, or a DataFrame passed from Python."""

from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeAlias


@dataclass(frozen=True, eq=False)
class InMemoryInput:
    """A DataFrame that is used in place of a file. Messages refer to it as `name`."""

    name: str
    frame: Any  # a pandas DataFrame

    def __str__(self) -> str:
        return self.name


DataInput: TypeAlias = str | InMemoryInput


def expand_path(name: str) -> Path:
    """Return `name` as a path with `~` expanded. Unlike `Path.expanduser`, this accepts an unknown user."""
    return Path(expanduser(name))  # noqa: PTH111
