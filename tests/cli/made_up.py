"""Small logs in each host's format."""

import itertools
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from turnfold.replay import entries, logs
from turnfold.replay.requests import RequestBuilder
from turnfold.replay.sources import Source

START = 1_790_000_000


def source(name, lines=150):
    return "\n".join(
        f"def {name}_{n}(value): return value * {n} + len({name!r})" for n in range(lines)
    )


def bodies(recording):
    return [
        RequestBuilder(0).body(call.target, call.history[: call.length]).value()
        for call in recording.calls
    ]


def parsed(text):
    [recording] = logs.recordings_in(entries.parse(text), Path("log"))
    return recording


def opened(path):
    [recording] = Source(path).read()
    return recording


def with_claude_usage(log, prefix=20_000, lifetime=300):
    """Gives each reply of a Claude Code log the usage of a cache that lasts so many seconds."""
    messages = (entry["message"] for entry in log.entries if entry["type"] == "assistant")
    replies = itertools.groupby(messages, lambda message: message["id"])
    cached, last = 0, 0
    for (_, blocks), call in zip(replies, log.read().calls, strict=True):
        total = prefix + sum(call.target.api.read(i).tokens for i in call.history[: call.length])
        read = cached if call.timestamp - last < lifetime * 1000 else 0
        hour = {"ephemeral_1h_input_tokens": (total - read) * (lifetime == 3600)}
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": total - read}
        for block in blocks:
            block["usage"] = usage | {"cache_creation": hour, "output_tokens": 20}
        cached, last = total, call.timestamp
    return log


class Log:
    def __init__(self):
        self.entries, self.now, self.leaf = [], START, None
        self._ids = (f"e{n}" for n in itertools.count())

    def stamp(self):
        self.now += 1
        return datetime.fromtimestamp(self.now, UTC).isoformat().replace("+00:00", "Z")

    def text(self):
        return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in self.entries)

    def read(self):
        return parsed(self.text())

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(), encoding="utf-8")
        return path

    def turns(self, count, pause=0, lines=150):
        """Each turn reads one file."""
        for n in range(count):
            self.now += pause
            self.prompt(f"Look at part {n}.")
            self.reply("Reading.", [f"c{n}"])
            self.result(f"c{n}", source(f"part{n}", lines))
            self.reply(f"Part {n} is fine.")
        return self


class Pi(Log):
    def __init__(self, model="claude-sonnet-4-6", api="anthropic-messages", provider="anthropic"):
        super().__init__()
        self.target = {"model": model, "api": api, "provider": provider}
        self.entries.append({"type": "session", "version": 3, "id": "s", "cwd": "/project"})

    def add(self, kind, **fields):
        parent, self.leaf = self.leaf, next(self._ids)
        links = {"id": self.leaf, "parentId": parent, "timestamp": self.stamp()}
        self.entries.append({"type": kind, **links, **fields})
        return self.leaf

    def prompt(self, text):
        return self.add("message", message={"role": "user", "content": text})

    def reply(self, text, calls=(), **fields):
        blocks = [{"type": "text", "text": text}]
        blocks += [
            {"type": "toolCall", "id": call, "name": "read", "arguments": {"path": f"{call}.py"}}
            for call in calls
        ]
        message = {"role": "assistant", "content": blocks, "stopReason": "stop", **self.target}
        return self.add("message", message=message | fields)

    def result(self, call, text):
        content = [{"type": "text", "text": text}]
        return self.add(
            "message", message={"role": "toolResult", "toolCallId": call, "content": content}
        )


class ClaudeCode(Log):
    def add(self, kind, **fields):
        parent, self.leaf = self.leaf, next(self._ids)
        links = {"uuid": self.leaf, "parentUuid": parent, "timestamp": self.stamp()}
        self.entries.append(
            {"type": kind, "isSidechain": False, "cwd": "/project", **links, **fields}
        )
        return self.leaf

    def prompt(self, text, **fields):
        return self.add("user", message={"role": "user", "content": text}, **fields)

    def reply(self, text, calls=(), **fields):
        """One entry for each block. Gives their ids."""
        blocks = [{"type": "text", "text": text}]
        blocks += [{"type": "tool_use", "id": c, "name": "Read", "input": {}} for c in calls]
        message = {"role": "assistant", "id": f"m{self.now}", "model": "claude-sonnet-4-6"}
        return [self.add("assistant", message=message | {"content": [b]} | fields) for b in blocks]

    def result(self, call, text):
        return self.prompt([{"type": "tool_result", "tool_use_id": call, "content": text}])


