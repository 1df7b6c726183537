"""The life of a request.

body → read → checkpoint → folded spans → stale thinking, cache markers → traces → slot → body
"""

import time
from dataclasses import replace
from functools import partial

from turnfold_core.formats.base import Unreadable
from turnfold_core.formats.request import Request
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.local import may_be_llama
from turnfold_core.pipeline.features import Features
from turnfold_core.pipeline.session import Exchange, Session
from turnfold_core.protocol import TokenCounts, TransformRequestParams, TransformRequestResult
from turnfold_core.runtime.host import log
from turnfold_core.view.view import apply


class Outgoing:
    def __init__(self, features: Features) -> None:
        self._features = features
        self._services = features.services

    async def transform(self, params: TransformRequestParams) -> TransformRequestResult:
        session = self._features.sessions[params.session_id]
        try:
            return await self.send(self.read(params, session))
        except Unreadable as error:
            reason = str(error)
        except Exception as error:
            log.exception("A request went out untouched")
            reason = f"turnfold failed on this request ({type(error).__name__})"
        if params.kind == "turn":
            self._services.background.later(
                partial(self._features.ledger.record_untouched, session, reason)
            )
        return TransformRequestResult(
            request_id=self._features.sessions.next_request_id(),
            body=params.body,
            headers={},
            changed=False,
            tokens=TokenCounts(before=0, after=0),
            reason=reason,
        )

    def read(self, params: TransformRequestParams, session: Session) -> Exchange:
        endpoint = self._services.registry.destination(params, params.body)
        history = Request.read(endpoint.api, params.body)
        if not history.messages:
            raise Unreadable("the body has no conversation")
        return Exchange(
            self._features.sessions.next_request_id(),
            session,
            endpoint,
            time.time() if params.timestamp is None else params.timestamp / 1000,
            params.kind == "side" or session.is_aside(history),
            history,
            request=history,
            sent=history,
        )

    async def send(
        self, exchange: Exchange, *, drop_thinking: bool = False
    ) -> TransformRequestResult:
        features, session = self._features, exchange.session
        is_self_hosted = may_be_llama(exchange.endpoint)
        if is_self_hosted:
            exchange.endpoint = self._with_servers_window(exchange.endpoint)
        exchange.is_zipped = await features.zipper.applies_to(exchange)
        replayed = features.checkpoints.replay(
            session, exchange.endpoint, exchange.history, is_side=exchange.is_side
        )
        exchange.request, exchange.checkpoint_id = replayed.request, replayed.native_id
        if (
            not exchange.is_side
            and exchange.request.between_turns
            and not (session.main and session.main.ended_turn)
        ):
            features.compression.turn_ended(session)
        last_at = features.ledger.figures(session).at
        stale = range(len(exchange.request.messages)) if drop_thinking else None
        plan = features.compression.view_for(
            exchange, exchange.at - last_at if last_at else 0, stale
        )
        exchange.view = plan.view
        exchange.sent = self.as_sent(exchange, exchange.request)
        features.sessions.hold(exchange)
        slot = (
            await features.traffic.admit(exchange, self._side_urls(exchange))
            if is_self_hosted
            else {}
        )

        history, sent = exchange.history, exchange.sent
        changed = bool(slot) or sent.body is not history.body or sent.messages != history.messages
        body = sent.to_body().with_values(slot) if changed else history.body
        reason = features.compression.writer.problem or plan.reason
        self._services.background.later(partial(self._record, exchange, reason, plan.warning))
        features.artifacts.provider_request(
            session.id, exchange.endpoint.base_url, replayed.headers, body
        )
        return TransformRequestResult(
            request_id=exchange.id,
            body=body,
            headers=replayed.headers,
            changed=changed,
            tokens=TokenCounts(before=history.tokens, after=sent.tokens),
            reason=plan.warning or (None if plan.view.folds else reason),
        )

    def as_sent(self, exchange: Exchange, request: Request) -> Request:
        return self._features.zipper.prepare(exchange, apply(exchange.view, request))

    def _with_servers_window(self, endpoint: Endpoint) -> Endpoint:
        """A llama-server is often started with less context than its model can take."""
        if self._services.settings.current.compress.strategy != "adaptive":
            return endpoint
        windows = (endpoint.context_window, self._features.probes.context_window(endpoint))
        return replace(endpoint, context_window=min(filter(None, windows), default=None))

    def _side_urls(self, exchange: Exchange) -> list[str]:
        """The servers that turnfold itself may call on this request's account."""
        settings, registry = self._services.settings.current, self._services.registry
        compactor_url = settings.reasoning_zip.compactor.base_url or exchange.endpoint.base_url
        urls = [
            registry.base_url_of(settings.compress.model if settings.compress.enabled else None),
            registry.base_url_of(settings.compaction.compaction_model),
            compactor_url if exchange.is_zipped else "",
        ]
        return [url for url in urls if url]

    def _record(self, exchange: Exchange, reason: str | None, warning: str | None) -> None:
        features = self._features
        if exchange.session.first_time("began"):
            features.artifacts.lifecycle(exchange.session.id, "session began")
        if not exchange.is_side and not exchange.retry_of:
            features.ledger.record(exchange, reason, warning)
        if exchange.view.folds:
            features.recall.index_soon(self._services.background)
