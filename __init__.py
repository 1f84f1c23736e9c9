"""Find the latent trends that stocks share, explain the groups, and act on them.

    study = trendtui.analyze(prices)

See docs/python.md for a guide. No numeric library is loaded until one of the public names is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .engine.errors import TrendtuiError

if TYPE_CHECKING:
    from .engine.api import Study, analyze, download, load

__all__ = ["Study", "TrendtuiError", "analyze", "download", "load"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "estimators":
        return import_module(".estimators", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".engine.api", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "estimators"]
