"""Reads, sets and merges options by name, for the command line, the settings form and the Python API."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from operator import attrgetter
from typing import Any

from ..errors import InvalidOptionError
from ..messages import Message
from .analysis_config import AnalysisConfig
from .option_spec import OptionSpec
from .source import DataSource

DEFAULT_CONFIG = AnalysisConfig(DataSource(()))
# The read options that apply to an auxiliary file (holdings, labels or glossary) as well as to the data.
COMMON_READ_OPTIONS = ("sheet", "decimal", "date-order", "encoding")
# In `assign` and `compare`, these options apply to the saved analysis and not to the new data.
SAVED_CLUSTERING_OPTIONS = frozenset({"use", "names", "glossary"})
_KEYWORD_OVERRIDES = {"from": "start", "to": "end"}  # `from` cannot be a keyword in Python


@dataclass(frozen=True)
class Option(OptionSpec):
    """An option with the location of its value in an `AnalysisConfig`."""

    attribute_path: str = ""  # dotted, such as "settings.seed"

    @property
    def name(self) -> str:
        """The flag without its leading dashes, such as "date-order". It is the key in `OPTIONS`."""
        return self.flag.lstrip("-")

    @property
    def keyword(self) -> str:
        """The name of the keyword argument in the Python API, such as "date_order"."""
        return _KEYWORD_OVERRIDES.get(self.name, self.name.replace("-", "_"))

    def get_value(self, config: AnalysisConfig) -> Any:
        return attrgetter(self.attribute_path)(config)

    def format_value(self, value: Any) -> str:
        return self.none_literal if value is None else self.option_type.format(value)

    def to_text(self, config: AnalysisConfig) -> str:
        """Return the option's value as it would be typed, or "" if it has its default value."""
        value = self.get_value(config)
        return "" if value == self.get_value(DEFAULT_CONFIG) else self.format_value(value)

    def is_set(self, config: AnalysisConfig) -> bool:
        """Return whether the user passed this option, or its value in `config` differs from the default."""
        return self.name in config.explicit_options or self.get_value(config) != self.get_value(
            DEFAULT_CONFIG
        )

    def replace_value(self, config: AnalysisConfig, value: object) -> AnalysisConfig:
        """Return `config` with this option's value replaced, without recording it as explicit."""
        if value is self.get_value(config):
            return config
        return _replace_nested_field(config, self.attribute_path, value)

    def set_value(self, config: AnalysisConfig, value: object) -> AnalysisConfig:
        """Return `config` with this option set to `value`, which is text or a Python value.

        None and blank text select the default.
        """
        if value is None or (isinstance(value, str) and not value.strip()):
            value = self.get_value(DEFAULT_CONFIG)
        try:
            return replace(
                self.replace_value(config, value),
                explicit_options=config.explicit_options | {self.name},
            )
        except InvalidOptionError as error:
            raise InvalidOptionError(self.flag, value, error.remedy) from None


def _replace_nested_field(config: Any, attribute_path: str, value: object) -> Any:
    name, _, remaining_path = attribute_path.partition(".")
    return replace(
        config,
        **{
            name: _replace_nested_field(getattr(config, name), remaining_path, value)
            if remaining_path
            else value
        },
    )


def _iter_options(config: Any, prefix: str = "") -> Iterator[Option]:
    for config_field in fields(config):
        if spec := config_field.metadata.get("option"):
            yield Option(**vars(spec), attribute_path=prefix + config_field.name)
        elif is_dataclass(nested_config := getattr(config, config_field.name)):
            yield from _iter_options(nested_config, f"{prefix}{config_field.name}.")


_SECTION_ORDER = (
    "Clustering",
    "Groups",
    "Explaining",
    "Review",
    "Comparing",
    "Timeline",
    "Portfolio",
    "Backtest",
    "Report",
    "Reading",
)
OPTIONS_BY_SECTION = {
    name: tuple(option for option in _iter_options(DEFAULT_CONFIG) if option.section == name)
    for name in _SECTION_ORDER
}
OPTIONS = {option.name: option for section in OPTIONS_BY_SECTION.values() for option in section}
# The read options that describe an auxiliary file, mapped to the option that names that file.
AUXILIARY_FILE_BY_OPTION = {
    option.name: option.required_option for option in OPTIONS_BY_SECTION["Reading"] if option.required_option
}
# The options of `--goal picks`, which selects a few stocks from each cluster.
STOCK_SELECTION_OPTIONS = frozenset(name for name, option in OPTIONS.items() if option.goals == ("picks",))
# The options that specify trade orders.
ORDER_OPTIONS = frozenset(
    name for name, option in OPTIONS.items() if option.attribute_path.startswith("portfolio.orders.")
)
NON_BACKTEST_OPTIONS = ORDER_OPTIONS | {"by-account"}


def get_option_names(*sections: str) -> frozenset[str]:
    """Return the names of the options in `sections`, which are keys of `OPTIONS_BY_SECTION`."""
    return frozenset(option.name for section in sections for option in OPTIONS_BY_SECTION[section])


def apply_options(config: AnalysisConfig, values: Mapping[str, object]) -> AnalysisConfig:
    """Return `config` with the options in `values` set, by name. A stock selection option implies `--goal picks`."""
    for name, value in values.items():
        config = OPTIONS[name].set_value(config, value)
    if "goal" not in values and any(values.get(name) for name in STOCK_SELECTION_OPTIONS):
        return OPTIONS["goal"].set_value(config, "picks")
    return config


def find_unused_options(config: AnalysisConfig) -> dict[str, Message]:
    """Return the options that have no effect under the goal and files of `config`, each with the reason."""
    goal, reasons = config.portfolio.objective.goal, {}
    for name, option in OPTIONS.items():
        if option.required_option and not OPTIONS[option.required_option].get_value(config):
            subject = "a file" if name in AUXILIARY_FILE_BY_OPTION else "your own portfolio"
            flag = Message(OPTIONS[option.required_option].flag)
            reasons[name] = Message("applies to {subject}: give it with {flag}", subject=subject, flag=flag)
        elif option.goals and goal not in option.goals:
            template = (
                "does not apply to --goal {goal}"
                if len(option.goals) > 1
                else "applies to --goal {goals[0]}, and the goal is {goal}"
            )
            reasons[name] = Message(template, goals=option.goals, goal=goal)
    return reasons


def format_options(config: AnalysisConfig) -> dict[str, str]:
    """Return the text of every option that differs from its default, by name."""
    texts = {name: text for name, option in OPTIONS.items() if (text := option.to_text(config))}
    if config.portfolio.objective.goal != "picks":  # parsing these options again would change the goal
        return {name: text for name, text in texts.items() if name not in STOCK_SELECTION_OPTIONS}
    return texts
