"""OpenCode 1's sessions, in the shape that `opencode export` writes: messages made of parts."""

import heapq
from collections.abc import Iterator
from pathlib import Path

from turnfold.replay.logs import formats
from turnfold.replay.logs.base import Reader, counts
from turnfold.replay.logs.dialogue import INTERRUPTED, Dialogue, Said
from turnfold.replay.logs.formats import ANTHROPIC, CHAT, GEMINI, RESPONSES
from turnfold.replay.recording import Billed, LoggedTarget
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import text_of

PRUNED = "[Old tool result content cleared]"
_SUMMARY_PROMPT = "What did we do so far?"
# By the start of a model's name, since a session does not say which API it used.
_APIS = {"claude": ANTHROPIC, "gpt-": RESPONSES, "gemini": GEMINI}


class OpenCodeSession(Reader):
    agent = "OpenCode"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._dialogue = Dialogue()  # keyed by a part's or a step's place in the session
        self._place = 0
        self._starts: dict[str, int] = {}  # the place at which each message starts, by id
        self._tails: dict[str, str] = {}  # the first message that a compaction keeps, by its id
        self._prunings: list[tuple[float, int, str]] = []  # a heap of times, places and call ids

    @staticmethod
    def recognises(entry: Json) -> bool:
        return isinstance(entry.get("info"), dict) and isinstance(entry.get("messages"), list)

    def take(self, entry: Json) -> None:
        self.recording.project = text_of(entry["info"].get("directory") or "")
        self.recording.is_subagent = bool(entry["info"].get("parentID"))
        for message in entry["messages"]:
            info, parts = message["info"], message["parts"]
            created = info["time"]["created"]
            self.recording.tick(created)
            self._starts[info["id"]] = self._place
            if info["role"] == "user":
                self._prompt(info, parts)
            else:
                self._prune(until=created)
                self._reply(info, parts)

    def _prompt(self, info: Json, parts: list[Json]) -> None:
        self._add(Said("user", list(_blocks(parts))))
        self.recording.prompted()
        for part in parts:
            if part["type"] == "compaction" and part.get("tail_start_id"):
                self._tails[info["id"]] = part["tail_start_id"]

    def _reply(self, info: Json, parts: list[Json]) -> None:
        target = target_for(text_of(info.get("modelID", "")), text_of(info.get("providerID", "")))
        for number, step in enumerate(_steps(parts)):
            usage = billed(step[-1].get("tokens") or ({} if number else info.get("tokens") or {}))
            # A summary is asked for in a request of its own, which is not the history.
            history = () if info.get("summary") else self._dialogue.request(target.api)
            self.recording.add_call(target, history, usage, f"{info['time']['created']} {number}")
            tools = [part for part in step if part["type"] == "tool"]
            for tool in tools:
                if pruned_at := (tool["state"].get("time") or {}).get("compacted"):
                    heapq.heappush(self._prunings, (pruned_at, self._place, tool["callID"]))
            self._add(Said("assistant", [*_blocks(step)]), Said("user", [*map(_result, tools)]))
        if info.get("summary") and info.get("finish") and not info.get("error"):
            self._compact(info.get("parentID") or info["id"])

    def _add(self, *said: Said) -> None:
        self._dialogue.put(self._place, *said)
        self._place += 1

    def _compact(self, request_id: str) -> None:
        """What is left is the request for a summary, the summary, and the turns that are kept."""
        start = self._starts[request_id]
        tail = self._starts.get(self._tails.get(request_id, ""), start)
        self._dialogue.keep([*range(start, self._place), *range(tail, start)])
        self.recording.compacted()

    def _prune(self, until: float) -> None:
        """OpenCode clears old tool results itself, and records when it cleared each."""
        while self._prunings and self._prunings[0][0] <= until:
            _, place, call_id = heapq.heappop(self._prunings)
            if step := self._dialogue.get(place):
                cleared = formats.tool_result(call_id, PRUNED)
                results = [cleared if r["tool_use_id"] == call_id else r for r in step[1].blocks]
                self._dialogue.put(place, step[0], Said("user", results))


def target_for(model: str, provider: str) -> LoggedTarget:
    api = next((api for start, api in _APIS.items() if model.startswith(start)), CHAT)
    marker = formats.cache_marker(for_an_hour=False) if api is ANTHROPIC else None
    return LoggedTarget(api, model, provider, marker=marker)


def _steps(parts: list[Json]) -> Iterator[list[Json]]:
    """The parts of each call. In old versions a message holds all the calls of a turn."""
    step: list[Json] = []
    for part in parts:
        step.append(part)
        if part["type"] == "step-finish":
            yield step
            step = []
    if any(part["type"] in ("text", "tool") for part in step):
        yield step


def _blocks(parts: list[Json]) -> Iterator[Json]:
    for part in parts:
        match part:
            case {"type": "text", "text": text} if text.strip() and not part.get("ignored"):
                yield ANTHROPIC.text_block(text)
            case {"type": "reasoning", "text": text}:
                signed = (part.get("metadata") or {}).get("anthropic") or {}
                yield {"type": "thinking", "thinking": text, "signature": signed.get("signature")}
            case {"type": "tool", "callID": call_id, "tool": name, "state": state}:
                yield formats.tool_use(call_id, name, state.get("input", {}))
            # A text file's content follows it as a text part.
            case {"type": "file", "mime": mime, "url": url} if mime.startswith("image/"):
                yield formats.image(mime, url.rpartition(",")[2])
            case {"type": "compaction"}:
                yield ANTHROPIC.text_block(_SUMMARY_PROMPT)


def _result(tool: Json) -> Json:
    state = tool["state"]
    text = ANTHROPIC.text_block(state.get("output", state.get("error", INTERRUPTED)))
    content = [text, *_blocks(state.get("attachments") or [])]
    return formats.tool_result(tool["callID"], content, failed=state.get("status") != "completed")


def billed(tokens: Json) -> Billed:
    """Whether `output` includes the reasoning depends on the version, so the total decides."""
    uncached, output, reasoning, total = counts(tokens, "input", "output", "reasoning", "total")
    read, written = counts(tokens.get("cache"), "read", "write")
    is_included = total == uncached + read + written + output
    return Billed(uncached, read, written, output=output if is_included else output + reasoning)
