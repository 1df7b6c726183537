"""Keep-alives for a sidecar's host: when they are sent, what they are, and when they stop."""

import asyncio
import gc
import json
import threading
import weakref

import pytest

from tests.cli.made_up import source
from tests.clock import MovableClock
from tests.providers import Agent, Failure, Reply, ToolCall
from tests.providers.expiring import Expiring
from turnfold_core import protocol
from turnfold_core.engine import Engine

KEY = "a-key-that-is-never-stored"
HEADERS = {"x-api-key": KEY, "anthropic-version": "2023-06-01"}
PATHS = {"anthropic-messages": "/v1/messages", "openai-responses": "/v1/responses"}
CALL = Reply("", calls=[ToolCall("bash", {"command": "make"})])
DUE = 275


class Conversing:
    """A host that passes its URL and its headers."""

    def __init__(self, engine, provider, clock):
        self.engine, self.provider, self.clock = engine, provider, clock
        self.agent = Agent("anthropic-messages", "claude-opus-5-6", source("rule", 900), True)

    async def turn(self, reply=None, fields=None, channel=None, **params):
        """Gives the usage that the provider reported."""
        agent = self.agent
        agent.result("Built.") if agent.open_calls else agent.prompt("Go on.")
        self.provider.script(reply or Reply("Done."))
        target = {"url": self.provider.url + PATHS[agent.api], "headers": HEADERS}
        asked = {"session_id": "s", "body": agent.body() | (fields or {}), **target, **params}
        sent = await self.engine.transform_request(protocol.TransformRequestParams(**asked))
        response = agent.post(self.provider, sent.body.value(), HEADERS | sent.headers)
        if "stream" not in asked["body"]:
            agent.accept(response)
        answer = {"request_id": sent.request_id, "status": 200, "reply": response.text}
        await self.engine.on_response(protocol.OnResponseParams(**answer), channel)
        await asyncio.sleep(0)
        return self.provider.model_requests[-1].usage

    async def bill(self):
        return (await self.engine.status(protocol.StatusParams())).bill

    async def billed_keep_alives(self):
        return bill.keep_alives if (bill := await self.bill()) else 0

    async def wait(self, seconds=DUE):
        """Lets time pass, in which one keep-alive may fall due. Says whether one was sent."""
        before, billed = len(self.provider.keep_alives), await self.billed_keep_alives()
        self.clock.advance(seconds)
        async with asyncio.timeout(20):
            while self.engine.is_keeping_warm and await self.billed_keep_alives() == billed:
                await asyncio.sleep(0.005)
        return len(self.provider.keep_alives) > before

    async def stay_away(self):
        """Gives the number of keep-alives in a pause that never ends."""
        count = 0
        while await self.wait():
            count += 1
        return count


@pytest.fixture
async def host(project, home, tmp_path, monkeypatch):
    clock = MovableClock(tmp_path).install(monkeypatch.setattr)
    home.mkdir()
    (home / "settings.json").write_text('{"cache": {"keepWarm": true}}')
    settings = {"compress": {"model": "builtin"}}
    with Expiring(api_key=KEY) as provider:
        engine = Engine(project, protocol.InitializationOptions(settings=settings))
        yield Conversing(engine, provider, clock)
        await engine.close()


@pytest.fixture
async def busy_host(host):
    """Its session has cost enough to allow several keep-alives, and a pause has just begun."""
    for _ in range(3):
        host.provider.cache.clear()
        await host.turn()
    return host


async def test_the_request_is_sent_again_as_it_was_but_for_its_output(host):
    await host.turn(fields={"stream": True})
    host.clock.advance(260)
    await asyncio.sleep(0.05)
    assert not host.provider.keep_alives and await host.wait(15)
    request, again = host.provider.model_requests
    assert request.body.pop("stream") and again.body == request.body | {"max_tokens": 0}
    assert again.headers["x-api-key"] == KEY and again.usage.cache_read > 10_000


