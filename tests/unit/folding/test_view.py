"""Cache markers, bound thinking, and a view's stability."""

import pytest

from tests.providers import Agent, Reply, ToolCall
from tests.unit.folding.roles import results
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    CHAT,
    RESPONSES,
    history,
    read,
    running,
    said,
    signed_for,
    source,
    work,
    worked,
)

HOUR = {"type": "ephemeral", "ttl": "1h"}


def marked(sent):
    return [message for message in read(ANTHROPIC, sent).messages if message.markers]


async def test_where_the_next_fold_will_begin_gets_a_marker_of_the_requests_own_lifetime():
    agent = worked(ANTHROPIC, cache_markers=True)
    body = agent.body()
    body["system"][0]["cache_control"] = body["messages"][-1]["content"][0]["cache_control"] = HOUR
    async with running() as sidecar:
        form, prompt = marked(await sidecar.send(agent, body=body))
    assert (form.text, prompt.text) == ("Please look at part2.", "What next?")
    assert form.markers[0].value == HOUR


async def test_no_marker_is_added_past_the_limit_or_where_none_is_used():
    agent = worked(ANTHROPIC, cache_markers=True)
    body = agent.body() | {"cache_control": {"type": "ephemeral"}}
    body["tools"][-1]["cache_control"] = {"type": "ephemeral"}
    async with running() as sidecar:
        assert len(marked(await sidecar.send(agent, body=body))) == 1
        assert not marked(await sidecar.send(worked(ANTHROPIC)))


async def test_at_the_limit_the_forms_take_the_older_of_two_markers_on_messages():
    agent = worked(ANTHROPIC, cache_markers=True)
    body = agent.body()
    for block in (body["tools"][-1], body["messages"][-2]["content"][-1]):
        block["cache_control"] = {"type": "ephemeral"}
    async with running() as sidecar:
        form, prompt = marked(await sidecar.send(agent, body=body))
    assert (form.text, prompt.text) == ("Please look at part2.", "What next?")


async def test_openais_explicit_breakpoints_count_as_markers():
    agent = worked(RESPONSES, model="gpt-5.6")
    agent.history[-1]["content"][0]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    async with running() as sidecar:
        sent = await sidecar.send(agent)
    own, _ = (item for item in sent["input"] if "prompt_cache_breakpoint" in str(item))
    assert own["content"][-1]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert "part2" in said(own)


async def live_turn(sidecar, agent, topic):
    """Each reply is signed over what was really sent, and each request is checked."""
    agent.prompt(f"Look at {topic}.")
    first = await sidecar.send(agent)
    signed_for(agent, first, Reply("", f"Read {topic}.", [ToolCall("read", {"path": topic})]))
    agent.result(source(topic))
    signed_for(agent, second := await sidecar.send(agent), Reply("Done.", f"Answer {topic}."))
    return first, second


async def test_stale_thinking_stays_out_after_a_restart_and_after_switching_off(project):
    agent = Agent(ANTHROPIC, BOUND)
    async with running(project) as sidecar:
        for n in range(4):
            first, second = await live_turn(sidecar, agent, f"part{n}")
    assert source("part0") not in said(first) and "Answer part2." not in said(first)
    assert "Read part3." in said(second)
    async with running(project) as sidecar:
        await live_turn(sidecar, agent, "part4")
    async with running(project, model=None) as sidecar:
        first, _ = await live_turn(sidecar, agent, "part5")
        later, _ = await live_turn(sidecar, agent, "part6")
    assert source("part0") in said(first) and "Answer part4." not in said(later)
    assert "Answer part5." in said(later)


@pytest.mark.parametrize(("api", "model"), [(ANTHROPIC, BOUND), (RESPONSES, "gpt-6.2-sol")])
async def test_a_bound_view_changes_only_at_a_prompt_after_an_answer(project, api, model):
    agent = worked(api, model=model)
    agent.step("read", {"path": "x"}, "text", reasoning="Hm.")
    async with running(project) as sidecar:
        assert await sidecar.send(agent) == agent.body()
        agent.prompt("Actually, stop.")
        assert await sidecar.send(agent) == agent.body()
        assert "between turns" in sidecar.result.reason
        agent.answer("Stopped.")
        agent.prompt("Go on.")
        folded = await sidecar.send(agent)
    assert source("part0") not in said(folded)
    agent.step("read", {"path": "y"}, "text")
    async with running(project, model=None) as sidecar:
        assert history(await sidecar.send(agent))[: len(history(folded))] == history(folded)


async def test_switching_to_a_bound_model_drops_what_earlier_folds_made_stale():
    agent = Agent(ANTHROPIC)
    async with running() as sidecar:
        for n in range(5):
            _, sent = await live_turn(sidecar, agent, f"part{n}")
        assert "Answer part3." in said(sent)
        agent.model = BOUND
        agent.history.pop()
        assert "Answer part3." not in said(await sidecar.send(agent))


async def test_a_side_request_gets_the_view_and_changes_nothing():
    agent = Agent(ANTHROPIC)
    async with running() as sidecar:
        for n in range(5):
            _, sent = await live_turn(sidecar, agent, f"part{n}")
        agent.history.pop()
        title = await sidecar.send(
            agent, body=agent.body() | {"model": BOUND}, model=BOUND, kind="side"
        )
        assert source("part0") not in said(title) and "Answer part3." not in said(title)
        assert await sidecar.send(agent) == sent


async def test_a_view_survives_a_reminder_that_only_the_newest_message_carries(project):
    agent = worked(CHAT)
    body = agent.body()
    body["messages"][-1]["content"] += " <system-reminder>Plan mode.</system-reminder>"
    async with running(project) as sidecar:
        first = await sidecar.send(agent, body=body)
    agent.step("read", {"path": "x"}, "text")
    async with running(project, keepTurns=9) as sidecar:
        assert results(await sidecar.send(agent))[:4] == results(first) != results(body)


async def test_a_message_that_cannot_be_read_stops_new_folds_but_undoes_none():
    agent = worked(CHAT)
    async with running() as sidecar:
        first = await sidecar.send(agent)
        agent.history.append(broken := {"role": "assistant", "content": 7})
        assert (await sidecar.send(agent, check=False))["messages"] == [*first["messages"], broken]
        agent.history[0]["content"] = "Another conversation."
        assert await sidecar.send(agent, check=False) == agent.body()
    assert sidecar.result.reason.startswith("messages[18] is not valid openai-completions")


async def test_a_turn_that_is_mostly_the_users_own_words_is_not_folded():
    agent = Agent(CHAT)
    agent.prompt(source("pasted"))
    agent.answer("Noted.")
    work(agent, "next")
    async with running(keepTurns=0) as sidecar:
        assert await sidecar.send(agent, check=False) == agent.body()
