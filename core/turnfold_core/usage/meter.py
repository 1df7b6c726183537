"""Bills each request twice under prompt caching: as it was sent, and as the host wrote it.

Bills are in units of one uncached input token. The meter imitates the provider's cache for both
versions of a conversation. Once the provider reports a request's usage, that replaces the estimate
for what was sent. It also corrects the other bill's token counts, and tells if the cache was warm.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from turnfold_core.conversation.message import Message
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Sent
from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.protocol import Usage
from turnfold_core.runtime.sequences import common_length
from turnfold_core.view.apply import cleared_folds

# Providers cache in blocks of up to this size, so a smaller shortfall is no sign of a miss.
_CACHE_BLOCK = 2048
# What was left out is believed to be at most this much denser in tokens than what was sent.
_MOST_DENSITY = 1.5


class Charge(NamedTuple):
    before: float = 0  # without turnfold
    after: float = 0


@dataclass(frozen=True)
class _Prompt:
    """A request as the provider's cache sees it."""

    hashes: Sequence[int] = ()  # one for each message
    entries: Sequence[int] = ()  # the lengths of the prefixes that have been written
    tokens: int = 0
    readable: int = 0  # of those, what a warm cache holds
    dropped: int = 0  # how many messages of the request before it are not repeated

    @classmethod
    def before(cls, request: Request) -> "_Prompt":
        """A guess at an unseen request: all that precedes the last reply."""
        return cls(_hashes(request.messages[: request.last_reply]), [request.last_reply])

    def then(self, request: Request, terms: CacheTerms) -> "_Prompt":
        hashes = _hashes(request.messages)
        shared = common_length(self.hashes, hashes)
        found, entries = shared, []
        if terms.reads_only_markers:
            entries = [length for length in self.entries if length <= shared]
            found = max(entries, default=0)
            marked = [at for at, message in enumerate(request.messages, 1) if message.markers]
            entries = sorted({*entries, *marked, len(hashes)})
        readable = request.fixed_tokens + request.size(range(found)) if self.hashes else 0
        return _Prompt(hashes, entries, request.tokens, readable, len(self.hashes) - shared)


