"""State that lives in a history is carried past a fold, once, and never blocks it."""

import pytest

from tests.providers import APIS, Agent, Reply, ToolCall
from tests.unit.folding.running import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    history,
    make,
    one_turn,
    read,
    running,
    said,
    source,
)

STRATEGIES = ["turns", "adaptive"]
CLAUDE, GPT = (ANTHROPIC, "claude-opus-5-5"), (RESPONSES, "gpt-6.2-sol")


def instruct(agent, text, **fields):
    role = "developer" if agent.api == RESPONSES else "system"
    agent.history.append({"role": role, "content": text, **fields})


async def folded(agent, strategy, **options):
    """At a prompt, after the cache has expired."""
    async with running(strategy=strategy, keepTurns=0) as sidecar:
        await sidecar.send(agent, **options)
        sent = await sidecar.send(agent, after=4000, **options)
    assert sidecar.result.tokens.after < sidecar.result.tokens.before / 2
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
    sent = history(await folded(agent, strategy, body=body))
    efforts = [at for at, item in enumerate(sent) if "effort" in str(item.values())]
    replies = len(read(api, {**body, "messages": sent, "input": sent}).replies)
    assert len(efforts) == (replies + 1 if is_repeated else 1)
    assert all("high" in said(sent[at]) for at in efforts)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("api", [ANTHROPIC, CHAT, RESPONSES])
async def test_each_distinct_instruction_survives_once_in_its_role_and_order(strategy, api):
    agent = Agent(api)
    for turn in range(6):
        agent.prompt(f"Turn {turn}")
        for n in range(5):
            if turn < 4:
                instruct(
                    agent, ["Plan mode is on.", "Plan mode is off."][turn % 2] if n else "Hurry."
                )
            make(agent, 5 * turn + n)
        agent.answer("Done.")
    agent.prompt("Next.")
    sent = history(await folded(agent, strategy, check=api != CHAT))
    instructions = [m["content"] for m in sent[1:] if m.get("role") in ("system", "developer")]
    assert instructions == ["Plan mode is on.", "Hurry.", "Plan mode is off."]


async def test_an_instruction_that_has_expired_is_not_revived():
    agent = one_turn(ANTHROPIC, 0)
    instruct(agent, "Only for this message.", clear_at="next_user_message")
    make(agent, 0, 400)
    agent.answer("Done.")
    agent.prompt("Next.")
    assert "Only for this message." not in said(await folded(agent, "turns"))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("is_apart", [True, False], ids=["in its own message", "in the prompt"])
async def test_a_repeated_reminder_stands_once_and_a_repeated_prompt_twice(api, is_apart):
    reminder = f"<system-reminder>\n{source('reminder', 80)}\n</system-reminder>"
    prompt = "Run the tests again, and tell me what fails. " * 10
    agent = Agent(api)
    for n in range(6):
        for text in [reminder, prompt] if is_apart else [f"{prompt}\n{reminder}"]:
            agent.prompt(text)
        make(agent, n, 20)
        agent.answer("Done.")
    agent.prompt("Next.")
    text = said(await folded(agent, "turns", check=False))
    assert (text.count(reminder), text.count(prompt.strip())) == (1, 6)


async def test_a_reminder_that_undoes_another_is_pointed_to_again():
    on, off = (
        f"<system-reminder>Plan mode is {s}.{' Mind it.' * 30}</system-reminder>"
        for s in ("on", "off")
    )
    agent = Agent(ANTHROPIC)
    for n, reminder in enumerate([on, off, on]):
        agent.prompt(reminder)
        agent.prompt("Go.")
        make(agent, n, 200)
        agent.answer("Done.")
    agent.prompt("Next.")
    text = said(await folded(agent, "turns"))
    assert text.count(on) == 1 and text.rindex("Plan mode is on") > text.index(off)


@pytest.mark.parametrize("after", range(3, 9))
async def test_a_server_side_call_stays_with_a_result_that_opens_the_next_reply(provider, after):
    agent = one_turn(ANTHROPIC, 20, 200)
    searching = Reply("", search="parsers", calls=[ToolCall("read", {"path": "a"})])
    for reply in (searching, Reply("Found it.", calls=[ToolCall("read", {"path": "b"})])):
        provider.script(reply)
        agent.accept(agent.post(provider, agent.body()))
        agent.result(source("searched", 200))
    for n in range(after):
        make(agent, 20 + n, 200)
    text = said(await folded(agent, "adaptive"))
    assert text.count("server_tool_use") == text.count("web_search_tool_result") * (
        "server_tool_use" in text
    )
    assert "parsers" in text
