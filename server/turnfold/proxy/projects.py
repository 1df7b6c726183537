"""Which project and session a request belongs to."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from turnfold.agents.base import TURNFOLD
from turnfold.service.plan import Forwarding, current_locations
from turnfold_core.hosts.callers import Caller
from turnfold_core.runtime import paths


class Placement(NamedTuple):
    root: Path
    session_id: str
    parent_session_id: str | None
    is_side: bool
    recall: str
    """How the model can recall; empty if it cannot."""


class Projects:
    def __init__(self) -> None:
        # A session stays in the project where it began, and so do its subagents and side requests.
        self._roots: dict[str, Path] = {}
        self._latest_chats: dict[str, str] = {}  # by forwarding, for agents that name no session

    def place(self, caller: Caller, forwarding: Forwarding) -> Placement | None:
        """None for a side request that comes before its session, as a title may."""
        is_side, subagent_id = caller.is_side, caller.subagent_id
        is_on_behalf = is_side or bool(subagent_id)
        session_id = caller.session_id or self._chat(caller, forwarding, is_on_behalf)
        if session_id not in self._roots and (root := _root(caller.folder)):
            self._roots[session_id] = root
        if is_side and session_id not in self._roots and not forwarding.folder:
            return None
        root = self._roots.get(session_id) or _root(forwarding.folder)
        root, recall = root or Path.home(), _recall(caller, root) if root else ""
        if subagent_id:
            own_id = _named(caller, forwarding, subagent_id)
            return Placement(root, own_id, session_id, is_side, recall)
        return Placement(root, session_id, None, is_side, recall)

    def _chat(self, caller: Caller, forwarding: Forwarding, is_on_behalf: bool) -> str:
        """A subagent or a side request is taken to serve the chat that spoke last."""
        chat = _named(caller, forwarding, caller.opening_id or "")
        if not caller.opening_id:
            return chat
        if not is_on_behalf:
            self._latest_chats[forwarding.prefix] = chat
        return self._latest_chats.get(forwarding.prefix, chat)


def _named(caller: Caller, forwarding: Forwarding, own_id: str) -> str:
    """An id that we make holds the prefix, so that two runs with one first prompt stay apart."""
    if caller.session_id:
        return own_id
    return f"proxy-{xxh3_64_hexdigest((forwarding.prefix + own_id).encode())[:12]}"


def _root(folder: str | None) -> Path | None:
    """An agent in a container may name a folder that does not exist here."""
    with suppress(OSError, ValueError):
        if folder and Path(folder).is_absolute() and Path(folder).is_dir():
            return paths.project_root(Path(folder))
    return None


def _recall(caller: Caller, root: Path) -> str:
    if tool := caller.recall_tool:
        return tool
    if not (caller.host and caller.host.requests.runs_commands_unasked):
        return ""
    # Spelled out, so that it works in any folder and whatever the PATH of the agent's shell.
    store = ["env", f"TURNFOLD_HOME={paths.state_folder()}"] if current_locations() else []
    return shlex.join([*store, *TURNFOLD, "recall", "--project", str(root)])
