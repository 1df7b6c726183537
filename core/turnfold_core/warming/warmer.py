"""Times and sends keep-alives. A session has at most one pause, which its next request ends."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple
from weakref import WeakKeyDictionary

from turnfold_core.conversation.body import Body
from turnfold_core.conversation.message import Message, awaits_result
from turnfold_core.formats import keep_alive
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.http import ModelError
from turnfold_core.protocol import Usage
from turnfold_core.runtime.log import log
from turnfold_core.warming import policy
from turnfold_core.warming.channel import Channel, HostsChannel
from turnfold_core.warming.eligibility import is_hosts_keep_alive, may_keep_warm
from turnfold_core.warming.idle_spells import IdleSpells

_SHORTEST_SLEEP_SECONDS = 5  # the clock may be set by less, while the machine is awake


class _AsSent(NamedTuple):
    """What the host was told to send."""

    body: Body
    headers: Mapping[str, str]
    is_kept_warm: bool  # whether it finds its cache only because of keep-alives


@dataclass
class _Warmth:
    """One session's. It holds no request, and so no key."""

    parent_session_id: str | None
    allowance: policy.Allowance = field(default_factory=policy.Allowance)
    is_ruled_out: bool = False  # its host sends keep-alives itself, or its provider takes none
    request_id: str = ""  # the latest
    pause_ended: asyncio.Event = field(default_factory=asyncio.Event)
    is_long_pause: bool = False  # whether the pause after that request is among the idle spells
    kept: tuple[float, float] = (0, 0)  # the times between which only keep-alives hold its cache


class _OpenPause(NamedTuple):
    """Lives in the task that keeps it warm and nowhere else."""

    sent: Sent
    as_sent: _AsSent
    channel: Channel
    stakes: policy.Stakes
    warmth: _Warmth
    ended: asyncio.Event


