"""When the adaptive strategy folds, and what it keeps."""

import json

import pytest

from tests.providers import APIS, Agent, Reply, ToolCall, Usage
from tests.unit.folding.running import (
    ANTHROPIC,
    CHAT,
    CODEX,
    PROMPT,
    RESPONSES,
    adaptive,
    exchange,
    history,
    make,
    one_turn,
    read,
    running,
    said,
    source,
    unmarked,
    work,
)
from turnfold_core.formats import APIS as FORMATS
from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.protocol import (
    ExplainParams,
    OnResponseParams,
    OnTurnEndParams,
    SetStrategyParams,
)
from turnfold_core.settings.schema import Settings


async def calls_that_fold(sidecar, agent, calls, lines=60, **target):
    """The calls whose request does not extend the one before."""
    folds, before = [], []
    for n in range(calls):
        make(agent, n, lines)
        sent = history(unmarked(await sidecar.send(agent, **target)))
        folds += [n] * (sent[: len(before)] != before)
        before = sent
    return folds


def test_it_is_the_default():
    assert Settings().compress.strategy == "adaptive"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("lines", "kept"), [(20, 10), (200, 5)])
async def test_one_long_turn_is_folded_up_to_its_last_five_to_ten_results(api, lines, kept):
    agent = one_turn(api, 60, lines)
    async with adaptive() as sidecar:
        sent = await sidecar.send(agent)
    assert history(sent)[-2 * kept :] == history(agent.body())[-2 * kept :]
    assert source("case49", lines) not in said(sent) and "$ cat case49\n" in said(sent)
    assert sum(len(message.calls) for message in read(api, sent).messages) == kept
    if api == CHAT:
        assert sent["messages"][1]["content"].startswith(f"{PROMPT}\n\n<folded ")
    else:
        assert history(sent)[0] == agent.history[0]


async def test_all_that_the_model_has_yet_to_read_stays():
    agent = one_turn(CHAT, 60)
    agent.say(Reply("", calls=[ToolCall("read", {"path": f"{n}.py"}) for n in range(14)]))
    agent.result(source("unread"))
    async with adaptive() as sidecar:
        assert said(await sidecar.send(agent)).count(source("unread")) == 14
    assert sidecar.result.changed


async def test_a_short_conversation_goes_out_unchanged():
    async with adaptive() as sidecar:
        assert await calls_that_fold(sidecar, one_turn(ANTHROPIC, 0), 15) == []
    assert not sidecar.result.changed and "cost" in sidecar.result.reason


async def test_folds_come_in_batches_and_later_where_cached_reads_are_cheaper():
    async def folds(cache_read):
        prices = {"input": 1, "cacheRead": cache_read, "cacheWrite": 1.25}
        async with adaptive(options={"ephemeral": True}) as sidecar:
            return await calls_that_fold(sidecar, one_turn(ANTHROPIC, 0), 65, prices=prices)

    usual, cheap = await folds(0.1), await folds(0.025)
    assert 5 > len(usual) > len(cheap) > 0 and cheap[0] > usual[0]


@pytest.mark.parametrize("lines", [40, 200, 600])
async def test_wherever_a_conversation_ends_it_has_lost_little_and_in_the_end_it_gains(lines):
    async with adaptive() as sidecar:
        assert await calls_that_fold(sidecar, one_turn(ANTHROPIC, 0), 60, lines)
        calls = (await sidecar.engine.explain(ExplainParams(session_id="s"))).calls
    shares = [
        sum(call.bill_after for call in calls[:n]) / sum(call.bill_before for call in calls[:n])
        for n in range(1, 61)
    ]
    assert max(shares[:30]) < 1.051 and max(shares) < 1.151 and shares[-1] < 0.8


async def test_even_a_free_fold_is_not_made_for_next_to_nothing():
    agent = one_turn(ANTHROPIC, 8, system=source("system", 5000))
    async with adaptive() as sidecar:
        await sidecar.send(agent)
        assert await sidecar.send(agent, after=4000) == agent.body()
    assert "too little" in sidecar.result.reason


