"""OpenCode 2's sessions, in the shape of its exports: a list of typed messages, one to a call."""

from collections.abc import Iterator
from pathlib import Path

from turnfold.replay.logs import formats
from turnfold.replay.logs.base import Reader
from turnfold.replay.logs.dialogue import INTERRUPTED, Dialogue, Said
from turnfold.replay.logs.formats import ANTHROPIC
from turnfold.replay.logs.opencode import OpenCodeSession, billed, target_for
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import text_of


class OpenCode2Session(Reader):
    agent = OpenCodeSession.agent

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.recording.warms_itself = True
        self._dialogue = Dialogue()  # keyed by a message's place in the session

    @staticmethod
    def recognises(entry: Json) -> bool:
        match entry:
            case {"info": dict(), "messages": [{"type": str()}, *_]}:
                return True
        return False

    def take(self, entry: Json) -> None:
        info, recording = entry["info"], self.recording
        recording.project = text_of((info.get("location") or {}).get("directory") or "")
        recording.is_subagent = bool(info.get("parentID"))
        for place, message in enumerate(entry["messages"]):
            recording.tick(message["time"]["created"])
            self._dialogue.put(place, *self._said(message))

    def _said(self, message: Json) -> list[Said]:
        match message:
            case {"type": "assistant", "content": content}:
                self._call(message, is_turn=True)
                results = [_result(part) for part in content if part["type"] == "tool"]
                return [Said("assistant", list(_blocks(content))), Said("user", results)]
            case {"type": "user", "text": text}:
                self.recording.prompted()
                skills = (skill.get("text") or "" for skill in message.get("skills") or [])
                return _saying("user", *skills, text)
            case {"type": "synthetic" | "skill", "text": text}:
                return _saying("user", text)
            case {"type": "system", "text": text}:
                return _saying("system", text)
            case {"type": "shell", "command": command, "output": {"output": output}}:
                return _saying("user", f"$ {command}\n{output}")
            case {"type": "compaction", "status": "completed"}:
                self._call(message, is_turn=False)
                self._dialogue.keep(())
                self.recording.compacted()
                # Recent turns follow the summary as text, which counts as part of the prefix.
                return _saying("user", message.get("summary") or "")
        return []

    def _call(self, message: Json, *, is_turn: bool) -> None:
        model = message.get("model") or {}
        target = target_for(text_of(model.get("id", "")), text_of(model.get("providerID", "")))
        history = self._dialogue.request(target.api) if is_turn else ()
        usage = billed(message.get("tokens") or {})
        self.recording.add_call(target, history, usage, str(message["time"]["created"]))


def _saying(role: str, *texts: str) -> list[Said]:
    return [Said(role, [ANTHROPIC.text_block(text) for text in texts if text_of(text).strip()])]


def _blocks(content: list[Json]) -> Iterator[Json]:
    for part in content:
        match part:
            case {"type": "text", "text": text} if text.strip():
                yield ANTHROPIC.text_block(text)
            case {"type": "reasoning", "text": text}:
                signature = (part.get("native") or {}).get("signature")
                yield {"type": "thinking", "thinking": text, "signature": signature}
            case {"type": "tool", "id": call_id, "name": name, "state": state}:
                yield formats.tool_use(call_id, name, state.get("input", {}))


def _result(tool: Json) -> Json:
    if (state := tool["state"]).get("status") == "completed":
        return formats.tool_result(tool["id"], list(_blocks(state.get("content") or [])))
    error = (state.get("error") or {}).get("message", INTERRUPTED)
    return formats.tool_result(tool["id"], error, failed=True)
