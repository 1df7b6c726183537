"""The adaptive strategy folds when the work has moved on, and when the cache has gone cold."""

import json

import pytest

from tests.providers import APIS, Agent, Reply, Rules, ToolCall, Usage, prompt
from tests.unit.folding.roles import LEFT_OUT, history, results, said, unmarked
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    CHAT,
    CODEX,
    EXPIRY,
    MODELS,
    PROMPT,
    RESPONSES,
    adaptive,
    change,
    exchange,
    folded,
    make,
    one_turn,
    prose,
    running,
    source,
    with_notes,
    work,
)
from turnfold_core.protocol import (
    ExplainParams,
    OnResponseParams,
    OnTurnEndParams,
    SetStrategyParams,
)
from turnfold_core.settings.schema import Settings

SUBSCRIPTION = {"authorization": "Bearer token", "anthropic-beta": "oauth-2025-04-20"}


def build(agent, n, lines=60):
    agent.step("bash", {"command": f"make case{n}"}, source(f"case{n}", lines))


async def calls_that_fold(sidecar, agent, calls, lines=60, **target):
    """The calls whose request does not extend the one before."""
    folds, before = [], []
    for n in range(calls):
        build(agent, n, lines)
        sent = history(unmarked(await sidecar.send(agent, check=False, **target)))
        folds += [n] * (sent[: len(before)] != before)
        before = sent
    return folds


async def worth_folding_only_if_cold(sidecar, api=ANTHROPIC, model=None, edit=dict, **target):
    """Plays a turn in which much that must stay is cached behind a little code."""
    agent = Agent(api, model, cache_markers=True)
    agent.prompt(PROMPT)
    agent.step("read", {"path": "a.py"}, source("a", 300))
    agent.step("read", {"path": "design.md"}, prose("design", 500))
    await sidecar.send(agent, body=edit(agent.body()), **target)
    change(agent, "b.py")
    await sidecar.send(agent, body=edit(agent.body()), **target)
    assert not sidecar.result.changed
    return agent


def prompted_again(agent):
    agent.answer("Done.")
    agent.prompt("Next.")
    return agent


def test_it_is_the_default():
    assert Settings().compress.strategy == "adaptive"


@pytest.mark.parametrize(("api", "model"), MODELS)
@pytest.mark.parametrize("pause", [10, EXPIRY], ids=["warm", "cold"])
async def test_what_was_read_for_an_edit_is_there_when_the_edit_is_made(api, model, pause):
    """The agent reads 60k tokens, and says that it now has all that it needs."""
    agent = one_turn(api, 0, model=model)
    async with adaptive() as sidecar:
        for n in range(8):
            agent.say(Reply("", calls=[ToolCall("read", {"path": f"{n}{x}.py"}) for x in "ab"]))
            agent.result(source(f"file{n}", 310))
            await sidecar.send(agent, check=False)
        agent.step("bash", {"command": "git status"}, "clean", text="Now I have everything I need.")
        assert await sidecar.send(agent, after=pause) == agent.body()
    assert sidecar.result.tokens.before > 58_000


@pytest.mark.parametrize("api", APIS)
async def test_inside_a_turn_what_has_gone_unused_goes_and_the_files_in_use_stay(api):
    agent = one_turn(api, 0)
    names = "\n".join(f"def parse_rule_{n}(token_list): ..." for n in range(80))
    agent.step("read", {"path": "unused.py"}, source("unused"))
    agent.step("read", {"path": "/app/edited.py"}, source("edited"))
    agent.step("read", {"path": "called.py"}, names)
    for _ in range(12):
        change(agent, "/app/edited.py")
    write = {"path": "new.py", "content": "parse_rule_1(parse_rule_2(parse_rule_3(token_list)))"}
    agent.step("write", write, "Successfully wrote to new.py")
    unused, edited, called = results(await folded(agent, "adaptive"))[:3]
    assert LEFT_OUT in unused and (edited, called) == (source("edited"), names)


async def test_of_a_long_run_of_large_edits_the_old_ones_go_while_it_lasts():
    agent = one_turn(CHAT, 0)
    for n in range(40):
        agent.step(
            "write", {"path": f"{n}.py", "content": source(f"new{n}")}, "Successfully wrote it"
        )
    text = said(await folded(agent, "adaptive"))
    assert "'new5'" not in text and "'new38'" in text


@pytest.mark.parametrize("api", APIS)
async def test_all_that_the_model_has_yet_to_read_stays(api):
    agent = one_turn(api, 60)
    agent.say(Reply("", calls=[ToolCall("read", {"path": f"{n}.py"}) for n in range(14)]))
    agent.result(source("unread"))
    assert results(await folded(agent, "adaptive")).count(source("unread")) == 14


