"""The keep-alives that a conversation's pauses would have had, under the live policy."""

from collections import defaultdict, deque
from math import inf
from typing import NamedTuple

from turnfold.replay.recording import Billed
from turnfold_core.handoff.requests import Sent
from turnfold_core.warming import policy
from turnfold_core.warming.eligibility import may_keep_warm


class Habits:
    """How long the pauses that were replayed so far lasted, by whether a tool call was open."""

    def __init__(self) -> None:
        self.pauses = defaultdict[bool, deque[float]](
            lambda: deque(maxlen=policy.REMEMBERED_PAUSES)
        )


class WarmedPause(NamedTuple):
    keep_alives: tuple[Billed, ...] = ()
    seconds: float = 0  # from the request to the last of them
    prevents_miss: bool = False


class KeepAlives:
    """For one conversation. A log does not say when its agent exited, so that never stops them."""

    def __init__(self, habits: Habits) -> None:
        self._habits = habits
        self._allowance = policy.Allowance()
        self._last = WarmedPause()

    def after(
        self, sent: Sent, requests: list[Billed], seconds: float = inf, *, awaits_tool: bool
    ) -> WarmedPause:
        """Takes the requests that one logged call became, and the seconds until the next call."""
        terms = sent.received.terms
        for at, request in enumerate(requests):
            was_kept_warm = self._last.prevents_miss and at == 0
            self._allowance.add_request(terms, request.usage, was_kept_warm=was_kept_warm)
        stakes = policy.Stakes.of(terms, requests[-1].usage, awaits_tool=awaits_tool)
        self._last = WarmedPause()
        if seconds > stakes.interval and may_keep_warm(sent, awaits_tool=awaits_tool):
            self._last = self._warmed(stakes, seconds)
        return self._last

    def _warmed(self, stakes: policy.Stakes, seconds: float) -> WarmedPause:
        past, terms = self._habits.pauses[stakes.awaits_tool], stakes.terms
        most = policy.keep_alives_for(stakes, self._allowance, past)
        count = int(min(most, seconds / stakes.interval))
        past.append(seconds)
        for _ in range(count):
            self._allowance.add_keep_alive(terms, stakes.keep_alive)
        last = count * stakes.interval
        prevents_miss = terms.is_warm(last, seconds) and not terms.is_warm(0, seconds)
        return WarmedPause((Billed(stakes.uncached, stakes.cached),) * count, last, prevents_miss)
