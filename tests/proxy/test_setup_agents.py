"""`turnfold setup` for Claude Code and Codex, and what `doctor` and `status` say afterwards."""

import json
import shutil
import socket
import tomllib

import httpx
import pytest

from tests import proxies
from turnfold.service.control import Service

GATEWAY = "https://llm.example/v1"
CUSTOM = f"""\
# My settings
model_provider = "work"  # for now

[model_providers.work]
base_url = '{GATEWAY}'  # the gateway
env_key = "WORK_KEY"

[mcp_servers.docs]
command = "docs"
"""
OWN_HOOK = {"hooks": [{"type": "command", "command": "say hello"}]}
CLAUDE_SETTINGS = {
    "env": {"ANTHROPIC_BASE_URL": GATEWAY, "NAME": "Zoë"},
    "hooks": {"SessionStart": [OWN_HOOK]},
    "permissions": {"allow": []},
    "statusLine": {"type": "command", "command": "date"},
}


@pytest.fixture
def config(user):
    return user / ".codex/config.toml"


@pytest.fixture
def settings(user):
    return user / ".claude/settings.json"


def only_route():
    plan = Service.shared().plan()
    (route,) = plan.routes.values()
    return route, route.address(plan.port)


def files_of(user):
    return {path: path.read_bytes() for path in user.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "text",
    [
        CUSTOM,
        "\ufeff" + CUSTOM.replace("\n", "\r\n"),
        f"model_provider = 'work'\nmodel_providers.work = {{ base_url = '{GATEWAY}' }}",
        "profile = 'p'\n[profiles.p]\nmodel_provider = 'w'\n"
        f"[model_providers.w]\nbase_url = '{GATEWAY}'\n",
        f"openai_base_url = '{GATEWAY}'\n[features]\nunbounded_connection_retries = true\n",
    ],
)
def test_codex_keeps_its_upstream_and_gets_its_bytes_back(cli, user, config, text):
    config.write_bytes(text.encode())
    assert GATEWAY in cli("setup", "codex", "--yes")
    assert "Nothing to change" in cli("setup", "codex", "--yes")
    route, address = only_route()
    written = config.read_text("utf-8-sig")
    assert route.upstream == GATEWAY and f"{GATEWAY}'" not in written
    assert written.count(address) == 2 and written.count("#") == text.count("#")
    assert "codex_hook" in config.with_name("hooks.json").read_text()
    assert tomllib.loads(written)["mcp_servers"]["turnfold"]["required"]
    cli("setup", "codex", "--remove", "--yes")
    assert files_of(user) == {config: text.encode()}


@pytest.mark.parametrize(
    ("login", "models", "is_direct"),
    [
        ("ChatGPT", '[{"slug": "gpt"}]', True),
        ("ChatGPT", "[]", False),
        ("a key", '["slug"]', False),
    ],
)
def test_codexs_model_list_goes_direct_if_that_works(cli, user, config, login, models, is_direct):
    script = f"[ $1 = login ] && echo Logged in using {login} >&2 || echo '{models}'"
    (codex := user / "bin/codex").write_text(f"#!/bin/sh\n{script}\n")
    codex.chmod(0o755)
    cli("setup", "codex", "--yes")
    route, address = only_route()
    assert route.destination == "https://api.openai.com/v1 or https://chatgpt.com/backend-api/codex"
    assert tomllib.loads(config.read_text())["openai_base_url"] == address
    assert ("model_catalog_url" in config.read_text()) == is_direct
    cli("setup", "codex", "--remove", "--yes")
    assert not config.exists()


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(CLAUDE_SETTINGS),
        "\ufeff"
        + json.dumps(CLAUDE_SETTINGS, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
    ],
)
def test_claude_keeps_its_upstream_hooks_and_status_line(cli, user, settings, text):
    settings.write_bytes(text.encode())
    (user / ".claude.json").write_text('{"numStartups": 3}')
    before = files_of(user)
    shown = cli("setup", "claude", "--yes")
    assert "Remote Control" in shown and "subscription is untested" in shown
    assert "Nothing to change" in cli("setup", "claude", "--yes")
    route, address = only_route()
    written = json.loads(settings.read_bytes())
    assert (route.upstream, written["env"]["ANTHROPIC_BASE_URL"]) == (GATEWAY, address)
    assert written["hooks"]["SessionStart"][0] == OWN_HOOK and written["env"]["NAME"] == "Zoë"
    assert written["statusLine"] == CLAUDE_SETTINGS["statusLine"]
    cli("setup", "claude", "--remove", "--yes")
    assert files_of(user) == before


@pytest.mark.parametrize(("answer", "is_added"), [("y", True), ("n", False)])
def test_a_status_line_is_offered(cli, user, settings, answer, is_added):
    cli("setup", "claude", "--model", "builtin", "--strategy", "turns", typed=f"{answer}\n\ny\n")
    assert ("statusLine" in json.loads(settings.read_text())) == is_added
    cli("setup", "claude", "--remove", "--yes")
    assert files_of(user) == {}


