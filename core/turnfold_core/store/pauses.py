"""The projects and sessions in which the user has paused folding."""

from turnfold_core.store.database import Database

_WHOLE_PROJECT = ""


class Pauses:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session_id: str | None) -> None:
        """Without a session: the project."""
        row = (self._database.project, self._key(session_id))
        sql = "INSERT OR IGNORE INTO pauses VALUES (?, ?)"
        self._database.transact(lambda connection: connection.execute(sql, row))

    def remove(self, session_id: str | None) -> None:
        """Without a session: the project, and each of its sessions."""
        row = (self._database.project, session_id and self._key(session_id))
        sql = "DELETE FROM pauses WHERE project = ? AND coalesce(session = ?, 1)"
        self._database.transact(lambda connection: connection.execute(sql, row))

    def covers(self, *session_ids: str | None) -> bool:
        """Whether the project is paused, or any of these sessions."""
        sql = "SELECT session FROM pauses WHERE project = ?"
        paused = {key for (key,) in self._database.rows(sql, self._database.project)}
        return bool(paused) and not paused.isdisjoint(map(self._key, (None, *session_ids)))

    def _key(self, session_id: str | None) -> str:
        return self._database.session_key(session_id) if session_id else _WHOLE_PROJECT
