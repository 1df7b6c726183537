import gzip
import json
from pathlib import Path

import pytest
import zstandard

from tests.cli.made_up import (
    HOSTS,
    JOURNALS,
    START,
    ClaudeCode,
    Codex,
    GeminiCli,
    OpenCode,
    Pi,
    bodies,
    opened,
    parsed,
)
from tests.providers import APIS, Agent
from turnfold.replay import entries, logs
from turnfold.replay.logs.dialogue import INTERRUPTED
from turnfold.replay.logs.opencode import PRUNED
from turnfold.replay.recording import Billed
from turnfold.replay.sources import Source, under
from turnfold_core.protocol import UserError

each_host = pytest.mark.parametrize("host", HOSTS)
each_journal = pytest.mark.parametrize("host", JOURNALS)


def last_request(log):
    return json.dumps(bodies(log.read())[-1])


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


@each_journal
def test_a_half_written_last_line_is_left_out(host, tmp_path):
    log = host().turns(2, lines=2)
    expected = bodies(log.read())
    log.prompt("café")
    data = log.text().encode()
    (tmp_path / "log").write_bytes(data[: data.rindex("é".encode()) + 1])
    recording = opened(tmp_path / "log")
    assert bodies(recording) == expected
    assert recording.damage == [f"Line {len(log.entries)} is half written, and was left out."]


@each_journal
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
    recording = opened(tmp_path / name)
    assert (bodies(recording), recording.damage) == (bodies(log.read()), [])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "it is empty"),
        ("[1, 2]", "no JSON object"),
        ("# Notes\n", "not valid JSON.*line 1"),
        ('{"messages": [\n  {"role": "user",', "not valid JSON.*line 2"),
        ("[" * 100_000, "not valid JSON"),
        ('{"name": "x"}', "neither a request body nor a log"),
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
        opened(tmp_path / "log.gz")


@pytest.mark.parametrize("host", [Pi, ClaudeCode])
def test_only_the_active_branch_is_replayed_and_the_rest_is_billed(host):
    log = host().turns(1, lines=2)
    fork = log.leaf
    log.prompt("A wrong turn.")
    log.reply("Abandoned.", usage={"input": 50, "input_tokens": 50})
    log.leaf = fork
    log.prompt("The right turn.")
    log.reply("Kept.")
    recording = log.read()
    assert len(recording.calls) == 3 and "wrong" not in json.dumps(bodies(recording))
    assert [call.usage for call in recording.side_calls] == [Billed(uncached=50)]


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
    assert (call.usage, call.target.marker.seconds) == (Billed(5, written_for_an_hour=900), 3600)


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


@pytest.mark.parametrize("api", APIS)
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
    kinds = [item.get("role", item["type"]) for item in bodies(recording)[-1]["input"]]
    assert kinds[1:4] == ["assistant", "function_call", "function_call_output"]
    assert (recording.calls[-1].target.model, recording.calls[-1].target.marker) == (
        "gpt-5.1",
        None,
    )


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


def test_claude_code_side_chains_are_conversations_of_their_own():
    log = ClaudeCode().turns(1, lines=2)
    log.prompt("Again.")
    log.reply("API Error", model="<synthetic>")
    main = len(log.entries)
    for turns in (2, 3):
        log.leaf = None
        log.turns(turns, lines=2)
    for entry in log.entries[main:]:
        entry["isSidechain"] = True

    def found():
        recordings = logs.recordings_in(entries.parse(log.text()), Path("log"))
        return [(len(recording.calls), recording.is_subagent) for recording in recordings]

    assert found() == [(2, False), (4, True), (6, True)]
    del log.entries[:main]
    assert found() == [(4, True), (6, True)]


def test_claude_code_leaves_an_echoed_subagent_to_its_own_log():
    log = ClaudeCode()
    log.prompt("Go.")
    log.reply("Delegating.", ["task"])
    echo = {"type": "assistant", "message": {"id": "sub", "usage": {"input_tokens": 900}}}
    log.add("progress", data={"type": "agent_progress", "agentId": "a1", "message": echo})
    log.result("task", "Found it.")
    log.entries[-1]["toolUseResult"] = {"agentId": "a1", "usage": {"input_tokens": 900}}
    log.reply("Done.")
    recording = log.read()
    assert (len(recording.calls), recording.side_calls) == (2, [])
    assert "subagents are not counted here" in recording.notes[0]


