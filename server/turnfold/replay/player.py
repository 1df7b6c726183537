"""Plays a recording through an engine of its own, as the host would have called it."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

from turnfold.replay.keep_alives import Habits, KeepAlives, WarmedPause
from turnfold.replay.recording import Recording
from turnfold.replay.session import MESSAGES_PER_CALL, PlayedCall, PlayedSession
from turnfold_core import protocol
from turnfold_core.conversation.jsontext import Json
from turnfold_core.engine import Engine
from turnfold_core.formats.base import Unreadable
from turnfold_core.protocol import ModelUsage, Span, UserError
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.warming.eligibility import may_keep_warm

_SAMPLED = (
    f"Past {MESSAGES_PER_CALL:,} messages, only some calls could begin a fold or a re-read; the"
    " others kept the view before them."
)


@dataclass
class Played:
    calls: list[PlayedCall] = field(default_factory=list)
    own_usage: list[ModelUsage] = field(default_factory=list)  # of the compression model
    spans: list[Span] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    reason: str | None = None  # why the last request had nothing folded
    may_keep_warm: bool = False  # whether any of its requests could have had a keep-alive


class _Warnings(Callbacks):
    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings

    def warn(self, text: str) -> None:
        self._warnings.append(text)


def start_engine(settings: Json, callbacks: Callbacks | None = None) -> Engine:
    """One that belongs to no project and stores nothing."""
    options = protocol.InitializationOptions(settings=settings, ephemeral=True)
    return Engine(None, options, callbacks)


async def play(
    recording: Recording, settings: Json, advance: Callable[[], None], habits: Habits | None = None
) -> Played:
    """With `habits`, the cache is kept warm, and they are added to."""
    played = Played()
    has_model = settings["compress"]["model"] != BUILTIN
    # Only a model's failures matter here. Other warnings tell a live user what to do next.
    engine = start_engine(settings, _Warnings(played.warnings if has_model else []))
    keep_alives = KeepAlives(habits) if habits else None
    pauses = _pauses(recording)
    try:
        for number, (start, stop) in enumerate(_between_compactions(recording)):
            calls, pause = recording.calls[start:stop], WarmedPause()
            session = PlayedSession(engine, str(number), recording, calls)
            for at, call in enumerate(calls):
                if has_model and at and call.begins_turn:
                    await session.end_turn()
                one = await session.play(at, pause)
                played.may_keep_warm |= may_keep_warm(session.sent, awaits_tool=call.awaits_tool)
                if keep_alives:
                    requests, seconds = [one.folded, *one.rereads], pauses[start + at]
                    pause = keep_alives.after(
                        session.sent, requests, seconds, awaits_tool=call.awaits_tool
                    )
                played.calls.append(one._replace(keep_alives=pause.keep_alives))
                advance()
                await asyncio.sleep(0)  # or Ctrl-C would wait for the end of the log
            if session.has_skipped:
                recording.note(_SAMPLED)
            spans = await engine.list_spans(protocol.SessionParams(session_id=session.id))
            played.spans += spans.spans
            played.reason = session.reason
        played.own_usage = (await engine.status(protocol.StatusParams())).usage
    except Unreadable as error:
        raise UserError(str(error)) from None
    finally:
        await engine.close()
    return played


def _between_compactions(recording: Recording) -> Iterator[tuple[int, int]]:
    return pairwise(sorted({0, *recording.compactions, len(recording.calls)}))


def _pauses(recording: Recording) -> list[float]:
    """The seconds from each call to the next."""
    times = [call.timestamp / 1000 for call in recording.calls]
    return [later - earlier for earlier, later in pairwise([*times, inf])]
