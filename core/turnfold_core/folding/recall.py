"""Gives back what was folded: a span's original by its id, or the steps that hold some words."""

import re
from functools import partial

from turnfold_core.protocol import RecallParams, RecallResult, UserError
from turnfold_core.store import Store
from turnfold_core.store.originals import Match

PAGE_CHARACTERS = 8000
MATCHES_PER_PAGE = 8
_BETWEEN_STEPS = "\n\n"
_CONTEXT = 160
_MOST_WORDS = 32


class Recall:
    def __init__(self, store: Store, *, read_only: bool = False) -> None:
        self._store = store
        self._read_only = read_only

    def __call__(self, params: RecallParams) -> RecallResult:
        if params.id:
            return self._page(params.id.strip().lower(), params.offset)
        if words := (params.query or "").split()[:_MOST_WORDS]:
            return self._search(words, params.offset)
        raise UserError("recall needs a form's id or some words to search for")

    def _page(self, form_id: str, offset: int) -> RecallResult:
        if not (found := self._store.originals.read(form_id)):
            raise UserError(f"this project keeps no original with the id {form_id!r}")
        session_id, steps = found
        if not self._read_only:
            self._store.sessions.touch(session_id)
        text, end = _BETWEEN_STEPS.join(step.text for step in steps), offset + PAGE_CHARACTERS
        return RecallResult(text=text[offset:end], next_offset=end if end < len(text) else None)

    def _search(self, words: list[str], offset: int) -> RecallResult:
        originals = self._store.originals
        if not self._read_only:
            originals.index()
        ways = (
            partial(originals.search, words, "AND"),
            partial(originals.containing, " ".join(words)),
            partial(originals.search, words, "OR"),
        )
        matches = next((way(MATCHES_PER_PAGE + 1, offset) for way in ways if way(1, 0)), [])
        text = "\n\n".join(self._excerpt(match, words) for match in matches[:MATCHES_PER_PAGE])
        return RecallResult(
            text=text or "Nothing that was folded holds those words.",
            next_offset=offset + MATCHES_PER_PAGE if len(matches) > MATCHES_PER_PAGE else None,
        )

    def _excerpt(self, match: Match, words: list[str]) -> str:
        sought = [" ".join(words), *sorted(words, key=len, reverse=True)]
        hits = (re.search(re.escape(text), match.text, re.IGNORECASE) for text in sought)
        start = max(0, next((hit.start() for hit in hits if hit), 0) - _CONTEXT)
        offset = start
        _, steps = self._store.originals.read(match.form_id) or ("", [])
        for step in steps:
            if step.step == match.step:
                break
            offset += len(step.text) + len(_BETWEEN_STEPS)
        return f"id {match.form_id}, offset {offset}:\n{match.text[start : start + 3 * _CONTEXT]}"
