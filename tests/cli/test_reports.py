"""status, explain, model and zip."""

import json
import re
import signal
import subprocess
import sys

from tests.providers import Reply, Usage

HOSTILE = "\x1b[2J[blink]"


def test_status_lists_other_processes_sessions_with_savings_and_reasons(turnfold, converse):
    converse("folded")
    converse(f"short{HOSTILE}", turns=1)
    result = turnfold("status")
    assert re.search(r"folded claude-sonnet-4-6 \d+ d 5 \d \S+k -\d+%", result.words)
    assert "short\\x1b[2J[bli: nothing is folded (no finished turn" in result.words
    assert re.search(r"Input bill \$[\d.]+ saved: \$[\d.]+ with turnfold", result.words)
    assert "\x1b" not in result.output
    assert [one["requests"] for one in turnfold("status", "--json").json["sessions"]] == [1, 5]


def test_status_shows_usage_for_each_compression_model(turnfold, converse, provider):
    provider.respond = lambda request: Reply("A note.", usage=Usage(700, 30))
    converse(settings={"compress": {"strategy": "turns", "model": "ollama/mock"}})
    calls = len(provider.model_requests)
    assert f"ollama/mock compress {calls} {0.7 * calls:.1f}k {30 * calls} unknown" in (
        turnfold("status").words
    )


def test_status_is_about_one_project_from_any_of_its_folders(turnfold, converse, project, tmp_path):
    converse()
    (project / "src").mkdir()
    (tmp_path / "other" / ".git").mkdir(parents=True)
    assert turnfold("status", "--project", "src", "--json").json["sessions"]
    assert not turnfold("status", "--project", tmp_path / "other", "--json").json["sessions"]


def test_watch_reports_each_change_until_interrupted(turnfold, converse):
    command = [sys.executable, "-m", "turnfold", "status", "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["sessions"] == []
            converse(turns=1)
            assert json.loads(process.stdout.readline())["sessions"][0]["sessionId"] == "s1"
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == b""


def test_explain_accounts_for_every_token_of_the_last_request(turnfold, converse):
    spans = converse("first", extra=HOSTILE)
    converse("latest", turns=1)
    assert turnfold("explain", "--json").json["sessionId"] == "latest"
    result = turnfold("explain", "fir", "--show")
    assert f"{spans[0].id} 1 result shortened" in result.words
    assert re.search(r"\d+-\d+ ([\d,]+) \1 kept \w+", result.words)
    assert "Look at part 0. \\x1b[2J[blink]" in result.words
    rows = re.findall(r"^ *(?:\d+-\d+|all)? +([\d,]+) +([\d,]+)  \S", result.stdout, re.MULTILINE)
    *parts, total = [[int(figure.replace(",", "")) for figure in row] for row in rows]
    assert [sum(column) for column in zip(*parts, strict=True)] == total


def test_explain_tells_removed_reasoning_from_the_system_prompt(turnfold, converse):
    def fixed(words):
        return re.search(r"(\d+) \1 kept the system prompt", words)[1]

    converse("plain", turns=1)
    converse("bound", model="claude-opus-5-5")
    words = turnfold("explain", "bound").words
    before, after = re.search(r"([\d,]+) ([\d,]+) kept recent", words).groups()
    assert int(after.replace(",", "")) < int(before.replace(",", ""))
    assert fixed(words) == fixed(turnfold("explain", "plain").words)


def test_explain_needs_one_session(turnfold, converse):
    assert "no request has come" in turnfold("explain", status=1).stderr
    converse("ab1", turns=1)
    converse("ab2", turns=1)
    assert "2 sessions begin with 'ab'" in turnfold("explain", "ab", status=1).stderr
    assert "no session 'x'" in turnfold("explain", "x", status=1).stderr


def test_a_chosen_model_persists_and_a_bad_one_changes_nothing(turnfold):
    assert turnfold("model", "ollama/mock", "--json").json["scope"] == "global"
    assert "has no model 'other'" in turnfold("model", "ollama/other", status=1).stderr
    assert "ANTHROPIC_API_KEY" in turnfold("model", "anthropic/claude-haiku-4-5", status=1).stderr
    assert turnfold("model", "--json").json["model"] == "ollama/mock"
    turnfold("model", "off")
    assert "Compression off" in turnfold("model").words


def test_model_lists_the_choices_to_a_pipe_and_asks_nothing(turnfold):
    assert turnfold("model").words.endswith("Models off builtin llama.cpp/mock ollama/mock")


def test_the_picker_narrows_by_name_and_takes_a_number(turnfold, on_terminal, provider):
    provider.models = [f"model-{n}" for n in range(30)]
    assert "and 42 more" in on_terminal("model", typed="ollama\n3\n")
    assert turnfold("config", "get", "compress.model").stdout == "ollama/model-2\n"


def test_zip_writes_to_the_nearest_file_with_its_section(turnfold):
    def switched(*arguments):
        result = turnfold("zip", *arguments, "--json").json
        return result["enabled"], result["scope"]

    assert switched() == (False, "global")
    assert switched("enable") == (True, "global")
    assert switched("toggle", "project") == (False, "project")
    assert "overrides reasoningZip.enabled" in turnfold("zip", "enable", "global").stderr
    assert switched("toggle") == (True, "project")
    assert "Reasoning zip off" in turnfold("zip", "disable").words


def test_zip_does_not_repeat_a_reason_that_it_has_just_removed(turnfold, converse):
    converse(turns=1)
    assert "Not zipping" not in turnfold("zip", "enable").words


def test_status_gives_each_sessions_own_strategy_project_and_parent(turnfold, converse, project):
    (project / "vendored" / ".git").mkdir(parents=True)
    converse("nested", turns=1, folder=project / "vendored")
    converse("plain", turns=1, settings={"compress": {"model": "builtin", "strategy": "turns"}})
    own = {"compress": {"model": "builtin", "strategy": "adaptive"}}
    converse("own", turns=1, settings=own)
    converse("helper", turns=1, settings=own, parent_session_id="own")
    words = turnfold("status").words
    assert "Compression builtin, strategy adaptive" in words
    assert re.search(r"plain(, nested)?: uses builtin, strategy turns", words)
    assert re.search(r" own claude.* \+ helper claude.* plain claude", words)
    assert "helper: started by own" in words and f"nested: in {project / 'vendored'}." in words


def test_a_commands_default_model_returns_when_the_setting_goes(turnfold, converse, settings):
    settings({"compress": {"model": None}})
    converse(turns=1, settings={"compress": {}}, defaults={"compress": {"model": "builtin"}})
    assert turnfold("status", "--json").json["text"] == "compress: off"
    settings()
    assert turnfold("status", "--json").json["compress"]["model"] == "builtin"


def test_a_pause_shows_at_once_and_for_as_long_as_it_lasts(turnfold, converse):
    converse()
    before = turnfold("status", "--json").json
    turnfold("pause", "s1")
    assert turnfold("status", "--json").json["text"] == "compress: paused"
    assert "Not folding folding is paused" in turnfold("status").words
    turnfold("resume", "s1")
    assert turnfold("status", "--json").json == before
