"""Each session's figures, which any process in the project can read."""

import json
import os
import sqlite3
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnfold_core.protocol import CallSize, Feature, ModelUsage, Usage
from turnfold_core.store.database import Database, storable
from turnfold_core.store.originals import rebuild_index

# Matches one of the project's sessions, or without an id all those in or below its folder.
_WANTED = (
    "(project = ?1 AND coalesce(id = ?2, 1)"
    f" OR ?2 IS NULL AND ?1 != '' AND instr(project, rtrim(?1, '{os.sep}') || '{os.sep}') = 1)"
)
IN_SCOPE = f"session IN (SELECT key FROM sessions WHERE {_WANTED})"  # for what sessions own

TITLE = ""  # the key of a session's first prompt, among its spans'

StretchRow = tuple[int, int, str | None, int, int, str]  # the fields of protocol.Stretch


class SpanRow(NamedTuple):
    turn: int
    place: str
    conversation: str
    start: int
    stop: int


class SettingRow(NamedTuple):
    value: Any
    source: str  # "options", "project" or "global"; else "host", for its own file or a default
    default: Any  # the sidecar's own, if it has one


class CallRow(NamedTuple):
    at: float
    before: int
    after: int
    bill_before: float
    bill_after: float
    request: str
    rewritten: int
    reported: int | None = None


@dataclass
class Figures:
    """Stored as JSON, so the rows in it come back as plain lists."""

    model: str = ""
    parent_id: str | None = None
    at: float = 0.0  # of the last request, by the host's clock
    seen_at: float = 0.0  # the same by ours, which orders the sessions
    working_since: float = 0.0  # the first request after it was last idle
    agent: str | None = None
    is_between_turns: bool = False
    has_ended: bool = False  # by its host's word; a later request takes it up again
    requests: int = 0
    reported_requests: int = 0
    before: int = 0
    after: int = 0
    total_saved: int = 0
    money_saved: float | None = None
    money_spent: float | None = None
    span_saving: int = 0
    checkpoint_saving: int = 0
    reason: str | None = None
    zip_reason: str | None = None
    warning: str | None = None
    settings: dict[str, SettingRow] = field(default_factory=dict)  # of the `compress` section
    compress_model: str | None = None  # which the next three are about
    compress_problem: str | None = None
    compress_failure: str | None = None
    working_until: float = 0.0  # a deadline, since a killed sidecar cannot say that it stopped
    spans: list[str] = field(default_factory=list)
    places: dict[str, SpanRow] = field(default_factory=dict)  # by id, earlier spans included
    prompts: dict[str, str] = field(default_factory=dict)  # their first words, likewise
    stretches: list[StretchRow] = field(default_factory=list)


class StoredSession(NamedTuple):
    id: str
    project: str
    figures: Figures
    own_cost: float  # of turnfold's model calls, where their prices are known


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def stored(self, session_id: str | None) -> list[StoredSession]:
        rows = self._database.rows(
            "SELECT id, project, figures, (SELECT total(cost) FROM usage WHERE session = key)"
            f" FROM sessions WHERE {_WANTED} AND figures IS NOT NULL ORDER BY used_at",
            *self.scope(session_id),
        )
        return [
            StoredSession(found, project, Figures(**json.loads(figures)), own_cost)
            for found, project, figures, own_cost in rows
        ]

    def figures(self, session_id: str) -> Figures:
        sql = "SELECT figures FROM sessions WHERE key = ? AND figures IS NOT NULL"
        rows = self._database.rows(sql, self._database.session_key(session_id))
        return Figures(**json.loads(rows[0][0])) if rows else Figures()

    def project_of(self, session_id: str) -> str:
        """This project, unless only one below its folder has that session."""
        rows = self._database.rows(
            f"SELECT project FROM sessions WHERE {_WANTED} AND id = ?3 ORDER BY length(project)",
            *self.scope(None),
            storable(session_id),
        )
        return str(rows[0][0]) if rows else self._database.project

    def ids(self) -> list[str]:
        """Those that have sent no request too, since they may hold checkpoints or forms."""
        sql = "SELECT id FROM sessions WHERE project = ?"
        return [session_id for (session_id,) in self._database.rows(sql, self._database.project)]

    def save(self, session_id: str, figures: Figures, call: CallRow | None = None) -> None:
        """A call replaces the one with the same request id."""
        text = json.dumps(vars(figures))

        def update(connection: sqlite3.Connection, session: str) -> None:
            connection.execute("UPDATE sessions SET figures = ? WHERE key = ?", (text, session))
            if call:
                connection.execute(
                    "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
                    " SET bill_before = ?5, bill_after = ?6, reported = ?9",
                    (session, *call),
                )

        self._database.write(session_id, update)

    def remove_call(self, session_id: str, request_id: str) -> None:
        sql = "DELETE FROM calls WHERE session = ? AND request = ?"
        self._database.write(
            session_id, lambda connection, session: connection.execute(sql, (session, request_id))
        )

    def touch(self, session_id: str) -> None:
        self._database.write(session_id, lambda *_: None)

    def calls(self, session_id: str, since: int = 0) -> list[CallSize]:
        rows = self._database.rows(
            "SELECT before, after, at * 1000, bill_before, bill_after, rewritten, reported"
            " FROM calls WHERE session = ? ORDER BY rowid LIMIT -1 OFFSET ?",
            self._database.session_key(session_id),
            since,
        )
        return [CallSize(**dict(zip(CallSize.model_fields, row, strict=True))) for row in rows]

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
        names = [name for name in Usage.model_fields if name != "hour_cache_write_tokens"]
        names = ["feature", "model", "calls", *names]
        return [ModelUsage(**dict(zip(names, row, strict=True))) for row in rows]

    def scope(self, session_id: str | None) -> tuple[str, str | None]:
        """The values for `IN_SCOPE`."""
        return self._database.project, session_id and storable(session_id)

    def count_elsewhere(self) -> int:
        """How many sessions have made requests outside this project's folder."""
        sql = f"SELECT count(*) FROM sessions WHERE NOT {_WANTED} AND figures IS NOT NULL"
        return int(self._database.rows(sql, *self.scope(None))[0][0])

    def version(self) -> tuple[int, int]:
        """Changes when another process writes, or the file is replaced."""
        self._database.follow_file()
        return self._database.generation, self._database.rows("PRAGMA data_version")[0][0]

    def forget(self, session_id: str | None) -> int:
        """Deletes one of the project's sessions, or every project's, down to the file's bytes."""
        key = session_id and self._database.session_key(session_id)

        def delete(connection: sqlite3.Connection) -> int:
            cursor = connection.execute("DELETE FROM sessions WHERE coalesce(key = ?, 1)", (key,))
            rebuild_index(connection)
            return cursor.rowcount

        deleted = self._database.transact(delete)
        self._database.vacuum()
        return deleted
