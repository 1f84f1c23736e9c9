"""Declares a configuration field as an option of the commands, the app and the Python API."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ..errors import InvalidOptionError
from .option_types import OptionType
from .scopes import DATASET_SCOPE, Scope


@dataclass(frozen=True)
class OptionSpec:
    """The metadata of one option."""

    flag: str
    help_text: str
    option_type: OptionType
    section: str  # its heading in --help and in the settings form
    required_data_kind: Literal["prices", "table"] | None = None  # None if the option applies to both kinds
    none_literal: str = ""  # the text that stands for None, where None is not the default
    scope: Scope = DATASET_SCOPE
    required_option: str | None = None  # the name of the option without which it has no effect
    # The portfolio objectives (--goal) that it applies to; empty if it applies to all.
    goals: tuple[str, ...] = ()


def declare_option(default: Any, *args: Any, **kwargs: Any) -> Any:
    """Return a dataclass field with this default. The other arguments are passed to `OptionSpec`."""
    return field(default=default, metadata={"option": OptionSpec(*args, **kwargs)})


@dataclass(frozen=True)
class ValidatedConfig:
    """Base class that parses and validates every option on construction, so that later stages need not."""

    def __post_init__(self) -> None:
        for config_field in fields(self):
            value, spec = getattr(self, config_field.name), config_field.metadata.get("option")
            is_default = value is config_field.default or (
                isinstance(value, tuple) and value == config_field.default
            )
            if spec is None or is_default:
                continue
            if spec.none_literal and (value is None or str(value).strip().lower() == spec.none_literal):
                object.__setattr__(self, config_field.name, None)
                continue
            try:
                object.__setattr__(self, config_field.name, spec.option_type.parse(value))
            except ValueError as error:
                raise InvalidOptionError(config_field.name, value, str(error)) from None
