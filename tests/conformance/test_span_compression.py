"""The `turns` strategy with a compression model, through the real process."""

import re
import threading

import pytest

from tests.conformance.bench import FORMATS, KEY, NOTE, output, text_of, until, work
from tests.providers import Agent, Failure, Reply, Usage, refusal
from turnfold_core.conversation import tokens

pytestmark = pytest.mark.asyncio(loop_scope="session")


def one_span(bench, result=None, api=FORMATS[0]):
    """A large turn, and then small ones that push it out of the keep window."""
    agent = Agent(api)
    work(agent, bench.session, result)
    for small in ("this", "that"):
        work(agent, small, "ok")
    agent.prompt("What next?")
    return agent


async def test_nothing_happens_until_a_model_is_chosen(bench):
    agent = bench.conversation()
    result = await bench.prewarm(agent)
    assert (result["changed"], result["body"]) == (False, agent.body())
    assert "off" in result["reason"]
    assert not bench.provider.requests
    assert (await bench.status())["compress"]["active"] is False


async def test_enabled_false_overrides_a_chosen_model(bench):
    bench.configure(enabled=False)
    assert not (await bench.prewarm(bench.conversation()))["changed"]
    assert not bench.provider.requests


@pytest.mark.parametrize("api", FORMATS)
async def test_a_model_of_each_format_writes_a_form_in_a_fresh_conversation(bench, api):
    bench.configure(api)
    agent = one_span(bench, api=api)
    result = await bench.prewarm(agent)

    sent = text_of(result["body"])
    assert NOTE in sent and "lossy" in sent and "compute(700)" not in sent
    assert f"Please look at {bench.session}." in sent
    assert result["tokens"]["after"] < result["tokens"]["before"] / 2
    assert refusal(api, result["body"], model=agent.model, strict_template=True) is None
    (call,) = bench.calls
    assert (call.api, call.model, call.refusal) == (api, "small", None)
    history = call.body.get("messages") or call.body.get("input") or call.body["contents"]
    assert [message["role"] for message in history if message["role"] != "system"] == ["user"]
    assert not re.search(
        "cache_control|prompt_cache_(key|retention)|previous_resp", call.raw.decode()
    )
    assert call.body.get("store") in (None, False)
    assert re.search(r'(?i)max\w*tokens": 1524\b', text_of(call.body))


async def test_the_host_can_make_the_call_instead(bench):
    asked = []
    usage = {"inputTokens": 900, "outputTokens": 9, "cost": 0.25}
    bench.sidecar.complete = lambda call: asked.append(call) or {"text": NOTE, "usage": usage}
    bench.configure(model="host/small", spanCapTokens=100)
    assert NOTE in text_of((await bench.prewarm(one_span(bench)))["body"])
    (call,) = asked
    assert (call["model"], call["maxTokens"]) == ("host/small", 1124)
    assert "[Tool result]" in call["prompt"]
    (paid,) = (await bench.status())["usage"]
    assert paid.items() >= {**usage, "model": "host/small", "calls": 1}.items()
    assert not bench.provider.requests


@pytest.mark.parametrize("keep", [0, 2, 3])
async def test_the_keep_window_goes_out_as_it_is(bench, keep):
    bench.configure(keepTurns=keep)
    agent = bench.conversation(4)
    result = await bench.prewarm(agent)
    assert text_of(result["body"]).count(NOTE) == 4 - keep
    assert text_of(result["body"]).count("compute(700)") == keep
    if keep:
        assert result["body"]["messages"][-4 * keep :] == agent.history[-4 * keep :]


async def test_the_end_of_a_turn_readies_the_next_request(bench):
    bench.configure()
    agent = bench.conversation(2)
    await bench.send(agent)
    assert await bench.end_turn() == {"queued": 1}
    agent.answer("Nothing.")
    agent.prompt("And now?")
    assert NOTE in text_of((await bench.send(agent))["body"])


