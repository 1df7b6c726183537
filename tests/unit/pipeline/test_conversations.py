"""Several conversations under one session id."""

import copy

import pytest

from tests.providers import Agent
from tests.unit.folding.running import running
from turnfold_core import protocol as c
from turnfold_core.folding.compression import Compression


@pytest.fixture
def idle(monkeypatch):
    """The idle time that the folding stage was given for each request."""
    seen, fold = [], Compression.fold

    def spy(self, received, *arguments, **named):
        seen.append(received.idle_seconds)
        return fold(self, received, *arguments, **named)

    monkeypatch.setattr(Compression, "fold", spy)
    return seen


def begun(topic):
    agent = Agent("openai-completions")
    agent.prompt(f"Look at {topic}. " * 200)
    agent.answer("Which part?")
    return agent


async def step(sidecar, agent, seconds, answer="Done."):
    agent.prompt("Go on.")
    params = {"api": agent.api, "body": agent.body(), "timestamp": seconds * 1000}
    await sidecar.engine.transform_request(c.TransformRequestParams(session_id="s", **params))
    agent.answer(answer)


async def test_a_subagent_does_not_wind_the_main_clock(idle):
    main, subagent = begun("the parser"), begun("the tests")
    async with running() as sidecar:
        for agent, seconds in [(main, 100), (subagent, 110), (subagent, 990), (main, 1000)]:
            await step(sidecar, agent, seconds)
    assert idle == [0, 0, 880, 900]


async def test_forks_share_the_past_and_nothing_after_it(idle):
    main = begun("the parser")
    async with running() as sidecar:
        await step(sidecar, main, 100)
        fork = copy.deepcopy(main)
        await step(sidecar, fork, 110, "One way.")
        await step(sidecar, fork, 990)
        main.prompt("Try another way.")
        main.answer("Another way.")
        await step(sidecar, main, 1000)
        await step(sidecar, fork, 1005)
        await step(sidecar, main, 1020)
    # The fork's first request still had only what both hold.
    assert idle == [0, 10, 880, 890, 15, 20]


async def test_each_clock_survives_a_restart(project, idle):
    main, subagent = begun("the parser"), begun("the tests")
    for agent, seconds in [(main, 100), (subagent, 990), (main, 1000)]:
        async with running(project) as sidecar:
            await step(sidecar, agent, seconds)
    assert idle == [0, 0, 900]


async def test_a_subagent_does_not_change_the_main_bill():
    async def last_bill(*, with_subagent):
        main = begun("the parser")
        async with running(options={"ephemeral": True}) as sidecar:
            await step(sidecar, main, 100)
            if with_subagent:
                await step(sidecar, begun("the tests"), 110)
            await step(sidecar, main, 120)
            return (await sidecar.engine.explain(c.ExplainParams(session_id="s"))).calls[-1]

    alone = await last_bill(with_subagent=False)
    assert alone.bill_before < alone.before / 2
    assert await last_bill(with_subagent=True) == alone
