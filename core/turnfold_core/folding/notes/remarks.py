"""What the assistant itself said, as lines of falling worth."""

import re

from turnfold_core.folding.notes.actions import Action, Kind
from turnfold_core.folding.notes.findings import clipped
from turnfold_core.folding.notes.outline import ESSENTIAL, OWN_LINE, USEFUL, Detail, Entry
from turnfold_core.runtime.masking import mask

_CODE_BLOCK = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.MULTILINE | re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[a-z`)][.!?]) +(?=[A-Z`*])")
_DECORATION = re.compile(r"\*\*|^#+ |^\|[-:| ]+\|$", re.MULTILINE)
_CONCLUDES = re.compile(r"(?i)completion|finish|final|submit")
_LINE_CHARACTERS = 200
_LINES = 30
_READ = 12_000  # characters


def conclusion_in(action: Action) -> str:
    """Some hosts have the assistant give its answer through a tool."""
    arguments = action.call.arguments
    if action.kind is not Kind.OTHER or not _CONCLUDES.search(action.call.name):
        return ""
    values = arguments.values() if isinstance(arguments, dict) else ()
    return max((value for value in values if isinstance(value, str)), key=len, default="")


def last_word(section: int, remark: str, *, concludes: bool) -> Entry | None:
    """The opening matters most, and a closing question, which the user's next words may answer."""
    text = mask(remark)
    lines = _lines(text if len(text) < 2 * _READ else f"{text[:_READ]}\n{text[-_READ:]}")
    if not lines:
        return None
    top = ESSENTIAL if concludes else USEFUL
    shown = lines[:_LINES] + lines[_LINES:][-1:]
    first, *rest = (clipped(line, 2 * _LINE_CHARACTERS) for line in shown)
    details = [Detail(OWN_LINE, line, top - 1 - at / 2) for at, line in enumerate(rest)]
    if rest and concludes and rest[-1].endswith("?"):
        details[-1] = Detail(OWN_LINE, rest[-1], top)
    return Entry(section, "", f"{'Concluded' if concludes else 'Last said'}: {first}", top, details)


def _lines(text: str) -> list[str]:
    """Prose only, with long paragraphs broken between sentences."""
    lines: list[str] = []
    for paragraph in _DECORATION.sub("", _CODE_BLOCK.sub("[a block of code]", text)).splitlines():
        for at, sentence in enumerate(_SENTENCE_END.split(paragraph.strip())):
            joins = at and len(lines[-1]) + len(sentence) < _LINE_CHARACTERS
            lines.append(f"{lines.pop()} {sentence}" if joins else sentence)
    return [line for line in lines if any(map(str.isalnum, line))]
