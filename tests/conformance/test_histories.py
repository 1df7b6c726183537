"""Hosts do not only append. Whatever they do, what goes out is valid and has every prompt."""

import pytest

from tests.conformance.bench import ANTHROPIC, CHAT, FORMATS, output, text_of, work
from tests.providers import Agent, Reply, ToolCall, refusal

pytestmark = pytest.mark.asyncio(loop_scope="session")
every_format = pytest.mark.parametrize("api", FORMATS)


@pytest.fixture(autouse=True, params=["turns", "adaptive"])
def strategy(bench, request):
    bench.configure(model="builtin", keepTurns=1, strategy=request.param)


def finish(agent):
    """Adds what neither strategy folds: a turn of ten small steps, and a new prompt."""
    agent.prompt("Check each file.")
    for n in range(10):
        agent.step("read", {"path": f"{n}.py"}, "ok")
    agent.answer("All are fine.")
    agent.prompt("What next?")


def history(topic, turns, api, **options):
    agent = Agent(api, **options)
    for n in range(turns):
        work(agent, f"{topic} {n}")
    finish(agent)
    return agent


async def sent(bench, agent, **params):
    """As text. The small window makes either strategy fold."""
    result = await bench.send(agent, contextWindow=9000, **params)
    assert refusal(agent.api, result["body"], model=agent.model) is None
    text = text_of(result["body"])
    assert result["changed"] and "turnfold left out" in text
    return text


def prompts_in(text, bench):
    return [n for n in range(9) if f"Please look at {bench.session} {n}." in text]


@every_format
async def test_an_edited_message_shows_and_the_old_one_does_not(bench, api):
    await sent(bench, history(bench.session, 5, api))
    edited = Agent(api)
    for topic in (0, "something else", 2, 3, 4):
        work(edited, f"{bench.session} {topic}")
    finish(edited)
    text = await sent(bench, edited)
    assert prompts_in(text, bench) == [0, 2, 3, 4] and "something else" in text
    assert f"{bench.session} 1" not in text


@every_format
async def test_each_fork_keeps_its_own_view_and_a_retry_gets_the_same(bench, api):
    trunk = history(bench.session, 5, api)
    first = await sent(bench, trunk)
    forks = {}
    for name in ("left", "right"):
        fork = history(bench.session, 5, api)
        fork.answer("Choose a side.")
        for n in range(3):
            work(fork, f"the {name} side {n}")
        finish(fork)
        forks[name] = fork, await sent(bench, fork)
    assert "left side" not in forks["right"][1]
    for fork, text in forks.values():
        assert await sent(bench, fork) == text
    assert await sent(bench, trunk) == first


@every_format
async def test_a_turn_that_was_interrupted_folds_with_its_prompts(bench, api):
    agent = Agent(api)
    agent.prompt("Start on the parser.")
    agent.step("read", {"path": "parser.py"}, output(bench.session))
    agent.prompt("Stop, that is the wrong file.")
    agent.prompt("Use the lexer.")
    agent.answer("Right.")
    for n in range(4):
        work(agent, f"{bench.session} {n}")
    finish(agent)
    text = await sent(bench, agent)
    assert text.index("Start on the parser") < text.index("wrong file") < text.index("the lexer")


@every_format
async def test_a_history_that_the_host_compacted_gets_nothing_back(bench, api):
    agent = history(bench.session, 8, api)
    await sent(bench, agent)
    kept = agent.history[12:]
    agent.history = []
    agent.prompt("Summary: the parser was read.")
    agent.answer("Understood.")
    agent.history += kept
    text = await sent(bench, agent)
    assert prompts_in(text, bench) == [3, 4, 5, 6, 7] and "Summary: the parser" in text


async def test_a_session_may_move_to_another_api_and_model_and_back(bench):
    first = await sent(bench, history(bench.session, 5, CHAT))
    for api in FORMATS:
        text = await sent(bench, history(bench.session, 5, api, model="another"))
        assert prompts_in(text, bench) == [0, 1, 2, 3, 4]
    assert await sent(bench, history(bench.session, 5, CHAT)) == first


async def test_a_move_to_a_model_that_binds_its_thinking(bench):
    agent = Agent(ANTHROPIC)
    for n in range(5):
        work(agent, f"{bench.session} {n}", reasoning="Read it first.")
    finish(agent)
    await sent(bench, agent)
    agent.model = "claude-opus-5-6"
    await sent(bench, agent)


@every_format
async def test_conversations_under_one_session_id_do_not_mix(bench, api):
    agents = {topic: history(f"{bench.session} {topic}", 5, api) for topic in ("cats", "dogs")}
    title = Agent(api, system="Write a title.")
    title.prompt("About pets")
    first = {topic: await sent(bench, agent) for topic, agent in agents.items()}
    assert "dogs" not in first["cats"] and "cats" not in first["dogs"]
    for topic, agent in agents.items():
        assert (await bench.send(title))["body"] == title.body()
        assert await sent(bench, agent) == first[topic]


@every_format
@pytest.mark.parametrize("flaw", ["a call without its result", "a result without its call"])
@pytest.mark.parametrize("turn", [0, 4])
async def test_a_malformed_history_is_not_made_worse(bench, api, flaw, turn):
    agent = history(bench.session, 5, api)
    del agent.history[4 * turn + (2 if flaw.startswith("a call") else 1)]
    before = refusal(api, agent.body(), model=agent.model)
    body = (await bench.send(agent, contextWindow=9000))["body"]
    after = refusal(api, body, model=agent.model)
    assert prompts_in(text_of(body), bench) == [0, 1, 2, 3, 4]
    assert after is None or without_numbers(after) == without_numbers(before)


def without_numbers(text):
    return [character for character in text if not character.isdigit()]


@every_format
async def test_an_open_round_of_parallel_calls_stays_whole(bench, api):
    agent = history(bench.session, 5, api)
    opened = len(agent.history)
    agent.say(Reply("", "Both at once.", [ToolCall("read", {"path": p}) for p in "ab"]))
    agent.result("ok")
    assert text_of(agent.history[opened:])[1:-1] in await sent(bench, agent)
