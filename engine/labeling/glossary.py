"""Reads the `--glossary` file, which maps each column name to a display name or to the formula of a ratio."""

import re
from dataclasses import replace

import pandas as pd

from ..analysis import Analysis
from ..config import DataInput, ReadOptions
from ..diagnostics import format_truncated_list
from ..errors import TrendtuiError
from ..io import read_auxiliary_table, read_records
from ..messages import Message
from ..progress import NULL_MONITOR

# Header patterns for the display-name column, in order of preference. The empty pattern matches any column.
_DISPLAY_NAME_HEADER_PATTERNS = ("label|title|call|name", "meaning|descri|defin", "")
# The abbreviations that Compustat and its users give to the line items of financial statements.
_LINE_ITEM_NAMES = {
    "act": "current assets",
    "ap": "payables",
    "at": "total assets",
    "capx": "capital spending",
    "cogs": "cost of sales",
    "dep": "depreciation",
    "ebit": "EBIT",
    "ebitda": "EBITDA",
    "ebt": "pre-tax income",
    "eq": "equity",
    "ic": "invested capital",
    "inv": "inventory",
    "lct": "current liabilities",
    "lt": "total liabilities",
    "ltd": "long-term debt",
    "mcap": "market value",
    "ni": "net income",
    "ocf": "operating cash flow",
    "oi": "operating income",
    "prev": "previous",
    "rec": "receivables",
    "sale": "sales",
    "std": "short-term debt",
    "xint": "interest",
}
_STANDARD_RATIO_NAMES = {
    "gross profit / sales": "gross margin",
    "operating income / sales": "operating margin",
    "pre-tax income / sales": "pre-tax margin",
    "net income / sales": "net margin",
    "net income / equity": "return on equity",
    "net income / total assets": "return on assets",
    "net income / market value": "earnings yield",
    "income tax / pre-tax income": "tax rate",
    "research and development / sales": "R&D / sales",
    "(sales - previous) / previous": "sales growth",
    "sales / total assets": "asset turnover",
    "cost of sales / inventory": "inventory turnover",
    "current assets / current liabilities": "current ratio",
    "(current assets - inventory) / current liabilities": "quick ratio",
    "EBIT / interest": "interest cover",
}
_FORMULA_TOKEN_PATTERN = re.compile(
    r"""(?:\w+[(\[])?['"](?P<quoted>.*?)['"][)\]]?|(?P<sign>[-+*])|(?P<plain>[^-+*]+)"""
)


def attach_glossary(analysis: Analysis) -> Analysis:
    """Return `analysis` with the glossary named in its config, or with an empty one if none is named."""
    source, options = analysis.config.display.glossary, analysis.config.source.read_options
    columns = [*analysis.dataset.numeric_data.columns, *analysis.dataset.text_data.columns]
    columns += analysis.preprocessed.price_features
    return replace(analysis, glossary=read_glossary(source, columns, options) if source else {})


def read_glossary(
    source: DataInput, columns: list[str], options: ReadOptions | None = None
) -> dict[str, str]:
    """Return the display name of each of `columns` that `source` lists. Other rows are ignored."""
    layout = read_auxiliary_table(source, columns, options or ReadOptions(), NULL_MONITOR)
    rows = read_records(layout).text
    column_lookup = {column.casefold(): column for column in columns} | {column: column for column in columns}
    matches = rows.map(lambda cell: column_lookup.get(cell) or column_lookup.get(cell.casefold()))
    if not matches.notna().any(axis=None):
        listed_names = format_truncated_list(rows.iloc[:, 0].tolist(), 4) if rows.size else "none"
        raise TrendtuiError(
            Message(
                "--glossary {source} names no column of the data. It lists {listed_names}; the data has "
                "{columns}. Give one row per feature, with its column name and its display name.",
                source=source,
                listed_names=listed_names,
                columns=format_truncated_list(columns, 4),
            )
        )
    key_header = matches.notna().sum().idxmax()
    if len(rows.columns) == 1:
        raise TrendtuiError(
            Message(
                "--glossary {source} has only column names. Add a column of display names.", source=source
            )
        )
    pairs = zip(matches[key_header], _extract_display_names(rows.drop(columns=key_header)), strict=True)
    return _deduplicate_display_names(
        {
            column: " ".join(display_name.split())
            for column, display_name in pairs
            if pd.notna(column) and display_name
        }
    )


def _extract_display_names(rows: pd.DataFrame) -> list[str]:
    rows = rows.rename(columns=str.casefold)
    has_formulas = {"numerator", "denominator"} <= set(rows)
    if has_formulas and not any(
        re.search("|".join(_DISPLAY_NAME_HEADER_PATTERNS[:-1]), header) for header in rows
    ):
        return list(map(format_ratio_name, rows["numerator"], rows["denominator"]))
    column_index = next(
        column_index
        for pattern in _DISPLAY_NAME_HEADER_PATTERNS
        for column_index, header in enumerate(rows.columns)
        if re.search(pattern, header)
    )
    return rows.iloc[:, column_index].tolist()


def _deduplicate_display_names(glossary: dict[str, str]) -> dict[str, str]:
    """Append the column name to each display name that several columns share."""
    is_duplicate = pd.Series(glossary, dtype="str").duplicated(keep=False)
    return {
        column: f"{display_name} ({column})" if is_duplicate[column] else display_name
        for column, display_name in glossary.items()
    }


def format_ratio_name(numerator: str, denominator: str) -> str:
    """Return a ratio's display name, such as "receivables / current assets" for "rec" and "act".

    A well-known ratio gets its standard name: "ni" and "sale" give "net margin".
    """
    formula = " / ".join(
        _format_expression(expression) for expression in (numerator, denominator) if expression
    )
    return _STANDARD_RATIO_NAMES.get(formula, formula)


def _format_expression(expression: str) -> str:
    if _is_natural_language(expression):
        return expression
    tokens = []
    for match in _FORMULA_TOKEN_PATTERN.finditer(expression):
        text = match["quoted"].lower() if match["quoted"] else match[0].strip()
        tokens.append(_LINE_ITEM_NAMES.get(text, text))
    if tokens[0] == "-":  # a leading minus only makes an outflow positive
        tokens = tokens[1:]
    return f"({' '.join(tokens)})" if len(tokens) > 1 else "".join(tokens)


def _is_natural_language(expression: str) -> bool:
    """Return whether `expression` is prose, in which a hyphen is not a minus sign."""
    return " " in expression and not re.search(r"""['"+*]| - """, expression)
