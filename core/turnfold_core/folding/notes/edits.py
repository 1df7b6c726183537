"""What an edit's own arguments say that it changes. No edit is ever applied to any text."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from turnfold_core.hosts.base import Tool

_HEADER = re.compile(r"\*\*\* (Add|Update|Delete|Move)(?: File| to): ([^\n\\]+)")
_REMOVED_LINES = 2
_COMPARED_LINES = 200  # more than a form has room for; comparing many more would be slow


def is_patch(text: str) -> bool:
    return "*** Begin Patch" in text[:200]


def files_in(patch: str) -> list[tuple[str, str]]:
    """What a patch does to which file, by its headers."""
    return [(verb.lower(), path.strip()) for verb, path in _HEADER.findall(patch)]


def written_by(patch: str) -> Iterator[str]:
    """What it changes in files that exist, under their paths if it has several."""
    has_several = len(files_in(patch)) > 1
    for section in patch.split("\n*** "):
        header, *lines = section.split("\n")
        runs = groupby(lines, lambda line: line.startswith(("+", "-")))
        changes = [_change(list(run)) for is_change, run in runs if is_change]
        if changes and header.startswith(("Update File: ", "Move to: ")):
            changes[0] = f"{header.partition(': ')[2]}\n{changes[0]}" if has_several else changes[0]
            yield from changes


def written(arguments: dict[str, Any], tool: Tool) -> Iterator[str]:
    """Each replacement, with `+` before the lines that are new and `-` before those that go."""
    several = arguments.get("edits")
    for edit in several if isinstance(several, list) else [arguments]:
        old, new = (edit.get(key) if isinstance(edit, dict) else None for key in tool.replaces)
        if isinstance(old, str) and isinstance(new, str):
            yield "\n".join(filter(None, _compared(old.splitlines(), new.splitlines())))


def _compared(old: list[str], new: list[str]) -> Iterator[str]:
    is_whole = max(len(old), len(new)) <= _COMPARED_LINES
    old, new = old[:_COMPARED_LINES], new[:_COMPARED_LINES]
    for how, old_start, old_stop, start, stop in SequenceMatcher(None, old, new).get_opcodes():
        if how == "equal":
            yield "\n".join(f" {line}" for line in new[start:stop])
        else:
            # Of lines that seem to go, some may stand in the part that was not compared.
            removed = old[old_start:old_stop] if is_whole else []
            yield _change(
                [f"-{line}" for line in removed] + [f"+{line}" for line in new[start:stop]]
            )
    yield "" if is_whole else "…"


def _change(lines: list[str]) -> str:
    """Shows removed lines only where more go than come: a deletion must not look like nothing."""
    kept = [line for line in lines if not line.startswith("-")]
    removed = [line for line in lines if line.startswith("-") and line[1:].strip()]
    if len(removed) <= sum(line.startswith("+") for line in kept):
        return "\n".join(kept)
    if (rest := len(removed) - _REMOVED_LINES) > 1:
        removed[_REMOVED_LINES:] = [f"-… and {rest} more lines"]
    return "\n".join([*removed, *kept])
