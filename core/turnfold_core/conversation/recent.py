"""Decides how many conversations a process keeps in memory."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_ALWAYS = 6  # however large they are
_AT_MOST = 64
_BYTES = 64 << 20  # in all, when there are more than the first few


class Recent(Generic[K, V]):
    """A value for each of the conversations that were used last."""

    def __init__(self) -> None:
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._bytes = 0

    def use(self, key: K, value: V, size: int) -> list[V]:
        """Gives back the values that had to make room."""
        entries, dropped = self._entries, []
        if earlier := entries.pop(key, None):
            self._bytes -= earlier[1]
        entries[key] = (value, size)
        self._bytes += size
        while len(entries) > (_ALWAYS if self._bytes > _BYTES else _AT_MOST):
            _, (oldest, freed) = entries.popitem(last=False)
            self._bytes -= freed
            dropped.append(oldest)
        return dropped

    def newest_first(self) -> Iterator[V]:
        return (value for value, _ in reversed(self._entries.values()))
