"""The bill that `status` shows, held against a provider that really caches and reports usage."""

import pytest

from tests.providers import Agent, Provider, Reply, ToolCall, Usage

API = "anthropic-messages"
PRICES = {"input": 4, "output": 20, "cacheRead": 0.4, "cacheWrite": 5}
TURNS = {"compress": {"model": "builtin", "strategy": "turns", "keepTurns": 1}}


def requests(topic="part", turns=6, steps=3, api=API, model=None):
    """Yields the agent before each of its calls."""
    agent = Agent(api, model, system="Follow the house style. " * 1200, cache_markers=True)
    for turn in range(turns):
        agent.prompt(f"Check {topic} {turn}.")
        for step in range(steps):
            yield agent
            lines = (f"{topic}_{turn}_{step}_{n} = {n * 37}" for n in range(300))
            agent.step("read", {"path": f"{topic}_{turn}_{step}.py"}, "\n".join(lines))
        yield agent
        agent.answer("It is in order.")


def paid(provider):
    usages = [request.usage for request in provider.model_requests if request.usage]
    microdollars = (
        PRICES["input"] * (usage.input - usage.cache_read - usage.cache_write)
        + PRICES["cacheRead"] * usage.cache_read
        + PRICES["cacheWrite"] * usage.cache_write
        for usage in usages
    )
    return sum(microdollars) / 1e6


async def call(sidecar, provider, agent, **params):
    sent = await sidecar.transform(agent, prices=PRICES, **params)
    reply = agent.post(provider, sent["body"], sent["headers"])
    await sidecar.call(
        "onResponse", requestId=sent["requestId"], status=reply.status_code, reply=reply.text
    )
    return sent


async def bill_of(sidecar, **params):
    return (await sidecar.call("status", **params))["bill"]


@pytest.mark.parametrize("lost_at", [(), (14, 18)], ids=["warm", "cache lost"])
async def test_both_bills_match_what_the_provider_charges(spawn, provider, lost_at):
    sidecar = await spawn(TURNS)
    with Provider() as control:
        provider.token_ratio = control.token_ratio = 2.2
        provider.respond = control.respond = lambda _: Reply(calls=[ToolCall("read", {})])
        for number, agent in enumerate(requests()):
            if number in lost_at:
                provider.cache.clear()
                control.cache.clear()
            await call(sidecar, provider, agent)
            agent.post(control, agent.body())
    bill = await bill_of(sidecar)
    assert bill["reportedRequests"] == 24
    assert bill["after"] == pytest.approx(paid(provider))
    assert bill["before"] == pytest.approx(paid(control), rel=0.01)
    assert bill["before"] != pytest.approx(bill["after"], rel=0.03)


@pytest.mark.parametrize("clearing", ["apply", "miss-cache"])
async def test_both_bills_match_where_the_provider_clears_results(spawn, provider, clearing):
    sidecar = await spawn({"compress": {"model": "builtin"}})
    with Provider() as control:
        provider.clearing = clearing
        provider.respond = control.respond = lambda _: Reply(calls=[ToolCall("read", {})])
        for agent in requests(turns=1, steps=45, model="claude-opus-5-5"):
            await call(sidecar, provider, agent)
            agent.post(control, agent.body())
    assert any(request.applied_edits for request in provider.model_requests)
    bill = await bill_of(sidecar)
    assert bill["after"] == pytest.approx(paid(provider))
    assert bill["before"] == pytest.approx(paid(control), rel=0.02)


async def test_a_long_request_is_billed_at_its_higher_rate(spawn):
    sidecar = await spawn(TURNS)
    for agent, size in zip(requests(model="claude-haiku-5-5"), (90_000, 110_000), strict=False):
        sent = await sidecar.transform(agent, provider="anthropic")
        usage = {"input_tokens": size}
        await sidecar.call("onResponse", requestId=sent["requestId"], status=200, usage=usage)
    calls = (await sidecar.call("explain", sessionId="s"))["calls"]
    assert [one["billAfter"] for one in calls] == pytest.approx([90_000, 5 * 110_000])
    assert all(one["billBefore"] == one["billAfter"] for one in calls)


async def test_requests_that_were_left_alone_save_exactly_nothing(spawn, provider):
    sidecar = await spawn({"compress": {"model": None}})
    for number, agent in enumerate(requests(turns=2)):
        if number == 5:
            provider.cache.clear()
        await call(sidecar, provider, agent)
    status = await sidecar.call("status")
    assert status["bill"]["before"] == status["bill"]["after"] == pytest.approx(paid(provider))
    assert status["netSaving"] == 0 and "detail" not in status


