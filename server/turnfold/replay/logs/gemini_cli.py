"""Gemini CLI's chats: one JSON object in old versions, and since then a journal of changes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from turnfold.replay.entries import LogEntry
from turnfold.replay.logs import formats
from turnfold.replay.logs.base import Reader, counts
from turnfold.replay.logs.dialogue import Dialogue, Said
from turnfold.replay.logs.formats import ANTHROPIC, GEMINI
from turnfold.replay.recording import Billed, LoggedTarget
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import spelled_out
from turnfold_core.formats.base import text_of


class GeminiCliLog(Reader):
    agent = "Gemini CLI"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._dialogue = Dialogue()
        self._messages: dict[str, Json] = {}  # by id

    @staticmethod
    def recognises(entry: Json) -> bool:
        return "sessionId" in entry and "projectHash" in entry

    def active(self, entries: list[LogEntry]) -> list[LogEntry]:
        """A reply is written again as its usage and results arrive; the last is the whole one."""
        last = {str(entry.value["id"]): entry for entry in entries if "id" in entry.value}
        latest = (last.pop(str(e.value["id"]), None) if "id" in e.value else e for e in entries)
        return [entry for entry in latest if entry]

    def take(self, entry: Json) -> None:
        match entry:
            case {"projectHash": _}:
                self.recording.project = _project_of(self.path)
                self.recording.is_subagent = entry.get("kind") == "subagent"
                for message in entry.get("messages") or []:
                    self._message(message)
            case {"id": _}:
                self._message(entry)
            case {"$rewindTo": first}:
                self._dialogue.keep(takewhile(lambda key: key != first, self._dialogue.order))
            case {"$set": {"messages": messages}}:
                for message in messages:
                    self._put(message)
                self._rearrange([message["id"] for message in messages])
            case {"$patch": patch}:
                self._patch(patch)

    def _message(self, message: Json) -> None:
        if message["type"] == "user":
            self.recording.tick(message.get("timestamp"))
            if any("text" in block for block in _blocks(message["content"])):
                self.recording.prompted()
        # A reply without a model is one that the host wrote itself, as after a compression.
        elif message["type"] == "gemini" and (message.get("model") or message.get("tokens")):
            self.recording.tick(message.get("timestamp"))
            target = LoggedTarget(GEMINI, text_of(message.get("model") or ""), "google")
            usage = _billed(message.get("tokens") or {})
            call_id = f"{message['id']} {message.get('timestamp')}"
            self.recording.add_call(target, self._dialogue.request(GEMINI), usage, call_id)
        self._put(message)

    def _put(self, message: Json) -> None:
        self._messages[message["id"]] = message
        self._dialogue.put(message["id"], *_said(message))

    def _patch(self, patch: Json) -> None:
        for update in [patch, *patch.get("updates", [])]:
            if message := self._messages.get(update.get("id", "")):
                results = {call["id"]: call for call in update.get("toolCalls", [])}
                calls = [c | results.get(c["id"], {}) for c in message.get("toolCalls") or []]
                self._put(message | update | {"toolCalls": calls})
        if patch.keys() & {"removeIds", "orderIds"}:
            ordered = patch.get("orderIds", [])
            moved = {*patch.get("removeIds", []), *ordered}
            self._rearrange([*(key for key in self._dialogue.order if key not in moved), *ordered])

    def _rearrange(self, keys: list[Any]) -> None:
        """Only a compression takes away the first reply."""
        replies = (k for k in self._dialogue.order if self._messages[str(k)]["type"] == "gemini")
        if (first := next(replies, None)) and first not in keys:
            self.recording.compacted()
        self._dialogue.keep(keys)


def _project_of(path: Path) -> str | None:
    """A chat names its project only by a hash. The folder above `chats` has the path."""
    for folder in path.absolute().parents[:3]:
        with suppress(OSError):
            return (folder / ".project_root").read_text("utf-8", errors="replace").strip()
    return None


def _said(message: Json) -> Iterator[Said]:
    if message["type"] == "user":
        yield Said("user", list(_blocks(message["content"])))
    elif message["type"] == "gemini":
        blocks, calls = list(_blocks(message.get("content"))), message.get("toolCalls") or []
        if not any(block["type"] == "tool_use" for block in blocks):
            blocks += [formats.tool_use(c["id"], c["name"], c.get("args", {})) for c in calls]
        yield Said("assistant", blocks)
        # New versions log the results as the user's next message too, which then replaces these.
        results = (block for call in calls for block in _blocks(call.get("result")))
        yield Said("user", [block for block in results if block["type"] == "tool_result"])


def _blocks(content: Any) -> Iterator[Json]:
    for part in content if isinstance(content, list) else [content]:
        match part:
            case str(text) | {"text": str(text)} if text.strip():
                if isinstance(part, str) or not part.get("thought"):
                    yield ANTHROPIC.text_block(text)
            case {"functionCall": call}:
                yield formats.tool_use(call.get("id", ""), call["name"], call.get("args", {}))
            case {"functionResponse": result}:
                response = result.get("response") or {}
                text = spelled_out(response.get("error") or response.get("output", response))
                yield formats.tool_result(result.get("id", ""), text, failed="error" in response)
            case {"inlineData": media}:
                yield formats.image(media["mimeType"], media["data"])


def _billed(tokens: Json) -> Billed:
    prompt, from_tools, read = counts(tokens, "input", "tool", "cached")
    output = sum(counts(tokens, "output", "thoughts"))
    return Billed(max(0, prompt + from_tools - read), read, output=output)
