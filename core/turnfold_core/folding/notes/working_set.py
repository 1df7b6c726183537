"""The text that the agent is likely to edit next, chosen from what is being folded.

Each paragraph that it read or wrote is scored by signs that an edit will quote it. Text that a
later read, write or edit has superseded is never chosen, and no line is shown twice.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import log, log1p
from typing import NamedTuple

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.folding.notes.actions import Action, Kind, actions_in
from turnfold_core.folding.notes.excerpts import Excerpt, Paragraph, excerpts_of, telling
from turnfold_core.folding.notes.findings import findings_of, shortened
from turnfold_core.folding.notes.notes import names_said

CHARACTERS_PER_TOKEN = 3.7
_HEADING = "File text as last seen at this point, for editing. A line with only … marks a gap."
_GAP = "…"
_HORIZON = 300  # actions
_FROM_MEMORY = 10  # an edit that quotes text older than this many actions did not look it up
_SMALL_FILE = (
    250  # lines; the file that was edited last is kept up to this size, whatever its score
)
_SOUGHT_WITHIN = 50  # actions

# Weights of the signs, as logarithms of how much likelier each makes an edit.
_AGE = -0.15
_EDITS_ELSEWHERE = -0.55  # since then: reading ahead hardly ages text, but moving on does
_FILE_EDITED_FROM_MEMORY = 0.55
_WRITTEN_BY_AGENT = 1.2
_HOLDS_SOUGHT_NAMES = 1.3
_WORTH_KEEPING = -0.67


class Passage(NamedTuple):
    path: str
    place: tuple[int, int, int]  # action, excerpt, paragraph
    text: str
    telling: frozenset[str]
    score: float


@dataclass
class _File:
    """What later actions did to a file, as the history is walked backwards."""

    shown: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)
    replacements: list[tuple[str, str]] = field(default_factory=list)  # oldest first
    edits: int = 0
    is_superseded: bool = False


def choose(conversation: Conversation, folded_to: int, budget: int) -> list[Passage]:
    """From before `folded_to`, the best that fit, in the order of their files."""
    actions, folded = _recent_actions(conversation, folded_to)
    room = budget * CHARACTERS_PER_TOKEN
    chosen = []
    for passage in sorted(_passages(conversation, actions, folded), key=lambda p: -p.score):
        if (room := room - len(passage.text) - 2) < 0:
            break
        chosen.append(passage)
    return sorted(chosen)


def written(passages: Sequence[Passage]) -> str:
    """An edit's own text is left out where it stands in its place in an older passage."""
    lines = [_HEADING] if passages else []
    before, shown = None, set[str]()
    for passage in passages:
        if not before or before.path != passage.path:
            lines.append(f"## {shortened(passage.path, 240)}")
            shown.clear()
        elif passage.telling <= shown:
            continue
        elif (*before.place[:2], before.place[2] + 1) != passage.place:
            lines.append(_GAP)
        lines += (own := passage.text.split("\n"))
        shown.update(map(str.strip, own))
        before = passage
    return "\n".join(b for a, b in zip(["", *lines], lines, strict=False) if not a == b == _GAP)


def _recent_actions(conversation: Conversation, folded_to: int) -> tuple[list[Action], int]:
    """Oldest first, and how many of them are folded."""
    backwards = (
        (action, step.stop <= folded_to)
        for step in reversed(conversation.steps(range(len(conversation.messages))))
        for action in reversed(actions_in(conversation[step]))
    )
    recent = list(islice(backwards, _HORIZON))[::-1]
    return [action for action, _ in recent], sum(is_folded for _, is_folded in recent)


