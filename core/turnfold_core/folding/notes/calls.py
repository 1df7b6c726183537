"""The entries for one tool call: a line for what was asked, and what is kept of the result."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from turnfold_core import hosts
from turnfold_core.conversation.message import Call, Result, spelled_out
from turnfold_core.folding.notes import edits, output, shell
from turnfold_core.folding.notes.entry import Entry, Rank, Tag
from turnfold_core.folding.notes.output import clipped, indented
from turnfold_core.hosts.base import Kind

# In characters.
_SHORT_RESULT = 1000
_SHORT_LOOKUP = 300
_LOOKUP = 400
_COMMAND = 1500
_WRITTEN = 3000
_ARGUMENT = 600
_REPORT = 10_000
_INSTRUCTIONS = 60_000

_REPEATABLE = (Kind.READ, Kind.SEARCH, Kind.EDIT, Kind.SHELL, Kind.SCRIPT)
# Hosts without a tool for it have the agent read skills and rules as files.
_RULES_FILES = ("SKILL.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md")
_DOCUMENT = re.compile(r"(?<![\w.-])((?:[\w.-]+/)?[\w.-]+\.md)\b(?!/)")
_PRINTED_DOCUMENT = re.compile(rf"\b(?:cat|sed|nl|head) [^;|&\n]{{0,300}}?{_DOCUMENT.pattern}")


class ToolUse:
    """A call with its result, which is None if the call was never answered."""

    def __init__(self, call: Call, result: Result | None) -> None:
        self.call, self.result = call, result
        tool, self._hosts = hosts.tool_of(call.name, call.arguments)
        arguments = call.arguments
        self._arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
        self._tool, self.kind = tool, tool.kind
        self.subject = _as_text(self._arguments.get(tool.subject, ""))
        if self.kind is Kind.SCRIPT:
            tools = self._hosts[0].tools
            kinds = {tools[n].kind if n in tools else None for n in shell.tools_in(self.subject)}
            self.kind = Kind.SCRIPT if kinds <= {Kind.SHELL, Kind.EDIT} else Kind.OTHER

    @property
    def is_repeatable(self) -> bool:
        """Whether the tool is one whose results the agent can do without, or fetch again."""
        return self._tool.kind in _REPEATABLE

    @cached_property
    def output(self) -> output.Output:
        is_command = self.kind in (Kind.SHELL, Kind.SCRIPT) or self._is_patch
        text = self.result.text if self.result else ""
        return output.unwrapped(text, self._hosts, is_command=is_command)

    @property
    def is_unchanged(self) -> bool:
        """Whether the host answered a read by pointing to an earlier one."""
        return self.kind is Kind.READ and self._opens_with("unchanged")

    @property
    def has_failed(self) -> bool:
        return bool(self.output.exit_code or (self.result and self.result.failed))

    def entries(self) -> list[Entry]:
        is_report = self.kind is Kind.OTHER
        return [replace(entry, call=self.call, is_report=is_report) for entry in self._entries()]

    def _entries(self) -> Iterator[Entry]:
        if self._opens_with("rejections"):
            yield Entry(self._line(self._asked()), Rank.LASTING)
            yield self._quote(
                self.output.text, Rank.LASTING, f"the user, refusing {self.call.name}"
            )
        elif self.kind in (Kind.SHELL, Kind.SCRIPT):
            yield from self._command()
        elif self.kind in (Kind.READ, Kind.SEARCH):
            yield from self._lookup()
        elif self.kind is Kind.EDIT:
            yield from self._edit()
        elif self.kind is Kind.OTHER or self.has_failed:
            yield Entry(self._line(self._asked()), Rank.REMARK)
            yield from self._report()
        else:
            yield from self._lasting()
        if appended := self.output.appended:
            source = f"the end of the result of {self.call.name} {clipped(self.subject, 100)}"
            text = re.sub(r"</?system-reminder>\s*", "", appended).strip()
            yield self._quote(text, Rank.LASTING, source, ("appended", text))

    def _command(self) -> Iterator[Entry]:
        commands = shell.commands_in(self.subject) if self.kind is Kind.SCRIPT else [self.subject]
        is_lookup = any(commands) and all(map(shell.only_shows_files, commands))
        patched = edits.files_in(self.subject) if self.kind is Kind.SCRIPT and not commands else []
        if any(commands):
            limit = _LOOKUP if is_lookup else _COMMAND
            asked = "\n".join(f"$ {clipped(command.strip(), limit)}" for command in commands)
        else:
            asked = (
                f"{self.call.name}, with a patch: {_listed(patched)}" if patched else self._asked()
            )
        running, process = self.output.running, self._arguments.get(self._tool.process)
        ended = (f"process {process}",) if process and not running else ()
        settles = (*ended, *(_file_topic(path) for _, path in patched))
        yield Entry(self._line(asked), Rank.LOOKUP if is_lookup else Rank.ACTION, settles=settles)
        if running:
            topic = (f"process {running['id']}", "")
            started = f"{running[0]}\n(from {clipped(asked, 100)})"
            if running["id"] != str(process):
                yield Entry(indented(started), Rank.LASTING, topic=topic)
        yield from self._output(is_lookup=is_lookup)
        documents = self._documents(_PRINTED_DOCUMENT, "\n".join(commands), asked)
        yield from (entry for entry in documents if is_lookup or entry.rank is Rank.LASTING)

    def _lookup(self) -> Iterator[Entry]:
        others = {k: v for k, v in self._arguments.items() if k != self._tool.subject}
        asked = " ".join([clipped(self.subject, _LOOKUP), *_pairs(others, _LOOKUP)])
        yield self._shared_line(asked, Rank.LOOKUP, [_as_text(others.get("path", self.subject))])
        if self.is_unchanged:
            topic = (_file_topic(self.subject), asked)
            yield Entry("", Rank.LASTING, Tag.QUOTE, topic=topic, is_reread=True)
        else:
            yield from self._output(is_lookup=True)
            if self.kind is Kind.READ:
                yield from self._documents(_DOCUMENT, self.subject, asked)

    def _edit(self) -> Iterator[Entry]:
        patched = edits.files_in(self.subject) if self._is_patch else [("", self.subject)]
        yield self._shared_line(_listed(patched), Rank.ACTION, [path for _, path in patched])
        if self.has_failed or not self._opens_with("confirmations"):
            # This is all that shows, in some formats, that the edit was not made.
            yield from self._output(rank=Rank.ACTION)
        elif self._is_patch:
            yield from _written(edits.written_by(self.subject))
        else:
            yield from _written(edits.written(self._arguments, self._tool))

    def _lasting(self) -> Iterator[Entry]:
        name, text = self.call.name, self.output.text
        if self.kind is Kind.SKILL:
            source = f"the skill {self.subject}, loaded by {name}"
            yield self._quote(text, Rank.LASTING, source, ("skill", self.subject))
        elif self.kind is Kind.QUESTION:
            asked = clipped(spelled_out(self._arguments), _REPORT)
            yield Entry(f"{name}\n{indented(asked)}", Rank.LASTING)
            yield self._quote(text, Rank.LASTING, f"the user, through {name}")
        elif self.kind is Kind.PLAN:
            plan = _as_text(self._arguments.get("plan", "")).strip()
            whole = text if plan in text else f"{plan}\n\n{text}"
            yield self._quote(whole, Rank.LASTING, f"the plan and its answer, in {name}", ("plan",))
        elif self.kind is Kind.TODO_LIST:
            items = self._arguments[self._tool.subject]
            rows = map(_todo_row, items if isinstance(items, list) else [items])
            yield self._quote("\n".join(rows), Rank.LASTING, f"the list in {name}", ("to do",))
        else:
            result = f"\n{indented(clipped(text, _SHORT_LOOKUP))}" * ("subject" in self._arguments)
            yield Entry(f"{self._asked()}{result}", Rank.LASTING)

    def _report(self) -> Iterator[Entry]:
        text = self.output.text
        if len(text) > _SHORT_RESULT:
            yield self._quote(clipped(text, _REPORT), Rank.REMARK, f"the tool {self.call.name}")
        else:
            yield from self._output(rank=Rank.REMARK)

    def _output(self, *, is_lookup: bool = False, rank: Rank = Rank.OUTPUT) -> Iterator[Entry]:
        text = self.output.text
        if is_lookup and len(text) > _SHORT_LOOKUP and not self.has_failed:
            # Without a word, a search or a diff would seem to have found nothing.
            text = "" if self.kind is Kind.READ else "…"
            rank = Rank.LOOKUP
        elif len(text) > _SHORT_RESULT:
            text = output.excerpt(text)
        if text := indented(text):
            yield Entry(text, max(rank, Rank.LOOKUP) if self.has_failed else rank)

    def _documents(self, pattern: re.Pattern[str], subject: str, asked: str) -> Iterator[Entry]:
        """Skills and rules that are read as files, and documents that the user may have named."""
        is_wanted = ".md" in subject and len(self.output.text) > _SHORT_LOOKUP
        paths = pattern.findall(subject) if is_wanted and not self.has_failed else []
        rules = [path for path in paths if path.endswith(_RULES_FILES)]
        for path in (rules or paths)[:1]:
            source, topic = f"a call that printed {path}", (_file_topic(path), asked)
            if rules:
                yield self._quote(self.output.text, Rank.LASTING, source, topic)
            else:
                quote = self._quote(clipped(self.output.text, _REPORT), Rank.REMARK, source, topic)
                yield replace(quote, if_named=path.rpartition("/")[2])

    def _quote(self, text: str, rank: Rank, source: str, topic: tuple[str, ...] = ()) -> Entry:
        return Entry(clipped(text, _INSTRUCTIONS), rank, Tag.QUOTE, source, topic=topic)

    def _shared_line(self, asked: str, rank: Rank, paths: Sequence[str]) -> Entry:
        if self.has_failed or not self.result:
            return Entry(self._line(f"{self.call.name} {asked}"), rank)
        settles = tuple(map(_file_topic, paths)) if self.kind is Kind.EDIT else ()
        return Entry(asked, rank, tool=self.call.name, settles=settles, paths=tuple(paths))

    def _line(self, asked: str) -> str:
        """With the host's own verdict, if it gave one."""
        if (code := self.output.exit_code) is not None:
            return f"{asked}  (exit {code})"
        if not self.result:
            return f"{asked}  (no result)"
        return f"{asked}  (error)" if self.result.failed else asked

    def _asked(self) -> str:
        if self.kind is Kind.EDIT and not self._is_patch:
            return f"{self.call.name} {self.subject}"
        return " ".join([self.call.name, *_pairs(self._arguments, _ARGUMENT)])

    @property
    def _is_patch(self) -> bool:
        return self.kind is Kind.EDIT and edits.is_patch(self.subject)

    def _opens_with(self, field: str) -> bool:
        patterns = (pattern for host in self._hosts for pattern in getattr(host, field))
        return output.opens_with(self.output.text, patterns)