class Codex(Log):
    def __init__(self):
        super().__init__()
        about = {"model_provider": "openai", "base_instructions": {"text": "Be brief."}}
        self.add("session_meta", cwd="/project", **about)
        self.add("turn_context", model="gpt-5.1")

    def add(self, kind, **payload):
        self.entries.append({"timestamp": self.stamp(), "type": kind, "payload": payload})

    def prompt(self, text):
        content = [{"type": "input_text", "text": text}]
        self.add("response_item", type="message", role="user", content=content)

    def reply(self, text, calls=()):
        self.add("response_item", type="reasoning", summary=[], encrypted_content="sealed")
        content = [{"type": "output_text", "text": text}]
        self.add("response_item", type="message", role="assistant", content=content)
        for call in calls:
            self.add("response_item", type="function_call", call_id=call, name="sh", arguments="{}")

    def result(self, call, text):
        self.add("response_item", type="function_call_output", call_id=call, output=text)

    def usage(self, tokens, cached=0, total=None):
        last = {"input_tokens": tokens, "cached_input_tokens": cached, "output_tokens": 7}
        info = {"last_token_usage": last, "total_token_usage": {"input_tokens": total or tokens}}
        self.add("event_msg", type="token_count", info=info)


class GeminiCli(Log):
    def __init__(self):
        super().__init__()
        self.entries.append({"sessionId": "s", "projectHash": "0f", "kind": "main"})

    def add(self, kind, **fields):
        message = {"id": next(self._ids), "timestamp": self.stamp(), "type": kind, **fields}
        self.entries.append(message)
        return message

    def prompt(self, text):
        return self.add("user", content=[{"text": text}])

    def reply(self, text, calls=(), **fields):
        """Written again once its calls are known, as Gemini CLI does."""
        message = self.add("gemini", content=text, model="gemini-3-pro-preview")
        calls = [{"id": call, "name": "read_file", "args": {}} for call in calls]
        self.entries.append(message | {"toolCalls": calls} | fields)
        return self.entries[-1]

    def result(self, call, text):
        response = {"id": call, "name": "read_file", "response": {"output": text}}
        return self.add("user", content=[{"functionResponse": response}])


class OpenCode(Log):
    def __init__(self, model="claude-sonnet-4-6", provider="anthropic"):
        super().__init__()
        self.target, self.messages = {"modelID": model, "providerID": provider}, []
        self.entries.append({"info": {"directory": "/project"}, "messages": self.messages})

    def add(self, role, parts, **fields):
        self.stamp()
        info = {"id": next(self._ids), "role": role, "time": {"created": self.now * 1000}}
        self.messages.append({"info": info | fields, "parts": parts})
        return info["id"]

    def prompt(self, text):
        return self.add("user", [{"type": "text", "text": text}])

    def reply(self, text, calls=(), tokens=None, **fields):
        tools = [
            {"type": "tool", "tool": "read", "callID": call, "state": {"status": "running"}}
            for call in calls
        ]
        parts = [{"type": "text", "text": text}, *tools, {"type": "step-finish", "tokens": tokens}]
        return self.add("assistant", parts, **self.target, **fields)

    def result(self, call, text, **times):
        for part in (part for message in self.messages for part in message["parts"]):
            if part.get("callID") == call:
                part["state"] = {"status": "completed", "input": {}, "output": text, "time": times}

    def store(self, database, session, parent=None):
        """Adds the session to a database with the columns of OpenCode's that are read."""
        database.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.executescript(_OPENCODE_TABLES)
            row = (session, parent, "/project", START * 1000, self.now * 1000)
            connection.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?)", row)
            for message in self.messages:
                info = dict(message["info"])
                name = session + info.pop("id")
                row = (name, session, info["time"]["created"], json.dumps(info))
                connection.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
                for n, part in enumerate(message["parts"]):
                    row = (f"{name}-{n}", name, session, json.dumps(part))
                    connection.execute("INSERT INTO part VALUES (?, ?, ?, ?)", row)
        return database


_OPENCODE_TABLES = """
CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, time_created, time_updated);
CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data);
CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, data);
"""

JOURNALS = (Pi, ClaudeCode, Codex, GeminiCli)  # which append a line at a time
HOSTS = (*JOURNALS, OpenCode)
