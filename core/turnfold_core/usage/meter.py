"""Works out two usages for each request: the one that it had, and the one without turnfold.

The meter imitates the provider's cache for both versions of a conversation. Once the provider
reports a request's usage, that replaces the estimate for what was sent. It also corrects the other
version's token counts, and tells whether the cache was warm.

The version without turnfold lacks what the agent fetched again after a fold, and makes no request
for a round that did nothing else.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from turnfold_core.cache.contents import CacheContents, Served
from turnfold_core.cache.terms import CacheTerms
from turnfold_core.handoff.requests import Sent
from turnfold_core.protocol import Usage
from turnfold_core.usage.rereads import Rereads, set_apart
from turnfold_core.view.apply import clears

# Providers cache in blocks of up to this size, so a smaller shortfall is no sign of a miss.
_CACHE_BLOCK = 2048
# What was left out is believed to be at most this much denser in tokens than what was sent.
_MOST_DENSITY = 1.5
_SMALLEST_SAMPLE = 1000  # tokens; below that, the provider's own additions dominate
_TOLERANCE = 0.1  # of a request, by which a cache read may miss its prediction


class Usages(NamedTuple):
    sent: Usage
    alone: Usage  # without turnfold
    alone_if_kept: Usage | None = None  # the same with the cache that keep-alives have kept


class _Density(NamedTuple):
    """How the provider counts a conversation's messages."""

    scale: float = 1  # its tokens for each of ours
    sample_tokens: int = 0  # how many of ours that rests on


