"""Keeps each session's figures: sizes, the estimated bill, and what its last view did.

Recording waits until the reply has gone out. Reading first records whatever is waiting, so figures
that are read through the ledger are never behind.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from turnfold_core.formats.replies import Reply
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Sent
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.models.caller import PATIENCE_SECONDS
from turnfold_core.protocol import ExplainResult, Span, Status, Stretch
from turnfold_core.runtime.background import Chores
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.store.sessions import CallRow, Figures, StretchRow
from turnfold_core.usage import status
from turnfold_core.usage.billing import Meter
from turnfold_core.view.view import View, apply, forms_of

_UNFOLDED = "and compression is off. Switch it on again, or compact the history."
_METERED_CONVERSATIONS = 32  # in each session


class _Meters(NamedTuple):
    """One conversation's bill, without turnfold and with it."""

    raw: Meter
    sent: Meter


@dataclass
class _Account:
    figures: Figures
    meters: dict[str, _Meters] = field(default_factory=dict)  # by conversation, oldest use first

    def meters_for(self, sent: Sent) -> _Meters:
        conversation, previous_at, forked_from = sent.received.lineage
        meters = self.meters.pop(conversation, None)
        if not meters:
            meters = _Meters(Meter(), Meter())
            if previous_at is not None and (parent := self.meters.get(forked_from or "")):
                meters = _Meters(parent.raw.forked(previous_at), parent.sent.forked(previous_at))
            elif previous_at is not None:
                meters.raw.resume(sent.received.history, previous_at)
                meters.sent.resume(sent.request, previous_at)
        self.meters[conversation] = meters
        if len(self.meters) > _METERED_CONVERSATIONS:
            del self.meters[next(iter(self.meters))]
        return meters


class Ledger:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._accounts: WeakKeyDictionary[Session, _Account] = WeakKeyDictionary()
        self._unrecorded = Chores()

    # Recording

    def record(
        self, sent: Sent, reason: str | None, warning: str | None, zip_problem: str | None
    ) -> None:
        self._unrecorded.add(partial(self._record, sent, reason, warning, zip_problem))

    def record_reply(self, sent: Sent, reply: Reply) -> None:
        """Takes a successful reply, to a side request or a retry too. The bill does not use it."""

    def record_untouched(self, session: Session, reason: str) -> None:
        self._unrecorded.add(partial(self._amend, session, reason=reason))

    def record_zip_problem(self, session: Session, problem: str | None) -> None:
        self._unrecorded.add(partial(self._amend, session, zip_reason=problem))

    def look_ahead(self, session: Session, view: View, upcoming: Request) -> None:
        """Counts the spans that are ready for the next request."""
        figures = self._figures(session)
        _count_spans(figures, view, upcoming, figures.reason)
        self._save(session)

    def record_writer(self, session: Session, problem: str | None, *, working: bool) -> None:
        """For watching sidecars, which have neither this one's keys nor its queue."""
        figures, model = self._figures(session), self._services.settings.current.compress.model
        state = (model, problem, time.time() + PATIENCE_SECONDS if working else 0.0)
        if state != (figures.compress_model, figures.compress_problem, figures.working_until):
            figures.compress_model, figures.compress_problem, figures.working_until = state
            self._services.store.sessions.save(session.id, figures)

    def warn_of_unfolding(self, sent: Sent) -> None:
        if outgrown := _outgrown(sent):
            self._warn(sent.received.session, "unfolded", f"{outgrown}, {_UNFOLDED}")

    def flush(self) -> None:
        self._unrecorded.run()

    # Reading

    def status(
        self, session_id: str | None, *, problem: str | None, working: bool, watching: bool
    ) -> Status:
        self.flush()
        return status.report(
            self._services, session_id, problem=problem, working=working, watching=watching
        )

    def spans(self, session_id: str) -> list[Span]:
        return self._services.store.views.spans(session_id, self._stored(session_id).spans)

    def explain(self, session_id: str) -> ExplainResult:
        rows = self._stored(session_id).stretches
        stretches = [Stretch(**dict(zip(Stretch.model_fields, row, strict=True))) for row in rows]
        calls = self._services.store.sessions.calls(session_id)
        return ExplainResult(calls=calls, stretches=stretches)

    def _stored(self, session_id: str) -> Figures:
        self.flush()
        return next(iter(self._services.store.sessions.figures(session_id).values()), Figures())

    def _figures(self, session: Session) -> Figures:
        self.flush()
        return self._account(session).figures

    def _record(
        self, sent: Sent, reason: str | None, warning: str | None, zip_problem: str | None
    ) -> None:
        received = sent.received
        account, history, prices = (
            self._account(received.session),
            received.history,
            received.endpoint.prices,
        )
        figures, meters = account.figures, account.meters_for(sent)
        terms = CacheTerms.of(history, prices)
        call = CallRow(
            received.at,
            history.tokens,
            sent.request.tokens,
            meters.raw.bill(history, terms, received.at),
            meters.sent.bill(sent.request, terms, received.at),
        )
        figures.model = received.endpoint.name
        figures.at, figures.before, figures.after = call.at, call.before, call.after
        figures.requests += 1
        figures.total_saved += call.before - call.after
        if prices:
            saved = (call.bill_before - call.bill_after) * prices.input / 1e6
            figures.money_saved = (figures.money_saved or 0) + saved
        figures.checkpoint_saving = history.tokens - sent.replayed.tokens
        figures.zip_reason = zip_problem
        figures.warning = self._warning(sent, warning)
        figures.stretches = list(_stretches(sent, self._services.settings.current.compress, reason))
        _count_spans(figures, sent.view, sent.replayed, reason)
        self._save(received.session, call)

    def _amend(self, session: Session, **changes: Any) -> None:
        account = self._account(session)
        account.figures = replace(account.figures, **changes)
        self._save(session)

    def _account(self, session: Session) -> _Account:
        if session not in self._accounts:
            stored = self._services.store.sessions.figures(session.id).values()
            self._accounts[session] = _Account(next(iter(stored), Figures()))
        return self._accounts[session]

    def _save(self, session: Session, call: CallRow | None = None) -> None:
        self._services.store.sessions.save(session.id, self._account(session).figures, call)
        self._services.announce(session.id)

    def _warning(self, sent: Sent, planners: str | None) -> str | None:
        outgrown = _outgrown(sent)
        if planners:
            return self._warn(sent.received.session, "cannot fit", planners)
        if outgrown and sent.view.folds:
            advice = "and fits only while folded. Compact it before switching compression off."
            return self._warn(sent.received.session, "outgrown", f"{outgrown} {advice}")
        return (
            self._warn(sent.received.session, "unfolded", f"{outgrown}, {_UNFOLDED}")
            if outgrown
            else None
        )

    def _warn(self, session: Session, topic: str, text: str) -> str:
        if session.first_time(topic):
            self._services.callbacks.warn(text)
        return text


