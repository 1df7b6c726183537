"""What the planner is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from turnfold_core.models.cache_terms import CacheTerms
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.view.frame import Form
from turnfold_core.view.view import View

MID_TURN = "this model binds reasoning to its history, so the view changes only between turns"


@dataclass(frozen=True)
class Inputs:
    """Sizes are in our own tokens."""

    settings: CompressSettings
    terms: CacheTerms
    idle_seconds: float = 0  # since the conversation's last request
    limit: int | None = None  # the largest request that the provider takes
    target: int | None = None  # the size that the user wants to stay under
    byte_limit: int | None = None
    is_mid_turn: bool = False  # an edit now would cost the turn in progress its reasoning
    refuses_stale_thinking: bool = False  # as opposed to dropping it silently
    recall: str | None = None
    is_paused: bool = False
    notes: Mapping[str, Form] = field(default_factory=dict)  # a model's, by span key

    @property
    def is_cold(self) -> bool:
        """Whether the cache has expired, which makes any edit free."""
        return self.idle_seconds >= self.terms.seconds


@dataclass(frozen=True)
class Plan:
    view: View
    reason: str | None = None  # why no more is folded
    warning: str | None = None
