"""Forms by the key of their span, and views by the chain of messages that they were made for."""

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
from turnfold_core.view.frame import ID_LENGTH, Form
from turnfold_core.view.view import View

_DECODED_VIEWS = 128


class _Row(NamedTuple):
    id: int
    session: str
    chain: str  # a transaction that is rolled back gives its row id to another view


class _Decoded(NamedTuple):
    view: View
    data: Json  # whole, as it is stored


class Shown(NamedTuple):
    """A form as `listSpans` gives it, and the steps whose originals `recall` reads."""

    form: Form
    text: str
    tokens_before: int
    tokens_after: int
    steps: list[str]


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
        """The view's forms must be saved for the same session."""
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

    def has_any(self, session_id: str) -> bool:
        """False again once the session has expired, or has been forgotten."""
        sql = "SELECT 1 FROM views WHERE session = ? LIMIT 1"
        return bool(self._database.rows(sql, self._database.session_key(session_id)))

    def form(self, key: str, session: str = "") -> Form | None:
        """The first form that was written for a span, the given session's before any other's."""
        rows = self._database.rows(
            "SELECT notes, model FROM forms WHERE key = ? ORDER BY session != ?, rowid LIMIT 1",
            key,
            session,
        )
        return next((Form(key, tuple(json.loads(notes)), model) for notes, model in rows), None)

    def add_forms(self, session_id: str, forms: Sequence[Form]) -> list[Form]:
        """Returns those that the session did not have."""
        owner = self._database.session_key(session_id)
        sql = "SELECT 1 FROM forms WHERE key = ? AND session = ?"
        new = [form for form in forms if not self._database.rows(sql, form.key, owner)]
        rows = [(owner, form.key, json.dumps(form.notes), storable(form.model)) for form in new]
        insert = "INSERT OR IGNORE INTO forms (session, key, notes, model) VALUES (?, ?, ?, ?)"
        self._database.write(session_id, lambda connection, _: connection.executemany(insert, rows))
        return new

    def show(self, session_id: str, spans: Sequence[Shown]) -> None:
        self._database.write(
            session_id,
            lambda connection, session: connection.executemany(
                "UPDATE forms SET shown = ?, tokens_before = ?, tokens_after = ?, steps = ?"
                " WHERE key = ? AND session = ?",
                [
                    (storable(text), before, after, json.dumps(steps), form.key, session)
                    for form, text, before, after, steps in spans
                ],
            ),
        )

    def spans(self, session_id: str, ids: Sequence[str]) -> list[Span]:
        rows = self._database.rows(
            "SELECT key, shown, tokens_before, tokens_after, model FROM forms"
            " WHERE session = ? AND shown IS NOT NULL",
            self._database.session_key(session_id),
        )
        spans = {
            key[:ID_LENGTH]: Span(
                id=key[:ID_LENGTH], form=text, tokens_before=before, tokens_after=after, model=model
            )
            for key, text, before, after, model in rows
        }
        return [spans[span_id] for span_id in ids if span_id in spans]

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
        decoded = _Decoded(View.from_json(data, lambda key: self.form(key, row.session)), data)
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
