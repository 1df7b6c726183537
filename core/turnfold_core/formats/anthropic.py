"""Anthropic Messages."""

from collections.abc import Iterator, Sequence

from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import (
    Attachment,
    Call,
    Marker,
    Message,
    Part,
    Reasoning,
    Result,
    Role,
    State,
    Text,
)
from turnfold_core.formats import anthropic_clearing
from turnfold_core.formats.base import (
    Api,
    Prompt,
    Rewrite,
    appended,
    attributed,
    markers_in,
    output_of,
    parsed_arguments,
    text_of,
)
from turnfold_core.formats.errors import message_of
from turnfold_core.formats.profile import profile_of
from turnfold_core.formats.replies import CUT_OFF, FINISHED, Reply
from turnfold_core.protocol import Usage

_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT}
_THINKING = ("thinking", "redacted_thinking")
_STATE_BLOCKS = frozenset(
    {"compaction", "tool_reference", "tool_search_tool_result", "container_upload"}
)
_WHOLE = ("end_turn", "tool_use", "stop_sequence", "compaction")
THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}
LARGEST_BUDGET = 16384


class Anthropic(Api):
    name = "anthropic-messages"
    path_ending = r"/v1/messages$"
    fixed_fields = ("tools", "system")
    caches_only_at_markers = True
    marks_results = True
    byte_limit = 32_000_000

    def _read(self, item: Item, message: Json) -> Message:
        parts = list(self._parts(message))
        role = _ROLES.get(message["role"], Role.STATE)
        return Message.of(
            item,
            Role.TOOL if any(type(part) is Result for part in parts) else role,
            attributed(role, parts),
            state=_state_of(message, parts) if message["role"] == "system" else None,
            markers=tuple(markers_in(message)),
            pinned=any(type(part) is Attachment and part.kind in _STATE_BLOCKS for part in parts),
            holds_next=role is Role.STATE,
        )

    def _parts(self, message: Json) -> Iterator[Part]:
        for position, block in enumerate(self.blocks(message)):
            match block["type"]:
                case "text":
                    yield Text(text_of(block["text"]))
                case "thinking" | "redacted_thinking":
                    yield Reasoning(text_of(block.get("thinking", "")), _is_sealed(block))
                case "tool_use" | "server_tool_use" | "mcp_tool_use":
                    yield Call(text_of(block["id"]), text_of(block["name"]), block.get("input"))
                case "tool_result":
                    text, attachments = output_of(self, block.get("content"))
                    yield Result(text_of(block["tool_use_id"]), text, bool(block.get("is_error")))
                    yield from attachments
                case _:
                    yield self.attachment(block, position)

    def holds_history(self, body: Body) -> bool:
        return bool((body.get("thread") or {}).get("previous_message_id"))

    def body_markers(self, body: Body) -> list[Marker]:
        return list(markers_in({"cache_control": body.get("cache_control")}))

    def thinks_only_after_reasoning(self, body: Body) -> bool:
        return isinstance(mode := body.get("thinking"), dict) and mode.get("type") == "enabled"

    def can_clear(self, body: Body) -> bool:
        return anthropic_clearing.is_possible(body)

    def judges_consent(self, body: Body) -> bool:
        return "safeguards" in body.members

    def _result_in(self, message: Json, index: int) -> tuple[Json, str]:
        return [b for b in message["content"] if b["type"] == "tool_result"][index], "content"

    def without_reasoning(self, message: Json) -> Json | None:
        blocks = [block for block in self.blocks(message) if block["type"] not in _THINKING]
        return {**message, "content": blocks} if blocks else None

    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        blocks = [
            {**block, "thinking": rewrite(block["thinking"])}
            if block["type"] == "thinking" and not _is_sealed(block)
            else block
            for block in self.blocks(message)
        ]
        return {**message, "content": blocks}

    def with_instruction(self, body: Json, text: str) -> Json:
        return {**body, "system": appended(self, body.get("system"), text)}

    def url(self, base_url: str, model: str) -> str:
        return f"{_versioned(base_url)}/messages"

    def models_url(self, base_url: str) -> str:
        return f"{_versioned(base_url)}/models"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def question(self, model: str, prompt: Prompt) -> Json:
        body: Json = {
            "model": model,
            "max_tokens": prompt.max_tokens,
            "system": prompt.system,
            "messages": [self.says(prompt.text)],
        }
        if prompt.thinking == "off":
            return body
        budget = THINKING_BUDGETS.get(prompt.thinking, LARGEST_BUDGET)
        body["max_tokens"] += budget
        if profile_of(model).thinks_by_budget:
            return {**body, "thinking": {"type": "enabled", "budget_tokens": budget}}
        effort = "low" if prompt.thinking == "minimal" else prompt.thinking
        return {**body, "thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}

    def reply(self, events: Sequence[Json]) -> Reply:
        message = _assembled(events)
        reason = message.get("stop_reason") or CUT_OFF
        return Reply(
            [{"role": "assistant", "content": message["content"]}] if message["content"] else [],
            FINISHED if reason in _WHOLE else reason,
            self.usage(message.get("usage") or {}),
            cleared_results=anthropic_clearing.count_in(message),
        )

    def usage(self, reported: Json) -> Usage:
        # A compaction's cost is missing from the top level.
        rounds = reported.get("iterations") or [reported]

        def total(field: str) -> int:
            return sum(one.get(field) or 0 for one in rounds)

        splits = [split for one in rounds if (split := one.get("cache_creation"))]
        for_an_hour = sum(split.get("ephemeral_1h_input_tokens") or 0 for split in splits)
        return Usage(
            input_tokens=total("input_tokens"),
            output_tokens=total("output_tokens"),
            cache_read_tokens=total("cache_read_input_tokens"),
            cache_write_tokens=total("cache_creation_input_tokens"),
            hour_cache_write_tokens=for_an_hour if splits else None,
        )


def _state_of(message: Json, parts: Sequence[Part]) -> State:
    if not parts:
        return State.SETTING
    if any(type(part) is not Text for part in parts):
        return State.TOOL_CHANGE
    return State.EXPIRING if message.get("clear_at") == "next_user_message" else State.INSTRUCTION


def _is_sealed(block: Json) -> bool:
    return block["type"] == "redacted_thinking" or bool(block.get("signature"))


def _versioned(base_url: str) -> str:
    return base_url.rstrip("/").removesuffix("/messages").removesuffix("/v1") + "/v1"


def _assembled(events: Sequence[Json]) -> Json:
    message: Json = {"content": [], "usage": {}}
    blocks: dict[int, Json] = {}
    for event in events:
        for holder in (event.get("message"), event.get("delta"), event):
            if isinstance(holder, dict) and holder.get("context_management"):
                message["context_management"] = holder["context_management"]
        match event.get("type", "message"):
            case "message":
                return {**message, **event}
            case "message_start":
                message["usage"] = dict(event["message"].get("usage") or {})
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                _extend(blocks[event["index"]], event["delta"])
            case "message_delta":
                message["stop_reason"] = event["delta"].get("stop_reason")
                message["usage"] |= {k: v for k, v in (event.get("usage") or {}).items() if v}
            case "error":
                message["stop_reason"] = message_of(event)
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = parsed_arguments(arguments)
    return {**message, "content": list(blocks.values())}


def _extend(block: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key != "type" and isinstance(value, str):
            replaces = delta["type"] == "compaction_delta"
            block[key] = value if replaces else (block.get(key) or "") + value
