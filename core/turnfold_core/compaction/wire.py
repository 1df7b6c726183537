"""The requests and replies of OpenAI's and Anthropic's own compaction."""

import base64
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from turnfold_core.apis.base import WRONG_SHAPE
from turnfold_core.apis.responses import CodexResponses
from turnfold_core.body import Body
from turnfold_core.conversation import Attachment, Message, Role
from turnfold_core.jsontext import Json
from turnfold_core.request import Request

ANTHROPIC_BETA = "compact-2026-09-04"
RETAINED_TOKENS = 64_000
_SUMMARY_TOKENS = 16_000
_LONGEST_INSTRUCTIONS = 16_384
_V1_FIELDS = (
    "model",
    "input",
    "tools",
    "reasoning",
    "prompt_cache_key",
    "service_tier",
    "safety_identifier",
)
_V2_FIELDS = (*_V1_FIELDS, "instructions", "parallel_tool_calls", "text")
_ANTHROPIC_FIELDS = (
    "model",
    "messages",
    "system",
    "tools",
    "thinking",
    "metadata",
    "cache_control",
)


def openai_v2(request: Request, model: str, instructions: str | None) -> Body:
    asked = _with_instructions(request, instructions).extended({"type": "compaction_trigger"})
    return _only(asked, _V2_FIELDS).with_values({"model": model, "store": False, "stream": True})


def openai_v1(request: Request, model: str, instructions: str | None) -> Body:
    """The system prompt stays out, since each later request brings its own."""
    allowed = [m for m in request.messages if _kind(m) != "configuration_update"]
    asked = _with_instructions(request.with_messages(allowed), instructions)
    items = [m.item for m in (*_loaded_tools(request.preamble), *asked.messages)]
    return _only(request, _V1_FIELDS).with_history("input", items).with_values({"model": model})


def openai_headers(
    request: Request, base_url: str, headers: Mapping[str, str], *, streamed: bool
) -> dict[str, str]:
    """Adds what the Codex backend and Copilot ask for, unless the caller has."""
    extra = {}
    if isinstance(request.api, CodexResponses):
        extra = {"originator": "turnfold", "openai-beta": "responses=experimental"}
        if account := _chatgpt_account(headers.get("authorization", "")):
            extra["chatgpt-account-id"] = account
    if "copilot" in (urlsplit(base_url).hostname or "") or "copilot-integration-id" in headers:
        extra = {"x-initiator": "agent", "openai-intent": "conversation-edits"}
        parts = (part for message in request.messages for part in message.parts)
        if any(type(part) is Attachment and part.kind == "input_image" for part in parts):
            extra["copilot-vision-request"] = "true"
    return {**extra, **headers, "accept": "text/event-stream" if streamed else "application/json"}


def retained(messages: Sequence[Message]) -> list[Json]:
    """What goes in front of a V2 blob: state, and the newest user messages that fit."""
    kept, room = [], RETAINED_TOKENS
    for message in reversed(messages):
        if message.role is Role.USER and message.tokens <= room:
            room -= message.tokens
            kept.append(message)
        elif message.role is Role.STATE and _kind(message) in (None, "additional_tools"):
            kept.append(message)
    return [message.item.value() for message in reversed(kept)]


def lost_state(messages: Sequence[Message], window: list[Json]) -> list[Json]:
    """Settings and tools that compaction forgets, to be sent again after its window."""
    kinds = ("configuration_update", "additional_tools")
    items = (message.item.value() for message in messages if _kind(message) in kinds)
    return [item for item in items if item not in window]


def blobs(items: list[Json]) -> list[Json]:
    kinds = ("compaction", "compaction_summary")
    return [item for item in items if item.get("type") in kinds and item.get("encrypted_content")]


def anthropic(request: Request, model: str, instructions: str | None) -> Body:
    compaction = {"type": "summarize"}
    if instructions and instructions.strip():
        compaction["instructions"] = instructions[:_LONGEST_INSTRUCTIONS]
    budget = (request.body.get("thinking") or {}).get("budget_tokens", 0)
    values = {"model": model, "max_tokens": _SUMMARY_TOKENS + budget, "compaction": compaction}
    if effort := (request.body.get("output_config") or {}).get("effort"):
        values["output_config"] = {"effort": effort}
    return _only(request, _ANTHROPIC_FIELDS).with_values(values)


def anthropic_beta(headers: Mapping[str, str], body: Body) -> dict[str, str]:
    """The caller's betas and ours. An SDK's parameters hold them in `betas`."""
    betas = [
        *headers.get("anthropic-beta", "").split(","),
        *(body.get("betas") or []),
        ANTHROPIC_BETA,
    ]
    return {"anthropic-beta": ",".join(dict.fromkeys(filter(None, map(str.strip, betas))))}


def signed_block(items: list[Json]) -> Json | None:
    blocks = [block for item in items for block in item["content"] if block["type"] == "compaction"]
    if len(blocks) != 1 or not blocks[0].get("content"):
        return None
    # Anthropic refuses null fields on replay.
    return {key: value for key, value in blocks[0].items() if value is not None}


def _only(request: Request, fields: Sequence[str]) -> Body:
    members = request.to_body().members
    return Body({key: member for key, member in members.items() if key in fields})


def _with_instructions(request: Request, instructions: str | None) -> Request:
    if not instructions:
        return request
    guidance = f"When this conversation is compacted: {instructions}"
    return request.extended({**request.api.says(guidance), "role": "developer"})


def _kind(message: Message) -> str | None:
    """The type of a state item that is not a message."""
    last = message.parts[-1] if message.role is Role.STATE and message.parts else None
    return last.kind if type(last) is Attachment else None


def _loaded_tools(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if _kind(message) == "additional_tools"]


def _chatgpt_account(authorization: str) -> str | None:
    with suppress(*WRONG_SHAPE):
        claims = json.loads(base64.urlsafe_b64decode(authorization.split(".")[1] + "=="))
        return str(claims["https://api.openai.com/auth"]["chatgpt_account_id"])
    return None
