"""What a provider holds of one conversation, and so what a request would read and write."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from turnfold_core.cache.terms import CacheTerms
from turnfold_core.conversation.message import Message
from turnfold_core.formats.request import Request
from turnfold_core.runtime.sequences import common_length

_LOOK_BACK = 20  # blocks


class CacheUse(NamedTuple):
    """How a request's tokens divide."""

    read: int
    written: int


@dataclass(frozen=True)
class CacheContents:
    """The last request that the provider cached. With no arguments, a cache that is cold."""

    hashes: Sequence[int] = ()  # one for each message
    entries: Sequence[int] = ()  # the lengths of its prefixes that have been written

    @classmethod
    def before(cls, request: Request) -> "CacheContents":
        """A guess at what the call before left: all that precedes the last reply, as marked."""
        earlier = request.messages[: request.last_reply]
        return cls(_hashes(earlier), _written(earlier))

    def serve(self, request: Request, terms: CacheTerms) -> "Served":
        """What `request` would read and write while the cache is warm, and what it would leave."""
        hashes = _hashes(request.messages)
        found = shared = common_length(self.hashes, hashes)
        kept = [length for length in self.entries if length <= shared]
        if terms.reads_only_markers:
            found = next((length for length in reversed(kept) if _is_found(length, request)), 0)
        read = request.fixed_tokens + request.size(range(found)) if self.hashes else 0
        left = CacheContents(hashes, sorted({*kept, *_written(request.messages)}))
        return Served(CacheUse(read, request.tokens - read), len(self.hashes) - shared, left)

    def use(self, request: Request, terms: CacheTerms) -> CacheUse:
        """What `request` would read and write, while the cache is warm."""
        return self.serve(request, terms).use

    def after(self, request: Request) -> "CacheContents":
        """What the cache holds once it has served `request`, which is the same on any terms."""
        return self.serve(request, CacheTerms(1, 1, 0)).contents


class Served(NamedTuple):
    """How one request met the cache."""

    use: CacheUse
    dropped: int  # how many messages of the request before it are not repeated
    contents: CacheContents

    @property
    def tokens(self) -> int:
        return sum(self.use)


def _is_found(length: int, request: Request) -> bool:
    """Whether the provider finds an entry. Anthropic looks only so far back from each marker."""
    if not request.api.caches_only_at_markers or not length or request.messages[length - 1].markers:
        return True
    positions = 0
    for message in request.messages[length:]:
        positions += len({type(part) for part in message.parts})  # parallel calls count as one
        if positions >= _LOOK_BACK or message.markers:
            break
    return positions < _LOOK_BACK


def _written(messages: Sequence[Message]) -> list[int]:
    return [*(at for at, message in enumerate(messages, 1) if message.markers), len(messages)]


def _hashes(messages: Sequence[Message]) -> Sequence[int]:
    """Keys leave reasoning out, so the size stands in for it."""
    return array("q", [hash(message.key) ^ message.tokens for message in messages])
