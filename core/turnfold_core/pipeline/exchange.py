"""How far one request has got.

    WAITING → ANSWERED → TURN_ENDED

It only moves forward, since a host may report the same event twice, or two events out of order.
"""

from collections.abc import Sequence
from enum import IntEnum

from turnfold_core.conversation.message import Message
from turnfold_core.handoff.requests import Sent


class _Phase(IntEnum):
    WAITING = 0
    ANSWERED = 1
    TURN_ENDED = 2


class Exchange:
    def __init__(self, sent: Sent, retry_of: "Exchange | None" = None) -> None:
        self.sent = sent
        self.received = sent.received
        self.retry_of = retry_of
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
        """The gist of the provider's error."""
        return self._refusal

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

    def refuse(self, gist: str) -> bool:
        """False if the refusal has been reported before."""
        self.close()
        if is_new := self._refusal is None:
            self._refusal = gist
        return is_new

    def end_turn(self) -> None:
        self._phase = _Phase.TURN_ENDED
