"""What the recorded agent went on to use, and a fold had removed, is charged as read again."""

import json

import pytest

from tests.cli.made_up import Pi, source
from turnfold_core.engine import Engine

LINE = source("part0").splitlines()[7]
PATCH = f"*** Begin Patch\n*** Update File: c0.py\n-{LINE}\n+pass\n*** End Patch"
EDIT = {"path": "c0.py", "oldText": LINE, "newText": "pass"}


def ending_with(*calls, log=None):
    """Six turns that each read a file, and a seventh whose replies have these calls' arguments."""
    log = (log or Pi()).turns(6)
    log.prompt("Now change it.")
    for number, arguments in enumerate(calls):
        log.reply("Working.", [f"last{number}"])
        log.entries[-1]["message"]["content"][1] |= {"name": "edit", "arguments": arguments}
        log.result(f"last{number}", "Done.")
    log.reply("Changed.")
    return log


@pytest.fixture
def totals(turnfold, project):
    def replay(log):
        report = turnfold("replay", log.save(project / "log"), "--strategy", "turns", "--json")
        return report.json["totals"][0]

    return replay


@pytest.mark.parametrize(
    ("arguments", "rounds"),
    [
        (EDIT, 1),
        ({"input": PATCH}, 1),
        ({"input": f"await tools.apply_patch({json.dumps(PATCH)})"}, 1),
        ({"command": "python -c 'part0_x(part0_3(1), part0_4(2))'"}, 0),
        ({"path": "c5.py", "oldText": source("part5").splitlines()[7], "newText": "pass"}, 0),
        ({"path": "new.py", "oldText": "never seen before", "newText": "pass"}, 0),
    ],
    ids=["edit", "patch", "patch in a script", "plain words", "still in view", "never shown"],
)
def test_an_edit_needs_the_lines_that_it_replaces(totals, arguments, rounds):
    assert totals(ending_with(arguments))["rereads"]["count"] == rounds


@pytest.mark.parametrize(("used", "rounds"), [("parseAmount", 0), ("parseAmount(split_sign)", 1)])
def test_one_code_name_is_not_worth_a_read_but_two_are(totals, used, rounds):
    log = Pi()
    log.prompt("Look.")
    log.reply("Reading.", ["money"])
    log.result("money", f"{source('a')}\ndef parseAmount(split_sign): pass\n{source('b')}")
    log.reply("Seen.")
    assert totals(ending_with({"command": used}, log=log))["rereads"]["count"] == rounds


def test_one_round_provides_for_the_replies_ahead(totals):
    later = {"path": "c1.py", "oldText": source("part1").splitlines()[7], "newText": "pass"}
    one, both = totals(ending_with(EDIT)), totals(ending_with(EDIT, later))
    assert both["rereads"]["count"] == 1
    assert both["rereadTokens"] == pytest.approx(2 * one["rereadTokens"], rel=0.01)


def test_the_round_and_its_text_come_out_of_the_saving(totals, turnfold):
    unread = totals(ending_with(EDIT | {"oldText": LINE.upper()}))
    reread = totals(ending_with(EDIT))
    assert reread["dollars"]["before"] == pytest.approx(unread["dollars"]["before"], rel=0.01)
    tokens, write_price, read_price = reread["rereadTokens"], 3.75e-6, 0.3e-6
    assert reread["rereads"]["dollars"] > tokens * write_price > 0
    carried = tokens * read_price  # by the one call after it
    lost = unread["netSaving"] - reread["netSaving"]
    assert lost == pytest.approx(reread["rereads"]["dollars"] + carried, rel=0.02)
    words = turnfold("replay", "log", "--strategy", "turns").words
    assert f"an estimated {tokens:,} tokens" in words and "in 1 extra round ($" in words


@pytest.mark.parametrize(
    "api", ["anthropic-messages", "openai-responses", "openai-completions", "google-generative-ai"]
)
def test_the_engine_sees_the_round_and_later_requests_hold_it(totals, monkeypatch, api):
    shown, transform = [], Engine.transform_request

    def listen(engine, params):
        shown.append(json.dumps(params.body.value()).count(LINE))
        return transform(engine, params)

    monkeypatch.setattr(Engine, "transform_request", listen)
    found = totals(ending_with(EDIT, log=Pi("gpt-5.1", api, "openai")))
    assert len(shown) == found["callCount"] + 1
    assert shown[-3:] == [1, 2, 3]  # the first read, the second, and the edit
