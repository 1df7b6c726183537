"""An agent reacts to a fold by fetching what it misses. It must then be left to get on."""

import pytest

from tests.providers import APIS, Agent, Reply, ToolCall
from tests.unit.folding.roles import by_role, ids_in, results, said
from tests.unit.folding.running import (
    ANTHROPIC,
    BOUND,
    CHAT,
    EXPIRY,
    MODELS,
    STRATEGIES,
    adaptive,
    change,
    exchange,
    finished_turn,
    make,
    one_turn,
    running,
    source,
)

UNCHANGED = "File unchanged since last read. The content from the earlier Read is still current."
FILES = {f"src/part{n}.py": source(f"part{n}", 270) for n in range(16)}  # 3,500 tokens each
NO_CACHE = {"input": 1, "cacheRead": 1, "cacheWrite": 1}


async def reads_until_all_are_in_view(sidecar, agent, provider, **target):
    """Plays an agent that reads the first file which it cannot see, and counts its calls."""

    def reply(request):
        in_view = said(request.seen)
        missing = [path for path, text in FILES.items() if text not in in_view]
        calls = [ToolCall("read", {"path": path}) for path in missing[:1]]
        wanted[:] = missing[:1]
        return Reply("" if calls else "Now I can edit.", "Hm.", calls)

    wanted = []
    for calls in range(3 * len(FILES)):
        await exchange(sidecar, agent, provider, reply, **target)
        if not wanted:
            return calls
        agent.result(FILES[wanted[0]])
    pytest.fail("the agent is still reading")


@pytest.mark.parametrize(("api", "model"), MODELS)
async def test_an_agent_that_needs_sixteen_files_together_reads_few_of_them_twice(
    provider, api, model
):
    async with adaptive() as sidecar:
        agent = one_turn(api, 0, model=model)
        assert await reads_until_all_are_in_view(sidecar, agent, provider) <= len(FILES) + 4


@pytest.mark.parametrize(("api", "model"), [(CHAT, None), (ANTHROPIC, BOUND)])
@pytest.mark.parametrize(
    ("settings", "target"),
    [({}, {"prices": NO_CACHE}), ({}, {"after": EXPIRY}), ({"targetTokens": 30_000}, {})],
    ids=["no cache", "always cold", "over the user's target"],
)
async def test_where_folding_is_tempting_it_reads_none_of_them_three_times(
    provider, api, model, settings, target
):
    async with adaptive(**settings) as sidecar:
        agent = one_turn(api, 0, model=model)
        calls = await reads_until_all_are_in_view(sidecar, agent, provider, **target)
    assert calls <= 2 * len(FILES) and provider.refusals == []


def numbered(text):
    return "\n".join(f"{n:6}\t{line}" for n, line in enumerate(text.split("\n"), 1))


@pytest.mark.parametrize(
    ("api", "way"),
    [
        *((api, "the same call") for api in APIS),
        (CHAT, "a command"),
        (CHAT, "a part"),
        (CHAT, "recall"),
    ],
)
async def test_what_was_fetched_again_stays_for_that_turn_and_no_longer(project, api, way):
    text = source("needed")
    agent = finished_turn(("read", {"path": "a.py"}, text), api=api)
    async with adaptive(project) as sidecar:
        span_id = ids_in(await sidecar.send(agent, recall="recall"))[0]
        *call, again = {
            "the same call": ("read", {"path": "a.py"}, text),
            "a command": ("bash", {"command": "nl -ba a.py"}, numbered(text)),
            "a part": ("read", {"path": "a.py", "limit": 60}, source("needed", 60)),
            "recall": ("recall", {"id": span_id}, await sidecar.recall(span_id) + "\n" * 2000),
        }[way]
        agent.step(*call, again)
        await sidecar.send(agent)
    for n in range(30):
        make(agent, n)
        change(agent, "other.py")
    async with adaptive(project) as restarted:
        in_turn = said(await restarted.send(agent, after=EXPIRY))
        agent.answer("Done.")
        agent.prompt("Something else.")
        afterwards = said(await restarted.send(agent, after=EXPIRY))
    assert again in in_turn and source("case0", 60) not in in_turn
    assert again not in afterwards


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("api", "model"), MODELS)
async def test_a_file_said_to_be_unchanged_is_shown_again_at_once(strategy, api, model):
    read = "Read", {"file_path": "a.py"}
    agent = finished_turn((*read, source("kept")), api=api, model=model)
    async with running(strategy=strategy, keepTurns=0) as sidecar:
        assert source("kept") not in said(await sidecar.send(agent))
        agent.step(*read, UNCHANGED)
        first = await sidecar.send(agent)
        agent.step(*read, UNCHANGED)
        later = await sidecar.send(agent)
    assert source("kept") in results(first)[-1] and said(later).count(source("kept")) == 1
    assert by_role(later)["user"] == by_role(agent.body())["user"]


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_file_is_shown_again_each_time_that_it_has_gone_since(strategy):
    """The host's pointer is to the first read, however many turns and folds ago that was."""
    read = "Read", {"file_path": "a.py"}
    agent = finished_turn((*read, source("kept")))
    async with running(strategy=strategy, keepTurns=0) as sidecar:
        for turn in range(3):
            await sidecar.send(agent, after=EXPIRY, context_window=6000)
            agent.step(*read, UNCHANGED)
            assert source("kept") in said(await sidecar.send(agent, context_window=6000))
            for n in range(30):
                make(agent, 30 * turn + n, 12)
            agent.answer("Done.")
            agent.prompt("Again.")


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_what_was_shown_again_goes_once_its_turn_is_over(strategy):
    read = "Read", {"file_path": "a.py"}
    agent = finished_turn((*read, source("kept", 400)))
    async with running(strategy=strategy, keepTurns=0) as sidecar:
        await sidecar.send(agent)
        agent.step(*read, UNCHANGED)
        await sidecar.send(agent)
        make(agent, 0, 400)
        change(agent, "other.py")
        agent.answer("Done.")
        agent.prompt("Something else.")
        assert "'kept'" not in said(await sidecar.send(agent, after=EXPIRY))


async def test_a_read_that_the_host_has_just_pointed_to_is_in_use():
    agent, read = Agent(ANTHROPIC), ("Read", {"file_path": "a.py"})
    agent.prompt("Go.")
    agent.step(*read, source("kept"))
    for n in range(15):
        make(agent, n)
        change(agent, "other.py")
    agent.step(*read, UNCHANGED)
    async with adaptive() as sidecar:
        text = said(await sidecar.send(agent))
    assert source("case0", 60) not in text
    assert source("kept") in text
