"""Making room inside a turn, on models that bind their reasoning to all that came before."""

from itertools import pairwise

import pytest

from tests.providers import Reply, ToolCall
from tests.unit.folding.roles import (
    LEFT_OUT,
    by_role,
    history,
    ids_in,
    is_subsequence,
    results,
    said,
    unmarked,
)
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    BOUND_GPT,
    CODEX,
    RESPONSES,
    adaptive,
    exchange,
    one_turn,
    prose,
    reads,
    source,
)
from turnfold_core.protocol import StatusParams

CLEAR_THINKING = {"type": "clear_thinking_20251015", "keep": "all"}
BETA = "context-management-2025-06-27"
WINDOW = {"context_window": 60_000}


def cleared(request):
    return sum(edit.get("cleared_tool_uses", 0) for edit in request.applied_edits)


def asks(request):
    return "clear_tool_uses" in said(request.body.get("context_management"))


def complaints(sidecar):
    return [warning for warning in sidecar.host.warnings if "not asked again" in warning]


async def call(sidecar, agent, provider, name, arguments, result, text="", **target):
    reply = Reply(text, f"Thought {len(agent.history)}.", [ToolCall(name, arguments)])
    served = await exchange(sidecar, agent, provider, reply, **target)
    agent.result(result)
    return served


async def test_clearing_waits_until_a_turns_own_results_pass_about_150k_tokens(provider):
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    async with adaptive() as sidecar:
        served = await reads(sidecar, agent, provider, 20, 440, context_window=1_000_000)
        assert sidecar.result.tokens.before > 110_000 and not any(map(asks, served))
        served = await reads(sidecar, agent, provider, 12, 440, context_window=1_000_000)
    assert cleared(served[-1]) > 10 and provider.refusals == []


async def test_the_cut_never_moves_back_and_the_cache_holds_while_it_stands(provider, project):
    """Tiny, empty and excluded results come in between, and the API counts only the empty ones."""
    agent, served = one_turn(ANTHROPIC, 0, model=BOUND), []
    asides = [
        ("AskUserQuestion", {"questions": []}, prose("the answer", 2)),
        ("bash", {"command": "true"}, "x" * 46),
        ("bash", {"command": "true"}, "é" * 24),
        ("bash", {"command": "true"}, ""),
    ]
    for _ in range(2):  # with a restart
        async with adaptive(project) as sidecar:
            sidecar.clock += 10 * len(served)
            for aside in asides * 5:
                served.append(await call(sidecar, agent, provider, *aside, **WINDOW))
                served += await reads(sidecar, agent, provider, 1, 300, **WINDOW)
            status = await sidecar.engine.status(StatusParams(session_id="s"))
    cuts = [cleared(request) for request in served]
    assert provider.refusals == [] and not complaints(sidecar)
    assert cuts == sorted(cuts) and 2 <= len(set(cuts) - {0}) <= 8
    for earlier, later in pairwise(served):
        if cleared(earlier) == cleared(later) > 0:
            assert later.usage.cache_read == earlier.tokens
    assert len(by_role(served[-1].body)["thought"]) == len(served) - 1
    assert by_role(served[-1].body)["user"] == by_role(agent.body())["user"]
    assert status.compress.tokens_saved > sidecar.result.tokens.before / 3


async def test_what_cannot_be_fetched_again_outlasts_clearing_and_the_rest_is_recalled(
    provider, project
):
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    rules = f"{source('file')}\n<system-reminder>\nNever force-push.\n</system-reminder>"
    steps = [
        ("Skill", {"skill": "house"}, source("skill", 30)),
        ("Agent", {"prompt": "Find out why it fails, and report."}, prose("the report")),
        ("AskUserQuestion", {"questions": []}, source("answer", 30)),
        ("Read", {"file_path": "a.py"}, rules),
        ("Read", {"file_path": "guide.md"}, prose("the guide")),
        ("Bash", {"command": "make"}, "Command running in background with ID: b1en6q. See a.out"),
        ("Bash", {"command": "check"}, f"Exit code 1\n{source('log')}\nFAILED test_sign"),
    ]
    async with adaptive(project) as sidecar:
        for step in steps:
            await call(sidecar, agent, provider, *step, **WINDOW)
        last = (await reads(sidecar, agent, provider, 30, **WINDOW))[-1]
        recalled = [await sidecar.recall(span_id) for span_id in ids_in(last.seen)]
    seen = said(results(last.seen))
    whole = [steps[n][2] for n in (0, 1, 2, 4, 5)]
    assert cleared(last) > 10 and source("file") not in seen
    assert [t for t in [*whole, "Never force-push.", "FAILED test_sign"] if t not in seen] == []
    assert rules in recalled and set(recalled) <= set(results(agent.body()))


