"""One session's place on the meter: what each conversation has left in the provider's cache."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from turnfold_core.formats.replies import Reply
from turnfold_core.handoff.outcome import Outcome
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.usage import rows
from turnfold_core.usage.meter import Reading

_METERED_CONVERSATIONS = 64


class _Unsettled(NamedTuple):
    """A request whose row is still an estimate."""

    reading: Reading
    previous: Reading | None


class SessionAccount:
    def __init__(self) -> None:
        self.net_losses: dict[str, bool] = {}  # by model
        self._readings: dict[str, Reading] = {}  # by conversation, oldest first
        self._unsettled: WeakKeyDictionary[Received, _Unsettled] = WeakKeyDictionary()

    def begin(self, sent: Sent) -> rows.Row:
        """Meters a request that is going out. Its row is an estimate, since no report may come."""
        received, lineage = sent.received, sent.received.lineage
        previous = self._readings.get(lineage.conversation)
        previous = previous or self._readings.get(lineage.forked_from or "")
        reading = Reading.of(sent, previous)
        self._unsettled[received] = _Unsettled(reading, previous)
        if not received.is_side:
            self._readings.pop(lineage.conversation, None)
            self._readings[lineage.conversation] = reading
        elif received.renews_cache:
            self._renew(received, lambda last: replace(last, at=received.at))
        if len(self._readings) > _METERED_CONVERSATIONS:
            del self._readings[next(iter(self._readings))]
        return rows.billed(sent, reading, reading.estimate(), None)

    def end(self, sent: Sent, outcome: Outcome, reply: Reply) -> rows.Row | None:
        """The request's row as it ended. None if that has been settled already."""
        received = sent.received
        if not (unsettled := self._unsettled.get(received)):
            return None
        entered, previous = unsettled
        is_as_entered = entered.sent.tokens == sent.request.tokens
        reading = entered if is_as_entered else Reading.of(sent, previous)
        if outcome is Outcome.SERVED:  # its usage may yet come, with the host's message
            return rows.billed(sent, reading, reading.estimate(), outcome)
        del self._unsettled[received]
        if not outcome.is_billed:
            self._replace(received, entered, previous)
            return rows.unbilled(sent, outcome)
        settled, usages = reading.settle(reply.usage, ran_tools=reply.ran_tools)
        self._replace(received, entered, settled)
        return rows.billed(sent, settled, usages, outcome)

    def kept_alive(self, received: Received, at: float) -> None:
        self._renew(received, lambda last: replace(last, kept_alive_at=at))

    def _renew(self, received: Received, renewed: Callable[[Reading], Reading]) -> None:
        if reading := self._readings.get(received.lineage.conversation):
            self._replace(received, reading, renewed(reading))

    def _replace(self, received: Received, old: Reading, new: Reading | None) -> None:
        conversation = received.lineage.conversation
        if self._readings.get(conversation) is old:
            del self._readings[conversation]
            self._readings |= {conversation: new} if new else {}
