"""What `compact` sends to each provider."""

import base64
import json

import pytest
from anthropic.types.beta.message_create_params import MessageCreateParamsNonStreaming
from openai.types.responses import ResponseCompactParams
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from tests.conformance.compaction.host import (
    CLAUDE,
    CODEX,
    PI,
    RESPONSES,
    SUMMARY,
    checkpoints,
    count,
)
from tests.providers import Failure, Reply, ToolCall, Usage

pytestmark = pytest.mark.asyncio(loop_scope="session")

AT_ONCE = {"retry-after-ms": "1"}


def assert_fits(sdk_type, body):
    """The SDKs type lists as iterables, which are checked only when they are read."""

    def read(value):
        if isinstance(value, dict):
            return {key: read(member) for key, member in value.items()}
        return value if isinstance(value, str | int | None) else [read(one) for one in value]

    adapter = TypeAdapter(sdk_type)
    assert read(adapter.validate_python(body)) == body


async def test_v2_streams_a_trigger_and_replays_the_users_messages_and_the_blob(host, provider):
    gpt = await host(RESPONSES).work(1, 2)
    gpt.fields = {"max_output_tokens": 100, "reasoning": {"effort": "low"}}
    usage = Usage(900, 50, cache_read=600)
    result = await gpt.shorten(Reply(usage=usage), body=gpt.body(), instructions="mind the API")

    body = provider.requests[-1].body
    assert_fits(ResponseCreateParamsStreaming, body)
    assert body["input"][-1] == {"type": "compaction_trigger"}
    assert "mind the API" in body["input"][-2]["content"]
    assert (body["store"], body["stream"], body["reasoning"]) == (False, True, {"effort": "low"})
    assert "max_output_tokens" not in body
    assert result["strategy"] == "openai-v2"
    assert (result["usage"]["inputTokens"], result["usage"]["cacheReadTokens"]) == (300, 600)
    assert count(result["summary"], "rule-1", "rule-2") == (1, 1)
    assert "file-1.py" in result["summary"]

    sent = await gpt.ask("next")
    assert [item.get("role") or item["type"] for item in sent] == [
        "user",
        "user",
        "compaction",
        "user",
    ]
    assert count(sent, "rule-1", "rule-2", "compaction_trigger", "mind the API") == (1, 1, 0, 0)
    assert_fits(ResponseCreateParamsStreaming, provider.requests[-1].body | {"stream": True})


async def test_v1_replays_the_whole_window_and_restates_what_it_forgets(host, process, provider):
    process.configure(compaction={"compactionVersion": "v1"})
    gpt = await host(RESPONSES, "gpt-6.2-sol").work(1)
    effort = {"type": "configuration_update", "reasoning": {"effort": "high"}}
    gpt.history.extend([effort, {"role": "developer", "content": "Use tabs."}])
    await gpt.work(2)
    assert (await gpt.shorten())["strategy"] == "openai-v1"
    request = provider.requests[-1]
    assert request.path == "/v1/responses/compact"
    assert "instructions" not in request.body
    assert_fits(ResponseCompactParams, request.body)

    sent = await gpt.ask("next")
    assert len(checkpoints(sent)) == 1
    assert count(sent, "rule-1", "rule-2", "Use tabs.", "output-1") == (1, 1, 1, 0)
    assert effort in sent


async def test_codex_backend_gets_its_path_and_account_and_has_no_v1(host, process, provider):
    claims = json.dumps({"https://api.openai.com/auth": {"chatgpt_account_id": "acct-7"}})
    token = f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.sig"
    codex = await host(CODEX).work(1)
    result = await codex.compact(headers={"Authorization": f"Bearer {token}"})
    request = provider.requests[-1]
    assert (result["strategy"], request.path) == ("openai-v2", "/codex/responses")
    assert request.headers["chatgpt-account-id"] == "acct-7"
    assert request.headers["openai-beta"] == "responses=experimental"

    process.configure(compaction={"compactionVersion": "v1"})
    result = await codex.compact()
    assert result["strategy"] == "none"
    assert "404" in result["reason"]


async def test_copilot_is_told_that_an_agent_asks_and_that_there_are_images(host, provider):
    copilot = await host(RESPONSES).work(1)
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    copilot.history[0]["content"].append(image)
    headers = {"Copilot-Integration-Id": "vscode-chat", "X-Initiator": "user"}
    await copilot.compact(body=copilot.body(), headers=headers)
    sent = provider.requests[-1].headers
    assert (sent["x-initiator"], sent["copilot-vision-request"]) == ("agent", "true")


