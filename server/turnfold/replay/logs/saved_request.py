"""One request body. Each reply in its history shows that a call was made before it."""

from turnfold.replay.entries import LogEntry
from turnfold.replay.logs.base import Reader
from turnfold.replay.logs.formats import ANTHROPIC, CHAT, GEMINI, RESPONSES
from turnfold.replay.recording import LoggedTarget
from turnfold_core.conversation.body import HISTORY_FIELDS, Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Role
from turnfold_core.formats.base import Api, text_of
from turnfold_core.formats.request import Request
from turnfold_core.protocol import UserError

_ANTHROPIC_BLOCKS = frozenset({"tool_use", "tool_result", "thinking", "redacted_thinking", "image"})


class SavedRequest(Reader):
    agent = "Saved requests"

    @staticmethod
    def recognises(entry: Json) -> bool:
        return any(isinstance(entry.get(field), list) for field in HISTORY_FIELDS)

    def active(self, entries: list[LogEntry]) -> list[LogEntry]:
        if len(entries) > 1:
            raise UserError("it holds more than one request body; save the last one by itself")
        return entries

    def take(self, entry: Json) -> None:
        request = Request.read(_format_of(entry), Body.of(entry))
        markers = [marker for message in request.messages for marker in message.markers]
        target = LoggedTarget(
            request.api,
            text_of(entry.get("model", "")),
            fields={k: v for k, v in entry.items() if k != request.api.history_field},
            marker=markers[-1] if markers else None,
        )
        history: list[Item] = [message.item for message in request.preamble]
        awaits_reply = False
        for message in request.messages:
            if message.role is Role.ASSISTANT and awaits_reply:
                self.recording.add_call(target, history)
            if message.is_prompt:
                self.recording.prompted()
            history.append(message.item)
            awaits_reply = message.role is not Role.ASSISTANT
        if awaits_reply:
            self.recording.add_call(target, history)


def _format_of(body: Json) -> Api:
    if "messages" not in body:
        return RESPONSES if "input" in body else GEMINI
    blocks = {block["type"] for message in body["messages"] for block in ANTHROPIC.blocks(message)}
    has_own_tools = any("input_schema" in tool for tool in body.get("tools") or [])
    is_anthropic = "system" in body or has_own_tools or blocks & _ANTHROPIC_BLOCKS
    return ANTHROPIC if is_anthropic else CHAT
