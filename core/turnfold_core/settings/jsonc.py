"""JSON as editors let people type it, with comments and trailing commas.

Pygments finds those, and they are blanked in place. What is left is plain JSON with every value
at its old position, so errors name the right line, and an edit can leave the rest of a file alone.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from turnfold_core.conversation.jsontext import Json
from turnfold_core.settings import tree
from turnfold_core.settings.tree import Key

_INDENT = "  "
_ABSENT = object()
_SEPARATORS = re.compile(r"[\s,:]*")
_decode_at = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    name: str
    start: int
    value_start: int
    end: int


def loads(text: str) -> Any:
    """A text that holds nothing but comments is an empty object."""
    try:
        return json.loads(text)
    except ValueError:
        plain = _plain(text)
        return json.loads(plain) if plain.strip() else {}


def edited(text: str, content: Json) -> str:
    """`text`, which holds an object, changed only where `content` differs. No comment is lost."""
    has_crlf = "\r\n" in text
    text = text.replace("\r\n", "\n")
    if not _plain(text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    for key, value in _differences(loads(text), content):
        if value is not _ABSENT:
            text = _with_value(text, key, value)
        while value is _ABSENT and tree.has(loads(text), key):  # a name may stand twice
            text = _without(text, key)
    return text.replace("\n", "\r\n") if has_crlf else text


def _differences(old: Json, new: Json, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    yield from (((*above, name), _ABSENT) for name in old if name not in new)
    for name, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(name), dict):
            yield from _differences(old[name], value, (*above, name))
        elif name not in old or json.dumps(old[name]) != json.dumps(value):
            yield (*above, name), value


def _with_value(text: str, key: Key, value: Any) -> str:
    plain = _plain(text)
    opening, members, closing = _object_at(plain, key[:-1])
    outer = _indent_at(text, opening)
    indent = _indent_at(text, members[-1].start) if members else outer + _INDENT
    is_one_line = members and "\n" not in text[opening:closing]
    written = json.dumps(value, indent=None if is_one_line else _INDENT, ensure_ascii=False)
    written = written.replace("\n", f"\n{indent}")
    if old := _named(members, key[-1]):
        return _replaced(text, old.value_start, old.end, written)
    member = f"{json.dumps(key[-1], ensure_ascii=False)}: {written}"
    last = members[-1].end if members else opening + 1
    # What follows the last member may be a comment on it, so the new one comes after that.
    tail = text[last:closing].rstrip()
    has_comma = any(value == "," for value, _ in _pieces(tail))
    comma = "," if members and not has_comma else ""
    added = f" {member}" if is_one_line else f"\n{indent}{member}\n{outer}"
    return text[:last] + comma + tail + added + text[closing:]


def _without(text: str, key: Key) -> str:
    _, members, closing = _object_at(_plain(text), key[:-1])
    gone = _named(members, key[-1])
    assert gone
    at = members.index(gone)
    start = members[at - 1].end if at else gone.start
    end = members[at + 1].start if gone != members[-1] else closing

    def without_comma(gap: str) -> str:
        return "".join(value for value, _ in _pieces(gap) if value != ",")

    before, after = text[start : gone.start], without_comma(text[gone.end : end])
    before = without_comma(before) if gone == members[-1] else before
    head = text[:start] + before + _comments(text, gone.start, gone.end)
    if after.startswith("\n"):
        head = re.sub(r"\n[ \t]*\Z", "", head)
    return head + after + text[end:]


def _replaced(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + _comments(text, start, end) + new + text[end:]


def _comments(text: str, start: int, end: int) -> str:
    """Those in a stretch that is about to go, each with a line break after it."""
    found = [value for value, is_comment in _pieces(text[start:end]) if is_comment]
    return "".join(f"{comment}\n{_indent_at(text, start)}" for comment in found)


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _named(members: list[_Member], name: str) -> _Member | None:
    """Of several with one name, the last counts."""
    return next((member for member in reversed(members) if member.name == name), None)


def _object_at(plain: str, key: Key) -> tuple[int, list[_Member], int]:
    """The position of an object's opening brace, its members, and that of its closing brace."""

    def skip(position: int) -> int:
        gap = _SEPARATORS.match(plain, position)
        return gap.end() if gap else position

    opening = skip(0)
    if key:
        parent = _named(_object_at(plain, key[:-1])[1], key[-1])
        assert parent
        opening = parent.value_start
    members, at = [], skip(opening + 1)
    while plain[at] != "}":
        name, name_end = _decode_at(plain, at)
        _, end = _decode_at(plain, skip(name_end))
        members.append(_Member(name, at, skip(name_end), end))
        at = skip(end)
    return opening, members, at


def _plain(text: str) -> str:
    """With spaces in place of comments and trailing commas."""
    pieces: list[str] = []
    last = before_last = -1  # where the two latest pieces that are not blank stand
    for value, is_comment in _pieces(text):
        pieces.append(re.sub(r"[^\n]", " ", value) if is_comment else value)
        if pieces[-1].isspace():
            continue
        if value in ("}", "]") and pieces[last] == "," and pieces[before_last] not in ("{", "["):
            pieces[last] = " "
        before_last, last = last, len(pieces) - 1
    return "".join(pieces)


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """All of `text` as tokens, each with whether it is a comment."""
    from pygments.lexers.data import JsonLexer  # slow to load, and most files are plain JSON
    from pygments.token import Comment, Punctuation

    for _, kind, value in JsonLexer().get_tokens_unprocessed(text):
        for piece in value if kind is Punctuation else [value]:
            yield piece, kind in Comment
