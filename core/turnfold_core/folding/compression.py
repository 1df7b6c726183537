"""Runs the planner on live requests: gathers its inputs, and keeps what it decides."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from turnfold_core.conversation.message import Message
from turnfold_core.folding.keeper import HEAVY_TOKENS, Keeper
from turnfold_core.folding.learning import Learner
from turnfold_core.folding.planner import plan
from turnfold_core.folding.planner_inputs import Inputs, Plan
from turnfold_core.folding.strategies import STRATEGIES
from turnfold_core.folding.writer import FormWriter
from turnfold_core.formats.edits import Edit
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.retry import Retry
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.runtime.log import log
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.store.database import StoreBusy
from turnfold_core.view.apply import apply, headers_for
from turnfold_core.view.view import Note, View

_SMALLEST_WORK = 130  # tokens beside the user's words; a framed note would be no shorter


@dataclass(frozen=True)
class Folded:
    view: View
    request: Request  # with the view applied
    reason: str | None = None  # why no more is folded
    warning: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # merged with the host's own


class Compression:
    def __init__(self, services: Services, *, keeps_originals: bool) -> None:
        self._services = services
        self.keeper = Keeper(services, keeps_originals=keeps_originals)
        self.learner = Learner(services)
        self.writer = FormWriter(services)

    async def fold(self, received: Received, request: Request) -> Folded:
        """Plans and stores the view."""
        earlier, retry = self.earlier_view(request), received.retry
        spans = [] if received.is_side else self._spans_for_model(request, earlier)
        start = _starting_view(earlier, received, request)
        inputs = self._inputs(received, request, start, spans)
        planned = await _planned(received, request, start, inputs)
        self._queue(received.session, request, spans, inputs.notes)
        try:
            # A side request may go to a model that drops thinking, so its view is not stored.
            if not received.is_side or retry is Retry.WITHOUT_THINKING:
                await self.keeper.keep(received, request, planned.view, earlier)
        except StoreBusy as busy:
            planned = Plan(planned.view if retry else earlier, str(busy))
        view, reason = planned.view, self.writer.problem or planned.reason
        headers = headers_for(view, request, received.endpoint.headers)
        warning = None if retry else planned.warning  # a retry's limit may be only a guess
        return Folded(view, apply(view, request), reason, warning, headers)

    async def withdraw(self, sent: Sent) -> None:
        """Takes back the view of a request that was refused, in favour of the last one served."""
        store, received = self._services.store, sent.received
        if not received.is_side:
            with suppress(StoreBusy):
                await store.database.commit(
                    partial(store.views.withdraw, received.session.id, sent.replayed)
                )

    def earlier_view(self, request: Request) -> View:
        return self._services.store.views.find(request)

    @property
    def is_predictable(self) -> bool:
        """Whether the next request's view is known when a turn ends."""
        return STRATEGIES[self._services.settings.current.compress.strategy].IS_PREDICTABLE

    def turn_ended(self, session: Session) -> None:
        self.writer.turn_ended(session)

    def prewarm(self, sent: Sent, reply: Sequence[Message]) -> int:
        """Queues the spans that the next request will want, and says how many."""
        session, upcoming = sent.received.session, sent.next_turn(reply)
        self.turn_ended(session)
        known = _known_length(sent, reply)
        spans = [s for s in self._spans_for_model(upcoming, sent.view) if s.stop <= known]
        notes = self._notes(upcoming, spans)
        return 0 if sent.received.is_paused else self._queue(session, upcoming, spans, notes)

    async def next_view(self, sent: Sent, reply: Sequence[Message]) -> View:
        """The view that the next turn's request will get, if it comes soon."""
        upcoming = sent.next_turn(reply)
        spans = self._spans_for_model(upcoming, sent.view)
        inputs = self._inputs(sent.received, upcoming, sent.view, spans, is_warm=True)
        view = (await _planned(sent.received, upcoming, sent.view, inputs)).view
        if view.reach > _known_length(sent, reply):
            return sent.view
        if self.is_predictable:
            self.keeper.keep_spans(sent.received.session, upcoming, view)
        return view

    def _inputs(
        self,
        received: Received,
        request: Request,
        earlier: View,
        spans: Sequence[range],
        *,
        is_warm: bool = False,
    ) -> Inputs:
        """With `is_warm`, for a request that comes just after this one."""
        endpoint, settings = received.endpoint, self._services.settings.current.compress
        profile, target = endpoint.profile, None if received.is_paused else settings.target_tokens
        is_warm = is_warm or received.is_warm
        is_mid_turn = (earlier.drops_stale or profile.binds_reasoning) and not request.between_turns
        if is_mid_turn and not is_warm:  # worth a look, since a fold would be free
            is_mid_turn = any(message.has_reasoning for message in request[request.turns[-1]])
        return Inputs(
            settings,
            received.meters,
            is_warm=is_warm,
            has_net_loss=received.has_net_loss,
            limit=_limit(received, earlier),
            target=target and int(target / endpoint.token_ratio),
            byte_limit=endpoint.byte_limit,
            only_fits=bool(received.is_side or received.retry or Edit.FOLDS in earlier.refused),
            was_refused=received.retry is Retry.SMALLER,
            unfolds=received.retry in (Retry.UNFOLDED, Retry.UNTOUCHED),
            is_mid_turn=is_mid_turn,
            refuses_stale_thinking=earlier.drops_stale or profile.refuses_stale_thinking,
            recall=None if received.is_side else received.recall,  # its originals are not kept
            is_side=received.is_side,
            is_paused=received.is_paused,
            takes_notes=self._takes_notes(request) and Edit.STEPS not in earlier.refused,
            notes=self._notes(request, spans),
        )

    def _takes_notes(self, request: Request) -> bool:
        """A note stands in the user's role, so it cannot go where that is read as consent."""
        has_model = self._services.settings.current.compress.model not in (None, BUILTIN)
        return has_model and not request.api.judges_consent(request.body)

    def _spans_for_model(self, request: Request, view: View) -> list[range]:
        settings = self._services.settings.current.compress
        if not settings.enabled or not self._takes_notes(request) or request.flaw:
            return []
        spans = STRATEGIES[settings.strategy].spans_for_model(request, view, settings)
        return [span for span in spans if request.foldable_size(span) > _SMALLEST_WORK]

    def _notes(self, request: Request, spans: Iterable[range]) -> dict[str, Note]:
        stored = map(self._services.store.views.note, map(request.span_key, spans))
        return {note.key: note for note in stored if note}

    def _queue(
        self, session: Session, request: Request, spans: Iterable[range], notes: Mapping[str, Note]
    ) -> int:
        keyed = ((request.span_key(span), request[span]) for span in spans)
        return sum(self.writer.add(session, key, span) for key, span in keyed if key not in notes)


