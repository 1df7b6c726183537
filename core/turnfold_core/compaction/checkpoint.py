"""A compaction's result, and the history that it stands for.

That history is kept as the content keys of its parts, joined end to end. The keys ignore reasoning
and how parts are grouped into messages, so they are the same in every format.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from pydantic import Field
from xxhash import xxh32_hexdigest

from turnfold_core.compaction import restating
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Message, digest
from turnfold_core.formats import api_named
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.protocol import Wire

Kind = Literal["openai-v2", "openai-v1", "anthropic", "model"]

KEY_BYTES = len(digest())


class Owner(NamedTuple):
    """The only place that a native checkpoint may go."""

    provider: str
    api: str
    model: str
    address: str  # hashed, since a URL can hold a key

    @classmethod
    def of(cls, endpoint: Endpoint) -> "Owner":
        return cls(endpoint.provider, endpoint.api.name, endpoint.model, digest(endpoint.url).hex())


class Label(NamedTuple):
    """A checkpoint's id, which tells where it may belong without its being read."""

    length: int  # in bytes, of the keys that the summary covers
    ending: bytes  # the last bytes of those, which rule out most histories at a glance
    chain: str  # all of them, hashed
    phrase_hash: str  # of the summary's longest phrase
    serial: str

    @classmethod
    def parse(cls, checkpoint_id: str) -> "Label":
        length, ending, chain, phrase_hash, serial = checkpoint_id.split("-")
        return cls(int(length, 16), bytes.fromhex(ending), chain, phrase_hash, serial)

    @classmethod
    def of(cls, covered: bytes, phrase_hash: str, serial: str) -> "Label":
        return cls(len(covered), covered[-2:], xxh32_hexdigest(covered), phrase_hash, serial)

    @property
    def id(self) -> str:
        return f"{self.length:x}-{self.ending.hex()}-{self.chain}-{self.phrase_hash}-{self.serial}"

    def opens(self, keys: bytes) -> bool:
        is_likely = keys.startswith(self.ending, self.length - len(self.ending))
        return is_likely and xxh32_hexdigest(keys[: self.length]) == self.chain


class Use(Wire):
    """How one session has been replaying a checkpoint."""

    head: str = ""
    """The key of what last went out in place of the covered messages."""
    stale: int = 0
    """How many of the host's messages are older than that head, and so is their thinking."""
    first_length: int | None = None
    """How many messages the host had when it first sent a request behind the checkpoint."""
    is_repeated: bool = False
    """The first new prompt repeated a covered one, so what looks like kept messages is new."""


class Checkpoint(Wire):
    id: str = Field(pattern=r"^[0-9a-f]{1,12}-[0-9a-f]{4}(-\w+){3}$")
    kind: Kind
    owner: Owner
    summary: str
    """What the host was given."""
    notes: str
    """The summary without the user's words."""
    user_texts: list[str]
    attachments: int
    """How many images and documents the user had attached."""
    window: list[Json]
    """The provider's own items; empty for a model's summary."""
    state: list[Json]
    """Covered system messages, which stop applying behind a signed block."""
    history: str
    """The joined keys in hexadecimal, kept messages included."""
    kept_prompts: list[str]
    kept_thinking_holds: bool
    """Whether the kept messages' thinking is valid straight after the window."""
    restated_tokens: int = 0
    """The room for `user_texts` beside a summary that does not hold them."""
    use: Use = Field(default_factory=Use)

    @property
    def is_opaque(self) -> bool:
        """Such a window covers the kept messages too."""
        return self.kind.startswith("openai")

    @cached_property
    def label(self) -> Label:
        return Label.parse(self.id)

    @cached_property
    def history_keys(self) -> bytes:
        return bytes.fromhex(self.history)

    @cached_property
    def restatement(self) -> str:
        return restating.restatement(self.user_texts, self.restated_tokens)

    @cached_property
    def window_messages(self) -> list[Message]:
        return self._read(self.window)

    @cached_property
    def state_messages(self) -> list[Message]:
        return self._read(self.state)

    def _read(self, items: list[Json]) -> list[Message]:
        return [api_named(self.owner.api).read(Item.of(item)) for item in items]


def joined_keys(messages: Sequence[Message]) -> bytes:
    return b"".join([message.key for message in messages])


def count_within(messages: Sequence[Message], length: int) -> int | None:
    """How many messages make up `length` bytes of keys. None where no cut can be made there."""
    ends = list(accumulate([len(message.key) for message in messages], initial=0))
    count = bisect_left(ends, length)
    if count == len(ends) or ends[count] != length:
        return None
    return None if 0 < count < len(messages) and messages[count].answers else count
