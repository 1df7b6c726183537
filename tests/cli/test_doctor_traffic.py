"""What `doctor` says of the way to a provider, and of the provider's answers."""

import asyncio
import sys
import time

import pytest

from tests.cli.made_up import source
from tests.cli.test_doctor import findings
from tests.providers import Agent
from tests.repair.gateway import FOR_ROOM, Client, Gateway, with_history
from turnfold_core import protocol
from turnfold_core.engine import Engine

GATEWAY = "https://gateway.example/v1/messages"


@pytest.fixture
def answer(project):
    """Has a provider answer each turn of a folded session with one of these outcomes."""

    async def talk(outcomes):
        folding = {"compress": {"strategy": "turns", "model": "builtin", "keepTurns": 0}}
        engine = Engine(project, protocol.InitializationOptions(settings=folding))
        agent = Agent("anthropic-messages", cache_markers=True)
        for n, outcome in enumerate([{"status": 200}, *outcomes]):
            agent.prompt(f"Look at part {n}. " + "Take your time over it. " * 300)
            asked = protocol.TransformRequestParams(session_id="s", url=GATEWAY, body=agent.body())
            sent = await engine.transform_request(asked)
            usage = {"input_tokens": sent.tokens.after, "output_tokens": 1}
            told = protocol.OnResponseParams(request_id=sent.request_id, usage=usage, **outcome)
            await engine.on_response(told)
            agent.step("read", {"path": f"{n}.py"}, source(f"part{n}", 300))
            agent.answer(f"Part {n} is fine.")
        await engine.close()

    return lambda *outcomes: asyncio.run(talk(outcomes))


def test_a_provider_that_accepted_every_folded_request_is_ok(turnfold, answer):
    assert "Provider" not in findings(turnfold)
    answer(*[{"status": 200}] * 3)
    found = findings(turnfold)["Provider"]
    assert found["level"] == "ok" and "gateway.example accepted 3 of 3" in found["text"]


def test_a_refusal_is_noted(turnfold, answer):
    answer({"status": 200}, {"status": 400, "error": "no"})
    found = findings(turnfold)["Provider"]
    assert found["level"] == "note" and "accepted 1 of 2" in found["text"]


def test_a_cache_that_is_never_read_is_noted(turnfold, answer):
    answer(*[{"status": 200}] * 12)
    found = findings(turnfold)["Provider"]
    assert found["level"] == "note" and "turnfold savings" in found["fix"]


@pytest.mark.parametrize(("days_ago", "level"), [(0, "note"), (20, "ok")])
def test_a_lesson_is_shown_and_noted_while_it_holds(turnfold, project, days_ago, level):
    async def overflow():
        gateway = Gateway()
        gateway.rules.context_window = 14_000
        async with Client(project, gateway, FOR_ROOM) as client:
            client.clock = time.time() - days_ago * 86_400
            await client.call(with_history("s", 12, model="small"))

    asyncio.run(overflow())
    report = turnfold("doctor", "--json").json["findings"]
    (limit,) = [one for one in report if "small takes no more than" in one["text"]]
    assert (limit["topic"], limit["level"]) == ("Lesson", level)


@pytest.mark.parametrize(
    ("name", "value"), [("NO_PROXY", "fd00::/8,[::1]"), ("ALL_PROXY", "socks5://127.0.0.1:{port}")]
)
def test_proxy_variables_that_agents_accept_are_ok(turnfold, provider, monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(port=provider.url.rpartition(":")[2]))
    found = findings(turnfold)["Network"]
    assert found["level"] == "ok" and name in found["text"]


def test_a_proxy_that_cannot_be_used_is_a_problem_and_keeps_its_password(turnfold, monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "gopher://me:plainsecret@proxy.example")
    monkeypatch.setenv("no_proxy", "localhost")
    words = turnfold("doctor", status=1).words
    assert "is not an http, https or socks5 URL" in words and "plainsecret" not in words


def test_the_extra_that_signs_for_bedrock_is_named_if_missing(turnfold, monkeypatch, tmp_path):
    (tmp_path / "claude").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert "Claude Code" not in findings(turnfold)
    monkeypatch.setitem(sys.modules, "botocore", None)
    assert "turnfold[aws]" in findings(turnfold)["Claude Code"]["text"]
