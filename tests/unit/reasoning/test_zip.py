"""Zipping for a host that waits, and stores the trace itself."""

import asyncio
import json
import threading

import pytest

from tests.local_host import CHAT, REASONING, TRACE, answer, until, zip_on
from tests.providers import Failure, Provider, Reply, ToolCall
from turnfold_core.reasoning.trace_writer import TERSE_REASONING
from turnfold_core.reasoning.zipper import TEMPLATE_DROPS, UNREPORTED

RESPONSES, ANTHROPIC = "openai-responses", "anthropic-messages"
CALLS = [{"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}]
TEXT = {"type": "text", "text": "It is fixed."}
PI_CALL = {"type": "toolCall", "id": "c", "name": "read", "arguments": {}}


def thinking(**fields):
    return {"type": "thinking", "thinking": REASONING, **fields}


def blocks(*content, **fields):
    return {"role": "assistant", "content": list(content), **fields}


def reasoning_item(**fields):
    content = [{"type": "reasoning_text", "text": REASONING}]
    return {"type": "reasoning", "summary": [], "content": content, **fields}


@pytest.mark.parametrize(
    ("api", "message"),
    [
        (CHAT, answer(unknown={"kept": 1})),
        (CHAT, {"role": "assistant", "reasoning": REASONING, "content": "ok"}),
        (CHAT, blocks(thinking(thinkingSignature="reasoning_content"), TEXT, stopReason="stop")),
        (CHAT, blocks(thinking(), TEXT)),
        (ANTHROPIC, blocks(thinking(signature=""), TEXT)),
        (RESPONSES, [reasoning_item(encrypted_content=""), blocks(TEXT, type="message")]),
    ],
)
async def test_only_the_reasoning_changes(connect, provider, api, message):
    host = connect(zip_on(), provider.base_url(api), api=api)
    await host.request("Fix it.")
    result = await host.message_end(message)
    assert result.changed
    assert json.dumps(result.message) == json.dumps(message).replace(
        REASONING, json.dumps(TRACE)[1:-1]
    )
    assert [call.path for call in provider.model_requests] == ["/v1/chat/completions"]


@pytest.mark.parametrize(
    ("api", "message"),
    [
        (CHAT, answer(role="user")),
        (CHAT, {"role": "assistant", "content": REASONING}),
        (CHAT, {"role": "assistant", "content": [7]}),
        (CHAT, []),
        (CHAT, answer("x" * 999)),
        (CHAT, answer("x" * 50_001)),
        (CHAT, answer(" " * 2000)),
        (CHAT, answer(tool_calls=CALLS)),
        (CHAT, answer(reasoning_details=[{"type": "reasoning.encrypted", "data": "x"}])),
        (CHAT, answer(reasoning_opaque="x")),
        (CHAT, blocks(thinking(), PI_CALL)),
        (CHAT, blocks(thinking(thinkingSignature="c2lnbmVk"), TEXT)),
        (CHAT, blocks(thinking(redacted=True), TEXT)),
        (CHAT, blocks(thinking(encrypted_content="x"), TEXT)),
        (CHAT, blocks(thinking(), TEXT | {"thoughtSignature": "x"})),
        (CHAT, blocks(thinking(), TEXT, api="google-generative-ai")),
        (CHAT, blocks(thinking(), TEXT, stopReason="aborted")),
        (ANTHROPIC, blocks(thinking(signature="c2lnbmVk"), TEXT)),
        (ANTHROPIC, blocks({"type": "redacted_thinking", "data": REASONING}, TEXT)),
        (RESPONSES, [reasoning_item(encrypted_content="x")]),
        ("google-generative-ai", {"role": "model", "parts": [{"text": REASONING, "thought": 1}]}),
    ],
)
async def test_what_is_skipped_costs_no_call(connect, provider, api, message):
    host = connect(zip_on(mode="all"), api=api)
    await host.request("Fix it.")
    result = await host.message_end(message)
    assert (result.message, result.changed) == (message, False)
    assert (provider.requests, host.warnings) == ([], [])


async def test_a_signed_block_stays_beside_a_plain_one(connect):
    signed = thinking(thinkingSignature="c2lnbmVk")
    result = await connect(zip_on()).turn(blocks(signed, thinking(), TEXT))
    assert result.message == blocks(signed, thinking(thinking=TRACE), TEXT)


async def test_the_thresholds_are_inclusive(connect):
    limits = dict.fromkeys(("minChars", "maxInputChars"), len(REASONING))
    host = connect(zip_on(thresholds=limits | {"maxTraceChars": len(TRACE)}))
    assert (await host.turn()).changed


@pytest.mark.parametrize(
    "settings", [{}, zip_on(mode="disabled"), zip_on(storageMode="off"), zip_on(enabled=False)]
)
async def test_switched_off_it_touches_nothing_until_the_file_changes(connect, provider, settings):
    host = connect(settings)
    assert not (await host.turn()).changed
    await host.end_turn()
    assert (host.result.changed, provider.requests) == (False, [])
    host.configure(zip_on())
    assert (await host.zip_status()).reason is None
    assert (await host.turn()).changed


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (Reply("None."), "nothing to keep"),
        (Reply(" \n"), "empty"),
        (Reply("<think>hm</think>facts: ok"), "own reasoning"),
        (Reply("facts: cut", stop="length"), "did not finish"),
        (Reply(REASONING), "no shorter"),
        (Reply("fact " * 100), "maxTraceChars"),
        (Reply("next: edit src/other.py"), "src/other.py"),
        (Failure(500), "HTTP 500"),
        (Failure(200, {"choices": 1}), "could not be read"),
    ],
)
async def test_a_bad_trace_leaves_the_original_and_one_warning(connect, provider, reply, why):
    host = connect(zip_on(thresholds={"maxTraceChars": 300}))
    provider.script(reply, reply)
    assert [(await host.turn()).message for _ in range(2)] == [answer()] * 2
    assert len(provider.model_requests) == 2
    assert [why in warning for warning in host.warnings] == [True]
    assert why in (await host.zip_status()).reason
    assert (await host.turn()).changed
    assert (await host.zip_status()).reason is None


