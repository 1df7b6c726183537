"""What an edit's own arguments say that it changes. No edit is ever applied to any text."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from turnfold_core.hosts.base import Tool

_HEADER = re.compile(r"\*\*\* (Add|Update|Delete|Move)(?: File| to): ([^\n\\]+)")


def is_patch(text: str) -> bool:
    return "*** Begin Patch" in text[:200]


def files_in(patch: str) -> list[tuple[str, str]]:
    """What a patch does to which file, by its headers."""
    return [(verb.lower(), path.strip()) for verb, path in _HEADER.findall(patch)]


def written_by(patch: str) -> Iterator[str]:
    """The runs of lines that it adds to files that exist, under their paths if it has several."""
    has_several = len(files_in(patch)) > 1
    for section in patch.split("\n*** "):
        header, *lines = section.split("\n")
        runs = groupby(lines, lambda line: line.startswith("+"))
        added = ["\n".join(run) for is_added, run in runs if is_added]
        if added and header.startswith(("Update File: ", "Move to: ")):
            added[0] = f"{header.partition(': ')[2]}\n{added[0]}" if has_several else added[0]
            yield from added


def written(arguments: dict[str, Any], tool: Tool) -> Iterator[str]:
    """The new text of each replacement, with `+` before the lines that the old text lacks."""
    several = arguments.get("edits")
    for edit in several if isinstance(several, list) else [arguments]:
        old, new = (edit.get(key) if isinstance(edit, dict) else None for key in tool.replaces)
        if isinstance(old, str) and isinstance(new, str):
            before = set(old.split("\n"))
            yield "\n".join(f"{' ' if line in before else '+'}{line}" for line in new.split("\n"))
