"""The core of trendtui: parsing, preprocessing, clustering, explanation, portfolios and reporting. It has no UI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import TrendtuiError

if TYPE_CHECKING:
    from .decomposition.sweep import factorize
    from .explanation.sfit import sfit

__all__ = ["TrendtuiError", "factorize", "sfit"]

# Imported on first use, so that the app draws its first screen without waiting for NumPy.
_LAZY_IMPORT_MODULES = {"factorize": "decomposition.sweep", "sfit": "explanation.sfit"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_IMPORT_MODULES[name]}"), name)
