"""The changes to files that a call makes, told by the shape of its arguments, not by its name."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_PATH_KEY = re.compile(r"(?:^|_|[a-z](?=[A-Z]))(?i:path|file|filepath|filename|uri)$")
_OLD_KEY = re.compile(r"(?i)old|^(?:search|find|before|original)")
_NEW_KEY = re.compile(r"(?i)new|^(?:replace|after|updated|insert_text|code_edit)")
_WHOLE_KEY = re.compile(r"(?i)^(?:(?:file|code)_?)?(?:contents?|text|code|source|body)$")
_PATCHED_FILE = re.compile(
    r"^(?:\*\*\* (Add|Update|Delete) File: |\+\+\+ (?:b/)?)(\S.*)$", re.MULTILINE
)
_MOVE = re.compile(r"\n\*\*\* Move to: (.+)")
_HUNK = re.compile(r"^@@.*\n", re.MULTILINE)
_SEARCH_REPLACE = re.compile(
    r"^[<-]{5,} SEARCH\n(.*?)^={5,}\n(.*?)^[>+]{5,} REPLACE", re.MULTILINE | re.DOTALL
)
_HEREDOC = re.compile(r"^([^\n]{0,300}?)<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n", re.MULTILINE)
_REDIRECT = re.compile(r"\b(?:cat\b[^|;&>]*(>>?)|tee(?: +(-a))?) *['\"]?([^\s'\"<>|;&]+)")


class Edit(NamedTuple):
    path: str
    old: str | None  # none where nothing seen of the file before can be relied on
    new: str
    fate: str = ""  # if the file is deleted or moved


def path_in(arguments: Any) -> str:
    members = arguments.items() if isinstance(arguments, dict) else ()
    return next((v for key, v in members if isinstance(v, str) and _PATH_KEY.search(key)), "")


def edits_in(arguments: Any, path: str = "") -> Iterator[Edit]:
    if isinstance(arguments, str):
        yield from _written_out(arguments, path)
    elif isinstance(arguments, list):
        for element in arguments:
            yield from edits_in(element, path)
    elif isinstance(arguments, dict):
        path = path_in(arguments) or path
        old, new, whole = (_text_under(key, arguments) for key in (_OLD_KEY, _NEW_KEY, _WHOLE_KEY))
        if path and new is not None:
            yield Edit(path, old or "", new)
        elif path and whole is not None:
            yield Edit(path, None, whole)
        else:
            yield from edits_in(list(arguments.values()), path)


def after_heredoc(command: str) -> str:
    """What a command goes on to run once it has written its files."""
    while opening := _HEREDOC.search(command):
        command = command[opening.end() :].partition(f"\n{opening[2]}")[2]
        if "<<" not in command:
            return command.strip()
    return ""


def _text_under(key: re.Pattern[str], arguments: dict[str, Any]) -> str | None:
    texts = (
        v
        for k, v in arguments.items()
        if isinstance(v, str) and not _PATH_KEY.search(k) and key.search(k)
    )
    return next(texts, None)


def _written_out(text: str, path: str) -> Iterator[Edit]:
    """Patches, search-and-replace blocks and shell here-documents."""
    if "\n" not in text:
        return
    if files := _PATCHED_FILE.split(text)[1:]:
        for verb, name, patch in zip(files[::3], files[1::3], files[2::3], strict=True):
            for hunk in _HUNK.split(patch):
                old, new = _side(hunk, "-"), _side(hunk, "+")
                if old != new:
                    yield Edit(name.strip(), None if verb == "Add" else old, new)
            if (moved := _MOVE.match(patch)) or verb == "Delete":
                yield Edit(name.strip(), None, "", f"moved to {moved[1]}" if moved else "deleted")
    elif path:
        yield from (Edit(path, old, new) for old, new in _SEARCH_REPLACE.findall(text))
    elif "<<" in text and (opening := _HEREDOC.search(text)):
        body = text[opening.end() :].partition(f"\n{opening[2]}")[0]
        if target := _REDIRECT.search(f"{opening[1]} {opening[3]}"):
            appends = target[1] == ">>" or target[2]
            yield Edit(target[3], "" if appends else None, body)


def _side(hunk: str, sign: str) -> str:
    lines = (line for line in hunk.split("\n") if not line.startswith("--- "))
    return "\n".join(line[1:] for line in lines if line[:1] in (" ", sign))
