"""Asks a provider to compact a conversation itself."""

from collections.abc import Iterator
from dataclasses import dataclass

from turnfold_core.compaction import restating
from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.task import Compacted, Task
from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Attachment, Message, Role
from turnfold_core.formats import anthropic_compaction, openai_compaction
from turnfold_core.formats.replies import CUT_OFF, FINISHED, Reply
from turnfold_core.handoff.services import Services
from turnfold_core.models import caller
from turnfold_core.models.http import ModelError
from turnfold_core.view.apply import apply
from turnfold_core.view.state import in_force

_STREAM_ATTEMPTS = 3


@dataclass(frozen=True)
class NativeCall:
    services: Services
    artifacts: Artifacts
    task: Task

    async def openai_v2(self) -> Compacted:
        task, endpoint = self.task, self.task.endpoint
        sent = apply(task.view, task.answered())
        messages = [*sent.preamble, *sent.messages]
        body = openai_compaction.v2_body(sent.body, endpoint.model, messages, task.instructions)
        headers = self._openai_headers(streamed=True)
        for _ in range(_STREAM_ATTEMPTS):
            if (reply := await self._post(endpoint.url, headers, body)).stop != CUT_OFF:
                break
        blobs = openai_compaction.blobs(_finished(reply).items)
        if not blobs:
            raise ModelError("the reply held no compaction item")
        retained = reversed(list(_retained(task)))
        window = self._openai_window([*retained, *blobs])
        return Compacted("openai-v2", endpoint.name, reply.usage, None, window)

    async def openai_v1(self) -> Compacted:
        task, endpoint = self.task, self.task.endpoint
        sent = apply(task.view, task.answered())
        body = openai_compaction.v1_body(
            sent.body, endpoint.model, sent.preamble, sent.messages, task.instructions
        )
        headers = self._openai_headers(streamed=False)
        reply = _finished(await self._post(f"{endpoint.url}/compact", headers, body))
        if not openai_compaction.blobs(reply.items):
            raise ModelError("the reply held no compaction item")
        window = self._openai_window(reply.items)
        return Compacted("openai-v1", endpoint.name, reply.usage, None, window)

    async def anthropic(self) -> Compacted:
        endpoint, sent = self.task.endpoint, self.task.given_up.to_body()
        body = anthropic_compaction.request(sent, endpoint.model, self.task.instructions)
        headers = endpoint.call_headers | anthropic_compaction.beta_header(endpoint.headers, sent)
        try:
            reply = await self._post(endpoint.url, headers, body)
        except ModelError as error:
            plainer = anthropic_compaction.without_thinking(body, str(error))
            if error.status != 400 or not plainer:
                raise
            reply = await self._post(endpoint.url, headers, plainer)
        if not (block := anthropic_compaction.signed_block(_finished(reply).items)):
            raise ModelError("the reply held no compaction block")
        window = [{**reply.items[0], endpoint.api.content_field: [block]}]
        return Compacted("anthropic", endpoint.name, reply.usage, block["content"], window)

    def _openai_headers(self, *, streamed: bool) -> dict[str, str]:
        endpoint, messages = self.task.endpoint, self.task.replayed.request.messages
        return openai_compaction.headers(
            endpoint.api, endpoint.base_url, endpoint.call_headers, messages, streamed=streamed
        )

    def _openai_window(self, output: list[Json]) -> list[Json]:
        source = self.task.answered()
        state = in_force(source.api, [m for m in source.messages if m.state], ())
        return openai_compaction.window(source.api, output, source.preamble, state)

    async def _post(self, url: str, headers: dict[str, str], body: Body) -> Reply:
        services, payer, endpoint = self.services, self.task.payer, self.task.endpoint
        self.artifacts.provider_request(payer.session_id, url, headers, body)
        async with services.caller.gate(endpoint) as slot:
            try:
                text = await services.http.post(
                    url, headers, body.with_values(slot), seconds=caller.PATIENCE_SECONDS
                )
            except ModelError as error:
                self.artifacts.compact_response(payer.session_id, url, headers, error)
                raise
        self.artifacts.compact_response(payer.session_id, url, headers, text)
        return services.caller.read(payer, endpoint, text)


def _finished(reply: Reply) -> Reply:
    if reply.stop != FINISHED:
        raise ModelError(f"the reply did not finish ({reply.stop})")
    return reply


def _retained(task: Task) -> Iterator[Json]:
    """What goes in front of a V2 blob, newest first: instructions, and the user's messages.

    Those that the host keeps are always whole. An older one that does not fit leaves an excerpt,
    and makes way for the shorter ones before it.
    """
    source, room = task.answered(), restating.room_in(task.endpoint.context_window, 1 / 2)
    for at, message in reversed(list(enumerate(source.messages))):
        if openai_compaction.is_instruction(message):
            yield message.item.value()
        elif message.role is not Role.USER or _is_tools_media(message):
            continue
        elif message.tokens <= room or at >= task.cut:
            room -= message.tokens
            yield message.item.value()
        elif excerpt := restating.excerpt(message.text, room):
            room -= excerpt.tokens
            yield source.api.says(excerpt.text)


def _is_tools_media(message: Message) -> bool:
    """Some hosts pass a tool's images on in the user's role."""
    has_media = any(type(part) is Attachment for part in message.parts)
    return has_media and not any(type(part) is Attachment for part in message.user_parts())
