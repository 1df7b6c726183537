"""The loopback providers satisfy the official SDKs and refuse what they should."""

import json
import threading

import anthropic
import httpx
import openai
import pytest

from tests.providers import APIS, Agent, Failure, Provider, Reply, ToolCall, Usage, refusal

CHAT, RESPONSES, CODEX, CLAUDE, GEMINI = APIS
FULL = Reply("héllo", "think", [ToolCall("read", {"path": "a"})], usage=Usage(100, 5, 60))
COMPACT = {"anthropic-beta": "compact-2026-09-04"}
BOUND = "claude-opus-5-6"
MARK = {"type": "ephemeral"}


@pytest.fixture
def provider():
    with Provider(api_key="key") as provider:
        yield provider


@pytest.fixture
def gpt(provider):
    with openai.OpenAI(base_url=provider.base_url(CHAT), api_key="key", max_retries=0) as client:
        yield client


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(base_url=provider.url, api_key="key", max_retries=0) as client:
        yield client.beta.messages


def session(api, model=None):
    agent = Agent(api, model)
    agent.prompt("one")
    agent.step("read", {"path": "a"}, "text", reasoning="first")
    agent.answer("done", reasoning="second")
    agent.prompt("two")
    agent.step("bash", {"command": "ls"}, "a", reasoning="third")
    return agent


def test_openai_sdk_reads_chat(provider, gpt):
    provider.script(FULL, FULL)
    request = {"model": "mock", "messages": session(CHAT).history}
    with gpt.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    for reply in (streamed, gpt.chat.completions.create(**request)):
        message = reply.choices[0].message
        assert (message.content, message.reasoning_content) == ("héllo", "think")
        assert json.loads(message.tool_calls[0].function.arguments) == {"path": "a"}
        assert reply.usage.prompt_tokens_details.cached_tokens == 60
    assert [model.id for model in gpt.models.list()] == ["mock"]


def test_openai_sdk_reads_responses(provider, gpt):
    provider.script(FULL, FULL)
    with gpt.responses.stream(model="mock", input="hi") as stream:
        streamed = stream.get_final_response()
    plain = gpt.responses.create(model="mock", input="hi")
    type(plain).model_validate(plain.to_dict())
    for reply in (streamed, plain):
        assert [item.type for item in reply.output] == ["reasoning", "message", "function_call"]
        assert reply.output_text == "héllo"


def test_openai_sdk_reads_free_form_and_namespaced_calls(provider, gpt):
    provider.script(Reply("", calls=[ToolCall("exec", "ls"), ToolCall("find", namespace="mcp")]))
    with gpt.responses.stream(model="mock", input="hi") as stream:
        free_form, namespaced = stream.get_final_response().output
    assert (free_form.input, namespaced.namespace) == ("ls", "mcp")


def test_responses_compaction_is_verified_on_replay(provider, gpt):
    history = session(RESPONSES).history
    v1 = gpt.responses.compact(model="mock", input=history).output
    trigger = [*history, {"type": "compaction_trigger"}]
    events = gpt.responses.create(model="mock", input=trigger, stream=True)
    v2 = [event.item for event in events if event.type == "response.output_item.done"]
    assert [item.type for item in v1 + v2] == ["message", "message", "compaction", "compaction"]
    for window in (v1, v2):
        gpt.responses.create(model="mock", input=[item.to_dict(warnings=False) for item in window])
    provider.invalidate_compactions()
    with pytest.raises(openai.BadRequestError, match="could not be verified") as caught:
        gpt.responses.create(model="mock", input=[v2[0].to_dict()])
    assert caught.value.code == "invalid_encrypted_content"


def test_anthropic_sdk_reads_messages(provider, claude):
    provider.script(FULL, FULL)
    body = session(CLAUDE).body()
    with claude.stream(**body) as stream:
        streamed = stream.get_final_message()
    plain = claude.create(**body)
    type(plain).model_validate(plain.to_dict())
    for reply in (streamed, plain):
        thinking, text, call = reply.content
        assert (thinking.thinking, text.text, call.input) == ("think", "héllo", {"path": "a"})
        assert (reply.stop_reason, reply.usage.input_tokens) == ("tool_use", 40)


