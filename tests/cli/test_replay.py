import json
import os
import re
import time
from pathlib import Path

import pytest
from rich.console import Console

from tests.cli.made_up import HOSTS, START, ClaudeCode, Codex, GeminiCli, OpenCode, Pi, source
from tests.providers import Reply, Usage
from turnfold.cli.chart import Chart
from turnfold.replay import session
from turnfold_core.engine import Engine
from turnfold_core.formats import APIS
from turnfold_core.protocol import TokenCounts

EXAMPLE = Path(__file__).parents[2] / "examples" / "session.jsonl"
HOSTILE = "\x1b]0;title\x07[bold red]x[/] :smile:"


def lab(provider, **fields):
    models = [{"id": "small", "prices": {"input": 1, "output": 2}}]
    endpoint = {"api": "openai-completions", "baseUrl": provider.base_url("openai-completions")}
    return {"lab": {**endpoint, "models": models, **fields}}


def with_usage(log, prefix=20_000, ratio=1.0, reasoning=0, misses=()):
    """Gives each reply of a pi log the usage of a provider with that tokenizer and a warm cache."""
    replies = [e["message"] for e in log.entries if e.get("message", {}).get("model")]
    cached = 0
    for at, (reply, call) in enumerate(zip(replies, log.read().calls, strict=True)):
        counted = sum(call.target.api.read(item).tokens for item in call.history[: call.length])
        total, read = round(prefix + ratio * counted + reasoning * at), cached * (at not in misses)
        reply["usage"] = {"cacheRead": read, "cacheWrite": total - read, "output": 10 + reasoning}
        cached = total
    return log


@pytest.fixture
def outcome(turnfold, project):
    def replay(log, strategy="turns"):
        path = log.save(project / "log.jsonl")
        report = turnfold("replay", path, "--strategy", strategy, "--json").json
        return report["conversations"][0]["outcomes"][0]

    return replay


def removed(call):
    return call["before"] - call["after"]


def test_both_strategies_save_on_the_example_whatever_the_settings(turnfold, settings, home):
    settings({"compress": {"enabled": False, "keepTurns": 99}})
    report = turnfold("replay", EXAMPLE, "--compare", "--json").json
    assert {totals["strategy"] for totals in report["totals"]} == {"turns", "adaptive"}
    for outcome in report["conversations"][0]["outcomes"]:
        tokens, dollars, calls = outcome["tokens"], outcome["dollars"], outcome["calls"]
        assert sum(call["after"] for call in calls) <= tokens["after"] < 0.9 * tokens["before"]
        assert outcome["peak"]["before"] == calls[-1]["before"] > outcome["peak"]["after"]
        assert outcome["netSaving"] == pytest.approx(dollars["before"] - dollars["after"])
        assert outcome["netSaving"] > 0.05 * dollars["before"]
    assert [file.name for file in home.iterdir()] == ["settings.json"]


def test_as_recorded_is_the_logs_own_usage_at_each_kinds_price(outcome):
    log = Pi("claude-sonnet-4-5")
    log.prompt("Go.")
    log.reply("One.", usage={"input": 10, "cacheWrite": 30_000, "output": 500})
    log.prompt("On.")
    log.reply("Two.", usage={"cacheRead": 30_000, "cacheWrite": 1000, "cacheWrite1h": 1000})
    found = outcome(log)
    assert (found["tokens"], found["outputTokens"]) == ({"before": 61_010, "after": 61_010}, 500)
    cost = (10 * 3 + 30_000 * 3.75 + 500 * 15 + 30_000 * 0.3 + 1000 * 6) / 1e6
    assert found["dollars"] == pytest.approx({"before": cost, "after": cost})
    assert found["reason"]


def test_a_long_request_is_priced_as_one(outcome):
    log = Pi("claude-sonnet-4-5")
    log.prompt("Go.")
    log.reply("Done.", usage={"input": 1000, "cacheRead": 200_000, "output": 1000})
    cost = (1000 * 6 + 200_000 * 0.6 + 1000 * 22.5) / 1e6
    assert outcome(log)["dollars"]["before"] == pytest.approx(cost)


