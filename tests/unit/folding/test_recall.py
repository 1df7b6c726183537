"""Originals: exact, paged, searchable, private to the project, and not kept for ever."""

import re
import time

import pytest

from tests.providers import Agent
from tests.unit.folding.running import CHAT, running, said, source, worked
from turnfold_core.protocol import RecallParams, UserError

ODD = 'tab\there "quoted" \\n \x00 \ud83d 接続が拒否されました zanzibar'
TEXT = f"{source('first', 600)}\n{ODD}"


async def fold(sidecar):
    agent = Agent(CHAT)
    agent.prompt("Read it.")
    agent.step("read", {"path": "src/ledger.py"}, TEXT)
    agent.answer("Done.")
    agent.prompt("Next.")
    return re.search(r"; id ([0-9a-f]{10})", said(await sidecar.send(agent, check=False)))[1]


async def recall(sidecar, **params):
    return await sidecar.engine.recall(RecallParams(**params))


async def test_the_pages_add_up_to_the_exact_original_after_a_restart(project):
    async with running(project, keepTurns=0) as sidecar:
        form_id = await fold(sidecar)
    async with running(project) as sidecar:
        pages = [await recall(sidecar, id=form_id)]
        while pages[-1].next_offset:
            pages.append(await recall(sidecar, id=form_id, offset=pages[-1].next_offset))
    assert len(pages) > 2
    assert "".join(page.text for page in pages) == TEXT


@pytest.mark.parametrize(
    "query", ["zanzibar", "拒否", 'ZANZIBAR "quoted', "zanzibar OR* (NEAR nowhere:"]
)
async def test_a_search_says_where_to_read_on_and_is_never_query_syntax(project, query):
    async with running(project, keepTurns=0) as sidecar:
        form_id = await fold(sidecar)
        found = re.match(r"id (\w+), offset (\d+):", (await recall(sidecar, query=query)).text)
        assert found[1] == form_id
        assert "zanzibar" in (await recall(sidecar, id=form_id, offset=int(found[2]))).text[:300]


async def test_a_result_is_found_by_its_call_too(project):
    async with running(project, keepTurns=0) as sidecar:
        form_id = await fold(sidecar)
        heading = (await recall(sidecar, query="Ledger.py", session_id="s")).text.splitlines()[0]
    assert re.fullmatch(
        rf"id {form_id}, offset 0: this session · \S+ · read src/ledger.py", heading
    )


async def test_another_project_sees_nothing(project, tmp_path):
    async with running(project, keepTurns=0) as sidecar:
        form_id = await fold(sidecar)
    async with running(tmp_path) as other:
        assert "Nothing" in (await recall(other, query="zanzibar")).text
        with pytest.raises(UserError, match="keeps no original"):
            await recall(other, id=form_id)


async def test_originals_go_thirty_days_after_their_last_use_and_return_with_the_session(
    project, home, monkeypatch
):
    async def days_later(days, act):
        now = time.time() + days * 86400
        monkeypatch.setattr(time, "time", lambda: now)
        async with running(project, keepTurns=0) as sidecar:
            await sidecar.engine._parts.upkeep.expire()
            return await act(sidecar)

    form_id = await days_later(0, fold)
    for _ in range(2):
        assert (await days_later(29, lambda sidecar: recall(sidecar, id=form_id))).text
    with pytest.raises(UserError, match="keeps no original"):
        await days_later(31, lambda sidecar: recall(sidecar, id=form_id))
    assert not any(b"zanzibar" in file.read_bytes() for file in home.iterdir())
    await days_later(0, fold)
    assert (await days_later(0, lambda sidecar: recall(sidecar, id=form_id))).text


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({}, None),
        ({"recall": "look_back"}, "recall ID"),
        ({"recall": "turnfold recall"}, "run `turnfold recall --id ID`"),
        ({"recall": "look_back", "ephemeral": True}, None),
    ],
)
async def test_a_fold_mentions_recall_only_where_it_works(home, options, hint):
    async with running(options=options) as sidecar:
        text = said(await sidecar.send(worked(CHAT)))
    text = re.sub(r"\b[0-9a-f]{10}\b", "ID", text)
    assert hint in text if hint else "; id ID" in text and "recall" not in text
    assert home.exists() != options.get("ephemeral", False)
