"""Zipped reasoning, by the key of what it replaces."""

import json
from collections.abc import Sequence

from turnfold_core.store.database import Database, storable
from turnfold_core.store.scope import IN_SCOPE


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

    def find(self, keys: Sequence[str]) -> dict[str, str]:
        """Where two sidecars have zipped the same reasoning, the first trace stands."""
        return dict(
            self._database.rows(
                "SELECT key, text FROM traces WHERE key IN (SELECT value FROM json_each(?))"
                " ORDER BY rowid DESC",
                json.dumps(keys),
            )
        )

    def totals(self, scope: tuple[str, str | None]) -> tuple[int, int, int]:
        """How many traces there are, and the stored and prompt tokens that they save."""
        ((count, stored, prompt),) = self._database.rows(
            "SELECT count(*), total(stored_saving), total(prompt_saving)"
            f" FROM traces WHERE {IN_SCOPE}",
            *scope,
        )
        return count, int(stored), int(prompt)
