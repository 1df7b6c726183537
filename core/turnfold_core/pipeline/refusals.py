"""Mends a request that the provider refused for something that turnfold did. Only once."""

import re

from turnfold_core.formats.errors import Cause, cause_of, message_of
from turnfold_core.formats.request import Request
from turnfold_core.pipeline.features import Features
from turnfold_core.pipeline.outgoing import Outgoing
from turnfold_core.pipeline.session import Exchange
from turnfold_core.protocol import (
    OnResponseParams,
    Target,
    TransformRequestParams,
    TransformRequestResult,
)

# Positions and request ids differ between two refusals that have one cause.
_INCIDENTAL = re.compile(r"[\w-]*\d[\w-]*")


class Refusals:
    def __init__(self, features: Features, outgoing: Outgoing) -> None:
        self._features = features
        self._outgoing = outgoing

    async def mend(self, exchange: Exchange, error: object) -> TransformRequestResult | None:
        checkpoints, first = self._features.checkpoints, exchange.retry_of
        cause, gist = cause_of(error), _INCIDENTAL.sub("", message_of(error))
        exchange.is_answered = True
        if exchange.refusal is not None:
            return None
        exchange.refusal = gist
        if first and first.checkpoint_id and not exchange.checkpoint_id and first.refusal == gist:
            checkpoints.reinstate(exchange.session, first.checkpoint_id)
        if cause is Cause.STALE_THINKING:
            return await self._retry(exchange, drop_thinking=True)
        if first or not exchange.checkpoint_id or cause not in (Cause.CHECKPOINT, Cause.UNKNOWN):
            return None
        checkpoints.retire(exchange.session, exchange.endpoint, exchange.history, message_of(error))
        return await self._retry(exchange, drop_thinking=False)

    async def mend_unseen(
        self, params: OnResponseParams, error: object
    ) -> TransformRequestResult | None:
        """The client failed open. The view that was sent before makes its thinking valid again."""
        if params.body is None or cause_of(error) is not Cause.STALE_THINKING:
            return None
        target = {name: getattr(params, name) for name in Target.model_fields}
        session = self._features.sessions[params.session_id or ""]
        refused = self._outgoing.read(
            TransformRequestParams(session_id=session.id, body=params.body, **target), session
        )
        for known in session.exchanges:
            if known.retry_of and _says_the_same(known.sent, refused.history):
                return await self.mend(known, error)
        request = self._features.checkpoints.preview(
            session, refused.endpoint, refused.history
        ).request
        has_view = self._features.services.store.views.find(request).drops_stale
        was_edited = has_view or not _says_the_same(request, refused.history)
        as_before = await self._retry(refused, drop_thinking=False) if was_edited else None
        return as_before or await self._retry(refused, drop_thinking=True)

    async def _retry(
        self, refused: Exchange, *, drop_thinking: bool
    ) -> TransformRequestResult | None:
        """Even where none is given, dropped thinking stays out of the next request."""
        retry = Exchange(
            self._features.sessions.next_request_id(),
            refused.session,
            refused.endpoint,
            refused.at,
            refused.is_side,
            refused.history,
            request=refused.history,
            sent=refused.history,
            retry_of=refused,
        )
        mended = await self._outgoing.send(retry, drop_thinking=drop_thinking)
        if not refused.retry_of and not _says_the_same(retry.sent, refused.sent):
            return mended
        retry.is_answered = True
        self._features.traffic.release(retry)
        return None


def _says_the_same(one: Request, other: Request) -> bool:
    """Keys leave out thinking, and sizes count it."""
    return one.keys == other.keys and one.tokens == other.tokens
