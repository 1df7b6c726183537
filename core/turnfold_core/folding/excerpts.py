"""Shortens a result to some of its own lines, exact and in order. It adds no verdict."""

import re
from collections.abc import Iterator

from turnfold_core.conversation.text import distinct_lines
from turnfold_core.folding import retention
from turnfold_core.hosts.base import Kind
from turnfold_core.hosts.calls import ToolUse

_WHOLE_LINE = re.compile(r".+\n?")
_GAP = "[…]"
# How many lines stay of a command's output: from its start, of trouble, and from its end.
_OF_SUCCESS, _OF_FAILURE = (1, 4, 4), (2, 6, 12)
_END_CHARACTERS = 400
_TROUBLE = re.compile(
    r"FAIL|ERROR|[Ee]rrors?\b(?!\()|[Ff]ail(?:ed|ures?)\b|[Ff]atal|panic|Exception"
    r"|Segmentation fault|[Tt]imed out|[Dd]enied|CONFLICT|(?P<place>\.\w{1,4}:\d+:\d+: )|^E  "
    r"|exit[_ ]?(?:code)?\W{1,3}[1-9]|session_id"
)
# A line. One too long to quote is split at a JSON string's own line breaks, or between words.
_LINE = re.compile(r"[^\n]{0,240}(?:\n|\Z)|[^\n]{1,240}?\\n|[^\n]{1,240}(?:[ ,]|\\n)|[^\n]{240}")


def way_back(fold_id: str, recall: str | None) -> str:
    """`recall` is a tool's name or a command. A model that has neither is promised nothing."""
    if not recall:
        return f"id {fold_id}"
    return f"run `{recall} --id {fold_id}`" if " " in recall else f"recall {fold_id}"


def shortened(
    use: ToolUse, fold_id: str, recall: str | None, *, with_appended: bool, repeated: frozenset[str]
) -> str:
    """What stands in for a result: the host's verdict, and a command's telling lines.

    Prose stays too, but for the lines that are `repeated` in later results.
    """
    text, output = use.result.text, use.output
    after = text[output.stop : None if with_appended else use.appended_at]
    inner = text[output.start : output.stop]
    is_quoted = use.has_failed or not (use.is_lookup or use.is_confirmed_edit)
    telling = _telling(inner, ends_badly(use)) if is_quoted else []
    kept = _merged([*telling, *_prose(use, inner, repeated)])
    left_out = _count(inner, kept, len(use.attached))
    back = way_back(fold_id, recall)
    if use.kind is not Kind.READ:
        notice = f"[turnfold left out {left_out}; {back}.]"
    elif recall:
        notice = f"[turnfold left out {left_out}. Read the file again, or {back}.]"
    else:
        notice = f"[turnfold left out {left_out}; {back}. Read the file again if you need it.]"
    return _joined([use.verdict, *_with_gaps(inner, kept, notice), after])


def ends_badly(use: ToolUse) -> bool:
    """Whether a call may have failed. Many hosts report no failure, and a pipe hides one."""
    start = max(use.output.start, use.output.stop - _END_CHARACTERS)
    has_trouble = not use.is_lookup and _TROUBLE.search(use.result.text, start, use.output.stop)
    return use.has_failed or bool(has_trouble)


def start_and_end(text: str, room: int, back: str) -> str:
    """About `room` characters of a result that is too large for the model to read at all."""
    half = min(room, len(text)) // 2
    kept = [range(half), range(len(text) - half, len(text))]
    left_out = len(text) - 2 * half
    notice = f"[turnfold left out {left_out:,} characters that did not fit; {back}.]"
    return _joined(list(_with_gaps(text, kept, notice)))


def _prose(use: ToolUse, text: str, repeated: frozenset[str]) -> list[range]:
    if not repeated:
        return retention.lasting_parts(use)
    whole = [range(len(text))] if retention.is_lasting(use) else retention.lasting_parts(use)
    lines = (found for part in whole for found in _WHOLE_LINE.finditer(text, part.start, part.stop))
    return [range(*line.span()) for line in lines if distinct_lines(line[0]) - repeated]


def _telling(text: str, has_failed: bool) -> list[range]:
    """The first and last lines, and between them some that speak of trouble."""
    lines = [range(*found.span()) for found in _LINE.finditer(text) if found[0].strip()]
    first, most, last = _OF_FAILURE if has_failed else _OF_SUCCESS
    # The first of each kind leads, so that many warnings cannot hide one failure.
    by_kind: dict[str, range] = {}
    by_text: dict[str, range] = {}
    for line in lines[:-last]:
        if found := _TROUBLE.search(text[line.start : line.stop]):
            by_kind.setdefault(found.lastgroup or found[0], line)
            by_text.setdefault(found.string, line)
    trouble = list(dict.fromkeys([*by_kind.values(), *by_text.values()]))
    return [*lines[:first], *trouble[:most], *lines[-last:]]


def _merged(parts: list[range]) -> list[range]:
    """In order, and with those that overlap as one."""
    merged: list[range] = []
    for part in sorted(parts, key=lambda part: part.start):
        last = merged.pop() if merged and part.start <= merged[-1].stop else part
        merged.append(range(last.start, max(last.stop, part.stop)))
    return merged


def _with_gaps(text: str, kept: list[range], notice: str) -> Iterator[str]:
    """The kept parts, with the notice in the first gap and a mark in each later one."""
    start = stop = 0
    for part in [*kept, range(len(text), len(text))]:
        if text[stop : part.start].strip():
            yield from (text[start:stop], notice)
            start, notice = part.start, _GAP
        stop = part.stop
    yield text[start:stop]
    if notice is not _GAP:
        yield notice  # only images went


def _count(text: str, kept: list[range], images: int) -> str:
    starts, stops = [0, *(part.stop for part in kept)], [*(part.start for part in kept), len(text)]
    gaps = [gap for gap in (text[a:b].strip() for a, b in zip(starts, stops, strict=True)) if gap]
    lines, characters = sum(gap.count("\n") + 1 for gap in gaps), sum(map(len, gaps))
    amounts = [(characters, "character") if characters > 240 * lines else (lines, "line")]
    amounts.append((images, "attachment"))
    return " and ".join(f"{n:,} {unit}{'s' * (n > 1)}" for n, unit in amounts if n)


def _joined(pieces: list[str]) -> str:
    return "\n".join(piece.strip("\n") for piece in pieces if piece.strip())