@pytest.mark.parametrize(("api", "model"), MODELS)
async def test_a_new_prompt_folds_the_finished_turn_although_the_cache_is_warm(api, model):
    agent = one_turn(api, 0, model=model)
    async with adaptive() as sidecar:
        for n in range(6):
            agent.step("read", {"path": f"{n}.py"}, source(f"file{n}", 400))
            await sidecar.send(agent)
        change(agent, "0.py")
        assert await sidecar.send(agent) == agent.body()
        await sidecar.send(prompted_again(agent))
    assert sidecar.result.tokens.after < sidecar.result.tokens.before / 4


async def test_a_short_conversation_goes_out_unchanged():
    async with adaptive() as sidecar:
        assert await calls_that_fold(sidecar, one_turn(ANTHROPIC, 0), 5) == []
    assert not sidecar.result.changed and sidecar.result.reason


async def test_folds_come_in_batches_and_less_often_where_cached_reads_are_cheaper():
    async def folds(cache_read):
        prices = {"input": 1, "cacheRead": cache_read, "cacheWrite": 1.25}
        async with adaptive(options={"ephemeral": True}) as sidecar:
            return await calls_that_fold(sidecar, one_turn(ANTHROPIC, 0), 65, prices=prices)

    usual, cheap = await folds(0.1), await folds(0.01)
    assert 20 > len(usual) > len(cheap) and usual[0] <= min(cheap, default=65)


@pytest.mark.parametrize("lines", [60, 300])
async def test_wherever_a_conversation_ends_it_has_lost_little_and_in_the_end_it_gains(
    provider, lines
):
    """By the provider's own count of what it read from its cache and wrote to it."""
    agent, shares = one_turn(ANTHROPIC, 0, system=source("system", 400)), []
    paid = unfolded = last_size = 0
    async with adaptive() as sidecar:
        for n in range(45):
            call = Reply("", calls=[ToolCall("bash", {"command": f"make {n}"})])
            size = size_of(agent)
            usage = (await exchange(sidecar, agent, provider, call)).usage
            agent.result(source(f"case{n}", lines))
            paid += 0.1 * usage.cache_read + 1.25 * (usage.input - usage.cache_read)
            unfolded += 0.1 * last_size + 1.25 * (size - last_size)
            last_size = size
            shares.append(paid / unfolded)
    assert max(shares[:30]) < 1.08 and max(shares) < 1.18 and shares[-1] < 1


def size_of(agent):
    return prompt.tokens(prompt.read(agent.api, agent.body(), Rules()))


@pytest.mark.parametrize("session_id", ["s", "resumed under another id"])
@pytest.mark.parametrize(
    ("lifetime", "pause", "folds"),
    [("5m", 200, False), ("5m", 400, True), ("1h", 400, False), ("1h", 4000, True)],
)
async def test_a_session_that_is_resumed_is_folded_at_once_if_its_cache_has_expired(
    project, session_id, lifetime, pause, folds
):
    def marked(body):
        text = json.dumps(body).replace('"ephemeral"', f'"ephemeral", "ttl": "{lifetime}"')
        return json.loads(text)

    async with adaptive(project) as earlier:
        agent = prompted_again(await worth_folding_only_if_cold(earlier, edit=marked))
    async with adaptive(project) as sidecar:
        sidecar.clock = earlier.clock
        await sidecar.send(agent, pause, marked(agent.body()), session_id=session_id)
    assert sidecar.result.changed == folds


@pytest.mark.parametrize(
    ("api", "first", "second"),
    [(ANTHROPIC, BOUND, "claude-sonnet-5-6"), (RESPONSES, "gpt-5.5", "gpt-5.6")],
)
@pytest.mark.parametrize("is_changed", [False, True])
async def test_a_change_of_model_is_folded_at_once(api, first, second, is_changed):
    async with adaptive() as sidecar:
        agent = prompted_again(await worth_folding_only_if_cold(sidecar, api, first))
        agent.model = second if is_changed else first
        await sidecar.send(agent)
    assert sidecar.result.changed == is_changed


@pytest.mark.parametrize("is_kept_warm", [False, True])
async def test_a_cache_that_pi_keeps_warm_is_not_taken_to_have_expired(is_kept_warm):
    async with adaptive() as sidecar:
        agent = await worth_folding_only_if_cold(sidecar, model=BOUND)
        resent = agent.body() | {"max_tokens": 1}
        for _ in range(4):
            if is_kept_warm:
                assert await sidecar.send(agent, 270, resent) == resent
            else:
                sidecar.clock += 270
        await sidecar.send(prompted_again(agent), after=100)
    assert sidecar.result.changed != is_kept_warm


@pytest.mark.parametrize(
    ("api", "model", "minutes", "folds"),
    [
        (RESPONSES, "gpt-5.5", 11, False),
        (RESPONSES, "gpt-5.5", 40, True),
        (CHAT, "mock", 120, True),
        (CHAT, "deepseek-chat", 120, False),
        (ANTHROPIC, "deepseek-chat", 120, False),
        (CHAT, "deepseek-chat", 3 * 24 * 60, True),
    ],
)
async def test_each_cache_is_believed_to_last_as_long_as_it_does(api, model, minutes, folds):
    async with adaptive() as sidecar:
        agent = prompted_again(await worth_folding_only_if_cold(sidecar, api, model))
        await sidecar.send(agent, after=60 * minutes)
    assert sidecar.result.changed == folds


