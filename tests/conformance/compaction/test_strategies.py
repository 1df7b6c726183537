"""How one strategy fails over to the next, and the summary model."""

import asyncio
import sys
import threading

import pytest
from pygls.exceptions import JsonRpcException

from tests.conformance.compaction.host import (
    BUILTIN,
    CHAT,
    CLAUDE,
    CODEX,
    GEMINI,
    PI,
    RESPONSES,
    SUMMARY,
    checkpoints,
    count,
)
from tests.providers import Failure, Provider, Reply, Usage

pytestmark = pytest.mark.asyncio(loop_scope="session")

AT_ONCE = {"retry-after-ms": "1"}
KEY = "sk-live-4f9a8b7c6d5e4f3a2b1c"


@pytest.fixture
def writer(process, host):
    """A second provider, whose model `small` is the `compactionModel`."""
    with Provider() as cheap:

        def configure(window=None, **compaction):
            models = [{"id": "small", "contextWindow": window}]
            process.configure(
                providers={
                    "cheap": {"api": CHAT, "baseUrl": cheap.base_url(CHAT), "models": models}
                },
                compaction={"compactionModel": "cheap/small", **compaction},
            )

        cheap.configure = configure
        configure()
        yield cheap


@pytest.mark.parametrize(
    ("api", "replies", "why"),
    [
        (RESPONSES, [Reply(compactions=0)], "no compaction item"),
        (RESPONSES, [Reply(failed=True)], "The model failed"),
        (RESPONSES, [Reply(stop="length")], "max_output_tokens"),
        (RESPONSES, [Reply(cut=-1, clean_cut=True)] * 3, "ended early"),
        (RESPONSES, [Failure(429, headers=AT_ONCE)] * 3, "429"),
        (RESPONSES, [Failure(200, {"output": 7})], "could not be read"),
        (CLAUDE, [Reply(compactions=0)], "no compaction block"),
        (CLAUDE, [Reply(compactions=2)], "no compaction block"),
        (CLAUDE, [Reply(stop="refusal")], "refusal"),
        (CLAUDE, [Failure(529, headers=AT_ONCE)] * 3, "529"),
        (CLAUDE, [Failure(400, "no such beta")], "no such beta"),
        (CHAT, [], "has none"),
        (GEMINI, [], "has none"),
    ],
)
async def test_a_failure_falls_to_the_model_and_then_to_none(
    host, process, provider, api, replies, why
):
    agent = await host(api).work(1)
    result = await agent.compact(*replies)
    assert (result["strategy"], result.get("summary")) == ("none", None)
    assert why in result["reason"]
    assert len(provider.requests) == 2 + len(replies)
    assert not (await agent.transform())["changed"]

    process.configure(compaction=BUILTIN)
    result = await agent.shorten(*replies, replaces=False)
    assert result["strategy"] == "model"
    assert why in result["reason"]
    sent = await agent.ask("next")
    assert count(sent, "rule-1", "plan 1", "next") == (1, 0, 1)


@pytest.mark.parametrize(
    ("settings", "params", "why"),
    [
        ({"enabled": False, **BUILTIN}, {}, "compaction.enabled"),
        ({"responsesCompactApis": [CODEX]}, {}, "responsesCompactApis"),
        (BUILTIN, {"keep": 99}, "nothing to compact"),
        (BUILTIN, {"sessionId": "never seen"}, "no request"),
        ({"responsesCompactApis": [], "compactionModel": "gateway/gpt-5.5"}, {}, "current model"),
        ({"responsesCompactApis": [], "compactionModel": "nowhere/x"}, {}, "no provider"),
        ({"responsesCompactApis": [], **BUILTIN}, {"contextWindow": 10}, "user's own words"),
    ],
)
async def test_none_says_why_and_calls_nobody(host, process, provider, settings, params, why):
    gpt = await host(RESPONSES).work(1)
    process.configure(compaction=settings)
    result = await gpt.compact(**params)
    assert result["strategy"] == "none"
    assert why in result["reason"]
    assert len(provider.requests) == 2


