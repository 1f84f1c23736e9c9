"""The declarations of form fields. `screens.form` displays them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...engine.config import FEATURE_TRANSFORMS, PRICE_TRANSFORMS, AnalysisConfig, Option
from ...engine.errors import TrendtuiError

if TYPE_CHECKING:
    from ...engine.analysis import Analysis

FormValues = Mapping[str, str]  # the text of each field, by field name


@dataclass(frozen=True, eq=False)
class FormField:
    name: str
    value: str = ""
    hint: str = ""
    default: str = ""  # the placeholder, which describes the effect of an empty value
    choices: Sequence[str] = ()
    is_path: bool = False
    section: str = ""
    required_message: str = ""  # the error for an empty value; the field is optional without one


class FieldError(TrendtuiError):
    """An error in one field of a form. The form moves the focus to that field."""

    def __init__(self, field_name: str, message: str) -> None:
        super().__init__(message)
        self.field_name = field_name


def drop_empty_values(values: FormValues) -> dict[str, str]:
    """Return the values that are not blank, without surrounding whitespace."""
    return {name: text.strip() for name, text in values.items() if text.strip()}


def build_option_field(
    option: Option, config: AnalysisConfig, analysis: "Analysis | None" = None
) -> FormField:
    """Return the field for `option`. Its placeholder is the option's default, as resolved for `analysis`."""
    effective_config = replace(config, settings=analysis.preprocessed.settings) if analysis else config
    text = option.to_text(config)
    value = option.get_value(option.set_value(config, None) if text else effective_config)
    default = "" if value in (None, ()) else option.format_value(value)
    choices = [choice for choice in _get_option_choices(option, analysis) if choice != default]
    # Model selection may extend the default range of k, so that range is not shown.
    if option.name == "k" or (not default and option.section == "Reading" and option.name != "info"):
        default = "automatic"
    elif not default and choices:
        default = "none" if option.name == "against" else "default"
    is_path = "FILE" in option.option_type.metavar
    return FormField(option.name, text, option.help_text, default, ["", *choices] if choices else [], is_path)


def _get_option_choices(option: Option, analysis: "Analysis | None") -> tuple[str, ...]:
    if option.name == "transform" and analysis:
        return tuple(PRICE_TRANSFORMS if analysis.preprocessed.panel else FEATURE_TRANSFORMS)
    return option.option_type.choices
