"""Whether a change to the view pays. Costs are in uncached input tokens.

A change makes the provider write its cache again from that point, and then saves a little on every
call. So it is a bet that the conversation goes on, and it is made only if all of these hold:

1. It is due. Folding sooner would rewrite the recent steps more often than is worth it.
2. It will probably be earned back before the conversation ends.
3. If the conversation ended at once, it would have cost little more than without turnfold.
"""

from bisect import bisect_left
from collections.abc import Sequence
from math import exp, log
from statistics import NormalDist
from typing import NamedTuple

from turnfold_core.folding.planner_inputs import Inputs
from turnfold_core.formats.request import Request
from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.view.view import Balance

CONFIDENCE = 2 / 3
SMALLEST_GAIN = 0.05  # of the request
# The most that may be at stake, as a share of the input bill so far. Many conversations are one
# short task, so it is smaller until they reach the median length or have had several turns.
EARLY_STAKE, LATE_STAKE = 0.05, 0.15
_SEVERAL_TURNS = 5
_WITH_REREADS = 1.5  # a fold also makes the agent read a file again now and then

# Of 789 public sessions, half had 31 calls or more, and 16% had 100 or more. That is a log-normal
# distribution with its median at 31, and 100 one standard deviation above.
MEDIAN_CALLS = 31
_LOG_CALLS = NormalDist(log(MEDIAN_CALLS), log(100 / MEDIAN_CALLS))


class Change(NamedTuple):
    """In tokens."""

    size: int  # of the request before the change
    gain: int  # by which it shrinks
    rewritten: int  # of what is left, the part that would have been read from the cache

    @classmethod
    def between(cls, before: Request, after: Request, terms: CacheTerms) -> "Change":
        """Takes the request as it would be sent under each view."""
        pairs = enumerate(zip(before.messages, after.messages, strict=False))
        shared = next((at for at, (a, b) in pairs if (a.key, a.tokens) != (b.key, b.tokens)), 0)
        if terms.reads_only_markers:
            marked = [at for at, m in enumerate(before.messages[:shared], 1) if m.markers]
            shared = max(marked, default=0)
        # The last reply and what follows it are not cached yet, so they cost the same either way.
        new = before.size(range(before.last_reply, len(before.messages)))
        rewritten = after.size(range(shared, len(after.messages))) - new
        return cls(before.tokens, before.tokens - after.tokens, max(0, rewritten))

    def cost(self, inputs: Inputs) -> float:
        """On the request that makes the change. Below zero, it is a saving."""
        terms = inputs.terms
        if inputs.is_cold:
            return -self.saving(terms) * terms.write / terms.read
        scale = terms.scale(self.size - self.gain)
        return scale * (terms.write - terms.read) * self.rewritten - self.saving(terms)

    def saving(self, terms: CacheTerms) -> float:
        """On each request. It includes escaping the surcharge for long requests."""
        after = self.size - self.gain
        return terms.read * (terms.scale(self.size) * self.size - terms.scale(after) * after)


def is_due(foldable: Sequence[int], kept: int, terms: CacheTerms) -> bool:
    """Takes the sizes of the foldable steps, oldest first, and of the cached steps behind them.

    Each call pays to read the foldable steps again, and about one more step joins them. A fold is
    due once that has cost as much as rewriting the kept steps, or is about to.
    """
    paid = sum(size * (len(foldable) - at) for at, size in enumerate(foldable))
    ahead = sum(size * (at + 1) for at, size in enumerate(foldable))
    return terms.read * max(paid, ahead) >= (terms.write - terms.read) * kept * _WITH_REREADS


def objection(change: Change, request: Request, balance: Balance, inputs: Inputs) -> str | None:
    """Why not to make a change; None if it pays."""
    if change.gain < max(inputs.settings.min_span_tokens, SMALLEST_GAIN * change.size):
        return "there is too little to gain yet"
    if (cost := change.cost(inputs)) <= 0:
        return None
    if cost > change.saving(inputs.terms) * _horizon(request, inputs):
        return "folding now would probably cost more in cache writes than it saves"
    saved = saved_so_far(balance, request, change.size, inputs.terms)
    is_young = len(request.replies) < MEDIAN_CALLS and len(request.turns) < _SEVERAL_TURNS
    share = EARLY_STAKE if is_young else LATE_STAKE
    if cost > saved + share * _unfolded_bill(request, inputs.terms):
        return "folding now would cost too much if the conversation ended soon"
    return None


def _horizon(request: Request, inputs: Inputs) -> float:
    """The calls within which a change must be earned back."""
    calls = likely_calls_left(len(request.replies) + 1)
    if not inputs.is_mid_turn:
        return calls
    # When the turn ends, a fold in place does better and undoes this one. A turn is expected to
    # go on for about as long again as it has lasted.
    earlier = bisect_left(request.replies, request.turns[-1].start)
    return min(calls, len(request.replies) - earlier)


def likely_calls_left(calls: int) -> float:
    """The further calls that a conversation of this length makes, with `CONFIDENCE`."""
    going_on = 1 - _LOG_CALLS.cdf(log(calls))
    return exp(_LOG_CALLS.inv_cdf(1 - max(CONFIDENCE * going_on, 1e-12))) - calls


def saved_so_far(balance: Balance, request: Request, size: int, terms: CacheTerms) -> float:
    """Before this call, by the view that makes `request` as small as `size`."""
    calls = len(request.replies) - balance.calls if balance.calls else 0
    return balance.saved + max(calls, 0) * terms.read * (request.tokens - size)


def _unfolded_bill(request: Request, terms: CacheTerms) -> float:
    """The least that the conversation would have cost so far without turnfold."""
    read = sum(request.fixed_tokens + request.size(range(at)) for at in request.replies)
    return terms.write * request.tokens + terms.read * read
