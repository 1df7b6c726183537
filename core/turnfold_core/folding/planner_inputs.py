"""What the planner is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from turnfold_core.cache.terms import CacheTerms
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.view.view import Note, View

MID_TURN = "this model binds reasoning to its history, so the view changes only between turns"
FOLDS_REFUSED = "the provider refused a request that turnfold had edited; see `turnfold doctor`"


@dataclass(frozen=True)
class Inputs:
    """Sizes are in our own tokens."""

    settings: CompressSettings
    meters: tuple[CacheTerms, ...]  # a fold must pay by each of them
    is_warm: bool = True  # if not, any edit is free
    has_net_loss: bool = False  # lately, on this model
    limit: int | None = None  # the largest request that the provider takes
    target: int | None = None  # the size that the user wants to stay under
    byte_limit: int | None = None
    only_fits: bool = False  # nothing more is folded unless a limit demands it
    unfolds: bool = False  # whatever that costs, for a retry
    was_refused: bool = False  # this very request, as too large
    is_mid_turn: bool = False  # an edit now would cost the turn in progress its reasoning
    refuses_stale_thinking: bool = False  # as opposed to dropping it silently
    recall: str | None = None
    is_side: bool = False  # it gets the view that was sent, and more folds only to fit
    is_paused: bool = False
    takes_notes: bool = False  # whether a model's notes may stand in this request
    notes: Mapping[str, Note] = field(default_factory=dict)  # by span key


@dataclass(frozen=True)
class Plan:
    view: View
    reason: str | None = None  # why no more is folded
    warning: str | None = None
