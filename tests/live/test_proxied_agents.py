"""Real agents behind `turnfold run` and `turnfold setup`, judged by what the provider receives."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import proxies
from tests.live.agents import TURNFOLD, write_json
from tests.live.proxied_agents import Claude, Codex, Gemini, Model
from tests.providers import Provider, Reply
from turnfold.service.control import Service

pytestmark = pytest.mark.hosts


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
    lines = [f"entry {n}: {n * 7919} units carried over" for n in range(160)]
    lines[80] += f" {secret_of(folder)}"
    (folder / "ledger.txt").write_text("\n".join(lines))
    return folder


def secret_of(folder):
    return f"marigold{folder.name}seed"


@pytest.mark.parametrize(
    ("kind", "way"),
    [(Claude, "run"), (Claude, "setup"), (Codex, "run"), (Codex, "setup"), (Gemini, "run")],
)
def test_two_projects_fold_delegate_recall_and_outlive_a_kill(
    connect, provider, home, tmp_path, kind, way
):
    agent, model = connect(kind, way)
    north, south = (project_with_ledger(tmp_path, name) for name in ("north", "south"))

    def work(folder):
        assert secret_of(folder) in model.turn(folder, agent.reading(folder / "ledger.txt"))
        sent = model.turn(folder, *agent.delegating())
        assert secret_of(folder) not in sent and "Three." in sent
        assert re.search(r"call the mcp_+turnfold_+recall tool", sent)
        return re.search(r'<folded id=\\"(\w+)', sent)[1]

    with ThreadPoolExecutor() as pool:
        own_form, other_form = pool.map(work, (north, south))
    for folder in (north, south):
        parents = {one["sessionId"]: one.get("parentSessionId") for one in agent.sessions(folder)}
        (parent,) = filter(None, parents.values())
        # Gemini CLI names no session, so each start begins one.
        assert parent in parents and len(parents) == (3 if kind is Gemini else 2)

    def kill():
        # Gemini CLI starts no process of ours that could bring a keeper back.
        assert proxies.kill(home, *[proxies.PROXY] * (kind is Gemini))

    pages = [agent.recalling(id=own_form, offset=offset) for offset in (0, 8000)]
    sent = model.turn(north, kill, *pages, agent.recalling(id=other_form))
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
