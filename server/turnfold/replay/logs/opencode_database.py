"""Reads OpenCode's own database, without writing to it, into the shape of its exports."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from turnfold.replay.entries import decode
from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import UserError

# Both versions use one file. Where each has a copy of a session, version 2's is the newer.
_VERSION_1, _VERSION_2 = "session", "session_v2"


def sessions(path: Path, since: float) -> list[str]:
    """The ids of the sessions that were used after `since`, in seconds since the epoch."""
    with _opened(path) as database:
        return list(_tables_by_session(database, since))


def export(path: Path, session: str) -> Json:
    with _opened(path) as database:
        table = _tables_by_session(database, 0).get(session, _VERSION_1)
        sql = f"SELECT directory, parent_id FROM {table} WHERE id = ?"
        [(directory, parent)] = database.execute(sql, [session])
        if table == _VERSION_1:
            info, messages = {"directory": directory}, _messages_1(database, session)
        else:
            info, messages = {"location": {"directory": directory}}, _messages_2(database, session)
    return {"info": {**info, "parentID": parent}, "messages": messages}


def _tables_by_session(database: sqlite3.Connection, since: float) -> dict[str, str]:
    names = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    if not (tables := [table for table in (_VERSION_1, _VERSION_2) if table in names]):
        raise ValueError("it has no table of sessions")
    sql = "SELECT id FROM {} WHERE time_updated >= ? ORDER BY time_created"
    return {
        session: table
        for table in tables
        for (session,) in database.execute(sql.format(table), [since * 1000])
    }


def _messages_1(database: sqlite3.Connection, session: str) -> list[Json]:
    sql = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    messages = database.execute(sql, [session]).fetchall()
    sql = "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"
    parts = _by_message(database.execute(sql, [session]))
    return [{"info": {**decode(data), "id": name}, "parts": parts[name]} for name, data in messages]


def _messages_2(database: sqlite3.Connection, session: str) -> list[Json]:
    """A reply's content is in its own row, unless it has parts."""
    sql = "SELECT message_id, data FROM session_part WHERE session_id = ? ORDER BY ordinal"
    parts = _by_message(database.execute(sql, [session]))
    sql = "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq"
    return [
        {**decode(data), "type": kind, **({"content": parts[name]} if name in parts else {})}
        for name, kind, data in database.execute(sql, [session])
    ]


def _by_message(rows: Iterable[tuple[str, str]]) -> defaultdict[str, list[Json]]:
    parts = defaultdict[str, list[Json]](list)
    for message, data in rows:
        parts[message].append(decode(data))
    return parts


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            yield database
    except (sqlite3.Error, TypeError, ValueError) as error:
        raise UserError(f"it cannot be read as OpenCode's database: {error}") from None