def _passages(conversation: Conversation, actions: list[Action], folded: int) -> Iterator[Passage]:
    excerpts = [excerpts_of(action) for action in actions]
    from_memory = _edits_from_memory(excerpts)
    sought = _sought_names(conversation, actions, folded)
    paths = _one_name_per_file({e.path for group in excerpts for e in group})
    files: defaultdict[str, _File] = defaultdict(_File)
    last_edited = next(
        (
            paths[a.edits[-1].path]
            for a in reversed(actions)
            if a.edits and a.edits[-1].new and not a.failed
        ),
        None,
    )
    edits_since = 0
    for at, action in reversed(list(enumerate(actions))):
        score = _AGE * log(len(actions) - at) + _WRITTEN_BY_AGENT * bool(action.edits)
        for n, excerpt in reversed(list(enumerate(excerpts[at]))):
            file = files[path := paths[excerpt.path]]
            if at >= folded:
                file.shown |= excerpt.telling
            elif not file.is_superseded:
                base = score + _EDITS_ELSEWHERE * log1p(edits_since - file.edits)
                base += _FILE_EDITED_FROM_MEMORY * log1p(from_memory[excerpt.path])
                if path == last_edited and len(file.shown | excerpt.telling) <= _SMALL_FILE:
                    base = max(base, _WORTH_KEEPING)
                for i, paragraph, worth in _worth_keeping(excerpt, base, sought):
                    text, fresh = _current(paragraph, file)
                    if fresh:
                        yield Passage(path, (at, n, i), text, fresh, worth)
                        file.shown |= fresh
            file.removed |= excerpt.removed
            file.replacements[:0] = filter(None, [excerpt.replaces])
            file.is_superseded |= excerpt.is_whole
        if action.edits:
            edits_since += 1
            for edited in {paths[excerpt.path] for excerpt in excerpts[at]}:
                files[edited].edits += 1


def _worth_keeping(
    excerpt: Excerpt, base: float, sought: dict[str, float]
) -> Iterator[tuple[int, Paragraph, float]]:
    held = excerpt.names & sought.keys()
    for at, paragraph in enumerate(excerpt.paragraphs if held or base >= _WORTH_KEEPING else ()):
        names = paragraph.names & held
        worth = (
            base + _HOLDS_SOUGHT_NAMES * log1p(sum(map(sought.__getitem__, names)))
            if names
            else base
        )
        if worth >= _WORTH_KEEPING:
            yield at, paragraph, worth


def _current(paragraph: Paragraph, file: _File) -> tuple[str, frozenset[str]]:
    """The paragraph after later edits, and those of its telling lines that nothing newer shows.

    An edit that reaches past the paragraph leaves a gap.
    """
    text = original = "\n".join(paragraph.lines)
    for old, new in file.replacements:
        text = text.replace(old, new)
    lines = paragraph.lines if text == original else text.split("\n")
    present = paragraph.telling if text == original else telling(lines)
    fresh = present - file.shown - file.removed
    if fresh == present or not fresh:
        return text, fresh
    places = [at for at, line in enumerate(lines) if line.strip() in fresh]
    first, last = places[0], places[-1] + 1
    gone = file.removed - file.shown
    kept = [_GAP if line.strip() in gone else line for line in lines[first:last]]
    return "\n".join([_GAP] * (first > 0) + kept + [_GAP] * (last < len(lines))), fresh


def _edits_from_memory(excerpts: list[list[Excerpt]]) -> Counter[str]:
    """By file. An agent that has edited a file without looking again is likely to go on so."""
    counts: Counter[str] = Counter()
    for at, group in enumerate(excerpts):
        if edits := [excerpt for excerpt in group if excerpt.relied_on]:
            in_sight = [
                e.telling for before in excerpts[max(0, at - _FROM_MEMORY) : at] for e in before
            ]
            counts.update(edit.path for edit in edits if edit.relied_on.difference(*in_sight))
    return counts


def _sought_names(
    conversation: Conversation, actions: list[Action], folded: int
) -> dict[str, float]:
    """Names in the prompt, in searches and plans, and in recent output. A rare one weighs more."""
    prompt = next((m for m in reversed(conversation.messages) if m.is_prompt), None)
    names = set(names_said(prompt) if prompt else ())
    for action in actions[-_SOUGHT_WITHIN:]:
        names.update(findings_of(action).used if action.kind in (Kind.SEARCH, Kind.OTHER) else ())
    for action in actions[folded:]:
        names.update(findings_of(action).seen if action.kind in (Kind.SEARCH, Kind.RUN) else ())
    excerpts = (
        e for action in actions for e in excerpts_of(action) if not e.names.isdisjoint(names)
    )
    spread = Counter(name for e in excerpts for p in e.paragraphs for name in p.names & names)
    return {name: 3 / (2 + count) for name, count in spread.items()}


def _one_name_per_file(paths: set[str]) -> dict[str, str]:
    """An agent may read a file by its relative path and patch it by its absolute one."""
    by_name = defaultdict(list)
    for path in sorted(paths):
        by_name[path.rpartition("/")[2]].append(path)

    def full(path: str) -> str:
        ending = f"/{path.removeprefix('./')}"
        longer = [
            other
            for other in by_name[path.rpartition("/")[2]]
            if other[0] == "/" and other.endswith(ending)
        ]
        return longer[0] if longer else path

    return {path: full(path) for path in paths}
