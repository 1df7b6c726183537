"""Runs the planner on live sessions, and keeps what it decides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Message
from turnfold_core.folding.entries import entry_for, form_in
from turnfold_core.folding.notes.actions import actions_in
from turnfold_core.folding.notes.excerpts import excerpts_of
from turnfold_core.folding.notes.findings import findings_of
from turnfold_core.folding.plan import plan
from turnfold_core.folding.situation import Plan, Situation
from turnfold_core.folding.writer import FormWriter
from turnfold_core.formats import families
from turnfold_core.formats.replies import Reply
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.protocol import Entry
from turnfold_core.runtime.log import log
from turnfold_core.runtime.masking import mask
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.store.database import StoreBusy
from turnfold_core.store.views import Shown
from turnfold_core.view import transcript
from turnfold_core.view.frame import Form
from turnfold_core.view.view import Fold, View, apply, forms_of


@dataclass(frozen=True)
class Folded:
    view: View
    request: Request  # with the view applied
    reason: str | None = None  # why no more is folded
    warning: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # lists include the host's own values
    fields: Json = field(default_factory=dict)  # to set in the body, beside the history


class Compression:
    def __init__(
        self,
        services: Services,
        recall: str | None,
        *,
        keeps_originals: bool,
    ) -> None:
        self._keeps_originals = keeps_originals
        self._services = services
        self._recall = recall
        self.writer = FormWriter(services)

    async def fold(
        self, received: Received, request: Request, *, drop_thinking: bool = False
    ) -> Folded:
        """The view is stored already. With `drop_thinking`, the provider has refused that."""
        planned = await self._view_for(received, request, is_repair=drop_thinking)
        reason = self.writer.problem or planned.reason
        return Folded(planned.view, apply(planned.view, request), reason, planned.warning)

    def learn_from_reply(self, sent: Sent, reply: Reply) -> None:
        """Takes each successful reply. No strategy uses it."""

    def learn_from_refusal(self, sent: Sent, status: int, error: object) -> bool:
        """Whether folding the request again would answer the refusal. No strategy can."""
        return False

    def earlier_view(self, request: Request) -> View:
        return self._services.store.views.find(request)

    def turn_ended(self, session: Session) -> None:
        self.writer.turn_ended(session)

    def prewarm(self, sent: Sent, reply: Sequence[Message]) -> int:
        """Queues the spans that the next request will want, and says how many."""
        session, upcoming = sent.received.session, sent.next_turn(reply)
        self.turn_ended(session)
        jobs = self._plan(sent.received.endpoint, upcoming, sent.view, 0).jobs
        known = _known_length(sent, reply)
        return self._queue(session, upcoming, (s for s in jobs if s.stop <= known))

    def next_view(self, sent: Sent, reply: Sequence[Message]) -> View:
        """The view that the next turn's request will get, if it comes soon."""
        upcoming = sent.next_turn(reply)
        view = self._plan(sent.received.endpoint, upcoming, sent.view, 0).view
        if view.folded_to > _known_length(sent, reply):
            return sent.view
        session = sent.received.session
        self._report(session, self._keep_forms(session, upcoming, view, sent.view))
        return view

    def restore(self, session_id: str, entries: Iterable[Entry]) -> int:
        forms = [form for entry in entries if (form := form_in(entry))]
        self._services.store.views.add_forms(session_id, forms)
        return len(forms)

    async def _view_for(self, received: Received, request: Request, *, is_repair: bool) -> Plan:
        endpoint, earlier = received.endpoint, self.earlier_view(request)
        planned = Plan(earlier)
        if not received.is_side and not is_repair:
            planning = partial(self._plan, endpoint, request, earlier, received.idle_seconds)
            database = self._services.store.database
            planned = await database.off_loop(planning) if received.is_heavy else planning()
            self._queue(received.session, request, planned.jobs)
            rehearsal = partial(self._rehearse, endpoint, request, planned.view)
            self._services.background.when_idle(rehearsal)
        view = planned.view.with_stale(range(len(request.messages))) if is_repair else planned.view
        is_strict = is_repair or families.refuses_stale_thinking(endpoint.model)
        if is_strict and view.stale and not view.drops_stale:
            view = replace(view, drops_stale=True)
        try:
            # A title may go to a stricter model, which must not cost the conversation its thinking.
            if is_repair or not received.is_side:
                await self._keep(received, request, view, earlier)
        except StoreBusy as busy:
            return Plan(view if is_repair else earlier, reason=str(busy))
        return planned if view is planned.view else replace(planned, view=view)

    def _plan(self, endpoint: Endpoint, request: Request, earlier: View, idle: float) -> Plan:
        is_bound = earlier.drops_stale or families.binds_reasoning(endpoint.model)
        situation = Situation(
            self._services.settings.current.compress,
            CacheTerms.of(request, endpoint.prices),
            self._services.store.views.form,
            idle,
            endpoint.context_window,
            is_bound and not request.between_turns,
            self._recall,
            request.api.thinks_only_after_reasoning(request.body),
        )
        if request.flaw and situation.settings.enabled and situation.settings.model:
            return Plan(earlier, reason=request.flaw)
        try:
            return plan(request, earlier, situation)
        except Exception as error:
            # Failing open would undo the view that was sent, at the cost of cache and thinking.
            log.exception("Planning failed")
            return Plan(earlier, reason=f"turnfold failed on this request ({type(error).__name__})")

    def _rehearse(self, endpoint: Endpoint, request: Request, view: View) -> None:
        """While the model is busy, does the digest's share of the next request's work."""
        settings = self._services.settings.current.compress
        is_adaptive = settings.strategy == "adaptive"
        uses_digest = settings.model and (is_adaptive or settings.model == BUILTIN)
        if not settings.enabled or not uses_digest:
            return
        newest = request.messages[request.cuts[-2] :]
        for action in actions_in(newest):
            findings_of(action)
            if is_adaptive:
                excerpts_of(action)
        if is_adaptive and newest[-1].answers:
            # The next step is likely to have as many results as this one, and so the same spans.
            guess = request.with_messages([*request.messages, *newest])
            self._plan(endpoint, guess, view, 0)

    def _queue(self, session: Session, request: Request, spans: Iterable[range]) -> int:
        return sum(self.writer.add(session, request.span_key(s), request[s]) for s in spans)

    async def _keep(self, received: Received, request: Request, view: View, earlier: View) -> None:
        """Also on first sight of a view: it may be another session's, or its originals gone."""
        session, store = received.session, self._services.store
        is_known = not session.first_time("view", request.chain(request.opening + 1))
        if view is earlier and (is_known or not view.stale):
            return
        # Some hosts dress the newest message differently from how they send it later. Bound
        # thinking would not survive that anyway, and needs each branch to keep its own view.
        length = len(request.messages) if view.drops_stale else request.last_reply + 1

        def write() -> list[Form]:
            store.views.save(session.id, request, max(length, view.folded_to), view)
            return self._keep_forms(session, request, view, earlier if is_known else View())

        self._report(session, await store.database.commit(write, off_loop=received.is_heavy))

    def _keep_forms(
        self, session: Session, request: Request, view: View, earlier: View
    ) -> list[Form]:
        store, had = self._services.store, {fold.form.key for fold in earlier.folds}
        messages = zip(view.folds, forms_of(view, request), strict=True)
        new = [(fold, message) for fold, message in messages if fold.form.key not in had]
        if not new:
            return []
        added = store.views.add_forms(session.id, [fold.form for fold, _ in new])
        shown = [
            Shown(
                fold.form,
                mask(message.text),
                request.size(fold.span),
                message.tokens,
                self._archive(session, request, fold),
            )
            for fold, message in new
        ]
        store.views.show(session.id, shown)
        return added

    def _report(self, session: Session, added: list[Form]) -> None:
        for form in added:
            self._services.callbacks.entry_added(entry_for(session.id, form))

    def _archive(self, session: Session, request: Request, fold: Fold) -> list[str]:
        if not self._keeps_originals:
            return []
        steps = [(request.span_key(step)[:16], request[step]) for step in request.steps(fold.span)]
        texts = {key: partial(transcript.exact, messages) for key, messages in steps}
        self._services.store.originals.add(session.id, fold.form.id, texts)
        return [key for key, _ in steps]


def _known_length(sent: Sent, reply: Sequence[Message]) -> int:
    """How much of the next request is known already."""
    is_answer = not any(message.calls for message in reply)
    return len(sent.replayed.messages) + len(reply) * is_answer
