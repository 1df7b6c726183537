"""What is left of a session after 30 idle days."""

import re
import sqlite3
from contextlib import closing

import pytest

from tests.unit.folding.running import CHAT, running, said, work, worked
from tests.unit.store import first_release
from tests.unit.store.first_release import ANSWERS
from turnfold_core import protocol as c


def rows(home, sql):
    with closing(sqlite3.connect(home / "store.sqlite3")) as store, store:
        return store.execute(sql).fetchall()


async def expire(sidecar, home, which="1"):
    sidecar.engine.flush()
    rows(home, f"UPDATE sessions SET used_at = 1 WHERE {which}")
    await sidecar.engine._parts.upkeep.expire()


def on_disk(home):
    return b"".join(file.read_bytes() for file in home.iterdir())


def about(topic, turns=6):
    agent = worked(CHAT, 0)
    agent.answer("Tell me.")
    for n in range(turns):
        work(agent, f"{topic}{n}")
    agent.prompt("What next?")
    return agent


async def recall(sidecar, **params):
    return (await sidecar.engine.recall(c.RecallParams(**params))).text


@pytest.mark.parametrize("strategy", ["turns", "adaptive"])
async def test_no_word_of_it_is_left_and_other_sessions_lose_nothing(project, home, strategy):
    async with running(project, strategy=strategy) as sidecar:
        for topic in ("zanzibar", "mombasa"):
            agent = about(topic, 40)
            await sidecar.send(agent, session_id=topic[0], context_window=40_000)
            assert topic in await recall(sidecar, query=f"{topic}0")
    before = len(on_disk(home))
    async with running(project) as sidecar:
        await expire(sidecar, home, "id = 'z'")
        assert b"anzibar" not in on_disk(home)  # the index stores a word without its first letters
        assert len(on_disk(home)) < 0.7 * before
        assert "mombasa0" in await recall(sidecar, query="total mombasa0")
        status = await sidecar.engine.status(c.StatusParams(session_id="z"))
        assert status.compress.total_tokens_saved > 0
    assert rows(home, "INSERT INTO words (words, rank) VALUES ('integrity-check', 1)") == []


async def test_what_was_paid_for_stays_masked_and_an_old_file_shrinks(home):
    first_release.install(home)
    before = on_disk(home)
    assert all(text in before for text in (b"Tr0ub4dor9x", b"Hunter2Secret", b"ledger0"))
    async with running() as sidecar:
        await expire(sidecar, home)
    after = on_disk(home)
    assert not any(text in after for text in (b"Tr0ub4dor9x", b"Hunter2Secret", b"ledger0"))
    assert len(after) < len(before)  # though the migration has added tables

    for name, kept in [("paid", "The model's note"), ("blob", "compaction"), ("zipped", "facts:")]:
        then = ANSWERS[name]
        async with running(options={"settings": then["settings"], "complete": True}) as sidecar:
            await sidecar.engine.set_host_models(c.Models(models=[c.ModelInfo(id="host/small")]))
            params = c.TransformRequestParams(**then["request"])
            assert kept in said((await sidecar.engine.transform_request(params)).body.value())


@pytest.mark.parametrize("has_twin", [False, True], ids=["alone", "also in another project"])
async def test_a_sidecar_that_stays_up_sends_only_ids_that_recall_finds(
    project, tmp_path, home, has_twin
):
    agent = about("zanzibar")
    async with running(project, strategy="turns") as sidecar:
        await sidecar.send(agent)
        if has_twin:
            async with running(tmp_path, strategy="turns") as other:
                await other.send(agent, session_id="twin")
        await expire(sidecar, home, "id = 's'")
        ids = re.findall(r"turnfold left out.*?\b([0-9a-f]{10})\b", said(await sidecar.send(agent)))
        assert ids and all(["zanzibar" in await recall(sidecar, id=one) for one in ids])


async def test_an_expiry_that_was_cut_short_is_finished_by_the_next(project, home):
    async with running(project, strategy="turns") as sidecar:
        await sidecar.send(about("zanzibar"))
        await recall(sidecar, query="zanzibar0")
        sidecar.engine.flush()
        rows(home, "UPDATE sessions SET used_at = 1")
        steps = sidecar.engine._parts.upkeep._expiry.steps()
        while rows(home, "SELECT 1 FROM originals"):
            next(steps)
        assert b"anzibar" in on_disk(home)
        await sidecar.engine._parts.upkeep.expire()
        assert b"anzibar" not in on_disk(home)