async def test_it_repeats_the_folded_request_and_not_the_history(host):
    host.engine.settings.set(("compress", "strategy"), "turns", "global")
    for n in range(6):
        host.agent.prompt(f"Look at part {n}.")
        host.agent.step("read", {"path": f"{n}.py"}, source(f"part{n}"))
        host.agent.answer("Seen.")
    await host.turn()
    assert await host.wait()
    request, again = host.provider.model_requests
    assert again.body["messages"] == request.body["messages"]
    assert "part0_75" not in json.dumps(again.body)


async def test_openai_is_asked_to_prewarm(host):
    host.agent = Agent("openai-responses", "gpt-5.6", source("rule", 900))
    host.provider.lifetime, host.provider.api_key = 1800, None
    for _ in range(5):
        await host.turn()
    assert await host.wait(1700)
    *_, request, again = host.provider.model_requests
    assert again.body == request.body | {"prompt_cache_options": {"prewarm": True}}


async def test_the_next_request_reads_its_cache_and_the_bill_shows_cost_and_gain(host):
    first = await host.turn()
    assert await host.wait()
    host.clock.advance(200)
    assert (await host.turn()).cache_read == first.cache_write
    bill, price = await host.bill(), 4e-6
    assert bill.keep_alives == 1
    assert bill.keep_alive_cost == pytest.approx(0.05 * price * first.input, rel=0.01)
    assert bill.keep_alive_gain == pytest.approx(1.2 * price * first.input, rel=0.01)


async def test_the_planner_knows_that_the_cache_is_warm(host):
    await host.turn()
    assert await host.wait()
    host.clock.advance(200)
    host.agent.prompt("I am back.")
    params = {"session_id": "s", "api": host.agent.api, "body": host.agent.body()}
    result = await host.engine.transform_request(protocol.TransformRequestParams(**params))
    assert host.engine.sent(result.request_id).received.is_warm


