"""The neutral reading of a request: parts, messages, steps, turns and content keys.

Content keys leave out cache markers, reasoning, signatures and call ids, which hosts move or
rewrite without changing what was said.
"""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from turnfold_core import tokens
from turnfold_core.body import Item
from turnfold_core.jsontext import Json

_PART_OVERHEAD = 4
_CHECKPOINTS = ("compaction", "compaction_summary")
_REMINDER = re.compile(
    r"\s*(?:<(system[-_]reminder|environment_context|user_instructions|turn_aborted"
    r"|local-command-\w+|task-notification|subagent_notification|skill)\b"
    r"|# AGENTS\.md instructions)"
)
_TOOL_MEDIA = re.compile(r"\s*(?:Attached \S+ from tool result|Tool result image)")


class Role(Enum):
    STATE = "state"  # system and developer messages, loaded tools, items that we do not know
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    sealed: bool = False  # signed, encrypted or redacted


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: Any

    @property
    def text(self) -> str:
        return f"{self.name}\n{spelled_out(self.arguments)}"


@dataclass(frozen=True, slots=True)
class Result:
    id: str
    text: str
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image, a document, or a block that we do not know."""

    kind: str
    text: str  # the block's JSON; for binary media, a digest of it
    tokens: int
    position: int | None = None  # among the message's blocks; none inside a tool's result


Part = Text | Reasoning | Call | Result | Attachment


class Marker(NamedTuple):
    """A prompt-cache marker."""

    field: str
    value: Json
    seconds: int


@dataclass(frozen=True, slots=True, eq=False)
class Message:
    item: Item
    role: Role
    parts: tuple[Part, ...]
    key: bytes
    tokens: int
    user_tokens: int  # of those, what no fold may lose
    calls: tuple[str, ...]
    answers: tuple[str, ...]
    is_prompt: bool
    markers: tuple[Marker, ...] = ()
    pinned: bool = False  # carries state that a fold would lose
    holds_next: bool = False  # valid only in front of the item that follows it
    ours: bool = False  # written by turnfold

    @classmethod
    def of(cls, item: Item, role: Role, parts: Iterable[Part], **details: Any) -> Self:
        parts = tuple(parts)
        if role is Role.STATE:
            details["pinned"] = True
        sizes = [size(part) for part in parts]
        own = {id(part) for part in _user_parts(role, parts)}
        return cls(
            item,
            role,
            parts,
            key=b"".join(_key(role, part) for part in parts),
            tokens=sum(sizes),
            user_tokens=sum(n for n, part in zip(sizes, parts, strict=True) if id(part) in own),
            calls=tuple(part.id for part in parts if type(part) is Call),
            answers=tuple(part.id for part in parts if type(part) is Result),
            is_prompt=role is Role.USER and _asks(parts),
            **details,
        )

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if type(part) is Text)

    @property
    def has_reasoning(self) -> bool:
        return any(type(part) is Reasoning for part in self.parts)

    @property
    def is_checkpoint(self) -> bool:
        """Whether a provider's compaction wrote this."""
        return any(type(p) is Attachment and p.kind in _CHECKPOINTS for p in self.parts)

    def user_parts(self) -> Iterator[Text | Attachment]:
        """What stands in the user's role, which no fold may lose."""
        return _user_parts(self.role, self.parts)


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[Message]  # without the leading system messages
    fixed_tokens: int  # of those, the system prompt and the tools

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate([message.tokens for message in self.messages], initial=0))

    @property
    def tokens(self) -> int:
        return self.fixed_tokens + self._ends[-1]

    def size(self, span: range) -> int:
        return self._ends[span.stop] - self._ends[span.start]

    @cached_property
    def _user_ends(self) -> list[int]:
        return list(accumulate([message.user_tokens for message in self.messages], initial=0))

    def foldable_size(self, span: range) -> int:
        """Without what stands in the user's role."""
        return self.size(span) - self._user_ends[span.stop] + self._user_ends[span.start]

    def __getitem__(self, span: range) -> Sequence[Message]:
        return self.messages[span.start : span.stop]

    @cached_property
    def keys(self) -> list[bytes]:
        return [message.key for message in self.messages]

    def chain(self, length: int) -> str:
        """The key of the first `length` messages."""
        return xxh3_128_hexdigest(b"|".join(self.keys[:length]))

    def span_key(self, span: range) -> str:
        """The same in every format, since it ignores how parts are grouped into messages."""
        return xxh3_128_hexdigest(b"".join(self.keys[span.start : span.stop]))

    @cached_property
    def opening(self) -> int:
        """How many messages come before the first reply."""
        replies = (at for at, m in enumerate(self.messages) if m.role is Role.ASSISTANT)
        return next(replies, len(self.messages))

    @property
    def last_reply(self) -> int:
        """Where the last assistant message is; 0 without one."""
        backwards = range(len(self.messages) - 1, 0, -1)
        return next((at for at in backwards if self.messages[at].role is Role.ASSISTANT), 0)

    @cached_property
    def _outline(self) -> tuple[list[int], list[int]]:
        return _outline(self.messages)

    @property
    def cuts(self) -> list[int]:
        """Where history can be cut without parting a call from its result or its reasoning."""
        return self._outline[0]

    @cached_property
    def turns(self) -> list[range]:
        """The last one is in progress."""
        return [range(*ends) for ends in pairwise([*self._outline[1], len(self.messages)])]

    def steps(self, span: range) -> list[range]:
        cuts = self.cuts[bisect_left(self.cuts, span.start) : bisect_right(self.cuts, span.stop)]
        return [range(*ends) for ends in pairwise(cuts)]

    def foldable(self, span: range) -> list[range]:
        """The stretches of `span` that lie between its pinned steps."""
        if not any(message.pinned for message in self[span]):
            return [span] if span else []
        stretches: list[range] = []
        for step in self.steps(span):
            if any(message.pinned for message in self[step]):
                continue
            joins = stretches and stretches[-1].stop == step.start
            stretches.append(range(stretches.pop().start, step.stop) if joins else step)
        return stretches

    @property
    def between_turns(self) -> bool:
        """Whether this ends with a prompt that follows an assistant message without calls."""
        prompted = False
        for message in reversed(self.messages):
            if message.role is Role.TOOL or message.calls:
                return False
            if message.role is Role.ASSISTANT:
                break
            prompted |= message.is_prompt
        return prompted


