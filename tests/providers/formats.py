"""Which format serves which path, and the verdict on a request."""

import re
from collections.abc import Mapping
from typing import Any

from . import anthropic, chat, clearing, gemini, overflow, prompt, responses
from .model import Json, Refused, Request, Rules, encode

FORMATS = {
    "openai-completions": chat,
    "openai-responses": responses,
    "openai-codex-responses": responses,
    "anthropic-messages": anthropic,
    "google-generative-ai": gemini,
}
APIS = tuple(FORMATS)
PATHS = {
    "openai-completions": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "openai-codex-responses": "/codex/responses",
    "anthropic-messages": "/v1/messages",
    "google-generative-ai": "/v1beta/models/{model}:generateContent",
}
GEMINI_PATH = re.compile(r"/v1beta/models/(.+):(?:generateContent|streamGenerateContent)$")


def identify(path: str, body: Any) -> tuple[str | None, str]:
    """The API and model of a POST. The path may have a gateway's prefix."""
    if match := GEMINI_PATH.search(path):
        return "google-generative-ai", match[1]
    path = path.replace("/responses/compact", "/responses")
    api = next((api for api, known in PATHS.items() if path.endswith(known)), None)
    return api, str(body.get("model") or "") if isinstance(body, dict) else ""


def judge(request: Request, rules: Rules, llama: bool = False) -> Refused | None:
    """Why the request is refused, if it is. Also notes on it what the model would read."""
    form = FORMATS[request.api]
    if rules.max_bytes and len(request.raw or encode(request.body)) > rules.max_bytes:
        return Refused("Request exceeds the maximum allowed number of bytes.", status=413)
    if not isinstance(request.body, dict):
        return Refused("The request body is not valid JSON.")
    try:
        form.check(request, rules)
        request.seen = request.body
        if form is anthropic:
            request.seen, request.applied_edits = clearing.apply(request.body, rules)
        request.tokens = prompt.tokens(prompt.read(request.api, request.seen, rules))
    except Refused as refused:
        return refused
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        return Refused(f"The request does not match the schema: {error!r}")
    if rules.context_window and request.tokens > rules.context_window:
        sizes = request.tokens, rules.context_window
        if rules.overflow_wording:
            return overflow.worded_as(rules.overflow_wording, *sizes)
        return (chat.llama_overflow if llama else form.overflow)(*sizes)
    return None


def offline_request(api: str, body: Json, headers: Mapping[str, str], model: str = "") -> Request:
    model = model or body.get("model", "")
    lowered = {name.lower(): value for name, value in headers.items()}
    return Request("POST", PATHS[api].format(model=model), lowered, body, api=api, model=model)


def refusal(
    api: str, body: Json, headers: Mapping[str, str] | None = None, *, model: str = "", **rules: Any
) -> str | None:
    """Why a provider with these `Rules` would refuse the body, or None if it would not."""
    refused = judge(offline_request(api, body, headers or {}, model), Rules(**rules))
    return refused.message if refused else None
