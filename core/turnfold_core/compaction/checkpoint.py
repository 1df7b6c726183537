"""A compaction's result, and the history that it stands for."""

from functools import cached_property
from typing import Literal, NamedTuple

from turnfold_core.apis.base import Api
from turnfold_core.body import Item
from turnfold_core.contract import Wire
from turnfold_core.conversation import Message, digest
from turnfold_core.jsontext import Json
from turnfold_core.models.endpoint import Endpoint

Kind = Literal["openai-v2", "openai-v1", "anthropic", "model"]


class Owner(NamedTuple):
    """The only place that a native checkpoint may go."""

    provider: str
    api: str
    model: str
    base_url: str

    @classmethod
    def of(cls, endpoint: Endpoint) -> "Owner":
        return cls(endpoint.provider, endpoint.api.name, endpoint.model, endpoint.url)


class Checkpoint(Wire):
    id: str
    kind: Kind
    owner: Owner
    summary: str
    """Readable by any model."""
    notes: str
    """The summary without the user's words."""
    user_texts: list[str]
    window: list[Json]
    """The provider's own items; empty for a model's summary."""
    state: list[Json]
    """System messages that were among the covered ones, and still apply."""
    length: int
    """How many of the host's messages the summary covers."""
    chain: str
    marks: list[str]
    """One for each message of the host's history at the time, the kept ones included."""
    kept_thinking_holds: bool
    """Whether the kept messages' thinking is still valid after the window."""

    @property
    def is_opaque(self) -> bool:
        return self.kind.startswith("openai")

    def covered(self, *, natively: bool) -> int:
        """OpenAI compacts the kept messages too."""
        return len(self.marks) if natively and self.is_opaque else self.length

    @cached_property
    def _items(self) -> tuple[list[Item], list[Item]]:
        return [Item.of(item) for item in self.window], [Item.of(item) for item in self.state]

    def window_messages(self, api: Api) -> list[Message]:
        return [api.read(item) for item in self._items[0]]

    def state_messages(self, api: Api) -> list[Message]:
        return [api.read(item) for item in self._items[1]] if api.name == self.owner.api else []


def mark(message: Message) -> str:
    return digest(message.key.hex()).hex()[:12]
