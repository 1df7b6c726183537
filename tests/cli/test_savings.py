"""`savings`, `statusline`, and the line with which `run` ends."""

import json
import subprocess
import sys
import time
from datetime import date, timedelta

import pytest

from turnfold.cli.savings_line import closing_line
from turnfold.service.visits import Visit

DAY_MS = 86_400_000
OAUTH = {"anthropic-beta": "oauth-2025-04-20"}


def days_ago(days):
    return time.time() * 1000 - days * DAY_MS


@pytest.fixture
def worked(converse, tmp_path):
    """Three agents' sessions in two projects, the oldest 40 days ago."""
    (other := tmp_path / "other" / ".git").mkdir(parents=True)
    converse("old", agent="pi", timestamp=days_ago(40))
    converse("main", agent="Claude Code", timestamp=days_ago(2))
    converse("helper", agent="Claude Code", timestamp=days_ago(2), parent_session_id="main")
    converse("far", folder=other.parent, agent="Codex", timestamp=days_ago(0))
    return other.parent


def test_savings_cover_every_project_for_thirty_days(turnfold, worked, project):
    savings = turnfold("savings", "--json").json
    total = savings["total"]
    assert (total["sessions"], total["requests"]) == (2, 15)
    for key, names in [
        ("byDay", [str(date.today() - timedelta(2)), str(date.today())]),
        ("byProject", [str(project), str(worked)]),
        ("byAgent", ["Claude Code", "Codex"]),
    ]:
        assert [group["name"] for group in savings[key]] == names
        assert sum(one["bill"]["after"] for one in savings[key]) == pytest.approx(
            total["bill"]["after"]
        )
    main = next(
        s for s in turnfold("status", "--json").json["sessions"] if s["sessionId"] == "main"
    )
    assert savings["byAgent"][0]["bill"] == pytest.approx(main["bill"])
    assert turnfold("savings", "--days", 60, "--json").json["total"]["requests"] == 20
    assert turnfold("savings", "--days", 1, "--json").json["total"]["requests"] == 5


def test_the_report_has_a_bar_for_each_day(turnfold, worked):
    shown = turnfold("savings")
    assert "15 requests in 2 sessions, in the last 30 days" in shown.words
    assert turnfold("savings", "--json").json["total"]["bill"]["text"] in shown.words
    two_sessions, one = (line.count("█") for line in shown.output.splitlines() if "│" in line)
    assert two_sessions > one > 0


def test_without_a_request_it_says_how_to_begin(turnfold):
    assert "turnfold run" in turnfold("savings").words
    assert "--days" in turnfold("savings", "--days", 0, status=2).words


@pytest.mark.parametrize("command", ["savings", "status", "explain"])
def test_a_subscriber_is_not_told_to_expect_the_dollars(turnfold, converse, command):
    converse(headers=OAUTH, timestamp=days_ago(0))
    shown = turnfold(command).words
    assert "at API prices" in shown and "a Claude subscriber does not pay" in shown


def test_an_unknown_price_says_how_to_set_one_and_that_works(turnfold, converse):
    converse("before", model="acme-1", timestamp=days_ago(0))
    advice = turnfold("savings").words
    assert "No price for acme-1" in advice
    models = json.loads(
        advice[advice.index("[{") : advice.index("}]") + 2].replace("NAME", "acme-1")
    )
    converse(
        "after",
        model="acme-1",
        timestamp=days_ago(0),
        settings={"providers": {"openai": {"models": models}}},
    )
    assert turnfold("savings", "--json").json["total"]["bill"]["after"] > 0


def test_the_closing_line_tells_of_this_run_alone(turnfold, converse, project):
    visits, now = [Visit(project, "s1")], time.time()
    converse(timestamp=days_ago(1))
    assert "answered no request" in closing_line(visits, now)
    converse("another", timestamp=now * 1000)
    converse(turns=1, timestamp=now * 1000)
    reason = turnfold("explain", "s1", "--json").json["reason"]
    assert closing_line(visits, now) == f"turnfold: nothing was folded ({reason})."
    bill = turnfold("explain", "another", "--json").json["bill"]
    assert bill["text"] in closing_line([Visit(project, "another")], now)


def test_the_closing_line_promises_a_claude_subscriber_no_dollars(converse, project):
    converse(headers=OAUTH)
    line = closing_line([Visit(project, "s1")], 0)
    assert "fewer tokens in 5 requests" in line and "$" not in line


def statusline(project):
    """The line, and whether the engine was loaded for it."""
    command = [sys.executable, "-X", "importtime", "-m", "turnfold", "statusline"]
    given = json.dumps({"session_id": "s1", "cwd": str(project)})
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
    return done.stdout.strip(), "pydantic" in done.stderr


def test_the_status_line_needs_no_engine_until_another_process_changes_it(
    turnfold, converse, project
):
    assert statusline(project) == ("compress: no request yet", False)
    converse()
    converse("helper", parent_session_id="s1")
    line, loads_engine = statusline(project)
    assert turnfold("explain", "s1", "--json").json["bill"]["text"] in line and not loads_engine
    turnfold("pause")
    assert statusline(project)[0].startswith("compress: paused")
