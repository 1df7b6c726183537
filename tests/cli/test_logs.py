import gzip
import json

import pytest
import zstandard

from tests.cli.made_up import HOSTS, START, ClaudeCode, Codex, Pi, bodies
from tests.providers import APIS, Agent
from turnfold.replay import entries, logs
from turnfold.replay.logs.dialogue import INTERRUPTED
from turnfold_core.protocol import UserError

each_host = pytest.mark.parametrize("host", HOSTS)


def last_request(log):
    return json.dumps(bodies(log.read())[-1])


def parsed(text):
    return logs.recording_of(entries.parse(text))


@each_host
def test_each_reply_is_one_call_on_the_logs_clock(host):
    recording = host().turns(3, pause=600, lines=2).read()
    assert [call.begins_turn for call in recording.calls] == [True, False] * 3
    seconds = [call.timestamp / 1000 - START for call in recording.calls]
    assert [int(moment // 600) for moment in seconds] == [1, 1, 2, 2, 3, 3]
    last = json.dumps(bodies(recording)[-1])
    assert "part2_1" in last and "Part 1 is fine" in last and "Part 2 is fine" not in last


@each_host
def test_calls_share_their_encoded_messages(host):
    first, *_, last = host().turns(2, lines=2).read().calls
    assert first.history[0] is last.history[0]


@each_host
def test_an_interrupted_call_gets_a_result_and_a_stray_result_is_dropped(host):
    log = host()
    log.prompt("Go.")
    log.reply("Reading.", ["open"])
    log.result("never-made", "stray")
    log.prompt("Stop.")
    log.reply("Stopped.")
    request = last_request(log)
    assert request.index(INTERRUPTED) < request.index("Stop.") and "stray" not in request


@each_host
def test_a_half_written_last_line_is_left_out(host, tmp_path):
    log = host().turns(2, lines=2)
    expected = bodies(log.read())
    log.prompt("café")
    data = log.text().encode()
    (tmp_path / "log").write_bytes(data[: data.rindex("é".encode()) + 1])
    recording = logs.read(tmp_path / "log")
    assert bodies(recording) == expected
    assert recording.damage == [f"Line {len(log.entries)} is half written, and was left out."]


@each_host
def test_a_damaged_line_does_not_cut_off_what_came_before(host):
    lines = host().turns(3, lines=2).text().splitlines()
    at = next(n for n, line in enumerate(lines) if "Part 1 is fine" in line)
    lines[at] = lines[at][:40]
    recording = parsed("\n".join(lines))
    assert "Look at part 0" in json.dumps(bodies(recording)[-1])
    assert recording.damage == [f"Line {at + 1} is not valid JSON, and was left out."]


SAVINGS = {
    "bom": lambda log: log.text().encode("utf-8-sig"),
    "utf-16": lambda log: log.text().encode("utf-16"),
    "crlf and blank lines": lambda log: log.text().replace("\n", "\r\n\r\n").encode(),
    "pretty": lambda log: "\n".join(json.dumps(e, indent=2) for e in log.entries).encode(),
    "array": lambda log: json.dumps(log.entries, indent=1).encode(),
    "log.gz": lambda log: gzip.compress(log.text().encode()),
    "log.zst": lambda log: zstandard.compress(log.text().encode()),
}


@each_host
@pytest.mark.parametrize("name", SAVINGS)
def test_a_log_reads_the_same_however_it_was_saved(host, name, tmp_path):
    log = host()
    log.prompt("naïve\u2028line")
    (tmp_path / name).write_bytes(SAVINGS[name](log.turns(2, lines=2)))
    recording = logs.read(tmp_path / name)
    assert (bodies(recording), recording.damage) == (bodies(log.read()), [])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "it is empty"),
        ("[1, 2]", "no JSON object"),
        ("# Notes\n", "not valid JSON.*line 1"),
        ('{"messages": [\n  {"role": "user",', "not valid JSON.*line 2"),
        ("[" * 100_000, "not valid JSON"),
        ('{"name": "x"}', "neither a log"),
        (Pi().text(), "holds no call"),
        (Pi().turns(1).text() * 2, "second session begins on line 6"),
        (Pi().turns(1).text().replace('"toolCallId"', '"x"'), "line 4 .*'toolCallId' is missing"),
        (Codex().turns(1).text().replace("2026-", "soon "), "line 3 .*soon"),
        ('{"messages": []}\n{"messages": []}', "more than one request"),
        ('{"input": [], "previous_response_id": "r"}', "provider holds part"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_replayed_says_why(text, reason):
    with pytest.raises(UserError, match=reason):
        parsed(text)


def test_a_file_past_the_limit_is_refused_even_when_packed(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "LARGEST", 1 << 20)
    (tmp_path / "log.gz").write_bytes(gzip.compress(b" " * (2 << 20)))
    with pytest.raises(UserError, match="larger than 1 MB"):
        logs.read(tmp_path / "log.gz")


@pytest.mark.parametrize("host", [Pi, ClaudeCode])
def test_only_the_active_branch_is_replayed(host):
    log = host().turns(1, lines=2)
    fork = log.leaf
    log.prompt("A wrong turn.")
    log.reply("Abandoned.")
    log.leaf = fork
    log.prompt("The right turn.")
    log.reply("Kept.")
    recording = log.read()
    assert len(recording.calls) == 3 and "wrong" not in json.dumps(bodies(recording))
    assert recording.notes == ["Left out: 2 entries on abandoned branches."]


@pytest.mark.parametrize("host", [Pi, ClaudeCode])
def test_the_cache_marker_moves_to_the_end_of_each_request(host):
    for body in bodies(host().turns(2, lines=2).read()):
        assert json.dumps(body).count("cache_control") == 1
        assert body["messages"][-1]["content"][-1]["cache_control"]["ttl"] == "5m"


@pytest.mark.parametrize(
    ("host", "usage"),
    [
        (Pi, {"input": 5, "cacheWrite": 900, "cacheWrite1h": 900}),
        (
            ClaudeCode,
            {
                "input_tokens": 5,
                "cache_creation_input_tokens": 900,
                "cache_creation": {"ephemeral_1h_input_tokens": 900},
            },
        ),
    ],
)
def test_usage_shows_the_input_size_and_an_hour_long_cache(host, usage):
    log = host()
    log.prompt("Go.")
    log.reply("Done.", usage=usage)
    [call] = log.read().calls
    assert (call.reported_tokens, call.route.marker.seconds) == (905, 3600)


@pytest.mark.parametrize("version", [1, 3])
def test_pi_compaction_keeps_the_summary_and_the_tail(version):
    log = Pi().turns(2, lines=2)
    first_kept = {"firstKeptEntryId": "e4"} if version == 3 else {"firstKeptEntryIndex": 5}
    log.add("compaction", summary="So far, so good.", **first_kept)
    log.prompt("Go on.")
    log.reply("Done.")
    for entry in log.entries[1:] if version == 1 else []:
        del entry["id"], entry["parentId"]
    *before, after = bodies(log.read())
    texts = [message["content"][0].get("text") for message in after["messages"]]
    assert texts[:2] == ["So far, so good.", "Look at part 1."] and texts[-1] == "Go on."
    assert "Look at part 0" in json.dumps(before[-1])


def test_pi_bills_an_aborted_call_but_not_a_failed_one_and_resends_neither():
    log = Pi()
    log.prompt("Go.")
    log.reply("Overloaded", stopReason="error")
    log.reply("Half a thou", ["c"], stopReason="aborted")
    log.result("c", "cancelled")
    log.prompt("Again.")
    log.reply("Done.")
    _, last = bodies(log.read())
    assert [message["role"] for message in last["messages"]] == ["user", "user"]


def test_pi_context_holds_what_pi_would_send():
    log = Pi().turns(1, lines=2)
    log.add("message", message={"role": "bashExecution", "command": "ls", "output": "seen"})
    hidden = {"role": "bashExecution", "command": "env", "excludeFromContext": True}
    log.add("message", message=hidden)
    log.add("custom_message", content="injected")
    log.add("branch_summary", summary="elsewhere")
    log.add("context_edit", targetId="e2", replacement={"content": "shortened"})
    log.add("context_edit", targetId="e3", replacement=None)
    log.reply("Done.")
    request = last_request(log)
    assert all(text in request for text in ("seen", "injected", "elsewhere", "shortened"))
    assert not any(text in request for text in ("env", "part0_1", "is fine"))


@pytest.mark.parametrize("api", ["anthropic-messages", "openai-completions"])
def test_pi_keeps_a_block_that_is_new_to_us(api):
    log = Pi(api=api)
    log.prompt([{"type": "document", "title": "unheard of"}])
    log.reply("Done.")
    assert "unheard of" in last_request(log)


def test_pi_follows_a_change_of_provider():
    log = Pi().turns(1, lines=2)
    log.target = {"model": "gpt-5.1", "api": "openai-responses", "provider": "openai"}
    log.prompt("Go on.")
    log.reply("Done.")
    recording = log.read()
    roles = [message["role"] for message in bodies(recording)[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]
    assert (recording.calls[-1].route.model, recording.calls[-1].route.marker) == ("gpt-5.1", None)


def test_claude_code_parallel_results_hang_beside_the_branch():
    log = ClaudeCode()
    log.prompt("Go.")
    _, first, second = log.reply("Reading both.", ["a", "b"])
    log.leaf = second
    log.result("b", "beta")
    log.leaf = first
    log.result("a", "alpha")
    log.reply("Done.")
    recording = log.read()
    _, reply, results = bodies(recording)[-1]["messages"]
    assert len(reply["content"]) == 3 and not recording.notes
    assert [block["content"] for block in results["content"]] == ["alpha", "beta"]


def test_claude_code_side_chains_and_its_own_replies_are_no_calls():
    log = ClaudeCode().turns(1, lines=2)
    log.prompt("Again.")
    log.reply("API Error", model="<synthetic>")
    main = len(log.entries)
    log.leaf = None
    log.turns(1, lines=2)
    for entry in log.entries[main:]:
        entry["isSidechain"] = True
    assert len(log.read().calls) == 2
    del log.entries[:main]
    with pytest.raises(UserError, match="only a subagent's side chain"):
        log.read()


def test_claude_code_compaction_begins_a_new_history_and_keeps_the_earlier_calls():
    log = ClaudeCode().turns(2, lines=2)
    old, log.leaf = log.leaf, None
    log.add("system", subtype="compact_boundary", logicalParentUuid=old)
    log.prompt("The summary.", isCompactSummary=True)
    log.add("attachment", attachment={"type": "queued_command", "prompt": "Typed meanwhile."})
    log.reply("Done.")
    *before, after = bodies(log.read())
    texts = [message["content"][0]["text"] for message in after["messages"]]
    assert (len(before), texts) == (4, ["The summary.", "Typed meanwhile."])


def test_codex_gives_its_instructions_model_window_and_usage():
    log = Codex()
    log.add("event_msg", type="task_started", model_context_window=9000)
    log.prompt("Go.")
    log.reply("Done.")
    log.add("event_msg", type="token_count", info={"last_token_usage": {"input_tokens": 77}})
    recording = log.read()
    [call] = recording.calls
    assert bodies(recording)[0]["instructions"] == "Be brief."
    assert (call.route.model, call.route.context_window, call.reported_tokens) == (
        "gpt-5.1",
        9000,
        77,
    )


@pytest.mark.parametrize(
    ("compaction", "length"),
    [
        ({"replacement_history": [{"type": "compaction", "encrypted_content": "summary"}]}, 1),
        ({"message": "summary"}, 3),
    ],
)
def test_codex_compaction_replaces_the_history(compaction, length):
    log = Codex().turns(2, lines=2)
    log.add("compacted", **compaction)
    log.reply("Done.")
    history = bodies(log.read())[-1]["input"]
    assert len(history) == length and "summary" in json.dumps(history[-1])


def test_codex_rollback_abandons_whole_turns():
    log = Codex().turns(3, lines=2)
    log.prompt("<turn_aborted>not a prompt</turn_aborted>")
    log.add("event_msg", type="thread_rolled_back", num_turns=2)
    log.prompt("Instead.")
    log.reply("Done.")
    request = last_request(log)
    assert "Part 0 is fine" in request and "part 1" not in request


@pytest.mark.parametrize("api", [api for api in APIS if "codex" not in api])
def test_a_saved_body_is_replayed_as_the_calls_that_led_to_it(api):
    agent, sent = Agent(api, cache_markers=True), []
    for n in range(2):
        agent.prompt(f"Part {n}.")
        sent.append(agent.body())
        agent.step("read", {"path": "a.py"}, "text", reasoning="Hm.")
        sent.append(agent.body())
        agent.answer("Fine.")
    recording = parsed(json.dumps(sent[-1], indent=2))
    assert recording.calls[0].route.api.name == api
    assert bodies(recording) == sent
    assert "no clock" in recording.notes[0]