async def test_anthropic_summarizes_only_what_is_given_up(host, provider):
    claude = await host(CLAUDE).work(1, 2)
    claude.fields = {"stop_sequences": ["END"], "tool_choice": {"type": "any"}, "temperature": 1}
    claude.target["headers"] = {"anthropic-beta": "one, two", "anthropic-version": "2026-10-21"}
    result = await claude.compact(
        Reply(SUMMARY, usage=Usage(700, 40)), body=claude.body(), keep=4, instructions="the API"
    )
    request = provider.requests[-1]
    assert_fits(MessageCreateParamsNonStreaming, request.body)
    assert request.body["messages"] == claude.history[:4]
    assert request.headers["anthropic-beta"] == "one,two,compact-2026-09-04"
    asked = request.body["compaction"]["instructions"]
    assert asked.startswith("Summarize") and asked.endswith("the API")
    assert (result["strategy"], result["summary"]) == ("anthropic", SUMMARY)
    assert (result["usage"]["inputTokens"], result["usage"]["outputTokens"]) == (700, 40)

    claude.replace(PI(SUMMARY), keep=4)
    claude.agent.prompt("next")
    claude.fields = {}
    replayed = await claude.transform()
    block, *rest, restated, prompt = replayed["body"]["messages"]
    assert count(restated, "rule-1") == 1
    assert (block["role"], block["content"][0]["content"]) == ("assistant", SUMMARY)
    assert [*rest, prompt] == claude.body()["messages"][1:]
    assert replayed["headers"] == {"anthropic-beta": "one,two,compact-2026-09-04"}
    assert_fits(MessageCreateParamsNonStreaming, replayed["body"])

    as_sdk_parameters = await claude.transform(body=claude.body() | {"betas": ["three"]})
    assert as_sdk_parameters["body"]["betas"] == ["three", "compact-2026-09-04"]


async def test_a_gateway_that_injects_context_management_is_asked_without_thinking(host, provider):
    provider.inject_context_management = True
    claude = await host(CLAUDE).work(1)
    assert (await claude.shorten())["strategy"] == "anthropic"
    refused, accepted = provider.requests[-2:]
    assert (refused.status, "thinking" in accepted.body) == (400, False)
    assert accepted.body["messages"] == refused.body["messages"]
    await claude.ask("next")
    assert provider.requests[-1].body["thinking"] == {"type": "adaptive"}


@pytest.mark.parametrize(
    ("api", "replies"),
    [
        (RESPONSES, [Reply(chunk_bytes=3)]),
        (RESPONSES, [Reply(item_events=False)]),
        (RESPONSES, [Reply(cut=-1), Reply()]),
        (RESPONSES, [Reply(cut=-1, clean_cut=True), Reply()]),
        (RESPONSES, [Failure(429, headers=AT_ONCE), Reply()]),
        (CLAUDE, [Failure(529, headers=AT_ONCE), Failure(429, headers=AT_ONCE), Reply(SUMMARY)]),
    ],
)
async def test_split_cut_and_passing_failures_still_give_a_checkpoint(host, provider, api, replies):
    agent = await host(api).work(1)
    await agent.shorten(*replies)
    assert len(provider.requests) == 2 + len(replies)
    assert len(checkpoints(await agent.ask("next"))) == 1


async def test_instructions_past_anthropics_limit_are_not_cut_short(host):
    claude = await host(CLAUDE).work(1)
    assert "longer than" in (await claude.compact(instructions="x" * 16_384))["reason"]


@pytest.mark.parametrize("api", [RESPONSES, CLAUDE])
@pytest.mark.parametrize("is_half_answered", [False, True])
async def test_open_calls_are_left_to_the_host(host, provider, api, is_half_answered):
    agent = await host(api).work(1)
    await agent.ask("Read both.", Reply("", "plan", [ToolCall("read"), ToolCall("bash")]))
    agent.agent.result("both outputs")
    body = agent.body()
    if is_half_answered:
        (body["input"] if api == RESPONSES else body["messages"][-1]["content"]).pop()
    await agent.shorten(replaces=False, **{"body": body} if is_half_answered else {})
    sent = await agent.send()
    assert (len(checkpoints(sent)), count(sent, "both outputs", "output-1")) == (1, (2, 0))
    assert provider.refusals == []


async def test_a_hosts_own_trigger_is_never_covered(host, provider):
    gpt = await host(RESPONSES).work(1)
    gpt.history.append(trigger := {"type": "compaction_trigger"})
    await gpt.shorten(body=gpt.body(), replaces=False)
    assert provider.requests[-1].body["input"].count(trigger) == 1
    *_, blob, last = (await gpt.transform())["body"]["input"]
    assert (blob["type"], last) == ("compaction", trigger)
