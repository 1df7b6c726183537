"""The exact text of folded steps, kept for recall and indexed by word."""

import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from turnfold_core.store.database import Database, storable
from turnfold_core.view.frame import ID_LENGTH

# How much one transaction takes on, so that it holds the store for some tens of milliseconds.
_BATCH_BYTES = 500_000
_BATCH_PAGES = 200


class Match(NamedTuple):
    form_id: str
    step: str
    text: str


class Originals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session_id: str, form_id: str, steps: Mapping[str, Callable[[], str]]) -> None:
        """Asks for the text of only those steps that the session lacks."""

        def insert(connection: sqlite3.Connection, session: str) -> None:
            missing = connection.execute(
                "SELECT value FROM json_each(?) WHERE NOT EXISTS"
                " (SELECT 1 FROM originals WHERE session = ? AND originals.key = value)",
                (json.dumps(list(steps)), session),
            ).fetchall()
            connection.executemany(
                "INSERT INTO originals (session, key, form, text) VALUES (?, ?, ?, ?)",
                (
                    (session, k, form_id, steps[k]().encode(errors="surrogatepass"))
                    for (k,) in missing
                ),
            )

        self._database.write(session_id, insert)

    def is_index_behind(self) -> bool:
        return bool(self._database.rows("SELECT 1 FROM originals WHERE NOT indexed LIMIT 1"))

    def index_some(self) -> None:
        def add(connection: sqlite3.Connection) -> None:
            ids = _batch(connection, "NOT indexed")
            connection.executemany(
                "INSERT INTO words (rowid, text) SELECT id, text FROM originals WHERE id = ?", ids
            )
            connection.executemany("UPDATE originals SET indexed = 1 WHERE id = ?", ids)

        self._database.transact(add)

    def index(self) -> None:
        while self.is_index_behind():
            self.index_some()

    def read(self, form_id: str) -> tuple[str, list[Match]] | None:
        """The id of the session that holds a form of this project, and the form's steps."""
        forms = self._database.rows(
            "SELECT session, sessions.id, steps FROM forms JOIN sessions ON session = sessions.key"
            " WHERE forms.key BETWEEN ?1 AND ?1 || 'g' AND project = ?2 AND steps IS NOT NULL"
            " ORDER BY used_at DESC",
            storable(form_id),
            self._database.project,
        )
        for session, session_id, steps in forms if len(form_id) >= ID_LENGTH else []:
            rows = self._database.rows(
                "SELECT value, text FROM json_each(?) AS steps CROSS JOIN originals"
                " ON session = ? AND originals.key = value ORDER BY steps.key",
                steps,
                session,
            )
            if rows:
                return session_id, [Match(form_id, key, _decoded(text)) for key, text in rows]
        return None

    def search(self, words: Sequence[str], joiner: str, limit: int, offset: int) -> list[Match]:
        """Each word is quoted, so none of them is read as query syntax."""
        query = f" {joiner} ".join('"' + word.replace('"', '""') + '"' for word in words)
        rows = self._database.rows(
            "WITH hits AS MATERIALIZED (SELECT rowid AS id, rank FROM words WHERE words MATCH ?)"
            " SELECT form, originals.key, text, min(rank) FROM hits JOIN originals USING (id)"
            " JOIN sessions ON session = sessions.key WHERE project = ?"
            " GROUP BY originals.key ORDER BY 4 LIMIT ? OFFSET ?",
            storable(query.replace("\0", " ")),
            self._database.project,
            limit,
            offset,
        )
        return [Match(form, key, _decoded(text)) for form, key, text, _ in rows]

    def containing(self, text: str, limit: int, offset: int) -> list[Match]:
        """A slow scan, for part of a word and for scripts that put no spaces between words."""
        rows = self._database.rows(
            "SELECT form, originals.key, text FROM originals"
            " JOIN sessions ON session = sessions.key WHERE project = ? AND instr(text, ?)"
            " GROUP BY originals.key ORDER BY max(originals.id) DESC LIMIT ? OFFSET ?",
            self._database.project,
            text.encode(errors="surrogatepass"),
            limit,
            offset,
        )
        return [Match(form, key, _decoded(text)) for form, key, text in rows]


def delete_some(connection: sqlite3.Connection, session: str) -> bool:
    """Says whether there were any. The index only marks their words as gone, until a purge."""
    ids = _batch(connection, "session = ?", session)
    connection.executemany(
        "INSERT INTO words (words, rowid, text)"
        " SELECT 'delete', id, text FROM originals WHERE id = ? AND indexed",
        ids,
    )
    connection.executemany("DELETE FROM originals WHERE id = ?", ids)
    return bool(ids)


def begin_purge(connection: sqlite3.Connection) -> None:
    """Starts merging the whole index into one part, which leaves out what is marked as gone."""
    connection.execute("INSERT INTO words (words, rank) VALUES ('merge', ?)", (-_BATCH_PAGES,))


def purge_some(connection: sqlite3.Connection) -> bool:
    """Says whether there was work left, which FTS5 shows only by its count of changes."""
    before = connection.total_changes
    connection.execute("INSERT INTO words (words, rank) VALUES ('merge', ?)", (_BATCH_PAGES,))
    return connection.total_changes - before > 1


def rebuild_index(connection: sqlite3.Connection) -> None:
    """Removes every trace of deleted originals at once, however long that takes."""
    connection.execute("INSERT INTO words (words) VALUES ('rebuild')")
    connection.execute("UPDATE originals SET indexed = 1 WHERE NOT indexed")


def _batch(connection: sqlite3.Connection, condition: str, *values: str) -> list[tuple[int]]:
    """The ids of the first few originals that meet a condition, in order."""
    ids, room = [], _BATCH_BYTES
    sql = f"SELECT id, length(text) FROM originals WHERE {condition}"
    with closing(connection.execute(sql, values)) as rows:
        for found, size in rows:
            ids.append((found,))
            if (room := room - size) <= 0:
                break
    return sorted(ids)  # FTS5 starts a new part whenever an id is out of order


def _decoded(text: bytes) -> str:
    return text.decode(errors="surrogatepass")
