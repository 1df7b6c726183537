"""A turn shrinks while it lasts, on models that bind their reasoning to all that came before."""

import re
from itertools import pairwise

import pytest

from tests.providers import Agent, Reply, ToolCall
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    PROMPT,
    RESPONSES,
    adaptive,
    exchange,
    one_turn,
    reads,
    said,
    source,
)
from turnfold_core.protocol import RecallParams, SessionParams, StatusParams

CLEAR_THINKING = {"type": "clear_thinking_20251015", "keep": "all"}
BETA = "context-management-2025-06-27"


def cleared(request):
    return sum(edit.get("cleared_tool_uses", 0) for edit in request.applied_edits)


def asks(request):
    return "clear_tool_uses" in said(request.body.get("context_management"))


async def test_the_cut_holds_still_between_batches_and_thinking_survives(provider, project):
    agent, served = one_turn(ANTHROPIC, 0, model=BOUND), []
    for _ in range(2):  # with a restart
        async with adaptive(project) as sidecar:
            served += await reads(sidecar, agent, provider, 32)
            status = await sidecar.engine.status(StatusParams(session_id="s"))
    cuts = [cleared(request) for request in served]
    assert provider.refusals == [] and sidecar.host.warnings == []
    assert cuts == sorted(cuts) and 2 <= len(set(cuts) - {0}) <= 4
    assert said(served[-1].body).count("Now file") == 63
    assert served[-1].tokens < len(served[-1].raw) / 4 / 2
    assert status.compress.tokens_saved > sidecar.result.tokens.before / 2
    assert status.bill.after < status.bill.before


async def test_what_cannot_be_fetched_again_is_not_cleared_and_the_rest_is_recalled(
    provider, project
):
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    rules = f"{source('file')}\n<system-reminder>\nNever force-push.\n</system-reminder>"
    calls = {
        "Skill": ({"skill": "house"}, source("skill")),
        "Agent": ({"prompt": "Why?"}, source("report")),
        "AskUserQuestion": ({"questions": []}, source("answer")),
        "ExitPlanMode": ({}, source("plan")),
        "Read": ({"file_path": "a.py"}, rules),
        "Bash": ({"command": "make"}, "Command running in background with ID: b1en6q."),
    }
    async with adaptive(project) as sidecar:
        for name, (arguments, result) in calls.items():
            await exchange(sidecar, agent, provider, Reply("", "Hm.", [ToolCall(name, arguments)]))
            agent.result(result)
        seen = said((await reads(sidecar, agent, provider, 40))[-1].seen)
        listed = (await sidecar.engine.list_spans(SessionParams(session_id="s"))).spans
        ids = re.findall(r'<folded id="(\w+)"', seen)
        found = await sidecar.engine.recall(RecallParams(query="file13.py total"))
    assert all(source(topic) in seen for topic in ("skill", "report", "answer", "plan"))
    assert source("file") not in seen and "Never force-push." in seen and "b1en6q" in seen
    assert [span.id for span in listed] == ids and "'file13.py'" not in seen
    assert found.text.startswith(f"id {ids[0]}")


async def test_it_merges_with_the_hosts_own_edits_and_betas():
    agent = one_turn(ANTHROPIC, 50, 200, model=BOUND)
    async with adaptive() as sidecar:
        body = agent.body() | {"context_management": {"edits": [CLEAR_THINKING]}}
        sent = await sidecar.send(agent, body=body, headers={"anthropic-beta": f"other,{BETA}"})
    first, second = sent["context_management"]["edits"]
    assert first == CLEAR_THINKING and second["keep"] == {"type": "tool_uses", "value": 5}
    assert sidecar.result.headers == {"anthropic-beta": f"other,{BETA}"}


async def test_a_host_that_clears_results_itself_is_left_to_it():
    agent = one_turn(ANTHROPIC, 50, 200, model=BOUND)
    body = agent.body() | {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
    async with adaptive() as sidecar:
        assert await sidecar.send(agent, body=body, check=False) == body
    assert "between turns" in sidecar.result.reason


@pytest.mark.parametrize(("fault", "tries"), [("refuse", 1), ("ignore", 1), ("miss-cache", 4)])
async def test_where_clearing_does_not_work_it_stops_and_stays_stopped(
    provider, project, fault, tries
):
    provider.clearing, agent = fault, one_turn(ANTHROPIC, 0, model=BOUND)
    async with adaptive(project) as sidecar:
        await reads(sidecar, agent, provider, 45)
    assert len(sidecar.host.warnings) == 1 and "not asked again" in sidecar.host.warnings[0]
    async with adaptive(project) as sidecar:
        await reads(sidecar, agent, provider, 2)
    assert sum(map(asks, provider.model_requests)) == tries
    assert len(provider.refusals) == (fault == "refuse")
    assert sidecar.result.tokens.after >= sidecar.result.tokens.before


async def test_after_the_turn_the_cleared_steps_get_a_form_in_their_place(provider):
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    async with adaptive() as sidecar:
        assert asks((await reads(sidecar, agent, provider, 40))[-1])
        await exchange(sidecar, agent, provider, Reply("Done.", "That is all."))
        agent.prompt("Next.")
        last = await exchange(sidecar, agent, provider, Reply(), after=400)
    assert provider.refusals == [] and not asks(last)
    assert "read file1.py, file3.py" in said(last.body) and "cleared" not in said(last.body)


async def test_the_window_forces_a_fold_where_clearing_is_not_enough(provider):
    provider.context_window = 40_000
    agent = one_turn(ANTHROPIC, 0, model=BOUND)
    async with adaptive() as sidecar:
        for n in range(30):
            write = ToolCall("write", {"path": f"{n}.py", "content": source(n, 200)})
            await exchange(
                sidecar, agent, provider, Reply("", "Hm.", [write]), context_window=40_000
            )
            agent.result("Successfully wrote it")
    assert provider.refusals == []


async def test_on_gpt_whole_items_are_deleted_and_the_form_follows_the_reasoning(provider):
    """Text in front of a reasoning item would make OpenAI drop that item without a word."""
    agent = Agent(RESPONSES, "gpt-6.2-sol")
    agent.prompt(PROMPT)
    async with adaptive() as sidecar:
        served = await reads(sidecar, agent, provider, 70)
    before_each = {}  # by reasoning item: what stood in front of it when it was written
    for request, later in pairwise(served):
        items = [said(item).removesuffix("\nexplicit") for item in later.body["input"]]
        newest = [item for item in later.body["input"] if item.get("type") == "reasoning"][-1]
        before_each[said(newest)] = {
            said(i).removesuffix("\nexplicit") for i in request.body["input"]
        }
        for at, item in enumerate(items):
            assert set(items[:at]) <= before_each.get(item, set(items))
    assert provider.refusals == [] and "came before" in said(served[-1].body)
    assert sidecar.result.tokens.after < sidecar.result.tokens.before / 2
