"""Each call in a user's logs is billed once, and what cannot be read is said."""

import pytest

from tests.cli.made_up import ClaudeCode, Codex, parsed


def codex_session(turns, folder, opening="Hello."):
    log = Codex()
    log.entries[0]["payload"]["cwd"] = folder
    for turn in range(1, turns + 1):
        log.prompt(opening if turn == 1 else f"Part {turn}.")
        log.reply("Done.")
        log.usage(1000 * turn, total=5000 * turn)
    return log


def call_counts(report):
    return [one["outcomes"][0]["callCount"] for one in report["conversations"]]


def test_a_codex_fork_in_another_folder_is_counted_once(turnfold, project):
    codex_session(2, "/shop").save(project / "a.jsonl")
    codex_session(3, "/worktrees/shop").save(project / "b.jsonl")
    codex_session(2, "/shop", opening="Howdy.").save(project / "c.jsonl")
    assert call_counts(turnfold("replay", project, "--json").json) == [2, 1, 2]


def test_an_advisor_is_billed_at_its_own_price_and_does_not_double_the_request(turnfold, project):
    before = {"type": "message", "cache_read_input_tokens": 50_000, "output_tokens": 100}
    advice = {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 51_000}
    after = {"type": "message", "cache_read_input_tokens": 50_000, "input_tokens": 1000}
    summed = {"cache_read_input_tokens": 100_000, "input_tokens": 1000, "output_tokens": 100}
    log = ClaudeCode()
    log.prompt("Go.")
    log.reply("Done.", usage=summed | {"iterations": [before, advice, after]})
    [totals] = turnfold("replay", log.save(project / "log"), "--json").json["totals"]
    assert totals["peak"]["before"] == 50_000
    cost = (100_000 * 0.3 + 1000 * 3 + 100 * 15 + 51_000 * 5) / 1e6
    assert totals["dollars"]["before"] == pytest.approx(cost)


@pytest.mark.parametrize(
    ("broken", "count"),
    [("42", 1), ('{"a": 1}', 1), ('{"type": "user", "message": {}}', 1), ("torn\napart", 2)],
)
def test_each_broken_line_is_counted_aloud(turnfold, project, broken, count):
    lines = ClaudeCode().turns(2, lines=2).text().splitlines()
    text = "\n".join([*lines[:5], broken, *lines[5:], ""])
    assert len(parsed(text).damage) == count
    (project / "log").write_text(text)
    words = turnfold("replay", "log").words
    assert "Line 6 is" in words and f"{count} line" in words


def test_a_broken_line_is_reported_in_a_log_that_adds_nothing_else(turnfold, project):
    log = codex_session(2, "/shop")
    log.save(project / "a.jsonl")
    (project / "b.jsonl").write_text(log.text() + "torn\n")
    assert f"Line {len(log.entries) + 1} is not valid JSON" in turnfold("replay", project).words
