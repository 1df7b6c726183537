"""Real agents behind `turnfold run` and `turnfold setup`, judged by what the provider receives."""

import json
import re
import shutil
import socket
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
import trustme

from tests import proxies
from tests.live.agents import TURNFOLD, write_json
from tests.live.proxied_agents import Claude, Codex, Gemini, Model
from tests.providers import Provider, Reply, ToolCall
from turnfold.service.control import Service

pytestmark = pytest.mark.hosts

RESULT_TYPES = ("tool_result", "call_output")
CONTENT_KEYS = ("text", "content", "output", "input", "functionCall", "functionResponse")


@pytest.fixture
def connect(program, provider, home):
    def connected(kind, way):
        agent = kind(program(kind.name), provider, home)
        agent.settings_before = agent.settings_file.read_bytes()
        write_json(home / "settings.json", {"compress": {"strategy": "turns", "keepTurns": 0}})
        if way == "run":
            agent.launcher = [*TURNFOLD, "run", "--"]
        else:
            agent.turnfold(agent.user, "setup", kind.name, "--yes")
            assert proxies.kill(home)  # the next morning, after a reboot
        return agent, Model(agent)

    yield connected
    proxies.kill(home)


def project_with_ledger(tmp_path, name):
    (folder := tmp_path / name).joinpath(".git").mkdir(parents=True)
    lines = [f"ledger[{n}] = carry({n * 7919}, units=UNITS[{n % 7}])" for n in range(160)]
    lines[80] += f" + {secret_of(folder)}"
    (folder / "ledger.py").write_text("\n".join(lines))
    return folder


def secret_of(folder):
    return f"marigold{folder.name}seed"


def conversation(sent):
    """Each part of a request's history as (who it is from, its text), in any of three formats."""
    body, parts = json.loads(sent), []
    for message in body.get("messages") or body.get("input") or body["contents"]:
        inner = message.get("content") or message.get("parts") or [message]
        for part in [{"type": "text", "text": inner}] if isinstance(inner, str) else inner:
            is_result = "functionResponse" in part or part.get("type", "").endswith(RESULT_TYPES)
            text = json.dumps({name: part[name] for name in CONTENT_KEYS if name in part})
            parts.append(("result" if is_result else message.get("role"), text))
    return parts


@pytest.mark.parametrize(
    ("kind", "way"),
    [(Claude, "run"), (Claude, "setup"), (Codex, "run"), (Codex, "setup"), (Gemini, "run")],
)
def test_two_projects_fold_in_place_delegate_recall_and_outlive_a_kill(
    connect, provider, home, tmp_path, kind, way
):
    agent, model = connect(kind, way)
    north, south = (project_with_ledger(tmp_path, name) for name in ("north", "south"))

    def work(folder):
        whole = model.turn(folder, agent.reading(folder / "ledger.py"))
        folded = model.turn(folder, *agent.delegating())
        assert secret_of(folder) in whole and secret_of(folder) not in folded and "Three." in folded
        # Of all that was sent before, only the result differs, and it is still a result.
        before, after = (conversation(sent) for sent in (whole, folded))
        ((result, stub),) = [
            pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]
        ]
        assert result[0] == stub[0] == "result" and secret_of(folder) in result[1]
        assert any(f"Go on with project {folder.name}" in text for _, text in before)
        return re.search(r"turnfold left out .*?recall ([0-9a-f]{10})", stub[1])[1]

    with ThreadPoolExecutor() as pool:
        own_id, other_id = pool.map(work, (north, south))
    for folder in (north, south):
        parents = {one["sessionId"]: one.get("parentSessionId") for one in agent.sessions(folder)}
        (parent,) = filter(None, parents.values())
        # Gemini CLI names no session, so each start begins one.
        assert parent in parents and len(parents) == (3 if kind is Gemini else 2)

    def kill():
        assert proxies.kill(home)

    sent = model.turn(north, kill, agent.recalling(id=own_id), agent.recalling(id=other_id))
    assert secret_of(north) in sent
    assert secret_of(south) not in sent and "keeps no original" in sent
    assert [request.refusal for request in provider.model_requests if request.refusal] == []

    if way == "setup":
        findings = json.loads(agent.turnfold(north, "doctor", "--json"))["findings"]
        assert any(f"to {provider.url}" in finding["text"] for finding in findings)
        agent.turnfold(north, "setup", kind.name, "--remove", "--yes")
    assert agent.settings_file.read_bytes() == agent.settings_before
    provider.wait_for(lambda: not proxies.processes(home, proxies.KEEPER, proxies.PROXY))
    assert kind is not Claude or (agent.user / "own-hook-ran").exists()


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_a_program_that_took_the_port_gets_nothing(connect, project, kind):
    agent, model = connect(kind, "setup")
    with socket.create_server(("127.0.0.1", Service.shared().plan().port)) as squatter:
        if kind is Codex:  # it reads its address once, so this start is lost
            refused = agent.attempt(project, *agent.command(project, "Hello"))
            assert refused.returncode and "Start the agent again" in refused.stderr
        model.turn(project)
        squatter.setblocking(False)
        with pytest.raises(BlockingIOError):
            squatter.accept()
    assert len(agent.sessions(project)) == 1


