"""OpenAI Chat Completions, and the servers that imitate it."""

import json
import re
from collections.abc import Iterator

from .model import Json, Refused, Reply, Request, Rules, Usage, event, halves

REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
FIELDS = {
    *("model", "messages", "stream", "stream_options", "store", "metadata", "user", "n", "seed"),
    *("max_tokens", "max_completion_tokens", "temperature", "top_p", "stop", "response_format"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs"),
    *("tools", "tool_choice", "parallel_tool_calls", "reasoning_effort", "verbosity"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "service_tier"),
    *("safety_identifier", "modalities", "audio", "prediction", "web_search_options"),
}
FINISH = {"stop": "stop", "length": "length", "refusal": "content_filter"}


def error(status: int, message: str, code: str | None = None) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    if status == 429:
        kind, code = "requests", code or "rate_limit_exceeded"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def overflow(tokens: int, window: int) -> Refused:
    return Refused(
        f"This model's maximum context length is {window} tokens. However, your messages resulted "
        f"in {tokens} tokens. Please reduce the length of the messages.",
        "context_length_exceeded",
    )


def llama_overflow(tokens: int, window: int) -> Refused:
    message = (
        f"request ({tokens} tokens) exceeds the available context size ({window} tokens), "
        "try increasing it"
    )
    detail = {"type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": window}
    return Refused(message, body={"error": {"code": 400, "message": message, **detail}})


def check(request: Request, rules: Rules) -> None:
    body = request.body
    messages = body.get("messages")
    if not messages:
        raise Refused("Invalid 'messages': empty array.", "empty_array")
    if rules.reject_unknown_fields and (unknown := sorted(body.keys() - FIELDS)):
        raise Refused(f"Unrecognized request argument supplied: {', '.join(unknown)}")
    if "max_tokens" in body and REASONING_MODEL.match(request.model):
        raise Refused(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            "unsupported_parameter",
        )
    for n, message in enumerate(messages):
        calls = message.get("tool_calls")
        if calls == []:
            raise Refused(f"Invalid 'messages[{n}].tool_calls': empty array.", "empty_array")
        if message.get("content") is None and not calls:
            raise Refused(f"Invalid value for 'messages[{n}].content': expected a string.")
        if rules.require_reasoning_content and calls and "reasoning_content" not in message:
            raise Refused(
                "The `reasoning_content` in the thinking mode must be passed back to the API."
            )
    _check_pairs(messages)
    if rules.strict_template:
        _check_template(messages)


def _check_pairs(messages: list[Json]) -> None:
    waiting: list[str] = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                raise Refused(
                    "Invalid parameter: messages with role 'tool' must be a response to a "
                    "preceeding message with 'tool_calls'."
                )
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise Refused(
                "An assistant message with 'tool_calls' must be followed by tool messages "
                "responding to each 'tool_call_id'. The following tool_call_ids did not have "
                f"response messages: {', '.join(waiting)}"
            )
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]


def _check_template(messages: list[Json]) -> None:
    """Mistral's rule, which counts only user messages and assistant messages without calls."""
    if messages[0]["role"] in ("system", "developer"):
        messages = messages[1:]
    spoken = [m for m in messages if m["role"] != "tool" and not m.get("tool_calls")]
    for n, message in enumerate(spoken):
        if message["role"] != ("user", "assistant")[n % 2]:
            raise Refused(
                "After the optional system message, conversation roles must alternate user and "
                "assistant roles except for tool calls and results."
            )
        if message["role"] == "assistant" and not message["content"]:
            raise Refused("Assistant message must have either content or tool_calls, but not none.")


def answer(request: Request, rules: Rules, reply: Reply, usage: Usage, serial: str) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{serial}_{n}",
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for n, call in enumerate(reply.calls)
        ]
    finish = "tool_calls" if reply.calls and reply.stop == "stop" else FINISH[reply.stop]
    return {
        "id": f"chatcmpl-{serial}",
        "object": "chat.completion",
        "created": 1,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {
                "cached_tokens": usage.cache_read,
                "cache_write_tokens": usage.cache_write,
            },
        },
        **({"timings": reply.timings} if reply.timings else {}),
    }


def stream(request: Request, reply: Reply, whole: Json) -> Iterator[str]:
    head = {key: whole[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    message, finish = whole["choices"][0]["message"], whole["choices"][0]["finish_reason"]

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    chunks = [chunk({"role": "assistant", "content": ""})]
    for key in ("reasoning_content", "content"):
        chunks += [chunk({key: part}) for part in halves(message.get(key) or "")]
    for n, call in enumerate(message.get("tool_calls", ())):
        opening = {**call, "index": n, "function": {**call["function"], "arguments": ""}}
        chunks.append(chunk({"tool_calls": [opening]}))
        for part in halves(call["function"]["arguments"]):
            chunks.append(chunk({"tool_calls": [{"index": n, "function": {"arguments": part}}]}))
    if reply.failed:
        yield from map(event, [*chunks, error(500, "The server had an error.")])
        return
    chunks.append(chunk({}, finish))
    if (request.body.get("stream_options") or {}).get("include_usage"):
        chunks.append({**head, "choices": [], "usage": whole["usage"]})
    if reply.timings:
        chunks[-1]["timings"] = reply.timings
    yield from map(event, chunks)
    yield "data: [DONE]\n\n"