@dataclass(frozen=True)
class Reading:
    """One request on the meter, and so what the cache holds for the next."""

    model: str
    terms: CacheTerms
    token_ratio: float  # the provider's tokens for each of ours, as far as that is known
    at: float
    raw: _Prompt
    sent: _Prompt
    fixed_tokens: int
    is_warm: bool  # going by the clock
    is_edited: bool  # whether turnfold may have changed what the cache held
    is_clearing: bool  # whether the provider is asked to clear results, which may defeat its cache
    previous: "Reading | None" = None  # the one that it continues, if that was reported
    reported: int = 0  # the provider's count of this request
    left_out_scale: float = 0  # the provider's tokens for each of ours that was not sent

    @classmethod
    def of(cls, sent: Sent, previous: "Reading | None") -> "Reading":
        """`previous` is the last reading of its conversation, or of the one that it forks from."""
        received, lineage = sent.received, sent.received.lineage
        history, model = received.history, received.endpoint.name
        terms = CacheTerms.of(history, received.endpoint)
        last_at, raw_before, sent_before = lineage.previous_at, _Prompt(), _Prompt()
        if previous and previous.model == model:
            raw_before, sent_before = previous.raw, previous.sent
        elif not previous:  # perhaps a restart, or a conversation that changed its session id
            raw_before, sent_before = _Prompt.before(history), _Prompt.before(sent.request)
        raw, as_sent = raw_before.then(history, terms), sent_before.then(sent.request, terms)
        is_edited, reported = raw != as_sent, None
        if previous and not lineage.forked_from:
            last_at, is_edited = previous.at, as_sent.dropped > raw.dropped
            if previous.reported and previous.model == model:
                reported = replace(previous, previous=None)  # or all would stay in memory
        return cls(
            model,
            terms,
            received.endpoint.token_ratio,
            received.at,
            raw,
            as_sent,
            sent.request.fixed_tokens,
            is_warm=last_at is not None and received.at - last_at < terms.seconds,
            is_edited=is_edited,
            is_clearing=bool(cleared_folds(sent.view, sent.replayed)),
            previous=reported,
        )

    @property
    def rewritten(self) -> int:
        """Tokens that a warm cache lacks only because of turnfold's edits."""
        return max(0, self.sent.tokens - self.sent.readable - self.raw.tokens + self.raw.readable)

    def estimate(self) -> Charge:
        before, after = (self._cost(prompt, self.is_warm) for prompt in (self.raw, self.sent))
        return self._charge(self.token_ratio * before, self.token_ratio * after)

    def settle(self, usage: Usage, *, ran_tools: bool) -> tuple["Reading", Charge]:
        """Corrects the reading and its bills by the provider's report."""
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        reported = usage.all_input_tokens
        scale = reported / max(self.sent.tokens, 1)
        after = usage.input_tokens + self.terms.read * read + self.terms.write * written
        if ran_tools:  # the usage adds up several rounds, and says nothing of the request's size
            estimate, after = self.estimate(), self._charge(0, after).after
            return self, Charge(after + (estimate.before - estimate.after), after)
        is_warm, left_out_scale = self._was_warm(read, scale), self._left_out_scale(reported, scale)
        if is_warm and (self.is_edited or self.is_clearing):
            # Whatever the edit cost beyond the estimate, the host alone would not have paid.
            fresh = scale * (self.raw.tokens - self.raw.readable)
            if self._repeated and not self.is_edited:
                fresh = max(0, reported - self._repeated)
            cached = reported + left_out_scale * self._left_out - fresh
            before = self.terms.read * cached + self.terms.write * fresh
        else:
            saving = self._cost(self.raw, is_warm) - self._cost(self.sent, is_warm)
            before = after + left_out_scale * saving
        settled = replace(self, reported=reported, left_out_scale=left_out_scale)
        return settled, settled._charge(before, after)

    def _charge(self, before: float, after: float) -> Charge:
        """At the higher rate that some models have for a long request."""
        sent, raw = self.sent.tokens, self.raw.tokens
        if self.reported:
            sent = round(self.reported / self.token_ratio)
            raw = round((self.reported + self.left_out_scale * self._left_out) / self.token_ratio)
        return Charge(before * self.terms.scale(raw), after * self.terms.scale(sent))

    @property
    def _repeated(self) -> int:
        """The provider's count of the request before, if this one begins with all of that."""
        previous = self.previous
        return previous.reported if previous and previous.sent.tokens == self.sent.readable else 0

    @property
    def _left_out(self) -> int:
        return self.raw.tokens - self.sent.tokens

    def _left_out_scale(self, reported: int, scale: float) -> float:
        """An edit shows what its tokens were worth, by how far the provider's count falls."""
        previous = self.previous
        if not previous or self._left_out <= 0:
            return scale
        if not self.is_edited or self.raw.dropped > 1:
            return previous.left_out_scale
        unfolded = previous.reported + previous.left_out_scale * previous._left_out
        unfolded += scale * (self.raw.tokens - previous.raw.tokens)
        return min(max(0, unfolded - reported) / self._left_out, _MOST_DENSITY * scale)

    def _cost(self, prompt: _Prompt, is_warm: bool) -> float:
        read = prompt.readable if is_warm else 0
        return self.terms.read * read + self.terms.write * (prompt.tokens - read)

    def _was_warm(self, read: int, scale: float) -> bool:
        """Whether the host's own request would have found its cache.

        A miss makes folding look good, so one that turnfold may have caused does not count. A hit
        on the system prompt and tools says nothing, since other conversations keep those warm.
        """
        if not self.sent.readable:
            return False
        expected = self._repeated or scale * self.sent.readable
        fixed = expected * self.fixed_tokens / self.sent.readable
        margin = max((expected - fixed) / 2, _CACHE_BLOCK)
        if read > fixed + margin:
            return True
        surely_cached = fixed / 2 - _CACHE_BLOCK if self.is_edited else expected - margin
        return self.is_warm and (self.is_clearing or read >= surely_cached)


def _hashes(messages: Sequence[Message]) -> Sequence[int]:
    """Keys leave reasoning out, so the size stands in for it."""
    return array("q", [hash(message.key) ^ message.tokens for message in messages])