@pytest.mark.parametrize(
    ("lifetime", "pause", "folds"),
    [("5m", 200, False), ("5m", 400, True), ("1h", 400, False), ("1h", 4000, True)],
)
async def test_an_expired_cache_is_folded_at_once_even_after_a_restart(
    project, lifetime, pause, folds
):
    agent = one_turn(ANTHROPIC, 10)
    body = json.loads(
        json.dumps(agent.body()).replace('"ephemeral"', f'"ephemeral", "ttl": "{lifetime}"')
    )
    async with adaptive(project) as sidecar:
        assert await sidecar.send(agent, body=body) == body
    async with adaptive(project) as sidecar:
        await sidecar.send(agent, body=body, after=10 + pause)
    assert sidecar.result.changed == folds


@pytest.mark.parametrize(("minutes", "folds"), [(11, False), (40, True)])
async def test_gpt_5_5_keeps_its_cache_for_half_an_hour(minutes, folds):
    agent = one_turn(RESPONSES, 10, model="gpt-5.5")
    async with adaptive() as sidecar:
        await sidecar.send(agent)
        await sidecar.send(agent, after=60 * minutes)
    assert sidecar.result.changed == folds


async def test_a_cache_that_outlived_its_assumed_lifetime_is_believed_to_again(provider):
    async def pause_after(cached):
        async with adaptive(options={"ephemeral": True}) as sidecar:
            agent = one_turn(CHAT, 5, 200)
            await sidecar.send(agent)
            usage = Usage(12_000, cache_read=cached)
            await exchange(sidecar, agent, provider, Reply(usage=usage), after=1000)
            agent.prompt("More.")
            for n in range(3):
                make(agent, 5 + n, 200)
            await sidecar.send(agent, after=1000)
        return sidecar.result.changed

    assert await pause_after(cached=0) and not await pause_after(cached=11_000)


@pytest.mark.parametrize(
    ("api", "model", "is_marked"),
    [
        (RESPONSES, "gpt-5.6", True),
        (CHAT, "gpt-5.6", True),
        (RESPONSES, "gpt-5.5", False),
        (CODEX, "gpt-5.6", False),
    ],
)
async def test_from_gpt_5_6_the_forms_get_a_marker_until_one_is_refused(api, model, is_marked):
    async with adaptive() as sidecar:
        sent = await sidecar.send(one_turn(api, 60, 200, model=model))
        assert sidecar.result.changed and ("prompt_cache_breakpoint" in str(sent)) == is_marked
        error = "Unknown parameter: 'prompt_cache_breakpoint'."
        report = OnResponseParams(request_id=sidecar.result.request_id, status=400, error=error)
        retry = (await sidecar.engine.on_response(report)).retry
    assert bool(retry) == is_marked and "breakpoint" not in str(retry and retry.body.value())


def test_twelve_hour_writes_and_long_requests_cost_more():
    body = one_turn(RESPONSES, 1, model="gpt-5.6").body()
    endpoint = Endpoint(FORMATS[RESPONSES], "gpt-5.6")
    usual = CacheTerms.of(read(RESPONSES, body), endpoint)
    long = CacheTerms.of(read(RESPONSES, body | {"prompt_cache_options": {"ttl": "12h"}}), endpoint)
    assert (usual.write, usual.seconds, long.write, long.seconds) == (1.25, 1800, 2.5, 43_200)
    assert (usual.scale(272_000), usual.scale(272_001)) == (1, 2)


async def test_a_request_that_is_not_cached_at_all_is_folded_early():
    agent = one_turn(ANTHROPIC, 0)
    agent.cache_markers = False
    async with adaptive() as sidecar:
        assert (await calls_that_fold(sidecar, agent, 10))[0] < 8


