"""Joins the features that share a local llama-server: slots, the zip's needs, and pre-fill."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from turnfold_core.apis.chat import Chat
from turnfold_core.jsontext import Json
from turnfold_core.llama.prefill import STAND_INS, prefill
from turnfold_core.llama.slots import Decision
from turnfold_core.llama.traffic import Traffic
from turnfold_core.models.caller import Declined
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.request import Request
from turnfold_core.services import Services
from turnfold_core.session import Exchange
from turnfold_core.urls import is_local, same_server, server_key


class LocalServers:
    def __init__(self, services: Services, traffic: Traffic) -> None:
        self._services = services
        self._traffic = traffic
        self._prefills: dict[str, asyncio.Task[None]] = {}
        self._templates: dict[tuple[str, str, str], bool] = {}

    async def is_llama(self, endpoint: Endpoint) -> bool:
        return (await self._traffic.facts(endpoint)).is_llama

    async def replays_reasoning(self, exchange: Exchange) -> bool | None:
        endpoint, options = exchange.endpoint, exchange.history.body.get("chat_template_kwargs")
        key = (endpoint.base_url, endpoint.model, repr(options))
        if key not in self._templates and is_local(endpoint.base_url):
            found = await self._traffic.server(endpoint).replays_reasoning(options)
            if found is not None:
                self._templates[key] = found
        return self._templates.get(key)

    def slot_for(
        self, exchange: Exchange, compactor: Endpoint, is_exact: bool
    ) -> AbstractAsyncContextManager[Json]:
        """The compactor runs under the very decision that its request was sent under."""
        settings = self._services.settings.current.reasoning_zip.llama_cpp_slots
        decision = self._traffic.decision(exchange)
        is_shared = same_server(compactor.base_url, exchange.endpoint.base_url)
        if is_shared and (decision or (settings.enabled and is_local(compactor.base_url))):
            if not decision or decision.settings != settings:
                raise Declined("the slot settings changed while the reply was being written")
            if not is_exact:
                raise Declined(
                    "requests overlapped, and without a requestId their slots cannot be told apart"
                )
        elif settings.enabled is not True:
            decision = None
        return self._traffic.side_call(compactor, decision or Decision(settings))

    async def prefill(self, exchange: Exchange, upcoming: Callable[[str], Request]) -> None:
        """`upcoming` gives the next request as it will be sent, with a stand-in for its prompt."""
        endpoint = exchange.endpoint
        is_wanted = self._services.settings.current.compress.prefill and is_local(endpoint.base_url)
        if not is_wanted or not isinstance(endpoint.api, Chat):
            return
        bodies = [upcoming(prompt).to_body().value() for prompt in STAND_INS]
        if exchange.session.main is not exchange or self._traffic.is_running(endpoint):
            return
        decision, own_slot = self._traffic.decision(exchange), exchange.history.body.get("id_slot")
        slot = own_slot if own_slot is not None else decision and decision.main
        self.cancel_prefill(endpoint)
        work = prefill(self._traffic.server(endpoint), bodies, slot)
        task = self._prefills[server_key(endpoint.base_url)] = self._services.background.start(work)
        await asyncio.wait([task])

    def cancel_prefill(self, endpoint: Endpoint) -> asyncio.Task[None] | None:
        """Gives the task, which ends once its connection is closed."""
        task = self._prefills.pop(server_key(endpoint.base_url), None) if self._prefills else None
        return task if task and task.cancel() else None
