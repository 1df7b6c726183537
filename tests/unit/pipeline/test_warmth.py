"""Whether a request finds its cache."""

import pytest

from tests.unit.folding.running import ANTHROPIC, BOUND, running, work, worked
from turnfold_core.folding.compression import Compression
from turnfold_core.protocol import OnResponseParams


@pytest.fixture
def received(monkeypatch):
    """What the folding stage was given for each request."""
    seen, fold = [], Compression.fold

    def spy(self, received, *arguments, **named):
        seen.append(received)
        return fold(self, received, *arguments, **named)

    monkeypatch.setattr(Compression, "fold", spy)
    return seen


@pytest.fixture
def agent():
    return worked(ANTHROPIC, model=BOUND, cache_markers=True)


def go_on(agent):
    agent.answer("This.")
    work(agent, f"more{len(agent.history)}")
    agent.prompt("And then?")
    return agent


async def test_it_is_cold_at_first_sight_and_after_its_lifetime(agent, received):
    async with running() as sidecar:
        for seconds in (0, 290, 310):
            await sidecar.send(go_on(agent), after=seconds)
    assert [one.is_warm for one in received] == [False, True, False]


async def test_it_is_cold_after_a_change_of_model(agent, received):
    async with running() as sidecar:
        for model in (BOUND, "claude-sonnet-5-6", "claude-sonnet-5-6"):
            await sidecar.send(go_on(agent), model=model)
    assert [one.is_warm for one in received] == [False, False, True]


@pytest.mark.parametrize("session_id", ["s", "resumed under another id"])
@pytest.mark.parametrize(("seconds", "is_warm"), [(60, True), (900, False)])
async def test_a_new_process_knows(project, agent, received, session_id, seconds, is_warm):
    async with running(project) as sidecar:
        await sidecar.send(agent, after=0)
    async with running(project) as sidecar:
        await sidecar.send(go_on(agent), after=seconds, session_id=session_id)
    assert received[-1].is_warm == is_warm


async def test_a_hosts_resend_keeps_it_warm_and_changes_nothing(agent, received):
    async with running(strategy="adaptive") as sidecar:
        sent = await sidecar.send(agent)
        for seconds in (270, 900, 270):
            resent = await sidecar.send(
                agent, seconds, agent.body() | {"max_tokens": 1}, check=False
            )
            assert resent == sent | {"max_tokens": 1}
        await sidecar.send(go_on(agent), after=200)
    assert [one.is_side for one in received] == [False, True, True, True, False]
    assert received[-1].is_warm


async def test_a_claude_subscription_has_a_meter_beside_the_prices(agent, received):
    async with running() as sidecar:
        await sidecar.send(agent, headers={"x-api-key": "k"})
        await sidecar.send(agent, headers={"anthropic-beta": "a,oauth-2025-04-20"})
    with_key, signed_in = ([meter[:2] for meter in one.meters] for one in received)
    assert (with_key, signed_in) == ([(0.05, 1.25)], [(0.05, 1.25), (0.01, 1)])


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_request_that_failed_leaves_it_cold(project, agent, received, restarts):
    async with running(project) as sidecar:
        await sidecar.send(agent, after=0)
        await sidecar.send(go_on(agent), after=900)
        failure = OnResponseParams(request_id=sidecar.result.request_id, status=529)
        await sidecar.engine.on_response(failure)
        if not restarts:
            await sidecar.send(agent)
    if restarts:
        async with running(project) as sidecar:
            await sidecar.send(agent, after=910)
    assert not received[-1].is_warm
