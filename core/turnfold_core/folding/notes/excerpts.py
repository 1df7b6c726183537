"""The text of files as an action showed or wrote it, in paragraphs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from turnfold_core.folding.notes.actions import Action, Kind
from turnfold_core.folding.notes.names import names_in
from turnfold_core.runtime.masking import mask

_LINE_NUMBER = re.compile(r"^ *\d+(?:→|\t|: ?|\| ?|$)", re.MULTILINE)
_CUT_SHORT = re.compile(r"(?i)truncated|more lines|showing lines")
_SHORTEST, _LONGEST = 5, 14  # lines in a paragraph
_TELLING = 8  # a line of more characters than this identifies its place
_LONGEST_TEXT = 200_000


class Paragraph(NamedTuple):
    lines: list[str]
    telling: frozenset[str]
    names: frozenset[str]


class Excerpt(NamedTuple):
    path: str
    paragraphs: list[Paragraph]
    telling: frozenset[str]
    names: frozenset[str]
    is_whole: bool  # and so supersedes all earlier text of the file
    removed: frozenset[str]  # the telling lines that an edit took out
    relied_on: frozenset[str]  # the telling lines that an edit had to quote
    replaces: tuple[str, str] | None  # an edit's old and new text


def excerpts_of(action: Action) -> list[Excerpt]:
    if "excerpts" not in action.derived:
        action.derived["excerpts"] = list(_excerpts(action))
    excerpts: list[Excerpt] = action.derived["excerpts"]
    return excerpts


def telling(lines: list[str]) -> frozenset[str]:
    return frozenset(bare for line in lines if len(bare := line.strip()) > _TELLING)


def _excerpts(action: Action) -> Iterator[Excerpt]:
    # A command may fail after it has changed its files.
    if action.failed and action.kind is not Kind.RUN:
        return
    if action.kind is Kind.READ:
        text = action.output[:_LONGEST_TEXT]
        bare, numbered = _LINE_NUMBER.subn("", text)
        text = bare if numbered > 0.8 * text.count("\n") else text
        yield _excerpt(
            action.subject,
            text,
            "",
            is_whole=action.is_whole and not _CUT_SHORT.search(text[-300:]),
        )
    for edit in action.edits:
        yield _excerpt(
            edit.path, edit.new[:_LONGEST_TEXT], edit.old or "", is_whole=edit.old is None
        )


def _excerpt(path: str, text: str, replaced: str, *, is_whole: bool) -> Excerpt:
    text, replaced = mask(text), mask(replaced)
    paragraphs, old = _paragraphs(text), telling(replaced.split("\n"))
    lines = frozenset(line for paragraph in paragraphs for line in paragraph.telling)
    names = frozenset(name for paragraph in paragraphs for name in paragraph.names)
    return Excerpt(
        path,
        paragraphs,
        lines,
        names,
        is_whole,
        old - lines,
        old,
        (replaced, text) if replaced.strip() else None,
    )


def _paragraphs(text: str) -> list[Paragraph]:
    groups: list[list[str]] = [[]]
    for line in text.split("\n"):
        groups[-1].append(line)
        if len(groups[-1]) >= (_LONGEST if line.strip() else _SHORTEST):
            groups.append([])
    return [
        Paragraph(lines, telling(lines), frozenset(names_in("\n".join(lines))))
        for lines in groups
        if lines
    ]
