"""The exact text of folded steps, kept for recall and indexed by word."""

import json
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from turnfold_core.store.database import Database, storable
from turnfold_core.view.frame import ID_LENGTH

KEPT_SECONDS = 30 * 86400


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

    def index(self, limit: int = -1) -> bool:
        """Indexes up to `limit` waiting steps, and says whether there were any."""
        waiting = "SELECT id FROM originals WHERE NOT indexed ORDER BY id LIMIT ?"

        def add(connection: sqlite3.Connection) -> None:
            connection.execute(
                "INSERT INTO words (rowid, text)"
                f" SELECT id, text FROM originals WHERE id IN ({waiting})",
                (limit,),
            )
            connection.execute(
                f"UPDATE originals SET indexed = 1 WHERE id IN ({waiting})", (limit,)
            )

        if found := bool(self._database.rows(waiting, 1)):
            self._database.transact(add)
        return found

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

    def expire(self) -> None:
        """Deletes the originals and request sizes of sessions unused for 30 days."""
        unused = "session IN (SELECT key FROM sessions WHERE used_at < ?)"
        cutoff = (time.time() - KEPT_SECONDS,)

        def delete(connection: sqlite3.Connection) -> None:
            connection.execute(f"DELETE FROM calls WHERE {unused}", cutoff)
            if connection.execute(f"DELETE FROM originals WHERE {unused}", cutoff).rowcount:
                rebuild_index(connection)

        self._database.transact(delete)


def rebuild_index(connection: sqlite3.Connection) -> None:
    """Deleting from FTS5 only marks words as gone; building the index anew removes them."""
    connection.execute("INSERT INTO words (words) VALUES ('rebuild')")
    connection.execute("UPDATE originals SET indexed = 1 WHERE NOT indexed")


def _decoded(text: bytes) -> str:
    return text.decode(errors="surrogatepass")
