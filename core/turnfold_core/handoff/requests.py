"""One request, before the pipeline's stages and after them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from turnfold_core.cache.terms import CacheTerms
from turnfold_core.conversation.message import Message
from turnfold_core.formats.request import Request
from turnfold_core.handoff.retry import Retry
from turnfold_core.handoff.session import Session
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.routes.sigv4 import Signer
from turnfold_core.view.view import View

PLACEHOLDER = "…"


class Lineage(NamedTuple):
    """Where a request stands among its session's conversations, such as subagents and forks."""

    conversation: str = ""  # an id that lasts across restarts
    previous_at: float | None = None  # the time of the request that this one continues
    forked_from: str | None = None  # a conversation's id, on the first request of a fork
    cached_at: float | None = None  # when this model was last sent it, in whatever session
    is_rewind: bool = False  # the user has gone back to an earlier prompt


@dataclass(frozen=True, eq=False)
class Received:
    """A request as the host gave it."""

    id: str
    session: Session
    endpoint: Endpoint
    at: float  # seconds since the epoch, by the host's clock
    is_side: bool
    history: Request
    lineage: Lineage = field(default_factory=Lineage)
    parent_session_id: str | None = None
    recall: str | None = None  # a tool's name or a command, if the model can recall
    is_paused: bool = False  # the user wants the history whole, as far as the window allows
    warning: str | None = None  # the host's own, for the status
    is_heavy: bool = False  # so long, or so new, that working on it would stall the event loop
    signer: Signer | None = None  # where the host signed it for AWS, which an edit undoes
    is_keep_warm: bool = False  # a side request that only renews the cache
    renews_cache: bool = False  # a side request that repeats its conversation, as those do
    agent: str | None = None  # the host's name
    host_window: int | None = None  # what the host keeps to, where that is not the listed window
    retry: Retry | None = None  # how it is sent again, after a refusal
    has_net_loss: bool = False  # folding has lately cost this user more on this model than it saved

    @cached_property
    def terms(self) -> CacheTerms:
        """What the provider's cache charges, at the API's prices."""
        return self.endpoint.cache_terms(self.history)

    @property
    def meters(self) -> tuple[CacheTerms, ...]:
        """Every set of terms by which the user may be paying: the API's, then a subscription's."""
        if self.endpoint.subscription == "claude":
            return self.terms, self.terms.on_claude_subscription()
        return (self.terms,)

    @property
    def is_warm(self) -> bool:
        """Whether the provider still holds what this conversation last sent it."""
        return self.terms.is_warm(self.lineage.cached_at, self.at)

    @property
    def idle_seconds(self) -> float:
        """The time since this conversation's last request; 0 for its first."""
        previous = self.lineage.previous_at
        return 0 if previous is None else self.at - previous

    def follows(self, earlier: "Received") -> bool:
        """Whether this holds the answer to `earlier`, reported or not."""
        keys = earlier.history.keys
        return self.history.last_reply >= len(keys) and self.history.keys[: len(keys)] == keys


@dataclass(frozen=True, eq=False)
class Sent:
    """What the stages made of a request."""

    received: Received
    replayed: Request  # the history with its checkpoint in place, which the view applies to
    view: View
    request: Request  # as it went to the provider
    checkpoint_id: str | None = None  # of the native checkpoint that it carries
    is_zipped: bool = False  # whether reasoning zip applies to it
    has_traces: bool = False  # or the instruction to reason tersely

    def next_turn(
        self, reply: Sequence[Message], prompt: str = PLACEHOLDER, answer: str = PLACEHOLDER
    ) -> Request:
        """The next turn's request, before folding. `answer` stands in for an unreported reply."""
        replayed, api = self.replayed, self.replayed.api
        if reply and not any(message.calls for message in reply):
            return replayed.with_messages([*replayed.messages, *reply]).extended(api.says(prompt))
        return replayed.extended(api.assistant_message(answer), api.says(prompt))
