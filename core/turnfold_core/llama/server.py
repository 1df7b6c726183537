"""Probes one llama-server, without waking it or making it load a model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

import httpx

from turnfold_core.apis.base import WRONG_SHAPE
from turnfold_core.jsontext import Json, decode
from turnfold_core.models.http import Http, ModelError
from turnfold_core.urls import server_root

PROBE_SECONDS = 1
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

    @property
    def is_ready(self) -> bool:
        return self.is_llama and not self.trouble and not self.is_sleeping


@dataclass(frozen=True)
class Server:
    http: Http
    base_url: str
    model: str
    headers: Mapping[str, str]

    async def describe(self) -> Facts:
        """From `/props`, which leaves a sleeping server asleep."""
        facts = await self._props(routed=False)
        return await self._props(routed=True) if facts.is_router else facts

    async def inspect(self) -> Facts:
        """Adds what `/slots` shows."""
        facts = await self.describe()
        if facts.is_sleeping or (facts.trouble and facts.is_llama):
            return facts
        try:
            response = await self._get("/slots", routed=facts.is_router)
            slots = {
                slot["id"]: bool(slot.get("is_processing"))
                for slot in response.raise_for_status().json()
            }
        except (ModelError, httpx.HTTPError, *WRONG_SHAPE):
            return replace(facts, slots=None, trouble="its /slots endpoint does not answer")
        return replace(
            facts, is_llama=True, trouble=None, slots=len(slots), is_busy=any(slots.values())
        )

    async def rendered(self, body: Json) -> str:
        """The prompt that the chat template makes of a request."""
        return str((await self.post("/apply-template", body, seconds=5))["prompt"])

    async def replays_reasoning(self, options: Json | None = None) -> bool | None:
        """Whether the template shows the model its earlier turns' reasoning; none if unknown."""
        messages = [
            {"role": "user", "content": "one"},
            {"role": "assistant", "content": "two", "reasoning_content": _MARKER},
            {"role": "user", "content": "three"},
        ]
        with suppress(ModelError, *WRONG_SHAPE):
            facts = await self.describe()
            if not facts.is_sleeping and not (facts.is_router and facts.trouble):
                kwargs = {"chat_template_kwargs": options} if options else {}
                return _MARKER in await self.rendered({"messages": messages, **kwargs})
        return None

    async def post(self, path: str, body: Json, *, seconds: float) -> Any:
        url = server_root(self.base_url) + path
        text = await self.http.post(
            url, self.headers, {**body, "model": self.model}, seconds=seconds, retries=0
        )
        return decode(text)

    async def _props(self, *, routed: bool) -> Facts:
        try:
            response = await self._get("/props", routed=routed)
        except ModelError as error:
            return Facts(trouble=str(error))
        is_llama = routed or response.headers.get("server", "").startswith("llama.cpp")
        if not response.is_success:
            unknown = (
                "the model is not loaded" if routed else f"/props gave HTTP {response.status_code}"
            )
            if response.status_code == 404 and not routed:
                return Facts(is_llama)
            return Facts(is_llama, _TROUBLES.get(response.status_code, unknown), is_router=routed)
        try:
            props = response.json()
            return Facts(
                is_llama or "total_slots" in props,
                slots=props.get("total_slots"),
                is_sleeping=bool(props.get("is_sleeping")),
                is_router=routed or props.get("role") == "router",
                context=(props.get("default_generation_settings") or {}).get("n_ctx") or None,
            )
        except WRONG_SHAPE:
            return Facts(is_llama, "/props is not what llama-server sends")

    async def _get(self, path: str, *, routed: bool) -> httpx.Response:
        query = "?" + urlencode({"model": self.model, "autoload": "false"}) if routed else ""
        url = f"{server_root(self.base_url)}{path}{query}"
        return await self.http.send(url, self.headers, seconds=PROBE_SECONDS)
