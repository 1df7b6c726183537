"""A store from the first release opens whole."""

import re
import sqlite3
from contextlib import closing

import pytest

from tests.providers import refusal
from tests.unit.folding.roles import by_role
from tests.unit.folding.running import running, said
from tests.unit.store import first_release
from tests.unit.store.first_release import ANSWERS
from turnfold_core import protocol as c
from turnfold_core.store import connections


@pytest.fixture(params=ANSWERS)
async def upgraded(request, home):
    """An engine on the old store, one of its sessions' id, and what the release answered."""
    first_release.install(home)
    then = ANSWERS[request.param]
    # The release's default strategy, which the changelog tells those who want it to name.
    settings = {
        **then["settings"],
        "compress": {"strategy": "turns", **then["settings"].get("compress", {})},
    }
    async with running(options={"settings": settings, "complete": True}) as sidecar:
        await sidecar.engine.set_host_models(c.Models(models=[c.ModelInfo(id="host/small")]))
        yield sidecar.engine, request.param, then
        assert sidecar.host.warnings == []


def as_in(then, now):
    """`now` without the fields that have been added since."""
    if isinstance(then, dict):
        return {key: as_in(value, now.get(key)) for key, value in then.items()}
    if isinstance(then, list):
        return [as_in(*pair) for pair in zip(then, now, strict=True)]
    return pytest.approx(now) if isinstance(now, float) else now


async def test_the_same_request_goes_out_but_for_its_folds(upgraded):
    engine, session_id, then = upgraded
    request = then["request"]
    result = await engine.transform_request(c.TransformRequestParams(**request))
    sent = result.body.value()
    if "<folded " not in said(then["sent"]):
        assert sent == then["sent"]
        return
    assert refusal(request["api"], sent, result.headers, strict_template=True) is None
    assert result.tokens.after < result.tokens.before
    if session_id == "paid":
        assert said(sent).count("The model's note") == said(then["sent"]).count("The model's note")
    else:
        assert by_role(sent)["user"] == by_role(request["body"])["user"]


async def test_the_spans_and_their_originals_are_the_same(upgraded):
    engine, session_id, then = upgraded
    listed = await engine.list_spans(c.SessionParams(session_id=session_id))
    assert then["spans"] == as_in(then["spans"], listed.to_json()["spans"])
    for form_id, text in then["originals"].items():
        assert (await engine.recall(c.RecallParams(id=form_id))).text == text
    for word in re.findall(r"src/(\w+)\.py", said(then["originals"]))[:1]:
        assert word in (await engine.recall(c.RecallParams(query=f"{word} total"))).text


async def test_the_figures_are_the_same(upgraded):
    engine, session_id, then = upgraded
    status = await engine.status(c.StatusParams(session_id=session_id))
    explained = await engine.explain(c.ExplainParams(session_id=session_id))
    assert then["status"] == as_in(then["status"], status.to_json())
    if status.net_saving:  # the release kept no bill, so the migration works it out
        calls = (await engine.explain(c.ExplainParams(session_id=session_id))).calls
        share = sum(call.bill_after for call in calls) / sum(call.bill_before for call in calls)
        assert status.bill.after - status.bill.own_calls == pytest.approx(
            share * status.bill.before
        )
    assert then["explain"] == as_in(then["explain"], explained.to_json())


def test_an_old_store_that_cannot_be_written_is_carried_on_in_memory(home):
    first_release.install(home)
    count = "SELECT (SELECT count(*) FROM views), (SELECT count(*) FROM checkpoints)"
    with closing(sqlite3.connect(home / "store.sqlite3")) as old:
        expected = old.execute(count).fetchall()
        with closing(connections.working_copy(old)) as copy:
            assert copy.execute(count).fetchall() == expected
            assert copy.execute("SELECT sum(requests) FROM calls").fetchone()[0] > 0, "migrated"
