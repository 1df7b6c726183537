import json
import sqlite3
from contextlib import closing

from tests.cli.made_up import START, OpenCode, bodies, parsed
from turnfold.replay import sources
from turnfold.replay.recording import Billed

TOKENS = {"input": 5, "output": 7, "reasoning": 2, "cache": {"read": 100, "write": 20}}
BILLED = {"model": {"id": "claude-opus-5-6", "providerID": "anthropic"}, "tokens": TOKENS}
READ = {"status": "completed", "input": {"path": "a"}, "content": [{"type": "text", "text": "x"}]}
FAILED = {"status": "error", "input": {}, "error": {"message": "No such file."}}
CALLS = [
    {"type": "tool", "id": "one", "name": "read", "state": READ},
    {"type": "tool", "id": "two", "name": "read", "state": FAILED},
]
MESSAGES = [
    {"time": {"created": (START + at) * 1000}, **message}
    for at, message in enumerate(
        [
            {"type": "user", "text": "Look."},
            {"type": "assistant", "content": CALLS, **BILLED},
            {"type": "assistant", "content": [{"type": "text", "text": "Seen."}], **BILLED},
            {"type": "idle"},
            {"type": "compaction", "status": "completed", "summary": "So far.", **BILLED},
            {"type": "user", "text": "Go on."},
            {"type": "assistant", "content": [{"type": "text", "text": "Done."}], **BILLED},
        ]
    )
]
EXPORT = {"info": {"location": {"directory": "/project"}}, "messages": MESSAGES}
TABLES = """
CREATE TABLE session_v2 (id, parent_id, directory, time_created, time_updated);
CREATE TABLE session_message (id, session_id, type, seq, data);
CREATE TABLE session_part (message_id, session_id, ordinal, data);
"""


def test_an_export_gives_its_calls_results_and_compaction():
    recording = parsed(json.dumps(EXPORT))
    _, second, last = (body["messages"] for body in bodies(recording))
    assert [(block["content"], "is_error" in block) for block in second[-1]["content"]] == [
        ([{"type": "text", "text": "x"}], False),
        ("No such file.", True),
    ]
    assert [message["content"][0]["text"] for message in last] == ["So far.", "Go on."]
    assert (recording.compactions, recording.project) == ([2], "/project")
    usages = [call.usage for call in (*recording.calls, *recording.side_calls)]
    assert usages == [Billed(5, 100, 20, output=9)] * 4


def test_one_database_holds_both_versions_and_a_copied_session_is_read_once(tmp_path):
    database = OpenCode().turns(1, lines=2).store(tmp_path / "opencode.db", "old")
    OpenCode().turns(1, lines=2).store(database, "copied")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript(TABLES)
        connection.execute("INSERT INTO session_v2 VALUES ('copied', NULL, '/project', 1, 1)")
        for seq, message in enumerate(MESSAGES):
            data = json.dumps(message | ({"content": []} if seq == 1 else {}))
            row = (f"m{seq}", message["type"], seq, data)
            connection.execute("INSERT INTO session_message VALUES (?, 'copied', ?, ?, ?)", row)
        parts = enumerate(map(json.dumps, CALLS))
        connection.executemany("INSERT INTO session_part VALUES ('m1', 'copied', ?, ?)", parts)
    [old], [copied] = (source.read() for source in sources.under([database], since=0))
    assert len(old.calls) == 2 and bodies(copied) == bodies(parsed(json.dumps(EXPORT)))
