"""A history that its host could not send alone, and a request that must not be touched."""

import json

import pytest

from tests.providers import Reply
from tests.repair.gateway import (
    ANTHROPIC,
    BOUND,
    CHAT,
    FOLD,
    GEMINI,
    RESPONSES,
    Client,
    Gateway,
    agent_for,
    source,
    with_history,
)
from turnfold_core.usage.outgrown import outgrown_sessions

CODEX = {"headers": {"originator": "codex_exec"}}
BILLING = "x-anthropic-billing-header: cc_version=2.1.358.a1b; cc_entrypoint=cli;"


def grow(agent, turns):
    """By about 26,000 tokens a turn."""
    for _ in range(turns):
        agent.prompt("Go on.")
        agent.step("read", {"path": f"{len(agent.history)}.py"}, source(len(agent.history), 2100))
        agent.answer("Read.")
    return agent


async def prompted(client, agent, **target):
    agent.prompt("And now?")
    result = await client.transform(agent, **target)
    agent.answer("Nothing.")
    client.engine.flush()
    return result


async def test_the_user_is_warned_as_a_history_nears_and_then_passes_its_hosts_window(project):
    agent = grow(agent_for("s", RESPONSES, "gpt-6.3-astra"), 9)
    async with Client(project, Gateway()) as client:
        await prompted(client, agent, **CODEX)
        assert client.warnings == outgrown_sessions() == []
        await prompted(client, grow(agent, 1), **CODEX)
        result = await prompted(client, grow(agent, 1), **CODEX)
        nearly, past = client.warnings
        assert "nearly fills its context window (272,000)" in nearly and "has outgrown" in past
        (found,) = outgrown_sessions()
        assert found == ("s", str(project), "Codex", "Go on.", result.tokens.before, 272_000)
        assert (outgrown_sessions("s"), outgrown_sessions("another")) == ([found], [])

        await prompted(client, agent_for("s", RESPONSES, "gpt-6.3-astra"), **CODEX)  # compacted
        assert outgrown_sessions() == []


@pytest.mark.parametrize(("model", "target"), [("gpt-6.2-sol", CODEX), ("gpt-6.3-astra", {})])
async def test_the_window_is_that_of_the_host_for_that_model(project, model, target):
    async with Client(project, Gateway()) as client:
        assert (
            await prompted(client, grow(agent_for("s", RESPONSES, model), 11), **target)
        ).changed
        assert client.warnings == outgrown_sessions() == []


def test_without_a_store_no_session_has_outgrown_anything(home):
    assert outgrown_sessions() == [] and not home.exists()


@pytest.mark.parametrize(
    ("api", "model", "window"),
    [
        *((api, None, window) for api in (CHAT, RESPONSES, GEMINI) for window in (14_000, None)),
        (ANTHROPIC, BOUND, 14_000),
    ],
)
async def test_a_side_request_fits_when_the_store_is_gone(project, api, model, window):
    gateway = Gateway()
    gateway.rules.context_window = 14_000
    agent = agent_for("s", api, model)
    async with Client(project, gateway, ephemeral=True) as client:
        for _ in range(12):
            await client.turn(agent)
    gateway.seen.clear()
    agent.prompt("Summarize this conversation.")
    async with Client(project, gateway, recall="turnfold recall") as client:
        assert (await client.call(agent, kind="side", context_window=window)).is_success
    assert gateway.statuses == [400, 200][bool(window) :]
    assert FOLD in gateway.last and "recall" not in gateway.last  # no original is kept for it


async def test_codexs_compaction_fits_codexs_own_window(project):
    gateway = Gateway()
    gateway.rules.context_window = 272_000
    agent = grow(agent_for("s", RESPONSES, "gpt-6.3-astra"), 12)
    agent.prompt("Summarize this conversation.")
    async with Client(project, gateway) as client:
        await client.call(agent, Reply(), kind="side", **CODEX)
    assert gateway.statuses == [200]


@pytest.mark.parametrize(
    ("blocks", "is_untouched"),
    [
        ([f"{BILLING} cch=3f9a1;", "You are Claude Code."], True),
        ([f"{BILLING} cch=00a00;"], True),
        ([f"{BILLING} cch=00000;"], False),
        ([BILLING, "Never log cch=3f9a1."], False),
    ],
)
async def test_a_body_with_a_hash_of_itself_goes_untouched(project, blocks, is_untouched):
    agent = with_history("s", 3, ANTHROPIC)
    agent.answer("Done.")
    agent.prompt("Next.")
    body = agent.body() | {"system": [{"type": "text", "text": text} for text in blocks]}
    async with Client(project, Gateway()) as client:
        result = await client.transform(agent, body=body)
    assert (FOLD not in json.dumps(result.body.value())) == is_untouched
    assert (not result.changed and "hash of its body" in (result.reason or "")) == is_untouched
