"""Writes a message, given as Anthropic's blocks, in the format that its host sent it in."""

from collections.abc import Callable, Iterator, Mapping

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Marker
from turnfold_core.formats import APIS
from turnfold_core.formats.base import LIFETIMES, Api

ANTHROPIC = APIS["anthropic-messages"]
CHAT = APIS["openai-completions"]
RESPONSES = APIS["openai-responses"]
GEMINI = APIS["google-generative-ai"]

ToolNames = Mapping[str, str]  # by the id of a call


def cache_marker(*, for_an_hour: bool) -> Marker:
    lifetime = "1h" if for_an_hour else "5m"
    return Marker("cache_control", {"type": "ephemeral", "ttl": lifetime}, LIFETIMES[lifetime])


def image(media_type: str, data: str) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def tool_use(call_id: str, name: str, arguments: object) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def tool_result(call_id: str, content: str | list[Json], *, failed: bool = False) -> Json:
    flag = {"is_error": True} if failed else {}
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **flag}


def written(api: Api, role: str, blocks: list[Json], tools: ToolNames) -> Iterator[Json]:
    """`blocks` are either all tool results, or hold none."""
    return _WRITERS[api.name](role, blocks, tools)


def _anthropic(role: str, blocks: list[Json], tools: ToolNames) -> Iterator[Json]:
    yield {"role": role, "content": blocks}


def _chat(role: str, blocks: list[Json], tools: ToolNames) -> Iterator[Json]:
    if results := _of_type("tool_result", blocks):
        for block in results:
            call_id = block["tool_use_id"]
            yield {"role": "tool", "tool_call_id": call_id, "content": block["content"]}
        return
    message: Json = {"role": role, "content": _said(blocks)}
    if thinking := _of_type("thinking", blocks):
        message["reasoning_content"] = "\n".join(block["thinking"] for block in thinking)
    if calls := _of_type("tool_use", blocks):
        message["tool_calls"] = [
            {"id": block["id"], "type": "function", "function": _function(block)} for block in calls
        ]
    yield message


def _responses(role: str, blocks: list[Json], tools: ToolNames) -> Iterator[Json]:
    for block in _of_type("tool_result", blocks):
        call_id = block["tool_use_id"]
        yield {"type": "function_call_output", "call_id": call_id, "output": block["content"]}
    for block in _of_type("thinking", blocks):
        summary = [{"type": "summary_text", "text": block["thinking"]}]
        yield {"type": "reasoning", "summary": summary}
    if said := _said(blocks):
        yield {"type": "message", "role": role, "content": said}
    for block in _of_type("tool_use", blocks):
        yield {"type": "function_call", "call_id": block["id"], **_function(block)}


def _gemini(role: str, blocks: list[Json], tools: ToolNames) -> Iterator[Json]:
    """Thoughts are left out, since they are summaries that hosts do not send back."""
    parts = [_gemini_part(block, tools) for block in blocks if block["type"] != "thinking"]
    if parts:
        yield {"role": "model" if role == "assistant" else "user", "parts": parts}


def _gemini_part(block: Json, tools: ToolNames) -> Json:
    match block:
        case {"type": "text", "text": text}:
            return {"text": text}
        case {"type": "image", "source": {"media_type": media_type, "data": data}}:
            return {"inlineData": {"mimeType": media_type, "data": data}}
        case {"type": "tool_use", "id": call_id, "name": name, "input": arguments}:
            return {"functionCall": {"id": call_id, "name": name, "args": arguments}}
        case {"type": "tool_result", "tool_use_id": call_id}:
            content = ANTHROPIC.blocks(block)
            text = "\n".join(piece["text"] for piece in _of_type("text", content))
            response = {"error" if block.get("is_error") else "output": text}
            media = [_gemini_part(piece, tools) for piece in content if piece["type"] != "text"]
            result = {"id": call_id, "name": tools[call_id], "response": response}
            return {"functionResponse": result | ({"parts": media} if media else {})}
    return block


def _of_type(kind: str, blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] == kind]


def _said(blocks: list[Json]) -> list[Json]:
    return [b for b in blocks if b["type"] not in ("thinking", "tool_use", "tool_result")]


def _function(call: Json) -> Json:
    return {"name": call["name"], "arguments": jsontext.encode(call["input"]).decode()}


_WRITERS: dict[str, Callable[[str, list[Json], ToolNames], Iterator[Json]]] = {
    ANTHROPIC.name: _anthropic,
    CHAT.name: _chat,
    RESPONSES.name: _responses,
    GEMINI.name: _gemini,
}
