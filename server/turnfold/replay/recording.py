"""A conversation as the calls that its host made, each message encoded once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Marker
from turnfold_core.formats.base import Api

PAUSE_SECONDS = 10  # between calls, where nothing says when they were made
_LATEST_TIMESTAMP = datetime(9000, 1, 1, tzinfo=UTC).timestamp() * 1000


class Billed(NamedTuple):
    """The tokens of one call, by the price that each kind has."""

    uncached: int = 0
    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0
    output: int = 0

    @property
    def input(self) -> int:
        return self.uncached + self.read + self.written + self.written_for_an_hour


@dataclass(frozen=True)
class Route:
    """Where calls went, and what their requests held beside the history."""

    api: Api
    model: str = ""
    provider: str | None = None
    context_window: int | None = None
    fields: Json = field(default_factory=dict)
    marker: Marker | None = None  # which the host moves to the end of each request


@dataclass
class Call:
    route: Route
    history: Sequence[Item]  # shared with later calls, until the host rewrites it
    length: int  # how much of the history it sent; 0 if its request cannot be rebuilt
    timestamp: int  # milliseconds since the epoch
    begins_turn: bool = False
    usage: Billed | None = None  # as the provider reported it
    id: str = ""  # the same in a log that was copied or forked from this one


@dataclass
class Recording:
    agent: str
    project: str | None = None
    title: str = ""  # the first words that the user typed
    is_subagent: bool = False
    calls: list[Call] = field(default_factory=list)
    side_calls: list[Call] = field(default_factory=list)  # billed, but not on the history's path
    compactions: list[int] = field(default_factory=list)  # how many calls came before each
    notes: list[str] = field(default_factory=list)  # what was followed or assumed
    damage: list[str] = field(default_factory=list)  # lines that could not be read
    _now: int | None = None
    _is_prompted: bool = False

    @property
    def has_clock(self) -> bool:
        return self._now is not None

    def tick(self, timestamp: str | float | None) -> None:
        """Sets the clock, from ISO 8601 or from milliseconds since the epoch."""
        if isinstance(timestamp, str):
            moment = datetime.fromisoformat(timestamp)
            timestamp = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
        if timestamp is not None:
            if not 0 <= timestamp <= _LATEST_TIMESTAMP:
                raise ValueError(f"{timestamp} is not a time")
            self._now = round(timestamp)

    def prompted(self) -> None:
        self._is_prompted = True

    def compacted(self) -> None:
        self.compactions.append(len(self.calls))

    def add_call(
        self, route: Route, history: Sequence[Item], usage: Billed | None = None, id: str = ""
    ) -> None:
        """Without a history, the call is only billed."""
        usage = usage if usage and usage.input else None
        if not history:
            if usage:
                self.side_calls.append(Call(route, (), 0, self._now or 0, usage=usage, id=id))
            return
        last = self.calls[-1].timestamp if self.calls else 0
        if self._now is None:
            self.note(f"There is no clock, so calls are taken to be {PAUSE_SECONDS} s apart.")
        at = last + PAUSE_SECONDS * 1000 if self._now is None else max(self._now, last + 1)
        begins_turn = self._is_prompted or not self.calls
        self.calls.append(Call(route, history, len(history), at, begins_turn, usage, id))
        self._is_prompted = False

    def drop_unbilled(self) -> None:
        """Where most of a model's replies have usage, one without was not a call that was paid."""
        counts = Counter((call.route.model, bool(call.usage)) for call in self.calls)
        is_kept = [
            bool(call.usage) or counts[call.route.model, False] >= counts[call.route.model, True]
            for call in self.calls
        ]
        self.compactions = [sum(is_kept[:count]) for count in self.compactions]
        self.calls = [call for call, keep in zip(self.calls, is_kept, strict=True) if keep]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
