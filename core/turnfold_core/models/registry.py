"""Turns a target or a `provider/model-id` into an endpoint, or says why it cannot."""

import asyncio
import os
import re
from contextlib import suppress
from dataclasses import replace

from turnfold_core.conversation.body import Body
from turnfold_core.formats import APIS, api_named
from turnfold_core.formats.base import Unreadable
from turnfold_core.formats.chat import Chat
from turnfold_core.models import catalog
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import Http
from turnfold_core.models.listing import Windows, served
from turnfold_core.protocol import ModelInfo, Prices, Target, UserError
from turnfold_core.routes import DIRECT, recognise
from turnfold_core.routes.base import Route
from turnfold_core.runtime.urls import is_local, same_server
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.presets import PRESETS, SECOND_BASE_URLS
from turnfold_core.settings.schema import BUILTIN, Provider

_VARIABLE = re.compile(r"[A-Z][A-Z0-9]{0,15}(?:_[A-Z0-9]{1,15})*")


class Registry:
    def __init__(self, settings: LayeredSettings, http: Http, *, host_completes: bool) -> None:
        self._settings = settings
        self._http = http
        self._host_completes = host_completes
        self._found_at: dict[str, str] = {}  # base URLs, by `provider/model-id`
        self.host_models: dict[str, ModelInfo] | None = None

    def destination(self, target: Target, body: Body | None) -> Endpoint:
        """Where a host's request is going. Holds no credentials but the host's own."""
        target, route = _read_from_url(target)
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
            route=route,
            posted_url=target.url or "",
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
        provider = (name or "").partition("/")[0]
        if not name or provider not in self._settings.current.providers:
            return ""
        urls = self._base_urls(provider)
        return found if (found := self._found_at.get(name, "")) in urls else urls[0]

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
        endpoints = [replace(e, model=model) for e in self._provider_endpoints(provider_name)]
        if self._is_listed(provider_name, model):
            return self._described(endpoints[0])
        endpoint = await self._serving(endpoints)
        self._found_at[name] = endpoint.base_url
        return endpoint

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
            return model in _catalogued(provider_name, provider)
        if all(listed.id != model for listed in provider.models):
            raise UserError(f"{provider_name} has no model {model!r} in its settings")
        return True

    def _provider_endpoints(self, name: str) -> list[Endpoint]:
        """One for each address at which the provider may listen."""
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
        headers = api.headers(_key(provider))
        return [Endpoint(api, "", name, url, headers) for url in self._base_urls(name)]

    def _base_urls(self, name: str) -> list[str]:
        urls = [self._settings.current.providers[name].base_url.rstrip("/")]
        is_configured = ("providers", name, "baseUrl") in self._settings.origins
        if name in SECOND_BASE_URLS and not is_configured:
            urls.append(SECOND_BASE_URLS[name])
        return urls

    async def _models_of(self, name: str) -> Windows:
        provider = self._settings.current.providers[name]
        windows: Windows = {}
        with suppress(UserError):
            endpoints = self._provider_endpoints(name)
            windows = {model.id: model.context_window for model in provider.models or []}
            windows = windows or dict.fromkeys(_catalogued(name, provider))
            for endpoint in endpoints if provider.models is None and not windows else ():
                with suppress(UserError):
                    windows = (await served(self._http, endpoint) or {}) | windows
        return {f"{name}/{model}": window for model, window in windows.items()}

    async def _serving(self, endpoints: list[Endpoint]) -> Endpoint:
        """The first whose server lists the model, or else one whose server lists nothing."""
        unlisted, lacking, silent = [], [], []
        for endpoint in endpoints:
            try:
                windows = await served(self._http, endpoint)
            except UserError as error:
                silent.append(error)
                continue
            if windows is None:
                unlisted.append(endpoint)
            elif {endpoint.model, f"{endpoint.model}:latest"} & windows.keys():
                return self._described(endpoint, windows.get(endpoint.model))
            else:
                lacking.append(UserError(f"{endpoint.provider} has no model {endpoint.model!r}"))
        if not unlisted:
            raise (lacking or silent)[0]
        return self._described(unlisted[0])

    def _described(
        self, endpoint: Endpoint, window: int | None = None, prices: Prices | None = None
    ) -> Endpoint:
        provider = self._settings.current.providers.get(endpoint.provider)
        for listed in (provider and provider.models) or []:
            if listed.id == endpoint.model:
                window, prices = window or listed.context_window, prices or listed.prices
        if not (window and prices):
            known = endpoint.listing
            window, prices = window or known.context_window, prices or known.prices
        prices = prices or self._prices_anywhere(endpoint.model)
        return replace(endpoint, context_window=window, prices=prices)

    def _prices_anywhere(self, model: str) -> Prices | None:
        """What the settings give a model under any provider, since a proxy is told of none."""
        providers = self._settings.current.providers.values()
        listed = (one for provider in providers for one in provider.models or ())
        return next((one.prices for one in listed if one.id == model and one.prices), None)


def _read_from_url(target: Target) -> tuple[Target, Route]:
    """Fills in what the target leaves to its URL, and finds its route."""
    if not (target.url and (address := recognise(target.url, target.provider))):
        if target.api:
            return target, DIRECT
        raise Unreadable("the request names no api, and no URL of a model")
    filled = {
        "api": target.api or address.api,
        "base_url": target.base_url or address.base_url,
        "model": target.model or address.model,
        "provider": target.provider or address.route.name,
    }
    return target.model_copy(update=filled), address.route


def _catalogued(name: str, provider: Provider) -> list[str]:
    """Under Google, the catalog also has all that Vertex AI resells, so Google itself is asked."""
    return [] if name == "google" or is_local(provider.base_url) else catalog.models_of(name)


def _key(provider: Provider) -> str | None:
    return os.environ.get(provider.api_key_env or "", "").strip() or None
