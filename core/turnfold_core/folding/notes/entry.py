"""One piece of an account."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property

from turnfold_core.conversation import tokens
from turnfold_core.conversation.message import Call

_TAG_TOKENS = 12


class Rank(IntEnum):
    """When room runs out, the lower goes sooner."""

    OUTPUT = 0  # of a command
    LOOKUP = 1  # a call that only read or searched
    ACTION = 2  # any other call to a tool that is known
    REMARK = 3  # the assistant's words beside a call, and what unknown tools did and returned
    REPLY = 4  # the assistant's words that ended a turn
    LASTING = 5  # still applies: skills, rules, plans, answers, running processes
    USER = 6  # stands in the user's role, and is never dropped


class Tag(Enum):
    RECORD = "record"
    NOTE = "a model's note"
    QUOTE = "quote"
    HOST = "host"
    USER = "user"
    ATTACHMENT = "attachment"


@dataclass(frozen=True, eq=False)
class Entry:
    text: str
    rank: Rank
    tag: Tag = Tag.RECORD
    source: str = ""  # of a quote
    tool: str = ""  # set for a call that may share its line with the next call to the same tool
    topic: tuple[str, ...] = ()  # a later entry with the same topic replaces this one
    settles: tuple[str, ...] = ()  # ends the earlier topics that begin with one of these
    is_reread: bool = False  # stands for the earlier read that the host pointed to
    paths: tuple[str, ...] = ()  # that its text names
    if_named: str = ""  # a file; the entry stands only if the user has named it
    is_thought: bool = False
    is_report: bool = False  # of a tool that is not known, and so cannot be repeated
    call: Call | None = None  # that it belongs to

    @property
    def is_output(self) -> bool:
        """Whether it stands indented below its call."""
        return self.tag is Tag.RECORD and self.text.startswith("  ")

    @property
    def may_repeat(self) -> bool:
        """Whether the account leaves it out where it has been said before."""
        is_users = self.tag is Tag.USER and "<system-reminder>" not in self.text
        return bool(self.topic) or self.is_thought or (self.rank is Rank.USER and not is_users)

    @cached_property
    def tokens(self) -> int:
        return tokens.count(self.text) + (1 if self.tag is Tag.RECORD else _TAG_TOKENS)