@pytest.mark.parametrize("flag", ["--bare", "--safe-mode"])
def test_claude_without_its_hooks_gives_no_key_to_a_program_on_the_port(connect, project, flag):
    claude, _ = connect(Claude, "setup")
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)

    def listen(server):
        """As any local server that speaks TLS, with a certificate of its own."""
        with suppress(OSError):
            while caller := server.accept()[0]:
                with suppress(OSError), caller:
                    heard.append(caller.recv(1 << 16, socket.MSG_PEEK))
                    heard.append(context.wrap_socket(caller, server_side=True).recv(1 << 16))

    with socket.create_server(("127.0.0.1", Service.shared().plan().port)) as other:
        threading.Thread(target=listen, args=(other,), daemon=True).start()
        command = [claude.executable, flag, "-p", "Hello"]
        assert claude.attempt(project, *command, CLAUDE_CODE_MAX_RETRIES="1").returncode
        other.shutdown(socket.SHUT_RDWR)
    assert heard and b"dummy" not in b"".join(heard)


def test_claude_is_told_to_restart_once_if_the_certificate_was_lost(connect, home, project):
    claude, model = connect(Claude, "setup")
    shutil.rmtree(home)
    stopped = claude.attempt(project, *claude.command(project, "Hello"))
    assert "new certificate. Restart" in stopped.stdout
    model.turn(project)


def test_what_claude_starts_still_reaches_the_provider(connect, provider, project):
    claude, model = connect(Claude, "setup")
    fetching = "import os, sys, httpx; httpx.get(os.environ['ANTHROPIC_BASE_URL'] + sys.argv[1])"
    hook = {"type": "command", "command": f'{sys.executable} -c "{fetching}" /from-a-hook'}
    own = {"hooks": {"Stop": [{"hooks": [hook]}]}, "permissions": {"allow": ["Bash"]}}
    write_json(project / ".claude/settings.local.json", own)
    claude.arguments = lambda text, is_continued: ["-p", text, "--allowedTools", "Bash"]
    showing = "printenv ANTHROPIC_BASE_URL SSL_CERT_FILE NODE_EXTRA_CA_CERTS > seen; true"
    model.turn(project, ToolCall("Bash", {"command": showing}))
    assert (project / "seen").read_text().split() == [provider.url]
    assert "/from-a-hook" in [request.path for request in provider.requests]


def test_a_request_during_an_upgrade_is_retried(connect, project, tmp_path):
    _, model = connect(Codex, "setup")
    service = Service.shared()
    # The proxy is half installed until the agent has been refused three times.
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\nif [ "$3" = {proxies.PROXY} ]; then\n'
        'echo >> "$0.starts"; [ $(wc -l < "$0.starts") -gt 3 ] || exit 1\n'
        f'fi\nexec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    service.save(replace(service.plan(), python=str(python)))
    model.turn(project)
    assert (tmp_path / "python.starts").read_text().count("\n") == 4


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_an_agent_is_set_up_from_settings_copied_to_a_new_machine(connect, home, project, kind):
    agent, model = connect(kind, "setup")
    copy = agent.settings_file.read_bytes()
    for folder in (home, agent.user):
        shutil.rmtree(folder)
    agent.settings_file.parent.mkdir(parents=True)
    agent.settings_file.write_bytes(copy)
    stopped = agent.attempt(project, *agent.command(project, "Hello"))
    assert f"turnfold setup {kind.name}" in stopped.stdout + stopped.stderr
    agent.turnfold(project, "setup", kind.name, "--yes")
    model.turn(project)
    assert agent.settings_file.read_bytes() == copy and len(agent.sessions(project)) == 1


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_an_agent_does_not_hang_once_turnfold_is_uninstalled(connect, project, kind):
    agent, _ = connect(kind, "setup")
    text = agent.settings_file.read_text()
    agent.settings_file.write_text(text.replace(TURNFOLD[0], str(agent.user / "gone")))
    ended = agent.attempt(project, *agent.command(project, "Hello"))
    assert "turnfold" in ended.stdout + ended.stderr
    assert agent.provider.requests == []


def test_codex_gives_up_if_every_process_of_ours_is_killed(connect, home, project):
    codex, _ = connect(Codex, "setup")

    def kill_all(request):
        proxies.kill(home, "mcp")
        proxies.kill(home)
        return Reply()

    codex.provider.respond = kill_all
    assert codex.attempt(project, *codex.command(project, "Hello")).returncode == 1


def test_claude_sends_no_key_for_another_server_to_the_one_it_was_set_up_for(
    program, provider, home, project
):
    claude = Claude(program("claude"), provider, home)
    claude.settings_file.unlink()
    claude.env["ANTHROPIC_BASE_URL"] = provider.url
    claude.turnfold(project, "setup", "claude", "--yes")
    try:
        with Provider() as other:
            claude.env["ANTHROPIC_BASE_URL"] = other.url
            command = claude.command(project, "Hello")
            assert "turnfold run -- claude" in claude.attempt(project, *command).stdout
            assert claude.turnfold(project, "run", "--", *command) == "ok"
            assert len(other.model_requests) == 1 and provider.requests == []
    finally:
        proxies.kill(home)


def test_claude_keeps_its_window_its_betas_and_its_deferred_tools(connect, provider, project):
    claude, _ = connect(Claude, "run")

    def shape(*launcher):
        command = [claude.executable, "--output-format", "json", "-p", "Go on with project x."]
        (usage,) = json.loads(claude.run(project, *launcher, *command))["modelUsage"].values()
        request = provider.model_requests[-1]
        tools = {tool["name"]: tool.get("defer_loading") for tool in request.body["tools"]}
        return usage["contextWindow"], request.headers["anthropic-beta"], tools

    window, betas, tools = shape()
    assert window == 1_000_000 and any(tools.values())
    assert shape(*claude.launcher) == (window, betas, tools | {"mcp__turnfold__recall": None})
