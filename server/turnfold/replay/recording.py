"""A conversation as the calls that its host made, each message encoded once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby, takewhile
from typing import NamedTuple

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Marker, Message, Role, awaits_result
from turnfold_core.formats.base import Api
from turnfold_core.protocol import Subscription, Usage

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

    @property
    def usage(self) -> Usage:
        return Usage(
            input_tokens=self.uncached,
            output_tokens=self.output,
            cache_read_tokens=self.read,
            cache_write_tokens=self.written + self.written_for_an_hour,
            hour_cache_write_tokens=self.written_for_an_hour,
        )


@dataclass(frozen=True)
class LoggedTarget:
    """Where calls went, and what their requests held beside the history."""

    api: Api
    model: str = ""
    provider: str | None = None
    context_window: int | None = None
    fields: Json = field(default_factory=dict)
    marker: Marker | None = None  # which the host moves to the end of each request


@dataclass
class LoggedCall:
    target: LoggedTarget
    history: Sequence[Item]  # shared with later calls, until the host rewrites it
    length: int  # how much of the history it sent; 0 if its request cannot be rebuilt
    timestamp: int  # milliseconds since the epoch
    begins_turn: bool = False
    usage: Billed | None = None  # as the provider reported it
    id: str = ""  # the same in a log that was copied or forked from this one

    def replies(self) -> Iterator[list[Message]]:
        """The messages of its reply, and then of each later one in the same turn."""
        places = range(self.length, len(self.history))
        later = (self.target.api.read(self.history[at]) for at in places)
        turn = takewhile(lambda message: not message.is_prompt, later)
        runs = groupby(turn, lambda message: message.role is Role.ASSISTANT)
        return (list(messages) for is_reply, messages in runs if is_reply)

    @property
    def reply(self) -> list[Message]:
        return next(self.replies(), [])

    @property
    def awaits_tool(self) -> bool:
        return awaits_result(self.reply)

    def continues(self, earlier: "LoggedCall") -> bool:
        """Whether it sent all that `earlier` did, to the same model."""
        return self.history is earlier.history and self.target.model == earlier.target.model


@dataclass
class Recording:
    agent: str
    project: str | None = None
    title: str = ""  # the first words that the user typed
    is_subagent: bool = False
    session_id: str = ""  # which its subagents share, where the log says
    subscription: Subscription | None = None  # the plan that the log shows, or suggests
    warms_itself: bool = False  # its host has keep-alives of its own, so turnfold sends none
    calls: list[LoggedCall] = field(default_factory=list)
    side_calls: list[LoggedCall] = field(default_factory=list)  # billed, but off the history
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
        self,
        target: LoggedTarget,
        history: Sequence[Item],
        usage: Billed | None = None,
        id: str = "",
    ) -> None:
        """Without a history, the call is only billed."""
        usage = usage if usage and usage.input else None
        if not history:
            if usage:
                self.side_calls.append(
                    LoggedCall(target, (), 0, self._now or 0, usage=usage, id=id)
                )
            return
        last = self.calls[-1].timestamp if self.calls else 0
        if self._now is None:
            self.note(f"There is no clock, so calls are taken to be {PAUSE_SECONDS} s apart.")
        at = last + PAUSE_SECONDS * 1000 if self._now is None else max(self._now, last + 1)
        begins_turn = self._is_prompted or not self.calls
        self.calls.append(LoggedCall(target, history, len(history), at, begins_turn, usage, id))
        self._is_prompted = False

    def drop_unbilled(self) -> None:
        """Where most of a model's replies have usage, one without was not a call that was paid."""
        counts = Counter((call.target.model, bool(call.usage)) for call in self.calls)
        is_kept = [
            bool(call.usage) or counts[call.target.model, False] >= counts[call.target.model, True]
            for call in self.calls
        ]
        self.compactions = [sum(is_kept[:count]) for count in self.compactions]
        self.calls = [call for call, keep in zip(self.calls, is_kept, strict=True) if keep]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
