"""The project that a command is about, and the engine that answers for it."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TypeVar

from turnfold.cli import terminal
from turnfold_core.engine import Engine
from turnfold_core.protocol import InitializationOptions, Scope, StatusParams, UserError
from turnfold_core.runtime import paths
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.tree import Key

T = TypeVar("T")

_SHORT_ID = 13


class _Warner(Callbacks):
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn

    def warn(self, text: str) -> None:
        self._warn(text)


def with_engine(
    folder: Path,
    work: Callable[[Engine], Awaitable[T]],
    warn: Callable[[str], None] = terminal.warn,
) -> T:
    async def run() -> T:
        engine = Engine(folder, InitializationOptions(watch=True), _Warner(warn))
        try:
            return await work(engine)
        finally:
            await engine.close()

    return asyncio.run(run())


def settings_of(folder: Path) -> LayeredSettings:
    return LayeredSettings(paths.project_root(folder), InitializationOptions(), terminal.warn)


def short_id(session_id: str, known: Collection[str]) -> str:
    """Enough of an id for `session_named` to find it."""
    starts = (session_id[:length] for length in range(_SHORT_ID, len(session_id)))
    unique = (start for start in starts if sum(other.startswith(start) for other in known) == 1)
    return next(unique, session_id)


def session_named(name: str, known: Collection[str]) -> str:
    """The session whose id is `name`, or else the only one that begins with it."""
    if name in known:
        return name
    match [session_id for session_id in known if name and session_id.startswith(name)]:
        case [session_id]:
            return session_id
        case []:
            raise UserError(f"this project has no session {name!r}; `turnfold status` lists them")
        case several:
            raise UserError(f"{len(several)} sessions begin with {name!r}; give more of the id")


def locate(folder: Path, name: str | None) -> tuple[Path, str]:
    """A session's project and whole id; by default, of the first that `status` lists.

    The project is the folder's, or one below it.
    """

    async def find(engine: Engine) -> tuple[Path, str]:
        listed = (await engine.status(StatusParams())).sessions
        projects = {one.session_id: one.project or engine.project for one in listed}
        if name is None and not listed:
            raise UserError("no request has come through turnfold in this project")
        projects |= dict.fromkeys(engine.session_ids(), engine.project)
        session_id = listed[0].session_id if name is None else session_named(name, projects)
        return Path(projects[session_id]), session_id

    return with_engine(folder, find, warn=lambda _: None)


def warn_if_overridden(settings: LayeredSettings, key: Key, scope: Scope) -> None:
    written = str(settings.paths[scope])
    if (origin := settings.origins.get(key, written)) != written:
        terminal.warn(f"in this project, {origin} overrides {'.'.join(key)}")
