"""Codex's rollouts: the Responses items that it sent and received, among events."""

from dataclasses import replace
from pathlib import Path

from turnfold.replay.logs.base import Reader, counts
from turnfold.replay.logs.dialogue import INTERRUPTED
from turnfold.replay.logs.formats import RESPONSES
from turnfold.replay.recording import Billed, LoggedCall, LoggedTarget
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import text_of

_NEVER_SENT = ("ghost_snapshot", "other")


class CodexLog(Reader):
    agent = "Codex"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._target = LoggedTarget(RESPONSES)
        self._items: list[Item] = []
        self._open_calls: dict[str, str] = {}  # item types, by call id
        self._awaits_reply = False
        self._awaits_usage: LoggedCall | None = None
        self._running_total: Json | None = None
        self._opening = ""  # the key of the first user message, which a fork copies with the rest

    @staticmethod
    def recognises(entry: Json) -> bool:
        return entry.get("type") in ("session_meta", "response_item") and "payload" in entry

    @classmethod
    def is_incomplete(cls, entry: Json) -> bool:
        return "type" not in entry

    def take(self, entry: Json) -> None:
        payload = entry.get("payload") or {}
        match payload:
            case {"rate_limits": {"plan_type": str()}}:
                self.recording.subscription = "chatgpt"
        match entry.get("type"), payload:
            case "session_meta", _:
                self._begin(payload)
            case "turn_context", {"model": str(model)}:
                self._target = replace(self._target, model=model)
            case "event_msg", {"model_context_window": int(window)} if window > 0:
                self._target = replace(self._target, context_window=window)
            case "event_msg", {"info": {"last_token_usage": usage} as info}:
                self._usage(_billed(usage), info.get("total_token_usage"))
            case "event_msg", {"type": "thread_rolled_back", "num_turns": int(turns)}:
                self._roll_back(turns)
            case "response_item", _ if payload["type"] not in _NEVER_SENT:
                self._item(payload, entry.get("timestamp"))
            case "compacted", _:
                self._compact(payload)

    def _begin(self, session: Json) -> None:
        """A resumed or forked session has several headers, of which the first is its own."""
        text = (session.get("base_instructions") or {}).get("text", "")
        provider = text_of(session.get("model_provider") or "")
        self._target = replace(self._target, provider=provider, fields={"instructions": text})
        if self.recording.project is None:
            self.recording.project = text_of(session.get("cwd") or "")
            source = session.get("source")
            self.recording.is_subagent = isinstance(source, dict) and "subagent" in source

    def _item(self, item: Json, timestamp: str | None) -> None:
        kind = item["type"]
        is_reply = kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"
        if is_reply and self._awaits_reply:
            call = self._call()
            # A tool's output can be logged in the middle of a reply, which then looks like two.
            self._awaits_usage = self._awaits_usage or call
        if not is_reply:
            self.recording.tick(timestamp)
        if item.get("role") == "user":
            self._close_calls()
            self._awaits_usage = None
            self._opening = self._opening or RESPONSES.read(Item.of(item)).key.hex()
            self.recording.prompted()
        elif kind == "agent_message" and self.recording.is_subagent and not self.recording.title:
            self.recording.title = f"Task {text_of(item.get('recipient', ''))}"
        if (call_id := item.get("call_id")) and is_reply:
            self._open_calls[call_id] = kind
        elif call_id and not self._open_calls.pop(call_id, None):
            return
        self._items.append(Item.of(item))
        self._awaits_reply = not is_reply

    def _usage(self, usage: Billed, running_total: Json | None) -> None:
        """Codex repeats the last call's usage with each update of the rate limits."""
        if not usage.input or (running_total and running_total == self._running_total):
            return
        self._running_total = running_total
        call_id = f"{self._opening} {running_total}" if running_total else ""
        if call := self._awaits_usage or (self._call() if self._awaits_reply else None):
            call.usage, call.id, self._awaits_usage = usage, call_id, None
        else:
            self.recording.add_call(self._target, (), usage, call_id)

    def _call(self) -> LoggedCall:
        self._close_calls()
        self.recording.add_call(self._target, self._items)
        self._awaits_reply = False
        return self.recording.calls[-1]

    def _close_calls(self) -> None:
        self._items += (
            Item.of({"type": f"{kind}_output", "call_id": call_id, "output": INTERRUPTED})
            for call_id, kind in self._open_calls.items()
        )
        self._open_calls = {}

    def _roll_back(self, turns: int) -> None:
        kept = list(self._items)
        while kept and turns > 0:
            turns -= RESPONSES.read(kept.pop()).is_prompt
        self._items, self._open_calls, self._awaits_reply = kept, {}, False

    def _compact(self, compaction: Json) -> None:
        """Older versions record only the summary, which follows the user's messages."""
        if (history := compaction.get("replacement_history")) is None:
            said = [item for item in map(Item.value, self._items) if item.get("role") == "user"]
            history = [*said, RESPONSES.says(compaction["message"])]
        self._items = [Item.of(item) for item in history if item.get("type") not in _NEVER_SENT]
        self._open_calls, self._awaits_reply, self._awaits_usage = {}, bool(self._items), None
        self.recording.compacted()


def _billed(usage: Json) -> Billed:
    total, output = counts(usage, "input_tokens", "output_tokens")
    read, written = counts(usage, "cached_input_tokens", "cache_write_input_tokens")
    return Billed(max(0, total - read - written), read, written, output=output)
