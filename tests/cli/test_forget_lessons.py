import asyncio

import pytest

from tests.repair.gateway import FOR_ROOM, Client, Gateway, with_history


@pytest.fixture
def limits(project):
    """Has two sessions each learn a model's limit. Gives a way to list those that remain."""

    async def learn(*sessions):
        gateway = Gateway()
        gateway.rules.context_window = 14_000
        async with Client(project, gateway, FOR_ROOM) as client:
            for session in sessions:
                await client.call(with_history(session, 12, model=f"model of {session}"))
            return [name for name, one in client.engine.lessons() if one.topic == "input_limit"]

    assert len(asyncio.run(learn("north", "south"))) == 2
    return lambda: asyncio.run(learn())


@pytest.mark.parametrize(
    ("arguments", "left"),
    [(["north"], ["model of south"]), (["--lessons"], []), (["--all", "--yes"], [])],
)
def test_forget_clears_lessons(turnfold, limits, arguments, left):
    turnfold("forget", *arguments)
    assert limits() == left


def test_forgetting_lessons_keeps_the_sessions(turnfold, limits):
    assert turnfold("forget", "--lessons", "--json").json == {"lessons": 4}
    assert len(turnfold("status", "--json").json["sessions"]) == 2
