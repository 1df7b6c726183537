"""Which sessions a query is about: one of the project's, or all those in or below its folder."""

import os

from turnfold_core.store.database import Database, storable

# These conditions take the two values of `scope_of`. The first is on the sessions themselves.
WANTED = (
    "(project = ?1 AND coalesce(id = ?2, 1) OR ?2 IS NULL AND ?1 != ''"
    f" AND instr(project, rtrim(?1, '{os.sep}') || '{os.sep}') = 1)"
)
IN_SCOPE = f"session IN (SELECT key FROM sessions WHERE {WANTED})"
FAMILY = f"""(
    WITH RECURSIVE family AS (
        SELECT key, project AS home, id FROM sessions WHERE {WANTED}
        UNION SELECT child.key, home, child.id FROM family
        JOIN sessions AS child ON child.parent = family.id AND child.project = home
    ) SELECT key FROM family
)"""  # the keys of those sessions and of their subagents
IN_FAMILY = f"session IN {FAMILY}"


def scope_of(database: Database, session_id: str | None) -> tuple[str, str | None]:
    return database.project, session_id and storable(session_id)
