"""What the registry learns from a provider's list of models."""

import pytest

from tests.providers import Provider
from turnfold_core.models import registry as registry_module
from turnfold_core.models.http import Http
from turnfold_core.models.registry import Registry
from turnfold_core.protocol import InitializationOptions, UserError
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.presets import PRESETS, SECOND_BASE_URLS


@pytest.fixture
async def registry(provider, monkeypatch):
    """Every preset is on loopback, where it lists nothing until a test moves it."""
    for preset in PRESETS.values():
        monkeypatch.setitem(preset, "baseUrl", f"{provider.url}/absent")
    monkeypatch.setitem(SECOND_BASE_URLS, "llama.cpp", f"{provider.url}/absent")
    http = Http()

    def make(**providers):
        options = InitializationOptions(settings={"providers": providers})
        return Registry(LayeredSettings(None, options, pytest.fail), http, host_completes=False)

    yield make
    await http.close()


async def names(registry):
    return [model.id for model in await registry.available()][1:]


@pytest.mark.parametrize("api", ["anthropic-messages", "google-generative-ai"])
async def test_every_page_is_read(registry, provider, api):
    provider.models = [f"model-{n}" for n in range(123)]
    paged = registry(paged={"api": api, "baseUrl": provider.base_url(api)})
    assert (await paged.resolve("paged/model-122")).model == "model-122"
    assert len(await names(paged)) == 123


async def test_google_is_asked_what_it_serves(registry, provider, monkeypatch):
    monkeypatch.setattr(registry_module, "is_local", lambda url: False)
    monkeypatch.setenv("GEMINI_API_KEY", "dummy")
    embedding = {"id": "gemini-embedding-2", "supportedGenerationMethods": ["embedContent"]}
    provider.models = ["gemini-4-neon", embedding]
    google = registry(google={"baseUrl": provider.base_url("google-generative-ai")})
    assert await names(google) == ["google/gemini-4-neon"]
    with pytest.raises(UserError, match="has no model"):
        await google.resolve("google/claude-opus-5-5")


async def test_llama_cpp_is_found_on_either_port_unless_one_is_configured(registry, provider):
    with Provider(models=["newer"]) as second:
        SECOND_BASE_URLS["llama.cpp"] = second.url + "/v1"
        preset = registry()
        assert await names(preset) == ["llama.cpp/newer"]
        assert (await preset.resolve("llama.cpp/newer")).base_url == second.url + "/v1"
        assert preset.base_url_of("llama.cpp/newer") == second.url + "/v1"

        configured = registry(**{"llama.cpp": {"baseUrl": provider.url + "/v1"}})
        assert await names(configured) == ["llama.cpp/mock"]
