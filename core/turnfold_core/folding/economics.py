"""Which folds pay. Costs are in uncached input tokens.

A fold makes the provider write its cache again from that point, and may make the agent read
something again. In return it saves a little on every call. So it is a bet that the conversation
goes on, and it is made only if all of these hold:

1. It gains enough to be worth a change.
2. It will probably be earned back before the conversation ends, re-reads included.
3. If the conversation ended after one round of reading again, it would have cost little more than
   without turnfold.

Once the cache has expired, everything has to be written anyway, and only the re-reads are a cost.
"""

from bisect import bisect_right
from collections.abc import Sequence
from math import exp, log
from statistics import NormalDist
from typing import NamedTuple

from turnfold_core.cache.contents import CacheContents
from turnfold_core.cache.terms import CacheTerms
from turnfold_core.folding.offers import Offer
from turnfold_core.folding.planner_inputs import Inputs
from turnfold_core.formats.request import Request
from turnfold_core.handoff.reasons import NET_LOSS
from turnfold_core.view.apply import apply, sent_before
from turnfold_core.view.view import Balance, View

TOO_LITTLE = "there is too little to gain yet"
NO_PAYBACK = "folding now would probably cost more in cache writes and re-reads than it saves"
NO_PAYBACK_ON_METER = "a subscription's meter counts a cache read as nearly free, so folding waits"
TOO_RISKY = "folding now would cost too much if the conversation ended soon"

CONFIDENCE = 2 / 3
CONFIDENCE_ON_METER = 3 / 4  # a subscription has less to win by a fold, and as much to lose
SMALLEST_GAIN = 0.03  # of the request
# The most that may be at stake, as a share of the input bill so far. Many conversations are one
# short task, so it is smaller until they reach the median length.
EARLY_STAKE, LATE_STAKE = 0.05, 0.15

# The share of calls that miss the cache, in public sessions. Each pays for every token afresh.
_MISSES_OF_SHORT_CACHE, _MISSES_OF_LONG_CACHE = 0.035, 0.01
_SHORT_CACHE_SECONDS = 600
_RESULTS_PER_ROUND = 3  # an agent that reads again fetches a few things at once
_CALL_OUTPUT = 300  # writing such a call, at the price of output

# Of 789 public sessions, half had 31 calls or more, and 16% had 100 or more. That is a log-normal
# distribution with its median at 31, and 100 one standard deviation above.
MEDIAN_CALLS = 31
_LOG_CALLS = NormalDist(log(MEDIAN_CALLS), log(100 / MEDIAN_CALLS))


class Bet(NamedTuple):
    offer: Offer
    risk: float  # that the agent reads again what it takes away


class Choice(NamedTuple):
    bets: Sequence[Bet]
    reason: str | None = None  # why there are none


