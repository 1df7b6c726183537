"""A lesson needs evidence, is bounded by what is known of the model, and is tried again."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.providers import overflow
from tests.repair.gateway import (
    ANTHROPIC,
    CHAT,
    FOLD,
    FOR_ROOM,
    GEMINI,
    MARKED,
    RESPONSES,
    Client,
    Gateway,
    agent_for,
    newest_result,
    with_history,
)
from turnfold_core.runtime import paths

DAY = 86400
TOO_MUCH_OUTPUT = (
    "This endpoint's maximum context length is 128000 tokens. However, you requested about 137000"
    " tokens (9000 of text input, 128000 in the output)."
)
HTML_413 = 413, "<html><h1>413 Request Entity Too Large</h1><hr>nginx</html>"
ODD_REPLIES = [
    (400, {"error": {"message": TOO_MUCH_OUTPUT}}),
    HTML_413,
    (400, {"error": {"message": "Your input exceeds the context window of this model."}}),
    (400, {"error": {"message": "prompt is too long: 9000 tokens > 8000 maximum"}}),
    (400, {"error": {"message": "prompt is too long: 910000 tokens > 128000 maximum"}}),
]


def limited(window, wording=None):
    gateway = Gateway()
    gateway.rules.context_window, gateway.rules.overflow_wording = window, wording
    return gateway


async def refusals_of(client, agent):
    """How many times the provider refuses a request that it serves in the end."""
    before = len(client.gateway.seen)
    assert (await client.call(agent)).is_success
    return len(client.gateway.seen) - before - 1


@pytest.mark.parametrize("odd", ODD_REPLIES)
async def test_one_odd_reply_changes_no_later_session(project, odd):
    gateway = Gateway()
    gateway.odd_replies.append(odd)
    async with Client(project, gateway, FOR_ROOM) as client:
        await client.call(with_history("first", 1, model="gpt-5.5", lines=800))
    async with Client(project, gateway, FOR_ROOM) as client:
        for later in ("first", "second"):  # the very same history, and another
            agent = with_history(later, 1, model="gpt-5.5", lines=800)
            agent.session = f"later {later}"
            assert not (await client.transform(agent)).changed
        assert not (await client.transform(with_history("long", 120, model="gpt-5.5"))).changed


async def test_a_host_that_asks_for_too_much_output_hears_so(project):
    gateway = Gateway()
    gateway.odd_replies.append(ODD_REPLIES[0])
    async with Client(project, gateway, FOR_ROOM) as client:
        response = await client.call(with_history("s", 6))
        assert (gateway.statuses, client.lessons()) == ([400], {})
    assert "128000 in the output" in response.text


async def test_the_room_for_output_shapes_the_retry_and_only_the_window_is_learnt(project):
    words = "input length and `max_tokens` exceed context limit: 20000 + 12000 > 30000"
    gateway = limited(18_000)
    gateway.odd_replies.append((400, words))
    async with Client(project, gateway, FOR_ROOM) as client:
        assert await refusals_of(client, with_history("s", 13)) == 1
        assert client.lessons()["input_limit"].value == 30_000


async def test_an_unread_result_is_cut_only_after_that_very_request_was_refused_for_size(project):
    gateway = limited(9000)
    async with Client(project, gateway, FOR_ROOM) as client:
        for session in ("first", "second"):
            agent = with_history(session, 1, lines=1200)
            result = newest_result(agent)
            assert await refusals_of(client, agent) == 1
            assert result in json.dumps(gateway.seen[-2][1]) and FOLD in gateway.last


async def test_a_retry_for_another_cause_withholds_nothing(project):
    gateway = Gateway(refuses={"markers"}, style="plain")
    async with Client(project, gateway) as client:
        agent = agent_for("s", RESPONSES, MARKED)
        await client.turn(agent)
        agent.prompt("More.")
        agent.step("read", {"path": "big.py"}, "x = f(1, 2)\n" * 1500)
        result = newest_result(agent)
        assert (await client.call(agent, context_window=6000)).is_success
    assert gateway.statuses[-2:] == [400, 200] and result in gateway.last


@pytest.mark.parametrize("wording", ["copilot", "kimi", "mistral", "together", "xai", "qwen", None])
async def test_a_stated_limit_holds_for_every_session_and_is_tried_again(project, wording):
    async with Client(project, limited(14_000, wording), FOR_ROOM) as client:
        assert await refusals_of(client, with_history("a", 12)) == 1
        assert await refusals_of(client, with_history("b", 12)) == 0
        client.clock += DAY
        assert await refusals_of(client, with_history("c", 12)) == 1
        client.clock += 6 * DAY
        assert await refusals_of(client, with_history("d", 12)) == 0
        client.clock += DAY
        client.gateway.rules.context_window = None
        await client.call(with_history("e", 12))
        assert FOLD not in client.gateway.last and "input_limit" not in client.lessons()


@pytest.mark.parametrize("wording", [w for w, text in overflow.WORDINGS.items() if "{" not in text])
async def test_a_limit_without_a_figure_must_be_met_twice(project, wording):
    async with Client(project, limited(14_000, wording), FOR_ROOM) as client:
        assert [await refusals_of(client, with_history(name, 10)) for name in "abc"] == [1, 1, 0]


async def test_a_limit_that_is_only_suspected_shapes_nothing_but_the_retry(project):
    async with Client(project, Gateway(), FOR_ROOM) as client:
        client.gateway.odd_replies.append(HTML_413)
        agent = with_history("s", 10)
        assert await refusals_of(client, agent) == 1
        folds = client.gateway.last.count(FOLD)
        await client.turn(agent, reads=10)
        assert client.gateway.last.count(FOLD) == folds > 0


async def test_a_larger_request_that_is_served_wipes_out_the_suspicion(project):
    async with Client(project, Gateway(), FOR_ROOM) as client:
        for name in "ab":
            client.gateway.odd_replies.append(HTML_413)
            assert await refusals_of(client, with_history(name, 10)) == 1
            assert "byte_limit" in client.lessons()
            await client.call(with_history(f"larger {name}", 11))
            assert "byte_limit" not in client.lessons()


@pytest.mark.parametrize("api", [CHAT, ANTHROPIC, GEMINI])
async def test_a_limit_far_below_the_models_holds_only_where_it_was_met(project, api):
    async with Client(project, limited(14_000), FOR_ROOM) as client:
        client.target = {"context_window": 1_000_000}
        agent = with_history("a", 12, api)
        assert await refusals_of(client, agent) == 1
        await client.turn(agent, reads=12)
        assert client.gateway.statuses.count(400) == 1
        assert not (await client.transform(with_history("b", 12, api))).changed


async def test_a_guess_that_is_still_too_large_goes_lower_when_the_host_asks_again(project):
    async with Client(project, limited(9000, "bedrock"), FOR_ROOM) as client:
        agent = with_history("s", 1, lines=1700)
        outcomes = [(await client.call(agent)).status_code for _ in range(2)]
    assert outcomes == [400, 200]


async def test_two_projects_in_one_process_keep_each_others_lessons(project, tmp_path):
    (other := tmp_path / "other").joinpath(".git").mkdir(parents=True)
    gateway = limited(14_000)
    async with Client(project, gateway, FOR_ROOM) as north, Client(other, gateway) as south:
        north.target = south.target = {"context_window": 100_000}
        await south.turn(agent := agent_for("south", CHAT, MARKED))
        await north.call(with_history("north", 12, CHAT, MARKED))
        gateway.refuses, gateway.style = {"markers"}, "wrapped"
        await south.turn(agent)
        assert {"input_limit", "markers"} <= north.lessons().keys()
        for client in (north, south):
            assert await refusals_of(client, with_history(str(id(client)), 12, CHAT, MARKED)) == 0


async def test_a_lesson_that_is_learnt_while_the_store_is_busy_is_kept(project, monkeypatch):
    monkeypatch.setattr("turnfold_core.store.connections.PATIENCE_SECONDS", 0.05)
    async with Client(project, limited(14_000), FOR_ROOM) as client:
        await client.call(with_history("warm-up", 0))
        with closing(sqlite3.connect(paths.store())) as holder:
            holder.execute("BEGIN IMMEDIATE")
            assert await refusals_of(client, with_history("a", 12)) == 1
    async with Client(project, limited(14_000), FOR_ROOM) as client:
        assert await refusals_of(client, with_history("b", 12)) == 0
