"""An engine for each project, and which project and session a request belongs to."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from turnfold.agents.base import TURNFOLD
from turnfold.service.plan import Route, current_locations
from turnfold_core.engine import Engine
from turnfold_core.hosts.callers import Caller
from turnfold_core.protocol import InitializationOptions, Status
from turnfold_core.runtime import paths
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.runtime.masking import printable
from turnfold_core.settings.schema import BUILTIN

DEFAULTS = {"compress": {"model": BUILTIN}}


class Placement(NamedTuple):
    engine: Engine
    session_id: str
    parent_session_id: str | None
    is_side: bool
    recall: str
    """How the model can recall; empty if it cannot."""


class _Terminal(Callbacks):
    def __init__(self) -> None:
        self._line = ""

    def inform(self, text: str) -> None:
        super().inform(printable(text))

    def warn(self, text: str) -> None:
        super().warn(printable(text))

    def status_changed(self, status: Status) -> None:
        if status.text != self._line:
            self._line = status.text
            self.inform(status.text)


class Projects:
    def __init__(self, strategy: str | None) -> None:
        self._settings = {"compress": {"strategy": strategy}} if strategy else None
        self._engines: dict[Path, Engine] = {}
        # A session stays in the project where it began, and so do its subagents and side requests.
        self._roots: dict[str, Path] = {}
        self._latest_chats: dict[str, str] = {}  # by route, for agents that name no session

    def place(self, caller: Caller, route: Route) -> Placement | None:
        """None for a side request that comes before its session, as a title may."""
        is_side, subagent_id = caller.is_side, caller.subagent_id
        session_id = caller.session_id or self._chat(caller, route, is_side or bool(subagent_id))
        if session_id not in self._roots and (root := _root(caller.folder)):
            self._roots[session_id] = root
        if is_side and session_id not in self._roots and not route.folder:
            return None
        root = self._roots.get(session_id) or _root(route.folder)
        engine, recall = self._engine(root or Path.home()), _recall(caller, root) if root else ""
        if subagent_id:
            return Placement(
                engine, _named(caller, route, subagent_id), session_id, is_side, recall
            )
        return Placement(engine, session_id, None, is_side, recall)

    async def close(self) -> None:
        while self._engines:
            await self._engines.popitem()[1].close()

    def _chat(self, caller: Caller, route: Route, is_on_behalf: bool) -> str:
        """A subagent or a side request is taken to serve the chat that spoke last."""
        chat = _named(caller, route, caller.opening_id or "")
        if not caller.opening_id:
            return chat
        if not is_on_behalf:
            self._latest_chats[route.prefix] = chat
        return self._latest_chats.get(route.prefix, chat)

    def _engine(self, root: Path) -> Engine:
        if root not in self._engines:
            options = InitializationOptions(settings=self._settings)
            self._engines[root] = Engine(root, options, _Terminal(), DEFAULTS)
            self._engines[root].start()
        return self._engines[root]


def _named(caller: Caller, route: Route, own_id: str) -> str:
    """An id that we make holds the route, so that two runs with one first prompt stay apart."""
    if caller.session_id:
        return own_id
    return f"proxy-{xxh3_64_hexdigest((route.prefix + own_id).encode())[:12]}"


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
