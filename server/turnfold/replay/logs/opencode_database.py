"""Reads OpenCode's own database, without writing to it, into the shape of its exports."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from turnfold.replay.entries import decode
from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import UserError


def sessions(path: Path, since: float) -> list[str]:
    """The ids of the sessions that were used after `since`, in seconds since the epoch."""
    with _opened(path) as database:
        sql = "SELECT id FROM session WHERE time_updated >= ? ORDER BY time_created"
        return [session for (session,) in database.execute(sql, [since * 1000])]


def export(path: Path, session: str) -> Json:
    with _opened(path) as database:
        sql = "SELECT directory, parent_id FROM session WHERE id = ?"
        [(directory, parent)] = database.execute(sql, [session])
        sql = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
        messages: dict[str, Json] = {
            message: {"info": {**decode(data), "id": message}, "parts": []}
            for message, data in database.execute(sql, [session])
        }
        sql = "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"
        for message, data in database.execute(sql, [session]):
            if message in messages:  # OpenCode may have added one since the last query
                messages[message]["parts"].append(decode(data))
    return {"info": {"directory": directory, "parentID": parent}, "messages": [*messages.values()]}


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            yield database
    except (sqlite3.Error, TypeError, ValueError) as error:
        raise UserError(f"it cannot be read as OpenCode's database: {error}") from None
