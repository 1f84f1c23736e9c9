"""Imports torch in a background thread.

The import takes about a second. In the app's one running task, it would delay every page that the user opens meanwhile.
"""

import sys
import threading
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import ModuleType

from ..progress import ProgressMonitor

_POLL_INTERVAL_SECONDS = 0.05


@cache
def start_torch_import() -> threading.Thread:
    """Start the background import on the first call, and return its thread."""
    thread = threading.Thread(target=_import_torch, name="import torch", daemon=True)
    thread.start()
    while "torch" not in sys.modules and thread.is_alive():
        thread.join(0.001)
    if module := sys.modules.get("torch"):
        vars(module).setdefault("__getattr__", partial(_get_attribute_after_import, thread, module))
    return thread


def wait_for_torch_import(monitor: ProgressMonitor) -> None:
    """Block until torch is imported. Unlike an import statement, this can be cancelled through `monitor`."""
    thread = start_torch_import()
    while thread.is_alive():
        monitor.report_progress("Loading the classifier", 0, 1)
        thread.join(_POLL_INTERVAL_SECONDS)


def _import_torch() -> None:
    with suppress(Exception):  # the caller's own import fails too, and reports the error
        import_module("torch")


def _get_attribute_after_import(import_thread: threading.Thread, module: ModuleType, name: str) -> object:
    """Return torch's attribute `name`, making other threads wait until the import has finished.

    This is torch's module `__getattr__` until torch defines its own. SciPy reads `torch.Tensor` whenever torch is
    in `sys.modules`, and would fail on a partially initialized module.
    """
    if threading.current_thread() is not import_thread:
        import_thread.join()
    if name not in vars(module):
        raise AttributeError(f"module 'torch' has no attribute {name!r}")
    return vars(module)[name]
