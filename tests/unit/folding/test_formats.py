"""Where turns begin in each format, and what a fold must carry over."""

import base64
import io

import pytest
from pypdf import PdfWriter

from tests.providers import APIS, Agent, Reply, ToolCall
from tests.unit.folding.roles import by_role
from tests.unit.folding.running import (
    ANTHROPIC,
    CHAT,
    CODEX,
    GEMINI,
    RESPONSES,
    folded,
    history,
    read,
    running,
    said,
    screenshot,
    source,
    work,
    worked,
)
from turnfold_core.formats.profile import profile_of

PICTURE = "iVBORw0KGgo" * 5000
IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}},
    RESPONSES: {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"},
    ANTHROPIC: {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": PICTURE},
    },
    GEMINI: {"inlineData": {"mimeType": "image/png", "data": PICTURE}},
}


def with_image(agent, text):
    agent.prompt(text)
    message = agent.history[-1]
    if agent.api == CHAT:
        message["content"] = [{"type": "text", "text": text}]
    message["parts" if agent.api == GEMINI else "content"].append(IMAGES[agent.api])


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "aside",
    [
        "<system-reminder>Mind the tests.</system-reminder>",
        "<environment_context>x</environment_context>",
    ],
)
def test_results_and_reminders_begin_no_turn(api, aside):
    agent = Agent(api)
    agent.prompt("One")
    agent.step("read", {"path": "a"}, "text")
    agent.prompt(aside)
    agent.step("read", {"path": "b"}, "text")
    agent.answer("Done")
    agent.prompt(aside)
    agent.prompt("Two")
    request = read(api, agent.body())
    assert [request[turn][0].text for turn in request.turns] == ["One", aside]


def test_straight_after_a_result_a_tagged_block_or_an_image_begins_no_turn():
    agent = Agent(CHAT)
    agent.prompt("<task>One</task>")
    agent.step("read", {"path": "a"}, "text")
    agent.prompt("<open_tabs>a.py</open_tabs>")
    agent.step("read", {"path": "b.png"}, "see the image")
    with_image(agent, "Image from tool:")
    agent.answer("Done")
    agent.prompt("<task>Two</task>")
    assert len(read(CHAT, agent.body()).turns) == 2


@pytest.mark.parametrize("api", IMAGES)
def test_an_image_under_a_hosts_caption_begins_no_turn(api):
    agent = Agent(api)
    agent.prompt("Match the design.")
    agent.step("read", {"path": "a.png"}, "An image.")
    with_image(agent, "Attached image(s) from tool result:")
    assert len(read(api, agent.body()).turns) == 1


@pytest.mark.parametrize("api", IMAGES)
async def test_a_users_image_is_kept_and_a_tools_is_folded(api):
    agent = Agent(api)
    with_image(agent, "Match this.")
    screenshot(agent, 0, 50_000)
    agent.step("read", {"path": "a.py"}, source("a"))
    agent.answer("Matched.")
    agent.prompt("Thanks.")
    text = said(await folded(agent, check=False))
    assert said(IMAGES[api]) in text and source("a") not in text
    assert "SHOT0000" not in text


@pytest.mark.parametrize("api", APIS)
def test_a_span_has_the_same_key_in_every_format_with_or_without_reasoning(api):
    plain, other = Agent(CHAT), Agent(api, cache_markers=True)
    work(plain, "keys")
    work(other, "keys", reasoning="Let me think.")
    one, two = read(CHAT, plain.body()), read(api, other.body())
    assert one.span_key(one.turns[0]) == two.span_key(two.turns[0])


@pytest.mark.parametrize(
    ("api", "state"),
    [
        (CHAT, {"role": "system", "content": "Answer in French."}),
        (RESPONSES, {"role": "developer", "content": "Answer in French."}),
        (CODEX, {"type": "additional_tools", "role": "developer", "tools": [{"name": "late"}]}),
        (CODEX, {"type": "configuration_update", "reasoning": {"effort": "high"}}),
        (RESPONSES, {"type": "compaction", "encrypted_content": "the host's own"}),
        (RESPONSES, {"type": "something_new", "payload": [1, 2]}),
        (ANTHROPIC, {"role": "system", "content": "Answer in French."}),
    ],
)
@pytest.mark.parametrize("window", [None, 150], ids="window {}".format)
async def test_state_in_a_folded_turn_survives_it(api, state, window):
    agent = Agent(api)
    agent.prompt("Begin.")
    agent.step("read", {"path": "a"}, source("before"))
    agent.history.append(state)
    agent.step("read", {"path": "b"}, "short")
    agent.step("read", {"path": "c"}, source("after"))
    agent.answer("Done.")
    agent.prompt("Go on.")
    async with running(keepTurns=0) as sidecar:
        sent = await sidecar.send(agent, check=api == ANTHROPIC, context_window=window)
    assert source("before") not in said(sent) and source("after") not in said(sent)
    assert history(sent).count(state) == 1 and "Begin." in said(history(sent)[0:2])


