"""What Anthropic's Messages API refuses."""

import json
from collections.abc import Iterator

from . import clearing, signatures
from .model import Json, Refused, Request, Rules
from .signatures import THINKING, blocks

COMPACT_BETA = "compact-2026-09-04"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
NO_SAMPLING_SINCE = "2026-10-21"


def check(request: Request, rules: Rules) -> None:
    _check_fields(request)
    _check_content(request)
    _check_roles(request)
    _check_compaction(request, rules)
    clearing.check(request, rules)
    _check_pairs(request.body["messages"])
    _check_server_pairs(request.body["messages"])
    _check_markers(request.body)
    _check_binding(request, rules)


def _before_4_6(model: str) -> bool:
    return (signatures.version(model) or (4, 6)) < (4, 6)


def _walk(content: object, path: str) -> Iterator[tuple[str, Json]]:
    for n, block in enumerate(blocks(content)):
        if block.get("type") == "tool_result":
            yield from _walk(block.get("content"), f"{path}.{n}.content")
        yield f"{path}.{n}", block


def _all_blocks(body: Json) -> Iterator[tuple[str, Json]]:
    """Tools and blocks with their paths, in the order of the cached prefix."""
    yield from _walk(body.get("tools"), "tools")
    yield from _walk(body.get("system"), "system")
    for n, message in enumerate(body["messages"]):
        yield from _walk(message["content"], f"messages.{n}.content")


