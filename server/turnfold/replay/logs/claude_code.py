"""Claude Code's transcripts: a tree with one entry for each block of a reply."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from turnfold.replay.entries import LogEntry
from turnfold.replay.logs.base import Reader, active_branch, counts
from turnfold.replay.logs.dialogue import Dialogue, Said
from turnfold.replay.logs.formats import ANTHROPIC, cache_marker
from turnfold.replay.recording import Billed, LoggedTarget, Recording
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import text_of

_HOSTS_OWN = "<synthetic>"  # the model of a reply that no call produced
_THINKING = {
    "thinking": {"type": "adaptive"},
    "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
}


class ClaudeCodeLog(Reader):
    agent = "Claude Code"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._dialogue = Dialogue()
        self._blocks: dict[str, list[Json]] = defaultdict(list)  # of active replies, by id
        self._replies: dict[str, LogEntry] = {}  # the last entry of each, which has the final usage
        self._caches_for_an_hour = False

    @staticmethod
    def recognises(entry: Json) -> bool:
        return "uuid" in entry and "parentUuid" in entry

    @classmethod
    def is_incomplete(cls, entry: Json) -> bool:
        return "type" not in entry or ("message" in entry and not cls.recognises(entry))

    @classmethod
    def conversations(cls, entries: list[LogEntry]) -> list[list[LogEntry]]:
        """Each subagent has a side chain: in a file of its own, or in old versions in this one."""
        chains: dict[str, list[LogEntry]] = {"": []}
        chain_of: dict[str, str] = {}
        for entry in entries:
            if not cls.recognises(value := entry.value):
                continue
            chain = ""
            if value.get("isSidechain"):
                known = value.get("agentId") or chain_of.get(str(_parent(value)))
                chain = chain_of[str(value["uuid"])] = str(known or value["uuid"])
            chains.setdefault(chain, []).append(entry)
        return list(chains.values())

    def read(self, entries: list[LogEntry]) -> Recording:
        super().read(entries)
        for abandoned in self._replies.values():
            with self.blaming(abandoned):
                self._call(abandoned.value, is_active=False)
        return self.recording

    def active(self, entries: list[LogEntry]) -> list[LogEntry]:
        """Parallel calls fork the tree, so their blocks and results are fetched from beside it."""
        nodes = list({str(entry.value["uuid"]): entry for entry in entries}.values())
        spoken = [at for at, entry in enumerate(nodes) if "message" in entry.value]
        branch = active_branch(nodes[: max(spoken, default=0) + 1], "uuid", _parent)
        on_branch = {id(entry) for entry in branch}
        calls: set[str] = set()
        active = []
        for entry in nodes:
            with self.blaming(entry):
                if entry.value.get("type") == "assistant":
                    self._replies[_reply_id(entry.value)] = entry
                if self._belongs(entry.value, id(entry) in on_branch, calls):
                    active.append(entry)
        return active

    def _belongs(self, entry: Json, is_on_branch: bool, calls: set[str]) -> bool:
        blocks = ANTHROPIC.blocks(entry.get("message") or {})
        if entry.get("type") != "assistant":
            answered = calls & {block.get("tool_use_id") for block in blocks}
            calls -= answered
            return is_on_branch or bool(answered)
        if not is_on_branch and _reply_id(entry) not in self._blocks:
            return False
        self._blocks[_reply_id(entry)] += blocks
        calls.update(block["id"] for block in blocks if block["type"] == "tool_use")
        return True

    def take(self, entry: Json) -> None:
        recording, key = self.recording, str(entry["uuid"])
        recording.project = recording.project or text_of(entry.get("cwd") or "")
        recording.is_subagent = bool(entry.get("isSidechain"))
        recording.session_id = str(entry.get("sessionId") or recording.session_id)
        match entry:
            case {"type": "user"}:
                self._user(entry, entry["message"])
            case {"attachment": {"type": "queued_command", "prompt": prompt}}:
                self._user(entry, {"content": prompt})
            case {"type": "attachment", "rendered": list(rendered)}:
                role = "system" if entry.get("renderedRole") == "system" else "user"
                self._dialogue.put(key, *(Said(role, ANTHROPIC.blocks(m)) for m in rendered))
            case {"type": "assistant"} if last := self._replies.pop(_reply_id(entry), None):
                if entry["message"].get("model") != _HOSTS_OWN:
                    self._call(last.value, is_active=True)
                    self._dialogue.put(key, Said("assistant", self._blocks[_reply_id(entry)]))
            case {"subtype": "compact_boundary"}:
                self._dialogue.keep(())
                recording.compacted()

    def _user(self, entry: Json, message: Json) -> None:
        blocks = ANTHROPIC.blocks(message)
        self.recording.tick(entry.get("timestamp"))
        self._dialogue.put(str(entry["uuid"]), Said("user", blocks))
        if any(block["type"] != "tool_result" for block in blocks) and not entry.get("isMeta"):
            self.recording.prompted()
        if isinstance(result := entry.get("toolUseResult"), dict) and "agentId" in result:
            self.recording.note("Its subagents are not counted here; each has a log of its own.")

    def _call(self, entry: Json, *, is_active: bool) -> None:
        own, further = _rounds(entry["message"].get("usage") or {})
        usage, call_id = _billed(own), f"{_reply_id(entry)} {entry.get('timestamp')}"
        if usage.written or usage.written_for_an_hour:
            self._caches_for_an_hour = bool(usage.written_for_an_hour)
        if self._caches_for_an_hour:  # which Claude Code asks for by itself only on a subscription
            self.recording.subscription = "claude"
        target = LoggedTarget(
            ANTHROPIC,
            text_of(entry["message"].get("model", "")),
            "anthropic",
            fields=_THINKING,
            marker=cache_marker(for_an_hour=self._caches_for_an_hour),
        )
        history = self._dialogue.request(ANTHROPIC) if is_active else ()
        self.recording.add_call(target, history, usage, call_id)
        for number, one in enumerate(further):
            its_target = replace(target, model=text_of(one.get("model") or target.model))
            self.recording.add_call(its_target, (), _billed(one), f"{call_id} {number}")


def _rounds(usage: Json) -> tuple[Json, list[Json]]:
    """The usage of the request itself, and of what the provider ran for it, such as an advisor.

    The top level adds up the replying model's rounds, and leaves out any other model's.
    """
    rounds = list(usage.get("iterations") or ())
    own = next((one for one in rounds if one.get("type") == "message"), usage)
    if rounds == [own]:
        return usage, []
    return own, [one for one in rounds if one is not own]


def _billed(usage: Json) -> Billed:
    uncached, output = counts(usage, "input_tokens", "output_tokens")
    read, written = counts(usage, "cache_read_input_tokens", "cache_creation_input_tokens")
    [for_an_hour] = counts(usage.get("cache_creation"), "ephemeral_1h_input_tokens")
    return Billed(uncached, read, max(0, written - for_an_hour), for_an_hour, output)


def _parent(entry: Json) -> object:
    """A compaction begins a new tree, and names where the old one ended."""
    return entry["parentUuid"] or entry.get("logicalParentUuid")


def _reply_id(entry: Json) -> str:
    return str(entry["message"].get("id") or entry["uuid"])
