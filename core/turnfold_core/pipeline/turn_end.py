"""Uses the pause after a turn to get the next request ready."""

import asyncio
from dataclasses import dataclass

from turnfold_core.folding.compression import Compression
from turnfold_core.formats.request import Request
from turnfold_core.handoff.services import Services
from turnfold_core.llama.slot_scheduler import SlotScheduler
from turnfold_core.pipeline.announcer import Announcer
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.protocol import OnTurnEndParams, OnTurnEndResult
from turnfold_core.reasoning.zipper import Zipper
from turnfold_core.usage.recorder import Recorder
from turnfold_core.view.apply import apply


@dataclass(frozen=True)
class TurnEnd:
    services: Services
    sessions: OpenSessions
    compression: Compression
    zipper: Zipper
    scheduler: SlotScheduler
    recorder: Recorder
    announcer: Announcer

    async def reported(self, params: OnTurnEndParams) -> OnTurnEndResult:
        opened = self.sessions[params.session_id]
        if not opened.latest:
            self.compression.turn_ended(opened.session)
            return OnTurnEndResult(queued=0)
        queued, work = self.begin(opened.latest)
        if params.wait:
            await asyncio.wait([work])
            self.announcer.flush()  # the host hears of the result before the reply
        return OnTurnEndResult(queued=queued)

    def begin(self, exchange: Exchange) -> tuple[int, asyncio.Task[None]]:
        """How many spans were queued, and the work that readies the next request."""
        exchange.end_turn()
        self.recorder.turn_ended(exchange.received.session)
        self.scheduler.release(exchange.received, by_reply=False)
        if queued := self.compression.prewarm(exchange.sent, exchange.reply):
            self.services.announce(exchange.received.session.id)
        return queued, self.services.background.start(self._ready_next(exchange))

    async def _ready_next(self, exchange: Exchange) -> None:
        sent, received = exchange.sent, exchange.received
        reply_changed = await self.zipper.finish(received)
        await self.compression.writer.idle()
        if not self._is_latest(exchange):
            return
        view = await self.compression.next_view(sent, exchange.reply)
        if not self._is_latest(exchange):
            return
        is_new = view.first_change(sent.view) is not None
        if is_new and self.compression.is_predictable:
            self.recorder.look_ahead(received, view, sent.next_turn(exchange.reply))

        def upcoming(stand_in: str) -> Request:
            folded = apply(view, sent.next_turn(exchange.reply, stand_in, stand_in))
            return self.zipper.prepare(received, folded, is_zipped=sent.is_zipped)

        await self.scheduler.prefill(sent, upcoming, reply_changed=reply_changed)

    def _is_latest(self, exchange: Exchange) -> bool:
        """A newer request takes over the session's figures, and the server's cache."""
        opened = self.sessions.get(exchange.received.session.id)
        return opened is not None and opened.latest is exchange
