"""The text that the agent is likely to edit next, chosen from what is being folded.

Each paragraph that it read or wrote is scored by signs that an edit will quote it. Text that a
later read, write or edit has superseded is never chosen, and no line is shown twice.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from math import log, log1p
from typing import NamedTuple

from turnfold_core.conversation import Conversation
from turnfold_core.digest.actions import Action, Kind, actions_in
from turnfold_core.digest.excerpts import Paragraph, excerpts_of
from turnfold_core.digest.findings import findings_of, shortened
from turnfold_core.digest.notes import names_said

CHARACTERS_PER_TOKEN = 3.7
_HEADING = "File text as it stood at this point, for editing. A line with only … marks a gap."
_HORIZON = 300  # actions
_FROM_MEMORY = 10  # an edit that quotes text older than this many actions did not look it up
_SOUGHT_WITHIN = 50  # actions

# Weights of the signs, as logarithms of how much likelier each makes an edit.
_AGE = -0.15
_EDITS_SINCE = -0.55  # reading ahead does not age text; moving on to other edits does
_FILE_EDITED_FROM_MEMORY = 0.55
_WRITTEN_BY_AGENT = 0.9
_HOLDS_SOUGHT_NAMES = 1.3
_WORTH_KEEPING = -1.0


class Passage(NamedTuple):
    path: str
    place: tuple[int, int, int]  # action, excerpt, paragraph
    text: str
    telling: frozenset[str]
    score: float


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
    lines = [_HEADING] if passages else []
    for before, passage in zip([None, *passages], passages, strict=False):
        if not before or before.path != passage.path:
            lines.append(f"## {shortened(passage.path, 240)}")
        elif (*before.place[:2], before.place[2] + 1) != passage.place:
            lines.append("…")
        lines.append(passage.text)
    return "\n".join(lines)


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
    from_memory = _edits_from_memory(actions)
    sought = _sought_names(conversation, actions, folded)
    newest_path = _one_name_per_file(actions)
    shown: defaultdict[str, set[str]] = defaultdict(set)
    removed: defaultdict[str, set[str]] = defaultdict(set)
    superseded: set[str] = set()
    edits_since = 0
    for at, action in reversed(list(enumerate(actions))):
        score = _AGE * log(len(actions) - at) + _EDITS_SINCE * log1p(edits_since)
        score += _WRITTEN_BY_AGENT * bool(action.edits)
        for n, excerpt in reversed(list(enumerate(excerpts_of(action)))):
            if (path := newest_path[excerpt.path]) in superseded:
                continue
            base = score + _FILE_EDITED_FROM_MEMORY * log1p(from_memory[excerpt.path])
            for i, paragraph in enumerate(excerpt.paragraphs):
                if at < folded:
                    relevance = sum(sought[name] for name in paragraph.names if name in sought)
                    worth = base + _HOLDS_SOUGHT_NAMES * log1p(relevance)
                    if worth < _WORTH_KEEPING:
                        continue
                    if fresh := paragraph.telling - shown[path] - removed[path]:
                        yield Passage(
                            path,
                            (at, n, i),
                            _current(paragraph, fresh, removed[path]),
                            fresh,
                            worth,
                        )
                shown[path] |= paragraph.telling
            removed[path] |= excerpt.removed
            superseded.update([path] * excerpt.is_whole)
        edits_since += bool(action.edits)


def _current(paragraph: Paragraph, fresh: frozenset[str], removed: Collection[str]) -> str:
    """Without the ends that are shown elsewhere, and with a gap where an edit took lines out."""
    if fresh == paragraph.telling:
        return "\n".join(paragraph.lines)
    places = [at for at, line in enumerate(paragraph.lines) if line.strip() in fresh]
    lines = [
        "…" if line.strip() in removed else line
        for line in paragraph.lines[places[0] : places[-1] + 1]
    ]
    lines = ["…"] * (places[0] > 0) + lines + ["…"] * (places[-1] + 1 < len(paragraph.lines))
    return "\n".join(
        line for at, line in enumerate(lines) if line != "…" or lines[at - 1 : at] != ["…"]
    )


def _edits_from_memory(actions: list[Action]) -> Counter[str]:
    """By file. An agent that has edited a file without looking again is likely to go on so."""
    last_seen: dict[str, int] = {}
    counts: Counter[str] = Counter()
    for at, action in enumerate(actions):
        for excerpt in excerpts_of(action):
            ages = (at - last_seen.get(line, at) for line in excerpt.relied_on)
            counts[excerpt.path] += any(age > _FROM_MEMORY for age in ages)
            last_seen |= dict.fromkeys(excerpt.telling, at)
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
    paragraphs = (p for action in actions for e in excerpts_of(action) for p in e.paragraphs)
    spread = Counter(name for paragraph in paragraphs for name in paragraph.names & names)
    return {name: 3 / (2 + count) for name, count in spread.items()}


def _one_name_per_file(actions: list[Action]) -> dict[str, str]:
    """An agent may read a file by its relative path and patch it by its absolute one."""
    paths = sorted({e.path for action in actions for e in excerpts_of(action)}, key=len)
    by_name = defaultdict(list)
    for path in paths:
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
