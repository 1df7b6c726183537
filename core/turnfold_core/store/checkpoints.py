"""Checkpoints as JSON, a copy for each session that uses one, and which of them it has retired."""

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.jsontext import Json
from turnfold_core.store.database import Database


class StoredCheckpoints:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, session_id: str, checkpoint_id: str, data: Json) -> None:
        self._change(
            session_id,
            "INSERT INTO checkpoints VALUES (?2, ?1, ?3) ON CONFLICT DO UPDATE SET data = ?3",
            checkpoint_id,
            jsontext.encode(data).decode(),
        )

    def get(self, session_id: str, checkpoint_id: str) -> Json | None:
        """The session's own copy, else the latest."""
        rows = self._database.rows(
            "SELECT data FROM checkpoints WHERE rowid = (SELECT rowid FROM checkpoints"
            " WHERE id = ? ORDER BY session != ?, rowid DESC LIMIT 1)",
            checkpoint_id,
            self._database.session_key(session_id),
        )
        return jsontext.decode(rows[0][0]) if rows else None

    def ids(self, scope: tuple[str, str | None]) -> list[str]:
        """Newest first."""
        rows = self._database.rows(
            "SELECT checkpoints.id FROM sessions JOIN checkpoints ON session = key"
            " WHERE project = ?1 AND coalesce(sessions.id = ?2, 1)"
            " GROUP BY checkpoints.id ORDER BY min(checkpoints.rowid) DESC",
            *scope,
        )
        return [checkpoint_id for (checkpoint_id,) in rows]

    def version(self) -> object:
        """Changes when any process adds or deletes one."""
        last = "SELECT id, session FROM checkpoints ORDER BY rowid DESC LIMIT 1"
        return self._database.rows(f"SELECT *, (SELECT count(*) FROM checkpoints) FROM ({last})")

    def retire(self, session_id: str, checkpoint_id: str) -> None:
        self._change(
            session_id, "INSERT OR IGNORE INTO retired_checkpoints VALUES (?2, ?1)", checkpoint_id
        )

    def reinstate(self, session_id: str, checkpoint_id: str) -> None:
        self._change(
            session_id,
            "DELETE FROM retired_checkpoints WHERE session = ? AND id = ?",
            checkpoint_id,
        )

    def is_retired(self, session_id: str, checkpoint_id: str) -> bool:
        session = self._database.session_key(session_id)
        sql = "SELECT 1 FROM retired_checkpoints WHERE session = ? AND id = ?"
        return bool(self._database.rows(sql, session, checkpoint_id))

    def _change(self, session_id: str, sql: str, *values: str) -> None:
        self._database.write(
            session_id, lambda connection, key: connection.execute(sql, (key, *values))
        )
