import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers import Agent
from tests.unit.folding.running import CHAT, running, work
from turnfold_core.conversation.body import BodyReader
from turnfold_core.store import deltas

rows = st.lists(st.lists(st.integers(0, 1), max_size=1), max_size=4)
views = st.fixed_dictionaries({"folds": rows, "recall": st.none()}, optional={"inserts": rows})


@given(views, views)
def test_a_difference_gives_the_value_back(earlier, value):
    assert deltas.restored(deltas.difference(value, earlier), earlier) == value


def stored_bytes(home):
    with closing(sqlite3.connect(home / "store.sqlite3")) as store:
        return store.execute("SELECT total(length(data)) FROM views").fetchone()[0]


@pytest.mark.parametrize("strategy", ["turns", "adaptive"])
async def test_views_grow_in_step_with_a_session_and_survive_a_restart(project, home, strategy):
    agent, reader, sizes = Agent(CHAT), BodyReader(), []
    async with running(project, strategy=strategy) as sidecar:
        for n in range(120):
            work(agent, f"part{n}")
            agent.prompt("What next?")
            body = reader.read(json.dumps(agent.body()).encode())
            sent = await sidecar.send(agent, body=body, check=False)
            if n % 40 == 39:
                sizes.append(stored_bytes(home))
    assert 0 < sizes[2] - sizes[1] < 1.3 * (sizes[1] - sizes[0])
    async with running(project, strategy=strategy) as restarted:
        restarted.clock = sidecar.clock
        assert await restarted.send(agent, check=False) == sent
