"""Zips a new reply's reasoning: once, however often the host reports the reply."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

from turnfold_core.conversation import tokens
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Message
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.caller import Declined, Payer
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import ModelError
from turnfold_core.reasoning import rules, swap, trace_writer
from turnfold_core.settings.schema import ReasoningZipSettings

UNREPORTED = "the host does not report replies, with onMessageEnd or onResponse"
TEMPLATE_DROPS = (
    "This model's chat template drops earlier reasoning, so zipping it"
    " saves storage but no prompt tokens."
)


class TemplateProbes(Protocol):
    async def is_llama(self, endpoint: Endpoint) -> bool: ...

    async def replays_reasoning(self, endpoint: Endpoint, options: Json | None) -> bool | None: ...


class Gate(Protocol):
    def __call__(
        self, received: Received, compactor: Endpoint, *, is_exact: bool, is_hurried: bool
    ) -> AbstractAsyncContextManager[Json]:
        """Gives the fields that pin a call. Raises `Declined` where it would cost the cache."""


class _ZipJob(NamedTuple):
    received: Received
    reasoning: str
    key: str | None  # none where the host is waiting, to store the trace itself
    is_exact: bool
    is_in_loop: bool


class _Trace(NamedTuple):
    text: str
    is_replayed: bool  # by the chat template


_Work = asyncio.Task[_Trace | None]


class Zipper:
    def __init__(
        self,
        services: Services,
        probes: TemplateProbes,
        gate: Gate,
        problem_changed: Callable[[Session, str | None], None],
    ) -> None:
        self._services = services
        self._problem_changed = problem_changed
        self._probes = probes
        self._gate = gate
        self._one_at_a_time = asyncio.Lock()
        self._work: WeakKeyDictionary[Received, dict[str, _Work]] = WeakKeyDictionary()
        self._problems: WeakKeyDictionary[Session, str | None] = WeakKeyDictionary()

    @property
    def _settings(self) -> ReasoningZipSettings:
        return self._services.settings.current.reasoning_zip

    def problem(self, session: Session) -> str | None:
        """Why the session's reasoning is not being zipped."""
        return self._problems.get(session)

    async def applies_to(self, received: Received, previous: Sent | None) -> bool:
        """Notes why not, for the status. Waits for a probe only where the request depends on it."""
        session, endpoint = received.session, received.endpoint
        why = rules.idle_because(self._settings, endpoint)
        if not why and self._settings.inject_prompt and not await self._suits_mode(endpoint):
            why = rules.NOT_LLAMA
        if not received.is_side:
            if why or self.problem(session) in (rules.NOT_LOCAL, rules.NOT_LLAMA, UNREPORTED):
                self._problems[session] = None if why == rules.OFF else why
            if not why and self._goes_unreported(received, previous):
                self._problems[session] = UNREPORTED
        return not why

    def prepare(self, received: Received, request: Request, *, is_zipped: bool) -> Request:
        """`request` with the traces that are ready, and the instruction to reason tersely."""
        settings, endpoint = self._settings, received.endpoint
        # A probe that goes unanswered must not bring the reasoning back.
        if settings.storage_mode != "off" and not rules.idle_because(settings, endpoint):
            request = swap.with_traces(
                request,
                self._services.store.traces,
                beside_calls=not rules.wants_reasoning_back(endpoint),
            )
        if settings.inject_prompt and is_zipped and not received.is_side:
            return request.with_instruction(trace_writer.TERSE_REASONING)
        return request

    async def zip(
        self, received: Received, reply: Sequence[Message], *, wait: bool, is_exact: bool
    ) -> dict[str, str]:
        """Traces by the reasoning that they replace; none yet without `wait`.

        `is_exact` says that the reply is known to belong to `received`.
        """
        settings = self._settings
        if received.is_side or rules.idle_because(settings, received.endpoint):
            return {}
        begun, keys = self._work.setdefault(received, {}), swap.keys_of(reply)
        is_in_loop = any(message.calls for message in reply)
        work: dict[str, _Work] = {}
        own: list[_Work] = []
        for reasoning in rules.zippable(reply, settings, received.endpoint):
            if (key := keys[reasoning]) not in begun:
                job = _ZipJob(received, reasoning, None if wait else key, is_exact, is_in_loop)
                begun[key] = self._services.background.start(self._run(job))
                own.append(begun[key])
            work[reasoning] = begun[key]
        if not wait or not work:
            return {}
        try:
            await asyncio.wait(work.values(), timeout=settings.compactor.timeout_ms / 1000)
        finally:
            given_up = [task for task in own if task.cancel()]
        if given_up:
            self._keep_original(received.session, trace_writer.too_slow(settings.compactor))
        return {text: trace.text for text, task in work.items() if (trace := _result(task))}

    async def finish(self, received: Received) -> bool:
        """Waits for the session's traces. Says whether this reply's will change the prompt."""
        if work := [task for begun in self._work_of(received.session) for task in begun.values()]:
            await asyncio.wait(work)
        traces = map(_result, self._work.get(received, {}).values())
        return any(trace and trace.is_replayed for trace in traces)

    async def _run(self, job: _ZipJob) -> _Trace | None:
        session, store = job.received.session, self._services.store.traces
        if not await self._suits_mode(job.received.endpoint):
            self._report(session, rules.NOT_LLAMA)
            return None
        try:
            # A host that is waiting does not queue behind background work.
            async with self._one_at_a_time if job.key else nullcontext():
                if job.key and (known := store.find([job.key])):
                    return _Trace(known[job.key], await self._is_replayed(job))
                text = await self._ask(job)
            trace = _Trace(text, await self._is_replayed(job))
            saving = tokens.count(job.reasoning) - tokens.count(text)
            store.add(session.id, job.key, text, saving, saving if trace.is_replayed else 0)
            self._report(session, None)
        except ModelError as error:
            self._keep_original(session, error)
            return None
        return trace

    async def _ask(self, job: _ZipJob) -> str:
        services, received, settings = self._services, job.received, self._settings
        main = services.registry.with_own_key(received.endpoint)
        endpoint = trace_writer.endpoint_for(main, settings.compactor)
        async with self._gate(
            received, endpoint, is_exact=job.is_exact, is_hurried=not job.key
        ) as slot:
            if why := rules.idle_because(self._settings, main):  # switched off meanwhile
                raise Declined(why)
            payer = Payer(received.session.id, "reasoningZip")
            return await trace_writer.trace_of(
                job.reasoning, services.caller, payer, endpoint, settings, slot
            )

    def _work_of(self, session: Session) -> list[dict[str, _Work]]:
        return [begun for received, begun in self._work.items() if received.session is session]

    def _goes_unreported(self, received: Received, previous: Sent | None) -> bool:
        if not previous or not previous.is_zipped or self._work_of(received.session):
            return False
        return received.follows(previous.received)

    async def _suits_mode(self, endpoint: Endpoint) -> bool:
        return self._settings.mode != "llama-only" or await self._probes.is_llama(endpoint)

    async def _is_replayed(self, job: _ZipJob) -> bool:
        """Templates keep the reasoning of a tool loop while it lasts. Unknown counts as kept."""
        if job.is_in_loop:
            return True
        received = job.received
        options = received.history.body.get("chat_template_kwargs")
        if await self._probes.replays_reasoning(received.endpoint, options) is not False:
            return True
        if received.session.first_time(TEMPLATE_DROPS):
            self._services.callbacks.inform(TEMPLATE_DROPS)
        return False

    def _keep_original(self, session: Session, error: Exception) -> None:
        if session.first_time("zip failed", str(error)):
            self._services.callbacks.warn(f"Reasoning was kept as it is: {error}")
        self._report(session, str(error))

    def _report(self, session: Session, problem: str | None) -> None:
        self._problems[session] = problem
        self._problem_changed(session, problem)


def _result(work: _Work) -> _Trace | None:
    """An unforeseen error has been logged, and leaves the reasoning as it is."""
    return work.result() if work.done() and not work.cancelled() and not work.exception() else None
