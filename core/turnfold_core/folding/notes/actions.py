"""What each tool call did. Calls are told apart by their arguments, so any host's tools will do.

A tool's name is only ever used to rule a reading out.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, partial
from typing import Any

from turnfold_core.conversation.message import Call, Message, Result
from turnfold_core.folding.notes import shell
from turnfold_core.folding.notes.edits import Edit, after_heredoc, edits_in, path_in

_COMMAND_KEY = re.compile(r"(?i)command(?:_?line)?|cmd|script")
_FOLDER_KEY = re.compile(r"(?i)cwd|work(?:ing)?_?dir(?:ectory)?|dir(?:ectory|_?path)?")
_QUERY_KEY = re.compile(r"(?i)pattern|query|regex|glob|search|q")
_PAGE_KEY = re.compile(r"(?i)offset|limit|line|range|start|end")
_RUNS = re.compile(r"(?i)shell|terminal|bash|exec|run|sql")
_ALTERS = re.compile(r"(?i)write|edit|delete|remove|move|rename|create|mkdir|undo")
_SHELL_FLAGS = ("-c", "-lc")

_OUTPUT_KEYS = ("output", "stdout", "stderr")
_EXIT_CODE = re.compile(
    r"(?im)(?:^\W{0,2}(?:Process |Command )?|\")"
    r"(?:exit(?:ed)?(?: with)?[ _]?(?:code|status)|return_?code)\W{1,3}(\d{1,9})"
)
_ENVELOPE = re.compile(
    r"(?:(?:Chunk ID|Wall time|Original token count|Process (?:exited|running)|Exit code)\b.*\n?"
    r"|Output:\n|<returncode>\d+</returncode>\n|<(?:output|content)>\n|<(path|type)>.*</\1>\n)*"
)
_CLOSING = re.compile(r"<system-reminder>.*|</(?:output|content)>\s*$", re.DOTALL)
_STILL_RUNNING = re.compile(r"Process running|running in (?:the )?background")
_UNREAD = re.compile(r"(?i)^\W*(?:tool_use_error|error\b)|ENOENT|no such file|does not exist")
_APPLIED = re.compile(r"(?i)\bsuccess(?!\W+false)|has been (?:updated|edited|created)")
_NOT_APPLIED = re.compile(
    r"(?i)\b(?:error|failed|denied|rejected|could not|cannot|can't|unable|not found|no such file"
    r"|no replacement|does(?: not|n't)|multiple matches|occurrences|success\W+false)\b"
)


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
    folder: str = ""  # where a command ran
    is_whole: bool = False  # whether a read shows the file from its start to its end
    derived: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def output(self) -> str:
        """Without what the host wraps around it."""
        text = self.result.text
        if text.startswith('{"') and self.kind is not Kind.READ:
            with suppress(ValueError, RecursionError):
                fields = json.loads(text)
                streams = [str(fields[key]) for key in _OUTPUT_KEYS if key in fields]
                text = "\n".join(streams) if streams else text
        text = text[_ENVELOPE.match(text).end() :]  # type: ignore[union-attr]
        return (text[:-1000] + _CLOSING.sub("", text[-1000:])).rstrip()

    @cached_property
    def exit_code(self) -> int | None:
        text = self.result.text
        found = self.kind is not Kind.READ and _EXIT_CODE.search(f"{text[:120]}\n{text[-120:]}")
        return int(found[1]) if found else None

    @property
    def is_unfinished(self) -> bool:
        return bool(_STILL_RUNNING.search(self.result.text[:200]))

    @cached_property
    def failed(self) -> bool:
        """Some formats have no flag for failure, so a file tool's first line counts too."""
        if self.result.failed or self.exit_code:
            return True
        first, _, rest = self.output[:1000].strip().partition("\n")
        first = first.replace(self.subject, "")
        if self.kind is Kind.CHANGE:
            return bool(_NOT_APPLIED.search(first) and not _APPLIED.search(first))
        return self.kind is Kind.READ and not rest and bool(_UNREAD.search(first))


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
    path, runs = path_in(arguments), _RUNS.search(call.name)
    command, folder = shell.without_lead_in(_text_under(_COMMAND_KEY, arguments).strip())
    folder = folder or _text_under(_FOLDER_KEY, arguments)
    if edits := list(edits_in(call.arguments)):
        if not path and (then := after_heredoc(command)):
            return made(Kind.RUN, then, edits, folder)
        return made(Kind.CHANGE, edits[0].path, edits)
    if not runs and (query := _text_under(_QUERY_KEY, arguments)):
        return made(Kind.SEARCH, query)
    # An editing tool may have a one-word `command`, such as "view", beside its path.
    if path and not runs and " " not in command:
        if _ALTERS.search(command or call.name):
            return made(Kind.OTHER, edits=[Edit(path, None, "")])
        return made(Kind.READ, path, is_whole=not any(map(_PAGE_KEY.search, arguments)))
    return _shell_action(made, command, folder) if command else made(Kind.OTHER)


def _shell_action(made: "partial[Action]", command: str, folder: str) -> Action:
    if path := shell.printed_file(command):
        return made(Kind.READ, path, is_whole=command.startswith("cat") and "|" not in command)
    if query := shell.sought(command):
        return made(Kind.SEARCH, query)
    edits = [Edit(path, None, "") for path in shell.changed_files(command)]
    if edits and shell.only_rewrites(command):
        return made(Kind.CHANGE, edits[0].path, edits)
    return made(Kind.RUN, command, edits, folder)


def _text_under(key: re.Pattern[str], arguments: dict[str, Any]) -> str:
    """A list is taken for a command's words."""
    value = next((v for name, v in arguments.items() if v and key.fullmatch(name)), "")
    if isinstance(value, list):
        words = list(map(str, value))
        return words[-1] if len(words) == 3 and words[1] in _SHELL_FLAGS else " ".join(words)
    return value if isinstance(value, str) else ""