@pytest.mark.parametrize("author", ["host", "turnfold"])
async def test_responses_compaction_after_a_text_summary_needs_leave(host, process, author):
    gpt = await host(RESPONSES).work(1)
    if author == "host":
        gpt.replace(PI("The host wrote this."))
    else:
        process.configure(compaction={"responsesCompactApis": [], **BUILTIN})
        gpt.replace((await gpt.compact())["summary"])
    process.configure()
    await gpt.work(2)
    assert "allowCompactionContinuityBreak" in (await gpt.compact())["reason"]

    process.configure(compaction={"allowCompactionContinuityBreak": True})
    assert (await gpt.shorten())["strategy"] == "openai-v2"
    process.configure()
    await gpt.work(3)
    assert (await gpt.compact())["strategy"] == "openai-v2"


async def test_another_models_checkpoint_is_never_compacted_natively(host, process):
    process.configure(compaction={"allowCompactionContinuityBreak": True, **BUILTIN})
    gpt = await host(RESPONSES).work(1)
    await gpt.shorten()
    gpt.agent.model = "gpt-5.4"
    result = await (await gpt.work(2)).compact()
    assert result["strategy"] == "model"
    assert "belongs to another" in result["reason"]
    assert count(result["summary"], "rule-1", "rule-2") == (1, 1)


async def test_the_model_folds_in_its_last_summary_and_code_keeps_the_users_words(host, writer):
    writer.configure(compactionThinkingLevel="high")
    writer.script(Reply("## Goal\nfirst notes"), Reply("## Goal\nsecond notes"))
    chat = await host(CHAT).work(1)
    await chat.shorten(instructions="mind the API")
    result = await (await chat.work(2)).shorten()

    first, second = (request.body for request in writer.model_requests)
    for heading in ("Goal", "Constraints", "Progress", "Decisions", "Next steps", "Files"):
        assert f"## {heading}" in first["messages"][0]["content"]
    assert count(first, "mind the API", "output-1") == (1, 1)
    assert first["reasoning_effort"] == "high"
    assert count(second, "first notes", "output-1", "output-2") == (1, 0, 1)
    assert count(result["summary"], "rule-1", "rule-2", "first notes", "second notes") == (
        1,
        1,
        0,
        1,
    )


@pytest.mark.parametrize("declared", [4000, None])
async def test_a_history_larger_than_the_models_window_is_read_in_parts(host, writer, declared):
    writer.configure(window=declared)
    writer.context_window = 4000
    writer.respond = lambda request: Reply(f"notes {len(writer.requests)}.", usage=Usage(10, 1))
    chat = host(CHAT)
    for n in range(20):
        chat.agent.prompt(f"Follow rule-{n} in {chat.name}.")
        chat.agent.step("read", {"path": "a"}, f"<{n}> " + "some words " * 150)
        chat.agent.answer("done")
    result = await chat.compact(body=chat.body())

    assert bool(writer.refusals) == (declared is None)
    parts = [request.body for request in writer.model_requests if not request.refusal]
    assert len(parts) > 2
    assert all(count(parts, f"<{n}>") == 1 for n in range(20))
    assert all(count(part, "<previous-summary>") == 1 for part in parts[1:])
    assert f"notes {len(writer.requests)}." in result["summary"]
    assert result["usage"]["inputTokens"] == 10 * len(parts)


@pytest.mark.parametrize(
    "reply", [Reply("half", stop="length"), Reply(""), Reply("[Tool result]: ok"), Failure(401)]
)
async def test_a_bad_reply_never_becomes_a_summary(host, writer, reply):
    writer.script(reply)
    assert (await (await host(CHAT).work(1)).compact())["strategy"] == "none"


