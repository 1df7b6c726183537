"""Writes each request's row of the bill.

Recording waits until the reply has gone out, and `flush` records whatever is waiting. No figure is
kept here: totals are sums of the rows, so any number of processes can serve one session.
"""

import time
from functools import partial
from weakref import WeakKeyDictionary

from turnfold_core.formats.replies import Reply
from turnfold_core.handoff.outcome import Outcome
from turnfold_core.handoff.requests import Sent
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.protocol import Usage
from turnfold_core.runtime.background import Chores
from turnfold_core.usage import rows
from turnfold_core.usage.account import SessionAccount

_RECENT_SECONDS = 7 * 86400
_RECENT_SESSIONS = 20
_FEWEST_SESSIONS = 3  # any one may have ended just after a fold
_SMALLEST_LOSS = 0.01  # of their bill


class Ledger:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._accounts: WeakKeyDictionary[Session, SessionAccount] = WeakKeyDictionary()
        self._unrecorded = Chores()

    def begin(self, sent: Sent) -> None:
        """Enters a request at its estimated bill."""
        self._unrecorded.add(partial(self._begin, sent))

    def end(self, sent: Sent, outcome: Outcome, reply: Reply) -> None:
        """Puts what happened in place of the estimate. Only the first report of a usage counts."""
        self._unrecorded.add(partial(self._end, sent, outcome, reply))

    def record_keep_alive(self, sent: Sent, at: float, usage: Usage) -> None:
        """Charges turnfold with its own resend of a request."""
        self._unrecorded.add(partial(self._record_keep_alive, sent, at, usage))

    def flush(self) -> None:
        self._unrecorded.run()

    def shows_net_loss(self, model: str, session: Session) -> bool:
        """Whether folding has made a loss in the user's other recent sessions on a model.

        That is judged once, when a session first uses the model.
        """
        verdicts = self._account(session).net_losses
        if model not in verdicts:
            verdicts[model] = self._adds_up_to_loss(model, session)
        return verdicts[model]

    def _adds_up_to_loss(self, model: str, session: Session) -> bool:
        self.flush()
        since = time.time() - _RECENT_SECONDS
        bills = self._services.store.calls.recent_bills(model, since, _RECENT_SESSIONS)
        bills.pop(session.id, None)  # a session is behind for a while after each fold
        if len(bills) < _FEWEST_SESSIONS:
            return False
        saved, without = map(sum, zip(*bills.values(), strict=True))
        return bool(saved < -_SMALLEST_LOSS * without)

    def _begin(self, sent: Sent) -> None:
        self._write(sent, self._account(sent.received.session).begin(sent))

    def _end(self, sent: Sent, outcome: Outcome, reply: Reply) -> None:
        if row := self._account(sent.received.session).end(sent, outcome, reply):
            self._write(sent, row)

    def _record_keep_alive(self, sent: Sent, at: float, usage: Usage) -> None:
        if usage.cache_read_tokens or usage.cache_write_tokens:
            self._account(sent.received.session).kept_alive(sent.received, at)
        self._write(sent, rows.keep_alive(sent.received, at, usage))

    def _account(self, session: Session) -> SessionAccount:
        if session not in self._accounts:
            self._accounts[session] = SessionAccount()
        return self._accounts[session]

    def _write(self, sent: Sent, row: rows.Row) -> None:
        session_id, (call, totals) = sent.received.session.id, row
        self._services.store.calls.add(session_id, call, totals)
        if call.kind == "turn" or totals.saved:
            self._services.announce(session_id)
        if totals.saved and (parent_id := sent.received.parent_session_id):
            self._services.announce(parent_id)  # whose bill includes it
