"""Which results stay, however old they are.

An agent notices that it lacks code, because it cannot edit without it. It never notices that it
lacks a rule, a plan or a report. Those are told by their content, since they come by any tool.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import spelled_out
from turnfold_core.conversation.text import distinct_lines
from turnfold_core.folding import prose
from turnfold_core.hosts.base import Kind
from turnfold_core.hosts.calls import ToolUse

# In characters.
_SHORT_RESULT = 600
_SHORT_REPORT = 2000  # from a tool that we do not know, and that may not be safe to call again
_LONGEST_DOCUMENT = 60_000  # anything longer is a book to look things up in
_LONGEST_PROSE = 16_000  # likewise for other prose, such as a web search's

# The share of a text that must be sentences. A report also has tables, lists and examples.
_MOSTLY, _PARTLY = 0.5, 0.2

_DOCUMENT = re.compile(r"\.(?:md|mdx|mdc|markdown|rst|adoc)$", re.IGNORECASE)


def is_pinned(use: ToolUse, patterns: Sequence[str]) -> bool:
    """Whether `compress.keep` names its tool, or one of its paths from any folder down."""
    for pattern in patterns:
        tail = pattern.replace("\\", "/").replace("**/", "*").removeprefix("./").lstrip("/")
        paths = (fnmatchcase(f"/{path}", f"*/{tail}") for path in _possible_paths(use))
        if fnmatchcase(use.call.name, pattern) or any(paths):
            return True
    return False


def is_short(use: ToolUse) -> bool:
    limit = _SHORT_REPORT if use.kind is Kind.OTHER else _SHORT_RESULT
    return len(use.output) < limit and not use.attached


@memoized
def is_lasting(use: ToolUse) -> bool:
    """Whether the result instructs, specifies or reports, or holds the user's own answer."""
    if use.kind in (Kind.SKILL, Kind.PLAN, Kind.QUESTION) or use.is_rejected:
        return True
    text = use.result.text[use.output.start : use.output.stop]
    if use.is_confirmed_edit or use.is_recall or not 0 < len(text) <= _LONGEST_DOCUMENT:
        return False
    if use.only_searches and len(text) > _SHORT_REPORT:
        return False
    is_document = bool(use.paths) and all(map(_DOCUMENT.search, use.paths))
    if is_document and use.prints_files and not use.has_failed:
        return True
    if is_document or _is_briefed(use):
        return prose.share_in(text) > _PARTLY
    is_prose_sized = prose.SHORTEST_PASSAGE <= len(text) <= _LONGEST_PROSE
    return is_prose_sized and prose.share_in(text) > _MOSTLY


@memoized
def lasting_parts(use: ToolUse) -> list[range]:
    """Where a result's output has passages of a document that was printed beside other things."""
    if not any(map(_DOCUMENT.search, use.paths)) or use.is_confirmed_edit or use.only_searches:
        return []
    return prose.passages(use.result.text[use.output.start : use.output.stop][:_LONGEST_DOCUMENT])


@memoized
def lasting_lines(use: ToolUse) -> frozenset[str]:
    """The lines of a long result that would stay."""
    if is_short(use):
        return frozenset()
    text = use.result.text[use.output.start : use.output.stop]
    parts = [text] if is_lasting(use) else [text[p.start : p.stop] for p in lasting_parts(use)]
    return distinct_lines("\n".join(parts))


@memoized
def writes_prose(use: ToolUse) -> bool:
    """Whether an edit wrote something for people, such as a plan or a proposal."""
    if not use.edited_paths:
        return False
    is_document = any(map(_DOCUMENT.search, use.paths))
    return is_document or prose.share_in(_without_marks(spelled_out(use.call.arguments))) > _MOSTLY


def _possible_paths(use: ToolUse) -> list[str]:
    """A file with no extension, such as `Makefile`, looks like any other word of a command."""
    words = use.subject[:_SHORT_REPORT].split() if use.is_lookup else []
    return [*use.paths, *(word.strip("'\";") for word in words)]


def _is_briefed(use: ToolUse) -> bool:
    """Whether the tool was asked in sentences, as a subagent is. It then answers with a report."""
    is_task = use.kind is Kind.OTHER and isinstance(use.call.arguments, dict)
    return is_task and prose.share_in(use.subject) > _MOSTLY and "tools." not in use.subject


def _without_marks(patch: str) -> str:
    return re.sub(r"(\n|\\n)\+", "\n", patch)
