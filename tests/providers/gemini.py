"""Gemini's generateContent."""

import re
from collections.abc import Iterator

from .model import Json, Refused, Reply, Request, Rules, Usage, digest, event, halves

FINISH = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
ERRORS = {401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def error(status: int, message: str, code: str | None = None) -> Json:
    kind = ERRORS.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": message, "status": kind}}


def overflow(tokens: int, window: int) -> Refused:
    return Refused(
        f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
    )


def _parts(content: Json, kind: str) -> list[Json]:
    return [part for part in content.get("parts", ()) if kind in part]


def check(request: Request, rules: Rules) -> None:
    contents = request.body.get("contents")
    if not contents:
        raise Refused("* GenerateContentRequest.contents: contents is not specified")
    for name in ("stream", "config", "messages"):
        if name in request.body:
            raise Refused(f'Invalid JSON payload received. Unknown name "{name}".')
    for n, content in enumerate(contents):
        if content.get("role", "user") not in ("user", "model"):
            raise Refused("Please use a valid role: user, model.")
        if not content.get("parts"):
            raise Refused(f"contents[{n}].parts: contents.parts must not be empty.")
    _check_pairs(contents)
    if not re.match(r"gemini-[12]\b", request.model):
        _check_signatures(contents)


def _check_pairs(contents: list[Json]) -> None:
    for before, content in zip([{}, *contents], [*contents, {}], strict=True):
        calls = [part["functionCall"]["name"] for part in _parts(before, "functionCall")]
        results = [part["functionResponse"]["name"] for part in _parts(content, "functionResponse")]
        if results and not calls:
            raise Refused(
                "Please ensure that function response turn comes immediately after a function "
                "call turn."
            )
        if sorted(calls) != sorted(results):
            raise Refused(
                "Please ensure that the number of function response parts is equal to the number "
                "of function call parts of the function call turn."
            )
        if _parts(content, "functionCall") and (not before or before.get("role") == "model"):
            raise Refused(
                "Please ensure that function call turn comes immediately after a user turn or "
                "after a function response turn."
            )


def _check_signatures(contents: list[Json]) -> None:
    for n, content in reversed(list(enumerate(contents))):
        if content.get("role", "user") == "user" and not _parts(content, "functionResponse"):
            return
        calls = _parts(content, "functionCall")
        if calls and not calls[0].get("thoughtSignature"):
            raise Refused(
                "Function call is missing a thought_signature in functionCall parts. Additional "
                f"data, function call `{calls[0]['functionCall']['name']}`, position {n + 1}."
            )


def answer(request: Request, rules: Rules, reply: Reply, usage: Usage, serial: str) -> Json:
    thoughts = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
    texts: list[Json] = [{"text": reply.text}] if reply.text or not reply.calls else []
    calls: list[Json] = [
        {"functionCall": {"name": c.name, "args": c.arguments}} for c in reply.calls
    ]
    if calls or thoughts:
        (calls or texts)[0]["thoughtSignature"] = digest(serial)
    content = {"role": "model", "parts": thoughts + texts + calls}
    return {
        "candidates": [{"index": 0, "content": content, "finishReason": FINISH[reply.stop]}],
        "usageMetadata": {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output,
            "totalTokenCount": usage.input + usage.output,
        },
        "modelVersion": request.model,
        "responseId": serial,
    }


def stream(request: Request, reply: Reply, whole: Json) -> Iterator[str]:
    candidate = whole["candidates"][0]
    parts = []
    for part in candidate["content"]["parts"]:
        *early, last = halves(part.get("text", "")) or [None]
        unsigned = {key: value for key, value in part.items() if key != "thoughtSignature"}
        parts += [{**unsigned, "text": text} for text in early]
        parts.append({**part, "text": last} if last else part)
    *early, last = [{"role": "model", "parts": [part]} for part in parts]
    for content in early:
        yield event({"candidates": [{"index": 0, "content": content}]})
    if reply.failed:
        yield event(error(500, "An internal error has occurred."))
    else:
        yield event({**whole, "candidates": [{**candidate, "content": last}]})