async def test_calls_go_one_at_a_time_and_no_request_waits_for_them(bench):
    bench.configure()
    gates = [threading.Event() for _ in range(3)]
    bench.provider.script(*(Reply(NOTE, hold=gate) for gate in gates))
    agent = bench.conversation(5)
    await bench.send(agent)
    for done, gate in enumerate(gates):
        await until(lambda done=done: len(bench.calls) > done)
        assert text_of((await bench.send(agent))["body"]).count(NOTE) == done
        assert (await bench.status())["compress"]["working"]
        assert len(bench.calls) == done + 1
        gate.set()
    await bench.end_turn()
    assert not (await bench.status())["compress"]["working"]


async def test_a_span_under_the_floor_earns_no_call(bench):
    bench.configure()
    agent = one_span(bench, output(bench.session, 60))
    assert not (await bench.prewarm(agent))["changed"]
    assert not bench.calls
    bench.configure(minSpanTokens=300)
    assert (await bench.prewarm(agent))["changed"]


async def test_the_model_reads_labelled_roles_and_a_results_head_and_tail(bench):
    bench.configure()
    log = f"FIRST LINE\n{output(bench.session, 400)}\nError: the last line"
    await bench.prewarm(one_span(bench, log))
    turn = bench.calls[0].body["messages"][-1]["content"]
    labels = re.findall(r"(?m)^\[([A-Za-z ]+)\]: ", turn)
    assert labels == ["User", "Assistant tool calls", "Tool result", "Assistant"]
    assert log[:1000] in turn and log[-1000:] in turn
    assert log[:1001] not in turn and log[-1002:] not in turn


async def test_a_long_note_is_trimmed_to_the_cap_and_the_users_words_are_not(bench):
    bench.configure(spanCapTokens=50, keepTurns=0)
    bench.provider.script(Reply("<think>Let me see.</think>" + "finding " * 900))
    agent, order = Agent(FORMATS[0]), " ".join(f"rule{n}" for n in range(300))
    work(agent, order, output(bench.session))
    agent.prompt("What next?")
    sent = text_of((await bench.prewarm(agent))["body"])
    (span,) = await bench.spans()
    assert 40 <= tokens.count(re.search("(finding ?)+", span["form"])[0]) <= 50
    assert order in sent and "Let me see" not in sent


async def test_a_form_that_saves_nothing_is_not_used_or_bought_again(bench):
    bench.configure(minSpanTokens=100, spanCapTokens=2000)
    bench.provider.script(Reply("finding " * 1500))
    agent = one_span(bench, output(bench.session, 60))
    await bench.prewarm(agent)
    assert not (await bench.next_turn(agent))["changed"]
    assert len(bench.calls) == 1


async def test_a_failed_span_is_tried_after_each_turn_three_times_with_one_warning(bench):
    bench.configure()
    bench.provider.respond = lambda request: Failure(500)
    agent = one_span(bench)
    await bench.send(agent)
    await until(lambda: bench.warnings)
    agent.step("bash", {"command": "ls"}, "ok")
    await bench.send(agent)
    assert not (await bench.status())["compress"]["working"]
    for calls in (2, 3, 3, 3):
        await bench.end_turn()
        assert len(bench.calls) == calls
        agent.answer("Nothing.")
        agent.prompt("And now?")
    assert not (await bench.send(agent))["changed"]
    assert len(bench.warnings) == 1 and "HTTP 500" in bench.warnings[0]

    bench.provider.respond = lambda request: Reply(NOTE)
    bench.configure(spanCapTokens=400)
    assert not (await bench.next_turn(agent))["changed"]
    await bench.call("setCompressionModel", model="mock/other")
    assert (await bench.next_turn(agent))["changed"]
    assert bench.calls[-1].model == "other"


@pytest.mark.parametrize("source", ["settings", "server", "host"])
async def test_a_span_that_does_not_fit_the_models_window_earns_no_call(bench, source):
    async def try_with(window):
        bench.configure(model=None)
        await bench.status()
        listed = {"models": [{"id": "small", "contextWindow": window}]}
        bench.provider.models = [{"id": "small", "context_length": window}]
        await bench.call("setHostModels", models=[{"id": "host/small", "contextWindow": window}])
        model = "host/small" if source == "host" else "mock/small"
        bench.configure(entry=listed if source == "settings" else None, model=model)
        return await bench.prewarm(one_span(bench))

    bench.sidecar.complete = lambda call: {"text": NOTE}
    # The turn is about 1,100 tokens as the model reads it; the cap and the margin add 1,524.
    assert not (await try_with(2300))["changed"]
    assert not bench.calls
    assert len(bench.warnings) == 1 and "do not fit" in bench.warnings[0]
    assert (await try_with(3000))["changed"]