class Wager:
    """Prices changes to one request, by the strictest of the user's meters."""

    def __init__(self, request: Request, view: View, inputs: Inputs) -> None:
        self._request, self._view, self._inputs = request, view, inputs
        self._terms, self._sent = inputs.meters[-1], apply(view, request)
        confidence = CONFIDENCE_ON_METER if len(inputs.meters) > 1 else CONFIDENCE
        self._calls = likely_calls_left(len(request.replies) + 1, confidence)

    def choose(self, bets: Sequence[Bet]) -> Choice:
        """Takes every bet that is worth making from some point on, at the point that gains most."""
        if sum(bet.offer.gain for bet in bets) < self._smallest_gain:
            return Choice([], TOO_LITTLE)
        good = sorted((bet for bet in bets if self._worth(bet) > 0), key=_first_edit)
        if not self._inputs.is_warm:
            return Choice(good, None if good else self._no_payback)
        if self._inputs.has_net_loss:
            return Choice([], NET_LOSS)
        terms, stake = self._terms, self._stake()
        best, first, reason = 0.0, len(good), self._no_payback
        worth, gain = 0.0, 0
        for at, cached in reversed(list(enumerate(self._cached_behind(good)))):
            worth, gain = worth + self._worth(good[at]), gain + good[at].offer.gain
            cost = (terms.write - terms.read) * max(0, cached - gain)
            net = worth + self._surcharge_escaped(gain) - cost
            if net <= best or gain < self._smallest_gain:
                continue
            one_round = terms.read * (self._sent.tokens - gain) + _CALL_OUTPUT
            if cost - terms.read * gain + one_round <= stake:
                best, first = net, at
            else:
                reason = TOO_RISKY
        return Choice(good[first:], None if good[first:] else reason)

    def objection(self, after: Request, bets: Sequence[Bet]) -> str | None:
        """Checks the choice against the request that it gives, by each meter. None if it pays."""
        before = self._sent
        if before.tokens - after.tokens < self._smallest_gain:
            return TOO_LITTLE
        for terms in self._inputs.meters:
            cost = extra_cost(before, after, terms, is_warm=self._inputs.is_warm)
            cost += sum(self._reread_cost(bet, terms) for bet in bets)
            kept = (
                terms.scale(before.tokens) * before.tokens
                - terms.scale(after.tokens) * after.tokens
            )
            if cost > _carrying_price(terms) * kept * self._calls:
                return self._no_payback
        return None

    @property
    def _smallest_gain(self) -> float:
        return max(self._inputs.settings.min_span_tokens, SMALLEST_GAIN * self._sent.tokens)

    @property
    def _no_payback(self) -> str:
        return NO_PAYBACK_ON_METER if len(self._inputs.meters) > 1 else NO_PAYBACK

    def _worth(self, bet: Bet) -> float:
        """What a bet is expected to save, if what follows it has to be written anyway."""
        terms, gain = self._terms, bet.offer.gain
        at_once = terms.read if self._inputs.is_warm else terms.write
        later = _carrying_price(terms) * self._calls * (1 - bet.risk)
        return (at_once + later) * gain - self._reread_cost(bet, terms)

    def _reread_cost(self, bet: Bet, terms: CacheTerms) -> float:
        """What is expected: writing the text again, and a share of the round that fetches it."""
        fetching = _CALL_OUTPUT + terms.read * self._sent.tokens / _RESULTS_PER_ROUND
        return bet.risk * (terms.write * bet.offer.gain + fetching)

    def _cached_behind(self, bets: Sequence[Bet]) -> list[int]:
        """For each bet, the cached tokens that are lost by an edit there."""
        sent = self._sent
        starts = sent_before(self._view, self._request, map(_first_edit, bets))
        if self._terms.reads_only_markers:
            entries = [0, *CacheContents.before(sent).entries]
            starts = [entries[bisect_right(entries, start) - 1] for start in starts]
        return [sent.size(range(start, sent.last_reply)) for start in starts]

    def _surcharge_escaped(self, gain: int) -> float:
        terms, size = self._terms, self._sent.tokens
        drop = terms.scale(size) - terms.scale(size - gain)
        return drop * (size - gain) * terms.read * self._calls

    def _stake(self) -> float:
        """The most that this request may cost beyond what it would without the change."""
        request, terms = self._request, self._terms
        is_young = len(request.replies) < MEDIAN_CALLS
        read = sum(request.fixed_tokens + request.size(range(at)) for at in request.replies)
        least_bill = terms.write * request.tokens + terms.read * read
        saved = saved_so_far(self._view.balance, request, self._sent.tokens, terms)
        return max(0, saved + (EARLY_STAKE if is_young else LATE_STAKE) * least_bill)


def extra_cost(before: Request, after: Request, terms: CacheTerms, *, is_warm: bool) -> float:
    """What sending `after` costs beyond `before`, this once. Below zero, it is a saving."""
    held = CacheContents.before(before) if is_warm else CacheContents()
    return terms.cost(*held.use(after, terms)) - terms.cost(*held.use(before, terms))


def likely_calls_left(calls: int, confidence: float = CONFIDENCE) -> float:
    """The further calls that a conversation of this length makes, with that confidence."""
    going_on = 1 - _LOG_CALLS.cdf(log(calls))
    return exp(_LOG_CALLS.inv_cdf(1 - max(confidence * going_on, 1e-12))) - calls


def saved_so_far(balance: Balance, request: Request, size: int, terms: CacheTerms) -> float:
    """What was saved before this call, by the view that makes `request` as small as `size`."""
    calls = len(request.replies) - balance.calls if balance.calls else 0
    return balance.saved + max(calls, 0) * terms.read * (request.tokens - size)


def balance_after(request: Request, earlier: View, view: View, inputs: Inputs) -> Balance:
    """What folding has saved in all, once this request has gone out under a changed view."""
    before, terms = apply(earlier, request), inputs.meters[-1]
    saved = saved_so_far(view.balance, request, before.tokens, terms)
    saved += (terms.read if inputs.is_warm else terms.write) * (request.tokens - before.tokens)
    saved -= extra_cost(before, apply(view, request), terms, is_warm=inputs.is_warm)
    return Balance(round(saved), len(request.replies) + 1)


def _carrying_price(terms: CacheTerms) -> float:
    """What it costs, on average, to send a token once more."""
    is_short = terms.seconds <= _SHORT_CACHE_SECONDS
    misses = _MISSES_OF_SHORT_CACHE if is_short else _MISSES_OF_LONG_CACHE
    return terms.read + misses * (terms.write - terms.read)


def _first_edit(bet: Bet) -> int:
    return bet.offer.fold.first_edit
