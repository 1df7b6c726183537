"""When each turn request was made, and by which of its session's conversations."""

from typing import NamedTuple

from turnfold_core.store.database import Database, storable


class PastRequest(NamedTuple):
    """A request, known by the start of its history that later requests will repeat."""

    opening: str  # the key of the messages before the first reply
    length: int
    chain: str  # the key of the first `length` messages
    conversation: str
    at: float
    model: str  # whose cache holds it; empty if the request failed


class PastRequests:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session_id: str, past: PastRequest) -> None:
        past = past._replace(model=storable(past.model))
        self._database.write(
            session_id,
            lambda connection, session: connection.execute(
                "INSERT INTO past_requests VALUES (?, ?, ?, ?, ?, ?, ?)", (session, *past)
            ),
        )

    def mark_failed(self, session_id: str, past: PastRequest) -> None:
        sql = (
            "UPDATE past_requests SET model = '' WHERE rowid ="
            " (SELECT max(rowid) FROM past_requests WHERE session = ? AND chain = ?)"
        )
        self._database.write(
            session_id, lambda connection, session: connection.execute(sql, (session, past.chain))
        )

    def of(self, session_id: str) -> list[PastRequest]:
        """Oldest first."""
        rows = self._database.rows(
            "SELECT opening, length, chain, conversation, at, model FROM past_requests"
            " WHERE session = ? ORDER BY rowid",
            self._database.session_key(session_id),
        )
        return [PastRequest(*row) for row in rows]

    def with_opening(self, opening: str) -> list[PastRequest]:
        """Those of every session that began alike, shortest first."""
        rows = self._database.rows(
            "SELECT opening, length, chain, conversation, at, model FROM past_requests"
            " WHERE opening = ? ORDER BY length, at",
            opening,
        )
        return [PastRequest(*row) for row in rows]
