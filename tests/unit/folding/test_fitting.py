"""A request fits the provider's limits, under either strategy and in every format."""

import json

import pytest

from tests.providers import APIS, Agent, Reply, Usage, overflow
from tests.unit.folding.roles import LEFT_OUT, results
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    CHAT,
    GEMINI,
    PROMPT,
    RESPONSES,
    exchange,
    history,
    make,
    one_turn,
    read,
    running,
    said,
    screenshot,
    source,
)
from turnfold_core.conversation import tokens
from turnfold_core.folding.squeeze import Squeeze
from turnfold_core.protocol import OnResponseParams, StatusParams

either_strategy = pytest.mark.parametrize("strategy", ["turns", "adaptive"])


def for_room_only(folder=None, strategy="adaptive", **settings):
    """No fold is large enough for the strategy, so only a limit is a reason to make one."""
    return running(folder, strategy=strategy, minSpanTokens=10**7, **settings)


@either_strategy
async def test_claudes_count_is_assumed_to_be_higher_until_it_is_reported(provider, strategy):
    agent = one_turn(ANTHROPIC, 20, model="claude-opus-4-7")
    target = {"context_window": 20_000}
    async with for_room_only(strategy=strategy) as sidecar:
        await sidecar.send(agent, **target)
        assert sidecar.result.tokens.before < 0.8 * 20_000
        assert sidecar.result.tokens.after * 1.56 < 0.8 * 20_000

        short = one_turn(ANTHROPIC, 5, model="claude-opus-4-7")
        same_count = Reply(usage=Usage(read(ANTHROPIC, short.body()).tokens))
        await exchange(sidecar, short, provider, same_count, session_id="short", **target)
        agent.history[0]["content"][0]["text"] = "Another conversation."
        await sidecar.send(agent, **target)
    assert not sidecar.result.changed


@pytest.mark.parametrize("api", [CHAT, RESPONSES, ANTHROPIC, GEMINI])
async def test_counts_follow_the_usage_that_is_reported(provider, api):
    provider.tokenizer, provider.token_ratio, provider.context_window = tokens.count, 2.2, 30_000
    agent = one_turn(api, 2)
    async with for_room_only() as sidecar:
        for n in range(25):
            await exchange(sidecar, agent, provider, Reply(), context_window=30_000)
            agent.history.pop()
            make(agent, n + 2)
    assert provider.refusals == []


@pytest.mark.parametrize(
    ("api", "wording"),
    [
        *((api, None) for api in (CHAT, RESPONSES, ANTHROPIC, GEMINI)),
        *((CHAT, w) for w in overflow.WORDINGS),
    ],
)
async def test_too_long_earns_one_smaller_request_and_the_limit_is_remembered(
    provider, project, api, wording
):
    provider.context_window, provider.overflow_wording = 14_000, wording
    provider.tokenizer, agent = tokens.count, one_turn(api, 24)
    async with for_room_only(project) as sidecar:
        await exchange(sidecar, agent, provider, Reply())
    agent = one_turn(api, 24, lines=61)
    async with for_room_only(project) as sidecar:
        await exchange(sidecar, agent, provider, Reply())
    is_stated = "14000" in provider.refusals[0]  # or else it has to be met twice
    assert [request.status for request in provider.model_requests[2:]] == [400, 200][is_stated:]


@pytest.mark.parametrize(
    ("status", "error"),
    [(400, "Invalid 'call_id': string too long."), (413, "Too large: rate limit of 6000 tokens")],
)
async def test_another_refusal_teaches_no_limit(status, error):
    agent = one_turn(CHAT, 24)
    async with for_room_only() as sidecar:
        await sidecar.send(agent)
        report = OnResponseParams(request_id=sidecar.result.request_id, status=status, error=error)
        assert (await sidecar.engine.on_response(report)).retry is None
        assert await sidecar.send(agent) == agent.body()


@pytest.mark.parametrize(("api", "model"), [*((api, None) for api in APIS), (ANTHROPIC, BOUND)])
@pytest.mark.parametrize("shape", ["small turns", "one turn"])
async def test_four_hundred_calls_fit(api, model, shape):
    agent, prompts = Agent(api, model), [PROMPT]
    agent.prompt(PROMPT)
    for n in range(400):
        make(agent, n, 8)
        if shape == "small turns":
            agent.answer(f"Case {n} reads well. " * 5)
            prompts.append(f"Now case {n + 1}.")
            agent.prompt(prompts[-1])
    async with for_room_only() as sidecar:
        text = said(await sidecar.send(agent, context_window=32_000))
    assert sidecar.result.tokens.after < 32_000 < sidecar.result.tokens.before
    assert all(prompt in text for prompt in prompts)
    assert all(source(f"case{n}", 8) in text for n in range(398, 400))