def test_what_is_removed_is_counted_with_the_providers_tokenizer_and_never_from_the_prefix(outcome):
    plain = outcome(with_usage(Pi().turns(8)))["calls"][-1]
    dense = outcome(with_usage(Pi().turns(8), prefix=90_000, ratio=1.6))["calls"][-1]
    assert removed(dense) == pytest.approx(1.6 * removed(plain), rel=0.02)
    assert removed(plain) > 5000 and dense["after"] > 90_000


def test_reasoning_that_the_log_omits_goes_where_a_fold_makes_it_stale(outcome):
    def removed_for(model):
        log = Pi(model).turns(8, lines=1500)
        for reply in (e["message"] for e in log.entries if "model" in e.get("message", {})):
            reply["content"].insert(
                0, {"type": "thinking", "thinking": "", "thinkingSignature": "s"}
            )
        return removed(outcome(with_usage(log, reasoning=300))["calls"][-1])

    # The calls that read a file hide their reasoning in the estimate of the tokenizer.
    stale = removed_for("claude-opus-5-6") - removed_for("claude-sonnet-4-6")
    assert stale == pytest.approx(7 * 300, rel=0.2)


def test_what_the_provider_did_not_count_is_not_saved_again(outcome):
    log = with_usage(Pi().turns(8))
    whole = removed(outcome(log)["calls"][-1])
    log.entries[-1]["message"]["usage"]["cacheRead"] -= 5000
    assert removed(outcome(log)["calls"][-1]) == pytest.approx(whole - 5000, abs=50)


def test_a_miss_in_the_log_is_a_miss_on_both_sides(outcome):
    *_, hit = outcome(with_usage(Pi().turns(8)))["calls"]
    *_, miss = outcome(with_usage(Pi().turns(8), misses=[15]))["calls"]
    assert hit["billBefore"] - hit["billAfter"] == pytest.approx(0.1 * removed(hit))
    assert miss["billAfter"] == pytest.approx(1.25 * miss["after"]) and removed(miss) > 5000


def test_a_fold_breaks_a_cache_that_the_log_shows_warm_however_long_the_pause(outcome):
    *_, folding, _ = outcome(with_usage(Pi().turns(4, pause=7200)))["calls"]
    assert removed(folding) > 0 and folding["billAfter"] > 2 * folding["billBefore"]
    assert folding["billAfter"] < 0.1 * 20_000 + 1.25 * (folding["after"] - 20_000) + 50


@pytest.mark.parametrize(
    "api", ["anthropic-messages", "openai-responses", "openai-completions", "google-generative-ai"]
)
def test_the_engine_is_told_the_usage_of_what_it_sent(outcome, monkeypatch, api):
    told, on_response = [], Engine.on_response

    def listen(engine, params):
        told.append(APIS[api].usage(params.usage))
        return on_response(engine, params)

    monkeypatch.setattr(Engine, "on_response", listen)
    calls = outcome(with_usage(Pi("gpt-5.1", api, "openai").turns(6)))["calls"]
    assert [usage.all_input_tokens for usage in told] == [call["after"] for call in calls]
    assert removed(calls[-1]) > 5000
    assert told[-1].cache_read_tokens == pytest.approx(calls[-2]["after"], abs=10)


def test_without_usage_the_cache_lasts_as_long_as_its_marker_says(outcome):
    first, warm, cold, _ = outcome(Pi().turns(2, pause=400))["calls"]
    fresh = warm["before"] - first["before"]
    assert warm["billBefore"] == pytest.approx(0.1 * first["before"] + 1.25 * fresh)
    assert cold["billBefore"] == pytest.approx(1.25 * cold["before"])


