"""The engine behind the proxy."""

import json
import re
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from tests.providers import APIS, Agent, Failure, Provider, Reply, ToolCall
from turnfold_client import Sidecar

CODEX = {"originator": "codex_exec"}
LOG = "".join(f"check {n} of the build passed\n" for n in range(400))


def converse(agent, proxy, upstream, turns, headers=None, steps=1):
    def ask(reply):
        upstream.script(reply)
        address = SimpleNamespace(url=proxy.url, api_key=None)
        agent.accept(agent.post(address, agent.body(), headers))

    for turn in turns:
        agent.prompt(f"Prompt {turn}")
        for step in range(steps):
            ask(Reply("", "Run it", [ToolCall("bash", {"command": f"make {turn} {step}"})]))
            agent.result(LOG)
        ask(Reply(f"Answer {turn}", "Done"))
    return upstream.model_requests[-1].raw.decode()


def status(proxy):
    home = {"TURNFOLD_HOME": str(proxy.folder / "home")}
    with Sidecar(root=proxy.folder / "my project", env=home, timeout=60) as sidecar:
        return sidecar.status()


@pytest.mark.parametrize("api", APIS)
def test_old_turns_are_folded_with_no_settings(proxy, upstream, api):
    agent = Agent(api)
    sent = converse(agent, proxy, upstream, range(6), {"session-id": api})
    assert len(sent) < 0.7 * len(json.dumps(agent.body()))
    assert all(f"Prompt {turn}" in sent for turn in range(6))
    assert upstream.refusals == []


def test_the_recall_command_in_a_fold_works_from_anywhere(proxy, upstream, tmp_path):
    sent = converse(Agent("openai-responses"), proxy, upstream, range(10, 15), CODEX)
    command = re.search("run `(.*? --id [0-9a-f]{10})`", sent)[1]

    (tmp_path / "click.py").write_text("raise SystemExit('a file of the project was run')")
    recalled = subprocess.run(
        command,
        shell=True,
        cwd=tmp_path,
        env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "check 77 of the build passed" in recalled.stdout, recalled.stderr


def test_sessions_follow_the_headers_and_side_calls_are_not_counted(proxy, upstream):
    agent = Agent("openai-responses")
    converse(agent, proxy, upstream, [20], {"session-id": "named"})
    metadata = json.dumps({"request_kind": "compaction"})
    converse(
        agent, proxy, upstream, [21], {"session-id": "named", "x-codex-turn-metadata": metadata}
    )
    (session,) = [s for s in status(proxy)["sessions"] if s["sessionId"] == "named"]
    assert session["requests"] == 2


def test_stale_thinking_is_repaired_unseen_by_the_caller(proxy, upstream):
    agent = Agent("anthropic-messages", "claude-unknown")
    upstream.bind_thinking = True
    try:
        converse(agent, proxy, upstream, [30])
        agent.system = "An edited system prompt unbinds all earlier thinking."
        converse(agent, proxy, upstream, [31])
    finally:
        upstream.bind_thinking = None
    assert len(upstream.refusals) == 1


@pytest.mark.parametrize(("second", "words"), [(400, "too long"), (529, "Second")])
def test_an_overflow_stands_if_the_smaller_request_is_refused(proxy, upstream, second, words):
    agent = Agent("openai-completions")
    agent.prompt(f"Build it {second} times.")
    agent.step("bash", {"command": "make"}, LOG)
    upstream.script(Failure(400, "The prompt is too long."), Failure(second, "Second"))
    response = agent.post(SimpleNamespace(url=proxy.url, api_key=None), agent.body())
    assert (response.status_code, words in response.text) == (second, True)
    assert b"turnfold left out" in upstream.model_requests[-1].raw


def test_it_listens_on_loopback_only(proxy):
    sockets = psutil.Process(proxy.process.pid).net_connections()
    assert [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


def test_the_strategy_flag_folds_inside_a_turn(own_proxy, provider):
    agent = Agent("openai-completions")
    with own_proxy(provider.url + "/v1", "--strategy", "adaptive") as proxy:
        sent = converse(agent, proxy, provider, [0], steps=30)
    assert len(sent) < 0.7 * len(json.dumps(agent.body()))


def test_the_strategy_flag_reaches_the_status(own_proxy, provider):
    with own_proxy(provider.url + "/v1", "--strategy", "turns") as proxy:
        converse(Agent("openai-completions"), proxy, provider, [0])
        assert [session["strategy"] for session in status(proxy)["sessions"]] == ["turns"]


def test_a_configured_model_writes_the_forms_and_no_key_is_kept(own_proxy, provider, tmp_path):
    with Provider(respond=lambda request: Reply("Notes by the writer.")) as writer:
        providers = {"mine": {"api": "openai-completions", "baseUrl": writer.url + "/v1"}}
        (tmp_path / "home").mkdir()
        settings = {"compress": {"strategy": "turns", "model": "mine/mock"}, "providers": providers}
        (tmp_path / "home" / "settings.json").write_text(json.dumps(settings))
        agent, key = Agent("openai-completions"), {"authorization": "Bearer sk-planted"}
        with own_proxy(provider.url) as proxy:
            assert any(
                "Notes by the writer." in converse(agent, proxy, provider, [turn], key)
                for turn in range(40)
            )
    assert not any("sk-planted" in str(request.headers) for request in writer.requests)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"sk-planted" in path.read_bytes() for path in files)
