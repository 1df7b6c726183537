"""Zips a new reply's reasoning, and swaps traces into requests where the host kept its own."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Protocol

from turnfold_core import tokens
from turnfold_core.apis import families
from turnfold_core.body import Item
from turnfold_core.conversation import Message, Reasoning, Role, digest
from turnfold_core.jsontext import Json
from turnfold_core.models.caller import Declined, Payer
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import ModelError
from turnfold_core.reasoning import compactor, rules
from turnfold_core.request import Request
from turnfold_core.services import Services
from turnfold_core.session import Exchange
from turnfold_core.urls import is_local

_LLAMA_NAMES = ("llama-server", "llama.cpp", "llamacpp", "llama-cpp")
_LOCAL_NAMES = (*_LLAMA_NAMES, "ollama", "lmstudio", "local")


class LocalServer(Protocol):
    """What the zipper needs to know of llama.cpp."""

    async def is_llama(self, endpoint: Endpoint) -> bool: ...

    async def replays_reasoning(self, exchange: Exchange) -> bool | None: ...

    def slot_for(
        self, exchange: Exchange, compactor: Endpoint, is_exact: bool
    ) -> AbstractAsyncContextManager[Json]:
        """Raises `Declined` where a compactor call would evict this request's conversation."""


class Zipper:
    def __init__(self, services: Services, local: LocalServer) -> None:
        self._services = services
        self._local = local
        self._one_at_a_time = asyncio.Lock()
        self._pending: set[asyncio.Task[dict[str, str]]] = set()

    async def idle_because(self, endpoint: Endpoint) -> str | None:
        settings = self._services.settings.current.reasoning_zip
        name = endpoint.provider.lower()
        if not settings.enabled or settings.mode == "disabled":
            return "reasoning zip is off"
        if settings.mode == "local-only":
            local = (
                is_local(endpoint.base_url) if endpoint.base_url else name.startswith(_LOCAL_NAMES)
            )
            return None if local else "the mode is local-only, and this model is not local"
        if settings.mode == "llama-only" and not name.startswith(_LLAMA_NAMES):
            is_llama = is_local(endpoint.base_url) and await self._local.is_llama(endpoint)
            return None if is_llama else "the mode is llama-only, and this server is not llama.cpp"
        return None

    def compactor_url(self, endpoint: Endpoint) -> str:
        return self._services.settings.current.reasoning_zip.compactor.base_url or endpoint.base_url

    def prepare(self, request: Request, endpoint: Endpoint) -> Request:
        """A trace, once stored, is in every later request, so the view does not flap."""
        in_loops = not _wants_reasoning_back(endpoint)
        messages = list(request.messages)
        for reply in _replies(request):
            if in_loops or not any(message.calls for message in request[reply]):
                said = b"".join(request.keys[reply.start : reply.stop])
                messages[reply.start : reply.stop] = [
                    self._swapped(request, m, said) for m in request[reply]
                ]
        request = request.with_messages(messages)
        if self._services.settings.current.reasoning_zip.inject_prompt:
            return request.with_instruction(compactor.TERSE_REASONING)
        return request

    async def zip(
        self, exchange: Exchange, reply: Sequence[Message], *, wait: bool, is_exact: bool
    ) -> dict[str, str]:
        """Traces by the reasoning that they replace; none yet without `wait`.

        `is_exact` says that the reply is known to belong to `exchange`.
        """
        settings = self._services.settings.current.reasoning_zip
        if settings.storage_mode == "off" or await self.idle_because(exchange.endpoint):
            return {}
        pieces = rules.zippable(
            reply, settings, wants_reasoning_back=_wants_reasoning_back(exchange.endpoint)
        )
        if not pieces:
            return {}
        said = None if wait else b"".join(message.key for message in reply)
        work = self._zip_each(exchange, pieces, said, is_exact)
        if wait:
            return await work
        task = self._services.background.start(work)
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        return {}

    async def idle(self) -> None:
        if self._pending:
            await asyncio.wait(self._pending)

    async def _zip_each(
        self, exchange: Exchange, pieces: list[str], said: bytes | None, is_exact: bool
    ) -> dict[str, str]:
        services, session, traces = self._services, exchange.session, {}
        settings = services.settings.current.reasoning_zip
        endpoint = compactor.endpoint_for(exchange.endpoint, settings.compactor)
        for reasoning in pieces:
            key = None if said is None else _key(reasoning, said)
            if key and (not session.first_time("zipping", key) or services.store.traces.get(key)):
                continue
            try:
                if not endpoint.base_url:
                    raise Declined("neither the request nor reasoningZip.compactor gives a baseUrl")
                async with (
                    self._local.slot_for(exchange, endpoint, is_exact) as slot,
                    self._one_at_a_time,
                ):
                    payer = Payer(session.id, "reasoningZip")
                    trace = await compactor.trace_of(
                        reasoning, services.caller, payer, endpoint, settings, slot
                    )
            except ModelError as error:
                session.zip_problem = str(error)
                if session.first_time("zip failed", str(error)):
                    services.host.warn(f"Reasoning was kept as it is: {error}")
                continue
            traces[reasoning], session.zip_problem = trace, None
            saving = tokens.count(reasoning) - tokens.count(trace)
            exchange.trace_changes_prompt = await self._is_replayed(exchange)
            services.store.traces.add(
                session.id, key, trace, saving, saving * exchange.trace_changes_prompt
            )
        services.announce(session.id)
        return traces

    async def _is_replayed(self, exchange: Exchange) -> bool:
        is_replayed = await self._local.replays_reasoning(exchange) is not False
        if not is_replayed and exchange.session.first_time("template drops reasoning"):
            self._services.host.inform(
                "This model's chat template drops earlier reasoning, so zipping it"
                " saves storage but no prompt tokens."
            )
        return is_replayed

    def _swapped(self, request: Request, message: Message, said: bytes) -> Message:
        plain = [p.text for p in message.parts if type(p) is Reasoning and not p.sealed]
        if not plain:
            return message
        keys = message.item.derive("trace keys", said, lambda: [_key(text, said) for text in plain])
        found = (self._services.store.traces.get(key) for key in keys)
        traces = {text: trace for text, trace in zip(plain, found, strict=True) if trace}
        if not traces:
            return message
        return message.item.derive(
            "zipped", (request.api, traces), partial(_with_traces, request, message, traces)
        )


def _with_traces(request: Request, message: Message, traces: dict[str, str]) -> Message:
    zipped = request.api.with_reasoning(message.item.value(), lambda text: traces.get(text, text))
    return request.api.read(Item.of(zipped))


def _replies(request: Request) -> list[range]:
    replies: list[range] = []
    for at, message in enumerate(request.messages):
        if message.role is Role.ASSISTANT:
            follows = replies and replies[-1].stop == at
            replies.append(range(replies.pop().start if follows else at, at + 1))
    return replies


def _key(reasoning: str, said: bytes) -> str:
    """With what the reply said, so that an older reply with the same reasoning is left alone."""
    return digest(reasoning, said.hex()).hex()


def _wants_reasoning_back(endpoint: Endpoint) -> bool:
    named = families.wants_reasoning_back(endpoint.model, endpoint.provider, endpoint.base_url)
    return named and "llama" not in endpoint.provider.lower()
