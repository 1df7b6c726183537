"""The neutral reading of one message: its role, its parts and its content key.

Content keys leave out cache markers, reasoning, signatures and call ids, which hosts move or
rewrite without changing what was said.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, Self

from xxhash import xxh3_128_digest

from turnfold_core.conversation import tokens
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.memo import Memos

_PART_OVERHEAD = 4
_CHECKPOINTS = ("compaction", "compaction_summary")
_ONE_ELEMENT = re.compile(r"<([\w-]+)[^>]*>.*</\1>", re.DOTALL)


class Role(Enum):
    STATE = "state"  # system and developer messages, loaded tools, items that we do not know
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Origin(Enum):
    """Who wrote a text. Hosts put much of their own in the user's role."""

    AUTHOR = "whoever the role names"
    REMINDER = "the host, as a tagged block that begins no turn"
    NOTICE = "the host, or a subagent"
    CAPTION = "the host, to introduce a tool's image"


class State(Enum):
    """What a system message or the like does to the rest of the conversation."""

    SETTING = "sets values, such as the effort, until a later one changes them"
    INSTRUCTION = "says something, and repeating it adds nothing"
    TOOL_CHANGE = "adds or removes tools"
    EXPIRING = "applies only until the next user message"


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    origin: Origin = Origin.AUTHOR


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
    is_text: bool = True  # false where the format wants a structure, which no text can replace


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image, a document, or a block that we do not know."""

    kind: str
    text: str  # the block's JSON; for binary media, a digest of it
    tokens: int
    position: int | None = None  # among the message's blocks; none inside a tool's result
    size: int = 0  # in bytes, for binary media
    call_id: str = ""  # where this is the result of a tool that the provider ran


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
    hosted_answers: tuple[str, ...] = ()  # the calls whose results the provider put in this reply
    state: State | None = None  # what a fold must carry forward
    pinned: bool = False  # cannot be folded, or moved
    holds_next: bool = False  # valid only in front of the item that follows it
    ours: bool = False  # written by turnfold
    memos: Memos = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, item: Item, role: Role, parts: Iterable[Part], **details: Any) -> Self:
        parts = tuple(parts)
        if role is Role.STATE and not details.get("state"):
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
            hosted_answers=tuple(p.call_id for p in parts if type(p) is Attachment and p.call_id),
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

    @property
    def is_tool_media(self) -> bool:
        """Whether this is a tool's image, which some formats can only send in the user's role."""
        return any(type(part) is Text and part.origin is Origin.CAPTION for part in self.parts)

    @property
    def may_be_hosts(self) -> bool:
        """Whether, straight after a tool's result, this is likelier the host's than a prompt."""
        has_media = any(type(part) is Attachment for part in self.parts)
        return has_media or bool(_ONE_ELEMENT.fullmatch(self.text.strip()))

    def user_parts(self) -> Iterator[Text | Attachment]:
        """What stands in the user's role, which no fold may lose."""
        return _user_parts(self.role, self.parts)

    def tool_media(self) -> list[Attachment]:
        """The images and documents that tools returned."""
        if self.role not in (Role.USER, Role.TOOL):
            return []
        own = {id(part) for part in self.user_parts()}
        return [p for p in self.parts if type(p) is Attachment and p.size and id(p) not in own]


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
            from_tool = part.origin is Origin.CAPTION
            yield part
        if type(part) is Attachment and part.position is not None and not from_tool:
            yield part


def _asks(parts: Sequence[Part]) -> bool:
    """Whether user-role content is a prompt, and not something that the host slipped in."""
    origins = [part.origin for part in parts if type(part) is Text]
    if not origins:
        return bool(parts)
    return any(origin not in (Origin.CAPTION, Origin.REMINDER) for origin in origins)


def user_texts(messages: Sequence[Message]) -> list[str]:
    return [part.text for m in messages for part in m.user_parts() if type(part) is Text]


def awaits_result(messages: Sequence[Message]) -> bool:
    """Whether any of their calls has no result among them."""
    answered = {call for m in messages for call in (*m.answers, *m.hosted_answers)}
    return any(call not in answered for m in messages for call in m.calls)
