"""Forms by the key of their span, and views by the chain of messages that they were made for."""

import json
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.protocol import Span
from turnfold_core.store.database import Database, storable
from turnfold_core.view.frame import ID_LENGTH, Form
from turnfold_core.view.view import View

_DECODED_VIEWS = 32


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
        self._decoded: dict[tuple[int, int], View] = {}

    def find(self, conversation: Conversation) -> View:
        """The view that was sent for the longest prefix of `conversation`."""
        candidates = self._database.run(
            lambda connection: next(
                (
                    (view_id, session)
                    for view_id, session, length, chain in connection.execute(
                        "SELECT id, session, length, chain FROM views"
                        " WHERE root = ? AND length <= ? ORDER BY length DESC, id DESC",
                        (_root(conversation), len(conversation.messages)),
                    )
                    if conversation.chain(length) == chain
                ),
                None,
            )
        )
        return self._load(*candidates) if candidates else View()

    def save(self, session_id: str, conversation: Conversation, length: int, view: View) -> None:
        """The view's forms must have been saved for the same session."""
        row = (_root(conversation), length, conversation.chain(length), json.dumps(view.to_json()))

        def insert(connection: sqlite3.Connection, session: str) -> None:
            sql = "INSERT INTO views VALUES (NULL, ?, ?, ?, ?, ?)"
            self._remember(connection.execute(sql, (session, *row)).lastrowid or 0, view)

        self._database.write(session_id, insert)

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
        owner, sql = (
            self._database.session_key(session_id),
            "SELECT 1 FROM forms WHERE key = ? AND session = ?",
        )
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

    def _load(self, view_id: int, session: str) -> View:
        if view := self._decoded.get((self._database.generation, view_id)):
            return view
        for (text,) in self._database.rows("SELECT data FROM views WHERE id = ?", view_id):
            view = View.from_json(json.loads(text), lambda key: self.form(key, session))
            self._remember(view_id, view)
        return view or View()

    def _remember(self, view_id: int, view: View) -> None:
        self._decoded[self._database.generation, view_id] = view
        if len(self._decoded) > _DECODED_VIEWS:
            del self._decoded[next(iter(self._decoded))]


def _root(conversation: Conversation) -> str:
    """Narrows the search to conversations that began alike, first reply included."""
    return conversation.chain(conversation.opening + 1)
