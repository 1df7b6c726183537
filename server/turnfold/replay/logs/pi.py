"""pi's session files: a list in version 1, and a tree since."""

from collections.abc import Iterator
from typing import Any

from turnfold.replay.entries import Entry
from turnfold.replay.logs.base import Reader
from turnfold.replay.logs.dialogue import ANTHROPIC, CHAT, Dialogue, cache_marker
from turnfold.replay.recording import Route
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import text_of
from turnfold_core.protocol import UserError

_NEVER_RESENT = ("aborted", "error")


class PiLog(Reader):
    kind = "pi log"

    def __init__(self) -> None:
        super().__init__()
        self._dialogue = Dialogue()
        self._places: dict[str, int] = {}  # of entries, by id
        self._context: dict[int, Json] = {}  # pi's messages, by the place of their entry
        self._place = -1
        self._is_rewritten = False  # the context, since the dialogue was built from it
        self._caches_for_an_hour = False

    @staticmethod
    def recognises(entry: Json) -> bool:
        is_header = entry.get("type") == "session" and "cwd" in entry
        return is_header or (entry.get("type") == "message" and "message" in entry)

    def active(self, entries: list[Entry]) -> list[Entry]:
        headers = [entry for entry in entries if entry.value.get("type") == "session"]
        if len(headers) > 1:
            raise UserError(f"a second session begins on line {headers[1].line}; split the file")
        nodes = [entry for entry in entries if {"id", "parentId"} <= entry.value.keys()]
        if not nodes:
            return entries
        branch = self.branch(nodes, "id", lambda entry: entry["parentId"])
        self.note_abandoned(len(nodes) - len(branch))
        return branch

    def take(self, entry: Json) -> None:
        self._place += 1
        self._places[str(entry.get("id"))] = self._place
        match entry.get("type"):
            case "message":
                message = entry["message"]
                # A reply's own timestamp is when its request was sent.
                self.recording.tick(message.get("timestamp") or entry.get("timestamp"))
                if message["role"] == "assistant":
                    self._call(message)
                self._add(message)
            case "custom_message":
                self._add({"role": "user", "content": entry["content"]})
            case "branch_summary":
                self._add({"role": "user", "content": entry["summary"]})
            case "compaction":
                self._compact(entry)
            case "context_edit":
                self._edit(self._places.get(entry["targetId"], self._place), entry["replacement"])

    def _call(self, reply: Json) -> None:
        if reply.get("stopReason") == "error":
            return
        # Every other format is cached by prefix and counted alike, so one stands in for them all.
        as_chat = reply.get("api", ANTHROPIC.name) != ANTHROPIC.name
        if self._is_rewritten or as_chat != self._dialogue.as_chat:
            self._dialogue, self._is_rewritten = Dialogue(as_chat=as_chat), False
            for message in self._context.values():
                _tell(self._dialogue, message)
        usage = reply.get("usage") or {}
        if usage.get("cacheWrite"):
            self._caches_for_an_hour = bool(usage.get("cacheWrite1h"))
        route = Route(
            CHAT if as_chat else ANTHROPIC,
            text_of(reply.get("model", "")),
            text_of(reply.get("provider", "")),
            marker=None if as_chat else cache_marker(for_an_hour=self._caches_for_an_hour),
        )
        reported = sum(int(usage.get(name) or 0) for name in ("input", "cacheRead", "cacheWrite"))
        self._dialogue.call(self.recording, route, reported)

    def _add(self, message: Json) -> None:
        self._context[self._place] = message
        if _tell(self._dialogue, message):
            self.recording.prompted()

    def _compact(self, entry: Json) -> None:
        first = self._places.get(str(entry.get("firstKeptEntryId", "")), self._place)
        first = entry.get("firstKeptEntryIndex", first)
        kept = {at: message for at, message in self._context.items() if at >= first}
        self._context = {-1: {"role": "user", "content": text_of(entry["summary"])}, **kept}
        self._is_rewritten = True
        self.recording.compacted()

    def _edit(self, place: int, replacement: Any) -> None:
        if place not in self._context:
            return
        if replacement is None:
            del self._context[place]
        else:
            content = replacement["content"] if isinstance(replacement, dict) else replacement
            self._context[place] = {**self._context[place], "content": content}
        self._is_rewritten = True


def _tell(dialogue: Dialogue, message: Json) -> bool:
    """Says whether the message was the user's."""
    match message["role"]:
        case "user" | "custom" | "hookMessage":
            return dialogue.user(list(_blocks(message)))
        case "bashExecution" if not message.get("excludeFromContext"):
            text = f"$ {message['command']}\n{message.get('output', '')}"
            return dialogue.user([ANTHROPIC.text_block(text)])
        case "toolResult":
            result = {"type": "tool_result", "tool_use_id": message["toolCallId"]}
            outcome = {"content": list(_blocks(message)), "is_error": bool(message.get("isError"))}
            dialogue.user([result | outcome])
        case "assistant" if message.get("stopReason") not in _NEVER_RESENT:
            dialogue.assistant(list(_blocks(message)))
    return False


def _blocks(message: Json) -> Iterator[Json]:
    for block in ANTHROPIC.blocks(message):
        match block["type"]:
            case "text":
                if text_of(block["text"]).strip():
                    yield ANTHROPIC.text_block(block["text"])
            case "image":
                yield {"type": "image", "source": {"type": "base64", "data": block["data"]}}
            case "thinking":
                signature = block.get("thinkingSignature", "")
                yield {"type": "thinking", "thinking": block["thinking"], "signature": signature}
            case "toolCall":
                call = {"type": "tool_use", "id": block["id"], "name": block["name"]}
                yield call | {"input": block.get("arguments", {})}
            case _:
                yield block
