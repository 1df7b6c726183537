"""The slot policy, for a host's requests and for turnfold's own calls."""

import asyncio

import pytest

from tests.local_host import CHAT, TRACE, answer, until, zip_on
from tests.providers import Failure, Provider, Reply
from turnfold_core import protocol as c
from turnfold_core.llama import active_requests
from turnfold_core.llama.slot_scheduler import FLAGS_ADVICE

LOST, KEPT = {"cache_n": 0, "prompt_n": 900}, {"cache_n": 850, "prompt_n": 50}


def pin(body):
    return {key: body[key] for key in ("id_slot", "cache_prompt") if key in body}


def slot(number):
    return {"id_slot": number, "cache_prompt": True}


def side_pins(provider):
    return [pin(call.body) for call in provider.model_requests]


def own_model(provider, slots):
    """Span compression and compaction on the main server, with zip off."""
    provider.models = ["mock", "small"]
    return {
        "compress": {
            "model": "own/mock",
            "strategy": "turns",
            "keepTurns": 0,
            "minSpanTokens": 100,
            "prefill": False,
        },
        "compaction": {"compactionModel": "own/small"},
        "providers": {"own": {"api": CHAT, "baseUrl": provider.base_url(CHAT)}},
        **zip_on(slots, enabled=False),
    }


async def request_with_a_span(host):
    host.agent.prompt("Read it.")
    host.agent.step("read", {"path": "a.py"}, "a line of text\n" * 400)
    host.agent.answer("Read.")
    return await host.request("Go on.")


async def test_by_default_nothing_is_pinned_or_probed_on_the_way_out(connect, provider, llama):
    host = connect(zip_on(mode="llama-only"))
    await host.request("Fix it.")
    assert (host.result.changed, provider.requests) == (False, [])
    await host.message_end(answer())
    assert side_pins(provider) == [{}]


async def test_true_pins_without_a_probe(connect, provider, llama):
    host = connect(zip_on({"enabled": True, "mainIdSlot": 2, "compactorIdSlot": 3}))
    await host.turn()
    assert (pin(host.sent), side_pins(provider)) == (slot(2), [slot(3)])
    assert llama.asked("/slots") == []


@pytest.mark.parametrize("has_props", [True, False])
async def test_auto_pins_after_a_fresh_probe_for_each_request(connect, provider, llama, has_props):
    if not has_props:
        provider.headers.clear()
        del provider.routes["GET", "/props"]
    compactor = {"baseUrl": provider.url.replace("127.0.0.1", "localhost") + "/v1/", "apiKey": "k"}
    host = connect(zip_on("auto", compactor=compactor))
    await host.turn()
    assert (pin(host.sent), side_pins(provider)) == (slot(0), [slot(1)])
    llama.slots = 1
    assert not (await host.turn()).changed
    assert [probe.headers["authorization"] for probe in llama.asked("/slots")] == ["Bearer k"] * 2


async def test_a_probe_survives_one_dropped_connection(connect, provider, llama):
    def hang_up(request):
        provider.routes["GET", "/slots"] = route
        raise ConnectionAbortedError

    route, provider.routes["GET", "/slots"] = provider.routes["GET", "/slots"], hang_up
    assert pin(await connect(zip_on("auto")).request("Fix it.")) == slot(0)


async def test_concurrent_requests_share_one_probe(connect, llama):
    host = connect(zip_on("auto"))
    host.agent.prompt("Fix it.")
    bodies = await asyncio.gather(*(host.request(session_id=name) for name in "abc"))
    assert [pin(body) for body in bodies] == [slot(0)] * 3
    assert len(llama.asked("/slots")) == 1


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("one slot", "--parallel 2"),
        ("collision", "both ids mean slot 0"),
        ("no probes", "/slots"),
        ("--no-slots", "/slots"),
        ("nonsense", "/slots"),
        ("silence", "/slots"),
        ("loading", "loading"),
        ("keyed", "API key"),
    ],
)
async def test_auto_fails_closed(connect, provider, llama, fault, why):
    provider.routes |= {
        "--no-slots": {("GET", "/slots"): lambda request: Failure(501)},
        "nonsense": {("GET", "/slots"): lambda request: {"slots": 2}},
        "loading": {("GET", "/props"): lambda request: Failure(503)},
        "keyed": {("GET", "/props"): lambda request: Failure(401)},
    }.get(fault, {})
    llama.slots = 1 if fault == "one slot" else 2
    if fault == "no probes":
        provider.routes.clear()
    if fault == "silence":
        llama.stall("GET", "/slots")
    host = connect(zip_on({"enabled": "auto", "compactorIdSlot": 2 if fault == "collision" else 1}))
    assert (await host.turn()).message == answer()
    assert (pin(host.sent), provider.model_requests) == ({}, [])
    assert [why in warning for warning in host.warnings] == [True]


