"""Small logs in each host's format."""

import itertools
import json
from datetime import UTC, datetime

from turnfold.replay import entries, logs

START = 1_790_000_000


def source(name, lines=150):
    return "\n".join(
        f"def {name}_{n}(value): return value * {n} + len({name!r})" for n in range(lines)
    )


def bodies(recording):
    return [json.loads(call.body({})) for call in recording.calls]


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
        return logs.recording_of(entries.parse(self.text()))

    def save(self, path):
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
        self.entries.append({"type": kind, "isSidechain": False, **links, **fields})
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
        self.add("session_meta", model_provider="openai", base_instructions={"text": "Be brief."})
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


HOSTS = (Pi, ClaudeCode, Codex)
