"""pi's session files: a list in version 1, and a tree since."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turnfold.replay.entries import LogEntry
from turnfold.replay.logs import formats
from turnfold.replay.logs.base import Reader, active_branch, counts
from turnfold.replay.logs.dialogue import Dialogue, Said
from turnfold.replay.logs.formats import ANTHROPIC, CHAT, GEMINI, RESPONSES
from turnfold.replay.recording import Billed, LoggedTarget
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import Api, text_of
from turnfold_core.protocol import UserError

_NEVER_RESENT = ("aborted", "error")
# By a word in the name that pi gives an API. Chat Completions stands in for the rest.
_APIS = {"anthropic": ANTHROPIC, "responses": RESPONSES, "google": GEMINI}


class PiLog(Reader):
    agent = "pi"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.recording.warms_itself = True
        self._dialogue = Dialogue()  # keyed by an entry's place in the log
        self._messages: dict[int, Json] = {}  # as pi has them, by place
        self._places: dict[str, int] = {}  # by id
        self._place = -1
        self._caches_for_an_hour = False

    @staticmethod
    def recognises(entry: Json) -> bool:
        is_header = entry.get("type") == "session" and "cwd" in entry
        return is_header or (entry.get("type") == "message" and "message" in entry)

    @classmethod
    def is_incomplete(cls, entry: Json) -> bool:
        return "type" not in entry

    def active(self, entries: list[LogEntry]) -> list[LogEntry]:
        headers = [entry for entry in entries if entry.value.get("type") == "session"]
        if len(headers) > 1:
            raise UserError(f"a second session begins on line {headers[1].line}; split the file")
        nodes = [entry for entry in entries if {"id", "parentId"} <= entry.value.keys()]
        if not nodes:
            return entries
        branch = active_branch(nodes, "id", lambda entry: entry["parentId"])
        on_branch = {str(entry.value["id"]) for entry in branch}
        for entry in nodes:
            match entry.value:
                case {"message": {"role": "assistant"}, "id": name} if str(name) not in on_branch:
                    with self.blaming(entry):
                        self._call(entry.value, is_active=False)
        return [*headers, *branch]

    def take(self, entry: Json) -> None:
        self._place += 1
        self._places[str(entry.get("id"))] = self._place
        match entry.get("type"):
            case "session":
                self.recording.project = text_of(entry.get("cwd") or "")
            case "message":
                message = entry["message"]
                # A reply's own timestamp is when its request was sent.
                self.recording.tick(message.get("timestamp") or entry.get("timestamp"))
                if message["role"] == "assistant":
                    self._call(entry, is_active=message.get("stopReason") != "error")
                if message["role"] == "user":
                    self.recording.prompted()
                self._put(self._place, message)
            case "custom_message":
                self._put(self._place, {"role": "user", "content": entry["content"]})
            case "branch_summary":
                self._put(self._place, {"role": "user", "content": entry["summary"]})
            case "compaction":
                self._compact(entry)
            case "context_edit":
                self._edit(self._places.get(entry["targetId"], self._place), entry["replacement"])

    def _call(self, entry: Json, *, is_active: bool) -> None:
        reply = entry["message"]
        api, usage = _api_of(reply), _billed(reply.get("usage") or {})
        if is_active and (usage.written or usage.written_for_an_hour):
            self._caches_for_an_hour = bool(usage.written_for_an_hour)
        marker = formats.cache_marker(for_an_hour=self._caches_for_an_hour)
        target = LoggedTarget(
            api,
            text_of(reply.get("model", "")),
            text_of(reply.get("provider", "")),
            marker=marker if api is ANTHROPIC else None,
        )
        history = self._dialogue.request(api) if is_active else ()
        self.recording.add_call(
            target, history, usage, f"{entry.get('id')} {entry.get('timestamp')}"
        )

    def _put(self, place: int, message: Json) -> None:
        self._messages[place] = message
        self._dialogue.put(place, *_said(message))

    def _compact(self, entry: Json) -> None:
        first = self._places.get(str(entry.get("firstKeptEntryId", "")), self._place)
        first = entry.get("firstKeptEntryIndex", first)
        self._messages = {at: message for at, message in self._messages.items() if at >= first}
        self._dialogue.put("summary", Said("user", [ANTHROPIC.text_block(entry["summary"])]))
        self._dialogue.keep(["summary", *self._messages])
        self.recording.compacted()

    def _edit(self, place: int, replacement: Any) -> None:
        if place not in self._messages:
            return
        if replacement is None:
            self._dialogue.put(place)
        else:
            content = replacement["content"] if isinstance(replacement, dict) else replacement
            self._put(place, {**self._messages[place], "content": content})


def _api_of(reply: Json) -> Api:
    name = reply.get("api", ANTHROPIC.name)
    return next((api for word, api in _APIS.items() if word in name), CHAT)


def _billed(usage: Json) -> Billed:
    uncached, read, output = counts(usage, "input", "cacheRead", "output")
    written, for_an_hour = counts(usage, "cacheWrite", "cacheWrite1h")
    return Billed(uncached, read, max(0, written - for_an_hour), for_an_hour, output)


def _said(message: Json) -> Iterator[Said]:
    match message["role"]:
        case "user" | "custom" | "hookMessage":
            yield Said("user", list(_blocks(message)))
        case "bashExecution" if not message.get("excludeFromContext"):
            text = f"$ {message['command']}\n{message.get('output', '')}"
            yield Said("user", [ANTHROPIC.text_block(text)])
        case "toolResult":
            call_id, failed = message["toolCallId"], bool(message.get("isError"))
            yield Said("user", [formats.tool_result(call_id, [*_blocks(message)], failed=failed)])
        case "assistant" if message.get("stopReason") not in _NEVER_RESENT:
            yield Said("assistant", list(_blocks(message)))


def _blocks(message: Json) -> Iterator[Json]:
    for block in ANTHROPIC.blocks(message):
        match block["type"]:
            case "text":
                if text_of(block["text"]).strip():
                    yield ANTHROPIC.text_block(block["text"])
            case "image":
                yield formats.image(block.get("mimeType", ""), block["data"])
            case "thinking":
                signature = block.get("thinkingSignature", "")
                yield {"type": "thinking", "thinking": block["thinking"], "signature": signature}
            case "toolCall":
                yield formats.tool_use(block["id"], block["name"], block.get("arguments", {}))
            case _:
                yield block
