"""What a call did, as far as its host's table and its own arguments show."""

import re
import shlex
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from turnfold_core import hosts
from turnfold_core.conversation.memo import Memos, memoized
from turnfold_core.conversation.message import (
    Attachment,
    Call,
    Message,
    Result,
    size,
    spelled_out,
)
from turnfold_core.conversation.text import clipped, well_formed
from turnfold_core.hosts import shell
from turnfold_core.hosts.base import Kind

_EDGE = 2000  # characters at the end of a result, where a host may add something
_DESCRIBED = 120  # characters
_PATCHED = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): ((?:[^\n\\]|\\(?!n))+)")
_FILE_NAME = re.compile(r"""(?<![^\s'"=(])[\w~./\\:@+-]{1,300}\.[A-Za-z]\w{0,9}(?![^\s'");|&,])""")
_RECALL = re.compile(r"(?:^|turnfold_*)recall$")
_RECALL_COMMAND = re.compile(r"\bturnfold\b.{0,300}\brecall\b")


class ToolUse:
    """A call with its result, which is number `index` in the step's message number `offset`."""

    def __init__(
        self, call: Call, result: Result, attached: Sequence[Attachment], offset: int, index: int
    ) -> None:
        self.call, self.result, self.attached = call, result, attached
        self.offset, self.index = offset, index
        self._tool, self._hosts = hosts.tool_of(call.name, call.arguments)
        self.memos: Memos = {}

    @cached_property
    def tokens(self) -> int:
        """Of the result."""
        return size(self.result) + sum(map(size, self.attached))

    @cached_property
    def is_editable(self) -> bool:
        """Whether the result holds only text and media, so that other text can stand for it."""
        return self.result.is_text and all(one.size for one in self.attached)

    @cached_property
    def subject(self) -> str:
        """The path, pattern, command or patch. For a tool that we do not know, all arguments."""
        arguments, name = self.call.arguments, self._tool.subject
        text = _as_text(arguments[name] if name and isinstance(arguments, dict) else arguments)
        commands = shell.commands_in(text) if self._tool.kind is Kind.SCRIPT else []
        return "\n".join(commands) or text

    @cached_property
    def kind(self) -> Kind:
        """A script counts as what it calls, and a command that only shows files as a search."""
        kind = self._tool.kind
        if kind is Kind.SCRIPT:
            tools, script = self._hosts[0].tools, spelled_out(self.call.arguments)
            kinds = {tools[n].kind if n in tools else Kind.OTHER for n in shell.tools_in(script)}
            if kinds == {Kind.EDIT}:
                return Kind.EDIT
            kind = Kind.SHELL if kinds <= {Kind.SHELL, Kind.EDIT} else Kind.OTHER
        return Kind.SEARCH if kind is Kind.SHELL and shell.only_shows_files(self.subject) else kind

    @cached_property
    def is_lookup(self) -> bool:
        return self.kind is Kind.READ or self.kind is Kind.SEARCH

    @property
    def prints_files(self) -> bool:
        """Whether the result is the text of its paths, and not hits, a listing or a diff."""
        is_command = self.kind is Kind.SEARCH and self._tool.kind is not Kind.SEARCH
        return self.kind is Kind.READ or (is_command and not shell.searches(self.subject))

    @property
    def only_searches(self) -> bool:
        """Whether the result is all hits or names."""
        is_tool = self._tool.kind is Kind.SEARCH
        return is_tool or (self.kind is Kind.SEARCH and not shell.prints(self.subject))

    @cached_property
    def edited_paths(self) -> list[str]:
        patched = [path.strip() for path in _PATCHED.findall(self.subject)]
        return patched or ([self.subject] if self.kind is Kind.EDIT else [])

    @cached_property
    def paths(self) -> list[str]:
        """The files that the call names, with forward slashes."""
        is_path = self.kind is Kind.READ
        named = self.edited_paths or ([self.subject] if is_path else self._file_names())
        return [re.sub(r"\\+", "/", path) for path in named]

    @cached_property
    def description(self) -> str:
        """The call in a few words, such as `Read src/a.py`."""
        subject = " ".join((", ".join(self.edited_paths) or self.subject[:_EDGE]).split())
        return well_formed(f"{self.call.name} {clipped(subject, _DESCRIBED)}".strip())

    @property
    def is_recall(self) -> bool:
        is_command = _RECALL_COMMAND.search(self.subject, 0, _EDGE) and self.kind is Kind.SHELL
        return bool(is_command or _RECALL.search(self.call.name))

    @cached_property
    def is_unchanged(self) -> bool:
        """Whether the host answered a read by pointing to an earlier one."""
        return self._tool.kind is Kind.READ and self._opens_with("unchanged")

    @property
    def is_rejected(self) -> bool:
        """Whether the result reads as the user's refusal of the call."""
        return self._opens_with("rejections")

    @property
    def is_running(self) -> bool:
        """Whether the result names a process that went on after it."""
        text = self.result.text
        edges = text if len(text) < 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}"
        return any(re.search(p, edges) for host in self._hosts for p in host.still_running)

    @cached_property
    def is_confirmed_edit(self) -> bool:
        is_edit = self.kind is Kind.EDIT and not self.has_failed
        return is_edit and self._opens_with("confirmations")

    @property
    def has_failed(self) -> bool:
        """By the host's own error flag or exit code. What the tool printed is no evidence."""
        return self.result.failed or any(
            found.groupdict().get("exit") not in (None, "0") for found in self._wrapping
        )

    @cached_property
    def output(self) -> range:
        """Where the tool's own output lies in the result, inside what the host put around it."""
        start = max((found.end() for found in self._wrapping if not found.start()), default=0)
        stop = min((f.start() for f in self._wrapping if f.start()), default=self.appended_at)
        return range(start, max(start, stop))

    @property
    def verdict(self) -> str:
        """The host's lines before the output, without those that say nothing of how it went."""
        noise = [pattern for host in self._hosts for pattern in host.incidental_lines]
        lines = self.result.text[: self.output.start].splitlines()
        return "\n".join(line for line in lines if not any(re.match(p, line) for p in noise))

    @cached_property
    def _wrapping(self) -> list[re.Match[str]]:
        text, stop, wrapping = self.result.text, self.appended_at, []
        for pattern in (re.compile(p) for host in self._hosts for p in host.wrappers):
            is_opening = pattern.pattern.startswith(r"\A")
            found = pattern.match(text) if is_opening else pattern.search(text, stop - _EDGE, stop)
            if found:
                wrapping.append(found)
                stop = stop if is_opening else found.start()
        return wrapping

    @cached_property
    def appended_at(self) -> int:
        """Where the rules or reminders begin that the host added; the end, if it added none."""
        patterns = (pattern for host in self._hosts for pattern in host.appended)
        found = (re.search(pattern, self.result.text) for pattern in patterns)
        return next((one.start() for one in found if one), len(self.result.text))

    def _file_names(self) -> list[str]:
        subject = spelled_out(self.call.arguments) if self._tool.kind is Kind.SEARCH else ""
        return _FILE_NAME.findall((subject or self.subject)[:_EDGE])

    def _opens_with(self, field: str) -> bool:
        patterns = (pattern for host in self._hosts for pattern in getattr(host, field))
        return any(re.compile(p).match(self.result.text, self.output.start) for p in patterns)


