"""An assistant message as pi's blocks, which `onMessageEnd` accepts beside the wire formats."""

from collections.abc import Iterator

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Call, Message, Part, Reasoning, Role, Text
from turnfold_core.formats.base import Api, Rewrite, text_of
from turnfold_core.formats.chat import REASONING_FIELDS, Chat
from turnfold_core.protocol import Usage

_OWN_FIELDS = frozenset({"stopReason", "api", "provider"})
_SEAL_WORDS = ("signature", "encrypted", "redacted", "opaque", "reasoning_details")


def recognises(message: Json, api_name: str) -> bool:
    blocks = message.get("content")
    if not isinstance(blocks, list) or "type" in message:
        return False
    kinds = {block.get("type") for block in blocks}
    return bool(
        _OWN_FIELDS & message.keys()
        or "toolCall" in kinds
        or any("thinkingSignature" in block for block in blocks)
        or ("thinking" in kinds and api_name != "anthropic-messages")
    )


def is_abandoned(message: Json) -> bool:
    """pi never sends such a message again."""
    return message.get("stopReason") in ("aborted", "error")


def read(item: Item) -> Message:
    message = item.value()
    role = Role.ASSISTANT if message.get("role") == "assistant" else Role.STATE
    return Message.of(item, role, _parts(message))


def usage(message: Json) -> Usage:
    reported = message.get("usage") or {}
    return Usage(
        input_tokens=reported.get("input", 0),
        output_tokens=reported.get("output", 0),
        cache_read_tokens=reported.get("cacheRead", 0),
        cache_write_tokens=reported.get("cacheWrite", 0),
        hour_cache_write_tokens=reported.get("cacheWrite1h"),
    )


def with_reasoning(message: Json, rewrite: Rewrite) -> Json:
    blocks = [
        {**block, "thinking": rewrite(block["thinking"])} if _is_plain(block, message) else block
        for block in message["content"]
    ]
    return {**message, "content": blocks}


def as_sent(message: Json, api: Api) -> list[Json]:
    """An answer as pi's next request will hold it. A reply with calls is known only by then."""
    parts = list(_parts(message))
    text = "".join(part.text for part in parts if type(part) is Text)
    if not text or any(type(part) is Call for part in parts):
        return []
    answer = api.assistant_message(text)
    plain = [block for block in message["content"] if _is_plain(block, message)]
    if isinstance(api, Chat) and plain and (field := plain[0].get("thinkingSignature")):
        answer[field] = "\n".join(block["thinking"] for block in plain)
    return [answer]


def _parts(message: Json) -> Iterator[Part]:
    for block in message["content"]:
        match block["type"]:
            case "text" if block["text"]:
                yield Text(text_of(block["text"]))
            case "thinking" if _is_plain(block, message):
                yield Reasoning(text_of(block["thinking"]))
            case "thinking" | "redacted_thinking":
                yield Reasoning("", sealed=True)
            case "toolCall" | "tool_use":
                yield Call(str(block.get("id")), str(block.get("name")), block.get("arguments"))


def _is_plain(block: Json, message: Json) -> bool:
    """Gemini and OpenRouter put the seal of the reasoning on the block that follows it."""
    return (
        block["type"] == "thinking"
        and not _has_seal(block)
        and not _has_seal(message)
        and message.get("api") != "google-generative-ai"
        and not any(other.get("thoughtSignature") for other in message["content"])
    )


def _has_seal(holder: Json) -> bool:
    """For plain reasoning, pi puts the name of the field that carried it in the signature."""
    return any(
        value and not (field == "thinkingSignature" and value in REASONING_FIELDS)
        for field, value in holder.items()
        if any(word in field.lower() for word in _SEAL_WORDS)
    )
