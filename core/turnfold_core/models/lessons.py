"""What a provider's answers have shown about one model, where that differs from what is assumed.

One odd reply must not change a later session, so a lesson counts for as much as its evidence:

    weight 1   a suspicion: an edit stays out of that one session for an hour; a limit does nothing
    weight 2   the provider said so, or it happened twice: it holds for a day
    weight 3   it happened again after that: it holds for a week

When its time is up the thing is tried again, and a request that disproves the lesson deletes it.
A limit that is far too low for the model holds only in the sessions that met it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from math import ceil
from typing import NamedTuple

from turnfold_core.formats.edits import Edit

SUSPECTED, SHOWN = 1, 2
_LIFETIMES = {1: (3600, "an hour"), 2: (86400, "a day"), 3: (7 * 86400, "a week")}
_SESSIONS_KEPT = 16


class Measure(StrEnum):
    """What a lesson with a value is about. Any other is about an `Edit` that does not work."""

    TOKEN_RATIO = "token_ratio"  # its weight is the tokens that it rests on, and it never lapses
    INPUT_LIMIT = "input_limit"
    BYTE_LIMIT = "byte_limit"
    CACHE_SECONDS = "cache_seconds"


class Lesson(NamedTuple):
    topic: str  # a `Measure` or an `Edit`
    value: float = 0
    weight: int = SUSPECTED
    is_plausible: bool = True  # given what is known of the model
    met_at: float = 0  # by the host's clock
    sessions: tuple[str, ...] = ()  # the keys of those that met it

    @property
    def is_general(self) -> bool:
        return self.weight >= SHOWN and self.is_plausible

    @property
    def lifetime_in_words(self) -> str:
        return _LIFETIMES[self.weight][1]

    def seconds_left(self, at: float) -> float:
        """For how long it still changes requests."""
        if self.weight == SUSPECTED and self.value:
            return 0
        return max(0, _LIFETIMES[self.weight][0] - abs(at - self.met_at))

    def holds(self, session: str, at: float) -> bool:
        if self.topic == Measure.TOKEN_RATIO:
            return True
        return bool(self.seconds_left(at)) and (self.is_general or session in self.sessions)

    def after(self, earlier: "Lesson | None") -> "Lesson":
        """With the evidence of an earlier lesson on the topic, where the two agree."""
        if not earlier:
            return self
        if not earlier.value / 2 <= self.value <= earlier.value * 2:
            is_weaker = earlier.seconds_left(self.met_at) and self.weight == SUSPECTED
            return earlier if is_weaker else self
        sessions = tuple(dict.fromkeys((*self.sessions, *earlier.sessions)))[:_SESSIONS_KEPT]
        weight = min(max(self.weight, earlier.weight + 1), max(_LIFETIMES))
        return self._replace(weight=weight, sessions=sessions)

    def reach_in_words(self, at: float) -> str:
        if self.topic == Measure.TOKEN_RATIO:
            return "by the usage that it reports"
        if not (seconds := self.seconds_left(at)):
            return "this changes nothing unless it happens again"
        where = "in every session" if self.is_general else "only in the sessions that met it"
        return f"this holds {where}, and is tried again within {ceil(seconds / 3600)} h"

    def in_words(self) -> str:
        """To follow the model's name."""
        match self.topic:
            case Measure.TOKEN_RATIO:
                return f"counts {self.value:.2f} tokens for each of turnfold's"
            case Measure.INPUT_LIMIT:
                return f"takes no more than {self.value:,.0f} tokens"
            case Measure.BYTE_LIMIT:
                return f"takes no more than {self.value:,.0f} bytes"
            case Measure.CACHE_SECONDS:
                return f"keeps its cache for about {self.value / 60:,.0f} minutes"
        verb = "does not work" if self.weight >= SHOWN else "may not work"
        return f"{verb} with {Edit(self.topic).in_words}"


@dataclass(frozen=True)
class Lessons:
    """Those that hold for one request."""

    token_ratio: float | None = None  # the provider's tokens for each of ours
    input_limit: int | None = None  # in the provider's tokens
    byte_limit: int | None = None
    cache_seconds: float | None = None
    refused: frozenset[Edit] = frozenset()

    @classmethod
    def of(cls, lessons: Iterable[Lesson]) -> "Lessons":
        values = {lesson.topic: lesson.value for lesson in lessons}
        return cls(
            values.get(Measure.TOKEN_RATIO),
            int(values.get(Measure.INPUT_LIMIT, 0)) or None,
            int(values.get(Measure.BYTE_LIMIT, 0)) or None,
            values.get(Measure.CACHE_SECONDS),
            frozenset(edit for edit in Edit if edit in values),
        )
