"""The proxy that nobody has to look after."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tomllib
from dataclasses import replace

import httpx
import psutil
import pytest

from tests import proxies
from tests.providers import Provider
from turnfold.agents.base import mcp_server
from turnfold.service import ports
from turnfold.service.control import Service
from turnfold.service.plan import Forwarding, ServicePlan


@pytest.fixture
def start(user, provider):
    def started(route=None, **fields):
        plan = ServicePlan(
            ports.quiet_port(), {"agent": route or Forwarding(provider.url)}, **fields
        )
        Service.shared().save(plan)
        Service.shared().start(plan)
        return plan

    return started


def get(address, **headers):
    url, trusted = f"{address}/v1/models", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if address.startswith("https"):
        trusted.load_verify_locations(Service.shared().folder / "authority.pem")
    return httpx.get(url, headers=headers, trust_env=False, timeout=60, verify=trusted)


def test_the_port_is_never_free_while_a_killed_proxy_comes_back(start, home):
    plan = start()
    assert get(plan.address("agent")).is_success
    assert proxies.kill(home, proxies.PROXY) == 1
    assert not ports.is_free(plan.port)
    assert get(plan.address("agent")).is_success


def test_a_request_needs_its_routes_prefix_and_may_choose_by_a_header(start, provider):
    with Provider() as other:
        plan = start(Forwarding(provider.url, upstream_by_header={"account": other.url}))
        assert get(f"http://127.0.0.1:{plan.port}").status_code == 400
        assert get(plan.address("agent"), account="1").is_success
        assert (len(provider.requests), len(other.requests)) == (0, 1)


def test_only_the_agents_own_turns_are_counted(start, provider, project, cli):
    plan = start(Forwarding(provider.url, "Claude Code"))
    system = f" - Primary working directory: {project}"
    title = {"model": "mock", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    turn = title | {"system": system, "tools": [{"name": "Read", "input_schema": {}}]}
    claude = {"x-claude-code-session-id": "own"}
    for body, headers in [(title, claude), (turn, {"session-id": "its child"}), (turn, claude)]:
        url, version = f"{plan.address('agent')}/v1/messages", {"anthropic-version": "2023-06-01"}
        httpx.post(url, json=body, headers=headers | version, timeout=60).raise_for_status()
    provider.wait_for(lambda: "own" in cli("status"), 60)
    (session,) = json.loads(cli("status", "--json"))["sessions"]
    assert (session["sessionId"], session["requests"]) == ("own", 1)


def test_another_installation_takes_over_and_a_broken_one_says_so(start, home, provider, tmp_path):
    plan = start()
    assert get(plan.address("agent")).is_success
    Service.shared().save(replace(plan, python=str(tmp_path / "gone")))
    provider.wait_for(lambda: not proxies.processes(home, proxies.PROXY), 60)
    refusal = get(plan.address("agent"))
    assert (refusal.status_code, "turnfold doctor" in refusal.text) == (503, True)
    Service.shared().save(plan)
    assert get(plan.address("agent")).is_success


def test_an_upgrade_in_place_restarts_the_proxy(start, home, provider, tmp_path, monkeypatch):
    installed = tmp_path / "site" / "turnfold"
    shutil.copytree(sys.modules["turnfold"].__path__[0], installed)
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))
    plan = start()
    assert get(plan.address("agent")).is_success
    (old,) = proxies.processes(home, proxies.PROXY)
    (installed / "__init__.py").write_text('VERSION = "99"\n')
    provider.wait_for(lambda: not old.is_running(), 60)
    assert get(plan.address("agent")).is_success


def test_claudes_hook_survives_a_lost_state_folder_and_a_taken_port(cli, user, home, provider):
    settings, config = user / ".claude/settings.json", user / ".codex/config.toml"
    settings.write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": provider.url}}))
    config.write_text(f"openai_base_url = '{provider.url}'")
    for name in ("claude", "codex"):
        cli("setup", name, "--yes")

    def submit_prompt(event="UserPromptSubmit"):
        current = json.loads(settings.read_text())
        done = subprocess.run(
            current["hooks"][event][0]["hooks"][0]["command"],
            shell=True,
            input=json.dumps({"hook_event_name": event, "session_id": "s"}),
            env=os.environ | current["env"],
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout, current["env"]["ANTHROPIC_BASE_URL"]

    proxies.kill(home)
    with socket.create_server(("127.0.0.1", Service.shared().plan().port)):
        assert json.loads(submit_prompt()[0])["decision"] == "block"
        verdict, address = submit_prompt()
        assert verdict == "" and get(address).is_success
        assert get(tomllib.loads(config.read_text())["openai_base_url"]).is_success

    proxies.kill(home)
    shutil.rmtree(home)
    assert submit_prompt("SessionStart") == ("", address) and get(address).is_success


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, None])
def test_the_recall_server_ends_and_leaves_its_process_group_empty(user, provider, ending):
    command = mcp_server(Service.shared())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([command["command"], *command["args"]], process_group=0, **pipes) as mcp:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=mcp.stdin, flush=True)
        assert json.loads(mcp.stdout.readline())["id"] == 1
        mcp.send_signal(ending) if ending else mcp.stdin.close()
        provider.wait_for(lambda: psutil.Process(mcp.pid).status() == psutil.STATUS_ZOMBIE, 60)
        with pytest.raises(ProcessLookupError):  # Codex asks this before it reaps the server
            os.killpg(mcp.pid, 0)
    assert mcp.returncode == -(ending or 0)
