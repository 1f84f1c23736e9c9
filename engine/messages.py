"""Text for users in which option names are marked, so that each interface can format them.

The command line shows `--from`, for example, where the Python API shows `start`.
"""

import re
from collections.abc import Callable, Iterable
from string import Formatter
from typing import Any, NamedTuple, Self

_FLAG_PATTERN = re.compile(r"(?<![\w-])(--[a-z]+(?:-[a-z]+)*|-k\b)")
_FORMATTER = Formatter()


class OptionReference(NamedTuple):
    """A part of a `Message` that names an option by its command-line flag."""

    flag: str


class Message(str):
    """A string that records which of its parts are references to options.

    `Message("Cannot read {name}. Pass --encoding.", name=name)` equals the formatted text. The flags in `template`,
    which the programmer wrote, are option references. `values` may hold users' data and are never searched for
    flags, but a value that is itself a `Message` keeps its references. So do `+` and `Message.join`; an f-string
    does not.
    """

    parts: tuple[str | OptionReference, ...]

    def __new__(cls, template: str = "", /, **values: object) -> Self:
        parts: list[str | OptionReference] = []
        for literal, field_name, format_spec, conversion in _FORMATTER.parse(template):
            pieces = _FLAG_PATTERN.split(literal)  # flags are at the odd indices
            parts += [OptionReference(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
            if field_name is not None:
                value = _FORMATTER.convert_field(_FORMATTER.get_field(field_name, (), values)[0], conversion)
                parts += value.parts if isinstance(value, Message) else [format(value, format_spec or "")]
        return cls.from_parts(parts)

    @classmethod
    def from_parts(cls, parts: Iterable[str | OptionReference]) -> Self:
        parts = tuple(filter(None, parts))
        message = super().__new__(
            cls, "".join(part if isinstance(part, str) else part.flag for part in parts)
        )
        message.parts = parts
        return message

    def join(self, texts: Iterable[str]) -> "Message":
        parts: list[str | OptionReference] = []
        for index, text in enumerate(texts):
            parts += (*self.parts, *_get_parts(text)) if index else _get_parts(text)
        return Message.from_parts(parts)

    def __add__(self, other: str) -> "Message":
        return Message.from_parts((*self.parts, *_get_parts(other)))

    def __radd__(self, other: str) -> "Message":
        return Message.from_parts((*_get_parts(other), *self.parts))

    def __reduce__(self) -> tuple[Any, ...]:
        return Message.from_parts, (self.parts,)


def render_message(text: str, format_flag: Callable[[str], str]) -> str:
    """Return `text` with each option reference formatted by `format_flag`. A plain string is returned unchanged."""
    return "".join(part if isinstance(part, str) else format_flag(part.flag) for part in _get_parts(text))


def has_option_reference(text: str) -> bool:
    """Return whether `text` is a `Message` that refers to an option."""
    return any(isinstance(part, OptionReference) for part in _get_parts(text))


def _get_parts(text: str) -> tuple[str | OptionReference, ...]:
    return text.parts if isinstance(text, Message) else (text,)