class Warmer:
    """`record` bills a keep-alive: it takes the request that was repeated, a time and a usage."""

    def __init__(self, services: Services, record: Callable[[Sent, float, Usage], None]) -> None:
        self._services = services
        self._record = record
        self._spells = IdleSpells(services.store.database)
        self._sessions: WeakKeyDictionary[Session, _Warmth] = WeakKeyDictionary()
        self._unanswered: WeakKeyDictionary[Received, _AsSent] = WeakKeyDictionary()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_at_work(self) -> bool:
        """Whether any keep-alive may still be sent."""
        return bool(self._tasks)

    def request_sent(self, received: Received, body: Body, headers: Mapping[str, str]) -> None:
        """Ends the session's pause. A keep-alive that is on its way is left to finish by itself."""
        if not self._is_on or (received.is_side and not is_hosts_keep_alive(received)):
            return
        self.stop(received.session.id)
        warmth = self._sessions.setdefault(received.session, _Warmth(received.parent_session_id))
        if received.is_side:
            warmth.is_ruled_out = True
            return
        if warmth.is_long_pause:
            self._spells.end(warmth.request_id, received.at)
        expiry, kept_until = warmth.kept
        self._unanswered[received] = _AsSent(body, headers, expiry <= received.at < kept_until)
        warmth.request_id, warmth.pause_ended = received.id, asyncio.Event()
        warmth.is_long_pause, warmth.kept = False, (0, 0)

    def reply_ended(
        self, sent: Sent, usage: Usage, said: Sequence[Message], channel: Channel | None
    ) -> None:
        """Begins a pause after a request that the provider has served."""
        received = sent.received
        if not (as_sent := self._unanswered.pop(received, None)):
            return
        warmth, awaits_tool = self._sessions[received.session], awaits_result(said)
        warmth.allowance.add_request(received.terms, usage, was_kept_warm=as_sent.is_kept_warm)
        is_latest = warmth.request_id == received.id
        if is_latest and not warmth.is_ruled_out and may_keep_warm(sent, awaits_tool=awaits_tool):
            channel = channel or HostsChannel(self._services.http, received.endpoint)
            stakes = policy.Stakes.of(received.terms, usage, awaits_tool=awaits_tool)
            pause = _OpenPause(sent, as_sent, channel, stakes, warmth, warmth.pause_ended)
            self._tasks.add(task := self._services.background.start(self._keep_warm(pause)))
            task.add_done_callback(self._tasks.discard)

    def stop(self, session_id: str) -> None:
        """Ends a session's pause, and its subagents', which may have finished with a tool call."""
        for session, warmth in self._sessions.items():
            if session_id in (session.id, warmth.parent_session_id):
                warmth.pause_ended.set()

    @property
    def _is_on(self) -> bool:
        return self._services.settings.current.cache.keep_warm

    async def _keep_warm(self, pause: _OpenPause) -> None:
        received, stakes, warmth = pause.sent.received, pause.stakes, pause.warmth
        if not await self._falls_due(pause, received.at):
            return
        past = self._spells.seconds(awaits_tool=stakes.awaits_tool)
        self._spells.begin(received.id, received.at, awaits_tool=stakes.awaits_tool)
        warmth.is_long_pause = True
        remaining = policy.keep_alives_for(stakes, warmth.allowance, past)
        while remaining:
            at, remaining = time.time(), remaining - 1
            if not await self._send(pause, at) or pause.ended.is_set():
                return
            warmth.kept = (received.at + stakes.terms.seconds, at + stakes.terms.seconds)
            if remaining and not await self._falls_due(pause, at):
                return

    async def _falls_due(self, pause: _OpenPause, used_at: float) -> bool:
        """Waits until the next keep-alive is due, and says whether it may still be sent."""
        due, slept = used_at + pause.stakes.interval, _seconds_slept()
        with suppress(TimeoutError):
            await asyncio.wait_for(pause.ended.wait(), due - time.time())
        if pause.ended.is_set() or _seconds_slept() - slept > _SHORTEST_SLEEP_SECONDS:
            return False
        is_open = await pause.channel.is_open()
        is_warm = pause.stakes.terms.is_warm(used_at, time.time())
        return is_open and is_warm and not pause.ended.is_set() and self._is_wanted(pause.sent)

    def _is_wanted(self, sent: Sent) -> bool:
        """Whether the user has not switched it off, paused the session or forgotten it since."""
        store, received = self._services.store, sent.received
        self._services.settings.refresh()
        is_paused = store.pauses.covers(received.session.id, received.parent_session_id)
        return self._is_on and not is_paused and bool(store.past_requests.of(received.session.id))

    async def _send(self, pause: _OpenPause, at: float) -> bool:
        """Sends and bills one keep-alive, and says whether it found the cache."""
        endpoint, warmth, usage = pause.sent.received.endpoint, pause.warmth, Usage()
        body = keep_alive.of(endpoint.api, pause.as_sent.body)
        try:
            status, text = await pause.channel.send(endpoint.url, pause.as_sent.headers, body)
            if status == HTTPStatus.OK:
                with suppress(*WRONG_SHAPE, Unreadable):
                    usage = endpoint.api.reply(endpoint.route.events(text)).usage
        except ModelError as error:
            log.info("A keep-alive failed: %s", error)
            return False
        finally:
            warmth.allowance.add_keep_alive(pause.stakes.terms, usage)
            self._record(pause.sent, at, usage)
        if status == HTTPStatus.BAD_REQUEST or usage.output_tokens > 1:
            warmth.is_ruled_out = True
            self._services.callbacks.warn(
                f"{endpoint.name} does not take a request without output, so its cache is not kept"
                " warm in this session."
            )
            return False
        # Other sessions keep the system prompt cached, so reading a little proves nothing.
        return usage.cache_read_tokens > pause.stakes.cached / 2


def _seconds_slept() -> float:
    """Grows while the machine sleeps, when the monotonic clock stands still."""
    return time.time() - time.monotonic()
