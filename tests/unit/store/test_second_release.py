"""A store from the second release opens whole."""

import sqlite3
from contextlib import closing

import pytest

from tests.providers import refusal
from tests.unit.folding.running import running, said
from tests.unit.store.second_release import ANSWERS, STORE
from tests.unit.store.test_migration import as_in
from turnfold_core import protocol as c

SESSIONS = ANSWERS["sessions"]


@pytest.fixture
async def engine(home):
    home.mkdir()
    (home / "store.sqlite3").write_bytes(STORE)
    async with running() as sidecar:
        yield sidecar.engine
        assert sidecar.host.warnings == []
        assert sidecar.engine.check_store() == (None, None)


async def test_the_totals_are_the_same(engine):
    status = (await engine.status(c.StatusParams())).to_json()
    assert ANSWERS["bill"] == as_in(ANSWERS["bill"], status["bill"])
    assert ANSWERS["usage"] == as_in(ANSWERS["usage"], status["usage"])
    assert status["compress"]["totalTokensSaved"] == ANSWERS["totalTokensSaved"]
    assert status["unpricedModels"] == ["mock"]
    assert engine.savings(3650).total.bill.after == pytest.approx(ANSWERS["bill"]["after"])


async def test_each_session_is_the_same_but_now_includes_its_subagent(engine):
    sessions = (await engine.status(c.StatusParams())).sessions
    now = {one.session_id: one.to_json() for one in sessions}
    then = {name: session["summary"] for name, session in SESSIONS.items()}
    main, helper = then.pop("claude"), then["helper"]
    assert then == as_in(then, now)
    together = main["bill"]["after"] + helper["bill"]["after"]
    assert now["claude"]["bill"]["after"] == pytest.approx(together)


@pytest.mark.parametrize("session_id", SESSIONS)
async def test_its_calls_spans_and_originals_are_the_same(engine, session_id):
    then, params = SESSIONS[session_id], c.ExplainParams(session_id=session_id)
    assert then["explain"] == as_in(then["explain"], (await engine.explain(params)).to_json())
    assert then["spans"] == as_in(then["spans"], (await engine.list_spans(params)).to_json())
    for span_id, text in then["originals"].items():
        assert (await engine.recall(c.RecallParams(id=span_id))).text == text


@pytest.mark.parametrize("session_id", SESSIONS)
async def test_it_carries_on_from_its_totals(engine, session_id):
    request = SESSIONS[session_id]["request"]
    result = await engine.transform_request(c.TransformRequestParams(**request))
    sent = result.body.value()
    assert refusal(request["api"], sent, result.headers, model=request["model"]) is None
    assert result.changed == (session_id != "unpriced"), "only that one was paused"
    assert ("found it in order" in said(sent)) == (session_id == "noted")
    [summary] = (await engine.status(c.StatusParams(session_id=session_id))).sessions
    assert summary.requests == SESSIONS[session_id]["summary"]["requests"] + 1


async def test_a_sidecar_from_before_the_upgrade_may_still_write_its_figures(engine, home):
    with closing(sqlite3.connect(home / "store.sqlite3")) as store, store:
        store.execute("UPDATE sessions SET figures = json_set(figures, '$.money_saved', 1)")
    assert len((await engine.status(c.StatusParams())).sessions) == len(SESSIONS)