async def test_a_miss_that_a_fold_may_have_caused_is_no_saving(spawn, provider):
    """The provider finds the system prompt and no more, whenever the view has changed."""
    sidecar = await spawn(TURNS)
    for agent in requests(turns=4):
        sent = await sidecar.transform(agent, prices=PRICES)
        usage = {"cache_read_input_tokens": 6000}
        usage["cache_creation_input_tokens"] = max(0, sent["tokens"]["after"] - 6000)
        await sidecar.call("onResponse", requestId=sent["requestId"], status=200, usage=usage)
    bills = (await sidecar.call("explain", sessionId="s"))["calls"]
    folds = [one for one in bills if one["rewritten"]]
    assert len(folds) == 2
    assert all(one["billBefore"] < 0.2 * one["before"] < one["billAfter"] for one in folds)


async def test_a_refused_request_costs_nothing_and_leaves_the_cache_as_it_was(spawn, provider):
    async def bill(topic, *, refuse):
        sidecar = await spawn(TURNS, ephemeral=True)
        provider.cache.clear()
        for agent in requests(topic, turns=4):
            if refuse:
                sent = await sidecar.transform(agent, prices=PRICES)
                await sidecar.call("onResponse", requestId=sent["requestId"], status=529)
            await call(sidecar, provider, agent)
        return await bill_of(sidecar)

    assert await bill("part", refuse=True) == pytest.approx(await bill("part", refuse=False))


async def test_conversations_save_the_same_under_one_session_id_as_under_three(spawn):
    async def saving(session_ids):
        sidecar = await spawn(TURNS, ephemeral=True)
        for agents in zip(*map(requests, ("alpha", "beta", "gamma")), strict=True):
            for session_id, agent in zip(session_ids, agents, strict=True):
                await sidecar.transform(agent, sessionId=session_id, prices=PRICES)
        return (await sidecar.call("status"))["netSaving"]

    apart = await saving("abc")
    assert apart and await saving("aaa") == pytest.approx(apart)


async def test_the_usage_in_a_pi_message_is_the_bill(spawn):
    sidecar = await spawn(TURNS)
    await sidecar.transform(next(requests()), prices=PRICES)
    message = {"role": "assistant", "api": API, "stopReason": "stop"}
    message["content"] = [{"type": "text", "text": "Done."}]
    message["usage"] = {"input": 1000, "output": 5, "cacheRead": 5000, "cacheWrite": 2000}
    await sidecar.call("onMessageEnd", sessionId="s", message=message)
    assert (await bill_of(sidecar))["after"] == pytest.approx(0.004 + 0.002 + 0.01)


async def test_turnfolds_own_calls_count_against_it_and_a_loss_is_called_one(spawn, provider):
    api = "openai-completions"
    models = [{"id": "mock", "prices": {"input": 100}}]
    settings = {
        "compress": TURNS["compress"] | {"model": "dear/mock"},
        "providers": {"dear": {"api": api, "baseUrl": provider.base_url(api), "models": models}},
    }
    provider.respond = lambda _: Reply("A note.", usage=Usage(10_000))
    sidecar = await spawn(settings)
    for agent in requests(turns=4, steps=1):
        await sidecar.transform(agent, prices=PRICES)
        await sidecar.end_turn()
    status = await sidecar.call("status")
    bill, loss = status["bill"], -status["netSaving"]
    assert bill["ownCalls"] == pytest.approx(len(provider.model_requests)) != 0
    assert loss == pytest.approx(bill["after"] - bill["before"]) and loss > 0.9 * bill["ownCalls"]
    assert status["detail"] == bill["text"] == f"${loss:.2f} lost"
    assert status["sessions"][0]["bill"] == bill


async def test_a_new_session_id_does_not_make_a_warm_cache_look_cold(spawn, provider):
    sidecar = await spawn(TURNS)
    for number, agent in enumerate(requests(turns=4)):
        await call(sidecar, provider, agent, sessionId="first" if number < 15 else "second")
    [carried_on] = (await sidecar.call("explain", sessionId="second"))["calls"]
    assert carried_on["billAfter"] < carried_on["billBefore"] < 0.5 * carried_on["reported"]
