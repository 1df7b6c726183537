"""What this process has found out about the servers that its requests go to."""

import asyncio

from turnfold_core.conversation.jsontext import Json
from turnfold_core.llama.server import Facts, Server
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import Http
from turnfold_core.models.local import is_named_llama, may_be_llama
from turnfold_core.models.registry import Registry
from turnfold_core.runtime.background import Background
from turnfold_core.runtime.urls import same_server, server_key
from turnfold_core.settings.layers import LayeredSettings

_Model = tuple[str, str]  # a server and a model, since a router runs one server for each


class Probes:
    def __init__(
        self, settings: LayeredSettings, http: Http, registry: Registry, background: Background
    ) -> None:
        self._settings = settings
        self._http = http
        self._registry = registry
        self._background = background
        self._is_llama: dict[str, bool] = {}
        self._inspections: dict[_Model, asyncio.Task[Facts]] = {}
        self._descriptions: dict[_Model, Facts] = {}
        self._templates: dict[tuple[_Model, str], bool] = {}

    def server(self, endpoint: Endpoint) -> Server:
        """With the compactor's key if it is for this server, else the request's own."""
        headers = self._registry.with_own_key(endpoint).call_headers
        zip_settings = self._settings.current.reasoning_zip
        compactor_url = zip_settings.compactor.base_url or endpoint.base_url
        if zip_settings.enabled and same_server(compactor_url, endpoint.base_url):
            key = zip_settings.compactor.api_key
            headers |= {"authorization": f"Bearer {key}"} if key else {}
        return Server(self._http, endpoint.base_url, endpoint.model, headers)

    async def is_llama(self, endpoint: Endpoint) -> bool:
        """A server is asked until it answers, and then never again."""
        if is_named_llama(endpoint):
            return True
        key = server_key(endpoint.base_url)
        if key not in self._is_llama and may_be_llama(endpoint):
            found = await self.server(endpoint).is_llama()
            if found is not None:
                self._is_llama[key] = found
        return self._is_llama.get(key, False)

    async def inspect(self, endpoint: Endpoint) -> Facts:
        """A fresh probe, shared among those who ask while it is under way."""
        key = _model_of(endpoint)
        if key not in self._inspections or self._inspections[key].done():
            self._inspections[key] = self._background.start(self.server(endpoint).inspect())
        facts = await asyncio.shield(self._inspections[key])
        if facts.is_llama:
            self._is_llama[server_key(endpoint.base_url)] = True
        return facts

    def context_window(self, endpoint: Endpoint) -> int | None:
        """As last seen. Looks again for the next request, and does not wait."""
        known = self._descriptions.get(_model_of(endpoint))
        if not known or known.is_llama or not known.is_reachable:
            self._background.start(self._describe(endpoint))
        return known.context if known else None

    async def replays_reasoning(self, endpoint: Endpoint, options: Json | None) -> bool | None:
        key = (_model_of(endpoint), repr(options))
        if key not in self._templates and may_be_llama(endpoint):
            found = await self.server(endpoint).replays_reasoning(options)
            if found is not None:
                self._templates[key] = found
        return self._templates.get(key)

    async def _describe(self, endpoint: Endpoint) -> None:
        facts = await self.server(endpoint).describe()
        if facts.context or _model_of(endpoint) not in self._descriptions:
            self._descriptions[_model_of(endpoint)] = facts


def _model_of(endpoint: Endpoint) -> _Model:
    return server_key(endpoint.base_url), endpoint.model