def uses_in(step: Sequence[Message]) -> list[ToolUse]:
    """The step's calls that the host has answered, in the order of their results."""
    return _uses(step[0], step[1:])


@memoized
def _uses(first: Message, rest: Sequence[Message]) -> list[ToolUse]:
    """Calls that share an id, as Gemini's without one do, take their results in order."""
    step = (first, *rest)
    waiting: dict[str, list[Call]] = {}
    for part in (part for message in step if message.calls for part in message.parts):
        if type(part) is Call:
            waiting.setdefault(part.id, []).append(part)
    return [
        ToolUse(waiting[result.id].pop(0), result, attached, offset, index)
        for offset, message in enumerate(step)
        for index, (result, attached) in enumerate(_results(message))
        if waiting.get(result.id)
    ]


def _results(message: Message) -> list[tuple[Result, list[Attachment]]]:
    """Each result, with the images and other blocks that belong to it."""
    results: list[tuple[Result, list[Attachment]]] = []
    for part in message.parts if message.answers else ():
        if type(part) is Result:
            results.append((part, []))
        elif results and type(part) is Attachment and part.position is None:
            results[-1][1].append(part)
    return results


def _as_text(value: Any) -> str:
    """A list of words is a command."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return value[-1] if value[1:-1] in (["-c"], ["-lc"]) else shlex.join(value)
    return spelled_out(value)
