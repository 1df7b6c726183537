"""Gives back what was folded: a span's original by its id, or the originals with some words."""

import re
import time
from collections.abc import Iterator
from itertools import pairwise

from turnfold_core.protocol import RecallParams, RecallResult, UserError
from turnfold_core.runtime.masking import printable
from turnfold_core.store import Store
from turnfold_core.store.search import Hit, search

PAGE_CHARACTERS = 8000
HITS_PER_PAGE = 8
_BETWEEN_PARTS = "\n\n"
_CONTEXT = 160
_MOST_CHARACTERS = 500  # of a query
_MOST_WORDS = 32
_CALL_CHARACTERS = 100
_SESSION_CHARACTERS = 13


class Recall:
    def __init__(self, store: Store, *, read_only: bool = False) -> None:
        self._store = store
        self._read_only = read_only

    def __call__(self, params: RecallParams) -> RecallResult:
        if params.id:
            return self._page(params.id.strip().lower(), params.offset)
        query = (params.query or "")[:_MOST_CHARACTERS].replace("\0", " ")
        if words := query.split()[:_MOST_WORDS]:
            return self._search(words, params.session_id, params.offset)
        raise UserError("recall needs an id or some words to search for")

    def _page(self, span_id: str, offset: int) -> RecallResult:
        if not (span := self._store.originals.read(span_id)):
            raise UserError(f"this project keeps no original with the id {span_id!r}")
        if not self._read_only:
            self._store.sessions.touch(span.session_id)
        text, end = _BETWEEN_PARTS.join(span.parts.values()), offset + PAGE_CHARACTERS
        return RecallResult(text=text[offset:end], next_offset=end if end < len(text) else None)

    def _search(self, words: list[str], asker: str | None, offset: int) -> RecallResult:
        if not self._read_only:
            self._store.originals.index()
        hits = search(self._store.database, words, asker, HITS_PER_PAGE + 1, offset)
        text = "\n\n".join(self._excerpt(hit, words, asker) for hit in hits[:HITS_PER_PAGE])
        return RecallResult(
            text=text or "Nothing that was folded holds those words.",
            next_offset=offset + HITS_PER_PAGE if len(hits) > HITS_PER_PAGE else None,
        )

    def _excerpt(self, hit: Hit, words: list[str], asker: str | None) -> str:
        """A line that says where the hit is from and how to read on, then the text around it."""
        matches = (re.search(pattern, hit.text, re.IGNORECASE) for pattern in _patterns(words))
        start = max(0, next((match.start() for match in matches if match), 0) - _CONTEXT)
        span = self._store.originals.read(hit.span_id)
        before = [text for part, text in span.parts.items() if part < hit.part] if span else []
        offset = start + sum(len(text) + len(_BETWEEN_PARTS) for text in before)
        source = printable(" · ".join(filter(None, _source(hit, asker))))
        excerpt = hit.text[start : start + 3 * _CONTEXT]
        return f"id {hit.span_id}, offset {offset}: {source}\n{excerpt}"


def _patterns(words: list[str]) -> Iterator[str]:
    """What to look for in a hit, from the whole phrase down to the parts of a word."""
    phrase = " ".join(words)
    tokens = re.findall(r"[^\W_]+", phrase)
    yield rf"(?<![a-z0-9]){re.escape(phrase)}(?![a-z0-9])"
    yield re.escape(phrase)
    if tokens:
        yield r"[\W_]+".join(tokens)
    yield from map(re.escape, sorted([*words, *tokens], key=len, reverse=True))
    yield from (
        "".join(pair) for token in tokens if not token.isascii() for pair in pairwise(token)
    )


def _source(hit: Hit, asker: str | None) -> Iterator[str]:
    if hit.is_abandoned:
        yield "abandoned (the user rewound to before this)"
    is_askers = hit.session_id == asker
    yield "this session" if is_askers else f"session {hit.session_id[:_SESSION_CHARACTERS]}"
    yield time.strftime("%Y-%m-%d", time.localtime(hit.at))
    yield " ".join(hit.call.split())[:_CALL_CHARACTERS]