@pytest.mark.parametrize(("cached", "folds"), [(0, True), (11_000, False)])
async def test_a_cache_that_outlived_its_assumed_lifetime_is_believed_to_again(
    provider, cached, folds
):
    async with adaptive(options={"ephemeral": True}) as sidecar:
        agent = one_turn(CHAT, 5, 200)
        agent.step("read", {"path": "design.md"}, prose("design", 500))
        agent.step("read", {"path": "plan.md"}, prose("plan", 500))
        await sidecar.send(agent)
        reply = Reply(usage=Usage(34_000, cache_read=cached))
        await exchange(sidecar, agent, provider, reply, after=1000)
        agent.prompt("More.")
        await sidecar.send(agent, after=1000)
    assert sidecar.result.changed == folds


async def test_a_claude_subscriber_gets_fewer_folds_than_one_who_pays_by_the_token():
    async def folds(headers):
        async with adaptive(options={"ephemeral": True}) as sidecar:
            return await calls_that_fold(sidecar, one_turn(ANTHROPIC, 0), 40, 200, headers=headers)

    assert len(await folds(SUBSCRIPTION)) < len(await folds({"x-api-key": "key"}))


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
    assert "breakpoint" not in str(retry.body.value())


async def test_a_request_that_is_not_cached_at_all_is_folded_early():
    agent = one_turn(ANTHROPIC, 0)
    agent.cache_markers = False
    async with adaptive() as sidecar:
        assert (await calls_that_fold(sidecar, agent, 12))[0] < 9


async def test_two_thousand_calls_fit_in_32k_with_every_prompt(project):
    agent, prompts = Agent(CHAT), []
    async with adaptive(project) as sidecar:
        for n in range(2000):
            if n % 5 == 0:
                prompts.append(f"Do task {n}.")
                agent.prompt(prompts[-1])
            if n % 5 == 4:
                agent.answer(f"Task {n} is done; see check_case_{n}.")
            else:
                agent.step("read", {"path": f"src/mod_{n}.py"}, source(n, 6))
            if n % 500 == 498:
                sent = await sidecar.send(agent, context_window=32_000)
                assert sidecar.result.tokens.after < 32_000 * 0.8
    assert [m["content"] for m in sent["messages"] if m["role"] == "user"] == prompts


@pytest.mark.parametrize("window", [None, 6000], ids="window {}".format)
async def test_under_a_thinking_budget_what_is_left_of_the_turn_opens_with_thinking(window):
    """Claude serves a turn that does not with thinking off."""
    agent = one_turn(ANTHROPIC, 0)
    for n in range(40):
        write = {"path": f"{n}.py", "content": source(n, 60)}
        agent.step("write", write, "Successfully wrote it", reasoning="Hm." * (n == 0))
    for n in range(5):
        build(agent, n, 2)
    body = agent.body() | {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    sent = await folded(agent, "adaptive", body=body, context_window=window)
    first = next(message for message in sent["messages"] if message["role"] == "assistant")
    assert first["content"][0]["type"] == "thinking"


async def test_a_model_writes_finished_turns_only_and_once(provider):
    agent = Agent(CHAT)
    agent.prompt(PROMPT)
    async with adaptive(**with_notes(provider)) as sidecar:
        for n in range(3):
            make(agent, n, 200)
            await sidecar.send(agent)
        assert provider.model_requests == []
        await exchange(sidecar, agent, provider, Reply("The model's note."))
        for _ in range(2):
            await sidecar.engine.on_turn_end(OnTurnEndParams(session_id="s", wait=True))
        agent.prompt("Next.")
        sent = await sidecar.send(agent, after=EXPIRY)
        spans = (await sidecar.engine.list_spans(ExplainParams(session_id="s"))).spans
    assert "<folded " in said(sent) and [span.model for span in spans] == ["mock/mock"]
    assert len(provider.model_requests) == 2


async def test_a_change_of_strategy_keeps_the_forms_and_explain_says_why(project):
    agent = Agent(CHAT)
    for n in range(3):
        work(agent, f"part{n}")
    agent.prompt(PROMPT)
    async with running(project) as sidecar:
        form = results(await sidecar.send(agent))[0]
        await sidecar.engine.set_strategy(SetStrategyParams(strategy="adaptive"))
        for n in range(60):
            make(agent, n)
        assert LEFT_OUT in form == results(await sidecar.send(agent, after=EXPIRY))[0]
        explained = await sidecar.engine.explain(ExplainParams(session_id="s"))
    assert [stretch.why for stretch in explained.stretches[:3]] == ["1 result shortened"] * 3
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