def _outgrown(sent: Sent) -> str | None:
    """Hosts compact on reported usage, so folding lets their history pass the window unseen."""
    window, size = sent.received.endpoint.context_window, sent.replayed.tokens
    if not window or size <= window or not sent.view.stale:
        return None
    return f"The host's history ({size:,} tokens) has outgrown the context window ({window:,})"


def _count_spans(figures: Figures, view: View, request: Request, reason: str | None) -> None:
    figures.spans = [fold.form.id for fold in view.folds]
    figures.span_saving = request.tokens - apply(view, request).tokens if view.folds else 0
    figures.reason = None if view.folds else reason


def _stretches(sent: Sent, settings: CompressSettings, reason: str | None) -> Iterator[StretchRow]:
    request, view = sent.replayed, sent.view

    def kept(span: range, why: str) -> Iterator[StretchRow]:
        if span:
            yield span.start, span.stop, None, request.size(span), request.size(span), why

    at = 0
    for fold, message in zip(view.folds, forms_of(view, request), strict=True):
        span, why = fold.span, f"folded by {fold.form.model}"
        if at < span.start:
            yield from kept(range(at, span.start), _why_passed_over(request, range(at, span.start)))
        yield span.start, span.stop, fold.form.id, request.size(span), message.tokens, why
        at = span.stop
        if fold.working_set:
            yield at, at, None, 0, fold.tokens - fold.form.tokens, "file text that is being edited"
    if settings.strategy == "turns":
        turns = request.turns[-1 - settings.keep_turns :]
        recent = max(at, turns[0].start)
        yield from kept(range(at, recent), reason or _why_passed_over(request, range(at, recent)))
        yield from kept(
            range(recent, len(request.messages)), "the keep window and the turn in progress"
        )
    else:
        yield from kept(
            range(at, len(request.messages)),
            f"the last ten tool results; before them, {reason}"
            if reason
            else "the last ten tool results",
        )


def _why_passed_over(request: Request, span: range) -> str:
    messages = request[span]
    if any(message.pinned for message in messages):
        return "holds state, such as a system message or loaded tools"
    if all(message.user_tokens for message in messages):
        return "the user's own words"
    return "too small to gain from a form, or still without one"
