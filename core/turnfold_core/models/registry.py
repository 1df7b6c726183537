"""Turns a target or a `provider/model-id` into an endpoint, or says why it cannot."""

import asyncio
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turnfold_core.conversation.body import Body
from turnfold_core.formats import APIS, api_named, recognise
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.formats.chat import Chat
from turnfold_core.models import catalog
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import Http, ModelError, refusal
from turnfold_core.protocol import ModelInfo, Prices, Target, UserError
from turnfold_core.runtime.urls import is_local, same_server
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.presets import PRESETS
from turnfold_core.settings.schema import BUILTIN, Provider

_PROBE_SECONDS = 3
_VARIABLE = re.compile(r"[A-Z][A-Z0-9]{0,15}(?:_[A-Z0-9]{1,15})*")
_WINDOW_FIELDS = ("context_length", "max_model_len", "max_input_tokens", "inputTokenLimit")

Windows = dict[str, int | None]  # by model id


class Registry:
    def __init__(self, settings: LayeredSettings, http: Http, *, host_completes: bool) -> None:
        self._settings = settings
        self._http = http
        self._host_completes = host_completes
        self.host_models: dict[str, ModelInfo] | None = None

    def destination(self, target: Target, body: Body | None) -> Endpoint:
        """Where a host's request is going. Holds no credentials but the host's own."""
        target = _read_from_url(target)
        model = str(target.model or (body and body.get("model")) or "")
        provider = target.provider or ""
        configured = self._settings.current.providers.get(provider)
        # pi names a llama.cpp provider `llama-server=URL`.
        base_url = (
            target.base_url or provider.partition("=")[2] or (configured and configured.base_url)
        )
        endpoint = Endpoint(
            api_named(target.api),
            model,
            provider,
            (base_url or "").rstrip("/"),
            {name.lower(): value for name, value in (target.headers or {}).items()},
        )
        return self._described(endpoint, target.context_window, target.prices)

    def with_own_key(self, endpoint: Endpoint) -> Endpoint:
        """Falls back on the key that the settings hold for the very same server."""
        provider = self._settings.current.providers.get(endpoint.provider)
        if (
            endpoint.headers
            or not provider
            or not same_server(provider.base_url, endpoint.base_url)
        ):
            return endpoint
        return replace(endpoint, headers=endpoint.api.headers(_key(provider)))

    def base_url_of(self, name: str | None) -> str:
        if name and self._is_hosts(name) and (url := self._hosts_model(name).base_url):
            return url
        provider = self._settings.current.providers.get((name or "").partition("/")[0])
        return provider.base_url if provider else ""

    async def resolve(self, name: str) -> Endpoint:
        provider_name, _, model = name.partition("/")
        if not provider_name or not model:
            raise UserError(f"{name!r} is not a model: give provider/model-id, builtin or off")
        if self._is_hosts(name):
            if self.host_models is not None and name not in self.host_models:
                raise UserError(f"the host has no model {name}, or no login for it")
            hosts = self._hosts_model(name)
            endpoint = Endpoint(
                Chat(), model, provider_name, hosts.base_url or "", through_host=True
            )
            return self._described(endpoint, hosts.context_window)
        endpoint = replace(self._provider_endpoint(provider_name), model=model)
        if not self._is_listed(provider_name, model):
            served = await self._served(endpoint)
            if served is not None and not {model, f"{model}:latest"} & served.keys():
                raise UserError(f"{provider_name} has no model {model!r}")
            return self._described(endpoint, (served or {}).get(model))
        return self._described(endpoint)

    async def available(self) -> list[ModelInfo]:
        providers = self._settings.current.providers
        found = await asyncio.gather(*map(self._models_of, providers))
        windows = {name: size for models in found for name, size in models.items()}
        hosts = {name: model.context_window for name, model in (self.host_models or {}).items()}
        windows = {BUILTIN: None, **hosts, **windows}
        return [ModelInfo(id=name, context_window=size) for name, size in windows.items()]

    def _hosts_model(self, name: str) -> ModelInfo:
        return (self.host_models or {}).get(name) or ModelInfo(id=name)

    def _is_hosts(self, name: str) -> bool:
        """The host's login comes before our presets, and after what the user configured."""
        provider = name.partition("/")[0]
        if not self._host_completes or not self._is_preset_or_unknown(provider):
            return False
        return self.host_models is None or name in self.host_models or provider not in PRESETS

    def _is_preset_or_unknown(self, provider: str) -> bool:
        return not any(key[:2] == ("providers", provider) for key in self._settings.origins)

    def _is_listed(self, provider_name: str, model: str) -> bool:
        provider = self._settings.current.providers[provider_name]
        if provider.models is None:
            return not is_local(provider.base_url) and model in catalog.models_of(provider_name)
        if all(listed.id != model for listed in provider.models):
            raise UserError(f"{provider_name} has no model {model!r} in its settings")
        return True

    def _provider_endpoint(self, name: str) -> Endpoint:
        providers = self._settings.current.providers
        if name not in providers:
            raise UserError(f"no provider is named {name!r}; there are {', '.join(providers)}")
        provider = providers[name]
        if provider.api_key_env and not _key(provider):
            # People paste the key itself where its variable's name belongs.
            is_name = _VARIABLE.fullmatch(provider.api_key_env)
            variable = provider.api_key_env if is_name else "the variable that its apiKeyEnv names"
            raise UserError(f"{name} needs a key: set {variable}")
        api = APIS[provider.api]
        return Endpoint(api, "", name, provider.base_url.rstrip("/"), api.headers(_key(provider)))

    async def _models_of(self, name: str) -> Windows:
        provider = self._settings.current.providers[name]
        windows: Windows = {model.id: model.context_window for model in provider.models or []}
        try:
            endpoint = self._provider_endpoint(name)
            if provider.models is None and not is_local(provider.base_url):
                windows = dict.fromkeys(catalog.models_of(name))
            if provider.models is None and not windows:
                windows = await self._served(endpoint) or {}
        except UserError:
            return {}
        return {f"{name}/{model}": window for model, window in windows.items()}

    async def _served(self, endpoint: Endpoint) -> Windows | None:
        """None where the server does not list its models."""
        url = endpoint.api.models_url(endpoint.base_url)
        try:
            response = await self._http.send(url, endpoint.call_headers, seconds=_PROBE_SECONDS)
            if response.status_code in (404, 405, 501):
                return None
            if not response.is_success:
                raise refusal(response)
            return dict(_listed(response.json()))
        except ModelError as error:
            raise UserError(f"{endpoint.provider} is not ready: {error}") from None
        except WRONG_SHAPE:
            return None

    def _described(
        self, endpoint: Endpoint, window: int | None = None, prices: Prices | None = None
    ) -> Endpoint:
        provider = self._settings.current.providers.get(endpoint.provider)
        for listed in (provider and provider.models) or []:
            if listed.id == endpoint.model:
                window, prices = window or listed.context_window, prices or listed.prices
        if not (window and prices) and (
            known := catalog.look_up(endpoint.model, endpoint.provider or None)
        ):
            window, prices = window or known.context_window, prices or known.prices
        return replace(endpoint, context_window=window, prices=prices)


def _read_from_url(target: Target) -> Target:
    """Fills in what the target leaves to its URL."""
    if not (address := recognise(target.url or "")):
        if target.api:
            return target
        raise Unreadable("the request names no api, and no URL of a model")
    return target.model_copy(
        update={
            "api": target.api or address.api.name,
            "base_url": target.base_url or address.base_url,
            "model": target.model or address.model,
        }
    )


def _key(provider: Provider) -> str | None:
    return os.environ.get(provider.api_key_env or "", "").strip() or None


def _listed(reply: Any) -> Iterator[tuple[str, int | None]]:
    for model in reply["data"] if "data" in reply else reply["models"]:
        window = next((model[field] for field in _WINDOW_FIELDS if model.get(field)), None)
        window = window or (model.get("meta") or {}).get("n_ctx")
        for name in (model.get("id") or model["name"], *(model.get("aliases") or [])):
            yield name.removeprefix("models/"), int(window) if window else None