def test_the_engines_work_grows_in_step_with_a_long_history(outcome, monkeypatch):
    whole = outcome(Pi().turns(60), "adaptive")
    shown, transform = [], Engine.transform_request

    def count(engine, params):
        shown.append(len(params.body.members["messages"].items))
        return transform(engine, params)

    monkeypatch.setattr(Engine, "transform_request", count)
    monkeypatch.setattr(session, "MESSAGES_PER_CALL", 50)
    sampled = outcome(Pi().turns(60), "adaptive")
    assert sum(shown) <= 50 * 120 and max(shown) > 200
    assert sampled["dollars"]["before"] == whole["dollars"]["before"] > whole["dollars"]["after"]
    assert sampled["dollars"]["after"] == pytest.approx(whole["dollars"]["after"], rel=0.1)


def test_a_folder_is_reported_by_agent_and_project(turnfold, project):
    for host in HOSTS:
        log = host()
        log.prompt(f"Help me with {host.__name__}, " + "at great length " * 9)
        log.reply("Gladly.")
        log.turns(8, pause=3600, lines=400).save(project / f"{host.__name__}.jsonl")
    local = Pi("some-local-model", "openai-completions", "llama.cpp")
    local.turns(8, pause=3600, lines=400).save(project / "local.jsonl")
    (project / "cut.jsonl").write_text(Pi().turns(1).text() + '{"type": "mess')
    (project / "package.json").write_text('{"name": "x"}')
    (project / "broken.json").write_text("{")
    result = turnfold("replay", project)
    bills = r"\$\d\.\d\d \$\d\.\d\d -\d+%"
    for host in HOSTS:
        row = rf"2026-09-2\d Help me with {host.__name__}, [^$]* 17 {bills}"
        assert re.search(row, result.words)
    assert re.search(rf"Claude Code in /project 17 {bills}", result.words)
    assert re.search(r"Look at part 0\. 16 no price -\d+%", result.words)
    assert re.search(rf"All 7 103 {bills}", result.words)
    assert "No prices are known for some-local-model, so the dollars leave out" in result.words
    assert re.search(r"without prices too, the input bill would have been \d+% lower", result.words)
    assert "cut.jsonl: Line 6 is half written" in result.words
    assert "broken.json: it is not valid JSON" in result.words
    assert "Passed over 1 file" in result.words
    assert re.search(r"Codex: .*? would have saved \$[\d.]+, \d+% of the bill", result.words)


def test_long_sessions_have_totals_of_their_own_and_small_ones_share_a_row(turnfold, project):
    for n in range(12):
        Pi().turns(1, lines=1).save(project / f"{n}.jsonl")
    Pi().turns(50, lines=1).save(project / "long.jsonl")
    Codex().turns(49, lines=1).save(project / "codex.jsonl")
    report = turnfold("replay", project, "--json").json
    sizes = {
        agent["agent"]: [
            (t["sessions"], t["callCount"]) for t in agent["totals"] + agent["longTotals"]
        ]
        for agent in report["agents"]
    }
    assert sizes == {"Codex": [(1, 98)], "pi": [(13, 124), (1, 100)]}
    assert report["longTotals"] == report["agents"][1]["longTotals"]
    words = turnfold("replay", project).words
    assert "3 smaller sessions 6 $" in words and "100+ calls 1 100 $" in words


def test_calls_that_a_fork_copied_are_counted_once(turnfold, project):
    with_usage(Pi().turns(2)).save(project / "a.jsonl")
    with_usage(Pi().turns(3)).save(project / "b.jsonl")
    with_usage(Pi().turns(1)).save(project / "c.jsonl")
    report = turnfold("replay", project, "--json").json
    alone = turnfold("replay", project / "b.jsonl", "--json").json
    assert [one["outcomes"][0]["callCount"] for one in report["conversations"]] == [4, 2]
    assert report["totals"][0]["dollars"] == pytest.approx(alone["totals"][0]["dollars"])


@pytest.fixture
def user(tmp_path, monkeypatch):
    """An empty home folder."""
    for name in (
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "GEMINI_CLI_HOME",
        "XDG_DATA_HOME",
        "PI_CODING_AGENT_DIR",
    ):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    return tmp_path / "user"


