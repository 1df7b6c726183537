"""A view: the edits to a history, as a value. Positions count the history's messages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

from turnfold_core.conversation.jsontext import Json
from turnfold_core.view.frame import Form, record

# What a view may add to a request that a provider may turn out not to take.
CLEARING = "clearing"
MARKERS = "markers"


class Fold(NamedTuple):
    """Usually the form stands where its span stood.

    Where a model binds its reasoning to all that came before, nothing can be put there in the
    middle of a turn. The form then goes `at` what was the end of the request when it was made.
    """

    span: range
    form: Form
    at: int | None = None
    is_cleared: bool = False  # the span's messages stay, and the provider clears their results

    @property
    def first_edit(self) -> int:
        return self.at if self.is_cleared and self.at is not None else self.span.start


class Insert(NamedTuple):
    """Text that goes in front of a message."""

    at: int
    text: str


class Balance(NamedTuple):
    """What folding had saved, in uncached input tokens, after the call that changed the view."""

    saved: float = 0
    calls: int = 0


@dataclass(frozen=True)
class View:
    folds: tuple[Fold, ...] = ()  # in the order of their spans
    inserts: tuple[Insert, ...] = ()
    media_from: tuple[int, int] = (0, 0)  # the first tool image to send: its message, and its place
    kept_tools: frozenset[str] = frozenset()  # whose results the provider must not clear
    refused: frozenset[str] = frozenset()  # which of CLEARING and MARKERS the provider refused
    recall: str | None = None
    stale: range = range(0)  # messages whose thinking was written under another view
    drops_stale: bool = False  # once set, it stays: putting thinking back is an edit too
    balance: Balance = Balance()  # noqa: RUF009 (immutable)

    @property
    def folded_to(self) -> int:
        return self.folds[-1].span.stop if self.folds else 0

    @property
    def in_place_to(self) -> int:
        return max((fold.span.stop for fold in self.folds if fold.at is None), default=0)

    @property
    def reach(self) -> int:
        """How many messages a request must have for this view to apply."""
        places = (*(f.at or f.span.stop for f in self.folds), *(i.at for i in self.inserts))
        return max(places, default=0)

    @property
    def has_edits(self) -> bool:
        return bool(self.folds or self.inserts or any(self.media_from) or self.drops_stale)

    def replaces(self, at: int) -> bool:
        """Whether the message there is left out of the request."""
        return any(at in fold.span and not fold.is_cleared for fold in self.folds)

    def first_change(self, earlier: "View") -> int | None:
        """The first message from which the two views send something different."""
        pairs = zip_longest(self.folds, earlier.folds)
        changed = [fold for pair in pairs if pair[0] != pair[1] for fold in pair if fold]
        if self.recall != earlier.recall:
            changed += [*self.folds[:1], *earlier.folds[:1]]
        places = [fold.first_edit for fold in changed if not self._shares(fold, earlier)]
        places += [insert.at for insert in set(self.inserts) ^ set(earlier.inserts)]
        if self.media_from != earlier.media_from:
            places.append(min(self.media_from, earlier.media_from)[0])
        return min(places, default=None)

    def _shares(self, fold: Fold, other: "View") -> bool:
        return self.recall == other.recall and fold in self.folds and fold in other.folds

    def with_stale(self, messages: range) -> "View":
        start = min(self.stale.start, messages.start) if self.stale else messages.start
        return replace(self, stale=range(start, max(self.stale.stop, messages.stop)))

    def unfolded(self) -> "View":
        return replace(self, folds=(), inserts=(), media_from=(0, 0), kept_tools=frozenset())

    def up_to(self, length: int) -> "View":
        """For a request that holds only the first `length` messages."""
        return replace(
            self,
            folds=tuple(fold for fold in self.folds if (fold.at or fold.span.stop) <= length),
            inserts=tuple(insert for insert in self.inserts if insert.at <= length),
        )

    def to_json(self) -> Json:
        """Names each form by its key."""
        return {
            "folds": [
                [f.span.start, f.span.stop, f.form.key, f.at, f.is_cleared] for f in self.folds
            ],
            "inserts": self.inserts,
            "mediaFrom": self.media_from,
            "keptTools": sorted(self.kept_tools),
            "refused": sorted(self.refused),
            "recall": self.recall,
            "stale": (self.stale.start, self.stale.stop),
            "dropsStale": self.drops_stale,
            "balance": self.balance,
        }

    @classmethod
    def from_json(cls, data: Json, form_of: Callable[[str], Form | None]) -> "View":
        """Leaves out a fold whose form is gone."""
        folds, inserts = [], [Insert(*row) for row in data.get("inserts", ())]
        for start, stop, key, *rest in data["folds"]:
            if not (form := form_of(key)):
                continue
            if isinstance(rest[0], str):  # store version 1 kept file text here, to follow the form
                inserts += [Insert(stop, record(rest[0]))] if rest[0] else []
                rest = []
            folds.append(Fold(range(start, stop), form, *rest))
        return cls(
            tuple(folds),
            tuple(inserts),
            tuple(data.get("mediaFrom", (0, 0))),
            frozenset(data.get("keptTools", ())),
            frozenset(data.get("refused", ())),
            data["recall"],
            range(*data["stale"]),
            data["dropsStale"],
            Balance(*data.get("balance", ())),
        )
