"""What every wire format can do, with the defaults that most of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from turnfold_core import hosts
from turnfold_core.conversation import jsontext, tokens
from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.memo import memoized, remembered
from turnfold_core.conversation.message import (
    Attachment,
    Marker,
    Message,
    Part,
    Role,
    Text,
    digest,
    spelled_out,
)
from turnfold_core.formats import media
from turnfold_core.formats.replies import Reply
from turnfold_core.protocol import ThinkingLevel, Usage

_MARKER_LIFETIMES = {"cache_control": 300, "prompt_cache_breakpoint": 1800}
LIFETIMES = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200, "24h": 86400}

# What reading or editing raises on JSON of the wrong shape.
WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError)

Rewrite = Callable[[str], str]


class Unreadable(Exception):
    """The request must go out untouched; the text says why."""


@dataclass(frozen=True)
class Prompt:
    """One question to a model, as a fresh conversation."""

    system: str
    text: str
    max_tokens: int
    thinking: ThinkingLevel = "off"


class Api(ABC):
    name: str
    path_ending: str  # a pattern for its URLs; what precedes the match is the base URL
    history_field = "messages"
    content_field = "content"
    fixed_fields: tuple[str, ...] = ("tools",)  # what the model reads beside the history
    roles_alternate = False  # whether some servers refuse two user messages in a row
    caches_only_at_markers = False
    marks_results = False  # whether a cache marker can stand on a tool's result
    byte_limit = 50_000_000  # of a request
    page_tokens = 1500  # what a page of a PDF costs, as text and as an image

    # Reading

    def read(self, item: Item) -> Message:
        return _read(item, self)

    def already_read(self, items: Sequence[Item]) -> list[Message | None]:
        """What `read` has given for each, at a fraction of the cost of asking it again."""
        return remembered(_read, items, self)

    @abstractmethod
    def _read(self, item: Item, message: Json) -> Message: ...

    def attachment(self, block: Json, position: int | None = None) -> Attachment:
        """Any block but text, reasoning, a call or a result."""
        kind = str(block.get("type") or next(iter(block), "block"))
        text = jsontext.encode(unmarked(block)).decode()
        if not media.is_media(kind, block):
            size = tokens.count(spelled_out(loaded(block)) if "defer_loading" in text else text)
            return Attachment(kind, text, size, position, call_id=block.get("tool_use_id", ""))
        size = media.tokens_of(text, self.page_tokens)
        return Attachment(kind, f"[{kind} {digest(text).hex()}]", size, position, len(text))

    def holds_history(self, body: Body) -> bool:
        """Whether the provider has part of the history, which the body does not show."""
        return False

    def body_markers(self, body: Body) -> list[Marker]:
        """Markers that the provider places at the end of the request by itself."""
        return []

    def thinks_only_after_reasoning(self, body: Body) -> bool:
        """Whether thinking is switched off for a turn that does not open with reasoning."""
        return False

    def can_clear(self, body: Body) -> bool:
        """Whether the provider can be asked to clear old tool results itself."""
        return False

    def judges_consent(self, body: Body) -> bool:
        """Whether the provider reads the user's messages to decide which calls may run."""
        return False

    def marker_limit(self, body: Body) -> int:
        return 4

    def cache_seconds(self, body: Body) -> int | None:
        """A cache lifetime that the body asks for outside its markers."""
        return None

    def writes_cache(self, body: Body) -> bool:
        """Whether the provider reads only the prefixes that it wrote, though nothing is marked."""
        return False

    def marker_for_forms(self, body: Body) -> Marker | None:
        """A marker for a request without any, where the provider reads only what it has written."""
        return None

    # Writing

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def blocks(self, message: Json) -> list[Json]:
        content = message.get(self.content_field) or []
        return [self.text_block(content)] if isinstance(content, str) else content

    def user_message(self, blocks: Sequence[Json]) -> Json:
        return {"role": "user", self.content_field: list(blocks)}

    def assistant_message(self, text: str) -> Json:
        return {"role": "assistant", self.content_field: [self.text_block(text)]}

    def in_place_of(self, reply: Json, text: str) -> Json:
        """An assistant message with only `text`, which the provider takes where `reply` stood."""
        return self.assistant_message(text)

    def says(self, text: str) -> Json:
        return self.user_message([self.text_block(text)])

    def marked(self, message: Json, marker: Marker) -> Json:
        *blocks, last = self.blocks(message)
        return {**message, self.content_field: [*blocks, {**last, marker.field: marker.value}]}

    def without_markers(self, message: Json) -> Json:
        if not isinstance(content := message.get(self.content_field), list):
            return unmarked(message)
        return {**unmarked(message), self.content_field: [unmarked(block) for block in content]}

    def joined(self, messages: Sequence[Json]) -> Json:
        """Neighbouring user messages as one. Plain strings stay a plain string."""
        fields = {key: value for message in messages for key, value in message.items()}
        contents = [message[self.content_field] for message in messages]
        if all(isinstance(content, str) for content in contents):
            return {**fields, self.content_field: "\n\n".join(contents)}
        return {**fields, self.content_field: [b for m in messages for b in self.blocks(m)]}

    def with_result(self, message: Json, index: int, text: str) -> Json:
        """`message` with `text` as all that its result number `index` holds. It edits in place."""
        holder, field = self._result_in(message, index)
        blocks = holder[field] if isinstance(holder.get(field), list) else []
        markers = {key: b[key] for b in blocks for key in _MARKER_LIFETIMES if key in b}
        holder[field] = [{**self.text_block(text), **markers}] if markers else text
        return message

    def with_notice(self, message: Json, index: int, text: str) -> Json:
        """`message` with `text` at the end of its result number `index`. It edits in place."""
        holder, field = self._result_in(message, index)
        holder[field] = appended(self, holder.get(field), text)
        return message

    def with_opening(self, reply: Json, text: str) -> Json:
        """An assistant message with `text` before its own words, and after its reasoning."""
        if not isinstance(content := reply.get(self.content_field), list):
            return {**reply, self.content_field: f"{text}\n\n{content}" if content else text}
        at = sum(1 for _ in takewhile(_is_reasoning, content))
        return {**reply, self.content_field: [*content[:at], self.text_block(text), *content[at:]]}

    def _result_in(self, message: Json, index: int) -> tuple[Json, str]:
        """The object that holds a result's content, and the content's field."""
        return message, self.content_field

    def without_media(self, message: Json, count: int) -> Json:
        """With a notice in place of each of the first `count` images and documents of its tools."""
        doomed = [one.text for one in self.read(Item.of(message)).tool_media()[:count]]

        def kept(block: Any) -> Any:
            if isinstance(block, list):
                return [kept(element) for element in block]
            if not isinstance(block, dict):
                return block
            if media.is_media(str(block.get("type")), block):
                if (text := self.attachment(block).text) not in doomed:
                    return block
                doomed.remove(text)
                markers = {key: block[key] for key in _MARKER_LIFETIMES if key in block}
                return {**self.text_block(media.LEFT_OUT), **markers}
            return {key: kept(member) for key, member in block.items()}

        edited: Json = kept(message)
        return edited

    @abstractmethod
    def without_reasoning(self, message: Json) -> Json | None:
        """None when nothing else is left of the message."""

    @abstractmethod
    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        """`message` with `rewrite` applied to each piece of its reasoning that is not sealed."""

    @abstractmethod
    def with_instruction(self, body: Json, text: str) -> Json:
        """`body`, which holds only leading system messages, with `text` in its system prompt."""

    # Calling

    @abstractmethod
    def url(self, base_url: str, model: str) -> str: ...

    def models_url(self, base_url: str) -> str:
        return f"{base_url.rstrip('/')}/models"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def question(self, model: str, prompt: Prompt) -> Json:
        """A request body that leaves nothing in the provider's cache."""

    @abstractmethod
    def reply(self, events: Sequence[Json]) -> Reply:
        """Reads a whole reply, given alone, or the events of a streamed one."""

    @abstractmethod
    def usage(self, reported: Json) -> Usage:
        """Reads a reply's usage object."""


