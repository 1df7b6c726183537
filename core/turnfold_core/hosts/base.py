"""The shape of what is known about a host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    """What a tool does, which decides how much of its result a form keeps."""

    READ = "prints a file"
    SEARCH = "lists files, or finds text in them"
    EDIT = "changes files"
    SHELL = "runs a command, or reads on in the output of one"
    SCRIPT = "runs JavaScript that calls other tools"
    SKILL = "loads instructions"
    PLAN = "puts a plan to the user"
    TODO_LIST = "replaces the whole to-do list"
    TODO_ITEM = "adds or changes one item of it"
    QUESTION = "asks the user"
    OTHER = "anything else, which may be impossible to repeat"


class Tool(NamedTuple):
    kind: Kind
    subject: str = ""  # the argument that holds the path, the pattern, the command or the patch


@dataclass(frozen=True)
class Host:
    """Every field but the first two holds regular expressions."""

    name: str
    tools: Mapping[str, Tool] = field(default_factory=dict)  # by exact name

    # Text in the user's role
    reminders: tuple[str, ...] = ()  # openings of tagged blocks, which begin no turn
    notices: tuple[str, ...] = ()  # openings of other text that the user did not write
    media_captions: tuple[str, ...] = ()  # whole texts that introduce a tool's image

    # Text in the results of its tools
    wrappers: tuple[str, ...] = ()  # stands around the output; the group `exit` is an exit code
    appended: tuple[str, ...] = ()  # rules or reminders that follow the output
    confirmations: tuple[str, ...] = ()  # opens a result that says only that an edit was made
    still_running: tuple[str, ...] = ()  # names a process that goes on; the group `id` is its id
    unchanged: tuple[str, ...] = ()  # opens a result that points to an earlier read of the file
    rejections: tuple[str, ...] = ()  # opens a result in which the user refused the call
