"""Process-wide settings for the `trendtui` executable. They are never applied to a program that imports trendtui."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from ..engine.storage import WRITE_LOCK

SWITCH_INTERVAL_SECONDS = 0.001  # how soon a worker releases the GIL; at the default 5 ms, key presses lag


def limit_thread_spinning() -> None:
    """Limit busy-waiting by BLAS and OpenMP threads, which compete with each other and with other processes."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def configure_interpreter() -> None:
    """Tune threading and garbage collection. Call this before NumPy is imported."""
    limit_thread_spinning()
    frozen_module_count = 0

    def freeze_after_imports(phase: str, info: dict[str, int]) -> None:
        """Exclude imported objects from collection. They are never freed, and scanning those of torch takes 0.1 s."""
        nonlocal frozen_module_count
        if phase == "stop" and len(sys.modules) > frozen_module_count:
            frozen_module_count = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(freeze_after_imports)
    gc.set_threshold(10_000)
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)


def exit_immediately(exit_code: int) -> NoReturn:
    """Exit without interpreter shutdown, because a worker may be in a long library call and torch unloads slowly."""
    WRITE_LOCK.acquire()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, RuntimeError):  # a closed pipe or terminal, or a signal during a write
            stream.flush()
    os._exit(exit_code)
