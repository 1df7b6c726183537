"""The one slot policy, for main requests and for every call that turnfold makes to their server.

Our calls wait while a main request is running, since unified slots share one pool, and
overfilling it fails both.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakSet

from turnfold_core.apis.anthropic import Anthropic
from turnfold_core.host import Host
from turnfold_core.jsontext import Json
from turnfold_core.llama import slots
from turnfold_core.llama.server import Facts, Server
from turnfold_core.llama.slots import Decision
from turnfold_core.models.caller import Declined
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import Http
from turnfold_core.session import Exchange
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.urls import is_local, same_server, server_key

FLAGS_ADVICE = (
    "On this llama-server, pinning slots loses the conversation's cache, so turnfold has stopped"
    " pinning. To pin safely, start it with --no-cache-idle-slots or --cache-ram 0."
)
_POLL_SECONDS = 2
_LONGEST_WAIT_POLLS = 300
_LOST_BELOW = 0.2  # of the tokens that should have come from the cache


@dataclass
class _Line:
    """The state of one server."""

    running: WeakSet[Exchange] = field(default_factory=WeakSet)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    probe: asyncio.Task[Facts] | None = None
    first_look: asyncio.Task[Facts] | None = None
    facts: Facts | None = None  # the latest
    decision: Decision | None = None  # the latest
    pinned_calls: int = 0  # since the last main request reported its timings
    evaluated: list[bytes] = field(default_factory=list)  # that request's messages
    pinning_hurts: bool = False


class Traffic:
    def __init__(self, settings: LayeredSettings, http: Http, host: Host) -> None:
        self._settings = settings
        self._http = http
        self._host = host
        self._lines: dict[str, _Line] = {}
        self._decisions: WeakKeyDictionary[Exchange, Decision] = WeakKeyDictionary()
        self._host_reports_ends = False

    def server(self, endpoint: Endpoint) -> Server:
        headers = endpoint.call_headers
        compactor = self._settings.current.reasoning_zip.compactor
        if compactor.api_key and same_server(
            compactor.base_url or endpoint.base_url, endpoint.base_url
        ):
            headers["authorization"] = f"Bearer {compactor.api_key}"
        return Server(self._http, endpoint.base_url, endpoint.model, headers)

    async def facts(self, endpoint: Endpoint) -> Facts:
        """As last seen, unless the server could not say then."""
        line = self._line(endpoint)
        if not line.facts or line.facts.trouble:
            line.facts = await self.server(endpoint).describe()
        return line.facts

    def context_window(self, endpoint: Endpoint) -> int | None:
        """As last seen. The first ask starts a probe, and does not wait for it."""
        line = self._line(endpoint)
        if (
            not line.facts
            and not line.first_look
            and self._settings.current.compress.strategy == "adaptive"
        ):
            line.first_look = asyncio.create_task(self.facts(endpoint))
        return line.facts.context if line.facts else None

    async def admit(self, exchange: Exchange, side_urls: Sequence[str]) -> Json:
        """Notes that a main request is starting, and gives the fields that pin it."""
        endpoint, body = exchange.endpoint, exchange.history.body
        if not endpoint.base_url:
            return {}
        line = self._line(endpoint)
        line.running -= {other for other in line.running if other.session is exchange.session}
        line.running.add(exchange)
        shared = any(same_server(url, endpoint.base_url) for url in side_urls)
        decision = (
            await self._decide(endpoint, body.get("id_slot"), shared=shared) if side_urls else None
        )
        line.decision = decision
        if not decision:
            return {}
        self._decisions[exchange] = decision
        if decision.caution and exchange.session.first_time(decision.caution):
            self._host.warn(f"The conversation may lose its cache: {decision.caution}.")
        return slots.fields(decision.main)

    def decision(self, exchange: Exchange) -> Decision | None:
        return self._decisions.get(exchange)

    def is_running(self, endpoint: Endpoint) -> bool:
        return bool(self._line(endpoint).running)

    def release(self, exchange: Exchange, *, by_reply: bool = True) -> None:
        self._host_reports_ends |= by_reply
        line = self._line(exchange.endpoint)
        line.running.discard(exchange)
        line.ended.set()

    def observe(self, exchange: Exchange, timings: Json) -> None:
        """Learns from a reply's timings whether our pinned calls evicted the conversation."""
        cached, evaluated = timings.get("cache_n"), timings.get("prompt_n")
        if not isinstance(cached, int) or not isinstance(evaluated, int):
            return
        line, sent, decision = self._line(exchange.endpoint), exchange.sent, self.decision(exchange)
        follows = line.evaluated and sent.keys[: len(line.evaluated)] == line.evaluated
        share = (
            (sent.fixed_tokens + sent.size(range(len(line.evaluated)))) / sent.tokens
            if follows
            else 0
        )
        was_awake = not (line.facts and line.facts.is_sleeping)
        is_lost = cached < _LOST_BELOW * share * (cached + evaluated) and was_awake
        is_auto = decision and decision.settings.enabled == "auto" and decision.side is not None
        if decision and is_auto and is_lost and line.pinned_calls and not line.pinning_hurts:
            self._host.warn(FLAGS_ADVICE)
            line.pinning_hurts = True
            line.decision = self._decisions[exchange] = Decision(decision.settings)
        line.pinned_calls, line.evaluated = 0, sent.keys

    @asynccontextmanager
    async def side_call(
        self, endpoint: Endpoint, decision: Decision | None = None
    ) -> AsyncIterator[Json]:
        """Waits for the server to be free, and gives the fields that pin one of our calls."""
        line = self._lines.get(server_key(endpoint.base_url))
        if line and is_local(endpoint.base_url):
            await self._wait_for_main(line, endpoint)
        if line and not decision:
            decision = line.decision
            if (
                decision
                and decision.settings != self._settings.current.reasoning_zip.llama_cpp_slots
            ):
                decision = await self._decide(endpoint, None, shared=True)
        if decision and decision.refusal:
            raise Declined(f"the call would evict the conversation's cache ({decision.refusal})")
        slot = decision.side if decision else None
        if line and slot is not None:
            line.pinned_calls += 1
        yield slots.fields(slot)

    async def _decide(
        self, endpoint: Endpoint, explicit: object, *, shared: bool
    ) -> Decision | None:
        settings = self._settings.current.reasoning_zip.llama_cpp_slots
        own_slot = explicit if isinstance(explicit, int) else None
        if not settings.enabled or not (
            is_local(endpoint.base_url) or "llama" in endpoint.provider.lower()
        ):
            return None
        if settings.enabled is True:
            return slots.forced(settings, own_slot)
        if not shared:
            return None
        # llama-server ignores id_slot on its Anthropic endpoint.
        can_pin = not self._line(endpoint).pinning_hurts and not isinstance(endpoint.api, Anthropic)
        return slots.probed(settings, own_slot, await self._inspect(endpoint), can_pin=can_pin)

    async def _inspect(self, endpoint: Endpoint) -> Facts:
        """A fresh probe, shared among those who ask while it is under way."""
        line = self._line(endpoint)
        if not line.probe or line.probe.done():
            line.probe = asyncio.create_task(self.server(endpoint).inspect())
        line.facts = await asyncio.shield(line.probe)
        return line.facts

    async def _wait_for_main(self, line: _Line, endpoint: Endpoint) -> None:
        """For a host that never says when a request ends, asks the server instead."""
        if line.running and not (await self.facts(endpoint)).is_llama and not line.decision:
            return
        for _ in range(_LONGEST_WAIT_POLLS):
            if not line.running:
                return
            line.ended.clear()
            try:
                await asyncio.wait_for(line.ended.wait(), _POLL_SECONDS)
            except TimeoutError:
                if not self._host_reports_ends and not (await self._inspect(endpoint)).is_busy:
                    break
        line.running.clear()

    def _line(self, endpoint: Endpoint) -> _Line:
        key = server_key(endpoint.base_url)
        return self._lines.get(key) or self._lines.setdefault(key, _Line())
