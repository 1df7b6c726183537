"""Each session's record of what it is doing, which any process in the project can read."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from turnfold_core.store.database import Database, storable
from turnfold_core.store.originals import rebuild_index
from turnfold_core.store.scope import FAMILY, WANTED, scope_of

StretchRow = tuple[int, int, str | None, int, int, str]  # the fields of protocol.Stretch


class SettingRow(NamedTuple):
    value: Any
    source: str  # "options", "project" or "global"; else "host", for its own file or a default
    default: Any  # the sidecar's own, if it has one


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
    has_net_loss: bool = False  # so that it folds only when that is free, or for room
    title: str = ""  # the first words of its first prompt
    is_title_final: bool = False
    before: int = 0
    after: int = 0
    span_saving: int = 0
    checkpoint_saving: int = 0
    reason: str | None = None
    zip_reason: str | None = None
    warning: str | None = None
    outgrown: tuple[int, int] | None = None  # the host's history in tokens, and its window
    settings: dict[str, SettingRow] = field(default_factory=dict)  # of the `compress` section
    compress_model: str | None = None  # which the next three are about
    compress_problem: str | None = None
    compress_failure: str | None = None
    working_until: float = 0.0  # a deadline, since a killed sidecar cannot say that it stopped
    spans: list[str] = field(default_factory=list)


_FIELDS = frozenset(one.name for one in fields(Figures))


class StoredSession(NamedTuple):
    id: str
    project: str
    figures: Figures


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def stored(self, session_id: str | None) -> list[StoredSession]:
        rows = self._database.rows(
            f"SELECT id, project, figures FROM sessions WHERE {WANTED} AND figures IS NOT NULL"
            " ORDER BY used_at",
            *self.scope(session_id),
        )
        return [
            StoredSession(found, project, _figures_in(figures)) for found, project, figures in rows
        ]

    def figures(self, session_id: str) -> Figures:
        sql = "SELECT figures FROM sessions WHERE key = ? AND figures IS NOT NULL"
        rows = self._database.rows(sql, self._database.session_key(session_id))
        return _figures_in(rows[0][0]) if rows else Figures()

    def project_of(self, session_id: str) -> str:
        """This project, unless only one below its folder has that session."""
        rows = self._database.rows(
            f"SELECT project FROM sessions WHERE {WANTED} AND id = ?3 ORDER BY length(project)",
            *self.scope(None),
            storable(session_id),
        )
        return str(rows[0][0]) if rows else self._database.project

    def ids(self) -> list[str]:
        """Those that have sent no request too, since they may hold checkpoints or forms."""
        sql = "SELECT id FROM sessions WHERE project = ?"
        return [session_id for (session_id,) in self._database.rows(sql, self._database.project)]

    def stretches(self, session_id: str) -> list[StretchRow]:
        """The outline of its last request."""
        sql = "SELECT stretches FROM sessions WHERE key = ? AND stretches IS NOT NULL"
        rows = self._database.rows(sql, self._database.session_key(session_id))
        return json.loads(rows[0][0]) if rows else []

    def update(
        self,
        session_id: str,
        changes: Sequence[Callable[[Figures], object]],
        stretches: list[StretchRow] | None = None,
    ) -> None:
        """Makes changes to the record as it stands, which another process may have written."""

        def update(connection: sqlite3.Connection, key: str) -> None:
            figures = self.figures(session_id)
            for change in changes:
                change(figures)
            parent = figures.parent_id and storable(figures.parent_id)
            connection.execute(
                "UPDATE sessions SET figures = ?, parent = ?, stretches = coalesce(?, stretches)"
                " WHERE key = ?",
                (json.dumps(vars(figures)), parent, outline, key),
            )

        outline = None if stretches is None else json.dumps(stretches)
        self._database.write(session_id, update)

    def save_line(self, session_id: str, line: str) -> None:
        """Keeps a session's status in words, for a reader that has no time to work it out."""
        sql = "UPDATE sessions SET line = ?1 WHERE key = ?2 AND line IS NOT ?1"
        values = storable(line), self._database.session_key(session_id)
        self._database.change(lambda connection: connection.execute(sql, values))

    def clear_lines(self) -> None:
        """Says that no such line can be trusted any longer."""
        sql = "UPDATE sessions SET line = NULL WHERE line IS NOT NULL"
        self._database.change(lambda connection: connection.execute(sql))

    def mark_ended(self, session_id: str) -> None:
        """Notes that a session and its subagents are over."""
        sql = (
            "UPDATE sessions SET figures = json_set(figures, '$.has_ended', json('true'))"
            f" WHERE key IN {FAMILY}"
        )
        self._database.change(lambda connection: connection.execute(sql, self.scope(session_id)))

    def touch(self, session_id: str) -> None:
        self._database.write(session_id, lambda *_: None)

    def scope(self, session_id: str | None) -> tuple[str, str | None]:
        """The values for `IN_SCOPE`."""
        return scope_of(self._database, session_id)

    def count_elsewhere(self) -> int:
        """How many sessions have made requests outside this project's folder."""
        sql = f"SELECT count(*) FROM sessions WHERE NOT {WANTED} AND figures IS NOT NULL"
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
            if key is None:
                connection.execute("DELETE FROM idle_spells")
            rebuild_index(connection)
            return cursor.rowcount

        deleted = self._database.transact(delete)
        self._database.vacuum()
        return deleted


def _figures_in(text: str) -> Figures:
    """A sidecar that was started before an upgrade may still be writing fields of its own."""
    return Figures(**{name: value for name, value in json.loads(text).items() if name in _FIELDS})
