"""What is worth remembering of one action. Worked out once, however often it is digested."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from turnfold_core.folding.notes import shell
from turnfold_core.folding.notes.actions import Action, Kind
from turnfold_core.folding.notes.edits import Edit
from turnfold_core.folding.notes.names import defined_in, names_in
from turnfold_core.runtime.masking import mask

_ERROR_LINE = re.compile(
    r"^\W*(?:E |ERROR|FAIL|Failed|panic|fatal|[\w.]*(?:Error|Exception)\b|error\b|npm ERR)"
    r"|\berror(?: \w+|\[\w+\])?:|^\S+:\d+(?::\d+)?: |\b[Aa]ssertion|No such file|not found$"
    r"|undefined reference"
)
# A pipe into `head` hides the exit code, and some formats have no flag for failure.
_FAILURE = re.compile(
    r"^\W{0,8}(?:Traceback \(|FAIL(?:ED|URES)?\b|panic: |fatal: |[\w.]*Error: (?!\(?none)"
    r"|error(?:\[\w+\])?: (?!null)|npm ERR)"
    r"|\berror TS\d|\b[1-9]\d* (?:failed|failing)\b",
    re.MULTILINE,
)
_NO_NEWS = re.compile(r"Traceback|[=_]{3}|[Ee]rror: \(?(?:none|null)")
# Some tools, and some hosts' reminders, pass on what the user has said.
_ASKS = re.compile(r"(?i)(?<!t)ask|question")
_FROM_USER = re.compile(
    r"(?i)(?:the )?user (?:has |just )?"
    r"(?:sent|said|says|answered|provided|responded|replied|denied|rejected|doesn't want)"
)
_REFUSED = re.compile(r"(?i)(?:the )?user (?:has )?(?:denied|rejected|doesn't want)")
_USER_CHARACTERS = 1500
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
    from_user: str  # the user's words, where the result passes some on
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
    from_user = _from_user(action)
    shows_files = action.kind in (Kind.READ, Kind.SEARCH, Kind.CHANGE)
    quotes = shows_files or from_user or (action.subject and shell.shows_history(action.subject))
    looks_failed = not quotes and action.exit_code != 0 and _FAILURE.search(output)
    found_nothing = action.kind is Kind.SEARCH and not output
    failed = bool(action.failed or looks_failed or _REFUSED.match(from_user)) and not found_nothing
    hides_failure = not quotes and not failed and _FAILURE.search(output[-2000:])
    verdict = "" if shows_files or failed or from_user else _verdict(output)
    if _VERDICT.search(verdict):
        output = ""  # the names of tests that passed are of no use
    return Findings(
        label=_label(action, texts),
        changed=list(dict.fromkeys(map(_changed, action.edits))),
        failed=failed,
        errors=_errors(output) if (failed or hides_failure) and output != from_user else [],
        verdict=verdict,
        from_user=from_user,
        used=names_in(mask("\n".join(texts)[:_SCANNED])),
        seen=names_in(_CUT_WORD.sub("", output) if "..." in output else output),
        defined=defined_in("\n".join(edit.new[:_SCANNED] for edit in action.edits) or output),
    )


def _from_user(action: Action) -> str:
    text = action.result.text[-_SCANNED:]
    if action.kind is Kind.OTHER and _ASKS.search(action.call.name):
        return shortened(text, _USER_CHARACTERS)
    # Elsewhere such a line is a file's or a command's, unless it stands in a reminder or alone.
    _, _, reminder = text.rpartition("<system-reminder>")
    said = _FROM_USER.match(reminder.lstrip())
    return shortened(reminder.replace("</system-reminder>", ""), _USER_CHARACTERS) if said else ""


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)


def _changed(edit: Edit) -> str:
    return shortened(f"{edit.path} ({edit.fate})" if edit.fate else edit.path, _LINE_CHARACTERS)


def _label(action: Action, texts: list[str]) -> str:
    if action.kind is Kind.CHANGE:
        return _changed(action.edits[0])
    if action.kind is Kind.READ:
        return shortened(action.subject, _LINE_CHARACTERS)
    if action.subject:
        return f"`{shortened(action.subject, 50 if action.kind is Kind.SEARCH else 90)}`"
    return f"{action.call.name} {shortened(texts[0], 60) if texts else ''}".strip()


def _errors(output: str) -> list[str]:
    lines = [s for line in output.splitlines() if (s := line.strip()) and not _NO_NEWS.match(s)]
    errors = list(dict.fromkeys(line for line in lines if _ERROR_LINE.search(line[:300])))
    if len(errors) > _ERROR_LINES:
        errors = [*errors[: _ERROR_LINES - 1], errors[-1]]
    chosen = errors or list(dict.fromkeys(lines[:1] + lines[-1:]))
    return [line[:_LINE_CHARACTERS] + "…" * (len(line) > _LINE_CHARACTERS) for line in chosen]


def _verdict(output: str) -> str:
    last = output.rpartition("\n")[2].strip("=-* \t\r")[:200]
    return shortened(last, 80) if len(output) <= _SHORT_OUTPUT or _VERDICT.search(last) else ""
