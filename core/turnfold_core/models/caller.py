"""turnfold's own questions to a model, over HTTP or through the host."""

import asyncio
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import WRONG_SHAPE, Prompt, Unreadable
from turnfold_core.formats.replies import FINISHED, Reply, events_of
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import RETRIES, Http, ModelError
from turnfold_core.protocol import CompleteParams, Feature, Usage, UserError
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.runtime.masking import mask

PATIENCE_SECONDS = 300
# Many servers report a refusal as an ordinary, finished reply.
_APOLOGY = re.compile(
    r"(?is)(?:(?:I.m |I am )?sorry|I apologi[sz]e)?[,.]?\s*(?:but )?"
    r"I(?: can.?t| cannot| won.t|.m (?:unable|not able) to| am (?:unable|not able) to)"
    r" (?:help|assist|comply|fulfil|do that|summari[sz]e).{0,200}"
)

# Waits until a local server may be called, and gives the fields that keep the call in its slot.
Gate = Callable[[Endpoint], AbstractAsyncContextManager[Json]]
RecordUsage = Callable[[str, Feature, str, Usage], None]


class Declined(ModelError):
    """The call was not made, because it would have cost the conversation its cache."""


class Payer(NamedTuple):
    session_id: str
    feature: Feature


class Answer(NamedTuple):
    text: str
    usage: Usage


class ModelCaller:
    def __init__(self, http: Http, callbacks: Callbacks, gate: Gate, record: RecordUsage) -> None:
        self._http = http
        self._callbacks = callbacks
        self.gate = gate
        self._record = record

    async def ask(self, payer: Payer, endpoint: Endpoint, prompt: Prompt) -> Answer:
        """Raises for an error, and for a reply that is empty, refused or cut off."""
        async with self.gate(endpoint) as slot:
            if endpoint.through_host or not endpoint.base_url:
                return await self._ask_host(payer, endpoint, prompt, slot)
            body = endpoint.api.question(endpoint.model, prompt)
            try:
                return await self.answer(payer, endpoint, body | slot)
            except ModelError as error:
                if "max_completion_tokens" not in str(error) or "max_tokens" not in body:
                    raise
            body["max_completion_tokens"] = body.pop("max_tokens")
            return await self.answer(payer, endpoint, body | slot)

    async def answer(
        self, payer: Payer, endpoint: Endpoint, body: Json, retries: int = RETRIES
    ) -> Answer:
        text = await self._http.post(
            endpoint.url,
            endpoint.call_headers,
            body,
            seconds=PATIENCE_SECONDS,
            retries=retries,
            only_if_asked=payer.feature == "compress",  # which tries again after each turn
        )
        reply = self.read(payer, endpoint, text)
        said = [endpoint.api.read(Item.of(item)).text for item in reply.items]
        return _whole("\n".join(said), reply.stop, reply.usage)

    def read(self, payer: Payer, endpoint: Endpoint, text: str) -> Reply:
        """Counts the reply's usage, since a useless reply is paid for too."""
        try:
            reply = endpoint.api.reply(events_of(text))
            for item in reply.items:
                endpoint.api.read(Item.of(item))
        except (*WRONG_SHAPE, Unreadable):
            raise ModelError("the reply could not be read") from None
        return Reply(reply.items, reply.stop, self._paid(payer, endpoint, reply.usage))

    async def _ask_host(
        self, payer: Payer, endpoint: Endpoint, prompt: Prompt, slot: Json
    ) -> Answer:
        call = CompleteParams(
            model=endpoint.name,
            system=prompt.system,
            prompt=prompt.text,
            max_tokens=prompt.max_tokens,
            thinking_level=prompt.thinking,
            extra_body=slot or None,
        )
        try:
            result = await asyncio.wait_for(self._callbacks.complete(call), PATIENCE_SECONDS)
        except (UserError, TimeoutError) as error:
            raise ModelError(mask(str(error)) or "the host did not answer") from None
        usage = self._paid(payer, endpoint, result.usage or Usage())
        return _whole(result.text, result.stop_reason, usage)

    def _paid(self, payer: Payer, endpoint: Endpoint, usage: Usage) -> Usage:
        usage = endpoint.priced(usage)
        self._record(payer.session_id, payer.feature, endpoint.name, usage)
        return usage


def without_thinking(text: str) -> str:
    """Some local servers leave a model's reasoning in front of its answer."""
    if text.startswith("<think>") and not (text := text.partition("</think>")[2].strip()):
        raise ModelError("the reply held only reasoning")
    return text


def _whole(text: str, stop: str, usage: Usage) -> Answer:
    if stop != FINISHED:
        raise ModelError(f"the reply did not finish ({stop})")
    if not text.strip():
        raise ModelError("the reply was empty")
    if _APOLOGY.fullmatch(text.strip()):
        raise ModelError("the model refused")
    return Answer(text.strip(), usage)
