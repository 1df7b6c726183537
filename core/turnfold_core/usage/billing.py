"""What input costs under prompt caching, in units of one uncached input token."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from turnfold_core.conversation.message import Message
from turnfold_core.formats.request import Request
from turnfold_core.models.cache_terms import CacheTerms


@dataclass
class Meter:
    """Bills one conversation's requests, each against the one before it."""

    _messages: Sequence[int] = ()  # a hash of each
    _entries: list[int] = field(default_factory=list)  # lengths of the prefixes that were cached
    _at: float = 0

    def resume(self, request: Request, at: float) -> None:
        """After a restart, assumes that all before the last reply went out at `at`."""
        self._messages, self._at = _hashes(request.messages[: request.last_reply]), at
        self._entries = [len(self._messages)]

    def forked(self, at: float) -> "Meter":
        """For a conversation that branches off this one's request at time `at`."""
        return replace(self, _at=at)

    def bill(self, request: Request, terms: CacheTerms, now: float) -> float:
        at_markers = request.api.caches_only_at_markers
        if at_markers and not request.markers:
            return request.tokens
        messages = _hashes(request.messages)
        is_warm = self._messages and now - self._at < terms.seconds
        shared = _shared(self._messages, messages) if is_warm else 0
        if at_markers:
            self._entries = [length for length in self._entries if length <= shared]
            shared = max(self._entries, default=0)
            marked = [at for at, message in enumerate(request.messages, 1) if message.markers]
            self._entries = sorted({*self._entries, *marked, len(messages)})
        cached = request.fixed_tokens + request.size(range(shared)) if is_warm else 0
        self._messages, self._at = messages, now
        return terms.read * cached + terms.write * (request.tokens - cached)


def _hashes(messages: Sequence[Message]) -> Sequence[int]:
    return array("q", [hash(m.key) + m.tokens for m in messages])


def _shared(one: Sequence[int], other: Sequence[int]) -> int:
    if other[: len(one)] == one:
        return len(one)
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
