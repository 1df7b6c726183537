"""Keeps each session's figures: sizes, the bill, and what its last view did.

Recording waits until the reply has gone out. Reading first records whatever is waiting, so figures
that are read through the ledger are never behind.
"""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.request import Request
from turnfold_core.handoff.reasons import DISABLED, OFF
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.caller import PATIENCE_SECONDS
from turnfold_core.protocol import ExplainResult, ListSpansResult, Span, Status, Stretch, Usage
from turnfold_core.runtime.background import Chores
from turnfold_core.store import Store
from turnfold_core.store.sessions import CallRow, Figures
from turnfold_core.usage import outline, overflow, session_settings, status
from turnfold_core.usage.account import Account
from turnfold_core.usage.status import Writer
from turnfold_core.view.view import View

_KEPT = "recent, or not yet worth folding"


class Ledger:
    """`defaults` are this sidecar's own settings, which lie under every file."""

    def __init__(self, services: Services, defaults: Json) -> None:
        self._services = services
        self._defaults = defaults
        self._accounts: WeakKeyDictionary[Session, Account] = WeakKeyDictionary()
        self._unrecorded = Chores()

    # Recording

    def record(
        self, sent: Sent, reason: str | None, warning: str | None, zip_problem: str | None
    ) -> None:
        self._unrecorded.add(partial(self._record, sent, reason, warning, zip_problem))

    def record_usage(self, received: Received, usage: Usage, *, ran_tools: bool = False) -> None:
        self._unrecorded.add(partial(self._settle, received, usage, ran_tools))

    def cancel(self, received: Received) -> None:
        """Takes back a request that the provider refused, or that was never sent."""
        self._unrecorded.add(partial(self._cancel, received))

    def record_untouched(self, session: Session, reason: str) -> None:
        self._unrecorded.add(partial(self._record_untouched, session, reason))

    def record_zip_problem(self, session: Session, problem: str | None) -> None:
        self._unrecorded.add(partial(self._record_zip_problem, session, problem))

    def record_turn_end(self, session: Session) -> None:
        self._unrecorded.add(partial(self._record_turn_end, session))

    def record_end(self, session_id: str) -> None:
        self.flush()
        sessions = self._services.store.sessions
        for one in sessions.stored(None):
            if session_id in (one.id, one.figures.parent_id):
                sessions.save(one.id, replace(one.figures, has_ended=True))
        self._services.announce(session_id)

    def look_ahead(self, received: Received, view: View, upcoming: Request) -> None:
        """Counts the spans that are ready for the next request."""
        self.flush()
        figures = self._account(received.session).figures
        outline.note_spans(figures, view, upcoming, received.lineage.conversation)
        figures.reason = None if view.folds else figures.reason
        self._save(received.session)

    def record_writer(self, session: Session, writer: Writer) -> None:
        """For watching sidecars, which have neither this one's keys nor its queue."""
        self.flush()
        account = self._account(session)
        figures = replace(
            account.figures,
            compress_model=self._services.settings.current.compress.model,
            compress_problem=writer.problem,
            compress_failure=writer.failure,
            working_until=time.time() + PATIENCE_SECONDS if writer.is_working else 0.0,
        )
        if figures != account.figures:
            account.figures = figures
            self._services.store.sessions.save(session.id, figures)

    def warn_of_unfolding(self, sent: Sent) -> None:
        self._warn(sent, "unfolded", overflow.warning(sent, is_off=True))

    def flush(self) -> None:
        self._unrecorded.run()

    # Reading

    def status(self, session_id: str | None, own_writer: Writer | None) -> Status:
        self.flush()
        return status.report(self._services, session_id, own_writer)

    def spans(self, store: Store, session_id: str) -> ListSpansResult:
        figures = self._stored(store, session_id)

        def listed(ids: Iterable[str]) -> list[Span]:
            spans = store.views.spans(session_id, list(ids))
            for span in spans:
                span.turn, span.place, *_ = figures.places.get(span.id, (None, None))
                span.prompt = figures.prompts.get(span.id)
            return spans

        earlier = [span_id for span_id in figures.places if span_id not in figures.spans]
        return ListSpansResult(spans=listed(figures.spans), earlier=listed(earlier))

    def explain(self, store: Store, session_id: str, since: int) -> ExplainResult:
        rows = self._stored(store, session_id).stretches
        stretches = [Stretch(**dict(zip(Stretch.model_fields, row, strict=True))) for row in rows]
        return ExplainResult(calls=store.sessions.calls(session_id, since), stretches=stretches)

    def _stored(self, store: Store, session_id: str) -> Figures:
        self.flush()
        return store.sessions.figures(session_id)

    def _record(
        self, sent: Sent, reason: str | None, warning: str | None, zip_problem: str | None
    ) -> None:
        received, view = sent.received, sent.view
        account = self._account(received.session)
        call, figures = account.enter(sent), account.figures
        figures.settings = session_settings.recorded(self._services.settings, self._defaults)
        figures.checkpoint_saving = received.history.tokens - sent.replayed.tokens
        figures.reason, figures.zip_reason = None if view.folds else reason, zip_problem
        is_off = reason in (OFF, DISABLED) and not view.folds
        figures.warning = self._warn(sent, "cannot fit", warning) or self._warn(
            sent, "unfolded" if is_off else "outgrown", overflow.warning(sent, is_off=is_off)
        )
        figures.stretches = list(outline.stretches(view, sent.replayed, reason or _KEPT))
        outline.note_title(figures, received.history)
        outline.note_spans(figures, view, sent.replayed, received.lineage.conversation)
        self._save(received.session, call)

    def _settle(self, received: Received, usage: Usage, ran_tools: bool) -> None:
        account = self._accounts.get(received.session)
        if account and (call := account.settle(received, usage, ran_tools=ran_tools)):
            self._save(received.session, call)

    def _cancel(self, received: Received) -> None:
        account = self._accounts.get(received.session)
        if account and account.cancel(received):
            self._services.store.sessions.remove_call(received.session.id, received.id)
            self._save(received.session)

    def _record_untouched(self, session: Session, reason: str) -> None:
        account = self._account(session)
        account.figures.reason = reason
        account.mark_seen()
        self._save(session)

    def _record_zip_problem(self, session: Session, problem: str | None) -> None:
        self._account(session).figures.zip_reason = problem
        self._save(session)

    def _record_turn_end(self, session: Session) -> None:
        self._account(session).figures.is_between_turns = True
        self._save(session)

    def _account(self, session: Session) -> Account:
        if session not in self._accounts:
            self._accounts[session] = Account(self._services.store.sessions.figures(session.id))
        return self._accounts[session]

    def _save(self, session: Session, call: CallRow | None = None) -> None:
        self._services.store.sessions.save(session.id, self._account(session).figures, call)
        self._services.announce(session.id)

    def _warn(self, sent: Sent, topic: str, text: str | None) -> str | None:
        if text and sent.received.session.first_time(topic):
            self._services.callbacks.warn(text)
        return text