@memoized
def _read(item: Item, api: Api) -> Message:
    return api._read(item, item.value())


def _is_reasoning(block: Json) -> bool:
    return bool(block.get("thought")) or "thinking" in block.get("type", "")


def attributed(role: Role, parts: Iterable[Part]) -> Iterable[Part]:
    """Marks the texts that a host has put in the user's role."""
    if role not in (Role.USER, Role.TOOL):
        return parts
    return [Text(p.text, hosts.origin_of(p.text)) if type(p) is Text else p for p in parts]


def loaded(tools: Any) -> Any:
    """Without the tools that the provider keeps from the model until it asks for them."""
    if isinstance(tools, dict) and "tools" in tools:
        return {**tools, "tools": loaded(tools["tools"])}
    if isinstance(tools, list):
        return [loaded(tool) for tool in tools if not is_deferred(tool)]
    return tools


def is_deferred(tool: Any) -> bool:
    return isinstance(tool, dict) and bool(tool.get("defer_loading"))


def markers_in(value: Any) -> Iterator[Marker]:
    if isinstance(value, list):
        for element in value:
            yield from markers_in(element)
    elif isinstance(value, dict):
        yield from markers_in(value.get("content") or value.get("output"))
        for field, seconds in _MARKER_LIFETIMES.items():
            if isinstance(marker := value.get(field), dict):
                yield Marker(field, marker, LIFETIMES.get(marker.get("ttl", ""), seconds))


def unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key not in _MARKER_LIFETIMES}


def text_of(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("text is not a string")
    return value


def parsed_arguments(arguments: Any) -> Any:
    """A call's arguments, which models sometimes leave as broken JSON or free text."""
    try:
        return jsontext.decode(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def output_of(api: Api, content: Any) -> tuple[str, list[Attachment]]:
    """A tool's output: its text, and what else it holds."""
    blocks = api.blocks({api.content_field: [content] if isinstance(content, dict) else content})
    texts = [text_of(block["text"]) for block in blocks if "text" in block]
    return "\n".join(texts), [api.attachment(b) for b in blocks if "text" not in b]


def appended(api: Api, content: Any, text: str) -> str | list[Json]:
    if isinstance(content, list):
        return [*content, api.text_block(text)]
    return f"{content}\n\n{text}" if content else text
