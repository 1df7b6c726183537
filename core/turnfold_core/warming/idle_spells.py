"""How long the user's long pauses have lasted, in every project. They name no session."""

from math import inf

from turnfold_core.store.database import Database
from turnfold_core.warming.policy import REMEMBERED_PAUSES

_NEWEST = "FROM idle_spells WHERE awaits_tool = ? ORDER BY began DESC LIMIT ?"


class IdleSpells:
    def __init__(self, database: Database) -> None:
        self._database = database

    def seconds(self, *, awaits_tool: bool) -> list[float]:
        """The length of each recent one, or infinity if it has not ended."""
        rows = self._database.rows(f"SELECT seconds {_NEWEST}", awaits_tool, REMEMBERED_PAUSES)
        return [inf if seconds is None else seconds for (seconds,) in rows]

    def begin(self, spell_id: str, at: float, *, awaits_tool: bool) -> None:
        """Adds one, in place of the oldest of its kind."""
        self._change(
            "INSERT OR IGNORE INTO idle_spells VALUES (?, ?, ?, NULL)", spell_id, at, awaits_tool
        )
        self._change(
            f"DELETE FROM idle_spells WHERE awaits_tool = ? AND id NOT IN (SELECT id {_NEWEST})",
            *(awaits_tool, awaits_tool, REMEMBERED_PAUSES),
        )

    def end(self, spell_id: str, at: float) -> None:
        self._change("UPDATE idle_spells SET seconds = ? - began WHERE id = ?", at, spell_id)

    def _change(self, sql: str, *values: object) -> None:
        self._database.change(lambda connection: connection.execute(sql, values))
