"""What happens once a provider has answered: the end of a message, and the end of a turn."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from turnfold_core.apis.base import WRONG_SHAPE, Api, Unreadable
from turnfold_core.apis.pi import PiBlocks
from turnfold_core.apis.replies import FINISHED, events_of
from turnfold_core.body import Item
from turnfold_core.contract import (
    OnMessageEndParams,
    OnMessageEndResult,
    OnResponseParams,
    TransformRequestResult,
)
from turnfold_core.conversation import Message, Role
from turnfold_core.features import Features
from turnfold_core.outgoing import Outgoing
from turnfold_core.refusals import Refusals
from turnfold_core.session import PLACEHOLDER, Exchange


class Incoming:
    def __init__(self, features: Features, outgoing: Outgoing) -> None:
        self._features = features
        self._services = features.services
        self._outgoing = outgoing
        self._refusals = Refusals(features, outgoing)

    async def response(self, params: OnResponseParams) -> TransformRequestResult | None:
        """The request to send once instead, if a refusal can be mended."""
        exchange = self._features.sessions.find(params.request_id or "")
        if exchange:
            self._features.traffic.release(exchange)
        if params.status == 400:
            error = params.error or params.reply
            with suppress(Unreadable):
                return await (
                    self._refusals.mend(exchange, error)
                    if exchange
                    else self._refusals.mend_unseen(params, error)
                )
        elif exchange and 200 <= params.status < 300:
            await self._read_reply(exchange, params)
        elif exchange:
            exchange.is_answered = True
        return None

    async def message_end(self, params: OnMessageEndParams) -> OnMessageEndResult:
        unchanged = OnMessageEndResult(message=params.message, changed=False)
        exchange, is_exact = self._exchange_for(params)
        if not exchange:
            return unchanged
        items = params.message if isinstance(params.message, list) else [params.message]
        api = exchange.endpoint.api
        try:
            reader = (
                PiBlocks() if len(items) == 1 and PiBlocks.recognises(items[0], api.name) else api
            )
            reply = [reader.read(Item.of(item)) for item in items]
        except (*WRONG_SHAPE, Unreadable):
            return unchanged
        if not any(message.role is Role.ASSISTANT for message in reply):
            return unchanged
        exchange.is_answered = True
        self._features.traffic.release(exchange)
        traces = await self._zip(exchange, reply, wait=params.wait, is_exact=is_exact)
        if traces:
            items = [
                reader.with_reasoning(item, lambda text: traces.get(text, text))
                if message.has_reasoning
                else item
                for item, message in zip(items, reply, strict=True)
            ]
            reply = [reader.read(Item.of(item)) for item in items]
        exchange.reply = reply if reader is api else _in_format(api, reply[0])
        message = items if isinstance(params.message, list) else items[0]
        return OnMessageEndResult(message=message, changed=bool(traces))

    def turn_end(self, exchange: Exchange) -> tuple[int, asyncio.Task[None]]:
        """How many spans were queued, and the work that readies the next request."""
        exchange.ended_turn = exchange.is_answered = True
        self._features.traffic.release(exchange, by_reply=False)
        queued = self._features.compression.prewarm(exchange)
        if queued:
            self._services.announce(exchange.session.id)
        return queued, self._services.background.start(self._ready_next(exchange))

    async def _ready_next(self, exchange: Exchange) -> None:
        features = self._features
        await features.zipper.idle()
        await features.compression.writer.idle()
        if exchange.session.main is not exchange:
            return
        self._services.background.catch_up()
        upcoming = replace(exchange, view=features.compression.next_view(exchange))
        is_new = upcoming.view.first_change(exchange.view) is not None
        if is_new and self._services.settings.current.compress.strategy == "turns":
            features.ledger.look_ahead(
                exchange.session, upcoming.view, exchange.followed_by(PLACEHOLDER)
            )
        if is_new or exchange.trace_changes_prompt:
            await features.local.prefill(
                exchange,
                lambda text: self._outgoing.as_sent(upcoming, exchange.followed_by(text, text)),
            )

    async def _read_reply(self, exchange: Exchange, params: OnResponseParams) -> None:
        api, timings = exchange.endpoint.api, params.timings
        with suppress(*WRONG_SHAPE, Unreadable):
            reply = api.reply(events_of(params.reply or []))
            if timings := timings or reply.timings:
                self._features.traffic.observe(exchange, timings)
            if params.reply is None:
                return
            exchange.is_answered = True
            if reply.stop == FINISHED and not exchange.is_side and not exchange.reply:
                exchange.reply = [api.read(Item.of(item)) for item in reply.items]
                await self._zip(exchange, exchange.reply, wait=False, is_exact=True)
                if not any(message.calls for message in exchange.reply):
                    self.turn_end(exchange)

    async def _zip(
        self, exchange: Exchange, reply: list[Message], *, wait: bool, is_exact: bool
    ) -> dict[str, str]:
        if exchange.is_side:
            return {}
        return await self._features.zipper.zip(exchange, reply, wait=wait, is_exact=is_exact)

    def _exchange_for(self, params: OnMessageEndParams) -> tuple[Exchange | None, bool]:
        """The request that a message answers, and whether that is certain."""
        sessions = self._features.sessions
        if params.request_id:
            return sessions.find(params.request_id), True
        session = sessions[params.session_id]
        waiting = [e for e in session.exchanges if not e.is_answered and not e.is_side]
        # A request that a later one extends was answered without our being told.
        waiting = [e for e in waiting if not any(_extends(later, e) for later in waiting)]
        for exchange in waiting[:-1]:
            exchange.is_answered = True
            self._features.traffic.release(exchange)
        return session.main, len(waiting) == 1


def _extends(later: Exchange, earlier: Exchange) -> bool:
    keys = earlier.history.keys
    return later.history.last_reply >= len(keys) and later.history.keys[: len(keys)] == keys


def _in_format(api: Api, reply: Message) -> list[Message]:
    """pi's answer as the next request will hold it. A reply with calls is known only by then."""
    if reply.calls or not reply.text:
        return []
    return [api.read(Item.of(api.assistant_message(reply.text)))]