@pytest.mark.parametrize("window", [None, 150], ids="window {}".format)
async def test_the_result_that_loaded_a_tool_is_not_folded(window):
    agent = Agent(ANTHROPIC)
    agent.prompt("Begin.")
    agent.step("bash", {"query": "editing"}, "")
    agent.history[-1]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "edit"}]
    loading = agent.history[1:]
    agent.step("read", {"path": "a"}, source("a"))
    agent.answer("Done.")
    agent.prompt("Go on.")
    async with running(keepTurns=0) as sidecar:
        sent = await sidecar.send(agent, context_window=window)
    assert sent["messages"][1:3] == loading and source("a") not in said(sent)


@pytest.mark.parametrize("window", [None, 300], ids="window {}".format)
async def test_a_call_that_is_answered_late_is_still_there(window):
    agent = Agent(RESPONSES)
    agent.prompt("Start the build.")
    agent.say(Reply("", calls=[ToolCall("bash", {"command": "make"})]))
    pending, agent.open_calls = agent.open_calls, []
    agent.step("read", {"path": "a"}, source("a"))
    agent.answer("It is running.")
    agent.prompt("And now?")
    async with running(keepTurns=0) as sidecar:
        first = await sidecar.send(agent, check=False, context_window=window)
        agent.open_calls = pending
        agent.result("built")
        sent = by_role(await sidecar.send(agent, check=False, context_window=window))
    assert source("a") not in said(first) and sent["result"][-1]["output"] == "built"
    assert [c["call_id"] for c in sent["call"]] == sorted(r["call_id"] for r in sent["result"])


@pytest.mark.parametrize(
    ("api", "change"),
    [
        (RESPONSES, lambda body: body.update(previous_response_id="resp_1")),
        (RESPONSES, lambda body: body.update(conversation="conv_1")),
        (RESPONSES, lambda body: body["input"].append({"id": "msg_1"})),
        (
            ANTHROPIC,
            lambda body: body.update(thread={"type": "continue", "previous_message_id": "m"}),
        ),
        (GEMINI, lambda body: body.update(cachedContent="cachedContents/1")),
    ],
)
async def test_history_that_the_provider_holds_goes_out_untouched(api, change):
    agent = worked(api)
    change(body := agent.body())
    async with running() as sidecar:
        assert await sidecar.send(agent, body=body, check=False) == body
    assert sidecar.result.reason == "the provider holds part of the history"


@pytest.mark.parametrize(
    ("model", "refuses", "binds"),
    [
        ("claude-3-7-sonnet-20250219", False, False),
        ("claude-sonnet-4-20250514", False, False),
        ("us.anthropic.claude-opus-4-6-v1:0", False, False),
        ("claude-opus-5-20260701", False, False),
        ("claude-fable-5", False, False),
        ("claude-fable-5-1", True, True),
        ("anthropic/claude-sonnet-5.5", True, True),
        ("claude-next", True, True),
        ("opus", True, True),
        ("gpt-6.1", False, False),
        ("gpt-6.2-sol", False, True),
        ("gpt-7", False, True),
        ("kimi-k3", False, False),
    ],
)
def test_which_models_bind_reasoning_to_history(model, refuses, binds):
    profile = profile_of(model)
    assert (profile.refuses_stale_thinking, profile.binds_reasoning) == (refuses, binds)


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
def test_a_deferred_tool_counts_only_once_it_is_loaded(api):
    agent = worked(api, 1)
    plain, body = read(api, agent.body()).tokens, agent.body()
    body["tools"] += [{"name": n, "description": source(n), "defer_loading": True} for n in "ab"]
    assert read(api, body).tokens == plain
    if api == ANTHROPIC:
        body["messages"][2]["content"][0]["content"] = [
            {"type": "tool_reference", "tool_name": "a"}
        ]
        assert read(api, body).fixed_tokens - read(api, agent.body()).fixed_tokens in range(
            1200, 1800
        )


@pytest.mark.parametrize("api", IMAGES)
@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_pdf_is_counted_by_its_pages(api, is_damaged):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(40):
        writer.add_blank_page(100, 100)
    writer.write(file)
    data = base64.b64encode(
        b"%PDF-1.7" + bytes(1_999_000) if is_damaged else file.getvalue()
    ).decode()
    url = f"data:application/pdf;base64,{data}"
    block = {
        CHAT: {"type": "file", "file": {"file_data": url}},
        RESPONSES: {"type": "input_file", "file_data": url},
        ANTHROPIC: {"type": "document", "source": {"type": "base64", "data": data}},
        GEMINI: {"inlineData": {"mimeType": "application/pdf", "data": data}},
    }[api]
    agent = Agent(api)
    with_image(agent, "Read this.")
    agent.history[-1]["parts" if api == GEMINI else "content"][-1] = block
    assert read(api, agent.body()).messages[0].tokens // 40 == (560 if api == GEMINI else 1500)
