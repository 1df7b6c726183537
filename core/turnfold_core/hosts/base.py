"""The shape of what is known about a host."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    """What a tool does, as far as that matters to folding."""

    READ = "prints a file"
    SEARCH = "lists files, or finds text in them"
    EDIT = "changes files"
    SHELL = "runs a command, or reads on in the output of one"
    SCRIPT = "runs JavaScript that calls other tools"
    SKILL = "loads instructions"
    PLAN = "puts a plan to the user"
    QUESTION = "asks the user"
    OTHER = "anything else, which may be impossible to repeat"


class Tool(NamedTuple):
    kind: Kind
    subject: str = ""  # the argument that holds the path, the pattern, the command or the patch


@dataclass(frozen=True)
class Requests:
    """What a host's HTTP requests say. Mappings are from a header to a pattern for its value."""

    signature: Mapping[str, str] = field(default_factory=dict)  # any one marks them as this host's
    session_header: str = ""  # without one, a chat is known by its first message
    subagent_header: str = ""  # holds a subagent's own id
    subagent_tool: str = ""  # a tool that only subagents are given
    tools_item: str = ""  # the type of the history's items that declare tools

    # Side requests: titles, suggestions, summaries
    side_headers: Mapping[str, str] = field(default_factory=dict)
    side_prompts: tuple[str, ...] = ()  # exact openings of a text in the last message
    turns_have_tools: bool = False

    folder_label: str = ""  # exact text of the message that names the working folder
    folder: str = ""  # a pattern for that message; the group `folder` is the folder
    runs_commands_unasked: bool = False  # so its model can recall by a shell command


@dataclass(frozen=True)
class Host:
    """Every field but the first three holds regular expressions."""

    name: str
    tools: Mapping[str, Tool] = field(default_factory=dict)  # by exact name
    requests: Requests = field(default_factory=Requests)

    # The window that it keeps to, by the start of a model's name, where that is not the listed one
    windows: Mapping[str, int] = field(default_factory=dict)

    # Text in the user's role
    reminders: tuple[str, ...] = ()  # openings of tagged blocks, which begin no turn
    notices: tuple[str, ...] = ()  # openings of other text that the user did not write
    media_captions: tuple[str, ...] = ()  # whole texts that introduce a tool's image

    # Text in the results of its tools
    wrappers: tuple[str, ...] = ()  # stands around the output; the group `exit` is an exit code
    appended: tuple[str, ...] = ()  # rules or reminders that follow the output
    confirmations: tuple[str, ...] = ()  # opens a result that says only that an edit was made
    incidental_lines: tuple[str, ...] = ()  # open the lines of a wrapper that tell nothing
    unchanged: tuple[str, ...] = ()  # opens a result that points to an earlier read of the file
    rejections: tuple[str, ...] = ()  # opens a result in which the user refused the call

    def window_for(self, model: str) -> int | None:
        return next((size for name, size in self.windows.items() if re.match(name, model)), None)

    still_running: tuple[str, ...] = ()  # names a process that goes on
