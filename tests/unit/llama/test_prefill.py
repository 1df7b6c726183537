"""Pre-fill, and the probes that must never hold a request up."""

import asyncio

import pytest

from tests.local_host import CHAT, REASONING, TRACE, answer, raw, until, zip_on
from tests.providers import Failure
from turnfold_core.protocol import CompactParams

FOLDING = {
    "compress": {"model": "builtin", "strategy": "turns", "keepTurns": 1, "minSpanTokens": 100}
}


async def before_a_fold(host, fields=None):
    """The request after this one will fold the first turn."""
    host.agent.prompt("Read it.")
    host.agent.step("read", {"path": "a.py"}, "total += 1\n" * 900)
    host.agent.answer("Read.")
    await host.request("Go on.", fields)
    host.agent.history.append(answer("Short."))


@pytest.mark.parametrize("report", ["onResponse", "onMessageEnd", None])
async def test_the_prefix_is_exactly_what_is_known_of_the_next_prompt(connect, llama, report):
    host, options = connect(FOLDING), {"chat_template_kwargs": {"preserve_thinking": True}}
    await before_a_fold(host, options)
    if report == "onResponse":
        await host.response(raw(answer("Short.")))
    elif report:
        await host.message_end(answer("Short."))
    await host.end_turn()
    (prefill,) = (request.body for request in llama.asked("/completion"))
    prompt = llama.render(await host.request("Next.", options))
    assert host.result.changed
    unknown = "Next.<assistant>" if report else "Short.It is fixed.<user>Next.<assistant>"
    assert prefill["prompt"] + unknown == prompt
    assert (prefill["n_predict"], "id_slot" in prefill) == (0, False)
    assert all(options.items() <= r.body.items() for r in llama.asked("/apply-template"))


@pytest.mark.parametrize("replays", [True, False])
async def test_a_trace_is_prefilled_only_where_it_reaches_the_prompt(connect, llama, replays):
    host, llama.replays = connect(zip_on("auto")), replays
    await host.request("Fix it.")
    thinking = {"type": "thinking", "thinking": REASONING, "thinkingSignature": "reasoning_content"}
    content = [thinking, {"type": "text", "text": "It is fixed."}]
    await host.message_end({"role": "assistant", "content": content})
    await host.end_turn()
    host.agent.history.append(answer(TRACE))
    prefix = llama.render(await host.request("Next.")).removesuffix("Next.<assistant>")
    prefills = [(r.body["prompt"], r.body["id_slot"]) for r in llama.asked("/completion")]
    assert prefills == [(prefix, 0)] * replays


async def test_a_prefill_that_pays_for_an_eviction_ends_pinning(connect, llama):
    host, llama.timings = connect(zip_on("auto")), {"cache_n": 0, "prompt_n": 900}
    await host.turn()
    await host.end_turn()
    assert "id_slot" not in await host.request("Next.")


@pytest.mark.parametrize(
    "obstacle", ["off", "same view", "asleep", "loading", "unloaded", "not llama", "image"]
)
async def test_nothing_but_props_is_asked_for(connect, provider, llama, obstacle):
    changes = {"off": {"prefill": False}, "same view": {"keepTurns": 5}}.get(obstacle, {})
    host = connect({"compress": FOLDING["compress"] | changes})
    llama.is_sleeping = obstacle == "asleep"
    props = {
        "loading": lambda request: Failure(503),
        "unloaded": lambda request: Failure(400) if request.query else {"role": "router"},
        "not llama": lambda request: Failure(404, headers={"server": "other"}),
    }
    if obstacle in props:
        provider.routes["GET", "/props"] = props[obstacle]
    if obstacle == "image":
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        host.agent.history.append({"role": "user", "content": [image]})
    await before_a_fold(host)
    await host.end_turn()
    assert {request.path for request in provider.requests} <= {"/props"}
    assert all(r.query.get("autoload") == "false" for r in provider.requests if r.query)
    assert host.warnings == []


async def test_a_router_is_told_not_to_load_the_model(connect, provider, llama):
    model_props = provider.routes["GET", "/props"]
    provider.routes["GET", "/props"] = lambda r: model_props(r) if r.query else {"role": "router"}
    host = connect(FOLDING)
    await before_a_fold(host)
    await host.end_turn()
    posts = [*llama.asked("/apply-template"), *llama.asked("/completion")]
    assert [request.query for request in posts] == [{"model": "mock", "autoload": "false"}] * 3


@pytest.mark.parametrize(
    ("request_as", "slot"), [({}, 1), ({"session_id": "other"}, None), ({"kind": "side"}, None)]
)
async def test_a_request_cancels_it_and_its_own_follows_it(connect, llama, request_as, slot):
    host, llama.busy = connect(FOLDING), {1}
    llama.stall("POST", "/completion")
    await before_a_fold(host)
    turn_end = asyncio.create_task(host.end_turn())
    await until(lambda: llama.asked("/completion") and llama.asked("/slots"))
    assert not turn_end.done()
    assert (await host.request("Next.", **request_as)).get("id_slot") == slot
    await asyncio.wait_for(turn_end, 30)
    assert "id_slot" not in await host.request()


async def test_a_compaction_cancels_it(connect, provider, llama):
    own = {"api": CHAT, "baseUrl": provider.base_url(CHAT)}
    summariser = {"compaction": {"compactionModel": "own/small"}, "providers": {"own": own}}
    provider.models = ["small"]
    host = connect(FOLDING | summariser)
    llama.stall("POST", "/completion")
    await before_a_fold(host)
    turn_end = asyncio.create_task(host.end_turn())
    await until(lambda: llama.asked("/completion"))
    assert (await host.engine.compact(CompactParams(**host.target))).strategy == "model"
    await asyncio.wait_for(turn_end, 30)


async def test_the_servers_context_is_learnt_without_holding_up_a_request(connect, llama):
    host = connect({"compress": {"model": "builtin", "strategy": "adaptive"}}, context_window=10**6)
    host.agent.prompt("word " * 5000)
    await host.request()
    assert "do not fit" not in (host.result.reason or "")
    async with asyncio.timeout(60):
        while "do not fit" not in (host.result.reason or ""):
            await asyncio.sleep(0.01)
            await host.request()
