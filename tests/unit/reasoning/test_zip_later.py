"""Zipping for a host that keeps its own reasoning, or reports a reply in more than one way."""

import asyncio
import json
import threading

import pytest

from tests.local_host import REASONING, TRACE, answer, raw, until, zip_on
from tests.providers import Reply, ToolCall


def reasoning_in(body):
    return [m["reasoning_content"] for m in body["messages"] if "reasoning_content" in m]


async def test_a_trace_is_swapped_in_once_ready_and_stays(connect, provider):
    host, hold = connect(zip_on()), threading.Event()
    host.agent.prompt("Earlier.")
    host.agent.history.append(answer(text="The same reasoning, before zipping began."))
    provider.script(Reply(TRACE, hold=hold))
    result = await host.turn(wait=False)
    assert (result.message, result.changed) == (answer(), False)
    await until(lambda: provider.model_requests)
    assert reasoning_in(await host.request("More.")) == [REASONING, REASONING]
    hold.set()
    await host.end_turn()
    assert reasoning_in(body := await host.request()) == [REASONING, TRACE]
    assert host.result.tokens.after < host.result.tokens.before

    restarted = connect(zip_on(mode="llama-only", thresholds={"minChars": 5000}))
    restarted.agent = host.agent
    assert await restarted.request() == await restarted.request(kind="side") == body
    for settings in ({}, zip_on(storageMode="off")):
        host.configure(settings)
        assert await host.request() == host.agent.body()


@pytest.mark.parametrize("stream", [False, True])
async def test_a_raw_reply_is_zipped_although_the_host_trims_it(connect, provider, stream):
    host = connect(zip_on())
    provider.script(Reply("\n\nIt is fixed.\n", f"\n{REASONING}\n"))
    body = await host.request("Fix it.", {"stream": stream})
    await host.response(host.agent.post(provider, body).text)
    await host.end_turn()
    host.agent.history.append(answer())
    assert reasoning_in(await host.request("More.")) == [TRACE]


async def test_a_reply_that_was_cut_off_is_not_zipped(connect, provider):
    host = connect(zip_on())
    await host.request("Fix it.")
    await host.response({"choices": [{"message": answer(), "finish_reason": "length"}]})
    await host.end_turn()
    assert provider.requests == []


async def test_pis_blocks_are_found_again_in_the_wire_format(connect):
    host = connect(zip_on(toolLoops=True))
    await host.request("Fix it.")
    call = {"type": "toolCall", "id": "c", "name": "read", "arguments": {"path": "a"}}
    content = [{"type": "thinking", "thinking": REASONING}, call]
    await host.message_end({"role": "assistant", "content": content}, wait=False)
    await host.end_turn()
    host.agent.step("read", {"path": "a"}, "text", reasoning=REASONING)
    assert reasoning_in(await host.request()) == [TRACE]


async def test_a_reasoning_item_is_swapped_in_a_responses_history(connect):
    host = connect(zip_on(), api="openai-responses")
    await host.request("Fix it.")
    items = [
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": REASONING}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "It is fixed."}]},
    ]
    await host.message_end(items, wait=False)
    await host.end_turn()
    host.agent.history += items
    expected = json.dumps(items).replace(REASONING, json.dumps(TRACE)[1:-1])
    assert (await host.request("More."))["input"][1:3] == json.loads(expected)


async def test_deepseek_gets_back_a_loop_that_was_zipped_for_another_model(connect):
    host = connect(zip_on(toolLoops=True))
    await host.request("Fix it.")
    host.agent.say(Reply("", REASONING, [ToolCall("read")]))
    await host.message_end(host.agent.history[-1], wait=False)
    await host.end_turn()
    host.agent.result("text")
    assert reasoning_in(await host.request()) == [TRACE]
    assert reasoning_in(await host.request(model="deepseek-v4")) == [REASONING]


@pytest.mark.parametrize("order", ["response first", "message first", "together"])
@pytest.mark.parametrize("has_id", [True, False])
async def test_a_reply_that_is_reported_twice_costs_one_call(
    connect, provider, llama, order, has_id
):
    host = connect(zip_on("auto"))
    await host.request("Fix it.")
    message_end = host.message_end(answer(), request_id=host.request_id if has_id else None)
    response = host.response(raw(answer()))
    if order == "together":
        result, _ = await asyncio.gather(message_end, response)
    elif order == "response first":
        _, result = await response, await message_end
    else:
        result, _ = await message_end, await response
    await host.end_turn()
    assert result.message == answer(TRACE)
    assert len(provider.model_requests) == (await host.zip_status()).traces == 1
    (prefill,) = llama.asked("/completion")
    assert TRACE in prefill.body["prompt"]
    assert host.warnings == []


async def test_a_long_history_costs_one_lookup(connect):
    host = connect(zip_on())
    for n in range(50):
        host.agent.prompt(f"Prompt {n}")
        host.agent.answer(f"Answer {n}", REASONING)
    statements = []
    database = host.engine._services.store.database
    database.run(lambda connection: connection.set_trace_callback(statements.append))
    await host.request("More.")
    assert sum("FROM traces WHERE key" in statement for statement in statements) == 1
