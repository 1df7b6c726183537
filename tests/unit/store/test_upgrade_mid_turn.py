"""An upgrade in the middle of a turn costs that turn none of its reasoning."""

import copy

import pytest

from tests.providers import Agent, Reply
from tests.unit.folding.roles import LEFT_OUT, by_role, history, results, said, unmarked
from tests.unit.folding.running import CHAT, adaptive, exchange, reads
from tests.unit.store.mid_turn import SESSIONS, STORE
from turnfold_core.protocol import RecallParams


@pytest.fixture
async def upgraded(home, provider):
    home.mkdir()
    (home / "store.sqlite3").write_bytes(STORE)
    provider.strict_template = True
    async with adaptive(options={"recall": "recall"}) as sidecar:
        yield sidecar
        assert provider.refusals == []
        assert not [warning for warning in sidecar.host.warnings if "outgrown" not in warning]


def resumed(sidecar, session_id):
    then = SESSIONS[session_id]
    agent = Agent(then["api"], then["model"], cache_markers=True)
    agent.history, sidecar.clock = copy.deepcopy(then["history"]), then["at"]
    return agent, {"session_id": session_id, "context_window": 100_000}


@pytest.mark.parametrize("session_id", [name for name in SESSIONS if SESSIONS[name]["api"] != CHAT])
async def test_the_same_messages_go_out_until_the_turn_ends(upgraded, provider, session_id):
    agent, target = resumed(upgraded, session_id)
    then = history(unmarked(SESSIONS[session_id]["sent"]))
    served = await reads(upgraded, agent, provider, 4, 20, **target)
    assert [history(unmarked(one.body))[: len(then)] for one in served] == [then] * 4
    cleared = {said(one.seen).count("cleared to manage") for one in served}
    assert len(cleared) == 1 and bool(cleared.pop()) == (session_id == "cleared")


@pytest.mark.parametrize("session_id", SESSIONS)
async def test_the_next_turn_is_folded_afresh_once_and_the_old_ids_still_recall(
    upgraded, provider, session_id
):
    agent, target = resumed(upgraded, session_id)
    await exchange(upgraded, agent, provider, Reply("Done.", "That is all."), **target)
    agent.prompt("Next.")
    first, second = await reads(upgraded, agent, provider, 2, 20, **target)
    assert by_role(first.body)["user"] == by_role(agent.body())["user"]
    assert LEFT_OUT in results(first.body)[0] and "context_management" not in first.body
    assert history(unmarked(second.body))[: len(history(first.body))] == history(
        unmarked(first.body)
    )
    for span_id, text in SESSIONS[session_id]["originals"].items():
        assert (await upgraded.engine.recall(RecallParams(id=span_id))).text == text
