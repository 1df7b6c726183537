"""Anthropic Messages replies, with on-demand compaction."""

import json
from collections.abc import Iterator

from . import signatures
from .anthropic_rules import BINDING_BETA, open_searches
from .anthropic_rules import check as check
from .model import Json, Refused, Reply, Request, Rules, Usage, event, halves

STOP = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}
ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error(status: int, message: str, code: str | None = None) -> Json:
    kind = ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    details = {"details": {"error_code": code}} if code else {}
    return {"type": "error", "error": {"type": kind, "message": message, **details}}


def overflow(tokens: int, window: int) -> Refused:
    return Refused(f"prompt is too long: {tokens} tokens > {window} maximum")


def answer(request: Request, rules: Rules, reply: Reply, usage: Usage, serial: str) -> Json:
    chain = signatures.read(request, rules)
    counts: Json = {
        "input_tokens": usage.input - usage.cache_read - usage.cache_write,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    }
    content, stop = [], STOP[reply.stop]
    if "compaction" in request.body:
        counts = {**dict.fromkeys(counts, 0), "iterations": [{"type": "compaction", **counts}]}
        if reply.compactions and reply.stop == "stop":
            content = [chain.compaction(reply.text, request.model, rules)] * reply.compactions
            stop = "compaction"
    else:
        content += map(_search_result, open_searches(request.body["messages"]))
        for result in content:
            chain.read_block("assistant", result)
        if reply.reasoning:
            content.append(chain.thinking(reply.reasoning))
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        if reply.search:
            use = {"id": f"srvtoolu_{serial}", "name": "web_search"}
            content.append({"type": "server_tool_use", **use, "input": {"query": reply.search}})
            content += [] if reply.calls else [_search_result(use["id"])]
        for n, call in enumerate(reply.calls):
            use = {"id": f"toolu_{serial}_{n}", "name": call.name, "input": call.arguments}
            content.append({"type": "tool_use", **use})
        if reply.calls and reply.stop == "stop":
            stop = "tool_use"
    whole = {
        "id": f"msg_{serial}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": counts,
    }
    if BINDING_BETA in request.betas:
        whole["input_transformations"] = [
            {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
            for path in chain.stale
        ]
    if "context_management" in request.body and rules.clearing != "ignore":
        whole["context_management"] = {"applied_edits": request.applied_edits}
    return whole


def _search_result(call: str) -> Json:
    page = {"url": "https://example.com/", "title": "Example", "encrypted_content": call}
    content = [{"type": "web_search_result", **page}]
    return {"type": "web_search_tool_result", "tool_use_id": call, "content": content}


def stream(request: Request, reply: Reply, whole: Json) -> Iterator[str]:
    usage = {key: value for key, value in whole["usage"].items() if key != "iterations"}
    opening = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    closing = {key: value for key, value in whole.items() if key == "context_management"}
    head = {key: value for key, value in whole.items() if key not in closing}
    yield event({"type": "message_start", "message": {**head, **opening}})
    yield event({"type": "ping"})
    for n, block in enumerate(whole["content"]):
        blank, deltas = _deltas(block)
        yield event({"type": "content_block_start", "index": n, "content_block": block | blank})
        for delta in deltas:
            yield event({"type": "content_block_delta", "index": n, "delta": delta})
        yield event({"type": "content_block_stop", "index": n})
    if reply.failed:
        yield event(error(529, "Overloaded"))
        return
    delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield event({"type": "message_delta", "delta": delta, "usage": whole["usage"], **closing})
    yield event({"type": "message_stop"})


def _deltas(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""
    match block["type"]:
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": t} for t in halves(block["text"])]
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": t} for t in halves(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            return {"thinking": "", "signature": ""}, deltas
        case "tool_use" | "server_tool_use":
            parts = halves(json.dumps(block["input"]))
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": t} for t in parts]
    return {}, []
