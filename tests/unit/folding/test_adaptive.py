"""When the adaptive strategy folds, and what it keeps."""

import json

import pytest

from tests.providers import APIS, Agent, Reply, ToolCall
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    CHAT,
    history,
    read,
    running,
    said,
    signed_for,
    source,
    unmarked,
    work,
)
from turnfold_core.protocol import ExplainParams, OnTurnEndParams, SetStrategyParams, StatusParams

PROMPT = "Port the parser, and never touch vendor/."


def adaptive(folder=None, **settings):
    return running(folder, strategy="adaptive", **settings)


def run(agent, n, lines=60):
    agent.step("bash", {"command": f"make case{n}"}, source(f"case{n}", lines))


def one_turn(api, steps, lines=60, **options):
    agent = Agent(api, cache_markers=True, **options)
    agent.prompt(PROMPT)
    for n in range(steps):
        run(agent, n, lines)
    return agent


async def calls_that_fold(sidecar, agent, calls, **target):
    """The calls whose request does not extend the one before."""
    folds, before = [], []
    for n in range(calls):
        run(agent, n)
        sent = history(unmarked(await sidecar.send(agent, **target)))
        folds += [n] * (sent[: len(before)] != before)
        before = sent
    return folds


@pytest.mark.parametrize("api", APIS)
async def test_one_long_turn_is_folded_up_to_its_last_ten_results(api):
    agent = one_turn(api, 60)
    async with adaptive() as sidecar:
        sent = await sidecar.send(agent)
    assert history(sent)[-20:] == history(agent.body())[-20:]
    assert source("case49", 60) not in said(sent) and "`make case49`" in said(sent)
    assert sum(len(message.calls) for message in read(api, sent).messages) == 10
    if api == CHAT:
        assert sent["messages"][1]["content"].startswith(f"{PROMPT}\n\n<folded ")
    else:
        assert history(sent)[0] == agent.history[0]


async def test_a_short_conversation_goes_out_unchanged():
    async with adaptive() as sidecar:
        assert await calls_that_fold(sidecar, one_turn(ANTHROPIC, 0), 18) == []
    assert not sidecar.result.changed and "cost more" in sidecar.result.reason


async def test_folds_come_in_batches_and_later_where_cached_reads_are_cheaper():
    async def folds(cache_read):
        prices = {"input": 1, "cacheRead": cache_read, "cacheWrite": 1.25}
        async with adaptive(options={"ephemeral": True}) as sidecar:
            return await calls_that_fold(sidecar, one_turn(ANTHROPIC, 0), 65, prices=prices)

    usual, cheap = await folds(0.1), await folds(0.025)
    assert len(usual) == 3 and len(cheap) == 1 and cheap[0] > usual[0]


@pytest.mark.parametrize(
    ("lifetime", "pause", "folds"),
    [("5m", 200, False), ("5m", 400, True), ("1h", 400, False), ("1h", 4000, True)],
)
async def test_an_expired_cache_is_folded_at_once_even_after_a_restart(
    project, lifetime, pause, folds
):
    agent = one_turn(ANTHROPIC, 14)
    body = json.loads(
        json.dumps(agent.body()).replace('"ephemeral"', f'"ephemeral", "ttl": "{lifetime}"')
    )
    async with adaptive(project) as sidecar:
        assert await sidecar.send(agent, body=body) == body
    async with adaptive(project) as sidecar:
        await sidecar.send(agent, body=body, after=10 + pause)
    assert sidecar.result.changed == folds


async def test_the_window_forces_a_fold_that_would_not_pay():
    async with adaptive() as sidecar:
        await sidecar.send(one_turn(CHAT, 14), context_window=11_000)
    assert sidecar.result.tokens.after < 8800 < sidecar.result.tokens.before


