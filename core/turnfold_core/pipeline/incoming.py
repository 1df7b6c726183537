"""What happens once a provider has answered: its response, and the message that the host stores."""

from contextlib import suppress
from dataclasses import dataclass

from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Message, Role
from turnfold_core.folding.compression import Compression
from turnfold_core.formats import pi
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.formats.chat import Chat
from turnfold_core.formats.replies import CUT_OFF, FINISHED, Reply
from turnfold_core.formats.request import Request
from turnfold_core.handoff.outcome import Outcome
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.session import Session
from turnfold_core.llama.slot_scheduler import SlotScheduler
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.registry import Registry
from turnfold_core.pipeline.endings import Endings, outcome_of
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.pipeline.refusals import Refusals, is_refusal
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.pipeline.turn_end import TurnEnd
from turnfold_core.protocol import (
    OnMessageEndParams,
    OnMessageEndResult,
    OnResponseParams,
    OnResponseResult,
    Target,
)
from turnfold_core.reasoning.zipper import Zipper
from turnfold_core.view.view import View
from turnfold_core.warming.channel import Channel
from turnfold_core.warming.warmer import Warmer

_REPLY_ROLES = ("assistant", "model", None)  # most Responses items have no role


@dataclass(frozen=True)
class Incoming:
    registry: Registry
    sessions: OpenSessions
    refusals: Refusals
    turn_end: TurnEnd
    compression: Compression
    zipper: Zipper
    scheduler: SlotScheduler
    endings: Endings
    warmer: Warmer

    async def response(self, params: OnResponseParams, channel: Channel | None) -> OnResponseResult:
        """Gives the request to send once instead, if a refusal can be repaired."""
        exchange, error = self.sessions.find(params.request_id), params.error or params.reply
        if not is_refusal(params.status, error):
            if exchange:
                await self._answered(exchange, params, channel)
            return OnResponseResult()
        if exchange:
            self.endings.end(exchange, Outcome.REFUSED)
        with suppress(Unreadable):
            return await (
                self.refusals.repair(exchange, params.status, error)
                if exchange
                else self.refusals.repair_unseen(params, error)
            )
        return OnResponseResult()

    async def message_end(self, params: OnMessageEndParams) -> OnMessageEndResult:
        unchanged = OnMessageEndResult(message=params.message, changed=False)
        items = params.message if isinstance(params.message, list) else [params.message]
        if not items or any(item.get("role") not in _REPLY_ROLES for item in items):
            return unchanged
        try:
            exchange, is_exact = self._exchange_for(params, items[0])
            self._close(exchange)
            api = exchange.received.endpoint.api
            is_pi = len(items) == 1 and pi.recognises(items[0], api.name)
            read, rewritten = (
                (pi.read, pi.with_reasoning) if is_pi else (api.read, api.with_reasoning)
            )
            reply = [read(Item.of(item)) for item in items]
            if is_pi and is_exact:
                told = Reply(usage=pi.usage(items[0]))
                outcome = outcome_of(told, is_served=not pi.is_abandoned(items[0]))
                self.endings.end(exchange, outcome, told)
        except (*WRONG_SHAPE, Unreadable):
            return unchanged
        if any(m.role is not Role.ASSISTANT for m in reply) or pi.is_abandoned(items[0]):
            return unchanged
        traces = await self.zipper.zip(
            exchange.received, reply, wait=params.wait, is_exact=is_exact
        )
        if traces:
            items = [
                rewritten(item, lambda text: traces.get(text, text))
                if message.has_reasoning
                else item
                for item, message in zip(items, reply, strict=True)
            ]
        stored = pi.as_sent(items[0], api) if is_pi else items
        exchange.host_stored([api.read(Item.of(item)) for item in stored])
        message = items if isinstance(params.message, list) else items[0]
        return OnMessageEndResult(message=message, changed=bool(traces))

    async def _answered(
        self, exchange: Exchange, params: OnResponseParams, channel: Channel | None
    ) -> None:
        """Takes any response but a refusal, or word that there was none."""
        sent, received = exchange.sent, exchange.received
        reply, said = _read_reply(received.endpoint, params)
        is_ok = 200 <= params.status < 300
        is_cut_off = params.reply is not None and reply.stop == CUT_OFF
        outcome = outcome_of(reply, is_served=is_ok and not is_cut_off)
        self.endings.end(exchange, outcome, reply)
        if not is_ok:
            exchange.close()
            return
        self.warmer.reply_ended(sent, reply.usage, said, channel)
        if timings := params.timings or reply.timings:
            self.scheduler.observe(sent, timings)
        if outcome.is_billed:
            self.refusals.served(exchange)
            self.compression.learner.from_reply(sent, reply, exchange.edits)
        if params.reply is not None:
            exchange.provider_replied(said)
        if said and not received.is_side:
            await self.zipper.zip(received, said, wait=False, is_exact=True)
            if not exchange.has_ended_turn and not any(message.calls for message in said):
                self.turn_end.begin(exchange)

    def _close(self, exchange: Exchange) -> None:
        exchange.close()
        self.scheduler.release(exchange.received)

    def _exchange_for(self, params: OnMessageEndParams, message: Json) -> tuple[Exchange, bool]:
        """The request that a message answers, and whether that is certain."""
        opened = self.sessions[params.session_id]
        if params.request_id or not opened.latest:
            found = self.sessions.find(params.request_id)
            return (found, True) if found else (self._unseen(opened.session, message), False)
        waiting = [e for e in opened.exchanges if e.is_waiting and not e.received.is_side]
        waiting = [e for e in waiting if not any(o.received.follows(e.received) for o in waiting)]
        for exchange in waiting:
            self._close(exchange)  # of several, no later reply can be placed either
        return (waiting[0], True) if len(waiting) == 1 else (opened.latest, False)

    def _unseen(self, session: Session, message: Json) -> Exchange:
        """Stands in for a request that this process did not see. pi's messages name theirs."""
        target = Target(
            api=message.get("api", Chat.name),
            provider=message.get("provider"),
            model=message.get("model"),
        )
        endpoint = self.registry.destination(target, None)
        empty = Request.read(endpoint.api, Body.of({endpoint.api.history_field: []}))
        return Exchange(
            Sent(Received("", session, endpoint, 0, False, empty), empty, View(), empty)
        )


def _read_reply(endpoint: Endpoint, params: OnResponseParams) -> tuple[Reply, list[Message]]:
    """The reply, and its messages if it is whole. Some hosts report nothing but the usage."""
    api, reply = endpoint.api, Reply()
    with suppress(*WRONG_SHAPE, Unreadable):
        if params.reply is None:
            return Reply(usage=api.usage(params.usage or {})), []
        reply = api.reply(endpoint.route.events(params.reply))
        if reply.stop == FINISHED:
            return reply, [api.read(Item.of(item)) for item in reply.items]
    return reply, []
