"""Recognizes the descriptive columns of stocks, such as the year of listing, that cannot be why prices move together.

Such a column may still correlate with a cluster, so pages list it after the other features.
"""

import re

from ..preprocessing import PreprocessedData
from .profiles import get_source_column

# Matches the header of a column that holds a company's age or its place of listing.
_INCIDENTAL_NAME_PATTERN = re.compile(
    r"(?<![a-z])(found(ed|ing)|incorporated|established|ipo|(date|year).?(first.?)?(added|listed)|listing|cik"
    r"|exchange(?!.?(rate|traded)))(year|date|name|code)?(?![a-z])",
    re.IGNORECASE,
)


def is_incidental_feature(preprocessed: PreprocessedData, feature: str) -> bool:
    """Return whether `feature` is a stock's age or listing. It is False for a table, where any column may matter."""
    return preprocessed.panel is not None and bool(
        _INCIDENTAL_NAME_PATTERN.search(get_source_column(feature))
    )