def test_setup_from_inside_claude_keeps_the_real_upstream(cli, user, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", GATEWAY)
    cli("setup", "claude", "--yes")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", only_route()[1])
    cli("setup", "claude", "--yes")
    assert only_route()[0].upstream == GATEWAY


def test_removal_keeps_what_the_user_changed_since(cli, config, settings):
    config.write_text(CUSTOM)
    settings.write_text(text := json.dumps(CLAUDE_SETTINGS, indent=2))
    for name in ("codex", "claude"):
        cli("setup", name, "--yes")
    config.write_text(config.read_text().replace("My settings", "Ours"))
    settings.write_text(settings.read_text().replace('"date"', '"uptime"'))
    for name in ("codex", "claude"):
        cli("setup", name, "--remove", "--yes")
    assert config.read_text().split() == CUSTOM.replace("My settings", "Ours").split()
    assert json.loads(settings.read_text()) == json.loads(text.replace('"date"', '"uptime"'))


def test_an_address_that_the_user_changed_since_stays(cli, config):
    config.write_text(CUSTOM)
    cli("setup", "codex", "--yes")
    config.write_text(config.read_text().replace(only_route()[1], "https://new.example", 1))
    cli("setup", "codex", "--remove", "--yes")
    assert config.read_text().split() == CUSTOM.replace(GATEWAY, "https://new.example").split()


def test_a_linked_config_in_a_moved_folder_stays_a_link(cli, user, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(user))
    (tmp_path / "dotfile").write_text(CUSTOM)
    (user / "config.toml").symlink_to(tmp_path / "dotfile")
    cli("setup", "codex", "--yes")
    assert (user / "config.toml").is_symlink()
    assert only_route()[1] in (tmp_path / "dotfile").read_text()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("codex", "model = ", "is not valid TOML"),
        ("codex", 'model_provider = "ollama"', "no address at model_providers.ollama.base_url"),
        ("codex", 'openai_base_url = "http://localhost:8787/v1"', "choose another --port"),
        ("codex", 'openai_base_url = "https://me:secret@llm.example"', "cannot hold a password"),
        ("claude", "[]", "does not hold a JSON object"),
        ("claude", '{"disableAllHooks": true}', "nothing would start the proxy"),
        ("claude", '{"env": {"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1"}}', "ANTHROPIC_AWS is set"),
    ],
)
def test_settings_that_cannot_be_used_are_left_alone(
    cli, user, config, settings, name, text, cause
):
    (file := config if name == "codex" else settings).write_text(text)
    assert cause in cli("setup", name, "--port", "8787", "--yes", status=1)
    assert files_of(user) == {file: text.encode()}


def test_an_http_proxy_that_would_get_the_key_stops_setup(cli, user, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example:3128")
    assert "NO_PROXY" in cli("setup", "claude", "--yes", status=1)


def test_one_proxy_serves_both_and_ends_with_the_last(cli, config, settings, home, provider):
    config.write_text(f"openai_base_url = '{provider.url}/codex'")
    settings.write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{provider.url}/claude"}}))
    for name in ("codex", "claude"):
        cli("setup", name, "--yes")
    assert [cli(command).count("through port") for command in ("doctor", "status")] == [2, 2]
    assert {request.path for request in provider.requests} == {"/claude/", "/codex/"}
    assert len(proxies.processes(home, proxies.PROXY)) == 1

    cli("setup", "codex", "--remove", "--yes")
    assert httpx.get(only_route()[1] + "/v1/models", trust_env=False, verify=False).is_success
    cli("setup", "claude", "--remove", "--yes")
    provider.wait_for(lambda: not proxies.processes(home, proxies.KEEPER, proxies.PROXY), 60)


def problems(cli):
    report = json.JSONDecoder().raw_decode(cli("doctor", "--json", status=1))[0]
    return [
        f"{one['text']}; {one['fix']}" for one in report["findings"] if one["level"] == "problem"
    ]


def test_doctor_and_status_name_what_is_broken_and_the_fix(cli, config, settings):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        config.write_text(f"openai_base_url = 'http://127.0.0.1:{unheard.getsockname()[1]}'")
        for name in ("codex", "claude"):
            cli("setup", name, "--yes")
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"hooks": {}}))
        claudes, codexs = problems(cli)
        assert "did not answer" in " ".join(cli("status").split())
    assert "hooks.SessionStart" in claudes and "`turnfold setup claude`" in claudes
    assert "did not answer" in codexs and "check the network" in codexs


def test_doctor_notices_a_change_of_cloud(cli, settings, monkeypatch):
    with monkeypatch.context() as on_vertex:
        on_vertex.setenv("CLAUDE_CODE_USE_VERTEX", "1")
        cli("setup", "claude", "--yes")
    assert any("switched to Anthropic's API" in problem for problem in problems(cli))


def test_a_setup_of_the_last_release_goes_on_working_and_is_removed(cli, config, home, provider):
    config.write_text(before := f"openai_base_url = '{provider.url}'\n")
    cli("setup", "codex", "--yes")
    record = json.loads((file := config.with_name("turnfold-setup.json")).read_text())
    del record["waives_policy"]
    forwarding = record.pop("forwardings")["codex"]
    known = ("upstream", "host", "upstream_by_header", "folder", "prefix")
    file.write_text(json.dumps(record | {"route": {name: forwarding[name] for name in known}}))
    proxies.kill(home)
    shutil.rmtree(Service.shared().folder)
    assert f"to {provider.url}" in " ".join(cli("doctor").split())
    cli("setup", "codex", "--remove", "--yes")
    assert config.read_text().split() == before.split() and not Service.shared().plan()
