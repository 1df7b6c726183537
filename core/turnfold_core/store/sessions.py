"""Each session's figures, which any process in the project can read."""

import json
import sqlite3
from dataclasses import dataclass, field
from typing import NamedTuple

from turnfold_core.protocol import CallSize, Feature, ModelUsage, Usage
from turnfold_core.store.database import Database, StoreBusy, storable
from turnfold_core.store.originals import rebuild_index

# A filter for any table that sessions own: the project's, or one of them.
IN_SCOPE = "session IN (SELECT key FROM sessions WHERE project = ?1 AND coalesce(id = ?2, 1))"

StretchRow = tuple[int, int, str | None, int, int, str]  # the fields of protocol.Stretch


class CallRow(NamedTuple):
    at: float
    before: int
    after: int
    bill_before: float
    bill_after: float


@dataclass
class Figures:
    model: str = ""
    at: float = 0.0  # of the last request, by the host's clock
    requests: int = 0
    before: int = 0
    after: int = 0
    total_saved: int = 0
    money_saved: float | None = None
    span_saving: int = 0
    checkpoint_saving: int = 0
    reason: str | None = None
    zip_reason: str | None = None
    warning: str | None = None
    compress_model: str | None = None  # as this session's sidecar has it, defaults included
    compress_problem: str | None = None
    working_until: float = 0.0  # a deadline, since a killed sidecar cannot say that it stopped
    spans: list[str] = field(default_factory=list)
    stretches: list[StretchRow] = field(default_factory=list)


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def figures(self, session_id: str | None = None) -> dict[str, Figures]:
        """By session id, the most recently used first."""
        rows = self._database.rows(
            "SELECT id, figures FROM sessions WHERE project = ?1 AND coalesce(id = ?2, 1)"
            " AND figures IS NOT NULL ORDER BY used_at DESC",
            *self.scope(session_id),
        )
        return {found: Figures(**json.loads(figures)) for found, figures in rows}

    def ids(self) -> list[str]:
        """Those that have sent no request too, since they may hold checkpoints or forms."""
        sql = "SELECT id FROM sessions WHERE project = ?"
        return [session_id for (session_id,) in self._database.rows(sql, self._database.project)]

    def save(self, session_id: str, figures: Figures, call: CallRow | None = None) -> None:
        def update(connection: sqlite3.Connection, session: str) -> None:
            text = json.dumps(vars(figures))
            connection.execute("UPDATE sessions SET figures = ? WHERE key = ?", (text, session))
            if call:
                connection.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)", (session, *call))

        self._database.write(session_id, update)

    def touch(self, session_id: str) -> None:
        self._database.write(session_id, lambda *_: None)

    def calls(self, session_id: str) -> list[CallSize]:
        rows = self._database.rows(
            "SELECT at, before, after, bill_before, bill_after FROM calls"
            " WHERE session = ? ORDER BY rowid",
            self._database.session_key(session_id),
        )
        return [
            CallSize(timestamp=at * 1000, before=a, after=b, bill_before=bill_a, bill_after=bill_b)
            for at, a, b, bill_a, bill_b in rows
        ]

    def add_usage(self, session_id: str, feature: Feature, model: str, usage: Usage) -> None:
        counts = (
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
        )
        self._database.write(
            session_id,
            lambda connection, session: connection.execute(
                "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (session, feature, storable(model), *counts, usage.cost),
            ),
        )

    def usage(self, session_id: str | None) -> list[ModelUsage]:
        rows = self._database.rows(
            "SELECT feature, model, count(*), sum(input), sum(output), sum(cache_read),"
            f" sum(cache_write), sum(cost) FROM usage WHERE {IN_SCOPE} GROUP BY feature, model",
            *self.scope(session_id),
        )
        names = ("feature", "model", "calls", *Usage.model_fields)
        return [ModelUsage(**dict(zip(names, row, strict=True))) for row in rows]

    def scope(self, session_id: str | None) -> tuple[str, str | None]:
        """The values for `IN_SCOPE`."""
        return self._database.project, session_id and storable(session_id)

    def version(self) -> int:
        """Changes when another process writes."""
        return int(self._database.rows("PRAGMA data_version")[0][0])

    def forget(self, session_id: str | None) -> int:
        """Deletes one of the project's sessions, or every project's, down to the file's bytes."""
        key = session_id and self._database.session_key(session_id)

        def delete(connection: sqlite3.Connection) -> int:
            cursor = connection.execute("DELETE FROM sessions WHERE coalesce(key = ?, 1)", (key,))
            rebuild_index(connection)
            return cursor.rowcount

        deleted = self._database.transact(delete)
        self._database.rows("VACUUM")
        if self._database.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StoreBusy
        return deleted
