"""Ends a request, however it ended."""

from dataclasses import dataclass, replace

from turnfold_core.formats.edits import Edit
from turnfold_core.formats.replies import FINISHED, Reply
from turnfold_core.handoff.outcome import Outcome
from turnfold_core.handoff.requests import Sent
from turnfold_core.llama.slot_scheduler import SlotScheduler
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.protocol import Usage
from turnfold_core.usage.ledger import Ledger
from turnfold_core.usage.recorder import Recorder
from turnfold_core.view.apply import apply, clears

_NO_REPLY = Reply()


@dataclass(frozen=True)
class Endings:
    sessions: OpenSessions
    scheduler: SlotScheduler
    ledger: Ledger
    recorder: Recorder

    def end(self, exchange: Exchange, outcome: Outcome, reply: Reply = _NO_REPLY) -> None:
        """Frees the request's slot, and settles its row of the bill.

        A host may tell of one request twice, by the provider's response and by its own message.
        """
        self.scheduler.release(exchange.received)
        if not outcome.is_billed:
            self._fail(exchange)
        sent = exchange.sent
        is_whole = reply.stop == FINISHED  # and so sure to say what was cleared
        if is_whole and not reply.cleared_results and clears(sent.view, sent.replayed):
            sent = _uncleared(sent)
            self.recorder.corrected(sent)
        self.ledger.end(sent, outcome, reply)

    def kept_alive(self, sent: Sent, at: float, usage: Usage) -> None:
        """Ends turnfold's own resend of a request, which renews its cache."""
        opened = self.sessions.get(sent.received.session.id)
        if opened and (usage.cache_read_tokens or usage.cache_write_tokens):
            opened.timeline.renew(sent.received, at)
        self.ledger.record_keep_alive(sent, at, usage)

    def _fail(self, exchange: Exchange) -> None:
        received = exchange.received
        opened = self.sessions.get(received.session.id)
        if opened and exchange.is_waiting and not received.is_side:
            opened.timeline.withdraw(received)
        exchange.close()


def outcome_of(reply: Reply, *, is_served: bool) -> Outcome:
    """A usage shows that the provider billed a request, whatever became of its reply."""
    if reply.usage.all_input_tokens > 0:
        return Outcome.REPORTED
    return Outcome.SERVED if is_served else Outcome.LOST


def _uncleared(sent: Sent) -> Sent:
    """What the model read of a request whose provider ignored the edit that clears results."""
    view = replace(sent.view, refused=sent.view.refused | {Edit.CLEARING})
    return replace(sent, view=view, request=apply(view, sent.replayed))
