"""How many keep-alives a pause is worth. Amounts are in units of one uncached input token."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

from turnfold_core.cache.terms import CacheTerms
from turnfold_core.protocol import Usage

REMEMBERED_PAUSES = 100  # of each kind, so that a change of habit shows within weeks

# A keep-alive goes out this much ahead of the expiry, since a large request takes time to arrive.
_LEAD_SHARE, _LONGEST_LEAD_SECONDS = 0.1, 120
_SMALLEST_CACHE = 10_000  # tokens; missing less than this costs a cent or two
# A pause's keep-alives cost at most this share of the miss, and number at most so many.
_CAP_SHARE, _MOST_KEEP_ALIVES = 0.5, 12
# Folding is free once the cache has expired, so a miss would rewrite only about this much.
_SHARE_AT_STAKE = 0.75
_LOSS_SHARE = 0.08  # of a session's input bill: the most that keep-alives may lose there
# How long pauses of over five minutes last in public Claude Code sessions, in even steps of
# likelihood. A third of those after a finished turn never end; a tool's nearly always do.
_USUAL_SECONDS = tuple(60 * minutes for minutes in (6, 7, 9, 13, 18, 25, 45, 120))
_USUAL_AFTER_TURN = (*_USUAL_SECONDS, *[inf] * 4)
_USUAL_AFTER_CALL = (*_USUAL_SECONDS, inf)


class Stakes(NamedTuple):
    """What a request has left in the cache, as its reply ends."""

    terms: CacheTerms
    cached: int
    uncached: int  # what follows the last cache entry, and is paid in full each time
    awaits_tool: bool

    @classmethod
    def of(cls, terms: CacheTerms, usage: Usage, *, awaits_tool: bool) -> Self:
        cached = usage.cache_read_tokens + usage.cache_write_tokens
        return cls(terms, cached, usage.input_tokens, awaits_tool)

    @property
    def interval(self) -> float:
        """The seconds from the start of one request to the keep-alive after it."""
        return self.terms.seconds - min(_LEAD_SHARE * self.terms.seconds, _LONGEST_LEAD_SECONDS)

    @property
    def keep_alive(self) -> Usage:
        """What each should be billed."""
        return Usage(input_tokens=self.uncached, cache_read_tokens=self.cached)


@dataclass
class Allowance:
    """What keep-alives may yet lose in one session. It grows with the bill, and with their wins."""

    amount: float = 0

    def add_request(self, terms: CacheTerms, usage: Usage, *, was_kept_warm: bool) -> None:
        """`was_kept_warm` is whether it would have missed but for keep-alives."""
        self.amount += _LOSS_SHARE * _cost(terms, usage)
        if was_kept_warm:
            self.amount += _SHARE_AT_STAKE * _miss(terms, usage.cache_read_tokens)

    def add_keep_alive(self, terms: CacheTerms, usage: Usage) -> None:
        self.amount -= _cost(terms, usage)


def keep_alives_for(stakes: Stakes, allowance: Allowance, past: Sequence[float]) -> int:
    """The number that would have gained most over earlier pauses, within the caps; often none.

    `past` is how many seconds the user's pauses of this kind have lasted, or infinity for one that
    never ended. The usual pauses count beside them, and decide until there are enough.
    """
    if stakes.cached < _SMALLEST_CACHE:
        return 0
    terms, interval = stakes.terms, stakes.interval
    price, miss = _cost(terms, stakes.keep_alive), _miss(terms, stakes.cached)
    most = min(_MOST_KEEP_ALIVES, int(min(_CAP_SHARE * miss, allowance.amount) / price))
    usual = _USUAL_AFTER_CALL if stakes.awaits_tool else _USUAL_AFTER_TURN
    pauses = [*usual, *past]

    def gain(count: int) -> float:
        saved = sum(terms.seconds <= pause < count * interval + terms.seconds for pause in pauses)
        sent = sum(min(pause, count * interval + interval / 2) // interval for pause in pauses)
        return saved * _SHARE_AT_STAKE * miss - sent * price

    return max(range(max(0, most) + 1), key=gain)


def _cost(terms: CacheTerms, usage: Usage) -> float:
    return terms.cost(usage.cache_read_tokens, usage.cache_write_tokens) + usage.input_tokens


def _miss(terms: CacheTerms, tokens: int) -> float:
    """What writing so many tokens again costs beyond reading them."""
    return terms.cost(0, tokens) - terms.cost(tokens, 0)
