"""Asks a provider to compact a conversation itself."""

from dataclasses import dataclass, field

from turnfold_core.apis.replies import CUT_OFF, FINISHED, Reply, events_of
from turnfold_core.body import Body
from turnfold_core.compaction import wire
from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.checkpoint import Kind
from turnfold_core.contract import Usage
from turnfold_core.jsontext import Json
from turnfold_core.models.caller import PATIENCE_SECONDS, Payer
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import ModelError
from turnfold_core.request import Request
from turnfold_core.services import Services

_STREAM_ATTEMPTS = 3


@dataclass(frozen=True)
class Outcome:
    kind: Kind
    usage: Usage
    notes: str | None = None  # none where the provider's result cannot be read
    window: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class NativeCall:
    services: Services
    artifacts: Artifacts
    payer: Payer
    endpoint: Endpoint
    instructions: str | None

    async def openai_v2(self, view: Request, source: Request) -> Outcome:
        """`source` is `view` before folding, which still has the user's messages as they were."""
        body = wire.openai_v2(view, self.endpoint.model, self.instructions)
        headers = wire.openai_headers(
            view, self.endpoint.base_url, self.endpoint.call_headers, streamed=True
        )
        for _ in range(_STREAM_ATTEMPTS):
            if (reply := await self._post(self.endpoint.url, headers, body)).stop != CUT_OFF:
                break
        blobs = wire.blobs(_finished(reply).items)
        if len(blobs) != 1:
            raise ModelError(f"the reply held {len(blobs)} compaction items, not one")
        window = [*wire.retained(source.messages), *blobs]
        return Outcome(
            "openai-v2", reply.usage, None, window + wire.lost_state(source.messages, window)
        )

    async def openai_v1(self, view: Request, source: Request) -> Outcome:
        body = wire.openai_v1(view, self.endpoint.model, self.instructions)
        headers = wire.openai_headers(
            view, self.endpoint.base_url, self.endpoint.call_headers, streamed=False
        )
        reply = _finished(await self._post(f"{self.endpoint.url}/compact", headers, body))
        if not wire.blobs(reply.items):
            raise ModelError("the reply held no compaction item")
        return Outcome(
            "openai-v1",
            reply.usage,
            None,
            reply.items + wire.lost_state(source.messages, reply.items),
        )

    async def anthropic(self, view: Request) -> Outcome:
        body = wire.anthropic(view, self.endpoint.model, self.instructions)
        headers = self.endpoint.call_headers | wire.anthropic_beta(self.endpoint.headers, view.body)
        try:
            reply = await self._post(self.endpoint.url, headers, body)
        except ModelError as error:
            # Some gateways add context_management to every request that asks for thinking.
            if (
                error.status != 400
                or "context_management" not in str(error)
                or not body.get("thinking")
            ):
                raise
            reply = await self._post(self.endpoint.url, headers, body.without("thinking"))
        if not (block := wire.signed_block(reply.items)) or reply.stop != FINISHED:
            raise ModelError(f"the reply held no compaction block ({reply.stop})")
        window = [{"role": "assistant", "content": [block]}]
        return Outcome("anthropic", reply.usage, str(block["content"]), window)

    async def _post(self, url: str, headers: dict[str, str], body: Body) -> Reply:
        services, session_id = self.services, self.payer.session_id
        self.artifacts.provider_request(session_id, url, headers, body)
        async with services.caller.gate(self.endpoint) as slot:
            try:
                text = await services.http.post(
                    url, headers, body.with_values(slot), seconds=PATIENCE_SECONDS
                )
            except ModelError as error:
                self.artifacts.compact_response(session_id, {"url": url, "error": str(error)})
                raise
        self.artifacts.compact_response(session_id, {"url": url, "events": events_of(text)})
        return services.caller.read(self.payer, self.endpoint, text)


def _finished(reply: Reply) -> Reply:
    if reply.stop != FINISHED:
        raise ModelError(f"the reply did not finish ({reply.stop})")
    return reply
