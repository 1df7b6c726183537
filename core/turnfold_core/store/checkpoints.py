"""Checkpoints as JSON, and which of them a session has retired."""

from turnfold_core import jsontext
from turnfold_core.jsontext import Json
from turnfold_core.store.database import Database


class Checkpoints:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session_id: str, checkpoint_id: str, data: Json) -> bool:
        """Says whether the session lacked it."""
        text = jsontext.encode(data).decode()
        return self._change(
            session_id, "INSERT OR IGNORE INTO checkpoints VALUES (?2, ?1, ?3)", checkpoint_id, text
        )

    def ids(self, scope: tuple[str, str | None]) -> list[str]:
        """Newest first."""
        rows = self._database.rows(
            "SELECT checkpoints.id FROM checkpoints CROSS JOIN sessions ON session = key"
            " WHERE project = ?1 AND coalesce(sessions.id = ?2, 1)"
            " GROUP BY checkpoints.id ORDER BY min(checkpoints.rowid) DESC",
            *scope,
        )
        return [checkpoint_id for (checkpoint_id,) in rows]

    def get(self, checkpoint_id: str) -> Json | None:
        rows = self._database.rows("SELECT data FROM checkpoints WHERE id = ?", checkpoint_id)
        return jsontext.decode(rows[0][0]) if rows else None

    def retire(self, session_id: str, checkpoint_id: str) -> None:
        self._change(
            session_id, "INSERT OR IGNORE INTO retired_checkpoints VALUES (?2, ?1)", checkpoint_id
        )

    def restore(self, session_id: str, checkpoint_id: str) -> None:
        self._change(
            session_id,
            "DELETE FROM retired_checkpoints WHERE session = ? AND id = ?",
            checkpoint_id,
        )

    def is_retired(self, session_id: str, checkpoint_id: str) -> bool:
        session = self._database.session_key(session_id)
        sql = "SELECT 1 FROM retired_checkpoints WHERE session = ? AND id = ?"
        return bool(self._database.rows(sql, session, checkpoint_id))

    def _change(self, session_id: str, sql: str, *values: str) -> bool:
        return self._database.write(
            session_id, lambda connection, key: connection.execute(sql, (key, *values)).rowcount > 0
        )
