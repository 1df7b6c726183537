"""Writes the account of a span: which entries stand, which fit, and how they read."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, pairwise

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Call
from turnfold_core.folding.notes.calls import ToolUse
from turnfold_core.folding.notes.entry import Entry, Rank, Tag
from turnfold_core.folding.notes.output import clipped
from turnfold_core.folding.notes.steps import entries_of, uses_in
from turnfold_core.hosts.base import Kind
from turnfold_core.view import frame

LEFT_OUT = "(Some older details are left out of this account.)"

_NEWEST_BONUS = 2  # ranks that the newest entry gains over the oldest
_LONG_REMINDER = 200  # characters; a shorter one costs little more than pointing back to it
_BRIEF_RESULT, _POINTER = 300, 120  # characters
_WORTH_SHORTENING = 15  # characters of a path
_REMINDER = re.compile(r"<system[-_]reminder>(?s:.*?)</system[-_]reminder>")


class Account:
    """The account of a whole conversation, since what a span must keep depends on the rest."""

    def __init__(self, conversation: Conversation, *, with_thoughts: bool = False) -> None:
        self._conversation = conversation
        self._with_thoughts = with_thoughts

    @cached_property
    def _steps(self) -> list[range]:
        return self._conversation.steps(range(len(self._conversation.messages)))

    def entries(self, span: range) -> list[Entry]:
        """What still stands of a span, in order."""
        return [e for step in self._conversation.steps(span) for e in self._standing[step.start]]

    def lost(self, span: range, cleared: Sequence[ToolUse]) -> list[Entry]:
        """Of the calls whose results are cleared, those with something that should stay in view."""
        uses = {id(use.call): use for use in cleared}
        kept: list[Entry] = []
        for call, group in groupby(self.entries(span), lambda entry: id(entry.call)):
            if not (use := uses.get(call)):
                continue
            line, *rest = group
            is_brief = line.rank is Rank.ACTION and len(use.output.text) <= _BRIEF_RESULT
            is_wanted = use.has_failed or (is_brief and use.kind is not Kind.EDIT)
            if rest := [entry for entry in rest if is_wanted or entry.rank >= Rank.ACTION]:
                # The call itself is still in the request, so this need only point to it.
                kept += [replace(line, text=clipped(line.text, _POINTER)), *rest]
        return kept

    def earlier_read(self, step: range, reread: Call) -> tuple[range, Entry] | None:
        """The step and the text that a host means when it says that a file is unchanged."""
        again = next(use for use in uses_in(self._conversation[step]) if use.call is reread)
        reads = [
            (earlier, use)
            for earlier in self._steps
            if earlier.start < step.start
            for use in uses_in(self._conversation[earlier])
            if (use.call.name, use.subject) == (reread.name, again.subject)
            and not (use.is_unchanged or use.has_failed)
        ]
        same = [read for read in reads if read[1].call.arguments == reread.arguments]
        for earlier, use in (same or reads)[-1:]:
            source = f"an earlier {reread.name} of {use.subject}, which the host said is unchanged"
            return earlier, Entry(use.output.text, Rank.LASTING, Tag.QUOTE, source)
        return None

    @cached_property
    def _standing(self) -> dict[int, list[Entry]]:
        """By the start of each step."""
        every = [(s, entry) for s in self._steps for entry in entries_of(self._conversation[s])]
        current = _current(entry for _, entry in every)
        typed = "\n".join(entry.text for _, entry in every if entry.tag is Tag.USER)
        answered = self._answered_reply()
        reminders = _Reminders()
        standing: dict[int, list[Entry]] = {step.start: [] for step in self._steps}
        for at, (step, entry) in enumerate(every):
            if (entry.topic and at not in current) or entry.if_named not in typed:
                continue
            if entry.is_thought and not self._with_thoughts:
                continue
            if entry.is_reread and entry.call:
                found = self.earlier_read(step, entry.call)
                standing[step.start] += [replace(found[1], call=entry.call)] if found else []
            elif entry.tag in (Tag.HOST, Tag.USER):
                standing[step.start] += reminders.without_repeats(step, entry)
            elif entry.rank is Rank.REPLY and step.start in answered:
                standing[step.start].append(replace(entry, rank=Rank.LASTING))
            else:
                standing[step.start].append(entry)
        return standing

    def _answered_reply(self) -> range:
        """From the last reply that ended a turn before the current prompt, to the end."""
        conversation = self._conversation
        earlier = conversation.steps(range(conversation.turns[-1].start))
        ended = (
            step.start
            for step in reversed(earlier)
            if any(entry.rank is Rank.REPLY for entry in entries_of(conversation[step]))
        )
        return range(next(ended, 0), len(conversation.messages))


def fitted(
    accounts: Sequence[Sequence[Entry]], budget: int, up_to: Rank = Rank.REPLY
) -> list[list[Entry]]:
    """Drops entries of rank `up_to` or lower, until those that are left of them fit `budget`."""
    entries = [entry for account in accounts for entry in account]
    worth = {
        entry: (entry.rank is Rank.LASTING, entry.rank + _NEWEST_BONUS * at / len(entries))
        for at, entry in enumerate(entries)
        if entry.rank <= up_to
    }
    dropped = set(worth)
    for entry in sorted(worth, key=worth.__getitem__, reverse=True):
        if (budget := budget - entry.tokens) < 0:
            break
        dropped.remove(entry)
    # Output without its call would seem to belong to the call before.
    dropped |= {b for a, b in pairwise(entries) if a in dropped and b in worth and b.is_output}
    return [
        list(account)
        if dropped.isdisjoint(account)
        else [*(entry for entry in account if entry not in dropped), Entry(LEFT_OUT, Rank.LASTING)]
        for account in accounts
    ]


def written(entries: Sequence[Entry]) -> tuple[str, ...]:
    """The text, in pieces between which the user's attachments go."""
    pieces: list[list[str]] = [[]]
    for tag, group in groupby(_with_short_paths(entries), lambda entry: entry.tag):
        run = list(group)
        if tag is Tag.ATTACHMENT:
            pieces += [[] for _ in run]
        elif tag is Tag.USER:
            pieces[-1].append(frame.quoted([entry.text for entry in run]))
        elif tag is Tag.NOTE:
            pieces[-1] += [frame.record(entry.text) for entry in run]
        elif tag is Tag.RECORD:
            pieces[-1].append(frame.tagged(tag.value, "\n".join(_lines(run))))
        else:
            pieces[-1] += [frame.tagged(tag.value, entry.text, entry.source) for entry in run]
    return tuple("\n".join(piece) for piece in pieces)


