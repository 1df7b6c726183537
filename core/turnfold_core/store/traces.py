"""Zipped reasoning, by the key of what it replaces."""

from turnfold_core.store.database import Database, storable
from turnfold_core.store.sessions import IN_SCOPE


class Traces:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, session_id: str, key: str | None, text: str, stored_saving: int, prompt_saving: int
    ) -> None:
        """Without a key the host has stored the trace itself, and only the savings are kept."""
        row = (key, key and storable(text), stored_saving, prompt_saving)
        self._database.write(
            session_id,
            lambda connection, session: connection.execute(
                "INSERT INTO traces VALUES (?, ?, ?, ?, ?)", (session, *row)
            ),
        )

    def get(self, key: str) -> str | None:
        rows = self._database.rows("SELECT text FROM traces WHERE key = ? ORDER BY rowid", key)
        return rows[0][0] if rows else None

    def totals(self, scope: tuple[str, str | None]) -> tuple[int, int, int]:
        """How many traces there are, and the stored and prompt tokens that they save."""
        ((count, stored, prompt),) = self._database.rows(
            "SELECT count(*), total(stored_saving), total(prompt_saving)"
            f" FROM traces WHERE {IN_SCOPE}",
            *scope,
        )
        return count, int(stored), int(prompt)