async def test_it_says_when_even_the_protected_part_cannot_fit():
    agent = one_turn(CHAT, 14)
    async with adaptive() as sidecar:
        for _ in range(2):
            sent = await sidecar.send(agent, context_window=4000)
        status = await sidecar.engine.status(StatusParams(session_id="s"))
    assert history(sent)[-20:] == agent.history[-20:]
    assert "past the context window of 4,000" in sidecar.result.reason
    assert sidecar.host.warnings == [status.warning] == [sidecar.result.reason]


async def test_a_chat_with_few_tool_calls_is_folded_around_them():
    agent = one_turn(CHAT, 1)
    for n in range(40):
        agent.answer(source(f"essay{n}"))
        agent.prompt(f"Another, number {n}.")
    async with adaptive() as sidecar:
        text = said(await sidecar.send(agent))
    assert source("case0", 60) in text and source("essay5") not in text
    assert source("essay39") in text and all(f"number {n}." in text for n in range(40))


async def test_the_window_forces_out_long_answers_between_the_last_ten_results():
    agent = Agent(ANTHROPIC)
    for n in range(9):
        agent.prompt(f"Question {n}")
        run(agent, n, lines=1)
        agent.answer(source(f"essay{n}"))
    agent.prompt("More.")
    async with adaptive() as sidecar:
        text = said(await sidecar.send(agent, context_window=8000))
    assert sidecar.result.tokens.after < 6400 < sidecar.result.tokens.before
    assert all(source(f"case{n}", 1) in text for n in range(9))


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


async def test_the_text_being_edited_outlives_its_step_and_is_kept_current():
    lines = [f"limit_{n} = settings.get('limit_{n}', {n})" for n in range(8)]
    agent = one_turn(ANTHROPIC, 0)
    agent.step("read", {"path": "limits.py"}, "\n".join(lines))
    agent.step(
        "edit", {"path": "limits.py", "old": lines[3], "new": "limit_3 = 'changed once'"}, "ok"
    )
    async with adaptive() as sidecar:
        assert await calls_that_fold(sidecar, agent, 30)
        text = said(await sidecar.send(agent))
        assert lines[7] in text and "changed once" in text and lines[3] not in text
        agent.step("write", {"path": "limits.py", "content": "limits = 'written anew'"}, "ok")
        assert await calls_that_fold(sidecar, agent, 35)
        text = said(await sidecar.send(agent))
    assert "limits = 'written anew'" in text and lines[7] not in text


async def test_bound_thinking_waits_for_the_turns_end_unless_the_window_cannot():
    agent = one_turn(ANTHROPIC, 60, model=BOUND)
    async with adaptive() as sidecar:
        assert await sidecar.send(agent) == agent.body()
        agent.step("bash", {"command": "ls"}, "a", reasoning="Written before the fold.")
        sent = await sidecar.send(agent, context_window=30_000)
        assert sidecar.result.tokens.after < 24_000 and "before the fold" not in said(sent)
        signed_for(
            agent, sent, Reply("", "Written after it.", [ToolCall("bash", {"command": "pwd"})])
        )
        agent.result("/")
        assert "after it" in said(await sidecar.send(agent, context_window=30_000))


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
    assert first["content"][1]["input"] == {"command": "make 45"}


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
            run(agent, n)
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
            run(agent, n)
        assert (await sidecar.send(agent))["messages"][1]["content"].startswith(form)
        explained = await sidecar.engine.explain(ExplainParams(session_id="s"))
    whys = [stretch.why for stretch in explained.stretches]
    assert whys[:4] == ["folded by builtin"] * 2 + ["the user's own words", "folded by builtin"]
    assert explained.stretches[-1].end == len(agent.history)
    assert explained.calls[-1].bill_after < explained.calls[-1].bill_before / 2


async def test_the_estimate_knows_that_the_cache_outlives_a_restart(project):
    agent = one_turn(ANTHROPIC, 8, system="")
    for n in range(2):
        run(agent, 8 + n)
        async with adaptive(project) as sidecar:
            await sidecar.send(agent, after=10 + 10 * n)
            calls = (await sidecar.engine.explain(ExplainParams(session_id="s"))).calls
    assert calls[-1].bill_before < calls[-1].before / 3