async def test_a_pause_has_a_few_and_then_lets_go_of_the_key(busy_host, home):
    class Direct:
        async def is_open(self):
            return True

        async def send(self, url, headers, body):
            response = busy_host.agent.post(busy_host.provider, body.value(), HEADERS)
            return response.status_code, response.text

    held = weakref.ref(channel := Direct())
    await busy_host.turn(channel=channel)
    del channel
    assert held() and 2 < await busy_host.stay_away() <= 12
    gc.collect()
    assert not held() and not busy_host.engine.is_keeping_warm
    assert not any(KEY.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


async def test_a_short_session_is_not_made_much_dearer(host):
    await host.turn()
    alone = (await host.bill()).after
    assert await host.stay_away()
    assert (await host.bill()).after <= 1.0801 * alone


async def test_it_learns_how_this_users_pauses_end(host):
    async def pauses(name, count, *, is_ended):
        """Gives whether the last of them had a keep-alive."""
        for n in range(count):
            await host.turn(session_id=f"{name}{n}")
            was_sent = await host.wait()
            host.clock.advance(100)
            if is_ended:
                await host.turn(session_id=f"{name}{n}")
            await host.engine.on_session_end(protocol.SessionParams(session_id=f"{name}{n}"))
            host.clock.advance(3600)
        return was_sent

    assert not await pauses("left", 50, is_ended=False)
    assert await pauses("back", 3, is_ended=True)


@pytest.mark.parametrize(
    "request_",
    [
        {"headers": HEADERS | {"anthropic-beta": "oauth-2025-04-20"}},
        {"headers": HEADERS | {"user-agent": "pi/1.11.0 (linux; node/v22; x64) pi-coding-agent"}},
        {"headers": HEADERS | {"x-opencode-session-id": "ses_1"}},
        {"headers": None},
        {"parent_session_id": "parent"},
        {"kind": "side"},
        {"fields": {"thinking": {"type": "enabled", "budget_tokens": 2000}}},
        {"fields": {"tool_choice": {"type": "any"}}},
        {"fields": {"output_config": {"format": {"type": "json_schema", "schema": {}}}}},
    ],
    ids=[
        *("subscription", "pi", "OpenCode 2", "no headers", "finished subagent", "side request"),
        *("thinking budget", "forced tool", "output format"),
    ],
)
async def test_never_for(host, request_):
    await host.turn(**request_)
    assert not await host.wait()


async def test_never_unless_it_is_switched_on_and_not_by_a_project(host, home, project):
    (home / "settings.json").write_text("{}")
    (project / ".turnfold").mkdir()
    (project / ".turnfold" / "settings.json").write_text('{"cache": {"keepWarm": true}}')
    await host.turn()
    assert not await host.wait()


@pytest.mark.parametrize(("agent", "is_sent"), [("a library", False), ("Claude Code", True)])
async def test_never_once_the_host_has_sent_one_unless_it_only_warms_up(host, agent, is_sent):
    await host.turn(agent=agent)
    await host.turn(agent=agent, kind="warm")
    await host.turn(agent=agent)
    assert await host.wait() == is_sent


async def test_a_probe_of_the_model_is_not_taken_for_the_hosts_own(host):
    await host.turn(fields={"max_tokens": 1, "messages": [{"role": "user", "content": "."}]})
    host.provider.cache.clear()
    await host.turn()
    assert await host.wait()


async def test_a_subagent_is_kept_warm_while_its_tool_runs_until_its_parent_goes_on(host):
    for _ in range(3):
        host.provider.cache.clear()
        await host.turn(CALL, parent_session_id="parent")
    assert await host.wait() and host.engine.is_keeping_warm
    host.agent = Agent("anthropic-messages")
    await host.turn(session_id="parent")
    assert not await host.wait()


async def test_a_side_request_does_not_end_the_pause(host):
    await host.turn()
    host.agent = Agent("anthropic-messages")
    await host.turn(kind="side")
    assert await host.wait()


async def ends_session(host, home):
    await host.engine.on_session_end(protocol.SessionParams(session_id="s"))


async def pauses(host, home):
    await host.engine.set_paused(protocol.SetPausedParams(session_id="s", paused=True))


async def forgets(host, home):
    host.engine.forget("s")


async def switches_off(host, home):
    (home / "settings.json").write_text("{}")


async def sleeps(host, home):
    host.clock.advance(10, is_asleep=True)


async def is_late(host, home):
    host.clock.advance(30)


@pytest.mark.parametrize("event", [ends_session, pauses, forgets, switches_off, sleeps, is_late])
async def test_it_stops_when_the_user(busy_host, home, event):
    assert await busy_host.wait() and busy_host.engine.is_keeping_warm
    await event(busy_host, home)
    assert not await busy_host.wait()


@pytest.mark.parametrize("answer", [Failure(401), Failure(429), Failure(529), Failure(200, "?")])
async def test_it_stops_on_any_refusal(busy_host, answer):
    busy_host.provider.script(answer)
    assert await busy_host.stay_away() == 1
    assert (await busy_host.bill()).keep_alive_cost == 0


@pytest.mark.parametrize("answer", [Failure(400), Reply("I ignore max_tokens, and answer.")])
async def test_a_provider_that_takes_none_is_not_asked_in_the_next_pause(busy_host, answer):
    busy_host.provider.script(answer)
    assert await busy_host.stay_away() == 1
    await busy_host.turn()
    assert not await busy_host.wait()


async def test_it_stops_when_nothing_was_read_and_bills_the_write(busy_host):
    busy_host.provider.cache.clear()
    assert await busy_host.stay_away() == 1
    written = busy_host.provider.keep_alives[0].usage.cache_write
    assert (await busy_host.bill()).keep_alive_cost == pytest.approx(written * 5e-6, rel=0.01)


async def test_a_real_request_does_not_wait_for_one_which_is_still_billed(busy_host):
    provider, release = busy_host.provider, threading.Event()
    provider.script(Reply("", stop="length", hold=release))
    busy_host.clock.advance(DUE)
    while not (provider.keep_alives and provider.keep_alives[0].usage):
        await asyncio.sleep(0.005)
    assert (await busy_host.turn()).cache_read and not (await busy_host.bill()).keep_alives
    release.set()
    while not (await busy_host.bill()).keep_alives:
        await asyncio.sleep(0.005)