def size(part: Part) -> int:
    return _PART_OVERHEAD + (part.tokens if type(part) is Attachment else tokens.count(part.text))


def spelled_out(value: Any) -> str:
    """A JSON value with its strings unescaped, one member a line."""
    if isinstance(value, dict):
        return "\n".join(f"{key}: {spelled_out(member)}" for key, member in value.items())
    if isinstance(value, list):
        return "\n".join(map(spelled_out, value))
    return value if isinstance(value, str) else json.dumps(value)


def digest(*texts: str) -> bytes:
    return xxh3_128_digest("\0".join(texts).encode(errors="surrogatepass"))


def _key(role: Role, part: Part) -> bytes:
    if type(part) is Reasoning:
        return b""
    if type(part) is Call:
        return digest("call", part.name, json.dumps(part.arguments, sort_keys=True))
    speaker = Role.USER if role is Role.TOOL else role
    return digest(speaker.value, type(part).__name__, part.text)


def _user_parts(role: Role, parts: Sequence[Part]) -> Iterator[Text | Attachment]:
    from_tool = False
    for part in parts if role in (Role.USER, Role.TOOL) else ():
        if type(part) is Text and part.text.strip():
            from_tool = bool(_TOOL_MEDIA.match(part.text))
            yield part
        if type(part) is Attachment and part.position is not None and not from_tool:
            yield part


def _asks(parts: Sequence[Part]) -> bool:
    """Whether user-role content is a prompt, and not something that the host slipped in."""
    texts = [part.text for part in parts if type(part) is Text]
    if not texts:
        return bool(parts)
    return any(
        not _TOOL_MEDIA.match(text) and not (_REMINDER.match(text) and text.rstrip().endswith(">"))
        for text in texts
    )


def _outline(messages: Sequence[Message]) -> tuple[list[int], list[int]]:
    """The cuts, and those of them that begin a turn."""
    user, assistant, state = Role.USER, Role.ASSISTANT, Role.STATE
    cuts, turns = [0], [0]
    called_at: dict[str, int] = {}
    answered = False  # whether the turn so far has a reply
    for at, message in enumerate(messages):
        role, before = message.role, messages[at - 1]
        if role is user:
            if message.is_prompt and answered and (message.text or not before.answers):
                start = at
                while messages[start - 1].role is user and not _TOOL_MEDIA.match(
                    messages[start - 1].text
                ):
                    start -= 1
                if cuts[-1] < start:
                    cuts.append(start)
                turns.append(start)
                answered = False
            elif at and before.role is state:
                cuts.append(at)
        elif role is assistant or role is state:
            if at and not before.holds_next and (role is state or before.role is not role):
                cuts.append(at)
            answered |= role is assistant
        for call in message.calls:
            called_at[call] = at
        for call in message.answers:
            start = called_at.get(call, at - 1)
            while cuts[-1] > max(start, 0):
                if cuts.pop() == turns[-1]:
                    turns.pop()
    return [*cuts, len(messages)], turns