async def test_it_merges_with_the_hosts_own_edits_and_betas():
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    for n in range(20):
        agent.step("read", {"path": f"{n}.py"}, source(n, 200), reasoning="Hm." * (n == 0))
    body = agent.body() | {"context_management": {"edits": [CLEAR_THINKING]}}
    async with adaptive() as sidecar:
        headers = {"anthropic-beta": f"other,{BETA}"}
        sent = await sidecar.send(agent, body=body, headers=headers, **WINDOW)
    first, second = sent["context_management"]["edits"]
    assert first == CLEAR_THINKING and second["type"] == "clear_tool_uses_20250919"
    assert sidecar.result.headers == headers


async def test_a_host_that_clears_results_itself_is_left_to_it():
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    for n in range(30):
        agent.step("read", {"path": f"{n}.py"}, source(n, 500), reasoning="Hm." * (n == 0))
    body = agent.body() | {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
    async with adaptive() as sidecar:
        assert await sidecar.send(agent, body=body, check=False, context_window=1_000_000) == body
    assert "between turns" in sidecar.result.reason


@pytest.mark.parametrize(("fault", "tries"), [("refuse", 1), ("ignore", 1), ("miss-cache", 4)])
async def test_where_clearing_does_not_work_it_stops_and_stays_stopped(
    provider, project, fault, tries
):
    provider.clearing, agent = fault, one_turn(ANTHROPIC, 0, model=BOUND)
    async with adaptive(project) as sidecar:
        await reads(sidecar, agent, provider, 30, **WINDOW)
    assert len(complaints(sidecar)) == 1
    async with adaptive(project) as sidecar:
        await reads(sidecar, agent, provider, 2, **WINDOW)
    assert sum(map(asks, provider.model_requests)) == tries
    assert len(provider.refusals) == (fault == "refuse")
    assert provider.model_requests[-1].tokens < WINDOW["context_window"]


async def test_after_the_turn_the_cleared_results_are_shortened_where_they_stand(provider):
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    async with adaptive() as sidecar:
        assert asks((await reads(sidecar, agent, provider, 25, **WINDOW))[-1])
        await exchange(sidecar, agent, provider, Reply("Done.", "That is all."), **WINDOW)
        agent.prompt("Next.")
        last = await exchange(sidecar, agent, provider, Reply(), **WINDOW)
    assert provider.refusals == [] and not asks(last)
    assert LEFT_OUT in results(last.body)[0] and "cleared" not in said(last.body)


async def test_the_window_forces_a_fold_where_clearing_is_not_enough(provider):
    provider.context_window = 40_000
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    async with adaptive() as sidecar:
        for n in range(30):
            write = "write", {"path": f"{n}.py", "content": source(n, 200)}, "Successfully wrote it"
            await call(sidecar, agent, provider, *write, context_window=40_000)
    assert provider.refusals == []


@pytest.mark.parametrize(("api", "window"), [(CODEX, None), (RESPONSES, 40_000)])
async def test_on_gpt_whole_items_are_deleted_and_nothing_before_any_reasoning_is_edited(
    provider, api, window
):
    """Changed or added text in front of a reasoning item makes OpenAI drop it without a word."""
    agent, served = one_turn(api, 0, model=BOUND_GPT), []
    async with adaptive() as sidecar:
        for n in range(45):
            step = [
                ("read", {"path": f"{n}.py"}, source(n, 200)),
                (
                    "write",
                    {"path": f"new{n}.py", "content": source(n, 60)},
                    "Successfully wrote it",
                ),
                ("bash", {"command": f"make {n}"}, f"{source(n, 100)}\nFAILED case{n}."),
            ][n % 3]
            remark = f"Remark {n}." * (n % 4 == 0)
            served.append(
                await call(sidecar, agent, provider, *step, remark, context_window=window)
            )
    written_after = {}  # by reasoning item
    for request, later in pairwise(served):
        items = history(unmarked(later.body))
        thoughts = [at for at, item in enumerate(items) if item.get("type") == "reasoning"]
        written_after[items[thoughts[-1]]["id"]] = history(unmarked(request.body))
        for at in thoughts:
            assert is_subsequence(items[:at], written_after[items[at]["id"]])
    last = served[-1].body
    assert provider.refusals == [] and by_role(last)["user"] == by_role(agent.body())["user"]
    assert all(f"FAILED case{n}." in said(results(last)) for n in range(2, 44, 3))
    assert all(f"Remark {n}." in said(by_role(last)["assistant"]) for n in range(0, 44, 4))
    assert sidecar.result.tokens.after < sidecar.result.tokens.before * 0.7
