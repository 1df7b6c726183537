"""Subscriptions, other terms for Claude, and what keeping the cache warm would have done."""

import pytest

from tests.cli.made_up import ClaudeCode, Codex, Pi, with_claude_usage
from turnfold_core.engine import Engine

HOUR = 3600


def claude(pause, lifetime=300, turns=12, lines=20):
    return with_claude_usage(ClaudeCode().turns(turns, pause, lines), lifetime=lifetime)


@pytest.fixture
def replay(turnfold, project):
    def run(log, *options):
        path = log.save(project / "log.jsonl")
        totals = turnfold("replay", path, *options, "--json").json["totals"][0]
        return totals, turnfold("replay", path, *options).words

    return run


def test_a_claude_subscriber_is_told_of_the_meter_and_promised_no_dollars(replay):
    totals, words = replay(claude(2 * HOUR, HOUR, lines=600))
    assert totals["netSaving"] > 0.1 * totals["dollars"]["before"]
    assert "of what the plan's meter counted" in words and "Do not expect the dollars" in words
    assert "saved $" not in words and "API prices" in words


def test_the_meter_counts_a_read_as_nearly_free(replay):
    log = ClaudeCode()
    log.prompt("Go.")
    usage = {"cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 1000}
    log.reply("Done.", usage=usage | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}})
    assert replay(log)[0]["meter"]["before"] == pytest.approx((1000 + 1000) * 3e-6)


def test_the_engine_decides_as_for_a_subscriber_and_so_for_their_subagents(
    turnfold, project, monkeypatch
):
    plans, sent = set(), Engine.sent

    def listen(engine, request_id):
        plans.add((found := sent(engine, request_id)).received.endpoint.subscription)
        return found

    monkeypatch.setattr(Engine, "sent", listen)
    for path, log in (("s.jsonl", claude(0, HOUR)), ("s/subagents/a.jsonl", claude(1))):
        for entry in log.entries:
            entry |= {"sessionId": "s", "isSidechain": "/" in path}
        log.save(project / path)
    [agent] = turnfold("replay", project, "--json").json["agents"]
    assert (agent["subscription"], agent["totals"][0]["sessions"]) == ("claude", 2)
    assert plans == {"claude"}


def test_a_chatgpt_subscriber_is_told_that_the_dollars_are_api_prices(replay):
    log = Codex().turns(2)
    log.add("event_msg", type="token_count", rate_limits={"plan_type": "pro"})
    assert "Codex, subscription:" in (words := replay(log)[1])
    assert "The dollars are API prices" in words


def test_an_hours_cache_is_repriced_as_five_minutes_and_back(replay):
    short, long = (replay(claude(600, lifetime))[0]["dollars"] for lifetime in (300, HOUR))
    as_short = replay(claude(600, HOUR), "--claude-plan", "api")[0]
    as_long = replay(claude(600), "--claude-plan", "subscription")[0]
    assert as_short["dollars"] == pytest.approx(short) and "meter" not in as_short
    assert long["before"] <= as_long["dollars"]["before"] < 1.25 * long["before"] < short["before"]


def test_claude_can_be_priced_as_another_model(replay, turnfold):
    sonnet, opus = replay(claude(0))[0], replay(claude(0), "--claude-model", "claude-opus-4-6")[0]
    assert opus["dollars"]["before"] == pytest.approx(sonnet["dollars"]["before"] * 5 / 3)
    assert "no prices" in turnfold("replay", ".", "--claude-model", "x", status=2).output


def test_keeping_warm_is_recommended_where_it_wins(replay):
    totals, words = replay(claude(400))
    warm = totals["keptWarm"]
    assert warm["dollars"]["after"] < 0.5 * totals["dollars"]["after"]
    assert warm["keepAlives"]["count"] > 11  # one in each pause, and more after the last call
    assert "config set cache.keepWarm true" in words


@pytest.mark.parametrize("pause", [0, 5 * HOUR])
def test_it_is_not_where_it_loses_and_the_loss_is_bounded(replay, pause):
    totals, words = replay(claude(pause))
    warm, folded = totals["keptWarm"], totals["dollars"]["after"]
    assert warm["dollars"]["after"] == pytest.approx(folded + warm["keepAlives"]["dollars"])
    assert folded < warm["dollars"]["after"] <= 1.08 * folded
    assert "would not have paid" in words and "config set" not in words


@pytest.mark.parametrize("log", [claude(4000, HOUR), Pi().turns(12, 400)], ids=["plan", "pi"])
def test_it_is_not_priced_where_it_would_never_run(replay, log):
    totals, words = replay(log)
    assert "keptWarm" not in totals and "warm" not in words
