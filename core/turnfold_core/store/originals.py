"""The exact text of what was folded, kept for recall and indexed by word.

A session holds each text once, in `originals`. `span_parts` says which texts a span's id recalls,
and where in the history each stood.
"""

import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.store.database import Database, storable

# Thai, and the scripts of Chinese, Japanese and Korean, where spaces do not mark off each word.
# The index holds each of their characters as a word, so a change here needs a migration.
UNSPACED = re.compile(
    "[\u0e00-\u0e7f\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U000323af]+"
)

# How much one transaction takes on, so that it holds the store for some tens of milliseconds.
_BATCH_BYTES = 500_000
_BATCH_PAGES = 200


class Original(NamedTuple):
    """One tool result, or one step, that a span stands in for."""

    span_id: str
    call: str  # in a few words, such as `Read src/a.py`
    stop: int  # how many messages the history has up to and including it
    text: Callable[[], str]  # asked for only if the session lacks it
    part: int = 0  # its place among the steps that share the id


class StoredSpan(NamedTuple):
    session_id: str
    parts: dict[int, str]  # in order


class Originals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def keep(self, session_id: str, history: Conversation, originals: Sequence[Original]) -> None:
        """Stores those of the originals that the session lacks, in one transaction."""
        opening, now = history.chain(history.opening), time.time()

        def insert(connection: sqlite3.Connection, session: str) -> None:
            for span_id, call, stop, text, part in originals:
                place = (session, span_id, part, history.chain(stop))
                if connection.execute(
                    "SELECT 1 FROM span_parts WHERE (session, span, part, chain) = (?, ?, ?, ?)",
                    place,
                ).fetchone():
                    continue
                data = text().encode(errors="surrogatepass")
                key = xxh3_64_hexdigest(data)
                connection.execute(
                    "INSERT OR IGNORE INTO originals (session, key, text) VALUES (?, ?, ?)",
                    (session, key, data),
                )
                connection.execute(
                    "INSERT INTO span_parts"
                    " (session, span, part, chain, opening, stop, original, call, at)"
                    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (*place, opening, stop, key, storable(call), now),
                )

        self._database.write(session_id, insert)

    def follow(self, session_id: str, history: Conversation, *, is_rewind: bool) -> None:
        """At a new prompt, marks what a rewind has abandoned, and unmarks what has come back.

        Only what lay beyond the rewind is marked. An earlier part may differ from the history
        just because its host has since edited an old message.
        """
        rows = self._database.rows(
            "SELECT DISTINCT stop, chain, abandoned FROM span_parts"
            " WHERE session = ? AND opening = ? AND (abandoned OR ? AND stop > ?)",
            self._database.session_key(session_id),
            history.chain(history.opening),
            is_rewind,
            history.last_reply + 1,
        )
        changes = [
            (not was_gone, chain)
            for stop, chain, was_gone in rows
            if (history.chain(stop) != chain) != was_gone
        ]
        if changes:
            self._database.write(
                session_id,
                lambda connection, session: connection.executemany(
                    "UPDATE span_parts SET abandoned = ? WHERE chain = ? AND session = ?",
                    [(*change, session) for change in changes],
                ),
            )

    def read(self, span_id: str) -> StoredSpan | None:
        """What an id recalls in this project."""
        rows = self._database.rows(
            "WITH holder AS (SELECT session, sessions.id FROM span_parts"
            " JOIN sessions ON session = sessions.key WHERE span = ?1 AND project = ?2"
            " ORDER BY used_at DESC LIMIT 1)"
            " SELECT holder.id, part, text FROM holder JOIN span_parts USING (session)"
            " JOIN originals ON (originals.session, key) = (holder.session, original)"
            " WHERE span = ?1 ORDER BY part",
            storable(span_id),
            self._database.project,
        )
        parts = {part: decoded(text) for _, part, text in rows}
        return StoredSpan(rows[0][0], parts) if rows else None

    def projects_with(self, span_id: str) -> list[str]:
        rows = self._database.rows(
            "SELECT DISTINCT project FROM span_parts JOIN sessions ON session = key WHERE span = ?",
            storable(span_id),
        )
        return [project for (project,) in rows]

    def is_index_behind(self) -> bool:
        return bool(self._database.rows("SELECT 1 FROM originals WHERE NOT indexed LIMIT 1"))

    def index_some(self) -> None:
        self._database.transact(_index_some)

    def index(self) -> None:
        while self.is_index_behind():
            self.index_some()


def spaced(text: str) -> str:
    """The text as the index holds it."""
    return text if text.isascii() else UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)


def decoded(text: bytes) -> str:
    return text.decode(errors="surrogatepass")


def delete_some(connection: sqlite3.Connection, session: str) -> bool:
    """Deletes a few of a session's originals, and says whether there were any.

    The index only marks their words as gone, until a purge.
    """
    connection.execute("DELETE FROM span_parts WHERE session = ?", (session,))
    batch = _batch(connection, "session = ?", session)
    connection.executemany(
        "INSERT INTO words (words, rowid, text)"
        " SELECT 'delete', id, ?2 FROM originals WHERE id = ?1 AND indexed",
        batch,
    )
    connection.executemany("DELETE FROM originals WHERE id = ?", [(row,) for row, _ in batch])
    return bool(batch)


def begin_purge(connection: sqlite3.Connection) -> None:
    """Starts merging the whole index into one part, which leaves out what is marked as gone."""
    connection.execute("INSERT INTO words (words, rank) VALUES ('merge', ?)", (-_BATCH_PAGES,))


def purge_some(connection: sqlite3.Connection) -> bool:
    """Goes on with a purge, and says whether there was work left."""
    before = connection.total_changes
    connection.execute("INSERT INTO words (words, rank) VALUES ('merge', ?)", (_BATCH_PAGES,))
    return connection.total_changes - before > 1  # FTS5 has no other way to tell


def rebuild_index(connection: sqlite3.Connection) -> None:
    """Removes every trace of deleted originals at once, however long that takes."""
    connection.execute("INSERT INTO words (words) VALUES ('delete-all')")
    connection.execute("UPDATE originals SET indexed = 0 WHERE indexed")
    while _index_some(connection):
        pass


def _index_some(connection: sqlite3.Connection) -> bool:
    batch = _batch(connection, "NOT indexed")
    connection.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", batch)
    connection.executemany(
        "UPDATE originals SET indexed = 1 WHERE id = ?", [(row,) for row, _ in batch]
    )
    return bool(batch)


def _batch(connection: sqlite3.Connection, condition: str, *values: str) -> list[tuple[int, str]]:
    """The first few originals that meet a condition: each one's row, and its text to index."""
    batch, room = [], _BATCH_BYTES
    sql = f"SELECT id, text FROM originals WHERE {condition}"
    with closing(connection.execute(sql, values)) as rows:
        for row, text in rows:
            batch.append((row, spaced(text.decode(errors="replace"))))
            if (room := room - len(text)) <= 0:
                break
    return sorted(batch)  # FTS5 starts a new part whenever a row is out of order
