"""A conversation as the requests that its host sent, each message encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.body import History, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Marker
from turnfold_core.formats.base import Api

PAUSE_SECONDS = 10  # between calls, where nothing says when they were made


@dataclass(frozen=True)
class Route:
    """Where calls went, and what their bodies held beside the history."""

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
    length: int
    timestamp: int  # milliseconds since the epoch; no two calls share one
    begins_turn: bool
    reported_tokens: int = 0  # the input, as the provider counted it

    def body(self, unlogged: Json) -> bytes:
        api, marker = self.route.api, self.route.marker
        items = list(self.history[: self.length])
        if marker and api.blocks(last := items[-1].value()):
            items[-1] = Item.of(api.marked(last, marker))
        return jsontext.encode({**self.route.fields, **unlogged, api.history_field: History(items)})


@dataclass
class Recording:
    kind: str
    calls: list[Call] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was followed or assumed
    damage: list[str] = field(default_factory=list)  # lines that could not be read
    compactions: list[int] = field(default_factory=list)  # how many calls came before each
    _now: int | None = None
    _is_prompted: bool = False

    def tick(self, timestamp: str | float | None) -> None:
        """Sets the clock, from ISO 8601 or from milliseconds since the epoch."""
        if isinstance(timestamp, str):
            moment = datetime.fromisoformat(timestamp)
            timestamp = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
        if timestamp is not None:
            self._now = round(timestamp)

    def prompted(self) -> None:
        self._is_prompted = True

    def compacted(self) -> None:
        self.compactions.append(len(self.calls))

    def add_call(self, route: Route, history: Sequence[Item], reported_tokens: int = 0) -> None:
        last = self.calls[-1].timestamp if self.calls else 0
        if self._now is None:
            self.note(f"There is no clock, so calls are taken to be {PAUSE_SECONDS} s apart.")
        at = last + PAUSE_SECONDS * 1000 if self._now is None else max(self._now, last + 1)
        begins_turn = self._is_prompted or not self.calls
        self.calls.append(Call(route, history, len(history), at, begins_turn, reported_tokens))
        self._is_prompted = False

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
