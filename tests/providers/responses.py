"""OpenAI Responses, its Codex backend, and both kinds of native compaction."""

import json
import re
from collections.abc import Iterator

from .chat import error as error
from .model import Json, Refused, Reply, Request, Rules, ToolCall, Usage, digest, event, halves

# The ids of a reply that reasoned share a tag, so pairing is checked without keeping state.
PAIRED_ID = re.compile(r"(?:rs|msg|fc)_(paired[0-9a-z]+)")
CALLS = {"function_call": "function call", "custom_tool_call": "custom tool call"}
COMPACT_FIELDS = {
    *("model", "input", "instructions", "previous_response_id", "tools", "reasoning", "image"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("safety_identifier", "service_tier"),
}


def overflow(tokens: int, window: int) -> Refused:
    return Refused(
        "Your input exceeds the context window of this model. "
        "Please adjust your input and try again.",
        "context_length_exceeded",
    )


def _items(request: Request) -> list[Json]:
    items = request.body.get("input") or []
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _kind(item: Json) -> str:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def _tag(item: Json) -> str | None:
    match = PAIRED_ID.match(item.get("id") or "")
    return match[1] if match else None


def _blob(name: str, rules: Rules) -> str:
    return f"gAAAA{name}.{digest(name, rules.account)}"


def check(request: Request, rules: Rules) -> None:
    body, items = request.body, _items(request)
    if request.api == "openai-codex-responses":
        _check_codex(request)
    if request.path.endswith("/compact"):
        if unknown := sorted(body.keys() - COMPACT_FIELDS):
            raise Refused(f"Unknown parameter: '{unknown[0]}'.", "unknown_parameter")
        for kind in map(_kind, items):
            if kind in ("configuration_update", "compaction_trigger"):
                raise Refused(f"Items of type '{kind}' are not supported by this endpoint.")
    chained = body.get("previous_response_id") or body.get("conversation")
    if not items and not chained:
        raise Refused("Missing required parameter: 'input'.", "missing_required_parameter")
    for name in ("max_tokens", "max_completion_tokens", "messages"):
        if name in body:
            raise Refused(f"Unknown parameter: '{name}'.", "unknown_parameter")
    if body.get("max_output_tokens") is not None and body["max_output_tokens"] < 16:
        raise Refused("Invalid 'max_output_tokens': Expected a value >= 16.")
    if "compaction_trigger" in map(_kind, items[:-1]):
        raise Refused("The 'compaction_trigger' item must be the final input item.")
    _check_items(items, body, rules)
    _check_updates(items, request.model)
    _check_reasoning(items)
    _check_calls(items, bool(chained))


def _check_codex(request: Request) -> None:
    def refuse(detail: str, status: int = 400) -> Refused:
        return Refused(detail, status=status, body={"detail": detail})

    if request.path.endswith("/compact"):
        raise refuse("Not Found", 404)
    if request.body.get("store") is not False:
        raise refuse("Store must be set to false")
    if not request.streamed:
        raise refuse("Stream must be set to true")
    for name in ("max_output_tokens", "prompt_cache_options", "prompt_cache_retention"):
        if name in request.body:
            raise refuse(f"Unsupported parameter: {name}")


def _check_items(items: list[Json], body: Json, rules: Rules) -> None:
    seen = set()
    for item in items:
        kind, name, blob = _kind(item), item.get("id"), item.get("encrypted_content") or ""
        if name and name in seen:
            raise Refused(f"Duplicate item found with id {name}.")
        seen.add(name)
        if kind in ("reasoning", "item_reference") and not blob and body.get("store") is False:
            raise Refused(
                f"Item with id '{name}' not found. Items are not persisted when `store` is set to "
                "false. Try again with `store` set to true, or remove this item from your input.",
                status=404,
            )
        if kind in ("compaction", "compaction_summary") and not (
            blob in rules.trusted_blobs or blob == _blob(blob[5:].partition(".")[0], rules)
        ):
            raise Refused(
                f"The encrypted content {blob[:8]}... could not be verified.",
                "invalid_encrypted_content",
            )
        if kind == "message" and isinstance(item["content"], list):
            wrong = "input_text" if item["role"] == "assistant" else "output_text"
            if any(part["type"] == wrong for part in item["content"]):
                raise Refused(f"Invalid value: '{wrong}'.", "invalid_value")


def _check_updates(items: list[Json], model: str) -> None:
    updates = [n for n, item in enumerate(items) if _kind(item) == "configuration_update"]
    if updates and re.match(r"o\d|gpt-[1-5]\b", model):
        raise Refused(f"Items of type 'configuration_update' are not supported with {model}.")
    for n in updates:
        if not any(items[n].get(setting) for setting in ("reasoning", "text", "tools")):
            raise Refused(f"input[{n}]: supply one or more of 'reasoning', 'text' and 'tools'.")
        if n - 1 in updates:
            raise Refused(f"input[{n}]: consecutive 'configuration_update' items are not allowed.")


def _check_reasoning(items: list[Json]) -> None:
    reasoned = set()
    for item, following in zip(items, [*items[1:], {}], strict=False):
        kind, tag = _kind(item), _tag(item)
        if kind == "reasoning":
            reasoned.add(tag)
            after = _kind(following)
            by_model = following.get("role") == "assistant" or after.endswith(("_call", kind))
            if not by_model or (tag and following.get("id") and _tag(following) != tag):
                raise Refused(
                    f"Item '{item.get('id')}' of type 'reasoning' was provided without its "
                    "required following item."
                )
        elif tag and tag not in reasoned:
            raise Refused(
                f"Item '{item['id']}' of type '{kind}' was provided without its required "
                f"'reasoning' item: 'rs_{tag}'."
            )


def _check_calls(items: list[Json], chained: bool) -> None:
    waiting = {}
    for item in items:
        kind = _kind(item)
        if kind in CALLS:
            waiting[item["call_id"]] = CALLS[kind]
        elif label := CALLS.get(kind.removesuffix("_output")):
            call = item["call_id"]
            if not waiting.pop(call, None) and not chained:
                raise Refused(f"No tool call found for {label} output with call_id {call}.")
    for call, label in waiting.items():
        raise Refused(f"No tool output found for {label} {call}.")


def answer(request: Request, rules: Rules, reply: Reply, usage: Usage, serial: str) -> Json:
    items = _items(request)
    compactions = [
        {"type": "compaction", "id": f"cmp_{name}", "encrypted_content": _blob(name, rules)}
        for name in (f"{serial}_{n}" for n in range(reply.compactions))
    ]
    common = {
        "id": f"resp_{serial}",
        "created_at": 1,
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read,
                "cache_write_tokens": usage.cache_write,
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    }
    if request.path.endswith("/compact"):
        users = [item for item in items if item.get("role") == "user"]
        kept = [_retained(item, f"msg_{serial}_{n}") for n, item in enumerate(users)]
        return {**common, "object": "response.compaction", "output": kept + compactions}
    triggered = items and _kind(items[-1]) == "compaction_trigger"
    cause = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
    return {
        **common,
        "object": "response",
        "model": request.model,
        "status": "failed" if reply.failed else "incomplete" if cause else "completed",
        "error": {"code": "server_error", "message": "The model failed."} if reply.failed else None,
        "incomplete_details": {"reason": cause} if cause else None,
        "output": compactions if triggered else _output(reply, serial),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _retained(item: Json, name: str) -> Json:
    content = item["content"]
    if isinstance(content, str):
        content = [{"type": "input_text", "text": content}]
    return {"id": name, "type": "message", "status": "completed", **item, "content": content}


def _output(reply: Reply, serial: str) -> list[Json]:
    tag = f"paired{serial}" if reply.reasoning else serial
    output: list[Json] = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        sealed = {"encrypted_content": f"gAAAA{digest(tag)}"}
        output.append({"type": "reasoning", "id": f"rs_{tag}", "summary": summary, **sealed})
    if reply.text or not reply.calls:
        output.append(
            {
                "type": "message",
                "id": f"msg_{tag}",
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
            }
        )
    calls = enumerate(reply.calls)
    return output + [_call(call, f"fc_{tag}_{n}", f"call_{serial}_{n}") for n, call in calls]


def _call(call: ToolCall, item_id: str, call_id: str) -> Json:
    item = {"id": item_id, "call_id": call_id, "name": call.name, "status": "completed"}
    item |= {"namespace": call.namespace} if call.namespace else {}
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call", **item, "input": call.arguments}
    return {"type": "function_call", **item, "arguments": json.dumps(call.arguments)}


def stream(request: Request, reply: Reply, whole: Json) -> Iterator[str]:
    blank = {"output": [], "usage": None, "error": None, "incomplete_details": None}
    opening = {"response": {**whole, **blank, "status": "in_progress"}}
    events = [("created", opening), ("in_progress", opening)]
    for n, item in enumerate(whole["output"] if reply.item_events else ()):
        events += [(name, {"output_index": n, **data}) for name, data in _item_events(item)]
    events.append((whole["status"], {"response": whole}))
    for n, (name, data) in enumerate(events):
        yield event({"type": f"response.{name}", "sequence_number": n, **data})


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    at = {"item_id": item["id"]}
    if item["type"] == "compaction":
        yield "compaction.compacting", at
    elif item["type"] == "custom_tool_call":
        yield "output_item.added", {"item": {**item, "input": "", "status": "in_progress"}}
    elif item["type"] == "function_call":
        yield "output_item.added", {"item": {**item, "arguments": "", "status": "in_progress"}}
        for delta in halves(item["arguments"]):
            yield "function_call_arguments.delta", {**at, "delta": delta}
        done = {"name": item["name"], "arguments": item["arguments"]}
        yield "function_call_arguments.done", {**at, **done}
    else:
        if item["type"] == "reasoning":
            key, part_event, text_event = (
                "summary",
                "reasoning_summary_part",
                "reasoning_summary_text",
            )
        else:
            key, part_event, text_event = "content", "content_part", "output_text"
        part = item[key][0]
        at[f"{key}_index"] = 0
        extra = {"logprobs": []} if key == "content" else {}
        yield "output_item.added", {"item": {**item, key: []}}
        yield f"{part_event}.added", {**at, "part": {**part, "text": ""}}
        for delta in halves(part["text"]):
            yield f"{text_event}.delta", {**at, **extra, "delta": delta}
        yield f"{text_event}.done", {**at, **extra, "text": part["text"]}
        yield f"{part_event}.done", {**at, "part": part}
    yield "output_item.done", {"item": item}
