"""Lists the sessions that their hosts could not carry on alone.

A hook asks before every prompt, so this reads the store directly and loads no engine.
"""

import sqlite3
from contextlib import closing
from typing import NamedTuple

from turnfold_core.runtime import paths

_QUERY = """
    SELECT id, project, json_extract(figures, '$.agent'), json_extract(figures, '$.title'),
        json_extract(figures, '$.outgrown[0]') AS tokens, json_extract(figures, '$.outgrown[1]')
    FROM sessions WHERE coalesce(id = ?, 1) AND parent IS NULL AND tokens ORDER BY used_at DESC
"""


class OutgrownSession(NamedTuple):
    id: str
    project: str
    agent: str | None
    title: str
    tokens: int  # of the host's own history, from nine tenths of the window up
    window: int


def outgrown_sessions(session_id: str | None = None) -> list[OutgrownSession]:
    """Those of every project, the latest first. Empty where the store cannot be read."""
    try:
        with closing(sqlite3.connect(f"{paths.store().as_uri()}?mode=ro", uri=True)) as store:
            return [OutgrownSession(*row) for row in store.execute(_QUERY, (session_id,))]
    except (sqlite3.Error, UnicodeError):
        return []
