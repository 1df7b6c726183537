"""Keeps each session's record of what it is doing: its last request, and why no more is folded.

Changes wait until the status is announced or read, and are then made to the stored record in one
transaction. So processes that take turns on a session lose none of each other's.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.request import Request
from turnfold_core.handoff.reasons import DISABLED, NOT_CLEARED, OFF
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.caller import PATIENCE_SECONDS
from turnfold_core.protocol import ExplainResult, ListSpansResult, Stretch
from turnfold_core.store import Store
from turnfold_core.store.sessions import Figures, SettingRow
from turnfold_core.usage import outline, overflow, session_settings
from turnfold_core.usage.session_order import AT_WORK_SECONDS
from turnfold_core.usage.session_state import WriterHealth
from turnfold_core.view import places
from turnfold_core.view.apply import apply, clears
from turnfold_core.view.view import Shape, View

_KEPT = "recent, or not yet worth folding"

_Change = Callable[[Figures], object]


class Recorder:
    """`defaults` are this sidecar's own settings, which lie under every file."""

    def __init__(self, services: Services, defaults: Json) -> None:
        self._services = services
        self._defaults = defaults
        self._changes: defaultdict[str, list[_Change]] = defaultdict(list)  # by session id
        self._last_sent: dict[str, tuple[Sent, str | None]] = {}  # with the planner's reason

    def request(
        self, sent: Sent, reason: str | None, warning: str | None, zip_problem: str | None
    ) -> None:
        """Notes a turn request."""
        received, view = sent.received, _carried_out(sent.view, sent.replayed)
        reason = reason if view is sent.view else NOT_CLEARED
        is_off = reason in (OFF, DISABLED) and not view.folds
        warning = self._warn(sent, "cannot fit", warning) or self._warn(
            sent, *overflow.warning(sent, is_off=is_off)
        )
        strategy = self._services.settings.current.compress.strategy
        self._last_sent[received.session.id] = sent, reason
        self._change(received.session, partial(_note_request, sent, time.time()))
        self._set(
            received.session,
            reason=None if view.folds else reason,
            zip_reason=zip_problem,
            warning=warning,
            has_net_loss=received.has_net_loss and strategy == "adaptive",  # which alone obeys it
            outgrown=overflow.outgrown(sent),
        )

    def corrected(self, sent: Sent) -> None:
        """Notes that the provider left less out of a request than it was asked to."""
        if not sent.received.is_side:
            self.request(sent, None, sent.received.warning, None)

    def untouched(self, session: Session, reason: str) -> None:
        """Notes a request that could not be read."""
        self._change(session, partial(_mark_seen, time.time()))
        self._set(session, reason=reason, settings=self._settings())

    def zip_problem(self, session: Session, problem: str | None) -> None:
        self._set(session, zip_reason=problem)

    def turn_ended(self, session: Session) -> None:
        self._set(session, is_between_turns=True)

    def session_ended(self, session_id: str) -> None:
        self.flush()
        self._services.store.sessions.mark_ended(session_id)
        self._services.announce(session_id)

    def look_ahead(self, received: Received, view: View, upcoming: Request) -> None:
        """Counts the spans that are ready for the next request."""

        def change(figures: Figures) -> None:
            _note_spans(figures, view, upcoming)
            figures.reason = None if view.folds else figures.reason

        self._change(received.session, change)

    def writer(self, session: Session, writer: WriterHealth) -> None:
        """Notes how the compression model is doing, for watching sidecars, which cannot see it."""
        state = {
            "compress_model": self._services.settings.current.compress.model,
            "compress_problem": writer.problem,
            "compress_failure": writer.failure,
            "working_until": time.time() + PATIENCE_SECONDS if writer.is_working else 0.0,
        }
        if session.id not in self._changes:
            stored = self._services.store.sessions.figures(session.id)
            if state.items() <= vars(stored).items():
                return
        self._changes[session.id].append(partial(_set, state))

    def warn_of_unfolding(self, sent: Sent) -> None:
        self._warn(sent, *overflow.warning(sent, is_off=True))

    def flush(self) -> None:
        """Writes the changes that are waiting. Of several requests, only the last is outlined."""
        while self._changes:
            session_id, changes = self._changes.popitem()
            stretches = None
            if last := self._last_sent.pop(session_id, None):
                sent, reason = last
                view = _carried_out(sent.view, sent.replayed)
                stretches = list(outline.stretches(view, sent.replayed, reason or _KEPT))
                changes.append(partial(_set, {"settings": self._settings()}))
            self._services.store.sessions.update(session_id, changes, stretches)

    def _settings(self) -> dict[str, SettingRow]:
        return session_settings.recorded(self._services.settings, self._defaults)

    def _set(self, session: Session, **values: object) -> None:
        self._change(session, partial(_set, values))

    def _change(self, session: Session, change: _Change) -> None:
        self._changes[session.id].append(change)
        self._services.announce(session.id)

    def _warn(self, sent: Sent, topic: str, text: str | None) -> str | None:
        if text and sent.received.session.first_time(topic):
            self._services.callbacks.warn(text)
        return text


def spans(store: Store, session_id: str) -> ListSpansResult:
    every, ids = store.views.spans(session_id), store.sessions.figures(session_id).spans
    current = [every.pop(span_id) for span_id in ids if span_id in every]
    return ListSpansResult(spans=current, earlier=list(every.values()))


def explanation(store: Store, session_id: str, since: int) -> ExplainResult:
    rows = store.sessions.stretches(session_id)
    stretches = [Stretch(**dict(zip(Stretch.model_fields, row, strict=True))) for row in rows]
    return ExplainResult(calls=store.calls.sizes(session_id, since), stretches=stretches)


def _set(values: Json, figures: Figures) -> None:
    vars(figures).update(values)


def _note_request(sent: Sent, now: float, figures: Figures) -> None:
    received, history = sent.received, sent.received.history
    figures.model, figures.parent_id = received.endpoint.name, received.parent_session_id
    figures.at, figures.before, figures.after = received.at, history.tokens, sent.request.tokens
    figures.agent, figures.is_between_turns, figures.has_ended = received.agent, False, False
    figures.checkpoint_saving = history.tokens - sent.replayed.tokens
    # The second request decides, since the first may be a host's own request for a title.
    if not figures.is_title_final:
        had_title, figures.title = bool(figures.title), places.first_words(history.messages)
        is_telling = bool(figures.title) and not places.SLASH_COMMAND.fullmatch(figures.title)
        figures.is_title_final = had_title and is_telling
    _note_spans(figures, sent.view, sent.replayed)
    _mark_seen(now, figures)


def _note_spans(figures: Figures, view: View, request: Request) -> None:
    view = _carried_out(view, request)
    is_shorter = view.folds or any(view.media_from)
    figures.spans = view.span_ids
    figures.span_saving = request.tokens - apply(view, request).tokens if is_shorter else 0


def _carried_out(view: View, request: Request) -> View:
    """The view without the results that the provider will not clear after all."""
    if not view.cleared or clears(view, request):
        return view
    return replace(
        view, folds=tuple(fold for fold in view.folds if fold.shape is not Shape.CLEARED)
    )


def _mark_seen(now: float, figures: Figures) -> None:
    if now - figures.seen_at > AT_WORK_SECONDS:
        figures.working_since = now
    figures.seen_at = now
