"""The one slot policy, for a host's requests and for every call that turnfold makes beside them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.openai_cache import OpenAiCache
from turnfold_core.formats.request import Request
from turnfold_core.llama import slots
from turnfold_core.llama.prefill import STAND_INS, Prefill, can_prefill
from turnfold_core.llama.probes import Probes
from turnfold_core.llama.running import Running
from turnfold_core.llama.slots import Decision
from turnfold_core.models.caller import Declined
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.local import may_be_llama
from turnfold_core.pipeline.session import Exchange
from turnfold_core.runtime.background import Background
from turnfold_core.runtime.host import Host
from turnfold_core.runtime.urls import same_server, server_key
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.schema import SlotSettings

FLAGS_ADVICE = (
    "On this llama-server, pinning slots loses the conversation's cache, so turnfold has stopped"
    " pinning. To pin safely, start it with --no-cache-idle-slots or --cache-ram 0."
)


@dataclass
class _Line:
    """The state of one server."""

    endpoint: Endpoint  # of the latest turn request
    running: Running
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


class _Ticket(NamedTuple):
    """What a turn request was sent under."""

    decision: Decision | None = None
    side_urls: Sequence[str] = ()
    at_stake: Request | None = None


class Traffic:
    def __init__(
        self, settings: LayeredSettings, probes: Probes, background: Background, host: Host
    ) -> None:
        self._settings = settings
        self._probes = probes
        self._background = background
        self._host = host
        self._lines: dict[str, _Line] = {}
        self._tickets: WeakKeyDictionary[Exchange, _Ticket] = WeakKeyDictionary()

    async def admit(self, exchange: Exchange, side_urls: Sequence[str]) -> Json:
        """Notes that a request is starting, and gives the fields that pin it.

        `side_urls` are the servers that turnfold may call on its account.
        """
        endpoint, own = exchange.endpoint, slots.own_slot(exchange.history)
        line = self._lines.setdefault(
            server_key(endpoint.base_url), _Line(endpoint, Running(self._probes))
        )
        if not exchange.is_side:
            line.running.add(exchange)
        deciding = self._decide(line, endpoint, own, side_urls)
        prefill, line.prefill = line.prefill, None
        if prefill:
            decision, prefilled = await asyncio.gather(deciding, prefill.interrupt())
        else:
            decision, prefilled = await deciding, None
        if exchange.is_side:
            # A title would take the least recently used slot. A summary finds the conversation's.
            is_title = own is None and not exchange.history.last_reply
            return self._side_fields(line, decision) if is_title else {}
        line.endpoint, line.decision = endpoint, decision
        self._tickets[exchange] = _Ticket(decision, side_urls, line.begin(exchange.sent))
        slot = decision.main if decision else None
        if decision and slot is not None and slot == decision.side:
            self._warn_of_collision(exchange, slot)
        if slot is None and line.prefilled_for == exchange.session.id:
            slot = prefilled
        return slots.fields(slot if own is None else None)

    def release(self, exchange: Exchange, *, by_reply: bool = True) -> None:
        """Notes that a request has ended."""
        if line := self._line(exchange.endpoint):
            line.running.remove(exchange, by_reply=by_reply)

    def observe(self, exchange: Exchange, timings: Json) -> None:
        if line := self._line(exchange.endpoint):
            self._learn(line, self._ticket(exchange), exchange.sent, timings)

    @asynccontextmanager
    async def side_call(self, endpoint: Endpoint) -> AsyncIterator[Json]:
        """Waits for the server to be free, and gives the fields that pin one of our calls."""
        if not (line := self._line(endpoint)):
            yield {}
            return
        line.cancel_prefill()  # it would share the pool, or make a compaction queue behind it
        await line.running.wait(line.endpoint)
        decision = line.decision
        if not decision or decision.settings != self._slot_settings:
            decision = await self._decide(line, line.endpoint, None, [line.endpoint.base_url])
            if decision and decision.settings.enabled == "auto":
                decision = decision._replace(side=None)  # the conversation may be in any slot
        yield self._permitted(line, decision)

    def compactor_call(
        self, exchange: Exchange, compactor: Endpoint, *, is_exact: bool, is_hurried: bool
    ) -> AbstractAsyncContextManager[Json]:
        """As `side_call`, under the very decision that the reply's request was sent under."""
        settings, decision = self._slot_settings, self._ticket(exchange).decision
        if not may_be_llama(compactor):
            decision = None
        elif not same_server(compactor.base_url, exchange.endpoint.base_url):
            decision = slots.forced(settings, None) if settings.enabled is True else None
        elif (decision.settings != settings) if decision else settings.enabled:
            raise Declined("the reply's request was not sent under the current slot settings")
        elif settings.enabled == "auto" and not is_exact:
            raise Declined("without a requestId, the reply cannot be matched to one request")
        return self._call_under(decision, compactor, is_hurried)

    async def prefill(
        self, exchange: Exchange, upcoming: Callable[[str], Request], *, reply_changed: bool
    ) -> None:
        """`upcoming` gives the next request as it will be sent, with a stand-in for its prompt."""
        line = self._line(exchange.endpoint)
        if not line or not self._settings.current.compress.prefill:
            return
        requests = [upcoming(prompt) for prompt in STAND_INS]
        differs = reply_changed or not slots.extends(requests[0], exchange.sent)
        if not differs or not can_prefill(requests[0]):
            return
        bodies = [request.to_body().value() for request in requests]
        if line.prefill and line.prefill.bodies == bodies:  # the turn's end was reported twice
            await asyncio.wait([line.prefill.task])
            return
        line.cancel_prefill()
        server, free_slot = (
            self._probes.server(exchange.endpoint),
            partial(self._next_slot, line, exchange),
        )
        line.prefill = prefill = Prefill(self._background, server, bodies, free_slot)
        line.prefilled_for = exchange.session.id
        await asyncio.wait([prefill.task])
        if not prefill.task.cancelled() and (timings := prefill.task.result()):
            # It pays for an eviction in the next request's stead, which would hide the loss.
            ticket = self._ticket(exchange)._replace(at_stake=line.begin(exchange.sent))
            self._learn(line, ticket, requests[0], timings)

    @property
    def _slot_settings(self) -> SlotSettings:
        return self._settings.current.reasoning_zip.llama_cpp_slots

    async def _decide(
        self, line: _Line, endpoint: Endpoint, own: int | None, side_urls: Sequence[str]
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
        return slots.probed(settings, own, facts, can_pin=takes_slot and not line.pinning_hurts)

    async def _next_slot(self, line: _Line, exchange: Exchange) -> int | None:
        """Decided afresh: the last request may have found its model still loading."""
        await line.running.wait(exchange.endpoint)
        if (own := slots.own_slot(exchange.history)) is not None:
            return own
        side_urls = self._ticket(exchange).side_urls
        decision = await self._decide(line, exchange.endpoint, None, side_urls)
        return decision.main if decision else None

    @asynccontextmanager
    async def _call_under(
        self, decision: Decision | None, endpoint: Endpoint, is_hurried: bool
    ) -> AsyncIterator[Json]:
        if line := self._line(endpoint):
            await line.running.wait(line.endpoint, is_hurried=is_hurried)
        yield self._permitted(line, decision)

    def _permitted(self, line: _Line | None, decision: Decision | None) -> Json:
        if decision and decision.refusal:
            raise Declined(f"the call would evict the conversation's cache ({decision.refusal})")
        return self._side_fields(line, decision)

    def _side_fields(self, line: _Line | None, decision: Decision | None) -> Json:
        if not decision or decision.side is None:
            return {}
        if line and decision.settings.enabled == "auto":
            if line.pinning_hurts:
                return {}
            line.has_side_call = True
        return slots.fields(decision.side)

    def _learn(self, line: _Line, ticket: _Ticket, sent: Request, timings: Json) -> None:
        decision, _, at_stake = ticket
        if line.pinning_hurts or not at_stake or not decision or decision.main is None:
            return
        if not decision.is_cold and slots.lost_cache(at_stake, sent, timings):
            line.pinning_hurts = True
            self._host.warn(FLAGS_ADVICE)

    def _warn_of_collision(self, exchange: Exchange, slot: int) -> None:
        if exchange.session.first_time("slots collide", slot):
            self._host.warn(
                f"The conversation may lose its cache: its id_slot {slot} is the compactor's too."
            )

    def _ticket(self, exchange: Exchange) -> _Ticket:
        return self._tickets.get(exchange, _Ticket())

    def _line(self, endpoint: Endpoint) -> _Line | None:
        if endpoint.base_url:
            return self._lines.get(server_key(endpoint.base_url))
        # A call through the host names only its provider.
        lines = self._lines.values()
        return next((line for line in lines if line.endpoint.provider == endpoint.provider), None)