def overview(conversation: Conversation, span: range, budget: int) -> str:
    """As plain notes, for a summary that quotes the user elsewhere."""
    (entries,) = fitted([Account(conversation).entries(span)], budget)
    lines, prompts = [], 0
    for tag, group in groupby(entries, lambda entry: entry.tag):
        run = list(group)
        if tag in (Tag.USER, Tag.HOST):
            prompts += len(run)
            lines.append(f"After user message {prompts}:")
        elif tag is Tag.QUOTE:
            lines += [f"From {entry.source}:\n{entry.text}" for entry in run]
        elif tag is Tag.RECORD:
            lines += _lines(run)
    return "\n".join(lines)


def _with_short_paths(entries: Sequence[Entry]) -> Iterator[Entry]:
    """A long path is given whole once. After that its end will do, if no other path ends alike."""
    ends = {path: "…/" + "/".join(path.split("/")[-2:]) for e in entries for path in e.paths}
    sharing, given = Counter(ends.values()), set[str]()
    for entry in entries:
        text = entry.text
        for path in given.intersection(entry.paths):
            if sharing[ends[path]] == 1 and len(path) > len(ends[path]) + _WORTH_SHORTENING:
                text = text.replace(path, ends[path])
        given.update(entry.paths)
        yield entry if text == entry.text else replace(entry, text=text)


def _lines(entries: Sequence[Entry]) -> Iterator[str]:
    """Calls to one tool share a line, but one with output below it has its own."""
    has_output = {at - 1 for at, entry in enumerate(entries) if entry.is_output}
    numbered = groupby(enumerate(entries), lambda e: (e[1].tool, e[0] in has_output and e[0] + 1))
    for (tool, _), group in numbered:
        texts = [entry.text for _, entry in group]
        if tool:
            counted = (
                text if n == 1 else f"{text} ({n} times)" for text, n in Counter(texts).items()
            )
            yield f"{tool} {', '.join(counted)}"
        else:
            yield from texts


def _current(entries: Iterator[Entry]) -> set[int]:
    """For each topic that is not settled, where its latest text first stood."""
    latest: dict[str, dict[tuple[str, ...], tuple[int, str]]] = {}
    for at, entry in enumerate(entries):
        for subject in entry.settles:
            latest.pop(subject, None)
        if entry.topic:
            known = latest.setdefault(entry.topic[0], {})
            if entry.topic not in known or known[entry.topic][1] != entry.text:
                known[entry.topic] = at, entry.text
    return {at for known in latest.values() for at, _ in known.values()}


class _Reminders:
    """Leaves out what a host says again and again. What the user typed twice stands twice."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._step = range(0)
        self._before: list[str] = []  # those of the last step that had any
        self._now: list[str] = []

    def without_repeats(self, step: range, entry: Entry) -> list[Entry]:
        def shortened(text: str) -> str:
            if step != self._step:
                self._step, self._before, self._now = step, self._now, []
            self._now.append(text)
            if text not in self._seen or len(text) < _LONG_REMINDER:
                self._seen.add(text)
                return text
            # After a different one, such as "plan mode is off", the repeat is news.
            return "" if text in self._before else f"(again, as above) {text[:100]} …"

        if entry.tag is Tag.HOST:
            text = shortened(entry.text)
        else:
            text = _REMINDER.sub(lambda found: shortened(found[0]), entry.text)
        if text == entry.text:
            return [entry]
        return [replace(entry, text=text.strip())] if text.strip() else []
