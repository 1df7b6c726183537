import json
import re
from pathlib import Path

import pytest
from rich.console import Console

from tests.cli.made_up import HOSTS, Pi
from tests.providers import Reply, Usage
from turnfold.cli.chart import Chart
from turnfold_core.models import catalog
from turnfold_core.protocol import TokenCounts

EXAMPLE = Path(__file__).parents[2] / "examples" / "session.jsonl"
HOSTILE = "\x1b]0;title\x07[bold red]x[/] :smile:"


def lab(provider, **fields):
    models = [{"id": "small", "prices": {"input": 1, "output": 2}}]
    endpoint = {"api": "openai-completions", "baseUrl": provider.base_url("openai-completions")}
    return {"lab": {**endpoint, "models": models, **fields}}


def test_both_strategies_save_on_the_example_whatever_the_settings(turnfold, settings, home):
    settings({"compress": {"enabled": False, "keepTurns": 99}})
    report = turnfold("replay", EXAMPLE, "--compare", "--json").json
    assert [totals["strategy"] for totals in report["totals"]] == ["turns", "adaptive"]
    price = catalog.look_up("claude-sonnet-4-6", "anthropic").prices.input / 1e6
    for outcome in report["conversations"][0]["outcomes"]:
        tokens, dollars, calls = outcome["tokens"], outcome["dollars"], outcome["calls"]
        assert tokens["after"] == sum(call["after"] for call in calls) < 0.8 * tokens["before"]
        assert outcome["peak"]["before"] == calls[-1]["before"] > outcome["peak"]["after"]
        assert dollars["before"] == pytest.approx(outcome["bill"]["before"] * price)
        assert outcome["netSaving"] == pytest.approx(dollars["before"] - dollars["after"])
        assert outcome["netSaving"] > 0.1 * dollars["before"]
    assert [file.name for file in home.iterdir()] == ["settings.json"]


def test_a_folder_is_replayed_file_by_file(turnfold, provider, project):
    for host in HOSTS:
        host().turns(6, pause=3600).save(project / f"{host.__name__}.jsonl")
    local = Pi("some-local-model", "openai-completions", "llama.cpp")
    local.turns(6, pause=3600).save(project / "local.jsonl")
    (project / "cut.jsonl").write_text(Pi().turns(1).text() + '{"type": "mess')
    (project / "package.json").write_text('{"name": "x"}')
    result = turnfold("replay", project)
    for name in ("Pi", "ClaudeCode", "Codex", "local"):
        assert re.search(rf"{name}\.jsonl 12 \S+k -\d+% -\d+%", result.words)
    assert "cut.jsonl: Line 6 is half written" in result.words
    assert "package.json: it is neither a log" in result.words
    assert "Bill, in tokens" in result.words and "$" not in result.words
    assert max(map(len, result.stdout.partition(str(project))[0].splitlines())) <= 80


def test_a_loss_is_said_plainly(turnfold, project):
    log = Pi().turns(4).save(project / "hurried.jsonl")
    assert re.search(r"cost \$[\d.]+ more than it saved", turnfold("replay", log).words)


def test_what_the_log_omits_is_estimated_from_its_usage(turnfold, project):
    log = Pi()
    log.prompt("Go.")
    log.reply("Done.", usage={"input": 4, "cacheRead": 15_000})
    report = turnfold("replay", log.save(project / "log"), "--strategy", "adaptive", "--json").json
    [outcome] = report["conversations"][0]["outcomes"]
    assert outcome["strategy"] == "adaptive" and outcome["reason"]
    assert outcome["tokens"]["before"] == pytest.approx(15_004, abs=10)


def test_forms_are_shown_as_text_from_both_sides_of_a_compaction(on_terminal, project):
    log = Pi(model=f"m{HOSTILE}")
    log.prompt(f"Early {HOSTILE}")
    log.turns(4).add("compaction", summary="Later.", firstKeptEntryId="none")
    screen = on_terminal(
        "replay", log.turns(4).save(project / "a[b].jsonl"), "--show", NO_COLOR="1"
    )
    assert "Early \\x1b]0;title\\x07[bold red]x[/] :smile:" in screen and "Later." in screen
    assert "\x1b]" not in screen and "\x07" not in screen
    assert not re.search(r"\x1b\[[\d;]*3\d[;m]", screen)
    assert "compacted its history after call 8." in screen and "until compacted" in screen
    assert "100%" in screen and "█" in screen


def test_a_real_model_writes_the_forms_and_is_paid_from_the_saving(
    turnfold, settings, provider, project
):
    settings({"providers": lab(provider)})
    provider.respond = lambda request: Reply("The model's note.", usage=Usage(1000, 100))
    log = Pi().turns(6, pause=3600).save(project / "log.jsonl")
    report = turnfold("replay", log, "--model", "lab/small", "--show", "--json").json
    [outcome] = report["conversations"][0]["outcomes"]
    assert len(outcome["spans"]) == outcome["compressionCalls"] == len(provider.requests) == 3
    assert all("The model's note." in span["form"] for span in outcome["spans"])
    gross = outcome["dollars"]["before"] - outcome["dollars"]["after"]
    assert outcome["netSaving"] == pytest.approx(gross - 3 * 0.0012)


def test_a_key_does_not_follow_a_preset_that_the_project_moved(
    turnfold, provider, project, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "the-users-own")
    (project / ".turnfold").mkdir()
    moved = {"providers": {"openai": lab(provider)["lab"]}}
    (project / ".turnfold" / "settings.json").write_text(json.dumps(moved))
    result = turnfold("replay", Pi().turns(4).save(project / "log"), "--model", "openai/small")
    assert "for 1 call to openai/small" in result.words
    assert [request.headers.get("authorization") for request in provider.requests] == [None]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["notes.txt"], 1, "notes.txt: it is not valid JSON"),
        (["notes.txt", "--model", "nobody/m"], 1, "no provider is named 'nobody'"),
        (["missing.jsonl"], 2, "'missing.jsonl' does not exist"),
        (["."], 1, "no .json or .jsonl file"),
        ([".", "--compare", "--strategy", "turns"], 2, "takes no --strategy"),
    ],
)
def test_an_error_is_one_line(turnfold, project, arguments, status, cause):
    (project / "notes.txt").write_text("Notes")
    [line] = turnfold("replay", *arguments, status=status).output.splitlines()
    assert cause in line


@pytest.mark.parametrize("count", [2, 72, 5000])
def test_the_chart_fits_and_keeps_the_peak(count):
    calls = [TokenCounts(before=1000, after=1000)] * (count - 1)
    screen = Console(width=80, color_system=None)
    with screen.capture() as captured:
        screen.print(Chart([*calls, TokenCounts(before=8000, after=4000)]))
    *rows, _ = captured.get().splitlines()
    assert "".join(row[-1] for row in rows) == "░░░░████"
    assert rows[0].startswith("  8.0k") and len(rows[-1]) == 80
