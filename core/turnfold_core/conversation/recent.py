"""Decides how many conversations a process keeps in memory."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_ALWAYS = 6  # however large they are
_AT_MOST = 64
_BYTES = 64 << 20  # in all, when there are more than the first few
_IDLE_SECONDS = 1800  # likewise; longer than any reply takes


class _LastUse(NamedTuple):
    size: int
    at: float


class Recent(Generic[K, V]):
    """A value for each of the conversations that were used last."""

    def __init__(self) -> None:
        self._entries: OrderedDict[K, tuple[V, _LastUse]] = OrderedDict()
        self._bytes = 0

    def use(self, key: K, value: V, size: int) -> list[V]:
        """Gives back the values that had to make room."""
        dropped, now = [], time.monotonic()
        if earlier := self._entries.pop(key, None):
            self._bytes -= earlier[1].size
        self._entries[key] = (value, _LastUse(size, now))
        self._bytes += size
        while self._is_overfull(now):
            _, (oldest, use) = self._entries.popitem(last=False)
            self._bytes -= use.size
            dropped.append(oldest)
        return dropped

    def newest_first(self) -> Iterator[V]:
        return (value for value, _ in reversed(self._entries.values()))

    def _is_overfull(self, now: float) -> bool:
        _, oldest = next(iter(self._entries.values()))
        is_pressed = self._bytes > _BYTES or now - oldest.at > _IDLE_SECONDS
        return len(self._entries) > (_ALWAYS if is_pressed else _AT_MOST)
