"""The requests of Responses compaction, and the window that is replayed afterwards."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Attachment, Message, Role
from turnfold_core.formats.base import WRONG_SHAPE, Api
from turnfold_core.formats.compaction import only, stored
from turnfold_core.formats.responses import CodexResponses

_TRIGGER = "compaction_trigger"
_V1_FIELDS = ("tools", "reasoning", "prompt_cache_key", "service_tier", "safety_identifier")
_V2_FIELDS = (*_V1_FIELDS, "instructions", "parallel_tool_calls", "text")
_GUIDANCE = "When this conversation is compacted: "


def v2_body(body: Body, model: str, messages: Sequence[Message], instructions: str | None) -> Body:
    items = [message.item for message in messages]
    items += [*_guidance(instructions), Item.of({"type": _TRIGGER})]
    values = {"model": model, "store": False, "stream": True}
    return only(body, _V2_FIELDS).with_values(values).with_history("input", items)


def v1_body(
    body: Body,
    model: str,
    preamble: Sequence[Message],
    messages: Sequence[Message],
    instructions: str | None,
) -> Body:
    """The system prompt stays out, since each later request brings its own."""
    items = [m.item for m in preamble if _kind(m) == "additional_tools"]
    items += [m.item for m in messages if _kind(m) != "configuration_update"]
    items += _guidance(instructions)
    return only(body, _V1_FIELDS).with_values({"model": model}).with_history("input", items)


def headers(
    api: Api, base_url: str, own: Mapping[str, str], messages: Sequence[Message], *, streamed: bool
) -> dict[str, str]:
    """Adds what the Codex backend and Copilot ask for."""
    extra, own = {}, dict(own)
    if isinstance(api, CodexResponses):
        extra = {"originator": "turnfold", "openai-beta": "responses=experimental"}
        if account := _chatgpt_account(own.get("authorization", "")):
            extra["chatgpt-account-id"] = account
    if "copilot" in (urlsplit(base_url).hostname or "") or "copilot-integration-id" in own:
        # Copilot bills a request that the user initiated, as the host's last one may have been.
        own |= {"x-initiator": "agent", "openai-intent": "conversation-edits"}
        parts = (part for message in messages for part in message.parts)
        if any(type(part) is Attachment and part.kind == "input_image" for part in parts):
            own["copilot-vision-request"] = "true"
    return {**extra, **own, "accept": "text/event-stream" if streamed else "application/json"}


def blobs(items: Sequence[Json]) -> list[Json]:
    kinds = ("compaction", "compaction_summary")
    return [item for item in items if item.get("type") in kinds and item.get("encrypted_content")]


def window(
    api: Api, output: Sequence[Json], preamble: Sequence[Message], messages: Sequence[Message]
) -> list[Json]:
    """`output`, and after it the instructions, settings and tools that compaction forgets."""
    resent = {message.key for message in preamble}
    kept = [
        message
        for message in (api.read(Item.of(item)) for item in output)
        if message.role is not Role.STATE
        or (message.key not in resent and not message.text.startswith(_GUIDANCE))
    ]
    known = {message.key for message in kept}
    kept += [message for message in messages if _lasts(message) and message.key not in known]
    return [stored(api, message) for message in kept]


def is_trigger(message: Message) -> bool:
    return _kind(message) == _TRIGGER


def is_instruction(message: Message) -> bool:
    """Whether this is a system or developer message."""
    return message.role is Role.STATE and _kind(message) is None


def _lasts(message: Message) -> bool:
    return is_instruction(message) or _kind(message) in ("configuration_update", "additional_tools")


def _kind(message: Message) -> str | None:
    """The type of a state item that is not a message."""
    last = message.parts[-1] if message.role is Role.STATE and message.parts else None
    return last.kind if type(last) is Attachment and last.position is None else None


def _guidance(instructions: str | None) -> Iterator[Item]:
    if instructions:
        yield Item.of({"type": "message", "role": "developer", "content": _GUIDANCE + instructions})


def _chatgpt_account(authorization: str) -> str | None:
    with suppress(*WRONG_SHAPE):
        claims = json.loads(base64.urlsafe_b64decode(authorization.split(".")[1] + "=="))
        return str(claims["https://api.openai.com/auth"]["chatgpt_account_id"])
    return None