async def test_a_slow_compactor_is_hung_up_on(connect, provider):
    host = connect(zip_on(compactor={"timeoutMs": 200}))
    provider.script(Reply(TRACE, hold=threading.Event()))
    assert (await host.turn()).message == answer()
    assert ["200 ms" in warning for warning in host.warnings] == [True]
    await until(lambda: all(call.disconnected for call in provider.model_requests))


async def test_a_cancelled_message_end_hangs_up(connect, provider):
    host = connect(zip_on())
    provider.script(Reply(TRACE, hold=threading.Event()))
    turn = asyncio.create_task(host.turn())
    await until(lambda: provider.model_requests)
    turn.cancel()
    await until(lambda: provider.model_requests[0].disconnected)
    assert host.warnings == []


@pytest.mark.parametrize(("status", "calls"), [(400, 2), (422, 2), (401, 1), (503, 1)])
async def test_the_no_thinking_fields_are_dropped_for_one_retry(connect, provider, status, calls):
    provider.respond = lambda request: Failure(status)
    await connect(zip_on()).turn()
    first, *retries = (call.body for call in provider.model_requests)
    assert first.pop("chat_template_kwargs") == {"enable_thinking": False}
    assert first.pop("thinking_budget_tokens") == 0
    assert retries == [first] * (calls - 1)


async def test_a_strict_endpoint_still_gives_a_trace(connect, provider):
    provider.reject_unknown_fields = True
    assert (await connect(zip_on()).turn()).message == answer(TRACE)


async def test_each_role_has_its_own_instructions(connect, provider):
    for role in ("balanced", "grug", "ultra-grug"):
        await connect(zip_on(compressionRole=role)).turn()
    bodies = [call.body for call in provider.model_requests]
    assert len({body["messages"][0]["content"] for body in bodies}) == 3
    assert {(b["model"], b["max_tokens"], b["temperature"]) for b in bodies} == {("mock", 512, 0.1)}


async def test_secrets_are_masked_and_keys_go_only_to_their_own_server(connect, provider, llama):
    secret = "sk-" + "a1b2" * 8
    with Provider(respond=lambda request: Reply(TRACE)) as other:
        compactor = {"baseUrl": other.base_url(CHAT), "model": "small", "apiKey": "for-compactor"}
        headers = {"Authorization": "Bearer for-main", "X-Team": "for-main"}
        host = connect(zip_on("auto", compactor=compactor), headers=headers)
        assert (await host.turn(answer(f"{REASONING} The key is {secret}"))).changed
    (call,) = other.requests
    assert (call.model, call.headers["authorization"]) == ("small", "Bearer for-compactor")
    assert secret not in call.raw.decode()
    assert "for-main" not in str(call.headers)
    assert {request.headers["authorization"] for request in provider.requests} == {
        "Bearer for-main"
    }


