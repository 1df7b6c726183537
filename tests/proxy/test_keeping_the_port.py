"""The shared proxy through upgrades, stopped processes, kills and removal."""

import fcntl
import json
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from http import HTTPStatus

import httpx
import psutil
import pytest

from tests import proxies
from turnfold.agents.revival import revive
from turnfold.service import control, keeper, peers, ports, tls
from turnfold.service.control import Service


@pytest.fixture
def codex(cli, user, provider):
    """The folder of a Codex that is set up."""
    (user / ".codex/config.toml").write_text(f"openai_base_url = '{provider.url}'")
    cli("setup", "codex", "--yes")
    return user / ".codex"


def address():
    plan = Service.shared().plan()
    return plan.address(next(iter(plan.routes)))


def get(url, **options):
    return httpx.get(f"{url}/v1/models", trust_env=False, timeout=60, **options)


def holding(stack, name):
    """As a process does that was stopped at the wrong moment."""
    fcntl.flock(stack.enter_context((Service.shared().folder / name).open("ab")), fcntl.LOCK_EX)


def test_a_stopped_process_holds_up_no_prompt_while_the_proxy_runs(codex):
    with ExitStack() as stack:
        for name in ("start.lock", "plan.lock"):
            holding(stack, name)
        assert revive(Service.shared(), codex).port == Service.shared().plan().port
        assert get(address()).is_success


def test_a_lock_that_is_needed_has_a_deadline(codex, home, monkeypatch):
    monkeypatch.setattr(control, "_LOCK_SECONDS", 0.1)
    proxies.kill(home)
    with ExitStack() as stack:
        holding(stack, "plan.lock")
        with pytest.raises(TimeoutError, match=r"plan\.lock; resume it"):
            revive(Service.shared(), codex)


@pytest.mark.parametrize(("seconds", "status"), [(0, 503), (3600, 400)])
def test_a_proxy_that_cannot_start_is_retried_only_for_a_while(user, monkeypatch, seconds, status):
    monkeypatch.setattr(keeper, "_PAUSE_SECONDS", 0)
    with ports.listen(0) as listener, socket.create_connection(listener.getsockname()) as agent:
        agent.sendall(b"GET / HTTP/1.1\r\n\r\n")
        agent.shutdown(socket.SHUT_WR)
        keeper._refuse(Service.shared(), listener, seconds)
        assert agent.recv(4096).split()[1] == str(status).encode()


def test_one_port_takes_tls_too_whether_or_not_the_proxy_can_start(codex, home, provider, tmp_path):
    service = Service.shared()
    trusting = ssl.create_default_context(cadata=tls.authority(service).decode())
    secure = address().replace("http:", "https:")
    assert get(secure, verify=trusting).is_success and get(address()).is_success
    service.save(replace(service.plan(), python=str(tmp_path / "gone")))
    provider.wait_for(lambda: not proxies.processes(home, proxies.PROXY), 60)
    assert get(secure, verify=trusting).status_code == HTTPStatus.SERVICE_UNAVAILABLE


@pytest.fixture
def running_agent(codex, provider):
    """The MCP server that Codex keeps for as long as it runs."""
    command = [sys.executable, "-m", "turnfold", "mcp", "--proxy", Service.shared().folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        provider.wait_for((process := psutil.Process(server.pid)).net_connections, 60)
        yield process


def test_the_port_is_not_free_for_a_moment_when_keeper_and_proxy_are_killed(running_agent, home):
    assert get(address()).is_success
    running_agent.suspend()  # the moment before it looks again
    proxies.kill(home)
    is_free = ports.is_free(Service.shared().plan().port)
    running_agent.resume()
    assert not is_free and get(address()).is_success


@pytest.mark.parametrize("is_removed", [True, False])
def test_a_running_agent_keeps_its_old_port_and_is_told_to_restart(
    running_agent, cli, provider, is_removed
):
    old, port = address(), Service.shared().plan().port
    change = ["--remove"] if is_removed else ["--port", str(ports.quiet_port())]
    cli("setup", "codex", "--yes", *change)
    provider.wait_for(lambda: not Service.shared().is_running(port), 60)
    assert not ports.is_free(port)
    assert "Restart the agent" in get(old).text and provider.requests == []


def test_a_connection_is_traced_only_to_the_program_that_is_asked_for():
    with ports.listen(0) as listener, socket.create_connection(listener.getsockname()) as client:
        ends = client.getsockname(), listener.getsockname()
        assert peers.agent_at(None, *ends) == psutil.Process()
        assert peers.agent_at("an-agent", *ends) is None
