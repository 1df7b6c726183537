"""What happens once a provider has answered: the end of a message, and the end of a turn."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Role
from turnfold_core.formats import pi
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.formats.chat import Chat
from turnfold_core.formats.replies import FINISHED, events_of
from turnfold_core.formats.request import Request
from turnfold_core.pipeline.features import Features
from turnfold_core.pipeline.outgoing import Outgoing
from turnfold_core.pipeline.refusals import Refusals
from turnfold_core.pipeline.session import PLACEHOLDER, Exchange, Session
from turnfold_core.protocol import (
    OnMessageEndParams,
    OnMessageEndResult,
    OnResponseParams,
    Target,
    TransformRequestResult,
)

_REPLY_ROLES = ("assistant", "model", None)  # most Responses items have no role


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
        items = params.message if isinstance(params.message, list) else [params.message]
        if not items or any(item.get("role") not in _REPLY_ROLES for item in items):
            return unchanged
        try:
            exchange, is_exact = self._exchange_for(params, items[0])
            self._answered(exchange)
            api = exchange.endpoint.api
            is_pi = len(items) == 1 and pi.recognises(items[0], api.name)
            read, rewritten = (
                (pi.read, pi.with_reasoning) if is_pi else (api.read, api.with_reasoning)
            )
            reply = [read(Item.of(item)) for item in items]
        except (*WRONG_SHAPE, Unreadable):
            return unchanged
        if any(m.role is not Role.ASSISTANT for m in reply) or pi.is_abandoned(items[0]):
            return unchanged
        zipper = self._features.zipper
        if traces := await zipper.zip(exchange, reply, wait=params.wait, is_exact=is_exact):
            items = [
                rewritten(item, lambda text: traces.get(text, text))
                if message.has_reasoning
                else item
                for item, message in zip(items, reply, strict=True)
            ]
        stored = pi.as_sent(items[0], api) if is_pi else items
        exchange.reply = [api.read(Item.of(item)) for item in stored] or exchange.reply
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
        is_zipped = await features.zipper.finish(exchange)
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
        await features.traffic.prefill(
            exchange,
            lambda text: self._outgoing.as_sent(upcoming, exchange.followed_by(text, text)),
            reply_changed=is_zipped,
        )

    async def _read_reply(self, exchange: Exchange, params: OnResponseParams) -> None:
        api, timings, said = exchange.endpoint.api, params.timings, []
        with suppress(*WRONG_SHAPE, Unreadable):
            reply = api.reply(events_of(params.reply or []))
            timings = timings or dict(reply.timings or {})
            if reply.stop == FINISHED:
                said = [api.read(Item.of(item)) for item in reply.items]
        if timings:
            self._features.traffic.observe(exchange, timings)
        exchange.is_answered |= params.reply is not None
        if said and not exchange.is_side:
            exchange.reply = exchange.reply or said  # what `onMessageEnd` gave is what is stored
            await self._features.zipper.zip(exchange, said, wait=False, is_exact=True)
            if not exchange.ended_turn and not any(message.calls for message in said):
                self.turn_end(exchange)

    def _answered(self, exchange: Exchange) -> None:
        exchange.is_answered = True
        self._features.traffic.release(exchange)

    def _exchange_for(self, params: OnMessageEndParams, message: Json) -> tuple[Exchange, bool]:
        """The request that a message answers, and whether that is certain."""
        sessions = self._features.sessions
        session = sessions[params.session_id]
        if params.request_id or not session.main:
            found = sessions.find(params.request_id or "")
            return (found, True) if found else (self._unseen(session, message), False)
        waiting = [e for e in session.exchanges if not e.is_answered and not e.is_side]
        waiting = [e for e in waiting if not any(later.follows(e) for later in waiting)]
        for exchange in waiting:
            self._answered(exchange)  # of several, no later reply can be placed either
        return (waiting[0], True) if len(waiting) == 1 else (session.main, False)

    def _unseen(self, session: Session, message: Json) -> Exchange:
        """Stands in for a request that this process did not see. pi's messages name theirs."""
        target = Target(
            api=message.get("api", Chat.name),
            provider=message.get("provider"),
            model=message.get("model"),
        )
        endpoint = self._services.registry.destination(target, None)
        empty = Request.read(endpoint.api, Body.of({endpoint.api.history_field: []}))
        return Exchange("", session, endpoint, 0, False, empty, request=empty, sent=empty)
