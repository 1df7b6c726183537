"""What is worth remembering of one action. Worked out once, however often it is digested."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from turnfold_core.digest.actions import Action, Kind
from turnfold_core.digest.names import defined_in, names_in
from turnfold_core.redact import mask

_ERROR_LINE = re.compile(
    r"^\W*(?:E |ERROR|FAIL|Failed|panic|fatal|[\w.]*(?:Error|Exception)\b|error\b|npm ERR)"
    r"|\berror(?: \w+|\[\w+\])?:|^\S+:\d+(?::\d+)?: |\b[Aa]ssertion|No such file|not found$"
)
# A pipe into `head` hides the exit code, and some formats have no flag for failure.
_FAILURE = re.compile(
    r"^\W{0,8}(?:Traceback \(|FAIL(?:ED|URES)?\b|panic: |fatal: |[\w.]*Error: "
    r"|error(?:\[\w+\])?: |npm ERR)"
    r"|\berror TS\d|\b[1-9]\d* (?:failed|failing)\b",
    re.MULTILINE,
)
_HEADING = re.compile(r"Traceback|[=_]{3}")
_VERDICT = re.compile(r"\d+ (?:passed|passing|tests?|issues)\b|^(?:ok|OK|PASS)\b")
_CUT_WORD = re.compile(r"\b\w++\.\.\.$", re.MULTILINE)
_ERROR_LINES = 3
_SCANNED = 100_000  # characters at each end of an output
_LINE_CHARACTERS = 240
_SHORT_OUTPUT = 100
_MASK_MARGIN = 500


class Findings(NamedTuple):
    label: str  # the action in a few words
    changed: list[str]  # paths
    failed: bool
    errors: list[str]  # exact lines
    verdict: str  # the line that says how a command went, where there is one
    used: Counter[str]  # names in the call
    seen: Counter[str]  # names in its result
    defined: set[str]


def findings_of(action: Action) -> Findings:
    if "findings" not in action.derived:
        action.derived["findings"] = _findings(action)
    found: Findings = action.derived["findings"]
    return found


def shortened(text: str, length: int) -> str:
    """Masked first, since half a key no longer looks like one."""
    return clipped(mask(text[: length + _MASK_MARGIN]), length)


def clipped(text: str, length: int) -> str:
    """On one line, ending at a word's end."""
    line = " ".join(text.split())
    if len(line) <= length:
        return line
    word_end = line.rfind(" ", length * 2 // 3, length)
    return f"{line[: word_end if word_end > 0 else length]}…"


def _findings(action: Action) -> Findings:
    output, texts = action.output, list(_strings(action.call.arguments))
    if action.kind is Kind.SEARCH:
        texts = [text for text in texts if action.subject in text or "/" in text or "." in text]
    if len(output) > 2 * _SCANNED:
        head, tail = output[:_SCANNED].rpartition("\n")[0], output[-_SCANNED:].partition("\n")[2]
        output = f"{head}\n{tail}"
    output = mask(output)
    shows_files = action.kind in (Kind.READ, Kind.SEARCH, Kind.CHANGE)
    looks_failed = not shows_files and action.exit_code != 0 and _FAILURE.search(output)
    found_nothing = action.kind is Kind.SEARCH and not output
    failed = bool(action.failed or looks_failed) and not found_nothing
    hides_failure = not shows_files and not failed and _FAILURE.search(output[-2000:])
    verdict = "" if shows_files or failed else _verdict(output)
    if _VERDICT.search(verdict):
        output = ""  # the names of tests that passed are of no use
    return Findings(
        label=_label(action, texts),
        changed=[
            shortened(path, _LINE_CHARACTERS)
            for path in dict.fromkeys(e.path for e in action.edits)
        ],
        failed=failed,
        errors=_errors(output) if failed or hides_failure else [],
        verdict=verdict,
        used=names_in(mask("\n".join(texts)[:_SCANNED])),
        seen=names_in(_CUT_WORD.sub("", output) if "..." in output else output),
        defined=defined_in("\n".join(edit.new[:_SCANNED] for edit in action.edits) or output),
    )


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)


def _label(action: Action, texts: list[str]) -> str:
    if action.kind in (Kind.READ, Kind.CHANGE):
        return shortened(action.subject, _LINE_CHARACTERS)
    if action.subject:
        return f"`{shortened(action.subject, 50 if action.kind is Kind.SEARCH else 90)}`"
    return f"{action.call.name} {shortened(texts[0], 60) if texts else ''}".strip()


def _errors(output: str) -> list[str]:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = list(dict.fromkeys(line for line in lines if _ERROR_LINE.search(line[:300])))
    errors = [line for line in errors if not _HEADING.match(line)]
    if len(errors) > _ERROR_LINES:
        errors = [*errors[: _ERROR_LINES - 1], errors[-1]]
    chosen = errors or list(dict.fromkeys(lines[:1] + lines[-1:]))
    return [line[:_LINE_CHARACTERS] + "…" * (len(line) > _LINE_CHARACTERS) for line in chosen]


def _verdict(output: str) -> str:
    last = output.rpartition("\n")[2].strip("=-* \t\r")[:200]
    return shortened(last, 80) if len(output) <= _SHORT_OUTPUT or _VERDICT.search(last) else ""
