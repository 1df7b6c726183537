"""What happens to a session that nobody has used for 30 days.

Text that can be derived again from the host's history is deleted, down to the file's bytes, and
the file shrinks. What was paid for stays, masked. So do the session's totals.

A session is marked as expired last of all, so whatever one process leaves undone, the next does.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from functools import partial

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.jsontext import Json
from turnfold_core.runtime.masking import mask
from turnfold_core.store import calls, originals
from turnfold_core.store.database import Database

KEPT_SECONDS = 30 * 86400

_DUE = "used_at < ? AND used_at > coalesce(expired_at, 0)"
# A model's form is stored under its span's own key. A longer key means that code assembled it.
_PAID = "model != 'builtin' AND length(key) = 32"


class Expiry:
    def __init__(self, database: Database, masked_checkpoint: Callable[[Json], Json]) -> None:
        self._database = database
        self._masked_checkpoint = masked_checkpoint

    def steps(self) -> Iterator[bool]:
        """Yields true between transactions, which are short so that other writers get a turn."""
        database, now = self._database, time.time()
        cutoff = now - KEPT_SECONDS
        due = [key for (key,) in database.rows(f"SELECT key FROM sessions WHERE {_DUE}", cutoff)]
        if not due:
            return
        for session in due:
            while database.transact(partial(self._clear_some, session, cutoff)):
                yield True
            yield True
        database.transact(originals.begin_purge)
        while database.transact(originals.purge_some):
            yield True
        database.vacuum()
        mark = f"UPDATE sessions SET expired_at = used_at WHERE {_DUE}"
        database.transact(lambda connection: connection.execute(mark, (cutoff,)))

    def _clear_some(self, session: str, cutoff: float, connection: sqlite3.Connection) -> bool:
        """Says whether there is more. Stops if the session has been taken up again meanwhile."""
        still_due = f"SELECT 1 FROM sessions WHERE {_DUE} AND key = ?"
        if not connection.execute(still_due, (cutoff, session)).fetchone():
            return False
        # Views go before originals, so that no view is ever found whose ids cannot be recalled.
        for statement in (
            "DELETE FROM views WHERE session = ?",
            "DELETE FROM past_requests WHERE session = ?",
            f"DELETE FROM forms WHERE session = ? AND NOT ({_PAID})",
            "UPDATE forms SET shown = NULL, steps = NULL WHERE session = ?",
            "UPDATE sessions SET stretches = NULL, line = NULL WHERE key = ?",
            "UPDATE sessions SET figures = json_remove(figures, '$.title',"
            " '$.is_title_final', '$.spans', '$.span_saving')"
            " WHERE key = ?",
        ):
            connection.execute(statement, (session,))
        calls.sum_up(connection, session)
        if originals.delete_some(connection, session):
            return True
        _rewrite(connection, session, "forms", "notes", _masked_notes)
        _rewrite(connection, session, "traces", "text", mask)
        _rewrite(connection, session, "checkpoints", "data", self._masked_checkpoint_text)
        return False

    def _masked_checkpoint_text(self, text: str) -> str:
        return jsontext.encode(self._masked_checkpoint(jsontext.decode(text))).decode()


def _rewrite(
    connection: sqlite3.Connection,
    session: str,
    table: str,
    column: str,
    change: Callable[[str], str],
) -> None:
    rows = connection.execute(
        f"SELECT rowid, {column} FROM {table} WHERE session = ? AND {column} IS NOT NULL",
        (session,),
    ).fetchall()
    connection.executemany(
        f"UPDATE {table} SET {column} = ? WHERE rowid = ?",
        [(changed, rowid) for rowid, text in rows if (changed := change(text)) != text],
    )


def _masked_notes(text: str) -> str:
    return json.dumps([mask(note) for note in json.loads(text)])
