"""Keeps each session's figures: sizes, the estimated bill, and what its last view did."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from turnfold_core.formats.request import Request
from turnfold_core.models.caller import PATIENCE_SECONDS
from turnfold_core.pipeline.services import Services
from turnfold_core.pipeline.session import Exchange, Session
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.store.sessions import CallRow, Figures, StretchRow
from turnfold_core.usage.billing import CacheTerms, Meter
from turnfold_core.view.view import View, apply, forms_of

_UNFOLDED = "and compression is off. Switch it on again, or compact the history."


@dataclass
class _Account:
    figures: Figures
    raw: Meter = field(default_factory=Meter)
    sent: Meter = field(default_factory=Meter)
    is_metered: bool = False


class Ledger:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._accounts: WeakKeyDictionary[Session, _Account] = WeakKeyDictionary()

    def figures(self, session: Session) -> Figures:
        return self._account(session).figures

    def record(self, exchange: Exchange, reason: str | None, warning: str | None) -> None:
        account = self._account(exchange.session)
        figures, prices = account.figures, exchange.endpoint.prices
        if figures.requests and not account.is_metered:
            account.raw.resume(exchange.history, figures.at)
            account.sent.resume(exchange.sent, figures.at)
        account.is_metered = True
        terms = CacheTerms.of(exchange.history, prices)
        call = CallRow(
            exchange.at,
            exchange.history.tokens,
            exchange.sent.tokens,
            account.raw.bill(exchange.history, terms, exchange.at),
            account.sent.bill(exchange.sent, terms, exchange.at),
        )
        figures.model = exchange.endpoint.name
        figures.at, figures.before, figures.after = call.at, call.before, call.after
        figures.requests += 1
        figures.total_saved += call.before - call.after
        if prices:
            saved = (call.bill_before - call.bill_after) * prices.input / 1e6
            figures.money_saved = (figures.money_saved or 0) + saved
        figures.checkpoint_saving = exchange.history.tokens - exchange.request.tokens
        figures.zip_reason = exchange.session.zip_problem
        figures.warning = self._warning(exchange, warning)
        figures.stretches = list(
            _stretches(exchange, self._services.settings.current.compress, reason)
        )
        _count_spans(figures, exchange.view, exchange.request, reason)
        self._save(exchange.session, call)

    def record_untouched(self, session: Session, reason: str) -> None:
        self.figures(session).reason = reason
        self._save(session)

    def look_ahead(self, session: Session, view: View, upcoming: Request) -> None:
        """Counts the spans that are ready for the next request."""
        figures = self.figures(session)
        _count_spans(figures, view, upcoming, figures.reason)
        self._save(session)

    def record_writer(self, session: Session, problem: str | None, *, working: bool) -> None:
        """For watching sidecars, which have neither this one's keys nor its queue."""
        figures, model = self.figures(session), self._services.settings.current.compress.model
        state = (model, problem, time.time() + PATIENCE_SECONDS if working else 0.0)
        if state != (figures.compress_model, figures.compress_problem, figures.working_until):
            figures.compress_model, figures.compress_problem, figures.working_until = state
            self._services.store.sessions.save(session.id, figures)

    def warn_of_unfolding(self, session: Session) -> None:
        if session.main and (outgrown := _outgrown(session.main)):
            self._warn(session, "unfolded", f"{outgrown}, {_UNFOLDED}")

    def _account(self, session: Session) -> _Account:
        if session not in self._accounts:
            stored = self._services.store.sessions.figures(session.id).values()
            self._accounts[session] = _Account(next(iter(stored), Figures()))
        return self._accounts[session]

    def _save(self, session: Session, call: CallRow | None = None) -> None:
        self._services.store.sessions.save(session.id, self.figures(session), call)
        self._services.announce(session.id)

    def _warning(self, exchange: Exchange, planners: str | None) -> str | None:
        outgrown = _outgrown(exchange)
        if planners:
            return self._warn(exchange.session, "cannot fit", planners)
        if outgrown and exchange.view.folds:
            advice = "and fits only while folded. Compact it before switching compression off."
            return self._warn(exchange.session, "outgrown", f"{outgrown} {advice}")
        return (
            self._warn(exchange.session, "unfolded", f"{outgrown}, {_UNFOLDED}")
            if outgrown
            else None
        )

    def _warn(self, session: Session, topic: str, text: str) -> str:
        if session.first_time(topic):
            self._services.host.warn(text)
        return text


def _outgrown(exchange: Exchange) -> str | None:
    """Hosts compact on reported usage, so folding lets their history pass the window unseen."""
    window, size = exchange.endpoint.context_window, exchange.request.tokens
    if not window or size <= window or not exchange.view.stale:
        return None
    return f"The host's history ({size:,} tokens) has outgrown the context window ({window:,})"


def _count_spans(figures: Figures, view: View, request: Request, reason: str | None) -> None:
    figures.spans = [fold.form.id for fold in view.folds]
    figures.span_saving = request.tokens - apply(view, request).tokens if view.folds else 0
    figures.reason = None if view.folds else reason


def _stretches(
    exchange: Exchange, settings: CompressSettings, reason: str | None
) -> Iterator[StretchRow]:
    request, view = exchange.request, exchange.view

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
