"""Finds a project's originals by their words, and puts the best first.

The exact phrase comes first, then the same words side by side, then the rest. Within each of
those, the asking session comes before others, and what still stands before what was abandoned.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from turnfold_core.store.database import Database, storable
from turnfold_core.store.originals import UNSPACED, decoded, spaced

_LOWERED = "lower(CAST(text AS TEXT))"

# Each way of finding gives an original's row, whether it holds the phrase (2 for yes, 1 for
# perhaps), and a rank.
_INDEXED = """
    SELECT rowid, rowid IN (SELECT rowid FROM words WHERE words MATCH :adjacent), rank
    FROM words WHERE words MATCH :{}
"""
_SCANNED = f"""
    SELECT originals.id, 1, 0 FROM originals JOIN sessions ON session = sessions.key
    WHERE project = :project AND {{}}
    AND NOT EXISTS (SELECT 1 FROM json_each(:words) WHERE NOT instr({_LOWERED}, lower(value)))
"""
# A result seldom holds the path or the command that it came from. A plain word, though, is more
# likely to be meant for the text.
_BY_CALL = """
    SELECT originals.id, 2, CASE WHEN :is_one_word THEN 0 ELSE -1e9 END
    FROM span_parts JOIN sessions ON span_parts.session = sessions.key
    JOIN originals ON (originals.session, originals.key) = (sessions.key, original)
    WHERE project = :project AND instr(lower(call), lower(:phrase))
"""
_EVERY_WORD = " UNION ALL ".join(
    [_INDEXED.format("every"), _SCANNED.format("NOT indexed"), _BY_CALL]
)
_INSIDE_WORDS = _SCANNED.format("indexed")
_ANY_WORD = _INDEXED.format("any")

# With no session named, the one that is asking has just made a request, so it is the last used.
_RANKED = f"""
    WITH found (id, has_phrase, rank) AS MATERIALIZED ({{}}),
    scored AS MATERIALIZED (
        SELECT found.id AS row, session, sessions.id AS session_id, originals.key AS original, rank,
            CASE WHEN has_phrase != 1 THEN has_phrase WHEN :is_one_word THEN 2
                WHEN instr({_LOWERED}, lower(:phrase)) THEN 2 ELSE 1 END AS closeness,
            sessions.id = coalesce(:asker, (
                SELECT id FROM sessions WHERE project = :project ORDER BY used_at DESC LIMIT 1
            )) AS is_askers
        FROM found JOIN originals USING (id) JOIN sessions ON session = sessions.key
        WHERE project = :project
    ),
    placed AS (
        SELECT *, row_number() OVER (
            PARTITION BY original
            ORDER BY closeness DESC, is_askers DESC, abandoned, rank, span_parts.rowid DESC
        ) AS copy
        FROM scored JOIN span_parts USING (session, original)
    ),
    page AS MATERIALIZED (
        SELECT *, row_number() OVER (
            ORDER BY closeness DESC, is_askers DESC, abandoned, rank, row DESC
        ) AS place
        FROM placed WHERE copy = 1 ORDER BY place LIMIT :limit OFFSET :offset
    )
    SELECT span, part, session_id, at, call, abandoned, text
    FROM page JOIN originals ON originals.id = row ORDER BY place
"""


class Hit(NamedTuple):
    span_id: str
    part: int
    session_id: str
    at: float  # when it was folded
    call: str
    is_abandoned: bool
    text: str


def search(
    database: Database, words: Sequence[str], asker: str | None, limit: int, offset: int
) -> list[Hit]:
    """Originals with all the words; or else with all inside other words; or else with any."""
    words = [storable(word) for word in words]
    phrase = " ".join(words)
    terms = [word for word in words if re.search(r"[^\W_]", word)]  # the index has no punctuation
    values = {
        "project": database.project,
        "asker": asker and storable(asker),
        "phrase": phrase,
        "is_one_word": phrase.isascii() and phrase.isalnum(),
        "words": json.dumps(words, ensure_ascii=False),
        "adjacent": _query([phrase], "AND"),
        "every": _query(terms, "AND"),
        "any": _query(_pieces(terms), "OR"),
    }

    def page(way: str, limit: int, offset: int) -> list[Hit]:
        sql, paged = _RANKED.format(way), {**values, "limit": limit, "offset": offset}
        rows = database.run(lambda connection: connection.execute(sql, paged).fetchall())
        return [Hit._make([*facts, bool(gone), decoded(text)]) for *facts, gone, text in rows]

    for way in (_EVERY_WORD, _INSIDE_WORDS, _ANY_WORD):
        if (hits := page(way, limit, offset)) or (offset and page(way, 1, 0)):
            return hits
    return []


def _query(terms: Iterable[str], joiner: str) -> str:
    """Joins terms into an FTS5 query. Each is quoted, so none is read as syntax."""
    quoted = ('"' + spaced(term).replace('"', '""') + '"' for term in terms)
    return f" {joiner} ".join(quoted) or '""'


def _pieces(terms: Iterable[str]) -> Iterator[str]:
    """The terms, and each pair of characters in unspaced text, where most words are that long."""
    for term in terms:
        yield term
        for run in UNSPACED.findall(term):
            yield from map("".join, pairwise(run))
