"""What the planner is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.view import frame
from turnfold_core.view.frame import Form
from turnfold_core.view.view import View

MID_TURN = "this model binds reasoning to its history, so the view changes only between turns"


@dataclass(frozen=True)
class Situation:
    settings: CompressSettings
    terms: CacheTerms
    stored: Callable[[str], Form | None]  # by span key
    idle_seconds: float = 0  # since the conversation's last request
    window: int | None = None
    must_wait: bool = False  # reasoning is bound to its history, and a turn is in progress
    recall: str | None = None
    opens_with_reasoning: bool = False  # what is left of the turn must, or thinking stops

    @property
    def is_cold(self) -> bool:
        """Whether the cache has expired, which makes any edit free."""
        return self.idle_seconds >= self.terms.seconds


@dataclass(frozen=True)
class Plan:
    view: View
    jobs: tuple[range, ...] = ()  # spans for the compression model
    reason: str | None = None  # why no more is folded
    warning: str | None = None
    is_urgent: bool = False  # the context window demands this view


def room_in(conversation: Conversation, span: range) -> int:
    """The size that a form must stay under to be smaller than its span."""
    return conversation.foldable_size(span) - frame.PREFACE_TOKENS
