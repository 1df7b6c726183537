"""Totals are sums of one row for each request, however it ended and whichever process sent it."""

import sqlite3
from contextlib import closing
from itertools import islice

import pytest

from tests.conformance.test_bill import PRICES, TURNS, bill_of, call, paid, requests
from tests.providers import Reply
from tests.unit.folding.running import running
from turnfold_core import protocol as c


async def report(sidecar, sent, **outcome):
    await sidecar.call("onResponse", requestId=sent["requestId"], **outcome)


@pytest.mark.parametrize(
    "outcome", [{"status": 0}, {"status": 0, "reply": ""}, {"status": 200, "reply": "data: {"}]
)
async def test_a_dropped_connection_bills_and_saves_nothing(spawn, outcome):
    sidecar = await spawn(TURNS)
    for agent in islice(requests(), 6, 16):
        await report(sidecar, sent := await sidecar.transform(agent, prices=PRICES), **outcome)
    status = await sidecar.call("status")
    assert sent["changed"] and "bill" not in status and status["providers"] == []
    assert status["sessions"][0]["requests"] == status["compress"]["totalTokensSaved"] == 0


async def test_a_stream_that_breaks_off_after_its_usage_is_billed(spawn):
    sidecar = await spawn(TURNS)
    sent = await sidecar.transform(next(requests()), prices=PRICES)
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 1000}}}
    await report(sidecar, sent, status=0, reply=[start])
    assert (await bill_of(sidecar))["after"] == pytest.approx(0.004)


async def test_two_sidecars_that_take_turns_count_every_request(spawn, provider):
    first, second = await spawn(TURNS), await spawn(TURNS)
    for sidecar, agent in zip([first] * 2 + [second] * 20 + [first], requests(), strict=False):
        await call(sidecar, provider, agent)
        await sidecar.call("status")
    for sidecar in (first, second):
        status = await sidecar.call("status")
        explained = await sidecar.call("explain", sessionId="s")
        assert status["sessions"][0]["requests"] == len(explained["calls"]) == 23
        assert status["bill"]["after"] == pytest.approx(paid(provider))


async def test_a_late_reply_leaves_a_forgotten_session_forgotten(spawn, provider, home, project):
    sidecar = await spawn(TURNS)
    agent = next(islice(requests("secret"), 15, None))
    sent = await sidecar.transform(agent)
    await sidecar.call("status")
    async with running(project) as other:
        assert other.engine.forget("s") == 1
    provider.respond = lambda _: Reply("It is in order.")
    await report(sidecar, sent, status=200, reply=agent.post(provider, sent["body"]).text)
    await sidecar.end_turn()
    assert (await sidecar.call("status"))["sessions"] == []
    assert not any(b"secret" in file.read_bytes() for file in home.glob("store.sqlite3*"))

    await sidecar.transform(agent)
    assert (await sidecar.call("status"))["sessions"][0]["requests"] == 1


async def test_a_side_request_is_billed_and_not_counted(spawn, provider):
    sidecar = await spawn(TURNS)
    for agent in islice(requests(), 16):
        await call(sidecar, provider, agent)
    before = await bill_of(sidecar)
    await call(sidecar, provider, agent, kind="side")
    bill = await bill_of(sidecar)
    assert bill["after"] == pytest.approx(paid(provider)) and bill["after"] > before["after"]
    assert bill["before"] - bill["after"] > before["before"] - before["after"]
    assert bill["requests"] == before["requests"] == 16


async def test_writes_of_two_lifetimes_are_billed_apart(spawn):
    sidecar = await spawn(TURNS)
    sent = await sidecar.transform(next(requests()))
    split = {"ephemeral_5m_input_tokens": 10_000, "ephemeral_1h_input_tokens": 90_000}
    usage = {"cache_creation_input_tokens": 100_000, "cache_creation": split}
    await report(sidecar, sent, status=200, usage=usage)
    bill = await bill_of(sidecar)
    assert bill["before"] == bill["after"] == pytest.approx(0.5775)


async def test_a_sessions_figures_include_its_subagents_and_theirs(spawn, provider):
    sidecar = await spawn(TURNS)
    for session, parent in [("main", None), ("child", "main"), ("grandchild", "child")]:
        for agent in requests(session, turns=3, steps=1):
            await call(sidecar, provider, agent, sessionId=session, parentSessionId=parent)
    project, main = await sidecar.call("status"), await sidecar.call("status", sessionId="main")
    assert main["bill"] == main["sessions"][0]["bill"] == project["sessions"][0]["bill"]
    assert main["bill"]["after"] == project["bill"]["after"] == pytest.approx(paid(provider))
    assert [one["bill"]["requests"] for one in project["sessions"]] == [18, 12, 6]


async def test_totals_outlive_the_rows(spawn, provider, home, project):
    sidecar = await spawn(TURNS)
    for agent in requests(turns=4):
        await call(sidecar, provider, agent)
    before = await sidecar.call("status")
    await sidecar.kill()
    with closing(sqlite3.connect(home / "store.sqlite3")) as store, store:
        store.execute("UPDATE sessions SET used_at = 1")
    async with running(project) as later:
        await later.engine._parts.upkeep.expire()
        after = (await later.engine.status(c.StatusParams())).to_json()
        assert (await later.engine.explain(c.ExplainParams(session_id="s"))).calls == []
    assert after["bill"] == pytest.approx(before["bill"])
    assert after["providers"] == before["providers"] != []


async def test_the_status_says_what_the_provider_made_of_folded_requests(spawn, provider):
    sidecar, target = await spawn(TURNS), {"baseUrl": "https://me:key@gateway.example/v1?k=key"}
    folded = 0
    for number, agent in enumerate(requests(turns=4)):
        if number == 14:
            provider.cache.clear()
        folded += (await call(sidecar, provider, agent, **target))["changed"]
    await report(sidecar, await sidecar.transform(agent, **target), status=413)
    [record] = (await sidecar.call("status"))["providers"]
    assert folded > 4 and record["provider"] == "gateway.example"
    assert record["text"] == (
        f"accepted {folded} of {folded + 1} folded requests;"
        f" its cache behaved as predicted in {folded - 1} of {folded}"
    )
