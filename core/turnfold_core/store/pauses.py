"""The folders and sessions in which the user has paused folding.

A folder's pause covers the projects below it, since its status shows their sessions too.
"""

from pathlib import PurePath
from typing import NamedTuple

from turnfold_core.store.database import Database, storable

_WHOLE_FOLDER = ""


class Pause(NamedTuple):
    folder: str
    session_id: str  # empty for all of the folder's sessions


class Pauses:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session_id: str | None) -> None:
        """Pauses one of this project's sessions, or else its folder."""
        self._write("INSERT OR IGNORE INTO pauses VALUES (?, ?)", [self._pause_of(session_id)])

    def remove(self, session_id: str | None) -> None:
        """Resumes one of this project's sessions, or else everything in and below its folder."""
        below = [one for one in self._all() if _is_within(one.folder, self._database.project)]
        lifted = [self._pause_of(session_id)] if session_id else below
        self._write("DELETE FROM pauses WHERE (project, session) = (?, ?)", lifted)

    def covering(self, project: str, *session_ids: str | None) -> list[Pause]:
        """The pauses that hold for a project, or for any of these sessions in it; widest first."""
        own = {Pause(project, storable(one)) for one in session_ids if one}
        return [
            pause
            for pause in self._all()
            if pause in own or (not pause.session_id and _is_within(project, pause.folder))
        ]

    def covers(self, *session_ids: str | None) -> bool:
        """Whether this project is paused, or any of these sessions in it."""
        return bool(self.covering(self._database.project, *session_ids))

    def _all(self) -> list[Pause]:
        sql = "SELECT project, session FROM pauses ORDER BY project, session"
        return [Pause(*row) for row in self._database.rows(sql)]

    def _pause_of(self, session_id: str | None) -> Pause:
        return Pause(self._database.project, storable(session_id or _WHOLE_FOLDER))

    def _write(self, sql: str, pauses: list[Pause]) -> None:
        self._database.transact(lambda connection: connection.executemany(sql, pauses))


def _is_within(project: str, folder: str) -> bool:
    """Whether a project is in or below a folder. An engine without a folder has the empty name."""
    return PurePath(project).is_relative_to(folder) if project and folder else project == folder
