"""Formats the names and values of features for display."""

import math
import re
from dataclasses import dataclass

import numpy as np

from ..analysis import Analysis
from ..cache import memoize_on_owner
from ..explanation import get_source_column
from ..preprocessing import Features, PriceFeature

MISSING_VALUE_TEXT = "–"


@dataclass(frozen=True)
class DisplayUnit:
    prefix: str = ""
    suffix: str = ""
    multiplier: int = 1


_FRACTION_UNIT = DisplayUnit(suffix="%", multiplier=100)
_UNITS_BY_SUFFIX = {
    "pct": DisplayUnit(suffix="%"),
    "percent": DisplayUnit(suffix="%"),
    "%": DisplayUnit(suffix="%"),
    "bps": DisplayUnit(suffix=" bps"),
    "usd": DisplayUnit("$"),
    "eur": DisplayUnit("€"),
    "gbp": DisplayUnit("£"),
}
_UNIT_SUFFIX_PATTERN = re.compile(rf"(?<=\w)[_ (\[]+({'|'.join(_UNITS_BY_SUFFIX)})[)\]]?$", re.IGNORECASE)
_AMOUNT_PATTERN = "sales|revenue|assets|liabilities|equity|debt|capital|income|profit|value"
_FRACTION_NAME_PATTERN = re.compile(
    rf"(/|[_ ]to[_ ]).*({_AMOUNT_PATTERN})"
    r"|(?<![a-z])(margin|growth|yield|return|tax.rate|ro[aei]|roce|roic|[gn]pm)(?![a-z])"
    r"|tracking.error|drawdown|volatility(?!.ratio)",
    re.IGNORECASE,
)
_FRACTIONAL_PERFORMANCE_METRICS = ("return", "excess_return", "tracking_error", "max_drawdown")
_MIN_UNIT_RANGE_FRACTION = 0.85  # the fraction of values in [-1, 1] from which a column may hold fractions
_STANDARDIZATION_TOLERANCE = 0.02  # allows for rounding, and for dividing by n or by n - 1
_TERM_DISPLAY_NAMES = {
    "pe": "P/E",
    "rd": "R&D",
    "div yield": "dividend yield",
    "ebitda": "EBITDA",
    "ebit": "EBIT",
}
# Matches names such as "ROE - Return On Equity".
_ACRONYM_DEFINITION_PATTERN = re.compile(r"^([A-Z]{2,6}) - ([A-Za-z]+(?: [A-Za-z]+)+)$")
_ABBREVIATION_RULES = {
    r"\breturn on tangible equity": "tangible ROE",
    r"\breturn on equity": "ROE",
    r"\b(net|operating|gross|pre-?tax) profit margin": r"\1 margin",
    r"\blong.term\b": "LT",
    r"\boperating cash flow": "cash flow",
    r"\bfree cash flow(?=.)": "FCF",
    r"\btotal ": "",
    r" ?/ ?| per (?=share)": "/",
    r"(/.*) ratio$": r"\1",
}
_MAX_CODE_TOKEN_LENGTH = 4  # as in rect_act
_MIN_CODED_NAME_FRACTION = 0.25  # if this fraction of the column names are codes, none is treated as words


class _ColumnMetadata:
    """The value ranges and the naming style that are inferred from a table's columns."""

    def __init__(self, features: Features) -> None:
        columns = zip(features.names, features.kinds, features.raw.T, strict=True)
        numeric_columns = {name: column for name, kind, column in columns if kind == "number"}
        self.unit_range_columns = {
            name for name, column in numeric_columns.items() if _is_in_unit_range(column)
        }
        self.standardized_columns = {
            name for name, column in numeric_columns.items() if _is_standardized(column)
        }
        coded_name_count = sum(map(_is_coded_name, features.names))
        self.has_coded_names = coded_name_count >= _MIN_CODED_NAME_FRACTION * len(features.names)


def get_feature_display_name(analysis: Analysis, feature: str) -> str:
    """Return the glossary's name for `feature`, or a price feature's built-in name, or else the column name."""
    if feature in analysis.glossary:
        return analysis.glossary[feature]
    if (column := get_source_column(feature)) != feature:  # `feature` indicates whether `column` has a value
        return f"reported: {get_feature_display_name(analysis, column)}"
    price_feature = get_price_feature(analysis, feature)
    return price_feature.display_name if price_feature else feature


def format_feature_phrase(analysis: Analysis, feature: str) -> str:
    """Return the name of `feature` for use in a phrase, without its unit: `top_holding_pct` gives "top holding"."""
    name = get_feature_display_name(analysis, feature)
    if name != feature or _get_column_metadata(analysis).has_coded_names:
        return name
    match = _ACRONYM_DEFINITION_PATTERN.match(name)
    if match and match[1] == "".join(word[0] for word in match[2].upper().split()):
        return match[1]
    phrase = (
        name if _infer_unit(analysis, feature) == DisplayUnit() else _UNIT_SUFFIX_PATTERN.sub("", name)
    ).replace("_", " ")
    return re.sub(
        rf"\b({'|'.join(_TERM_DISPLAY_NAMES)})\b", lambda match: _TERM_DISPLAY_NAMES[match[0]], phrase
    )