async def test_auto_leaves_a_separate_compactor_unpinned(connect, llama):
    llama.slots = 1
    with Provider(respond=lambda request: Reply(TRACE)) as other:
        host = connect(zip_on("auto", compactor={"baseUrl": other.base_url(CHAT)}))
        assert (await host.turn()).changed
    assert (pin(host.sent), side_pins(other), llama.asked("/slots")) == ({}, [{}], [])


async def test_the_anthropic_endpoint_ignores_slots_so_nothing_is_pinned(connect, provider, llama):
    host = connect(zip_on("auto"), provider.url, api="anthropic-messages")
    thinking = {"type": "thinking", "thinking": answer()["reasoning_content"]}
    await host.turn({"role": "assistant", "content": [thinking]})
    assert (pin(host.sent), side_pins(provider)) == ({}, [{}])


@pytest.mark.parametrize(
    ("slots", "own", "calls", "warnings"),
    [
        ("auto", 2, [slot(1)], 0),
        ("auto", 3, [], 1),
        ("auto", -1, [{}], 0),
        (True, 5, [slot(1)], 0),
        (True, 1, [slot(1)], 1),
    ],
)
async def test_a_hosts_own_slot_is_kept(connect, provider, llama, slots, own, calls, warnings):
    host = connect(zip_on(slots))
    assert pin(await host.request("Fix it.", {"id_slot": own})) == {"id_slot": own}
    await host.message_end(answer())
    assert (side_pins(provider), len(host.warnings)) == (calls, warnings)


async def test_a_title_goes_to_the_side_slot_and_disturbs_nothing(connect, provider, llama):
    host = connect(zip_on("auto"))
    await host.request("Fix it.")
    assert pin(await host.title()) == slot(1)
    assert (await host.message_end(answer(), request_id=None)).changed
    host.agent.answer("Done.")
    assert pin(await host.request("Summarise the above.", kind="side")) == {}


@pytest.mark.parametrize(
    ("before", "after"),
    [(False, "auto"), ("auto", False), ("auto", {"enabled": "auto", "compactorIdSlot": 3})],
)
async def test_settings_that_change_mid_reply_keep_the_original(connect, llama, before, after):
    host = connect(zip_on(before))
    await host.request("Fix it.")
    host.configure(zip_on(after))
    assert not (await host.message_end(answer())).changed
    assert (await host.turn()).changed


async def test_request_ids_tie_each_reply_to_its_own_decision(connect, provider, llama):
    host = connect(zip_on("auto"))
    await host.request("Fix it.")
    with_two_slots, llama.slots = host.request_id, 1
    await host.request()
    assert (await host.message_end(answer(), request_id=with_two_slots)).changed
    assert not (await host.message_end(answer())).changed
    assert side_pins(provider) == [slot(1)]


@pytest.mark.parametrize(("slots", "is_zipped"), [("auto", False), (True, True), (False, True)])
async def test_without_ids_auto_zips_neither_of_two_overlapping(connect, llama, slots, is_zipped):
    host = connect(zip_on(slots))
    await host.request("Fix it.")
    await host.request()
    for text in ("One.", "Two."):
        assert (await host.message_end(answer(text=text), request_id=None)).changed == is_zipped
    assert (await host.turn(request_id=None)).changed


async def test_an_answer_that_was_not_reported_is_no_overlap(connect, llama):
    host = connect(zip_on("auto"))
    await host.request("Fix it.")
    host.agent.answer("Done.")
    assert (await host.turn(request_id=None)).changed


