"""What each tool call did. Calls are told apart by their arguments, so any host's tools will do."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, partial
from typing import Any

from turnfold_core.digest.edits import Edit, after_heredoc, edits_in, path_in
from turnfold_core.message import Call, Message, Result

_COMMAND_KEYS = ("command", "cmd", "script", "commandLine", "command_line")
_QUERY_KEYS = ("pattern", "query", "regex", "glob", "search", "q")
_PAGE_KEY = re.compile(r"(?i)offset|limit|line|range|start|end")
_NOT_A_READ = re.compile(r"(?i)delete|remove|move|rename|create|mkdir|undo")
_SHELL_FLAGS = ("-c", "-lc")
_LEAD_IN = re.compile(r"^(?:#.*\n\s*|cd\s+\S+\s*(?:&&|;|\n)\s*)+")
_FILE = r"['\"]?((?:[\w@.~/-]*/)?[\w@-][\w@.-]*\.\w+)['\"]?"
_PRINTS_FILE = re.compile(
    rf"(?:cat|nl|head|tail|bat|sed -n)\s(?:[^|;&<>\n]*\s)?{_FILE}"
    r"(?:\s*\|\s*(?:sed -n|head|tail)[^|;&]*)?$"
)
_REWRITES_FILE = re.compile(rf"(?:sed|perl) -\w*i\b.*\s{_FILE}\s*$", re.DOTALL)
_GREPS = re.compile(
    r"""(?:rg|e?grep|git grep)(?: +(?:-\S+|\d+))*+ +(?:"(.+?)"(?!\S)|'(.+?)'|(\S+))"""
)
_LISTS = re.compile(r"(?:rg|find|fd|ls|tree)\b")
_EXIT_CODE = re.compile(
    r"(?:exit(?:ed)?(?: with)?[ _](?:code|status)|returncode)\W{1,3}(\d+)", re.IGNORECASE
)
_ENVELOPE = re.compile(
    r"(?:(?:Chunk ID|Wall time|Original token count|Process (?:exited|running)|Exit code)\b.*\n?"
    r"|Output:\n|<returncode>\d+</returncode>\n|<(?:output|content)>\n|<(path|type)>.*</\1>\n)*"
)
_COMPLAINT = re.compile(
    r"(?i)\W*(?:tool_use_error|error:|could not|cannot|can't|failed|unable|ENOENT|no such file)"
    r"|[^\n]{0,80}(?:verification failed|not found in|does not exist)"
)
_STILL_RUNNING = re.compile(r"Process running|running in (?:the )?background")
_REMINDER = re.compile(r"\s*<system-reminder>.*", re.DOTALL)


class Kind(Enum):
    READ = "read"
    CHANGE = "change"
    SEARCH = "search"
    RUN = "run"
    OTHER = "other"


@dataclass(frozen=True, eq=False)
class Action:
    call: Call
    result: Result
    kind: Kind
    subject: str = ""  # the path, the query or the command
    edits: Sequence[Edit] = ()
    is_whole: bool = False  # whether a read shows the file from its start to its end
    derived: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def output(self) -> str:
        """Without what the host wraps around it."""
        text = self.result.text
        if text.startswith('{"output"'):
            with suppress(ValueError, KeyError):
                text = str(json.loads(text)["output"])
        text = text[_ENVELOPE.match(text).end() :]  # type: ignore[union-attr]
        head, tail = text[:-1000], _REMINDER.sub("", text[-1000:])
        return head + tail.rstrip().removesuffix("</output>").removesuffix("</content>").rstrip()

    @cached_property
    def exit_code(self) -> int | None:
        text = self.result.text
        found = self.kind is not Kind.READ and _EXIT_CODE.search(f"{text[:120]}\n{text[-120:]}")
        return int(found[1]) if found else None

    @property
    def is_unfinished(self) -> bool:
        return bool(_STILL_RUNNING.search(self.result.text[:200]))

    @property
    def failed(self) -> bool:
        """Some formats have no flag for failure, so a file tool's opening words count too."""
        is_file_tool = self.kind in (Kind.READ, Kind.CHANGE) and len(self.result.text) < 1000
        says_so = is_file_tool and _COMPLAINT.match(self.output)
        return bool(self.result.failed or self.exit_code or says_so)


def actions_in(step: Sequence[Message]) -> list[Action]:
    return step[-1].item.derive("actions", step[0].key, partial(_paired, step))


def _paired(step: Sequence[Message]) -> list[Action]:
    parts = [part for message in step for part in message.parts]
    results: dict[str, list[Result]] = {}
    for result in reversed(parts):
        if type(result) is Result:
            results.setdefault(result.id, []).append(result)
    calls = (part for part in parts if type(part) is Call)
    return [
        _action(c, results[c.id].pop() if results.get(c.id) else Result(c.id, "")) for c in calls
    ]


def _action(call: Call, result: Result) -> Action:
    made = partial(Action, call, result)
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    path, command = path_in(arguments), _command(arguments)
    if edits := list(edits_in(call.arguments)):
        then = "" if path else after_heredoc(command)
        return made(Kind.RUN, then, edits) if then else made(Kind.CHANGE, edits[0].path, edits)
    if query := next((arguments[k] for k in _QUERY_KEYS if isinstance(arguments.get(k), str)), ""):
        return made(Kind.SEARCH, query)
    # An editing tool may have a one-word `command`, such as "view", beside its path.
    if path and _NOT_A_READ.search(command if command.isidentifier() else call.name):
        return made(Kind.OTHER)
    if path and " " not in command:
        return made(Kind.READ, path, is_whole=not any(map(_PAGE_KEY.search, arguments)))
    if not command:
        return made(Kind.OTHER)
    short = command[:2000]
    if printed := _PRINTS_FILE.match(short):
        return made(
            Kind.READ, printed[1], is_whole=command.startswith("cat") and "|" not in command
        )
    if rewritten := _REWRITES_FILE.match(short):
        return made(Kind.CHANGE, rewritten[1], [Edit(rewritten[1], None, "")])
    if sought := _GREPS.match(short):
        return made(Kind.SEARCH, sought[1] or sought[2] or sought[3])
    return made(Kind.SEARCH if _LISTS.match(short) else Kind.RUN, command)


def _command(arguments: dict[str, Any]) -> str:
    command = next((arguments[key] for key in _COMMAND_KEYS if arguments.get(key)), "")
    if isinstance(command, list):
        words = list(map(str, command))
        command = words[-1] if len(words) == 3 and words[1] in _SHELL_FLAGS else " ".join(words)
    return _LEAD_IN.sub("", command.strip()) if isinstance(command, str) else ""
