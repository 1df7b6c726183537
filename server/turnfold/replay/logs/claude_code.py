"""Claude Code's transcripts: a tree with one entry for each block of a reply."""

from collections import defaultdict

from turnfold.replay.entries import Entry
from turnfold.replay.logs.base import Reader
from turnfold.replay.logs.dialogue import ANTHROPIC, Dialogue, cache_marker
from turnfold.replay.recording import Route
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import text_of
from turnfold_core.protocol import UserError

_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_HOSTS_OWN = "<synthetic>"  # the model of a reply that no call produced


class ClaudeCodeLog(Reader):
    kind = "Claude Code log"

    def __init__(self) -> None:
        super().__init__()
        self._dialogue = Dialogue()
        self._replies: dict[str, list[Json]] = defaultdict(list)  # blocks, by message id
        self._caches_for_an_hour = False

    @staticmethod
    def recognises(entry: Json) -> bool:
        return "uuid" in entry and "parentUuid" in entry

    def active(self, entries: list[Entry]) -> list[Entry]:
        """Parallel calls fork the tree, so their blocks and results are fetched from beside it."""
        main = {
            str(entry.value["uuid"]): entry
            for entry in entries
            if self.recognises(entry.value) and not entry.value.get("isSidechain")
        }
        if not main:
            raise UserError("it holds only a subagent's side chain")
        nodes = list(main.values())
        spoken = [at for at, entry in enumerate(nodes) if "message" in entry.value]
        branch = self.branch(nodes[: max(spoken, default=0) + 1], "uuid", _parent)
        on_branch = {id(entry) for entry in branch}
        calls: set[str] = set()
        active = []
        for entry in nodes:
            with self.blaming(entry):
                if self._belongs(entry.value, id(entry) in on_branch, calls):
                    active.append(entry)
        self.note_abandoned(len(spoken) - sum("message" in entry.value for entry in active))
        return active

    def _belongs(self, entry: Json, is_on_branch: bool, calls: set[str]) -> bool:
        blocks = ANTHROPIC.blocks(entry.get("message") or {})
        if entry.get("type") != "assistant":
            answered = calls & {block.get("tool_use_id") for block in blocks}
            calls -= answered
            return is_on_branch or bool(answered)
        if not is_on_branch and _reply_id(entry) not in self._replies:
            return False
        self._replies[_reply_id(entry)] += blocks
        calls.update(block["id"] for block in blocks if block["type"] == "tool_use")
        return True

    def take(self, entry: Json) -> None:
        match entry:
            case {"type": "user"}:
                self._user(entry, entry["message"])
            case {"attachment": {"type": "queued_command", "prompt": prompt}}:
                self._user(entry, {"content": prompt})
            case {"type": "assistant"} if _reply_id(entry) in self._replies:
                self._reply(entry["message"], self._replies.pop(_reply_id(entry)))
            case {"subtype": "compact_boundary"}:
                self._dialogue = Dialogue()
                self.recording.compacted()

    def _user(self, entry: Json, message: Json) -> None:
        self.recording.tick(entry.get("timestamp"))
        if self._dialogue.user(ANTHROPIC.blocks(message)) and not entry.get("isMeta"):
            self.recording.prompted()

    def _reply(self, message: Json, blocks: list[Json]) -> None:
        if message.get("model") == _HOSTS_OWN:
            return
        usage = message.get("usage") or {}
        written = usage.get("cache_creation") or {}
        if any(written.values()):
            self._caches_for_an_hour = bool(written.get("ephemeral_1h_input_tokens"))
        marker = cache_marker(for_an_hour=self._caches_for_an_hour)
        route = Route(ANTHROPIC, text_of(message.get("model", "")), "anthropic", marker=marker)
        self._dialogue.call(self.recording, route, sum(int(usage.get(n) or 0) for n in _INPUT))
        self._dialogue.assistant(blocks)


def _parent(entry: Json) -> object:
    """A compaction begins a new tree, and names where the old one ended."""
    return entry["parentUuid"] or entry.get("logicalParentUuid")


def _reply_id(entry: Json) -> str:
    return str(entry["message"].get("id") or entry["uuid"])
