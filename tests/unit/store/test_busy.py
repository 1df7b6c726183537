"""An engine whose store another process is holding."""

import sqlite3
from contextlib import closing

from tests.unit.folding.running import CHAT, running, worked
from turnfold_core import protocol as c
from turnfold_core.store import connections


async def test_no_figure_or_checkpoint_is_lost_and_no_unstored_view_is_sent(
    project, home, monkeypatch
):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.05)
    settings = {
        "compress": {"model": "builtin", "strategy": "turns"},
        "compaction": {"compactionModel": "builtin"},
    }
    agent = worked(CHAT)
    async with running(project, options={"settings": settings}) as sidecar:
        with closing(sqlite3.connect(home / "store.sqlite3")) as holder:
            holder.execute("BEGIN IMMEDIATE")
            for _ in range(3):
                assert await sidecar.send(agent) == agent.body()
                assert "holding turnfold's store" in sidecar.result.reason
                sidecar.engine.flush()
            assert (await sidecar.engine.compact(c.CompactParams(session_id="s", api=CHAT))).summary
    async with running(project) as restarted:
        status = await restarted.engine.status(c.StatusParams())
        calls = (await restarted.engine.explain(c.ExplainParams(session_id="s"))).calls
    assert (status.sessions[0].requests, len(calls), status.compaction.checkpoints) == (3, 3, 1)
