"""The one retry that `onResponse` offers after a 400."""

import pytest

from tests.conformance.compaction.host import CLAUDE, RESPONSES, checkpoints, count, items
from tests.providers import Failure

pytestmark = pytest.mark.asyncio(loop_scope="session")

BULK = " ".join(f"word{n}" for n in range(900))
FOLDING = {"model": "builtin", "strategy": "turns", "keepTurns": 1}
STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


async def refused(agent, *failures):
    """Sends the next request, which must get a 400. Gives it, and the retry."""
    agent.provider.script(*failures)
    result = await agent.transform()
    response = agent.post(result)
    assert response.status_code == 400
    return result, await agent.report(result, response)


async def failed_open(agent, body=None):
    """The client sent a body by itself, and it was refused."""
    body = body or agent.body()
    response = agent.agent.post(agent.provider, body)
    assert "bound to a different conversation" in response.text
    return (await agent.call("onResponse", body=body, status=400, error=response.json())).get(
        "retry"
    )


async def compacted(agent, replaces=True):
    await agent.work(1, 2)
    await agent.shorten(keep=agent.since(2), replaces=replaces)
    await agent.work(3)
    agent.agent.prompt("next")
    return agent


@pytest.mark.parametrize("api", [RESPONSES, CLAUDE])
@pytest.mark.parametrize("replaces", [True, False])
async def test_a_refused_checkpoint_is_retired_for_the_summary(host, provider, api, replaces):
    agent = await compacted(host(api), replaces)
    provider.invalidate_compactions()
    first, retry = await refused(agent)
    sent = items(retry["body"])
    assert (checkpoints(sent), retry["headers"]) == ([], {})
    assert count(sent, "rule-2", "output-3", "next", "plan 1") == (1, 1, 1, 0)
    agent.agent.accept(agent.post(retry))
    assert checkpoints(await agent.ask("more")) == []
    assert len(agent.warnings) == len(provider.refusals) == 1
    again = await agent.call("onResponse", requestId=first["requestId"], status=400, error="x")
    assert again == {}


@pytest.mark.parametrize("api", [RESPONSES, CLAUDE])
async def test_a_retry_that_fails_the_same_way_restores_the_checkpoint(host, provider, api):
    agent = await compacted(host(api))
    first, retry = await refused(agent, Failure(400, "Bad request (id req_a1b2)"))
    assert checkpoints(items(retry["body"])) == []
    provider.script(Failure(400, "Bad request (id req_9zz8)"))
    assert await agent.report(retry, agent.post(retry)) is None
    assert await agent.send() == items(first["body"])


async def test_a_retry_that_fails_in_another_way_leaves_it_retired(host, provider):
    gpt = await compacted(host(RESPONSES))
    _, retry = await refused(gpt, Failure(400, "Bad request"))
    provider.script(Failure(400, "Something else"))
    assert await gpt.report(retry, gpt.post(retry)) is None
    assert checkpoints(await gpt.send()) == []


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, "prompt is too long: 9 tokens > 8 maximum"),
        Failure(400, "Your credit balance is too low"),
        Failure(429),
        Failure(529),
    ],
)
async def test_other_failures_leave_the_checkpoint_alone(host, provider, failure):
    claude = await compacted(host(CLAUDE))
    provider.script(failure)
    result = await claude.transform()
    assert await claude.report(result, claude.post(result)) is None
    assert await claude.send() == items(result["body"])


async def test_a_400_without_a_checkpoint_earns_no_retry(host):
    gpt = await host(RESPONSES).work(1)
    gpt.agent.prompt("next")
    assert (await refused(gpt, Failure(400, "Bad request")))[1] is None


async def test_stale_thinking_is_removed_once(host, provider):
    claude = await host(CLAUDE).work(1)
    claude.agent.prompt("next")
    _, retry = await refused(claude, Failure(400, STALE))
    assert count(retry["body"], "plan 1", "output-1") == (0, 1)
    provider.script(Failure(400, STALE))
    assert await claude.report(retry, claude.post(retry)) is None
    assert (await refused(claude, Failure(400, STALE)))[1] is None


async def test_stale_thinking_behind_a_checkpoint_does_not_retire_it(host):
    claude = await compacted(host(CLAUDE))
    claude.agent.system = "The host changed its mind."
    _, retry = await refused(claude)
    assert len(checkpoints(items(retry["body"]))) == 1
    claude.agent.accept(claude.post(retry))
    assert count(await claude.ask("more"), "plan 3") == 0


@pytest.mark.parametrize("edit", ["folds", "checkpoint"])
async def test_after_failing_open_the_earlier_view_saves_the_thinking(host, process, edit):
    process.configure(compress=FOLDING if edit == "folds" else {})
    claude = await host(CLAUDE).work(1, 2, output=BULK)
    if edit == "checkpoint":
        await claude.shorten(replaces=False)
    await claude.work(3)
    claude.agent.step("read", {}, "one more")
    retry = await failed_open(claude)
    assert count(retry["body"], f"{BULK}-1", "check 3") == (0, 1)
    assert claude.post(retry).status_code == 200

    by_body = {"body": retry["body"], "status": 400, "error": STALE}
    assert await claude.call("onResponse", **by_body) == {}


async def test_after_failing_open_for_a_cause_that_no_view_explains(host):
    claude = await compacted(host(CLAUDE))
    claude.agent.model = "claude-sonnet-5-6"
    await claude.send()
    claude.agent.prompt("more")
    claude.agent.system = "The host changed its mind."
    body = (await claude.transform())["body"]
    claude.history[:] = body["messages"]
    claude.agent.accept(claude.post(await failed_open(claude, body)))
    await claude.ask("last")


async def test_what_was_mended_stays_so_after_a_restart(host, process, provider):
    process.configure(compress=FOLDING)
    lost = await host(CLAUDE).work(1, 2, 3, output=BULK)
    unseen = await host(CLAUDE).work(1, 2, 3, output=BULK)
    process.configure()
    await process.restart(forgetting=True)
    for claude in (lost, unseen):
        claude.agent.prompt("next")
        retry = (await refused(claude))[1] if claude is lost else await failed_open(claude)
        assert count(retry["body"], "check 3", f"{BULK}-1") == (0, 1)
        claude.agent.accept(claude.post(retry))
        await claude.work(4)

    retired = await compacted(host(RESPONSES))
    provider.invalidate_compactions()
    await refused(retired)
    await process.restart()
    for claude in (lost, unseen):
        assert count(await claude.ask("more"), "check 3", "check 4") == (0, 1)
    assert checkpoints(await retired.send()) == []
    assert len(checkpoints(items((await retired.fork().transform())["body"]))) == 1