async def test_five_thousand_calls_fit_in_32k_with_every_prompt(project):
    agent, prompts = Agent(CHAT), []
    async with adaptive(project) as sidecar:
        for n in range(5000):
            if n % 5 == 0:
                prompts.append(f"Do task {n}.")
                agent.prompt(prompts[-1])
            if n % 5 == 4:
                agent.answer(f"Task {n} is done; see check_case_{n}.")
            else:
                agent.step(
                    "read", {"path": f"src/mod_{n}.py"}, f"def handler_{n}(): ...\n{source(n, 6)}"
                )
            if n % 500 == 498:
                sent = await sidecar.send(
                    agent, body=agent._body(agent.history), check=False, context_window=32_000
                )
                assert sidecar.result.tokens.after < 32_000 * 0.8
    assert all(prompt in sent["messages"][1]["content"] for prompt in prompts[:-30])
    assert sent["messages"][1]["content"].count("<folded ") < 10


async def test_under_a_thinking_budget_what_is_left_of_the_turn_opens_with_thinking():
    """Claude serves a turn that does not with thinking off."""
    agent = one_turn(ANTHROPIC, 0)
    for n in range(60):
        agent.step("bash", {"command": f"make {n}"}, source(n, 60), reasoning="Hm." * (n % 7 == 3))
    body = agent.body() | {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    async with adaptive() as sidecar:
        sent = await sidecar.send(agent, body=body)
    first = next(message for message in sent["messages"] if message["role"] == "assistant")
    assert [block["type"] for block in first["content"]] == ["thinking", "tool_use"]
    assert first["content"][1]["input"] == {"command": "make 52"}


async def test_a_model_writes_finished_turns_only_and_once(provider):
    provider.respond = lambda request: Reply("The model's note.")
    mock = {"mock": {"api": CHAT, "baseUrl": provider.base_url(CHAT)}}
    agent = Agent(CHAT)
    work(agent, "first")
    agent.prompt(PROMPT)
    async with adaptive(model="mock/mock", providers=mock) as sidecar:
        await sidecar.send(agent)
        await sidecar.engine.on_turn_end(OnTurnEndParams(session_id="s", wait=True))
        for n in range(60):
            make(agent, n)
        await sidecar.send(agent)
        agent.answer("Done.")
        agent.prompt("Next.")
        assert "The model's note." in said(await sidecar.send(agent))
        await sidecar.engine.on_turn_end(OnTurnEndParams(session_id="s", wait=True))
        spans = (await sidecar.engine.list_spans(ExplainParams(session_id="s"))).spans
    assert [span.model for span in spans] == ["mock/mock", "builtin"]
    assert len(provider.model_requests) == 1


async def test_a_change_of_strategy_keeps_the_forms_and_explain_says_why(project):
    agent = Agent(CHAT)
    for n in range(3):
        work(agent, f"part{n}")
    agent.prompt(PROMPT)
    async with running(project) as sidecar:
        form = (await sidecar.send(agent))["messages"][1]["content"].partition("</folded>")[0]
        await sidecar.engine.set_strategy(SetStrategyParams(strategy="adaptive"))
        for n in range(60):
            make(agent, n)
        assert (await sidecar.send(agent))["messages"][1]["content"].startswith(form)
        explained = await sidecar.engine.explain(ExplainParams(session_id="s"))
    whys = [stretch.why for stretch in explained.stretches]
    assert whys[:4] == ["folded by builtin"] * 2 + ["the user's own words", "folded by builtin"]
    assert explained.stretches[-1].end == len(agent.history)
    assert explained.calls[-1].bill_after < explained.calls[-1].bill_before / 2


async def test_the_estimate_knows_that_the_cache_outlives_a_restart(project):
    agent = one_turn(ANTHROPIC, 8, system="")
    for n in range(2):
        make(agent, 8 + n)
        async with adaptive(project) as sidecar:
            await sidecar.send(agent, after=10 + 10 * n)
            calls = (await sidecar.engine.explain(ExplainParams(session_id="s"))).calls
    assert calls[-1].bill_before < calls[-1].before / 3