def test_anthropic_compaction_keeps_later_thinking_valid(provider, claude):
    agent = session(CLAUDE, BOUND)
    head = {**agent.body(), "messages": agent.history[:4], "compaction": {"type": "summarize"}}
    with claude.stream(**head, extra_headers=COMPACT) as stream:
        streamed = stream.get_final_message()
    plain = claude.create(**head, extra_headers=COMPACT)
    assert streamed.content[0].signature == plain.content[0].signature
    assert streamed.usage.iterations[0].input_tokens > plain.usage.input_tokens == 0
    assert "same request" in refusal(CLAUDE, head, COMPACT, inject_context_management=True)
    assert "stop_sequences" in refusal(CLAUDE, {**head, "stop_sequences": ["x"]}, COMPACT)

    agent.history[:4] = [{"role": "assistant", "content": [plain.content[0].to_dict()]}]
    assert agent.post(provider, agent.body(), COMPACT).status_code == 200
    assert "Extra inputs" in refusal(CLAUDE, agent.body())
    late = {**agent.body(), "messages": [agent.history[1], *agent.history]}
    assert "must come first" in refusal(CLAUDE, late, COMPACT)
    provider.invalidate_compactions()
    with pytest.raises(anthropic.BadRequestError, match="compaction_signature_invalid"):
        claude.create(**agent.body(), extra_headers=COMPACT)


@pytest.mark.parametrize("api", APIS)
def test_live_loop_then_overflow_and_a_wrong_key(provider, api):
    agent = session(api, BOUND if api == CLAUDE else None)
    provider.script(Reply("", "hm", [ToolCall("read"), ToolCall("bash")]), Reply("done", "so"))
    agent.accept(agent.post(provider, agent.body()))
    agent.result("output")
    agent.accept(agent.post(provider, agent.body()))
    agent.prompt("three")
    assert refusal(api, agent.body(), strict_template=True) is None
    provider.context_window = 10
    assert agent.post(provider, agent.body()).status_code == 400
    assert agent.post(provider, agent.body(), {"authorization": "Bearer no"}).status_code == 401
    assert len(provider.refusals) == 2


def text(value="x", **fields):
    return {"type": "text", "text": value, **fields}


HOUR = text(cache_control={**MARK, "ttl": "1h"})
REFERENCE = {"type": "tool_reference", "tool_name": "gone"}
BROKEN_HISTORIES = [
    (CHAT, lambda h: h.pop(1), "must be a response to"),
    (CHAT, lambda h: h.pop(2), "did not have response messages"),
    (CHAT, lambda h: h.insert(0, h[0]), "must alternate"),
    (RESPONSES, lambda h: h.pop(1), "required 'reasoning' item"),
    (RESPONSES, lambda h: h.pop(2), "required following item"),
    (RESPONSES, lambda h: h.pop(3), "No tool output found"),
    (RESPONSES, lambda h: (h.pop(1), h.pop(1)), "No tool call found"),
    (RESPONSES, lambda h: h[1].pop("encrypted_content"), "not persisted"),
    (RESPONSES, lambda h: h.insert(0, {"type": "compaction_trigger"}), "final input item"),
    (CLAUDE, lambda h: h.pop(1), "unexpected `tool_use_id`"),
    (CLAUDE, lambda h: h[2]["content"].insert(0, text()), "without `tool_result`"),
    (CLAUDE, lambda h: h[0].update(content=[]), "non-empty content"),
    (CLAUDE, lambda h: h[0].update(content=[text("")]), "must be non-empty"),
    (CLAUDE, lambda h: h[0].update(content="\ud83d"), "no low surrogate"),
    (CLAUDE, lambda h: h.insert(4, {"role": "system", "content": "x"}), "must follow"),
    (CLAUDE, lambda h: h.append({"role": "assistant", "content": "x"}), "prefill"),
    (CLAUDE, lambda h: h[2]["content"][0].update(content=[REFERENCE]), "available tools"),
    (CLAUDE, lambda h: h[0].update(content=[text(cache_control=MARK)] * 5), "maximum of 4"),
    (CLAUDE, lambda h: h[0].update(content=[text(cache_control=MARK), HOUR]), "ttl='1h'"),
    (CLAUDE, lambda h: h[1]["content"][0].update(cache_control=MARK), "thinking.cache_control"),
    (CLAUDE, lambda h: h[1]["content"][0].update(thinking="x"), "cannot be modified"),
    (CLAUDE, lambda h: h.insert(0, {"role": "system", "content": "x"}), "must follow"),
    (CLAUDE, lambda h: h.insert(1, {"role": "system", "content": []}), "non-empty content"),
    (CLAUDE, lambda h: h[0].update(output_config={"effort": "low"}), "Extra inputs"),
    (GEMINI, lambda h: h.pop(1), "function response turn comes"),
    (GEMINI, lambda h: h.pop(2), "number of function response parts"),
    (GEMINI, lambda h: h[5]["parts"][1].pop("thoughtSignature"), "missing a thought_signature"),
]


@pytest.mark.parametrize(("api", "damage", "words"), BROKEN_HISTORIES)
def test_broken_history_is_refused(api, damage, words):
    agent = session(api)
    damage(agent.history)
    assert words in refusal(api, agent.body(), strict_template=True)


