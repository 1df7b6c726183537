"""Probes one llama-server, without waking it or making it load a model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import httpx2

from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import WRONG_SHAPE
from turnfold_core.models.http import Http, ModelError, refusal
from turnfold_core.runtime.urls import server_root

PROBE_SECONDS = 1
NO_ANSWER = (ModelError, *WRONG_SHAPE)
_RENDER_SECONDS = 5
_MARKER = "zq7marker"
_TROUBLES = {401: "it needs an API key", 503: "it is still loading its model"}


@dataclass(frozen=True)
class Facts:
    is_llama: bool = False
    trouble: str | None = None  # why the rest is unknown
    slots: int | None = None
    is_busy: bool | None = None
    is_sleeping: bool = False
    is_router: bool = False
    context: int | None = None  # of one slot
    is_reachable: bool = True

    @property
    def is_ready(self) -> bool:
        return self.is_llama and not self.trouble and not self.is_sleeping


@dataclass(frozen=True)
class Server:
    http: Http
    base_url: str
    model: str
    headers: Mapping[str, str]
    routed: bool = False  # tell a router which model is meant, and not to load it

    def knowing(self, facts: Facts) -> "Server":
        return replace(self, routed=facts.is_router)

    async def describe(self) -> Facts:
        """From `/props`, which leaves a sleeping server asleep."""
        facts = await self._props()
        return await self.knowing(facts)._props() if facts.is_router else facts

    async def inspect(self) -> Facts:
        """Adds what `/slots` shows."""
        facts = await self.describe()
        if facts.is_sleeping or not facts.is_reachable or (facts.trouble and facts.is_llama):
            return facts
        try:
            busy = await self.knowing(facts).busy_slots()
        except NO_ANSWER as error:
            # The server answers between batches, so silence means that it is at work.
            is_late = isinstance(error, ModelError) and error.status == HTTPStatus.REQUEST_TIMEOUT
            trouble = "its /slots endpoint does not answer"
            return replace(facts, slots=None, trouble=trouble, is_busy=is_late or None)
        return replace(
            facts, is_llama=True, trouble=None, slots=len(busy), is_busy=any(busy.values())
        )

    async def is_llama(self) -> bool | None:
        """None while nothing answers."""
        facts = await self.inspect()
        if not facts.is_llama and facts.is_reachable:
            # A reverse proxy may pass on /v1 alone, under its own name.
            with suppress(*NO_ANSWER):
                models = _content(await self._get("/v1/models"))["data"]
                return any(model["owned_by"] == "llamacpp" for model in models)
        return facts.is_llama if facts.is_reachable else None

    async def busy_slots(self, seconds: float = PROBE_SECONDS) -> dict[int, bool]:
        """Whether each slot is at work, by id. Wakes a sleeping server."""
        slots = _content(await self._get("/slots", seconds))
        return {int(slot["id"]): bool(slot.get("is_processing")) for slot in slots}

    async def rendered(self, body: Json, seconds: float = _RENDER_SECONDS) -> str:
        """The prompt that the chat template makes of a request."""
        return str((await self.post("/apply-template", body, seconds=seconds))["prompt"])

    async def replays_reasoning(self, options: Json | None = None) -> bool | None:
        """Whether the template shows the model its earlier turns' reasoning; none if unknown."""
        messages = [
            {"role": "user", "content": "one"},
            {"role": "assistant", "content": "two", "reasoning_content": _MARKER},
            {"role": "user", "content": "three"},
        ]
        body = {"messages": messages, **({"chat_template_kwargs": options} if options else {})}
        facts = await self.describe()
        if facts.is_reachable and not facts.is_sleeping and not (facts.is_router and facts.trouble):
            with suppress(*NO_ANSWER):
                return _MARKER in await self.knowing(facts).rendered(body, PROBE_SECONDS)
        return None

    async def post(self, path: str, body: Json, *, seconds: float) -> Any:
        return _content(await self._send(path, {**body, "model": self.model}, seconds))

    async def _props(self) -> Facts:
        known = Facts(is_llama=self.routed, is_router=self.routed)
        try:
            response = await self._get("/props")
        except ModelError as error:
            return replace(known, trouble=str(error), is_reachable=False)
        if response.headers.get("server", "").startswith("llama.cpp"):
            known = replace(known, is_llama=True)
        if not response.is_success:
            return replace(known, trouble=self._trouble(response.status_code))
        try:
            props = response.json()
            return Facts(
                known.is_llama or "total_slots" in props,
                slots=int(props.get("total_slots", 0)) or None,
                is_sleeping=bool(props.get("is_sleeping")),
                is_router=self.routed or props.get("role") == "router",
                context=int(props.get("default_generation_settings", {}).get("n_ctx", 0)) or None,
            )
        except WRONG_SHAPE:
            return replace(known, trouble="/props is not what llama-server sends")

    def _trouble(self, status: int) -> str | None:
        if status in _TROUBLES:
            return _TROUBLES[status]
        if self.routed:
            return "the model is not loaded"
        return None if status == HTTPStatus.NOT_FOUND else f"/props gave HTTP {status}"

    async def _get(self, path: str, seconds: float = PROBE_SECONDS) -> httpx2.Response:
        """A router hangs up on connections that it has offered to keep, so this tries twice."""
        try:
            return await self._send(path, None, seconds)
        except ModelError as error:
            if error.status:
                raise
        return await self._send(path, None, seconds)

    async def _send(self, path: str, body: Json | None, seconds: float) -> httpx2.Response:
        query = "?" + urlencode({"model": self.model, "autoload": "false"}) if self.routed else ""
        url = f"{server_root(self.base_url)}{path}{query}"
        headers = {**self.headers, "connection": "close"}
        return await self.http.send(url, headers, body, seconds=seconds)


def _content(response: httpx2.Response) -> Any:
    if not response.is_success:
        raise refusal(response)
    return response.json()
