"""The pure rules. No connection is made to any address named here."""

import pytest

from turnfold_core.formats import APIS
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.local import may_be_llama
from turnfold_core.reasoning import rules, trace_writer
from turnfold_core.settings.schema import CompactorSettings, ReasoningZipSettings, ThresholdSettings

HOSTED = "https://api.example.com/v1"
SOURCE = (
    "I read src/app/config.py and tests/test_config.py. get_user_id calls parseConfig, then"
    r" os.environ and load(). Maybe /etc/app.conf or C:\app\main.c matters, or my-tool.toml. "
) * 3


def endpoint(provider="", url="", api="openai-completions", model="m", **fields):
    return Endpoint(APIS[api], model, provider, url, **fields)


@pytest.mark.parametrize(
    ("provider", "url", "modes"),
    [
        ("own", "http://localhost:8080/v1", "llama-only local-only all"),
        ("own", "http://192.168.1.20:8080/v1", "llama-only local-only all"),
        ("own", "http://[::1]:8080", "llama-only local-only all"),
        ("own", "http://box.local:8080", "llama-only local-only all"),
        ("llama.cpp", "", "llama-only local-only all"),
        ("my-llamacpp", "", "llama-only local-only all"),
        (f"llama-server={HOSTED}", HOSTED, "llama-only all"),
        ("http://127.0.0.1:8080", "", "local-only all"),
        ("ollama", "", "local-only all"),
        ("ollama", HOSTED, "all"),
        ("meta-llama", HOSTED, "all"),
        ("own", "http://localhost.example.com/v1", "all"),
        ("", "", "all"),
    ],
)
def test_the_modes_that_a_target_can_suit(provider, url, modes):
    suited = [
        mode
        for mode in ("llama-only", "local-only", "all", "disabled")
        if not rules.idle_because(
            ReasoningZipSettings(enabled=True, mode=mode), endpoint(provider, url)
        )
    ]
    assert suited == modes.split()


@pytest.mark.parametrize("provider", ["openai", "ollama", "meta-llama"])
def test_a_hosted_api_is_never_probed(provider):
    assert not may_be_llama(endpoint(provider, HOSTED))


@pytest.mark.parametrize(
    "trace",
    [
        "facts:\n- src/app/config.py read, e.g. by get_user_id.\n- parseConfig-based, os.environ",
        "./src/app/config.py; config.py/test_config.py; pass/fail; get_user_id/parseConfig",
        r"check /etc/app.conf... then C:\app\main.c, my-tool.toml, `load`, load(), 1.5 s",
        "修改get_user_id函数",
        "none of the files changed",
    ],
)
def test_a_faithful_trace_stands(trace):
    assert rules.fault(trace, SOURCE, ThresholdSettings()) is None


@pytest.mark.parametrize(
    "name",
    [
        *("src/app/settings.py", "tests/config.py", "a.c", "/etc/passwd", "../up", r"C:\main.c"),
        *("user_id", "parseConfigFile", "os.environment", "MAX_SIZE", "`save`", "save()"),
    ],
)
def test_a_trace_with_an_invented_name_is_rejected(name):
    why = rules.fault(f"next: fix {name}.", SOURCE, ThresholdSettings())
    assert "which the reasoning does not" in why


def test_credentials_stay_with_their_server():
    main = endpoint(url="http://localhost:8080/v1", headers={"authorization": "Bearer own"})

    def key(**settings):
        return trace_writer.endpoint_for(main, CompactorSettings(**settings)).headers

    assert key() == key(base_url="http://127.0.0.1:8080") == main.headers
    assert key(base_url="http://localhost:8081/v1") == key(base_url=HOSTED) == {}
    assert key(api_key="other") == {"authorization": "Bearer other"}