@dataclass(frozen=True)
class Reading:
    """One request on the meter, and so what the cache holds for the next."""

    model: str
    terms: CacheTerms
    token_ratio: float  # the provider's tokens for each of ours, as far as that is known
    at: float  # when the host last used the cache
    alone: Served
    sent: Served
    fixed_tokens: int
    rereads: Rereads
    is_warm: bool  # going by the clock
    was_kept_alive: bool  # it is warm only because of turnfold's keep-alives
    is_edited: bool  # whether turnfold may have changed what the cache held
    is_clearing: bool  # whether the provider is asked to clear results, which may defeat its cache
    previous: "Reading | None" = None  # the one that it continues, if that was reported
    kept_alive_at: float = 0  # turnfold's last keep-alive since
    reported: int = 0  # the provider's count of this request
    output_tokens: int = 0  # and of its reply
    reread_size: float = 0  # and of the re-reads in its history
    density: _Density = _Density()  # noqa: RUF009 (immutable)
    left_out_scale: float = 0  # the provider's tokens for each of ours that was not sent

    @classmethod
    def of(cls, sent: Sent, previous: "Reading | None") -> "Reading":
        """`previous` is the last reading of its conversation, or of the one that it forks from."""
        received, terms = sent.received, sent.received.terms
        if previous and not previous._is_last_before(sent):
            previous = None
        history, rereads = set_apart(sent)
        held = (
            (previous.alone.contents, previous.sent.contents)
            if previous
            else (CacheContents.before(history), CacheContents.before(sent.request))
        )
        alone, as_sent = held[0].serve(history, terms), held[1].serve(sent.request, terms)
        continues = previous if not received.lineage.forked_from else None
        kept_from = continues.at if continues and continues.kept_alive_at else received.at
        # Without its own, or every reading would stay in memory.
        reported = replace(continues, previous=None) if continues and continues.reported else None
        return cls(
            received.endpoint.name,
            terms,
            received.endpoint.token_ratio,
            received.at,
            alone,
            as_sent,
            sent.request.fixed_tokens,
            rereads,
            is_warm=received.is_warm,
            was_kept_alive=received.is_warm and not terms.is_warm(kept_from, received.at),
            is_edited=as_sent.dropped > alone.dropped if continues else alone != as_sent,
            is_clearing=clears(sent.view, sent.replayed),
            previous=reported,
        )

    @property
    def rewritten(self) -> int:
        """Tokens that a warm cache lacks only because of turnfold's edits."""
        return max(0, self.sent.use.written - self.alone.use.written - self.rereads.newest)

    @property
    def wasted_output(self) -> int:
        """The provider's count of a reply that did nothing but fetch folded text again."""
        if not self.rereads.is_whole_round:
            return 0
        estimate = round(self.token_ratio * self.rereads.reply_tokens)
        return self.previous.output_tokens if self.previous else estimate

    def estimate(self) -> Usages:
        """For a request whose usage is not known."""

        def usage(served: Served, is_warm: bool) -> Usage:
            read = served.use.read if is_warm and self.terms.read < 1 else 0
            fresh = round(self.token_ratio * (served.tokens - read))
            field = "cache_write_tokens" if self.terms.write > 1 else "input_tokens"
            return Usage(cache_read_tokens=round(self.token_ratio * read), **{field: fresh})

        warm = usage(self.alone, self.is_warm)
        return self._usages(usage(self.sent, self.is_warm), warm, usage(self.alone, False))

    def settle(self, usage: Usage, *, ran_tools: bool) -> tuple["Reading", Usages]:
        """Corrects the reading and its usages by the provider's report."""
        if ran_tools:  # the usage adds up several rounds, and says nothing of the request's size
            more = self.token_ratio * (self.alone.tokens - self.sent.tokens)
            return self, self._beside(usage, more, self.token_ratio, self.is_warm)
        reported = usage.all_input_tokens
        density = self._density(reported)
        scale = density.scale
        settled = replace(
            self,
            reported=reported,
            density=density,
            output_tokens=usage.output_tokens,
            reread_size=self._reread_size(reported, scale),
            left_out_scale=self._left_out_scale(reported, scale),
        )
        more = settled.left_out_scale * self._left_out - settled.reread_size
        is_warm = settled._was_warm(usage.cache_read_tokens)
        if not is_warm or not (self.is_edited or self.is_clearing):
            return settled, self._beside(usage, more, settled.left_out_scale, is_warm)
        # Whatever the edit cost beyond the estimate, the host alone would not have paid.
        fresh, total = scale * self.alone.use.written, reported + more
        if self._repeated and not self.is_edited:
            fresh = reported - self._repeated - scale * self.rereads.newest
        return settled, self._usages(usage, _like(usage, total, fresh), _like(usage, total, total))

    def is_as_predicted(self, usage: Usage) -> bool:
        """Whether the provider read from its cache about what it was expected to."""
        margin = max(_TOLERANCE * self.reported, _CACHE_BLOCK)
        expected = self._expected_read if self.is_warm and self.terms.read < 1 else 0
        history = self.density.scale * (self.sent.tokens - self.fixed_tokens)
        # Other conversations may keep the system prompt and the tools warm.
        most = max(expected, self.reported - history)
        return expected - margin <= usage.cache_read_tokens <= most + margin

    def _is_last_before(self, sent: Sent) -> bool:
        """False once the model has changed, or another process has carried the conversation on."""
        received = sent.received
        is_current = (received.lineage.cached_at or 0) <= max(self.at, self.kept_alive_at)
        return self.model == received.endpoint.name and is_current

    def _beside(self, usage: Usage, more: float, scale: float, is_warm: bool) -> Usages:
        """Derives the usage without turnfold, which has `more` tokens, from the reported one."""
        more_fresh = scale * (self.alone.use.written - self.sent.use.written) if is_warm else more
        total, fresh = usage.all_input_tokens + more, usage.input_tokens + usage.cache_write_tokens
        alone = _like(usage, total, fresh + more_fresh)
        return self._usages(usage, alone, _like(usage, total, total) if is_warm else alone)

    def _usages(self, sent: Usage, alone: Usage, alone_if_cold: Usage) -> Usages:
        if self.rereads.is_whole_round:
            return Usages(sent, Usage())
        return Usages(sent, alone_if_cold, alone) if self.was_kept_alive else Usages(sent, alone)

    @property
    def _repeated(self) -> int:
        """The provider's count of the request before, if this one begins with all of that."""
        previous = self.previous
        return previous.reported if previous and previous.sent.tokens == self.sent.use.read else 0

    @property
    def _expected_read(self) -> float:
        """What a warm cache would hold of a reported request, by the provider's count."""
        return self._repeated or max(0, self.reported - self.density.scale * self.sent.use.written)

    def _density(self, reported: int) -> _Density:
        """Learnt from how requests grow, since a system prompt may be counted differently."""
        scale, sample = self.previous.density if self.previous else _Density()
        step = self.sent.use.written
        if 0 < self._repeated < reported and step >= _SMALLEST_SAMPLE:
            counted = scale * sample + reported - self._repeated
            return _Density(counted / (sample + step), sample + step)
        return _Density(scale if sample else reported / max(self.sent.tokens, 1), sample)

    @property
    def _history_tokens(self) -> int:
        return self.alone.tokens + self.rereads.tokens

    @property
    def _left_out(self) -> int:
        return self._history_tokens - self.sent.tokens

    def _reread_size(self, reported: int, scale: float) -> float:
        """A round of nothing else shows what they were worth, by how far the count rises."""
        if not (previous := self.previous) or not self.rereads.tokens:
            return scale * self.rereads.tokens
        if self.rereads.is_whole_round and self._repeated:
            return previous.reread_size + reported - self._repeated
        return previous.reread_size + scale * (self.rereads.tokens - previous.rereads.tokens)

    def _left_out_scale(self, reported: int, scale: float) -> float:
        """An edit shows what its tokens were worth, by how far the provider's count falls."""
        previous = self.previous
        if not previous or self._left_out <= 0:
            return scale
        if not self.is_edited or self.alone.dropped > 1:
            return previous.left_out_scale
        unfolded = previous.reported + previous.left_out_scale * previous._left_out
        unfolded += scale * (self._history_tokens - previous._history_tokens)
        return min(max(0, unfolded - reported) / self._left_out, _MOST_DENSITY * scale)

    def _was_warm(self, read: int) -> bool:
        """Whether the host's own request would have found its cache.

        A miss makes folding look good, so one that turnfold may have caused does not count. A hit
        on the system prompt and tools says nothing, since other conversations keep those warm.
        """
        if not self.sent.use.read:
            return self.is_warm and self.is_edited
        expected = self._expected_read
        fixed = expected * self.fixed_tokens / self.sent.use.read
        margin = max((expected - fixed) / 2, _CACHE_BLOCK)
        if read > fixed + margin:
            return True
        surely_cached = fixed / 2 - _CACHE_BLOCK if self.is_edited else expected - margin
        return self.is_warm and (self.is_clearing or read >= surely_cached)


def _like(reported: Usage, total: float, fresh: float) -> Usage:
    """A usage of another size, whose `fresh` tokens are billed as the reported ones were."""
    total = max(0, round(total))
    fresh = min(max(0, round(fresh)), total)
    if not (written := reported.cache_write_tokens):
        return Usage(input_tokens=fresh, cache_read_tokens=total - fresh)
    uncached, for_an_hour = min(reported.input_tokens, fresh), reported.hour_cache_write_tokens
    return Usage(
        input_tokens=uncached,
        cache_read_tokens=total - fresh,
        cache_write_tokens=fresh - uncached,
        hour_cache_write_tokens=for_an_hour and round(for_an_hour * (fresh - uncached) / written),
    )