def test_with_no_path_it_finds_each_agents_logs(turnfold, user, monkeypatch):
    assert "found no agent's logs" in turnfold("replay", status=1).output
    monkeypatch.setenv("CODEX_HOME", str(user / "elsewhere"))
    for host, path in [
        (ClaudeCode, ".claude/projects/-shop/s.jsonl"),
        (ClaudeCode, ".claude/projects/-shop/s/subagents/agent-1.jsonl"),
        (Codex, "elsewhere/sessions/2026/09/21/rollout.jsonl"),
        (GeminiCli, ".gemini/tmp/shop/chats/session-1.jsonl"),
        (Pi, ".pi/agent/sessions/--shop--/s.jsonl"),
    ]:
        old = host().turns(1, lines=1).save(user / path)
    OpenCode().turns(1, lines=1).store(user / ".local/share/opencode/opencode.db", "s")
    (user / ".local/share/opencode/auth.json").write_text("Not to be read.")

    def found(*options):
        report = turnfold("replay", "--json", *options).json
        assert not report["skipped"]
        return {agent["agent"]: agent["totals"][0]["sessions"] for agent in report["agents"]}

    recent = {"Claude Code": 2, "Codex": 1, "Gemini CLI": 1}
    assert found() == recent | {"OpenCode": 1, "pi": 1}
    os.utime(old, (START, START))
    monkeypatch.setattr(time, "time", lambda: START + 3 * 86400)
    assert found("--days", 2) == recent


def test_a_loss_is_said_plainly(turnfold, project):
    log = Pi().turns(4).save(project / "hurried.jsonl")
    words = turnfold("replay", log, "--strategy", "turns").words
    assert re.search(r"with output \$[\d.]+ \$[\d.]+ \+\d+%", words)
    assert re.search(r"raised your costs by \$[\d.]+, \d+% of the bill. Do not use it", words)


def test_a_small_saving_is_not_sold_as_one(turnfold, project):
    log = with_usage(Pi().turns(12, lines=600), prefix=2000, misses=range(24))
    log.entries[-1]["message"]["usage"]["output"] = 10**7
    words = turnfold("replay", log.save(project / "log"), "--strategy", "turns").words
    assert "will not save you money to speak of" in words and "would gain is room" in words


def test_forms_are_shown_as_text_from_both_sides_of_a_compaction(on_terminal, project):
    log = Pi(model=f"m{HOSTILE}")
    log.prompt("Build it.")
    log.reply("Building.", ["build"])
    log.entries[-1]["message"]["content"][1] |= {"name": "bash", "arguments": {"command": "make"}}
    log.result("build", f"{source('early', 300)}\nEarly {HOSTILE}")
    log.reply("Built.")
    log.turns(4).add("compaction", summary="Later.", firstKeptEntryId="none")
    path = log.turns(4).save(project / "a[b].jsonl")
    screen = on_terminal("replay", path, "--show", "--strategy", "turns", NO_COLOR="1")
    assert (
        "Early \\x1b]0;title\\x07[bold red]x[/] :smile:" in screen and screen.count("left out") == 3
    )
    assert "\x1b]" not in screen and "\x07" not in screen
    assert not re.search(r"\x1b\[[\d;]*3\d[;m]", screen)
    assert "compacted its history after call 10." in screen
    assert "100%" in screen and "█" in screen


def test_a_real_model_writes_the_forms_and_is_paid_from_the_saving(
    turnfold, settings, provider, project
):
    settings({"providers": lab(provider)})
    provider.respond = lambda request: Reply("The model's note.", usage=Usage(1000, 100))
    log = Pi().turns(6, pause=3600).save(project / "log.jsonl")
    options = ("--model", "lab/small", "--strategy", "turns", "--show", "--json")
    report = turnfold("replay", log, *options).json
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
    log = Pi().turns(4).save(project / "log")
    result = turnfold("replay", log, "--model", "openai/small", "--strategy", "turns")
    assert "for 1 call to openai/small" in result.words
    assert [request.headers.get("authorization") for request in provider.requests] == [None]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["notes.txt"], 1, "notes.txt: it is not valid JSON"),
        (["notes.txt", "--model", "nobody/m"], 1, "no provider is named 'nobody'"),
        (["--model", "lab/small"], 2, "name the logs to send"),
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