@pytest.mark.parametrize(
    ("api", "fields", "words"),
    [
        (CHAT, {"model": "gpt-5.5", "max_tokens": 9}, "max_completion_tokens"),
        (CHAT, {"id_slot": 1}, "Unrecognized"),
        (CODEX, {"store": True}, "Store must"),
        (CODEX, {"stream": False}, "Stream must"),
        (CLAUDE, {"temperature": 0}, "temperature"),
    ],
)
def test_wrong_field_is_refused(api, fields, words):
    body, headers = session(api).body() | fields, {"anthropic-version": "2026-10-21"}
    assert words in refusal(api, body, headers, reject_unknown_fields=True)


def test_thinking_is_bound_to_its_history():
    agent = session(CLAUDE, BOUND)
    agent.cache_markers = True
    agent.tools.reverse()
    agent.history[0]["content"] = "one"
    assert refusal(CLAUDE, agent.body()) is None
    agent.history[3]["content"].pop(0)
    assert refusal(CLAUDE, agent.body()).startswith("messages.5.content.0: Invalid `signature`")
    agent.history[1]["content"].pop(0)
    assert refusal(CLAUDE, agent.body()) is None

    agent.history[0]["content"] = "edited"
    body = agent.body()
    assert "bound to a different conversation" in refusal(CLAUDE, body)
    assert refusal(CLAUDE, {**body, "model": "claude-opus-4-6"}) is None
    body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    assert "Extra inputs" in refusal(CLAUDE, body)
    assert refusal(CLAUDE, body, {"anthropic-beta": "thinking-binding-controls-2026-08-01"}) is None


def test_failures_and_stream_faults(provider):
    agent = session(CODEX)
    provider.script(
        Failure(429, headers={"Retry-After": "2"}),
        Reply("é", chunk_bytes=1, item_events=False),
        Reply(failed=True),
        Reply(cut=-1, clean_cut=True),
        Reply(cut=-1),
    )
    limited, split, failed, short = [agent.post(provider, agent.body()) for _ in range(4)]
    assert (limited.status_code, limited.headers["retry-after"]) == (429, "2")
    assert "é" in split.text and "output_item" not in split.text
    assert "response.failed" in failed.text and "response.completed" not in short.text
    with pytest.raises(httpx.RemoteProtocolError):
        agent.post(provider, agent.body())


def test_held_stream_notices_that_the_caller_left(provider, gpt):
    provider.script(Reply(hold=threading.Event()))
    with gpt.responses.create(model="mock", input="hi", stream=True) as stream:
        next(stream)
    provider.wait_for(lambda: provider.requests[0].disconnected)


def test_gemini_stream_and_extra_routes(provider):
    provider.script(FULL)
    provider.headers["Server"] = "llama.cpp"
    provider.routes["GET", "/slots"] = lambda request: []
    with httpx.Client(base_url=provider.url, trust_env=False) as client:
        slots = client.get("/slots")
        path = "/v1beta/models/m:streamGenerateContent?alt=sse&key=key"
        events = client.post(path, json=session(GEMINI).body()).text.split("data: ")[1:]
    assert (slots.json(), slots.headers["server"]) == ([], "llama.cpp")
    parts = [json.loads(event)["candidates"][0]["content"]["parts"][0] for event in events]
    assert "".join(part.get("text", "") for part in parts) == "thinkhéllo"
    assert parts[-1]["thoughtSignature"]


def test_only_a_system_message_with_content_must_follow_a_user_message():
    agent = Agent(CLAUDE, BOUND)
    agent.prompt("one")
    agent.answer("done")
    agent.effort("high")
    agent.prompt("two")
    agent.history.append({"role": "system", "content": "Be brief."})
    agent.effort("low")
    assert refusal(CLAUDE, agent.body()) is None
    agent.prompt("three")
    assert "must follow" in refusal(CLAUDE, agent.body())


def test_configuration_updates_need_a_recent_model_and_may_not_be_adjacent():
    agent = session(RESPONSES, "gpt-6.2-sol")
    agent.effort()
    assert refusal(RESPONSES, agent.body()) is None
    assert "not supported" in refusal(RESPONSES, agent.body(), model="gpt-5.5")
    agent.effort("high")
    assert "consecutive" in refusal(RESPONSES, agent.body())


def test_a_search_beside_a_call_is_answered_at_the_start_of_the_next_reply(provider, claude):
    agent = Agent(CLAUDE, BOUND)
    agent.prompt("one")
    agent.say(Reply("", calls=[ToolCall("read")], search="news"))
    agent.result("text")
    with claude.stream(**agent.body()) as stream:
        assert stream.get_final_message().content[0].type == "web_search_tool_result"
    agent.answer("done")
    agent.prompt("two")
    assert refusal(CLAUDE, agent.body()) is None
    without_call = [agent.history[0], *agent.history[3:]]
    assert "`server_tool_use` block" in refusal(CLAUDE, agent.body() | {"messages": without_call})
    del agent.history[3]["content"][0]
    assert "without a corresponding" in refusal(CLAUDE, agent.body())