def _check_fields(request: Request) -> None:
    body = request.body
    try:
        json.dumps(body, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise Refused(
            "The request body is not valid JSON: no low surrogate in string: "
            f"line 1 column {error.start + 1} (char {error.start})"
        ) from None
    if "max_tokens" not in body:
        raise Refused("max_tokens: Field required")
    if not body.get("messages"):
        raise Refused("messages: at least one message is required")
    if "betas" in body:
        raise Refused("betas: Extra inputs are not permitted")
    api_version = request.headers.get("anthropic-version", "")
    for name in ("temperature", "top_p", "top_k"):
        if name in body and api_version >= NO_SAMPLING_SINCE:
            raise Refused(f"`{name}` is not supported with anthropic-version {api_version}.")
    thinking = body.get("thinking") or {}
    if thinking.get("type") == "enabled" and thinking["budget_tokens"] < 1024:
        raise Refused("thinking.enabled.budget_tokens: Input should be at least 1024")


def _check_content(request: Request) -> None:
    body = request.body
    for n, message in enumerate(body["messages"]):
        prefill = n == len(body["messages"]) - 1 and message["role"] == "assistant"
        if not message["content"] and not prefill and not message.get("output_config"):
            raise Refused(
                f"messages.{n}: all messages must have non-empty content except for the optional "
                "final assistant message"
            )
    tools = {tool.get("name") for tool in body.get("tools") or ()}
    for path, block in _all_blocks(body):
        kind = block.get("type")
        if kind == "text" and not block["text"]:
            raise Refused(f"{path}: text content blocks must be non-empty")
        if kind == "text" and not block["text"].strip() and path.count(".content.") < 2:
            raise Refused(f"{path}: text content blocks must contain non-whitespace text")
        if kind == "tool_reference" and block["tool_name"] not in tools:
            raise Refused(f"Tool reference '{block['tool_name']}' not found in available tools")


def _check_roles(request: Request) -> None:
    messages = request.body["messages"]
    roles = [message["role"] for message in messages]
    for n, role in enumerate(roles):
        for name in ("output_config", "clear_at"):
            if name in messages[n] and role != "system":
                raise Refused(f"messages.{n}.{name}: Extra inputs are not permitted")
        if role not in ("user", "assistant", "system"):
            raise Refused(f'messages.{n}: Unexpected role "{role}"')
        if role != "system":
            continue
        if _before_4_6(request.model):
            raise Refused(f"messages.{n}: role 'system' is not supported on this model")
        if not messages[n]["content"]:
            continue  # one that only sets the effort may stand anywhere
        before = next((other for other in reversed(roles[:n]) if other != "system"), None)
        after = next((other for other in roles[n:] if other != "system"), "assistant")
        if (before, after) != ("user", "assistant"):
            raise Refused(
                f"messages.{n}: role 'system' must follow a 'user' message, and either end the "
                "conversation or precede an 'assistant' message"
            )
    may_prefill = "compaction" in request.body or _before_4_6(request.model)
    spoken = [role for role in roles if role != "system"]
    if spoken[-1:] != ["user"] and not may_prefill:
        raise Refused(
            "This model does not support assistant message prefill. "
            "The conversation must end with a user message."
        )


def _check_pairs(messages: list[Json]) -> None:
    merged: list[tuple[str, list[tuple[int, int, Json]]]] = []
    for n, message in enumerate(messages):
        if not merged or merged[-1][0] != message["role"]:
            merged.append((message["role"], []))
        merged[-1][1].extend((n, m, block) for m, block in enumerate(blocks(message["content"])))
    waiting: dict[str, int] = {}
    seen = set()
    for _, content in [*merged, ("end", [])]:
        calls = {}
        for n, m, block in content:
            if block["type"] == "tool_result":
                if waiting.pop(block["tool_use_id"], None) is None:
                    raise Refused(
                        f"messages.{n}.content.{m}: unexpected `tool_use_id` found in "
                        f"`tool_result` blocks: {block['tool_use_id']}. Each `tool_result` block "
                        "must have a corresponding `tool_use` block in the previous message."
                    )
            elif waiting:
                break
            elif block["type"] == "tool_use":
                if block["id"] in seen:
                    raise Refused(f"messages.{n}.content.{m}: `tool_use` ids must be unique")
                seen.add(block["id"])
                calls[block["id"]] = n
        if waiting:
            raise Refused(
                f"messages.{min(waiting.values())}: `tool_use` ids were found without "
                f"`tool_result` blocks immediately after: {', '.join(waiting)}. Each `tool_use` "
                "block must have a corresponding `tool_result` block in the next message."
            )
        waiting = calls


def open_searches(messages: list[Json]) -> list[str]:
    """The ids of the server's own tool calls that have no result yet."""
    content = [block for message in messages for block in blocks(message["content"])]
    answered = {block.get("tool_use_id") for block in content}
    return [b["id"] for b in content if b["type"] == "server_tool_use" and b["id"] not in answered]


def _check_server_pairs(messages: list[Json]) -> None:
    """A server tool's result is in the same reply, or follows the results of the client's calls."""
    waiting: dict[str, tuple[int, str]] = {}
    for n, message in enumerate(messages):
        for m, block in enumerate(blocks(message["content"])):
            kind = block["type"]
            if kind in ("server_tool_use", "mcp_tool_use"):
                waiting[block["id"]] = n, block["name"]
            elif kind.endswith("_tool_result"):
                if not waiting.pop(block["tool_use_id"], None):
                    raise Refused(
                        f"messages.{n}.content.{m}: unexpected `tool_use_id` found in `{kind}` "
                        f"blocks: {block['tool_use_id']}. Each `{kind}` block must have a "
                        "corresponding `server_tool_use` block before it."
                    )
            elif waiting and kind != "tool_result" and message["role"] != "system":
                call, (made_in, name) = next(iter(waiting.items()))
                if made_in != n:
                    raise Refused(
                        f"messages.{made_in}: `{name}` tool use with id `{call}` was found "
                        f"without a corresponding `{name}_tool_result` block"
                    )


def _check_markers(body: Json) -> None:
    marked = [(p, b) for p, b in [*_all_blocks(body), ("request", body)] if b.get("cache_control")]
    if len(marked) > 4:
        raise Refused(
            f"A maximum of 4 blocks with cache_control may be provided. Found {len(marked)}."
        )
    short = False
    for path, block in marked:
        if block.get("type") in THINKING:
            raise Refused(f"{path}.{block['type']}.cache_control: Extra inputs are not permitted")
        if block["cache_control"].get("ttl") != "1h":
            short = True
        elif short:
            raise Refused(
                f"{path}.cache_control.ttl: a ttl='1h' cache_control block must not come after a "
                "ttl='5m' cache_control block."
            )


def _check_compaction(request: Request, rules: Rules) -> None:
    body = request.body
    signed = [p for p, b in _all_blocks(body) if b.get("type") == "compaction" and "signature" in b]
    if not signed and "compaction" not in body:
        return
    if COMPACT_BETA not in request.betas:
        where = f"{signed[0]}.compaction.signature" if signed else "compaction"
        raise Refused(f"{where}: Extra inputs are not permitted")
    if _before_4_6(request.model):
        raise Refused(f"{request.model} does not support compaction.")
    if len(signed) > 1:
        raise Refused("Send only one `compaction` block.", "compaction_block_ambiguous")
    if signed and signed != ["messages.0.content.0"]:
        raise Refused(
            f"{signed[0]}: a `compaction` block must come first.", "compaction_block_misplaced"
        )
    output = body.get("output_config") or {}
    if "remaining" in (output.get("task_budget") or {}):
        raise Refused("output_config.task_budget.remaining cannot be used with compaction")
    edits = (body.get("context_management") or {}).get("edits", ())
    if signed and any(edit["type"].startswith("compact_") for edit in edits):
        raise Refused("A signed `compaction` block cannot be used with a compact edit")
    if "compaction" not in body:
        return
    thinks = (body.get("thinking") or {}).get("type", "disabled") != "disabled"
    conflicts = {
        "context_management": "context_management" in body
        or (thinks and rules.inject_context_management),
        "stop_sequences": body.get("stop_sequences"),
        "output_format": body.get("output_format"),
        "output_config.format": output.get("format"),
        "tool_choice": (body.get("tool_choice") or {}).get("type") in ("any", "tool"),
    }
    for name, present in conflicts.items():
        if present:
            raise Refused(f"compaction and {name} cannot be used in the same request")
    if len(body["compaction"].get("instructions") or "") > 16384:
        raise Refused("compaction.instructions: String should have at most 16384 characters")
    last = [block["type"] for block in blocks(body["messages"][-1]["content"])]
    if "tool_use" in last:
        raise Refused("The last tool call has no result.", "compaction_incomplete_turn")
    if last == ["compaction"]:
        raise Refused("There is nothing to summarize.", "compaction_nothing_to_summarize")


def _check_binding(request: Request, rules: Rules) -> None:
    thinking = request.body.get("thinking") or {}
    binding = thinking.get("block_binding") or {}
    if binding and (BINDING_BETA not in request.betas or thinking["type"] == "disabled"):
        raise Refused(f"thinking.{thinking['type']}.block_binding: Extra inputs are not permitted")
    stale = signatures.read(request, rules).stale
    if stale and binding.get("prefix_mismatch_behavior") != "drop_block":
        raise Refused(
            f"{stale[0]}: Invalid `signature` in `thinking` block. The block is bound to a "
            "different conversation. Remove the block, or set "
            '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
        )