def _written(pieces: Iterable[str]) -> Iterator[Entry]:
    """The start of what an edit wrote, which tells it from other edits of the file."""
    text = "\n…\n".join(pieces)
    if len(text) > _WRITTEN:
        text = text[:_WRITTEN].rpartition("\n")[0] + "\n…"
    if text := indented(text):
        yield Entry(text, Rank.OUTPUT)


def _pairs(arguments: dict[str, Any], limit: int) -> list[str]:
    return [
        f"{key}={clipped(json.dumps(value, ensure_ascii=False), limit)}"
        for key, value in arguments.items()
        if key not in hosts.INCIDENTAL_ARGUMENTS and value not in ("", None)
    ]


def _as_text(value: Any) -> str:
    """A list of words is a command."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return value[-1] if value[1:-1] in (["-c"], ["-lc"]) else shlex.join(value)
    return spelled_out(value)


def _listed(patched: list[tuple[str, str]]) -> str:
    return clipped(", ".join(f"{verb} {path}".strip() for verb, path in patched), _REPORT)


def _todo_row(item: Any) -> str:
    if not isinstance(item, dict):
        return spelled_out(item)
    said = (
        spelled_out(v)
        for k, v in item.items()
        if k not in ("status", "id", *hosts.INCIDENTAL_ARGUMENTS)
    )
    return f"[{item.get('status', '')}] {' | '.join(said)}"


def _file_topic(path: str) -> str:
    """The same whether the path is relative or absolute."""
    return "/".join(path.split("/")[-2:])