@pytest.mark.parametrize("api", [RESPONSES, CLAUDE, CHAT])
async def test_a_key_in_tool_output_stays_out_of_the_summary(host, writer, api):
    writer.script(Reply(f"The key is {KEY}."))
    agent = host(api)
    agent.agent.prompt(f"Check {agent.name}.")
    agent.agent.step("bash", {"command": f"curl -u {KEY}"}, f"Error: bad key {KEY}", error=True)
    agent.agent.answer(f"It refused {KEY}.")
    result = await agent.shorten(Reply(f"{SUMMARY} It refused {KEY}."), body=agent.body())
    assert "[REDACTED]" in result["summary"]
    assert count([result, [request.body for request in writer.requests]], KEY) == 0
    assert len(checkpoints(await agent.ask("next"))) == (api != CHAT)


@pytest.mark.parametrize("api", [RESPONSES, CLAUDE])
async def test_cancelling_hangs_up_and_skips_the_fallback(host, process, provider, writer, api):
    agent = await host(api).work(1)
    provider.script(Reply(hold=threading.Event()))
    params = {"sessionId": agent.session, "api": api, **agent.target}
    pending = asyncio.ensure_future(
        process.sidecar.protocol.send_request_async("compact", params, msg_id=api)
    )
    await asyncio.to_thread(provider.wait_for, lambda: len(provider.requests) == 3, 60)
    process.sidecar.protocol.notify("$/cancelRequest", {"id": api})
    with pytest.raises(JsonRpcException) as caught:
        await pending
    assert caught.value.code == -32800
    provider.wait_for(lambda: provider.requests[-1].disconnected, 60)
    assert (await agent.call("status"))["compaction"]["checkpoints"] == 0
    assert writer.requests == []


async def test_credentials_serve_one_call_and_are_stored_nowhere(host, process, provider):
    gpt = await host(RESPONSES).work(1)
    await gpt.shorten(headers={"authorization": "Bearer only-for-this-call"})
    assert provider.requests[-1].headers["authorization"] == "Bearer only-for-this-call"
    await (await gpt.work(2)).compact()
    assert "authorization" not in provider.requests[-1].headers

    await gpt.transform(headers={"authorization": "Bearer from-the-last-request"})
    with Provider() as elsewhere:
        await gpt.compact(
            baseUrl=elsewhere.base_url(RESPONSES),
            body=gpt.agent.body() | {"input": [{"role": "user", "content": "unrelated"}]},
        )
        assert "authorization" not in elsewhere.requests[0].headers
    stored = b"".join(file.read_bytes() for file in process.folder.rglob("*") if file.is_file())
    assert b"rule-1" in stored
    assert b"only-for-this-call" not in stored and b"from-the-last-request" not in stored
    assert count(process.sidecar.notices, "only-for-this-call") == 0


async def test_status_counts_checkpoints_and_what_they_cost(host):
    claude = await host(CLAUDE).work(1, 2, output="long output " * 200)
    await claude.compact(Reply(compactions=0, usage=Usage(100, 1)))
    await claude.shorten(Reply(SUMMARY, usage=Usage(1000, 20)), replaces=False)
    await claude.ask("next")
    status = (await claude.call("status"))["compaction"]
    assert status["checkpoints"] == 1
    assert (status["usage"]["inputTokens"], status["usage"]["outputTokens"]) == (1100, 21)
    assert status["tokensSaved"] > 700


async def test_a_provider_that_never_answers_is_given_up_on(host, process):
    impatient = (
        "from turnfold_core.models import caller; caller.PATIENCE_SECONDS = 0.3;"
        "from turnfold.cli.main import main; main()"
    )
    await process.restart(command=[sys.executable, "-c", impatient, "serve"])
    process.configure(compaction=BUILTIN)
    for api in (RESPONSES, CLAUDE):
        result = await (await host(api).work(1)).compact(Reply(hold=threading.Event()))
        assert result["strategy"] == "model"
        assert "no answer within" in result["reason"]
    await process.restart()
