"""Memoization whose entries belong to the data that they are derived from, and are released with it."""

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

Params = ParamSpec("Params")
ValueT = TypeVar("ValueT")
OwnerT = TypeVar("OwnerT", bound="CacheOwner")


if TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property(functools.cached_property):  # noqa: TID251
        """A `functools.cached_property` without the lock that, before Python 3.12, all instances of a class share.

        The app pauses a task at any progress check. If it held that lock, the task that runs instead would deadlock.
        """

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class Cache:
    """Derived values by key.

    It takes no lock, because a task may pause while it computes. If two threads compute one key, both get the
    value that was stored first.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, Any] = {}

    def get_or_compute(self, key: Hashable, compute: Callable[[], ValueT]) -> ValueT:
        """Return the value for `key`, calling `compute` if there is none."""
        if key not in self._entries:
            self._entries.setdefault(key, compute())
        return self._entries[key]

    def get_latest(self, key: Hashable, version: object, compute: Callable[[], ValueT]) -> ValueT:
        """Return the value for `key` if it was computed for an equal `version`; otherwise compute and replace it.

        Unlike `get_or_compute`, this keeps one value per key, so earlier versions are released.
        """
        entry = self._entries.get(key)
        if entry is None or entry[0] != version:
            entry = self._entries[key] = version, compute()
        return entry[1]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as an empty cache, so that a worker process does not send derived values back."""
        return Cache, ()


class CacheOwner:
    """Base class of the immutable parts of an analysis. `dataclasses.replace` returns a copy with an empty cache."""

    @property
    def cache(self) -> Cache:
        return vars(self).get("_cache") or vars(self).setdefault("_cache", Cache())


def memoize_on_owner(
    function: Callable[Concatenate[OwnerT, Params], ValueT],
) -> Callable[Concatenate[OwnerT, Params], ValueT]:
    """Memoize `function` in the cache of its first argument. The other arguments must be hashable."""

    @functools.wraps(function)
    def get_cached_value(owner: OwnerT, /, *args: Params.args, **kwargs: Params.kwargs) -> ValueT:
        key = (function, args, tuple(kwargs.items()))
        return owner.cache.get_or_compute(key, lambda: function(owner, *args, **kwargs))

    return get_cached_value