def test_claude_code_repeats_usage_with_each_block_and_the_last_is_final():
    log = ClaudeCode()
    log.prompt("Go.")
    log.reply("Reading.", ["a", "b"], usage={"input_tokens": 900, "output_tokens": 2})
    log.entries[-1]["message"]["usage"] = {"input_tokens": 900, "output_tokens": 80}
    recording = log.read()
    assert [call.usage for call in recording.calls] == [Billed(uncached=900, output=80)]
    assert not recording.side_calls


def test_claude_code_attachments_stand_in_the_role_that_they_were_sent_in():
    log = ClaudeCode()
    log.add("attachment", rendered=[{"content": "Today is Monday."}], renderedRole="system")
    log.prompt("Go.")
    log.add("attachment", attachment={"type": "prompt_snapshot"})
    log.reply("Done.")
    [body] = bodies(log.read())
    said = [(message["role"], message["content"][0]["text"]) for message in body["messages"]]
    assert said == [("user", "Go."), ("system", "Today is Monday.")]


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
    log.usage(77)
    recording = log.read()
    [call] = recording.calls
    assert bodies(recording)[0]["instructions"] == "Be brief."
    assert (call.target.model, call.target.context_window, call.usage.input) == (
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


def test_codex_counts_one_call_for_each_new_usage():
    log = Codex()
    log.prompt("Go.")
    log.reply("Reading.", ["a"])
    log.result("a", "logged in the middle of the reply")
    log.reply("Reading more.", ["b"])
    log.result("b", "text")
    log.usage(1000)
    log.usage(1000)
    log.reply("Done.")
    log.usage(1500, cached=900, total=2500)
    log.usage(1600, total=4100)  # of a compaction, whose request is not logged
    recording = log.read()
    assert [(call.length, call.usage) for call in recording.calls] == [
        (1, Billed(uncached=1000, output=7)),
        (9, Billed(uncached=600, read=900, output=7)),
    ]
    assert [call.usage.input for call in recording.side_calls] == [1600]


def test_codex_names_a_subagent_by_its_task():
    log = Codex()
    log.entries[0]["payload"]["source"] = {"subagent": "review"}
    log.prompt("<recommended_plugins>\nNone.\n</recommended_plugins>")
    log.add("response_item", type="agent_message", recipient="/root/audit", content=[])
    log.reply("Done.")
    recording = log.read()
    assert (recording.is_subagent, recording.title) == (True, "Task /root/audit")


@each_host
def test_the_title_is_what_the_user_first_typed(host):
    log = host()
    log.prompt("<command-name>/clear</command-name>")
    log.prompt(
        "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n"
        f"<command-args>the login, with sk-{'a1B' * 12}</command-args>"
    )
    log.prompt("<system-reminder>Be careful.</system-reminder>")
    log.reply("Done.")
    assert log.turns(1, lines=1).read().title == "/fix the login, with [REDACTED]"


@pytest.mark.parametrize(("output", "total"), [(20, 1050), (50, 1050), (20, None)])
def test_opencode_counts_reasoning_once_whether_or_not_output_includes_it(output, total):
    log = OpenCode("gpt-5.3-codex", "openai")
    log.prompt("Go.")
    tokens = {"input": 100, "output": output, "reasoning": 30, "cache": {"read": 900, "write": 0}}
    log.reply("Done.", tokens=tokens | {"total": total})
    [call] = log.read().calls
    assert (call.target.api.name, call.usage) == ("openai-responses", Billed(100, 900, output=50))


def test_opencode_results_are_cleared_from_when_it_pruned_them():
    log = OpenCode().turns(2, lines=2)
    log.result("c0", "the first file", compacted=log.now * 1000 + 500)
    log.prompt("Go on.")
    log.reply("Done.")
    *_, before, after = map(json.dumps, bodies(log.read()))
    assert "the first file" in before and PRUNED not in before
    assert "the first file" not in after and PRUNED in after and "part1_1" in after


def test_opencode_compaction_keeps_the_summary_and_then_the_tail():
    log = OpenCode().turns(2, lines=2)
    request = log.add("user", [{"type": "compaction", "tail_start_id": "e3"}])
    log.reply("So far.", tokens={"input": 500}, summary=True, finish="stop", parentID=request)
    log.prompt("Go on.")
    log.reply("Done.")
    recording = log.read()
    texts = [message["content"][0].get("text") for message in bodies(recording)[-1]["messages"]]
    assert texts[1:3] == ["So far.", "Look at part 1."] and texts[-1] == "Go on."
    assert (recording.compactions, len(recording.side_calls)) == ([4], 1)


def test_opencode_once_kept_all_the_calls_of_a_turn_in_one_message():
    log = OpenCode().turns(1, lines=2)
    expected = bodies(log.read())
    log.messages[1]["parts"] += log.messages.pop()["parts"]
    assert bodies(log.read()) == expected


def test_opencodes_database_reads_as_its_exports_do_and_is_left_as_it_was(tmp_path):
    log = OpenCode().turns(2, lines=2)
    database = log.store(tmp_path / "a folder #1?" / "opencode.db", "one")
    OpenCode().turns(1, lines=2).store(database, "two", parent="one")
    content = database.read_bytes()
    [main], [subagent] = (source.read() for source in under([tmp_path], since=0))
    assert bodies(main) == bodies(log.read()) and main.project == "/project"
    assert (main.is_subagent, subagent.is_subagent, len(subagent.calls)) == (False, True, 2)
    assert database.read_bytes() == content
    database.write_text("Something else.")
    with pytest.raises(UserError, match="cannot be read as OpenCode's database"):
        Source(database).read()


def test_gemini_cli_usage_is_taken_from_a_replys_last_version(tmp_path):
    log = GeminiCli()
    log.prompt("Go.")
    log.reply("Done.", tokens={"input": 1000, "cached": 900, "output": 20, "thoughts": 30})
    (tmp_path / ".project_root").write_text("/work/shop")
    recording = opened(log.save(tmp_path / "chats" / "session.jsonl"))
    assert [call.usage for call in recording.calls] == [Billed(100, 900, output=50)]
    assert recording.project == "/work/shop"


def test_gemini_cli_once_wrote_one_object_with_results_inside_the_calls():
    log = GeminiCli()
    prompt, reply = log.prompt("Go."), log.reply("Reading.", ["a"])
    result, last = log.result("a", "text"), log.reply("Done.")
    expected = bodies(log.read())
    reply["toolCalls"][0]["result"] = result["content"]
    messages = [prompt | {"content": "Go."}, reply, {"id": "i", "type": "info"}, last]
    assert bodies(parsed(json.dumps(log.entries[0] | {"messages": messages}))) == expected


@pytest.mark.parametrize("how", ["$patch", "$set"])
def test_gemini_cli_compression_replaces_the_history(how):
    log = GeminiCli().turns(2, lines=2)
    old = list({entry["id"]: entry for entry in log.entries[1:]}.values())
    kept = [log.prompt("The summary."), log.add("gemini", content="Got it."), *old[4:]]
    gone, order = ([message["id"] for message in part] for part in (old[:4], kept))
    changes = {"$patch": {"removeIds": gone, "orderIds": order}, "$set": {"messages": kept}}
    log.entries.append({how: changes[how]})
    log.prompt("Go on.")
    log.reply("Done.")
    recording = log.read()
    texts = [content["parts"][0].get("text") for content in bodies(recording)[-1]["contents"]]
    assert texts[:3] == ["The summary.", "Got it.", "Look at part 1."]
    assert (len(recording.calls), recording.compactions) == (5, [4])


def test_gemini_cli_follows_a_rewind_and_an_edit():
    log = GeminiCli().turns(2, lines=2)
    masked = {"functionResponse": {"id": "c0", "response": {"output": "masked"}}}
    log.entries += [{"$rewindTo": "e4"}, {"$patch": {"updates": [{"id": "e2", "content": masked}]}}]
    log.prompt("Instead.")
    log.reply("Done.")
    *_, before, after = map(json.dumps, bodies(log.read()))
    assert "part0_1" in before and "part 1" in before
    assert "masked" in after and "part0_1" not in after and "part 1" not in after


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
    assert recording.calls[0].target.api.name == api
    assert bodies(recording) == sent
    assert "no clock" in recording.notes[0]
