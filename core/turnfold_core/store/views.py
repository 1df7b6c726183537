"""Views by the chain of messages that they were made for, their spans, and models' notes."""

import json
import sqlite3
import threading
from collections.abc import Sequence
from typing import NamedTuple

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import Span
from turnfold_core.store import deltas
from turnfold_core.store.database import Database, storable
from turnfold_core.view.view import ID_LENGTH, Note, View

_DECODED_VIEWS = 128
_SPAN = "shown, tokens_before, tokens_after, model, turn, place, prompt"  # `Span`, after its id


class _Row(NamedTuple):
    id: int
    session: str
    chain: str  # a transaction that is rolled back gives its row id to another view


class _Decoded(NamedTuple):
    view: View
    data: Json  # whole, as it is stored


class Views:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._decoded: dict[tuple[int, _Row], _Decoded] = {}
        self._decoding = threading.Lock()

    def find(self, conversation: Conversation) -> View:
        """The view that was sent for the longest prefix of `conversation`."""

        def longest(connection: sqlite3.Connection) -> _Row | None:
            for view_id, session, length, chain in connection.execute(
                "SELECT id, session, length, chain FROM views"
                " WHERE root = ? AND length <= ? ORDER BY length DESC, id DESC",
                (_root(conversation), len(conversation.messages)),
            ):
                if conversation.chain(length) == chain:
                    return _Row(view_id, session, chain)
            return None

        found = self._database.run(longest)
        return self._load(found).view if found else View()

    def save(self, session_id: str, conversation: Conversation, length: int, view: View) -> None:
        """Stores a view for the requests that begin with the first `length` messages."""
        root, chain = _root(conversation), conversation.chain(length)
        data = json.loads(json.dumps(view.to_json()))

        def insert(connection: sqlite3.Connection, session: str) -> None:
            base = connection.execute(
                "SELECT id, session, chain FROM views WHERE session = ? AND root = ?"
                " ORDER BY id DESC LIMIT 1",
                (session, root),
            ).fetchone()
            stored = data
            if base:
                stored = deltas.difference(data, self._load(_Row(*base)).data) | {"base": base[0]}
            cursor = connection.execute(
                "INSERT INTO views VALUES (NULL, ?, ?, ?, ?, ?)",
                (session, root, length, chain, json.dumps(stored)),
            )
            self._remember(_Row(cursor.lastrowid or 0, session, chain), _Decoded(view, data))

        self._database.write(session_id, insert)

    def withdraw(self, session_id: str, conversation: Conversation) -> None:
        """Makes `find` pass over the views that were made since the conversation's last reply.

        Their rows stay, since later ones may be stored as differences from them.
        """
        lengths = range(conversation.last_reply + 1, len(conversation.messages) + 1)
        self._database.write(
            session_id,
            lambda connection, session: connection.executemany(
                "UPDATE views SET chain = '' WHERE session = ? AND root = ? AND chain = ?",
                [(session, _root(conversation), conversation.chain(n)) for n in lengths],
            ),
        )

    def has_any(self, session_id: str) -> bool:
        """False again once the session has expired, or has been forgotten."""
        sql = "SELECT 1 FROM views WHERE session = ? LIMIT 1"
        return bool(self._database.rows(sql, self._database.session_key(session_id)))

    def note(self, key: str) -> Note | None:
        """The first note that a model wrote on a turn, in any session."""
        rows = self._database.rows(
            "SELECT notes, model FROM forms WHERE key = ? AND model != 'builtin'"
            " ORDER BY rowid LIMIT 1",
            key,
        )
        texts = (("\n".join(filter(None, json.loads(notes))), model) for notes, model in rows)
        return next((Note(key, text, model) for text, model in texts), None)

    def add_notes(self, session_id: str, notes: Sequence[Note]) -> None:
        self._database.write(
            session_id,
            lambda connection, session: connection.executemany(
                "INSERT OR IGNORE INTO forms (session, key, notes, model) VALUES (?, ?, ?, ?)",
                [(session, key, json.dumps([text]), storable(model)) for key, text, model in notes],
            ),
        )

    def add_spans(self, session_id: str, spans: Sequence[Span]) -> list[Span]:
        """Gives back those that the session did not have."""
        sql = "SELECT substr(key, 1, ?) FROM forms WHERE session = ? AND shown IS NOT NULL"
        rows = self._database.rows(sql, ID_LENGTH, self._database.session_key(session_id))
        known = {span_id for (span_id,) in rows}
        new = list({span.id: span for span in spans if span.id not in known}.values())
        values = [
            [storable(value) if isinstance(value, str) else value for _, value in span]
            for span in new
        ]
        self._database.write(
            session_id,
            lambda connection, session: connection.executemany(
                f"INSERT OR IGNORE INTO forms (session, key, {_SPAN}) VALUES (?{', ?' * 8})",
                [(session, *row) for row in values],
            ),
        )
        return new

    def spans(self, session_id: str) -> dict[str, Span]:
        """Every span that the session has had, by id, in the order in which they were made."""
        rows = self._database.rows(
            f"SELECT substr(key, 1, ?), {_SPAN} FROM forms"
            " WHERE session = ? AND shown IS NOT NULL ORDER BY rowid",
            ID_LENGTH,
            self._database.session_key(session_id),
        )
        return {row[0]: Span(**dict(zip(Span.model_fields, row, strict=True))) for row in rows}

    def _load(self, row: _Row) -> _Decoded:
        if decoded := self._decoded.get((self._database.generation, row)):
            return decoded
        lineage = self._database.rows(
            "WITH RECURSIVE lineage (id, data) AS (SELECT id, data FROM views WHERE id = ?"
            " UNION ALL SELECT views.id, views.data FROM lineage JOIN views"
            " ON views.id = json_extract(lineage.data, '$.base'))"
            " SELECT data FROM lineage ORDER BY id",
            row.id,
        )
        data: Json = {}
        for (text,) in lineage:
            data = deltas.restored(json.loads(text), data)
        if not data:
            return _Decoded(View(), {})  # it has expired this very moment
        decoded = _Decoded(View.from_json(data), data)
        self._remember(row, decoded)
        return decoded

    def _remember(self, row: _Row, decoded: _Decoded) -> None:
        with self._decoding:
            self._decoded[self._database.generation, row] = decoded
            if len(self._decoded) > _DECODED_VIEWS:
                del self._decoded[next(iter(self._decoded))]


def _root(conversation: Conversation) -> str:
    """Narrows the search to conversations that began alike, first reply included."""
    return conversation.chain(conversation.opening + 1)
