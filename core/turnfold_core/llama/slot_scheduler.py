"""The one slot policy, for a host's requests and for every call that turnfold makes beside them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.openai_cache import OpenAiCache
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.llama import slots
from turnfold_core.llama.active_requests import ActiveRequests
from turnfold_core.llama.prefill import STAND_INS, Prefill, can_prefill
from turnfold_core.llama.probes import Probes
from turnfold_core.llama.slots import Decision
from turnfold_core.models.caller import Declined
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.local import may_be_llama
from turnfold_core.models.registry import Registry
from turnfold_core.runtime.background import Background
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.runtime.urls import same_server, server_key
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.schema import SlotSettings

FLAGS_ADVICE = (
    "On this llama-server, pinning slots loses the conversation's cache, so turnfold has stopped"
    " pinning. To pin safely, start it with --no-cache-idle-slots or --cache-ram 0."
)


@dataclass
class _ServerState:
    """The state of one server."""

    endpoint: Endpoint  # of the latest turn request
    active: ActiveRequests
    decision: Decision | None = None  # for that request
    cached: Request | None = None  # what the conversation's slot should hold
    has_side_call: bool = False  # a pinned one, since then
    pinning_hurts: bool = False
    prefill: Prefill | None = None
    prefilled_for: str = ""  # a session's id

    def begin(self, request: Request) -> Request | None:
        """What the slot held before `request`, if a pinned call has put that to the test."""
        at_stake = self.cached if self.has_side_call else None
        self.cached, self.has_side_call = request, False
        return at_stake

    def cancel_prefill(self) -> None:
        if self.prefill and self.prefill.task.cancel():
            self.prefill = None


class _Admission(NamedTuple):
    """What a turn request was sent under."""

    decision: Decision | None = None
    side_urls: Sequence[str] = ()
    at_stake: Request | None = None


class SlotScheduler:
    def __init__(
        self,
        settings: LayeredSettings,
        registry: Registry,
        probes: Probes,
        background: Background,
        callbacks: Callbacks,
    ) -> None:
        self._settings = settings
        self._registry = registry
        self._probes = probes
        self._background = background
        self._callbacks = callbacks
        self._states: dict[str, _ServerState] = {}
        self._admissions: WeakKeyDictionary[Received, _Admission] = WeakKeyDictionary()

    def with_servers_window(self, endpoint: Endpoint) -> Endpoint:
        """A llama-server is often started with less context than its model can take."""
        if not may_be_llama(endpoint) or not self._settings.current.compress.model:
            return endpoint
        windows = (endpoint.context_window, self._probes.context_window(endpoint))
        return replace(endpoint, context_window=min(filter(None, windows), default=None))

    async def admit(self, sent: Sent) -> Json:
        """Notes that a request is starting, and gives the fields that pin it."""
        received, endpoint = sent.received, sent.received.endpoint
        if not may_be_llama(endpoint):
            return {}
        own, side_urls = slots.own_slot(received.history), self._side_urls(sent)
        state = self._states.setdefault(
            server_key(endpoint.base_url), _ServerState(endpoint, ActiveRequests(self._probes))
        )
        if not received.is_side:
            state.active.add(received)
        deciding = self._decide(state, endpoint, own, side_urls)
        prefill, state.prefill = state.prefill, None
        if prefill:
            decision, prefilled = await asyncio.gather(deciding, prefill.interrupt())
        else:
            decision, prefilled = await deciding, None
        if received.is_side:
            # A title would take the least recently used slot. A summary finds the conversation's.
            is_title = own is None and not received.history.last_reply
            return self._side_fields(state, decision) if is_title else {}
        state.endpoint, state.decision = endpoint, decision
        self._admissions[received] = _Admission(decision, side_urls, state.begin(sent.request))
        slot = decision.main if decision else None
        if decision and slot is not None and slot == decision.side:
            self._warn_of_collision(received, slot)
        if slot is None and state.prefilled_for == received.session.id:
            slot = prefilled
        return slots.fields(slot if own is None else None)

    def release(self, received: Received, *, by_reply: bool = True) -> None:
        """Notes that a request has ended."""
        if state := self._state_of(received.endpoint):
            state.active.remove(received, by_reply=by_reply)

    def observe(self, sent: Sent, timings: Json) -> None:
        received = sent.received
        if state := self._state_of(received.endpoint):
            self._learn(state, self._admission(received), sent.request, timings)

    @asynccontextmanager
    async def side_call(self, endpoint: Endpoint) -> AsyncIterator[Json]:
        """Waits for the server to be free, and gives the fields that pin one of our calls."""
        if not (state := self._state_of(endpoint)):
            yield {}
            return
        state.cancel_prefill()  # it would share the pool, or make a compaction queue behind it
        await state.active.wait(state.endpoint)
        decision = state.decision
        if not decision or decision.settings != self._slot_settings:
            decision = await self._decide(state, state.endpoint, None, [state.endpoint.base_url])
            if decision and decision.settings.enabled == "auto":
                decision = decision._replace(side=None)  # the conversation may be in any slot
        yield self._permitted(state, decision)

    def trace_call(
        self, received: Received, compactor: Endpoint, *, is_exact: bool, is_hurried: bool
    ) -> AbstractAsyncContextManager[Json]:
        """As `side_call`, under the very decision that the reply's request was sent under."""
        settings, decision = self._slot_settings, self._admission(received).decision
        if not may_be_llama(compactor):
            decision = None
        elif not same_server(compactor.base_url, received.endpoint.base_url):
            decision = slots.forced(settings, None) if settings.enabled is True else None
        elif (decision.settings != settings) if decision else settings.enabled:
            raise Declined("the reply's request was not sent under the current slot settings")
        elif settings.enabled == "auto" and not is_exact:
            raise Declined("without a requestId, the reply cannot be matched to one request")
        return self._call_under(decision, compactor, is_hurried)

    async def prefill(
        self, sent: Sent, upcoming: Callable[[str], Request], *, reply_changed: bool
    ) -> None:
        """`upcoming` gives the next request as it will be sent, with a stand-in for its prompt."""
        received = sent.received
        state = self._state_of(received.endpoint)
        if not state or not self._settings.current.compress.prefill:
            return
        requests = [upcoming(prompt) for prompt in STAND_INS]
        differs = reply_changed or not slots.extends(requests[0], sent.request)
        if not differs or not can_prefill(requests[0]):
            return
        bodies = [request.to_body().value() for request in requests]
        if state.prefill and state.prefill.bodies == bodies:  # the turn's end was reported twice
            await asyncio.wait([state.prefill.task])
            return
        state.cancel_prefill()
        server, free_slot = (
            self._probes.server(received.endpoint),
            partial(self._next_slot, state, received),
        )
        state.prefill = prefill = Prefill(self._background, server, bodies, free_slot)
        state.prefilled_for = received.session.id
        await asyncio.wait([prefill.task])
        if not prefill.task.cancelled() and (timings := prefill.task.result()):
            # The pre-fill restores a cache that was lost, so the next request's timings would not
            # show the loss. The pre-fill's own timings do.
            admission = self._admission(received)._replace(at_stake=state.begin(sent.request))
            self._learn(state, admission, requests[0], timings)

    @property
    def _slot_settings(self) -> SlotSettings:
        return self._settings.current.reasoning_zip.llama_cpp_slots

    def _side_urls(self, sent: Sent) -> list[str]:
        """The servers that turnfold itself may call on this request's account."""
        settings, url_of = self._settings.current, self._registry.base_url_of
        trace_url = settings.reasoning_zip.compactor.base_url or sent.received.endpoint.base_url
        urls = [
            url_of(settings.compress.model if settings.compress.enabled else None),
            url_of(settings.compaction.compaction_model),
            trace_url if sent.is_zipped else "",
        ]
        return [url for url in urls if url]

    async def _decide(
        self, state: _ServerState, endpoint: Endpoint, own: int | None, side_urls: Sequence[str]
    ) -> Decision | None:
        settings = self._slot_settings
        if not settings.enabled or not side_urls:
            return None
        takes_slot = isinstance(endpoint.api, OpenAiCache)  # /v1/messages ignores id_slot
        if settings.enabled is True:
            return slots.forced(settings, own) if takes_slot else Decision(settings)
        if not any(same_server(url, endpoint.base_url) for url in side_urls):
            return None
        facts = await self._probes.inspect(endpoint)
        return slots.probed(settings, own, facts, can_pin=takes_slot and not state.pinning_hurts)

    async def _next_slot(self, state: _ServerState, received: Received) -> int | None:
        """Decided afresh: the last request may have found its model still loading."""
        await state.active.wait(received.endpoint)
        if (own := slots.own_slot(received.history)) is not None:
            return own
        side_urls = self._admission(received).side_urls
        decision = await self._decide(state, received.endpoint, None, side_urls)
        return decision.main if decision else None

    @asynccontextmanager
    async def _call_under(
        self, decision: Decision | None, endpoint: Endpoint, is_hurried: bool
    ) -> AsyncIterator[Json]:
        if state := self._state_of(endpoint):
            await state.active.wait(state.endpoint, is_hurried=is_hurried)
        yield self._permitted(state, decision)

    def _permitted(self, state: _ServerState | None, decision: Decision | None) -> Json:
        if decision and decision.refusal:
            raise Declined(f"the call would evict the conversation's cache ({decision.refusal})")
        return self._side_fields(state, decision)

    def _side_fields(self, state: _ServerState | None, decision: Decision | None) -> Json:
        if not decision or decision.side is None:
            return {}
        if state and decision.settings.enabled == "auto":
            if state.pinning_hurts:
                return {}
            state.has_side_call = True
        return slots.fields(decision.side)

    def _learn(
        self, state: _ServerState, admission: _Admission, sent: Request, timings: Json
    ) -> None:
        decision, _, at_stake = admission
        if state.pinning_hurts or not at_stake or not decision or decision.main is None:
            return
        if not decision.is_cold and slots.lost_cache(at_stake, sent, timings):
            state.pinning_hurts = True
            self._callbacks.warn(FLAGS_ADVICE)

    def _warn_of_collision(self, received: Received, slot: int) -> None:
        if received.session.first_time("slots collide", slot):
            self._callbacks.warn(
                f"The conversation may lose its cache: its id_slot {slot} is the compactor's too."
            )

    def _admission(self, received: Received) -> _Admission:
        return self._admissions.get(received, _Admission())

    def _state_of(self, endpoint: Endpoint) -> _ServerState | None:
        if endpoint.base_url:
            return self._states.get(server_key(endpoint.base_url))
        # A call through the host names only its provider.
        states = self._states.values()
        return next(
            (state for state in states if state.endpoint.provider == endpoint.provider), None
        )
