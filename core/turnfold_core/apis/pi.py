"""An assistant message as pi's blocks, which `onMessageEnd` accepts beside the wire formats."""

from collections.abc import Iterator

from turnfold_core.apis.base import Rewrite, text_of
from turnfold_core.apis.chat import REASONING_FIELDS
from turnfold_core.body import Item
from turnfold_core.conversation import Call, Message, Part, Reasoning, Role, Text
from turnfold_core.jsontext import Json

_OWN_FIELDS = frozenset({"stopReason", "api", "provider"})


class PiBlocks:
    @staticmethod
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

    def read(self, item: Item) -> Message:
        message = item.value()
        role = Role.ASSISTANT if message.get("role") == "assistant" else Role.STATE
        return Message.of(item, role, _parts(message["content"]))

    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        blocks = [
            {**block, "thinking": rewrite(block["thinking"])}
            if block["type"] == "thinking" and not _is_sealed(block)
            else block
            for block in message["content"]
        ]
        return {**message, "content": blocks}


def _parts(blocks: list[Json]) -> Iterator[Part]:
    for block in blocks:
        match block["type"]:
            case "text" if block["text"]:
                yield Text(text_of(block["text"]))
            case "thinking":
                yield Reasoning(text_of(block.get("thinking", "")), _is_sealed(block))
            case "redacted_thinking":
                yield Reasoning("", sealed=True)
            case "toolCall" | "tool_use":
                yield Call(str(block.get("id")), str(block.get("name")), block.get("arguments"))


def _is_sealed(block: Json) -> bool:
    """For plain reasoning, pi puts the name of the field that carried it in the signature."""
    return any(
        value and not (field == "thinkingSignature" and value in REASONING_FIELDS)
        for field, value in block.items()
        if any(word in field.lower() for word in ("signature", "encrypted", "redacted", "opaque"))
    )