@pytest.mark.parametrize("listing", [Failure(503, {"error": "Loading model"}), {"data": []}])
async def test_a_model_that_is_still_loading_is_found_after_a_later_turn(bench, listing):
    bench.provider.routes["GET", "/v1/models"] = lambda request: listing
    bench.configure()
    agent = one_span(bench)
    await bench.prewarm(agent)
    for _ in range(4):
        assert "unavailable" in (await bench.next_turn(agent))["reason"]
    assert (await bench.status())["compress"]["active"] is False
    assert len(bench.warnings) == 1 and not bench.calls
    bench.provider.routes.clear()
    assert (await bench.next_turn(agent))["changed"]
    assert (await bench.status())["compress"]["active"] is True


async def test_a_change_of_model_keeps_the_first_form(bench):
    bench.configure()
    agent = one_span(bench)
    first = await bench.prewarm(agent)
    for model in ("mock/other", "builtin"):
        await bench.call("setCompressionModel", model=model)
        assert (await bench.prewarm(agent))["body"] == first["body"]
    assert len(bench.calls) == 1


@pytest.mark.parametrize("api", FORMATS)
async def test_usage_counts_under_the_compression_model(bench, api):
    prices = {"input": 1, "output": 10, "cacheRead": 0.5}
    bench.configure(api, {"models": [{"id": "small", "prices": prices}]})
    usage = Usage(input=1000, output=50, cache_read=200)
    bench.provider.script(Reply(NOTE, stop="length", usage=usage), Reply(NOTE, usage=usage))
    agent = one_span(bench)
    await bench.prewarm(agent)
    await bench.next_turn(agent)
    once = {"inputTokens": 800, "outputTokens": 50, "cacheReadTokens": 200}
    (paid,) = (await bench.status())["usage"]
    assert paid.items() >= {name: 2 * count for name, count in once.items()}.items()
    assert (paid["feature"], paid["model"], paid["calls"]) == ("compress", "mock/small", 2)
    assert paid["cost"] == pytest.approx(0.0028)
    (added,) = bench.notices["entryAdded"]
    assert added["sessionId"] == bench.session
    assert added["entry"]["usage"].items() >= once.items()


async def test_the_status_line_counts_spans_and_is_announced_when_it_changes(bench):
    bench.configure()
    agent = bench.conversation(5)
    await bench.prewarm(agent)
    agent.answer("Nothing.")
    agent.prompt("And now?")
    sizes = (await bench.send(agent))["tokens"]
    status = await bench.status()
    saved = sizes["before"] - sizes["after"]
    assert status["text"] == f"compress: 4 spans, {saved / 1000:.1f}k saved"
    assert (status["compress"]["spans"], status["compress"]["tokensSaved"]) == (4, saved)
    announced = bench.notices["statusChanged"]
    await until(lambda: announced[-1] == status)
    count = len(announced)
    await bench.call("listSpans", sessionId=bench.session)
    await bench.status()
    assert len(announced) == count


async def test_credentials_are_masked_before_the_model_reads_a_span_and_after(bench):
    bench.configure()
    secrets = ["sk-ant-api03-" + "aB3" * 12, "ghp_" + "x7Y" * 12, "hunter2-horse-9"]
    # The first would be cut in half by the head's limit.
    dump = f"{'.' * 980} {secrets[0]}\n{output(bench.session)}\n{secrets[1]}\nPASSWORD={secrets[2]}"
    bench.provider.script(Reply(f"Found {secrets[1]}."))
    result = await bench.prewarm(one_span(bench, dump))
    seen = bench.calls[0].raw.decode() + text_of([result["body"], bench.notices])
    assert result["changed"] and "[REDACTED]" in seen
    assert not [secret for secret in [*secrets, KEY] if secret[:15] in seen]
