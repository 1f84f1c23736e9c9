"""The controls of the constraint bar: one for the portfolio's objective, and one for each constraint."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ....engine.config import DEFAULT_CONFIG, OBJECTIVES, OPTIONS, SELECTION_RULES, WEIGHTINGS, AnalysisConfig
from ....engine.config.portfolio_config import (
    DEFAULT_MAX_CLUSTER_WEIGHT,
    DEFAULT_MAX_WEIGHT,
    LOT_METHODS,
    format_percentage,
)


class ResolvedCaps(Protocol):
    """A result that reports the weight caps that it used. An unset cap is relaxed if its default is infeasible."""

    @property
    def max_weight(self) -> float: ...
    @property
    def max_group(self) -> float: ...


@dataclass(frozen=True)
class ConstraintControl:
    """The label and the stepping of one option. A `caps` argument is None if no result has resolved the caps."""

    option_name: str
    template: str  # the label, with {} for the value
    steps: Sequence[Any] = ()  # ascending numbers, or strings to cycle through; if empty, the value is typed
    formatter: Callable[[Any], str] = str
    unset_label: str = ""  # the label if the option has no value
    default_value: float = math.inf  # the effective limit if the option has no value
    get_resolved_cap: Callable[[ResolvedCaps], float] | None = None
    is_default_hidden: bool = False  # whether the bar omits the default value unless the control is selected

    def get_configured_value(self, config: AnalysisConfig) -> Any:
        return OPTIONS[self.option_name].get_value(config)

    def get_effective_value(self, config: AnalysisConfig, caps: ResolvedCaps | None) -> Any:
        """Return the configured value or, for an unset cap, the value that the result used."""
        value = self.get_configured_value(config)
        if value is None and caps and self.get_resolved_cap:
            return self.get_resolved_cap(caps)
        return value

    def format_label(self, config: AnalysisConfig, caps: ResolvedCaps | None) -> str:
        value = self.get_effective_value(config, caps)
        return self.unset_label if value in (None, ()) else self.template.format(self.formatter(value))

    def is_active(self, config: AnalysisConfig) -> bool:
        if self.is_default_hidden:
            return not self.is_default(config)
        return self.default_value < math.inf or self.get_configured_value(config) not in (None, ())

    def is_default(self, config: AnalysisConfig) -> bool:
        return self.get_configured_value(config) == self.get_configured_value(DEFAULT_CONFIG)

    def compute_next_value(self, config: AnalysisConfig, caps: ResolvedCaps | None, step: int) -> Any:
        """Return the adjacent value in `steps` in the direction of `step` (1 or -1), or None to unset the option."""
        value = self.get_effective_value(config, caps)
        if isinstance(value, str):
            return self.steps[(self.steps.index(value) + step) % len(self.steps)]
        start = self.default_value if value is None else value
        if step < 0:
            next_value = max((candidate for candidate in self.steps if candidate < start), default=value)
        else:
            overflow_value = None if self.unset_label and self.default_value == math.inf else value
            next_value = min(
                (candidate for candidate in self.steps if candidate > start), default=overflow_value
            )
        # Stepping back to the default unsets the cap, because only an unset cap can be relaxed.
        return None if next_value == self.default_value and self.get_configured_value(config) else next_value


def _to_fractions(*percents: float) -> tuple[float, ...]:
    return tuple(percent / 100 for percent in percents)


def _format_names(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} names"


_TURNOVER_STEPS = _to_fractions(0, 5, 10, 15, 20, 25, 30, 40, 50, 75, 100)
_MAX_WEIGHT_STEPS = _to_fractions(1, 2, 3, 4, 5, 6, 8, 10, 15, 25, 50, 100)
_MAX_CLUSTER_WEIGHT_STEPS = _to_fractions(10, 15, 20, 25, 30, 35, 40, 50, 75, 100)
_format_amount = "{:,.0f}".format
OBJECTIVE_CONTROL = ConstraintControl("goal", "goal {}", tuple(OBJECTIVES))
CONSTRAINT_CONTROLS = (
    OBJECTIVE_CONTROL,
    ConstraintControl("turnover", "turnover {}", _TURNOVER_STEPS, format_percentage),
    ConstraintControl(
        "target-risk",
        "target risk {}",
        _to_fractions(*range(6, 21), 25, 30),
        format_percentage,
        "no target risk",
    ),
    ConstraintControl("max-gains", "gains up to {}", formatter=_format_amount, unset_label="no cap on gains"),
    ConstraintControl(
        "tax-exempt", "tax-exempt {}", formatter=_format_names, unset_label="no tax-exempt account"
    ),
    ConstraintControl("lot-method", "lot method {}", tuple(LOT_METHODS), is_default_hidden=True),
    ConstraintControl(
        "max-weight",
        "stock cap {}",
        _MAX_WEIGHT_STEPS,
        format_percentage,
        "stock cap auto",
        DEFAULT_MAX_WEIGHT,
        lambda caps: caps.max_weight,
    ),
    ConstraintControl(
        "max-group",
        "group cap {}",
        _MAX_CLUSTER_WEIGHT_STEPS,
        format_percentage,
        "group cap auto",
        DEFAULT_MAX_CLUSTER_WEIGHT,
        lambda caps: caps.max_group,
    ),
    ConstraintControl(
        "stocks", "stocks {}", (5, 10, 15, 20, 25, 30, 40, 50, 75, 100), unset_label="any number of stocks"
    ),
    ConstraintControl("pick", "pick {}", tuple(SELECTION_RULES)),
    ConstraintControl("per-group", "per group {}", (1, 2, 3, 4, 5, 7, 10)),
    ConstraintControl("weighting", "weighting {}", tuple(WEIGHTINGS)),
    ConstraintControl("cost", "cost {} bp", (0, 5, 10, 15, 20, 30, 50, 100), "{:g}".format),
    ConstraintControl("keep", "keep {}", formatter=_format_names, unset_label="no names to keep"),
    ConstraintControl("never", "never buy {}", formatter=_format_names, unset_label="no names to avoid"),
    ConstraintControl("only", "buy only {}", formatter=_format_names, unset_label="buy from all names"),
    ConstraintControl("funds", "{} funds", ("keep", "sell")),
    ConstraintControl("deposit", "deposit {}", formatter=_format_amount, unset_label="no deposit"),
)
