"""Codex's rollouts: the Responses items that it sent and received, among events."""

from dataclasses import replace

from turnfold.replay.entries import Entry
from turnfold.replay.logs.base import Reader
from turnfold.replay.logs.dialogue import INTERRUPTED
from turnfold.replay.recording import Route
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import text_of
from turnfold_core.formats.responses import Responses

_API = Responses()
_NEVER_SENT = ("ghost_snapshot", "other")


class CodexLog(Reader):
    kind = "Codex log"

    def __init__(self) -> None:
        super().__init__()
        self._route = Route(_API)
        self._items: list[Item] = []
        self._open_calls: dict[str, str] = {}  # item types, by call id
        self._awaits_reply = False

    @staticmethod
    def recognises(entry: Json) -> bool:
        return entry.get("type") in ("session_meta", "response_item") and "payload" in entry

    def active(self, entries: list[Entry]) -> list[Entry]:
        kept: list[Entry] = []
        abandoned = 0
        for entry in entries:
            match entry.value.get("payload"):
                case {"type": "thread_rolled_back", "num_turns": int(turns)}:
                    while kept and turns > 0:
                        with self.blaming(last := kept.pop()):
                            turns -= _is_prompt(last.value)
                        abandoned += 1
                case _:
                    kept.append(entry)
        self.note_abandoned(abandoned)
        return kept

    def take(self, entry: Json) -> None:
        payload = entry.get("payload") or {}
        match entry.get("type"), payload:
            case "session_meta", _:
                text = (payload.get("base_instructions") or {}).get("text", "")
                provider = text_of(payload.get("model_provider") or "")
                self._route = replace(self._route, provider=provider, fields={"instructions": text})
            case "turn_context", {"model": str(model)}:
                self._route = replace(self._route, model=model)
            case "event_msg", {"model_context_window": int(window)}:
                self._route = replace(self._route, context_window=window)
            case "event_msg", {"info": {"last_token_usage": {"input_tokens": int(tokens)}}}:
                for call in self.recording.calls[-1:]:
                    call.reported_tokens = call.reported_tokens or tokens
            case "response_item", _ if payload["type"] not in _NEVER_SENT:
                self._item(payload, entry.get("timestamp"))
            case "compacted", _:
                self._compact(payload)

    def _item(self, item: Json, timestamp: str | None) -> None:
        kind = item["type"]
        is_reply = kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"
        if item.get("role") == "user" or (is_reply and self._awaits_reply):
            self._close_calls()
        if is_reply and self._awaits_reply:
            self.recording.add_call(self._route, self._items)
        if not is_reply:
            self.recording.tick(timestamp)
        if item.get("role") == "user":
            self.recording.prompted()
        if (call_id := item.get("call_id")) and is_reply:
            self._open_calls[call_id] = kind
        elif call_id and not self._open_calls.pop(call_id, None):
            return
        self._items.append(Item.of(item))
        self._awaits_reply = not is_reply

    def _close_calls(self) -> None:
        self._items += (
            Item.of({"type": f"{kind}_output", "call_id": call_id, "output": INTERRUPTED})
            for call_id, kind in self._open_calls.items()
        )
        self._open_calls = {}

    def _compact(self, compaction: Json) -> None:
        """Older versions record only the summary, which follows the user's messages."""
        if (history := compaction.get("replacement_history")) is None:
            said = [item for item in map(Item.value, self._items) if item.get("role") == "user"]
            history = [*said, _API.says(compaction["message"])]
        self._items = [Item.of(item) for item in history if item.get("type") not in _NEVER_SENT]
        self._open_calls, self._awaits_reply = {}, bool(self._items)
        self.recording.compacted()


def _is_prompt(entry: Json) -> bool:
    match entry:
        case {"type": "response_item", "payload": {"role": "user"} as item}:
            return _API.read(Item.of(item)).is_prompt
    return False