async def test_a_reply_to_an_unseen_request_is_placed_by_its_own_fields(connect, provider):
    host = connect(zip_on())
    host.request_id = None
    assert not (await host.message_end(blocks(thinking(), TEXT, provider="hosted"))).changed
    message = blocks(thinking(), TEXT, provider=f"llama-server={provider.url}/v1", model="qwen")
    assert (await host.message_end(message)).changed
    assert [call.model for call in provider.model_requests] == ["qwen"]


async def test_a_reply_to_a_side_request_is_not_zipped(connect):
    host = connect(zip_on())
    await host.title()
    assert not (await host.message_end(answer())).changed


@pytest.mark.parametrize(
    ("target", "is_zipped"),
    [
        ({"model": "qwen3"}, True),
        ({"model": "deepseek-v4"}, False),
        ({"model": "Kimi-K3"}, False),
        ({"provider": "moonshot"}, False),
        ({"provider": "ollama", "model": "deepseek-v4:cloud"}, False),
        ({"provider": "llama-server", "model": "deepseek-distill"}, True),
    ],
)
async def test_tool_loops_spare_providers_that_want_reasoning_back(connect, target, is_zipped):
    host = connect(zip_on(toolLoops=True), **target)
    result = await host.turn(answer(tool_calls=CALLS))
    assert result.message == answer(TRACE if is_zipped else REASONING, tool_calls=CALLS)


@pytest.mark.parametrize("api", [CHAT, RESPONSES, ANTHROPIC])
@pytest.mark.parametrize("system", ["Be brief.", ""])
async def test_the_instruction_goes_once_into_the_system_prompt(connect, provider, api, system):
    host = connect(zip_on(injectPrompt=True), api=api)
    host.agent.system = system
    body = await host.request("Fix it.")
    prompt = str(body.get("instructions") or body.get("system") or body["messages"][0])
    assert system in prompt
    assert prompt.count(TERSE_REASONING) == str(body).count(TERSE_REASONING) == 1
    assert await host.request(body=body) == body
    assert host.agent.post(provider, body).is_success


async def test_titles_and_other_models_get_no_instruction(connect):
    host = connect(zip_on(injectPrompt=True))
    assert TERSE_REASONING not in str(await host.title())
    assert TERSE_REASONING not in str(await host.request("Hi", base_url=None, provider="hosted"))
    assert "not local" in (await host.zip_status()).reason


@pytest.mark.parametrize("sign", ["header", "/props", "/slots", "owner", None])
async def test_llama_only_knows_the_server_by_any_one_sign(connect, provider, llama, sign):
    provider.routes = {key: route for key, route in provider.routes.items() if key[1] == sign}
    provider.headers = provider.headers if sign == "header" else {}
    provider.models = [{"id": "mock", "owned_by": "llamacpp" if sign == "owner" else "other"}]
    host = connect(zip_on(mode="llama-only", injectPrompt=True))
    assert (await host.turn()).changed == (TERSE_REASONING in str(host.sent)) == bool(sign)
    assert ("not llama.cpp" in str((await host.zip_status()).reason)) == (not sign)
    provider.requests.clear()
    await host.request("More.")
    assert provider.requests == []


@pytest.mark.parametrize("replays", [True, False, None])
async def test_the_two_savings_are_reported_apart(connect, provider, llama, replays):
    llama.replays = replays
    if replays is None:
        provider.routes.clear()
    host = connect(zip_on())
    assert [(await host.turn()).changed for _ in range(2)] == [True, True]
    status = await host.zip_status()
    assert status.traces == 2
    assert status.stored_tokens_saved > 400
    assert status.prompt_tokens_saved == (0 if replays is False else status.stored_tokens_saved)
    assert host.notes == [TEMPLATE_DROPS] * (replays is False)


async def test_a_host_that_only_transforms_is_told_why_nothing_is_zipped(connect, provider):
    host = connect(zip_on())
    await host.request("Fix it.")
    host.agent.say(Reply("Done.", REASONING, [ToolCall("read")]))
    host.agent.result("text")
    assert await host.request() == host.agent.body()
    assert provider.requests == []
    assert (await host.zip_status()).reason == UNREPORTED