def _starting_view(view: View, received: Received, request: Request) -> View:
    """Without what this model does not take. A conversation may have begun on another."""
    endpoint, refused = received.endpoint, frozenset[str](received.endpoint.lessons.refused)
    if received.retry is Retry.UNTOUCHED:
        return View(refused=refused)
    if received.retry is Retry.WITHOUT_THINKING:
        view = replace(view.with_stale(range(len(request.messages))), drops_stale=True)
    if view.stale and not view.drops_stale and endpoint.profile.refuses_stale_thinking:
        view = replace(view, stale=range(view.stale.stop), drops_stale=True)  # a gap is refused
    return view if refused == view.refused else replace(view, refused=refused)


def _limit(received: Received, earlier: View) -> int | None:
    """The largest request that the provider takes, in our own tokens."""
    endpoint = received.endpoint
    limits = [endpoint.input_limit]
    if received.is_side and not received.is_keep_warm and not earlier.folds:
        # A history whose view is lost. The host's own window is the most that is known to pass.
        limits.append(received.host_window)
    limit = min(filter(None, limits), default=None)
    return limit and max(1, int(limit / endpoint.token_ratio))


async def _planned(received: Received, request: Request, earlier: View, inputs: Inputs) -> Plan:
    """In a worker thread, if there may be much to fold."""
    unfolded = request.size(range(earlier.reach, len(request.messages)))
    if received.is_heavy or unfolded > HEAVY_TOKENS:
        return await asyncio.to_thread(_plan, request, earlier, inputs)
    return _plan(request, earlier, inputs)


def _plan(request: Request, earlier: View, inputs: Inputs) -> Plan:
    if request.flaw and inputs.settings.enabled and inputs.settings.model and not inputs.unfolds:
        return Plan(earlier, request.flaw)
    try:
        return plan(request, earlier, inputs)
    except Exception as error:
        # Failing open would undo the view that was sent, at the cost of cache and thinking.
        log.exception("Planning failed")
        return Plan(earlier, f"turnfold failed on this request ({type(error).__name__})")


def _known_length(sent: Sent, reply: Sequence[Message]) -> int:
    """How much of the next request is known already."""
    is_answer = not any(message.calls for message in reply)
    return len(sent.replayed.messages) + len(reply) * is_answer
