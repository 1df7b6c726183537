"""State that lives in a history is carried past a fold, once, and never blocks it."""

import re

import pytest

from tests.providers import APIS, Agent, Reply, ToolCall
from tests.unit.folding.roles import by_role
from tests.unit.folding.running import (
    ANTHROPIC,
    CHAT,
    EXPIRY,
    RESPONSES,
    STRATEGIES,
    folded,
    history,
    instruct,
    make,
    one_turn,
    running,
    said,
    source,
)

CLAUDE, GPT = (ANTHROPIC, "claude-opus-5-5"), (RESPONSES, "gpt-6.2-sol")


async def with_steps_left_out(agent, strategy, window=150, **options):
    """What is sent when the window leaves room for little but the user's words."""
    sent = await folded(agent, strategy, context_window=window, **options)
    assert len(by_role(sent)["call"]) < len(by_role(agent.body())["call"])
    return sent


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("api", "model"), [CLAUDE, GPT])
@pytest.mark.parametrize(
    "is_repeated", [True, False], ids=["before every reply", "when it changes"]
)
async def test_the_effort_in_force_survives(strategy, api, model, is_repeated):
    agent = Agent(api, model, cache_markers=True)
    for turn, level in enumerate(["low", "low", "high", "high", "high", "high", "high"]):
        agent.prompt(f"Turn {turn}")
        for n in range(4):
            if is_repeated or (n == 0 and turn in (0, 2)):
                agent.effort(level)
            make(agent, 4 * turn + n) if n < 3 else agent.answer("Done.")
    agent.prompt("Next.")
    body = agent.body()
    if is_repeated:
        agent.effort("high")
        history(body).append(agent.history[-1])
    sent = history(await with_steps_left_out(agent, strategy, body=body))
    efforts = [said(item) for item in sent if "effort" in str(item.values())]
    assert "high" in efforts[-1] and len(efforts) <= (8 if is_repeated else 2)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("api", [ANTHROPIC, CHAT, RESPONSES])
async def test_each_instruction_of_a_turn_survives_once_in_its_role_and_order(strategy, api):
    agent = Agent(api)
    agent.prompt("Go.")
    make(agent, 9)
    for n, mode in enumerate(["on", "on", "off", "off"]):
        instruct(agent, "Hurry.")
        make(agent, 2 * n)
        instruct(agent, f"Plan mode is {mode}.")
        make(agent, 2 * n + 1)
    agent.answer("Done.")
    agent.prompt("Next.")
    sent = by_role(await with_steps_left_out(agent, strategy))
    instructions = [block["text"] for block in sent["system"] if block["text"] != agent.system]
    assert instructions == ["Plan mode is on.", "Hurry.", "Plan mode is off."]


async def test_an_instruction_that_has_expired_is_not_revived():
    agent = one_turn(ANTHROPIC, 0)
    instruct(agent, "Only for this message.", clear_at="next_user_message")
    make(agent, 0, 400)
    agent.answer("Done.")
    agent.prompt("Next.")
    assert "Only for this message." not in said(await with_steps_left_out(agent, "turns"))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("window", [None, 150], ids="window {}".format)
async def test_reminders_stay_in_their_order(api, window):
    agent = Agent(api)
    for n, mode in enumerate(["on", "off", "on"]):
        agent.prompt("Go.")
        make(agent, 2 * n, 200)
        agent.prompt(f"<system-reminder>Plan mode is {mode}.</system-reminder>")
        make(agent, 2 * n + 1, 200)
        agent.answer("Done.")
    agent.prompt("Next.")
    sent = await folded(agent, check=False, context_window=window)
    assert by_role(sent)["user"] == by_role(agent.body())["user"]


@pytest.mark.parametrize("after", range(1, 7))
async def test_a_server_side_call_stays_with_a_result_that_opens_the_next_reply(provider, after):
    agent = one_turn(ANTHROPIC, 20, 200)
    searching = Reply("", search="parsers", calls=[ToolCall("read", {"path": "a"})])
    for reply in (searching, Reply("Found it.", calls=[ToolCall("read", {"path": "b"})])):
        provider.script(reply)
        agent.accept(agent.post(provider, agent.body()))
        agent.result(source("searched", 200))
    for n in range(after):
        make(agent, 20 + n, 200)
    text = said(await with_steps_left_out(agent, "adaptive", 1000))
    assert text.count("server_tool_use") == text.count("web_search_tool_result")


@pytest.mark.parametrize(("api", "model"), [CLAUDE, GPT])
async def test_what_is_carried_past_left_out_steps_still_outranks_what_came_before(api, model):
    agent = one_turn(api, 0, model=model)
    for n, (mode, level) in enumerate([("on", "high"), ("off", "low")]):
        instruct(agent, f"Plan mode is {mode}.")
        agent.effort(level)
        make(agent, 2 * n, 200)
        make(agent, 2 * n + 1, 200)
    make(agent, 4, 2)
    state = said(by_role(await with_steps_left_out(agent, "adaptive"))["system"])
    assert re.findall(r"mode is (\w+)", state)[-1] == "off"
    assert re.findall(r"high|low", state)[-1] == "low"


async def test_two_changes_of_effort_do_not_meet_when_the_step_between_them_goes():
    """OpenAI refuses two in a row."""
    agent = one_turn(RESPONSES, 0, model=GPT[1])
    async with running(strategy="adaptive") as sidecar:
        for n in range(20):
            agent.effort(["low", "high"][n % 2])
            write = {"path": f"{n}.py", "content": source(n, 200)}
            agent.step("write", write, "Successfully wrote it", reasoning="Hm.")
            sent = await sidecar.send(agent, after=EXPIRY)
    assert len(by_role(sent)["call"]) < 15