EDITING = {"anthropic-beta": "context-management-2025-06-27"}


def long_turn(steps):
    agent = Agent(CLAUDE, BOUND, cache_markers=True)
    agent.prompt("one")
    for n in range(steps):
        agent.step("bash" if n else "edit", {"n": n}, "word " * 1000, reasoning=f"step {n}")
    return agent


def clearing(agent, keep, **fields):
    edit = {
        "type": "clear_tool_uses_20250919",
        "trigger": {"type": "tool_uses", "value": 1},
        "keep": {"type": "tool_uses", "value": keep},
    }
    return agent.body() | {"context_management": {"edits": [edit | fields]}}


def test_clearing_is_reported_and_lowers_the_usage(provider, claude):
    body = clearing(long_turn(6), keep=2, exclude_tools=["edit"])
    whole = claude.create(**long_turn(6).body())
    with claude.stream(**body, extra_headers=EDITING) as stream:
        streamed = stream.get_final_message()
    for reply in (streamed, claude.create(**body, extra_headers=EDITING)):
        (edit,) = reply.context_management.applied_edits
        assert edit.cleared_tool_uses == 3
    read = streamed.usage.cache_creation_input_tokens
    assert whole.usage.cache_creation_input_tokens - read == edit.cleared_input_tokens > 3600

    provider.clearing = "ignore"
    assert claude.create(**body, extra_headers=EDITING).context_management is None


@pytest.mark.parametrize(
    ("tool", "result", "is_counted"),
    [("edit", "x" * 500, False), ("read", "x" * 46, False), ("read", "x" * 47, True),
     ("read", "é" * 24, True), ("read", "", True)],
    ids=["excluded", "46 bytes", "47 bytes", "48 bytes in 24 characters", "empty"],
)  # fmt: skip
def test_clearing_counts_only_the_uses_that_it_can_clear(provider, tool, result, is_counted):
    agent = Agent(CLAUDE)
    agent.prompt("Go.")
    for name, text in [("read", "x" * 500)] * 3 + [(tool, result)]:
        agent.step(name, {}, text)

    def cleared(**fields):
        body = clearing(agent, keep=1, exclude_tools=["edit"], **fields)
        agent.post(provider, body, EDITING).raise_for_status()
        return sum(edit["cleared_tool_uses"] for edit in provider.requests[-1].applied_edits)

    assert cleared() == 2 + is_counted
    assert cleared(trigger={"type": "tool_uses", "value": 3}) == 3 * is_counted


def test_clearing_keeps_the_cache_only_while_its_cut_holds_still(provider):
    def cache_read(steps, keep):
        agent = long_turn(steps)
        agent.post(provider, clearing(agent, keep), EDITING).raise_for_status()
        return provider.requests[-1].usage.cache_read

    assert cache_read(6, keep=2) == 0
    assert cache_read(7, keep=3) == provider.requests[0].tokens
    assert cache_read(8, keep=3) == 0
    provider.clearing = "miss-cache"
    assert cache_read(9, keep=4) == 0


def test_clearing_is_refused_where_it_does_not_belong():
    body = clearing(long_turn(3), keep=1)
    assert refusal(CLAUDE, body, EDITING, context_window=2000) is None
    assert "too long" in refusal(CLAUDE, long_turn(3).body(), context_window=2000)
    assert "Extra inputs" in refusal(CLAUDE, body)
    assert "Extra inputs" in refusal(CLAUDE, body, EDITING, clearing="refuse")
    assert "same request" in refusal(CLAUDE, body | {"compaction": {"type": "summarize"}}, COMPACT)
    body["context_management"]["edits"].append({"type": "clear_thinking_20251015"})
    assert "first edit" in refusal(CLAUDE, body, EDITING)


@pytest.mark.parametrize("api", APIS)
def test_the_window_is_in_the_providers_own_tokens_and_the_byte_limit_gives_413(provider, api):
    agent = session(api)
    agent.prompt("word " * 8000)
    body = agent.body()
    assert refusal(api, body, context_window=12_000) is None
    assert refusal(api, body, context_window=12_000, token_ratio=1.5)
    assert "limit of 9000" in refusal(api, body, context_window=9000, overflow_wording="copilot")
    provider.max_bytes = 40_000
    assert agent.post(provider, body).status_code == 413


def test_images_and_deferred_tools_are_not_counted_by_their_length():
    agent = Agent(CLAUDE)
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 100_000}}
    agent.history.append({"role": "user", "content": [image]})
    body = agent.body()
    body["tools"].append({"name": "rare", "description": "x" * 100_000, "defer_loading": True})
    assert refusal(CLAUDE, body, context_window=2000) is None
    assert "too long" in refusal(CLAUDE, body, context_window=1000)