@pytest.mark.parametrize(
    ("change", "stops"),
    [
        (None, True),
        ("cache kept", False),
        ("no side call", False),
        ("asleep", False),
        ("new system prompt", False),
        ("forced", False),
    ],
)
async def test_auto_stops_pinning_when_that_lost_the_cache(connect, provider, llama, change, stops):
    host = connect(zip_on(True if change == "forced" else "auto"))
    await host.turn(answer("") if change == "no side call" else None)
    await host.response(timings=LOST)  # the first request had nothing to lose
    llama.is_sleeping = change == "asleep"
    host.agent.system += " Be brief." * (change == "new system prompt")
    await host.request("More.")
    await host.response(timings=KEPT if change == "cache kept" else LOST)
    await host.message_end(answer())
    assert host.warnings == [FLAGS_ADVICE] * stops
    assert side_pins(provider)[-1] == ({} if stops else slot(1))
    assert pin(await host.request()) == ({} if stops else slot(0))


async def test_span_compression_waits_for_the_reply_and_takes_the_side_slot(
    connect, provider, llama
):
    host = connect(own_model(provider, "auto"))
    llama.busy = {0}
    assert pin(await request_with_a_span(host)) == slot(0)
    await asyncio.sleep(0.2)
    assert provider.model_requests == []
    await host.response()
    await host.end_turn()
    assert side_pins(provider) == [slot(1)]


@pytest.mark.parametrize("sign", ["is_processing", "silence"])
async def test_for_a_silent_host_the_server_says_when(connect, provider, llama, monkeypatch, sign):
    monkeypatch.setattr(active_requests, "SILENT_HOST_SECONDS", 0.01)
    host = connect(own_model(provider, False), provider="llama-server")
    if sign == "silence":
        make_idle = llama.stall("GET", "/slots").set
    else:
        llama.busy.add(0)
        make_idle = llama.busy.clear
    await request_with_a_span(host)
    await until(lambda: len(llama.asked("/slots")) > 1)
    assert provider.model_requests == []
    make_idle()
    await until(lambda: provider.model_requests)


async def test_a_request_whose_end_is_never_reported_blocks_nothing(connect, llama, monkeypatch):
    monkeypatch.setattr(active_requests, "REPORTING_HOST_SECONDS", 0.01)
    host = connect(zip_on())
    await host.request("Abandoned.", session_id="other")
    await host.turn(wait=False)
    await host.end_turn()
    assert (await host.zip_status()).traces == 1


async def test_a_waiting_host_is_released_while_another_request_runs(connect, provider, llama):
    host = connect(zip_on(compactor={"timeoutMs": 600}))
    await host.request("A long one.", session_id="other")
    llama.busy = {0}
    assert not (await host.turn()).changed
    assert provider.model_requests == []


async def test_another_kind_of_server_is_not_waited_for(connect, provider, monkeypatch):
    monkeypatch.setattr(active_requests, "SILENT_HOST_SECONDS", 600)
    await request_with_a_span(connect(own_model(provider, False)))
    await until(lambda: provider.model_requests)
    assert side_pins(provider) == [{}]


@pytest.mark.parametrize("count", [1, 2])
async def test_compression_and_compaction_obey_the_same_policy(connect, provider, llama, count):
    llama.slots = count
    host = connect(own_model(provider, "auto"))
    await request_with_a_span(host)
    await host.end_turn()
    result = await host.engine.compact(c.CompactParams(**host.target))
    assert result.strategy == ("model" if count == 2 else "none"), result.reason
    assert side_pins(provider) == ([slot(1)] * 2 if count == 2 else [])


@pytest.mark.parametrize("count", [1, 2])
async def test_a_call_through_the_host_waits_and_can_be_declined(connect, provider, llama, count):
    llama.slots, llama.busy = count, {0}
    settings = own_model(provider, "auto") | {"providers": {}, "compaction": {}}
    host = connect(settings, provider="own")
    await request_with_a_span(host)
    await asyncio.sleep(0.2)
    assert host.completions == []
    await host.end_turn()
    assert len(host.completions) == count - 1
