"""Notes as pieces of differing worth, and the best of them that fit a budget."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from turnfold_core.conversation import tokens
from turnfold_core.runtime.masking import mask

OWN_LINE = ""

# What a piece is worth when not everything fits.
ESSENTIAL, IMPORTANT, USEFUL, MINOR, TRIVIAL = 8.0, 6.0, 4.0, 2.0, 0.0
VITAL = 50.0  # and so outside the limit on prose

_CHARACTERS_PER_TOKEN = 3.9
_PUNCTUATION = 12  # characters around an entry, with its share of a heading
_GAP = "…"


class Detail(NamedTuple):
    label: str  # details with the same label are names in one list; `OWN_LINE` is a line of prose
    text: str
    worth: float


@dataclass(eq=False)
class Entry:
    section: int  # how many of the span's user texts come before it
    heading: str
    text: str
    worth: float
    details: list[Detail] = field(default_factory=list)
    holds_name: bool = False  # whether its text alone tells a name


class _Piece(NamedTuple):
    worth: float
    entry: Entry
    detail: Detail | None

    @property
    def is_name(self) -> bool:
        return self.detail.label != OWN_LINE if self.detail else self.entry.holds_name


def fitted(entries: list[Entry], sections: int, budget: int, prose: float = inf) -> tuple[str, ...]:
    """One note for each section, of at most `budget` tokens in all.

    `prose` is a further limit on all but names and the entries that they need.
    """
    pieces = [_Piece(entry.worth, entry, None) for entry in entries]
    pieces += [_Piece(d.worth, entry, d) for entry in entries for d in entry.details]
    pieces.sort(key=lambda piece: -piece.worth)
    room = budget * _CHARACTERS_PER_TOKEN
    while True:
        notes = _written(entries, _chosen(pieces, room, prose * _CHARACTERS_PER_TOKEN), sections)
        size = sum(tokens.count(note) for note in notes if note)
        if size <= budget:
            return notes
        room = min(room, sum(map(len, notes))) * 0.98 * budget / size


def _chosen(pieces: list[_Piece], room: float, prose: float) -> dict[Entry, set[Detail | None]]:
    named = {piece.entry for piece in pieces if piece.is_name}
    chosen: dict[Entry, set[Detail | None]] = {}
    cut_short: set[Entry] = set()
    for piece in pieces:
        _, entry, detail = piece
        is_line = detail is not None and detail.label == OWN_LINE
        if is_line and entry in cut_short:
            continue  # a line may mean something else without the one before it
        head = 0 if entry in chosen else len(entry.text) + _PUNCTUATION
        own = len(detail.text) + 2 if detail else 0
        as_prose = head * (entry not in named) + own * is_line
        as_prose *= piece.worth < VITAL
        if head + own <= room and as_prose <= prose:
            room, prose = room - head - own, prose - as_prose
            chosen.setdefault(entry, set()).add(detail)
        elif is_line:
            cut_short.add(entry)
    return chosen


def _written(
    entries: list[Entry], chosen: dict[Entry, set[Detail | None]], sections: int
) -> tuple[str, ...]:
    lines: list[list[str]] = [[] for _ in range(sections)]
    last = None
    for entry in (entry for entry in entries if entry in chosen):
        if entry.heading and last != (last := (entry.section, entry.heading)):
            lines[entry.section].append(f"{entry.heading}:")
        lines[entry.section].append(_line(entry, chosen[entry]))
    return tuple(mask("\n".join(section)) if section else "" for section in lines)


def _line(entry: Entry, kept: set[Detail | None]) -> str:
    lists: dict[str, list[str]] = {}
    below: list[str] = []
    for detail in entry.details:
        if detail in kept:
            (lists.setdefault(detail.label, []) if detail.label else below).append(detail.text)
        elif not entry.heading and not detail.label and below[-1:] != [_GAP]:
            below.append(_GAP)
    listed = [f"{label} {', '.join(names)}" for label, names in lists.items()]
    first = (
        "; ".join([f"- {entry.text}", *listed])
        if entry.heading
        else " ".join([entry.text, *listed])
    )
    return "\n  ".join([first, *below])
