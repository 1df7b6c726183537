"""Repairs a request that the provider refused. Each request is retried at most once."""

import re
from dataclasses import dataclass, replace
from http import HTTPStatus

from turnfold_core.compaction.checkpoints import Checkpoints
from turnfold_core.folding.compression import Compression
from turnfold_core.formats.errors import Cause, cause_of, message_of
from turnfold_core.formats.request import Request
from turnfold_core.handoff.outcome import Outcome
from turnfold_core.handoff.requests import Sent
from turnfold_core.pipeline.endings import Endings
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.pipeline.outgoing import Outgoing
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.protocol import (
    OnResponseParams,
    Target,
    TransformRequestParams,
    TransformRequestResult,
)
from turnfold_core.view.view import View

REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

# Positions and request ids differ between two refusals that have one cause.
_INCIDENTAL = re.compile(r"[\w-]*\d[\w-]*")


@dataclass(frozen=True)
class Refusals:
    sessions: OpenSessions
    outgoing: Outgoing
    checkpoints: Checkpoints
    compression: Compression
    endings: Endings

    async def repair(
        self, exchange: Exchange, status: int, error: object
    ) -> TransformRequestResult | None:
        sent, first = exchange.sent, exchange.retry_of
        cause, gist = cause_of(error), _INCIDENTAL.sub("", message_of(error))
        if not exchange.refuse(gist):
            return None
        retired = first.sent.checkpoint_id if first and first.refusal == gist else None
        if retired and not sent.checkpoint_id:
            # The same refusal came without the checkpoint, so that was not the cause.
            self.checkpoints.reinstate(sent.received.session, retired)
        if cause is Cause.STALE_THINKING:
            return await self._retry(exchange, drop_thinking=True)
        if self.compression.learner.from_refusal(sent, status, error):
            return None if first else await self._retry(exchange)
        may_be_checkpoint = cause in (Cause.CHECKPOINT, Cause.UNKNOWN) and sent.checkpoint_id
        if first or status != HTTPStatus.BAD_REQUEST or not may_be_checkpoint:
            return None
        self.checkpoints.retire(sent.received, message_of(error))
        return await self._retry(exchange)

    async def repair_unseen(
        self, params: OnResponseParams, error: object
    ) -> TransformRequestResult | None:
        """The client failed open. The view that was sent before makes its thinking valid again."""
        if params.body is None or cause_of(error) is not Cause.STALE_THINKING:
            return None
        target = {name: getattr(params, name) for name in Target.model_fields}
        received = await self.outgoing.receive(
            TransformRequestParams(session_id=params.session_id or "", body=params.body, **target)
        )
        session, history = received.session, received.history
        for known in self.sessions[session.id].exchanges:
            if known.retry_of and _says_the_same(known.sent.request, history):
                return await self.repair(known, params.status, error)
        refused = Exchange(Sent(received, history, View(), history))
        request = self.checkpoints.preview(session, received.endpoint, history).request
        has_view = self.compression.earlier_view(request).has_edits
        was_edited = has_view or not _says_the_same(request, history)
        as_before = await self._retry(refused) if was_edited else None
        return as_before or await self._retry(refused, drop_thinking=True)

    async def _retry(
        self, refused: Exchange, *, drop_thinking: bool = False
    ) -> TransformRequestResult | None:
        """Even where no retry is given, dropped thinking stays out of the next request."""
        endpoint = self.compression.learner.informed(refused.received.endpoint)
        received = replace(refused.received, id=self.sessions.next_request_id(), endpoint=endpoint)
        retry, result = await self.outgoing.send(received, refused, drop_thinking=drop_thinking)
        if not refused.retry_of and _differs(retry.sent, refused.sent):
            return result
        self.endings.end(retry, Outcome.LOST)
        return None


def _differs(one: Sent, other: Sent) -> bool:
    is_marked_alike = one.request.markers == other.request.markers
    return not (is_marked_alike and _says_the_same(one.request, other.request))


def _says_the_same(one: Request, other: Request) -> bool:
    """Keys leave out thinking, and sizes count it."""
    return one.keys == other.keys and one.tokens == other.tokens
