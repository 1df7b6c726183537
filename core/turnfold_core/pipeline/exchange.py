"""How far one request has got.

    WAITING → ANSWERED → TURN_ENDED

It only moves forward, since a host may report the same event twice, or two events out of order.
"""

from collections.abc import Sequence
from enum import IntEnum

from turnfold_core.conversation.message import Message
from turnfold_core.formats.edits import Edit
from turnfold_core.handoff.requests import Sent
from turnfold_core.view.apply import apply, clears


class _Phase(IntEnum):
    WAITING = 0
    ANSWERED = 1
    TURN_ENDED = 2


class Exchange:
    def __init__(self, sent: Sent, retry_of: "Exchange | None" = None) -> None:
        self.sent = sent
        self.received = sent.received
        self.retry_of = retry_of
        self.has_slot = False
        self._phase = _Phase.WAITING
        self._reply: Sequence[Message] = ()
        self._refusal: str | None = None

    @property
    def is_waiting(self) -> bool:
        return self._phase is _Phase.WAITING

    @property
    def has_ended_turn(self) -> bool:
        return self._phase is _Phase.TURN_ENDED

    @property
    def reply(self) -> Sequence[Message]:
        """As the host will send it back; empty until it is reported."""
        return self._reply

    @property
    def refusal(self) -> str | None:
        """The provider's error, in a sentence."""
        return self._refusal

    def edits(self) -> frozenset[Edit]:
        """What turnfold did to the request."""
        sent, view, history = self.sent, self.sent.view, self.sent.replayed
        folded = apply(view, history)
        marked = [{m.key for m in request.messages if m.markers} for request in (folded, history)]
        made = {
            Edit.SLOT: self.has_slot,
            Edit.CLEARING: clears(view, history),
            Edit.MARKERS: Edit.MARKERS not in view.refused and len(marked[0] - marked[1]) > 0,
            Edit.CHECKPOINT: sent.checkpoint_id,
            Edit.TRACES: sent.has_traces,
            Edit.STEPS: view.removed,
            Edit.FOLDS: view.folds or folded.tokens != history.tokens,
        }
        return frozenset(edit for edit, is_made in made.items() if is_made)

    def close(self) -> None:
        """No further reply will come."""
        self._phase = max(self._phase, _Phase.ANSWERED)

    def provider_replied(self, reply: Sequence[Message]) -> None:
        """The host's own copy wins, since that is what the next request will hold."""
        self.close()
        self._reply = self._reply or reply

    def host_stored(self, reply: Sequence[Message]) -> None:
        self.close()
        self._reply = reply or self._reply

    def refuse(self, message: str) -> bool:
        """False if the refusal has been reported before."""
        self.close()
        if is_new := self._refusal is None:
            self._refusal = message
        return is_new

    def end_turn(self) -> None:
        self._phase = _Phase.TURN_ENDED
