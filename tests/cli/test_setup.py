import json
import sys
import tomllib

import pytest
from click.testing import CliRunner

from turnfold.cli.main import main

PLUGINS = {
    "pi": ".pi/agent/extensions/turnfold.js",
    "opencode": ".config/opencode/plugins/turnfold.js",
}
PROXY = "http://127.0.0.1:8787"
CUSTOM = """\
# My settings
model_provider = "work"  # for now

[model_providers.work]
base_url = 'https://llm.example/v1'  # the gateway
env_key = "WORK_KEY"

[mcp_servers.docs]
command = "docs"
"""


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for name in ("PI_CODING_AGENT_DIR", "XDG_CONFIG_HOME", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "user"


@pytest.fixture
def config(user):
    (user / ".codex").mkdir(parents=True)
    return user / ".codex" / "config.toml"


def setup(*arguments, typed=None, status=0):
    result = CliRunner().invoke(main, ["setup", *arguments], input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def compress_settings(home):
    return json.loads((home / "settings.json").read_text())["compress"]


@pytest.mark.parametrize("host", PLUGINS)
def test_a_plugin_is_added_once_and_removed(host, user, home):
    plugin = user / PLUGINS[host]
    assert f"{plugin}: add the plugin" in setup(host, "--yes")
    assert json.dumps([sys.executable, "-P", "-m", "turnfold", "serve"]) in plugin.read_text()
    assert "Copyright (c) Microsoft" in plugin.read_text()
    assert compress_settings(home) == {"model": "builtin"}
    assert "Nothing to change" in setup(host, "--yes")
    setup(host, "--remove", "--yes")
    assert not [path for path in user.rglob("*") if path.is_file()]


def test_an_old_plugin_is_updated(user):
    setup("pi", "--yes")
    plugin = user / PLUGINS["pi"]
    fresh = plugin.read_text()
    plugin.write_text(fresh[:200])
    assert "update the plugin" in setup("pi", "--yes")
    assert plugin.read_text() == fresh


@pytest.mark.parametrize("flags", [[], ["--remove"]])
def test_someone_elses_file_is_left_alone(user, flags):
    plugin = user / PLUGINS["pi"]
    plugin.parent.mkdir(parents=True)
    plugin.write_text("mine")
    assert "not written by" in setup("pi", "--yes", *flags, status=1)
    assert plugin.read_text() == "mine"


@pytest.mark.parametrize(
    ("host", "variable", "written"),
    [
        ("pi", "PI_CODING_AGENT_DIR", "extensions/turnfold.js"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/plugins/turnfold.js"),
        ("codex", "CODEX_HOME", "config.toml"),
    ],
)
def test_a_moved_config_folder_is_followed(host, variable, written, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    setup(host, "--yes")
    assert (tmp_path / "moved" / written).exists()


def test_it_asks_for_the_model_and_the_strategy(home):
    shown = setup("pi", typed="copilot/small\nadaptive\ny\n")
    assert shown.index("set compress.model to copilot/small") < shown.index("Go ahead?")
    assert compress_settings(home) == {"model": "copilot/small", "strategy": "adaptive"}
    setup("pi", "--model", "off", "--strategy", "turns", "--yes")
    assert compress_settings(home) == {"model": None, "strategy": "turns"}


def test_declining_changes_nothing(user, home):
    setup("codex", typed="\n\nn\n", status=1)
    assert not user.exists() and not home.exists()


def test_a_model_in_pis_own_settings_stays_in_force(user, home):
    (user / ".pi/agent").mkdir(parents=True)
    (user / ".pi/agent/settings.json").write_text('{"compress": {"model": "copilot/small"}}')
    setup("pi", "--yes")
    assert not (home / "settings.json").exists()


@pytest.mark.parametrize(
    ("model", "cause"), [("haiku", "is not a model"), ("nowhere/small", "no provider is named")]
)
def test_a_wrong_model_changes_nothing(user, model, cause):
    assert cause in setup("opencode", "--model", model, "--yes", status=1)
    assert not user.exists()


@pytest.mark.parametrize(
    "text",
    [
        CUSTOM,
        "\ufeff" + CUSTOM.replace("\n", "\r\n"),
        "model_provider = 'work'\nmodel_providers.work = { base_url = 'https://llm.example/v1' }",
        "profile = 'p'\n[profiles.p]\nmodel_provider = 'w'\n"
        "[model_providers.w]\nbase_url = 'https://llm.example/v1'\n",
        "openai_base_url = 'https://llm.example/v1'\n",
    ],
)
def test_codex_gets_one_address_changed_and_back(config, text):
    config.write_bytes(text.encode())
    for _ in range(2):
        assert "turnfold proxy --upstream https://llm.example/v1\n" in setup("codex", "--yes")
        assert config.read_bytes().decode() == text.replace("https://llm.example/v1", PROXY)
    setup("codex", "--remove", "--yes")
    assert config.read_bytes() == text.encode()
    assert list(config.parent.iterdir()) == [config]


@pytest.mark.parametrize("text", ['model = "gpt"\n\n[tui]\nx = 1\n', "# Mine\n[tui]\nx = 1\n"])
def test_codexs_built_in_provider(config, text):
    config.write_text(text)
    shown = setup("codex", "--port", "9000", "--yes")
    assert "turnfold proxy --upstream https://api.openai.com/v1 --port 9000" in shown
    assert tomllib.loads(config.read_text())["openai_base_url"] == "http://127.0.0.1:9000"
    setup("codex", "--remove", "--yes")
    assert config.read_text().split() == text.split()


def test_a_chatgpt_sign_in_has_its_own_upstream(tmp_path):
    codex = tmp_path / "bin" / "codex"
    codex.parent.mkdir()
    codex.write_text("#!/bin/sh\necho 'Logged in using ChatGPT' >&2\n")
    codex.chmod(0o755)
    assert "--upstream https://chatgpt.com/backend-api/codex" in setup("codex", "--yes")


def test_removal_keeps_what_the_user_changed_since(config):
    config.write_text(CUSTOM)
    setup("codex", "--yes")
    edited = config.read_text().replace(PROXY, "https://new.example/v1")
    config.write_text(edited)
    setup("codex", "--remove", "--yes")
    assert config.read_text() == edited


def test_a_linked_config_stays_a_link(config, tmp_path):
    (tmp_path / "dotfile").write_text(CUSTOM)
    config.symlink_to(tmp_path / "dotfile")
    setup("codex", "--yes")
    assert config.is_symlink() and PROXY in (tmp_path / "dotfile").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model = ", "is not valid TOML"),
        ('model_provider = "ollama"', "no address at model_providers.ollama.base_url"),
        ('openai_base_url = "http://localhost:8787/v1"', "choose another --port"),
    ],
)
def test_a_codex_config_that_cannot_be_used_is_left_alone(config, text, cause):
    config.write_text(text)
    assert cause in setup("codex", "--yes", status=1)
    assert config.read_text() == text
