"""The built-in digest: notes that a model can resume from, written without one.

They say which files were read and changed, which commands ran and how they ended, the exact error
lines, and what the assistant concluded. Each name is given once, beside the place that it is from.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Message, Role
from turnfold_core.folding.notes.actions import Action, Kind, actions_in
from turnfold_core.folding.notes.findings import Findings, findings_of, shortened
from turnfold_core.folding.notes.names import is_file, names_in
from turnfold_core.folding.notes.outline import (
    ESSENTIAL,
    IMPORTANT,
    MINOR,
    OWN_LINE,
    TRIVIAL,
    USEFUL,
    VITAL,
    Detail,
    Entry,
    fitted,
)
from turnfold_core.folding.notes.remarks import conclusion_in, last_word
from turnfold_core.runtime.masking import mask
from turnfold_core.view import frame

_HEADINGS = {
    Kind.READ: "Read",
    Kind.SEARCH: "Searched",
    Kind.CHANGE: "Changed",
    Kind.RUN: "Ran",
    Kind.OTHER: "Also called",
}
_WORTH = {Kind.CHANGE: ESSENTIAL, Kind.READ: IMPORTANT - 1, Kind.RUN: USEFUL + 0.5}
_FILES = (Kind.READ, Kind.CHANGE)
_NAMES_PER_OUTPUT = 50  # of a command or a search; a file that was read keeps more
_NAMES_PER_FILE = 150
_SAID_CHARACTERS = 100_000
_NEWEST_STEPS = 1500  # of a span; no budget has room for what came before them


@dataclass
class _Section:
    """What followed one user text."""

    subjects: dict[tuple[Kind, str], list[Action]] = field(default_factory=dict)
    remarks: list[Message] = field(default_factory=list)  # the assistant's
    last_run: tuple[Kind, str] | None = None
    folder: str | None = None  # of the first command; one that ran elsewhere is another command
    last_word: str = ""
    is_concluded: bool = False

    def add(self, action: Action) -> None:
        findings = findings_of(action)
        own = (action.kind, findings.label)
        if action.kind is Kind.RUN:
            self.folder = action.folder if self.folder is None else self.folder
            if action.folder not in ("", self.folder):
                folder = "/".join(action.folder.rstrip("/").split("/")[-2:])
                own = (action.kind, f"{findings.label} in {shortened(folder, 80)}")
            self.last_run = own
        # Only a tool that edits says for certain that it has.
        changed = [] if action.kind is Kind.OTHER else findings.changed
        for subject in dict.fromkeys([*((Kind.CHANGE, path) for path in changed), own]):
            self.subjects.setdefault(subject, []).append(action)


def write(
    conversation: Conversation,
    span: range,
    budget: int,
    told: Collection[str] = (),
    prose: float = inf,
) -> tuple[str, ...]:
    """A form's notes, within `budget` tokens, of which `prose` may go to anything but names.

    `told` are names that the request shows elsewhere.
    """

    def work() -> tuple[str, ...]:
        digest = _Digest(conversation, span, set(told))
        return fitted(digest.entries(), len(digest.sections), budget, prose)

    inputs = (conversation.span_key(span), budget, prose, hash(frozenset(told)))
    return conversation.messages[span.stop - 1].item.derive("notes", inputs, work)


def overview(conversation: Conversation, span: range, budget: int) -> str:
    """The notes as one text, for a summary that quotes the user elsewhere."""
    notes = enumerate(write(conversation, span, budget))
    return "\n\n".join(
        f"After user message {n}:\n{note}" if n else note for n, note in notes if note
    )


def names_said(message: Message) -> Counter[str]:
    return message.item.derive(
        "names", None, lambda: names_in(mask(message.text[:_SAID_CHARACTERS]))
    )


class _Digest:
    def __init__(self, conversation: Conversation, span: range, told: set[str]) -> None:
        self.sections = _sections(conversation, span)
        self._told = told.union(*(names_said(m) for m in conversation[span] if m.user_tokens))
        subjects = [subject for section in self.sections for subject in section.subjects.items()]
        found = [findings_of(action) for _, actions in subjects for action in actions]
        self._used = {name for findings in found for name in findings.used}
        self._spread = Counter(name for findings in found for name in findings.seen)
        self._folder = _shared_folder([label for (kind, label), _ in subjects if kind in _FILES])

    def entries(self) -> list[Entry]:
        heads = [
            head for n, section in enumerate(self.sections) for head in self._heads(n, section)
        ]
        # A name goes beside the file that defines it, or failing that beside any file.
        for defining in (True, False):
            for entry, kind, actions in sorted(heads, key=lambda head: head[1] not in _FILES):
                entry.details += self._names(entry, kind, actions, defining=defining)
        entries = [entry for entry, _, _ in heads]
        entries += [e for n, section in enumerate(self.sections) for e in self._remarks(n, section)]
        entries.sort(key=lambda entry: entry.section)
        # Newer work counts for more, the more so the more turns there are.
        tilt = min(len(self.sections) / 2, USEFUL) / max(len(entries), 1)
        for at, entry in enumerate(entries):
            entry.worth += at * tilt
            entry.details = [Detail(d.label, d.text, d.worth + at * tilt) for d in entry.details]
        if self._folder:
            entries.insert(0, Entry(entries[0].section, "", f"…/ is {self._folder}", inf))
        return entries

    def _heads(self, n: int, section: _Section) -> Iterator[tuple[Entry, Kind, list[Action]]]:
        subjects, last_run = section.subjects, section.last_run
        for kind, label in sorted(subjects, key=lambda subject: list(_HEADINGS).index(subject[0])):
            if kind is Kind.READ and (Kind.CHANGE, label) in subjects:
                continue
            actions = subjects[kind, label]
            entry = self._head(n, kind, label, actions)
            if (kind, label) == last_run:
                entry.worth = ESSENTIAL - 0.5  # it shows where the work stands
            reads = subjects.get((Kind.READ, label), []) if kind is Kind.CHANGE else []
            yield entry, kind, [*reads, *actions]

    def _head(self, section: int, kind: Kind, label: str, actions: list[Action]) -> Entry:
        found = [findings_of(action) for action in actions if action.kind is kind]
        worth = _WORTH.get(kind, TRIVIAL)
        details = []
        if found and (found[-1].errors or kind is Kind.RUN):
            errors = next((findings.errors for findings in reversed(found) if findings.errors), [])
            self._told.update(names_in(found[-1].errors[0]) if found[-1].errors else ())
            # An error that was put right matters less than one that stands.
            top = MINOR + 1 if not found[-1].errors else IMPORTANT + 1 if kind in _WORTH else USEFUL
            details = [
                Detail(OWN_LINE, self._short(line), top - bool(at))
                for at, line in enumerate(errors)
            ]
        for words in dict.fromkeys(f.from_user for f in found if f.from_user):
            details.insert(0, Detail(OWN_LINE, f"Passed on from the user: {words}", VITAL))
        name = label.rpartition("/")[2] if kind in _FILES else None
        is_new = bool(name and name not in self._told)
        self._told.update([name] if name else [])
        outcome = _outcome(actions[-1], found) if found else ""
        return Entry(section, _HEADINGS[kind], self._short(label) + outcome, worth, details, is_new)

    def _names(
        self, entry: Entry, kind: Kind, actions: list[Action], *, defining: bool
    ) -> Iterator[Detail]:
        if defining and kind not in _FILES:
            return
        for findings in map(findings_of, actions):
            limit = _NAMES_PER_FILE if kind in _FILES else _NAMES_PER_OUTPUT
            seen = (
                findings.seen.most_common(limit)
                if len(findings.seen) > limit
                else findings.seen.items()
            )
            for name, count in (*findings.used.items(), *seen):
                if name in self._told or (defining and name not in findings.defined):
                    continue
                self._told.add(name)
                worth = self._worth(name, count, findings)
                if name in entry.text:
                    entry.worth, entry.holds_name = max(entry.worth, worth), True
                elif kind in _FILES:
                    yield Detail("defines" if defining else "uses", name, worth)
                else:
                    yield Detail("showed" if name in findings.seen else "with", name, worth)

    def _worth(self, name: str, count: int, findings: Findings) -> float:
        if name in self._used:
            return IMPORTANT - 1 + (self._spread[name] > 0) / 2
        signs = (name in findings.defined) + (self._spread[name] > 1) + (count > 1) + is_file(name)
        return MINOR + signs / 2

    def _remarks(self, n: int, section: _Section) -> Iterator[Entry]:
        discussed = dict.fromkeys(
            name for message in section.remarks for name in names_said(message)
        )
        if fresh := [name for name in discussed if name not in self._told]:
            self._told.update(fresh)
            details = [Detail("discussed", name, MINOR + 1) for name in fresh]
            yield Entry(n, "", "Also", -inf, details)
        if entry := last_word(n, section.last_word, concludes=section.is_concluded):
            yield entry

    def _short(self, text: str) -> str:
        return text.replace(self._folder, "…/") if self._folder else text


def _sections(conversation: Conversation, span: range) -> list[_Section]:
    sections = [_Section()]
    steps = conversation.steps(span)
    for at, step in enumerate(steps):
        messages, section = conversation[step], sections[-1]
        if len(steps) - at > _NEWEST_STEPS:
            sections += [_Section() for _ in frame.user_texts(messages)]
            continue
        actions = actions_in(messages)
        for action in actions:
            section.add(action)
        if remarks := [m for m in messages if m.role is Role.ASSISTANT and m.text.strip()]:
            section.remarks += remarks
            section.last_word, section.is_concluded = remarks[-1].text, not actions
        if actions and (conclusion := conclusion_in(actions[-1])):
            section.last_word, section.is_concluded = conclusion, True
        sections += [_Section() for _ in frame.user_texts(messages)]
    return sections


def _shared_folder(paths: Sequence[str]) -> str | None:
    """The folder whose name, given once, saves the most."""
    folders = Counter(path[: at + 1] for path in paths for at, c in enumerate(path) if c == "/")
    saving = {folder: (count - 1) * len(folder) - 4 * count for folder, count in folders.items()}
    best = max(saving, key=saving.__getitem__, default=None)
    return best if best and saving[best] > 20 else None


def _outcome(last: Action, found: list[Findings]) -> str:
    if found[-1].failed:
        which = "the last attempt " if not all(findings.failed for findings in found) else ""
        return f" → {which}failed" + (f" (exit {last.exit_code})" if last.exit_code else "")
    if last.kind is not Kind.RUN:
        return f" → {found[-1].verdict}" if found[-1].verdict else ""
    if last.is_unfinished:
        return " → left running"
    plain = "exit 0" if last.exit_code == 0 else "no error"
    before = "failed, later " if any(findings.failed for findings in found) else ""
    return f" → {before}{found[-1].verdict or plain}"