async def test_a_long_session_in_a_small_window_changes_its_view_only_now_and_then():
    agent, changes, before = one_turn(CHAT, 0), 0, ""
    async with for_room_only(options={"ephemeral": True}) as sidecar:
        for n in range(100):
            make(agent, n, 20)
            text = said(history(await sidecar.send(agent, context_window=12_000)))
            assert sidecar.result.tokens.after * 1.2 < 12_000
            changes, before = changes + (not text.startswith(before)), text
    assert changes < 17


@either_strategy
async def test_recent_results_yield_only_as_far_as_the_window_demands(strategy):
    agent = one_turn(RESPONSES, 8, 300)
    async with for_room_only(strategy=strategy) as sidecar:
        text = said(await sidecar.send(agent, context_window=12_000))
        assert [source(f"case{n}", 300) in text for n in (4, 5, 6, 7)] == [False, False, True, True]


@either_strategy
async def test_a_result_that_cannot_fit_at_all_is_cut_once_the_provider_has_refused_it(
    provider, strategy
):
    provider.tokenizer, provider.context_window = tokens.count, 12_000
    agent = one_turn(RESPONSES, 1, 2000)
    async with for_room_only(strategy=strategy) as sidecar:
        served = await exchange(sidecar, agent, provider, Reply(), context_window=12_000)
    (result,) = results(served.body)
    first, *_, last = source("case0", 2000).split("\n")
    assert result.startswith(first) and result.endswith(last) and LEFT_OUT in result
    assert len(provider.refusals) == 1


@either_strategy
async def test_it_says_so_when_the_users_own_words_cannot_fit(strategy):
    agent = one_turn(CHAT, 3)
    agent.history[0]["content"] = source("pasted", 600)
    async with for_room_only(strategy=strategy) as sidecar:
        for _ in range(2):
            assert source("pasted", 600) in said(await sidecar.send(agent, context_window=4000))
        status = await sidecar.engine.status(StatusParams(session_id="s"))
    assert "do not fit" in sidecar.result.reason
    assert sidecar.host.warnings == [status.warning] == [sidecar.result.reason]


async def test_a_listed_window_that_includes_the_output_is_not_all_for_input():
    agent = one_turn(RESPONSES, 24, 1000, model="gpt-5.3-codex")
    async with for_room_only() as sidecar:
        await sidecar.send(agent)
    assert sidecar.result.tokens.after < 272_000 < sidecar.result.tokens.before < 320_000


@either_strategy
async def test_the_users_target_is_kept_to_even_where_that_costs(strategy):
    agent = one_turn(RESPONSES, 30)
    async with for_room_only(strategy=strategy, targetTokens=10_000) as sidecar:
        text = said(await sidecar.send(agent))
    assert sidecar.result.tokens.after < 10_000 and source("case25", 60) in text


@pytest.mark.parametrize(
    ("api", "model", "size", "limit"),
    [
        (ANTHROPIC, BOUND, 2_900_000, 32_000_000),
        (GEMINI, None, 1_800_000, 20_000_000),
        (RESPONSES, None, 4_300_000, 50_000_000),
    ],
)
async def test_older_tool_images_go_until_the_byte_limit_is_met(api, model, size, limit):
    agent = one_turn(api, 0, model=model)
    for n in range(12):
        screenshot(agent, n, size)
    async with for_room_only(options={"ephemeral": True}) as sidecar:
        text = json.dumps(await sidecar.send(agent))
    shown = [f"SHOT{n:04}" in text for n in range(12)]
    assert len(text) < limit and shown == sorted(shown) and sum(shown) >= 7
    assert "left out" in text


@either_strategy
@pytest.mark.parametrize("api", [CHAT, RESPONSES, ANTHROPIC, GEMINI])
@pytest.mark.parametrize("bulk", ["images", "text"])
async def test_a_gateways_own_byte_limit_is_learnt_from_a_413(provider, strategy, api, bulk):
    provider.max_bytes, agent = 100_000, one_turn(api, 0)
    for n in range(12):
        screenshot(agent, n, 9000) if bulk == "images" else make(agent, n, 260)
    async with for_room_only(strategy=strategy) as sidecar:
        served = await exchange(sidecar, agent, provider, Reply())
    assert len(provider.refusals) == 1 and ("SHOT0011" if bulk == "images" else "'case11'") in said(
        served.body
    )


async def test_a_view_that_stays_too_large_is_not_squeezed_again_for_each_call(monkeypatch):
    tries, gently = [], Squeeze.gently
    monkeypatch.setattr(Squeeze, "gently", lambda *given: tries.append(gently(*given)))
    agent = Agent(CHAT)
    agent.prompt("Keep this word. " * 5_700)
    async with for_room_only() as sidecar:
        for n in range(8):
            make(agent, n, 2)
            await sidecar.send(agent, context_window=32_000)
            assert sidecar.result.tokens.after == sidecar.result.tokens.before
    assert len(tries) == 1
