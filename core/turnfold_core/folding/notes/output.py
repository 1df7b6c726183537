"""Takes a result out of the host's wrapping, and picks the lines of it that are worth quoting."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from turnfold_core.hosts.base import Host

_LINE_CHARACTERS = 240
_FIRST_LINES, _TROUBLE_LINES, _LAST_LINES = 2, 6, 4
_TROUBLE = re.compile(
    r"FAIL|ERROR|[Ee]rrors?\b|[Ff]ail(?:ed|ures?)\b|[Ff]atal|panic|Exception|Segmentation fault"
    r"|[Tt]imed out|[Dd]enied|CONFLICT|(?P<place>\.\w{1,4}:\d+:\d+: )|\nE  "
)
_TROUBLE_MATCHES = 1000
_WORD = 40  # characters; a longer one is cut wherever the limit falls
_FIRST_WORD, _LAST_WORD = re.compile(rf"\A\S{{0,{_WORD}}}\s"), re.compile(r"\s\S*\Z")
_JSON_RESULT = re.compile(r'^\{"(?:output|chunk_id)".*\}$', re.MULTILINE)
_EDGE = 2000  # characters at each end of a result, where a host says that a process goes on


class Output(NamedTuple):
    text: str
    exit_code: int | None = None
    appended: str = ""  # the host's rules or reminders
    running: re.Match[str] | None = None


def unwrapped(text: str, hosts: Sequence[Host], *, is_command: bool) -> Output:
    appended, exit_code, running = "", None, None
    if found := _search(text, (pattern for host in hosts for pattern in host.appended)):
        text, appended = text[: found.start()], found[0].strip()
    if not is_command:
        return Output(text.strip("\n"), appended=appended)
    edges = text if len(text) < 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}"
    running = _search(edges, (pattern for host in hosts for pattern in host.still_running))
    for pattern in (pattern for host in hosts for pattern in host.wrappers):
        start = max(0, len(text) - _EDGE) if pattern.endswith(r"\Z") else 0
        if found := re.compile(pattern).search(text, start):
            text = text[: found.start()] + text[found.end() :]
            code = found.groupdict().get("exit")
            exit_code = int(code[:9]) if code else exit_code
    if text.startswith('{"') and _JSON_RESULT.fullmatch(text.strip()):
        with suppress(ValueError, RecursionError, LookupError, AttributeError):
            fields = json.loads(text)
            code = fields.get("metadata", fields).get("exit_code")
            text, exit_code = str(fields["output"]), code if type(code) is int else exit_code
    return Output(text.strip("\n"), exit_code, appended, running)


def opens_with(text: str, patterns: Iterable[str]) -> bool:
    return any(re.match(pattern, text) for pattern in patterns)


def excerpt(text: str) -> str:
    """The first and last lines, and between them some that speak of trouble."""
    lines = text.split("\n")
    if len(lines) <= _FIRST_LINES + _LAST_LINES:
        return "\n".join(clipped(line, 2 * _LINE_CHARACTERS) for line in lines)
    chosen = {
        *range(_FIRST_LINES),
        *_trouble_in(text, lines)[:_TROUBLE_LINES],
        *range(len(lines) - _LAST_LINES, len(lines)),
    }
    quoted = []
    for number in sorted(chosen):
        quoted += ["…"] if number and number - 1 not in chosen else []
        quoted.append(clipped(lines[number], _LINE_CHARACTERS))
    return "\n".join(quoted)


def _trouble_in(text: str, lines: list[str]) -> list[int]:
    """Line numbers. The first of each kind leads, so that many warnings cannot hide one failure."""
    by_kind: dict[str, int] = {}
    by_text: dict[str, int] = {}
    number, counted = 0, 0
    for found in islice(_TROUBLE.finditer(text), _TROUBLE_MATCHES):
        number, counted = number + text.count("\n", counted, found.end()), found.end()
        by_kind.setdefault(found.lastgroup or found[0], number)
        by_text.setdefault(lines[number], number)
    return list(dict.fromkeys([*by_kind.values(), *by_text.values()]))


def clipped(text: str, limit: int) -> str:
    """The start and the end, since conclusions and causes tend to come last."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit - limit // 4], text[-(limit // 4) :]
    # Half of a word, a path or a number would read as a different one.
    head = head[:-_WORD] + _LAST_WORD.sub("", head[-_WORD:])
    return f"{head} … {_FIRST_WORD.sub('', tail)}"


def indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines()) if text.strip() else ""


def _search(text: str, patterns: Iterable[str]) -> re.Match[str] | None:
    return next(filter(None, (re.search(pattern, text) for pattern in patterns)), None)
