"""Mends a request that the provider refused for something that turnfold did. Only once."""

import re

from turnfold_core.apis.errors import Cause, cause_of, message_of
from turnfold_core.apis.families import refuses_stale_thinking
from turnfold_core.contract import (
    OnResponseParams,
    Target,
    TransformRequestParams,
    TransformRequestResult,
)
from turnfold_core.features import Features
from turnfold_core.outgoing import Outgoing
from turnfold_core.session import Exchange


class Refusals:
    def __init__(self, features: Features, outgoing: Outgoing) -> None:
        self._features = features
        self._services = features.services
        self._outgoing = outgoing

    async def mend(self, exchange: Exchange, error: object) -> TransformRequestResult | None:
        checkpoints, session, first = (
            self._features.checkpoints,
            exchange.session,
            exchange.retry_of,
        )
        cause, gist = cause_of(error), re.sub(r"\d+", "", message_of(error))
        exchange.is_answered = True
        if exchange.refusal is not None:
            return None
        exchange.refusal = gist
        if first and first.checkpoint_id and not exchange.checkpoint_id and first.refusal == gist:
            checkpoints.reinstate(session.id, first.checkpoint_id)
        retry = self._again(exchange)
        if cause is Cause.STALE_THINKING:
            # Even where no retry is left, the thinking must stay out of the next request.
            mended = await self._outgoing.send(retry, drop_thinking=True)
            if first:
                self._features.traffic.release(retry)
            return None if first or retry.sent.tokens == exchange.sent.tokens else mended
        if first or not exchange.checkpoint_id or cause not in (Cause.CHECKPOINT, Cause.UNKNOWN):
            return None
        checkpoints.retire(session.id, exchange.checkpoint_id, message_of(error))
        return await self._outgoing.send(
            retry, drop_thinking=refuses_stale_thinking(exchange.endpoint.model)
        )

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
        retry = self._again(refused)
        replayed = self._features.checkpoints.replay(session, retry.endpoint, retry.history)
        has_view = replayed.place or self._services.store.views.find(replayed.request).drops_stale
        return await self._outgoing.send(retry, drop_thinking=not has_view)

    def _again(self, refused: Exchange) -> Exchange:
        return Exchange(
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
