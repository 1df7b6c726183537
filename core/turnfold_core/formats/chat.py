"""OpenAI Chat Completions, and the many servers that copy it."""

from collections.abc import Iterator, Sequence

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import (
    Call,
    Message,
    Part,
    Reasoning,
    Result,
    Role,
    State,
    Text,
)
from turnfold_core.formats.base import (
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
from turnfold_core.formats.openai_cache import INSTRUCTION_ROLES, OpenAiCache
from turnfold_core.formats.profile import profile_of
from turnfold_core.formats.replies import CUT_OFF, FINISHED, Reply, openai_usage
from turnfold_core.protocol import Usage

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_SEAL_FIELDS = ("reasoning_details", "reasoning_opaque", "thinking_blocks", "encrypted_content")
_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT, "tool": Role.TOOL, "function": Role.TOOL}


class Chat(OpenAiCache):
    name = "openai-completions"
    path_ending = r"/chat/completions$"
    roles_alternate = True

    def _read(self, item: Item, message: Json) -> Message:
        role = _ROLES.get(message["role"], Role.STATE)
        parts = self._result(message) if role is Role.TOOL else self._parts(message)
        state = State.INSTRUCTION if message["role"] in INSTRUCTION_ROLES else None
        markers = tuple(markers_in(message))
        return Message.of(item, role, attributed(role, parts), markers=markers, state=state)

    def _result(self, message: Json) -> list[Part]:
        text, attachments = output_of(self, message.get("content"))
        return [Result(text_of(message.get("tool_call_id", "")), text), *attachments]

    def _parts(self, message: Json) -> Iterator[Part]:
        reasoning = next((message[field] for field in _reasoning_fields(message)), "")
        if reasoning or _is_sealed(message):
            yield Reasoning(reasoning, _is_sealed(message))
        for position, block in enumerate(self.blocks(message)):
            is_text = block["type"] == "text"
            yield Text(text_of(block["text"])) if is_text else self.attachment(block, position)
        legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
        for call in message.get("tool_calls") or legacy:
            tool = call.get("function") or call["custom"]
            arguments = parsed_arguments(tool.get("arguments", tool.get("input")))
            yield Call(text_of(call.get("id", "")), text_of(tool["name"]), arguments)

    def user_message(self, blocks: Sequence[Json]) -> Json:
        is_plain = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
        return {"role": "user", "content": blocks[0]["text"] if is_plain else list(blocks)}

    def assistant_message(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def in_place_of(self, reply: Json, text: str) -> Json:
        # DeepSeek and Kimi want the field on every assistant message.
        empty = {field: "" for field in REASONING_FIELDS if field in reply}
        return {**self.assistant_message(text), **empty}

    def without_reasoning(self, message: Json) -> Json | None:
        return {k: v for k, v in message.items() if k not in (*REASONING_FIELDS, *_SEAL_FIELDS)}

    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        fields = [] if _is_sealed(message) else _reasoning_fields(message)
        return {**message, **{field: rewrite(message[field]) for field in fields}}

    def with_instruction(self, body: Json, text: str) -> Json:
        first, *rest = body["messages"] or [{"role": "system"}]
        first = {**first, "content": appended(self, first.get("content"), text)}
        return {**body, "messages": [first, *rest]}

    def url(self, base_url: str, model: str) -> str:
        return base_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"

    def question(self, model: str, prompt: Prompt) -> Json:
        limit = "max_completion_tokens" if profile_of(model).refuses_max_tokens else "max_tokens"
        effort = {} if prompt.thinking == "off" else {"reasoning_effort": prompt.thinking}
        return {
            "model": model,
            "messages": [{"role": "system", "content": prompt.system}, self.says(prompt.text)],
            limit: prompt.max_tokens,
            **effort,
            **self.uncached(model),
        }

    def reply(self, events: Sequence[Json]) -> Reply:
        message: Json = {}
        calls: dict[int, Json] = {}
        usage: Json = {}
        reason, timings = CUT_OFF, None
        for event in events:
            usage, timings = event.get("usage") or usage, event.get("timings") or timings
            for choice in (event.get("choices") or [])[:1]:
                message = choice.get("message") or message
                _extend(message, calls, choice.get("delta") or {})
                reason = choice.get("finish_reason") or (
                    FINISHED if "message" in choice else reason
                )
            if event.get("error"):
                reason = message_of(event)
        if calls:
            message["tool_calls"] = list(calls.values())
        if message.get("refusal"):
            reason = "refusal"
        return Reply(
            [{"role": "assistant", "content": None, **message}] if message else [],
            FINISHED if reason in ("stop", "tool_calls", "function_call") else reason,
            self.usage(usage),
            timings,
        )

    def usage(self, reported: Json) -> Usage:
        return openai_usage(reported, "prompt_tokens", "completion_tokens")


def _reasoning_fields(message: Json) -> list[str]:
    return [f for f in REASONING_FIELDS if message.get(f) and isinstance(message[f], str)]


def _is_sealed(message: Json) -> bool:
    signed_calls = any(call.get("extra_content") for call in message.get("tool_calls") or [])
    return signed_calls or any(
        value and (field in _SEAL_FIELDS or "signature" in field.lower())
        for field, value in message.items()
    )


def _extend(message: Json, calls: dict[int, Json], delta: Json) -> None:
    for field in ("content", "refusal", *REASONING_FIELDS, *_SEAL_FIELDS):
        if piece := delta.get(field):
            message[field] = message[field] + piece if field in message else piece
    for piece in delta.get("tool_calls") or []:
        blank = {"type": "function", "function": {"name": "", "arguments": ""}}
        call = calls.setdefault(piece.get("index", len(calls)), blank)
        call |= {field: piece[field] for field in ("id", "extra_content") if piece.get(field)}
        for field in ("name", "arguments"):
            call["function"][field] += (piece.get("function") or {}).get(field) or ""
