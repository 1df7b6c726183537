"""Notes as pieces of differing worth, and the best of them that fit a budget."""

from dataclasses import dataclass, field
from typing import NamedTuple

from turnfold_core import tokens
from turnfold_core.redact import mask

_CHARACTERS_PER_TOKEN = 3.9
OWN_LINE = ""

# What a piece is worth when not everything fits.
ESSENTIAL, IMPORTANT, USEFUL, MINOR, TRIVIAL = 8.0, 6.0, 4.0, 2.0, 0.0


class Detail(NamedTuple):
    label: str  # details with the same label share a list; `OWN_LINE` puts one under its entry
    text: str
    worth: float


@dataclass(eq=False)
class Entry:
    section: int  # how many of the span's user texts come before it
    heading: str
    text: str
    worth: float
    details: list[Detail] = field(default_factory=list)


def fitted(entries: list[Entry], sections: int, budget: int) -> tuple[str, ...]:
    """One note for each section, of at most `budget` tokens in all."""
    pieces: list[tuple[float, Entry, Detail | None]] = [(e.worth, e, None) for e in entries]
    pieces += [(detail.worth, entry, detail) for entry in entries for detail in entry.details]
    pieces.sort(key=lambda piece: -piece[0])
    room = budget * _CHARACTERS_PER_TOKEN
    while True:
        notes, used = _written(entries, _chosen(pieces, room), sections)
        size = sum(tokens.count(note) for note in notes if note)
        if size <= budget:
            return notes
        room = min(room, used) * 0.98 * budget / size


def _chosen(
    pieces: list[tuple[float, Entry, Detail | None]], room: float
) -> dict[Entry, set[Detail]]:
    chosen: dict[Entry, set[Detail]] = {}
    cut_short: set[Entry] = set()
    for _, entry, detail in pieces:
        is_line = detail and detail.label == OWN_LINE
        if is_line and entry in cut_short:
            continue  # a later line may mean something else without the one before it
        length = (0 if entry in chosen else len(entry.text) + 12) + (
            len(detail.text) + 2 if detail else 0
        )
        if length <= room:
            room -= length
            chosen.setdefault(entry, set()).update([detail] if detail else [])
        elif is_line:
            cut_short.add(entry)
    return chosen


def _written(
    entries: list[Entry], chosen: dict[Entry, set[Detail]], sections: int
) -> tuple[tuple[str, ...], int]:
    lines: list[list[str]] = [[] for _ in range(sections)]
    last = None
    for entry in (entry for entry in entries if entry in chosen):
        if entry.heading and last != (last := (entry.section, entry.heading)):
            lines[entry.section].append(f"{entry.heading}:")
        lines[entry.section].append(_line(entry, chosen[entry]))
    notes = tuple(mask("\n".join(section)) if section else "" for section in lines)
    return notes, sum(map(len, notes))


def _line(entry: Entry, kept: set[Detail]) -> str:
    lists: dict[str, list[str]] = {}
    for detail in entry.details:
        if detail in kept:
            lists.setdefault(detail.label, []).append(detail.text)
        elif (
            detail.label == OWN_LINE and not entry.heading and lists.get(OWN_LINE, [])[-1:] != ["…"]
        ):
            lists.setdefault(OWN_LINE, []).append("…")
    below = lists.pop(OWN_LINE, [])
    listed = "; ".join(f"{label} {', '.join(texts)}" for label, texts in lists.items())
    first = (
        f"- {entry.text}{'; ' * bool(listed)}{listed}"
        if entry.heading
        else f"{entry.text} {listed}".strip()
    )
    return "\n  ".join([first, *below])