def abbreviate_feature_phrase(analysis: Analysis, feature: str) -> str:
    """Return the feature's phrase, abbreviated for a cluster name: "Net Profit Margin" gives "net margin"."""
    phrase = format_feature_phrase(analysis, feature)
    if _get_column_metadata(analysis).has_coded_names and feature not in analysis.glossary:
        return phrase
    phrase = re.sub(r"\b[A-Z][a-z]+\b", lambda match: match[0].lower(), phrase)
    for pattern, replacement in _ABBREVIATION_RULES.items():
        phrase = re.sub(pattern, replacement, phrase)
    return phrase


def format_feature_value(
    analysis: Analysis, feature: str, value: float | str | None, *, exact: bool = False
) -> str:
    """Format `value` in the data's units, such as 7.4%, $850,000 or 1.61, rounded unless `exact`.

    A string is returned unchanged.
    """
    if isinstance(value, str):
        return value
    if value is None or not math.isfinite(value):
        return MISSING_VALUE_TEXT
    unit = _infer_unit(analysis, feature)
    magnitude = abs(value) * unit.multiplier
    digits = f"{magnitude:,.12g}" if exact else _format_magnitude(magnitude, is_percent=unit.suffix == "%")
    return f"{'-' if value < 0 else ''}{unit.prefix}{digits}{unit.suffix}"


def get_price_feature(analysis: Analysis, feature: str) -> PriceFeature | None:
    """Return the metadata of a feature computed from prices, or None. A table's column of the same name gives None."""
    return analysis.preprocessed.price_features.get(feature)


def _infer_unit(analysis: Analysis, feature: str) -> DisplayUnit:
    if price_feature := get_price_feature(analysis, feature):
        return _FRACTION_UNIT if price_feature.is_fraction else DisplayUnit()
    if feature in _get_column_metadata(analysis).standardized_columns:  # standardization removed the unit
        return DisplayUnit()
    name = get_feature_display_name(analysis, feature)
    is_in_unit_range = feature in _get_column_metadata(analysis).unit_range_columns
    if analysis.dataset.performance_options and feature in _FRACTIONAL_PERFORMANCE_METRICS:
        return _FRACTION_UNIT
    if suffix_match := _UNIT_SUFFIX_PATTERN.search(name) or _UNIT_SUFFIX_PATTERN.search(feature):
        unit = _UNITS_BY_SUFFIX[suffix_match[1].lower()]
        # A "percentage" of 0.4 may mean 0.4% or 40%, so it is shown without a unit.
        return DisplayUnit() if unit.suffix == "%" and is_in_unit_range else unit
    return _FRACTION_UNIT if is_in_unit_range and _FRACTION_NAME_PATTERN.search(name) else DisplayUnit()


def _get_column_metadata(analysis: Analysis) -> _ColumnMetadata:
    return _compute_column_metadata(analysis.preprocessed.features)


@memoize_on_owner
def _compute_column_metadata(features: Features) -> _ColumnMetadata:
    return _ColumnMetadata(features)


def _is_coded_name(column: str) -> bool:
    max_token_length = max(map(len, column.split("_")))
    return max_token_length <= _MAX_CODE_TOKEN_LENGTH and not _UNIT_SUFFIX_PATTERN.search(column)


def _is_in_unit_range(column: np.ndarray) -> bool:
    """Return whether most non-zero values are in [-1, 1]. Zeros say nothing about a sparse column's scale."""
    magnitudes = np.abs(column)
    return bool(
        np.sum((magnitudes > 0) & (magnitudes <= 1)) >= _MIN_UNIT_RANGE_FRACTION * np.sum(magnitudes > 0)
    )


def _is_standardized(column: np.ndarray) -> bool:
    """Return whether `column` has mean 0 and standard deviation 1, or median 0 and interquartile range 1."""
    values = column[np.isfinite(column)]
    if len(values) < 2:
        return False
    low, median, high = np.percentile(values, (25, 50, 75))
    scales = ((values.mean(), values.std()), (median, high - low))
    return any(np.allclose(scale, (0, 1), atol=_STANDARDIZATION_TOLERANCE) for scale in scales)


def _format_magnitude(magnitude: float, is_percent: bool) -> str:
    """Format `magnitude` with three significant digits, or two if it is a percentage or below 1.

    Integer digits are never dropped, but millions and above get a suffix.
    """
    if magnitude >= 1e15 or 0 < magnitude < 1e-4:
        return f"{magnitude:.1e}"
    for power, suffix in ((1e12, "tn"), (1e9, "bn"), (1e6, "m")):
        if magnitude >= power and not is_percent:
            return f"{_format_magnitude(magnitude / power, False)}{suffix}"
    if magnitude == round(magnitude):
        return f"{magnitude:,.0f}"
    significant_digits = 2 if is_percent or magnitude < 1 else 3
    rounded = float(f"{magnitude:.{significant_digits}g}")
    return f"{magnitude:,.{max(0, significant_digits - 1 - math.floor(math.log10(rounded)))}f}"
