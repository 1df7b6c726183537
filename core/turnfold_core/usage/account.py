"""One session's running figures, and the meter readings of its conversations."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.protocol import Usage
from turnfold_core.store.sessions import CallRow, Figures
from turnfold_core.usage.meter import Reading
from turnfold_core.usage.status import AT_WORK_SECONDS

_METERED_CONVERSATIONS = 64


class _Estimate(NamedTuple):
    """What was entered for a request that the provider has yet to answer."""

    call: CallRow
    reading: Reading
    previous: Reading | None


@dataclass
class Account:
    figures: Figures
    _readings: dict[str, Reading] = field(default_factory=dict)  # by conversation, oldest first
    _estimates: WeakKeyDictionary[Received, _Estimate] = field(default_factory=WeakKeyDictionary)

    def enter(self, sent: Sent) -> CallRow:
        """Counts a request at its estimated bill."""
        received, figures = sent.received, self.figures
        conversation, forked_from = received.lineage.conversation, received.lineage.forked_from
        previous = self._readings.pop(conversation, None) or self._readings.get(forked_from or "")
        self._readings[conversation] = reading = Reading.of(sent, previous)
        if len(self._readings) > _METERED_CONVERSATIONS:
            del self._readings[next(iter(self._readings))]
        sizes = received.history.tokens, sent.request.tokens
        call = CallRow(received.at, *sizes, *reading.estimate(), received.id, reading.rewritten)
        self._estimates[received] = _Estimate(call, reading, previous)
        self._add(received, call)
        figures.model, figures.parent_id = received.endpoint.name, received.parent_session_id
        figures.at, figures.before, figures.after = call.at, call.before, call.after
        figures.agent, figures.is_between_turns, figures.has_ended = received.agent, False, False
        self.mark_seen()
        return call

    def settle(self, received: Received, usage: Usage, *, ran_tools: bool) -> CallRow | None:
        """Replaces the estimate with the provider's report. Only the first report counts."""
        if usage.all_input_tokens <= 0 or not (estimate := self._withdraw(received)):
            return None
        reading, charge = estimate.reading.settle(usage, ran_tools=ran_tools)
        self._replace_reading(received, estimate.reading, reading)
        call = estimate.call._replace(
            bill_before=charge.before, bill_after=charge.after, reported=reading.reported or None
        )
        self._add(received, call)
        self.figures.reported_requests += 1
        return call

    def cancel(self, received: Received) -> bool:
        """For a request that the provider has neither billed nor cached."""
        if estimate := self._withdraw(received):
            self._replace_reading(received, estimate.reading, estimate.previous)
        return bool(estimate)

    def mark_seen(self) -> None:
        figures, now = self.figures, time.time()
        if now - figures.seen_at > AT_WORK_SECONDS:
            figures.working_since = now
        figures.seen_at = now

    def _withdraw(self, received: Received) -> _Estimate | None:
        if estimate := self._estimates.pop(received, None):
            self._add(received, estimate.call, sign=-1)
        return estimate

    def _replace_reading(self, received: Received, old: Reading, new: Reading | None) -> None:
        conversation = received.lineage.conversation
        if self._readings.get(conversation) is old:
            del self._readings[conversation]
            self._readings |= {conversation: new} if new else {}

    def _add(self, received: Received, call: CallRow, sign: int = 1) -> None:
        figures = self.figures
        figures.requests += sign
        figures.total_saved += sign * (call.before - call.after)
        if prices := received.endpoint.prices:
            price = sign * prices.input / 1e6
            saving = call.bill_before - call.bill_after
            figures.money_saved = (figures.money_saved or 0) + price * saving
            figures.money_spent = (figures.money_spent or 0) + price * call.bill_after
