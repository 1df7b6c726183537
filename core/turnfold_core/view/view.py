"""A view: the edits to a history, as a value. Positions count the history's messages."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.memo import Memos

ID_LENGTH = 10


class Place(NamedTuple):
    """Where a tool's result is: in which message, and which of that message's results."""

    at: int
    nth: int = 0


class Shape(StrEnum):
    """What a fold takes out, and where its form goes."""

    SHORTENED = "shortened"  # the form replaces `result`
    RESTORED = "restored"  # likewise, but it brings back the folded text that `result` points to
    CLEARED = "cleared"  # the provider clears `result`; the form ends the result at `anchor`
    OMITTED = "omitted"  # the span's messages go; the form ends the result at `anchor`
    REPLY = "reply"  # the span's messages go; the form is an assistant message in their place
    NOTE = "note"  # the span's messages go; the form is a user message in their place


class Fold(NamedTuple):
    """A span, and the form that stands for it."""

    shape: Shape
    id: str  # empty where nothing is left out
    span: range
    form: str
    result: Place | None = None
    anchor: Place | None = None
    kept: tuple[int, ...] = ()  # the span's messages that are sent all the same
    remarks: tuple[int, ...] = ()  # those whose calls go, and whose words join the next reply
    model: str | None = None  # that wrote a note

    @property
    def removed(self) -> list[int]:
        """The messages that are not sent."""
        return [] if self.result else [at for at in self.span if at not in self.kept]

    @property
    def first_edit(self) -> int:
        """The first message that goes out differently. Clearing edits none but the anchor."""
        if not self.anchor:
            return self.span.start
        is_cleared = self.shape is Shape.CLEARED
        return self.anchor.at if is_cleared else min(self.anchor.at, self.span.start)

    @property
    def reach(self) -> int:
        """How many messages a request must have for this fold to apply."""
        return max(self.span.stop, self.anchor.at + 1) if self.anchor else self.span.stop


class Note(NamedTuple):
    """What a compression model wrote on a turn."""

    key: str  # of the turn's content
    text: str
    model: str


class Balance(NamedTuple):
    """What folding had saved, in uncached input tokens, after the call that changed the view."""

    saved: float = 0
    calls: int = 0


class Marks(NamedTuple):
    """The lengths of the prefixes that the provider is asked to keep cached."""

    lasting: tuple[int, ...] = ()  # where later folds will begin, the most useful first
    reused: int = 0  # what the request that changed the view could still read
    changed_at: int = 0  # that request's length


@dataclass(frozen=True)
class View:
    folds: tuple[Fold, ...] = ()  # in the order in which they were made
    media_from: tuple[int, int] = (0, 0)  # the first tool image to send: its message, and its place
    kept_tools: frozenset[str] = frozenset()  # whose results the provider must not clear
    refused: frozenset[str] = frozenset()  # the `Edit`s that the provider does not take
    stale: range = range(0)  # messages whose thinking was written under another view
    drops_stale: bool = False  # once set, it stays: putting thinking back is an edit too
    rereads: tuple[Place, ...] = ()  # results that brought back what a fold had removed
    floor: int = 0  # the tokens that the last squeeze left, without the recent steps
    marks: Marks = Marks()  # noqa: RUF009 (immutable)
    balance: Balance = Balance()  # noqa: RUF009 (immutable)
    memos: Memos = field(default_factory=dict, init=False, compare=False, repr=False)

    @cached_property
    def spans(self) -> list[Fold]:
        """The folds that leave something out, in the history's order."""
        folds = (fold for fold in self.folds if fold.id and self._is_own_span(fold))
        return sorted(folds, key=lambda fold: fold.result or Place(fold.span.start))

    @cached_property
    def span_ids(self) -> list[str]:
        return list(dict.fromkeys(fold.id for fold in self.spans))

    @cached_property
    def by_result(self) -> dict[Place, Fold]:
        """The first fold of each result. Clearing may be asked for on top of it."""
        return {fold.result: fold for fold in reversed(self.folds) if fold.result}

    @cached_property
    def removed(self) -> frozenset[int]:
        """The messages that are not sent."""
        return frozenset(at for fold in self.folds for at in fold.removed)

    @cached_property
    def moves(self) -> list[Fold]:
        """The folds that do more than rewrite one result."""
        return [f for f in self.folds if f.shape not in (Shape.SHORTENED, Shape.RESTORED)]

    @cached_property
    def cleared(self) -> list[Place]:
        return [fold.result for fold in self.folds if fold.result and fold.shape is Shape.CLEARED]

    @cached_property
    def reach(self) -> int:
        """How many messages a request must have for this view to apply."""
        ends = [fold.reach for fold in self.folds] + [place.at + 1 for place in self.rereads]
        return max(ends, default=0)

    @property
    def has_edits(self) -> bool:
        return bool(self.folds or any(self.media_from) or self.drops_stale)

    def hides(self, place: Place) -> bool:
        """Whether the model no longer reads that result whole."""
        fold = self.by_result.get(place)
        return place.at in self.removed or bool(fold and fold.shape is not Shape.RESTORED)

    def first_change(self, earlier: "View") -> int | None:
        """The first message from which the two views send something different."""
        changed = () if self.folds is earlier.folds else set(self.folds) ^ set(earlier.folds)
        places = [fold.first_edit for fold in changed]
        if self.media_from != earlier.media_from:
            places.append(min(self.media_from, earlier.media_from)[0])
        return min(places, default=None)

    def with_stale(self, messages: range) -> "View":
        start = min(self.stale.start, messages.start) if self.stale else messages.start
        return replace(self, stale=range(start, max(self.stale.stop, messages.stop)))

    def unfolded(self) -> "View":
        return replace(self, folds=(), media_from=(0, 0), kept_tools=frozenset(), marks=Marks())

    def _is_own_span(self, fold: Fold) -> bool:
        return not fold.result or self.by_result[fold.result] is fold

    def to_json(self) -> Json:
        return {
            "folds": [fold._replace(span=_ends(fold.span)) for fold in self.folds],
            "mediaFrom": self.media_from,
            "keptTools": sorted(self.kept_tools),
            "refused": sorted(self.refused),
            "stale": _ends(self.stale),
            "dropsStale": self.drops_stale,
            "rereads": self.rereads,
            "floor": self.floor,
            "marks": self.marks,
            "balance": self.balance,
        }

    @classmethod
    def from_json(cls, data: Json) -> "View":
        lasting, *marks = data["marks"]
        return cls(
            tuple(_fold(*row) for row in data["folds"]),
            tuple(data["mediaFrom"]),
            frozenset(data["keptTools"]),
            frozenset(data["refused"]),
            range(*data["stale"]),
            data["dropsStale"],
            tuple(Place(*place) for place in data["rereads"]),
            data["floor"],
            Marks(tuple(lasting), *marks),
            Balance(*data["balance"]),
        )


def _ends(span: range) -> Any:
    return span.start, span.stop


def _fold(shape: str, fold_id: str, span: Any, form: str, *rest: Any) -> Fold:
    result, anchor = (Place(*place) if place else None for place in rest[:2])
    kept, remarks, model = rest[2:]
    places = result, anchor, tuple(kept), tuple(remarks)
    return Fold(Shape(shape), fold_id, range(*span), form, *places, model)
