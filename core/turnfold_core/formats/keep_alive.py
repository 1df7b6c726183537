"""A request as a keep-alive: the same prompt, read from the cache, with no output asked for."""

from turnfold_core.conversation.body import Body
from turnfold_core.formats.anthropic import Anthropic
from turnfold_core.formats.base import Api
from turnfold_core.formats.responses import Responses

_STREAMING = ("stream", "stream_options")


def is_possible(api: Api, body: Body) -> bool:
    """Whether the provider takes this body as a keep-alive, with its cache key unchanged."""
    if isinstance(api, Anthropic):
        return not _anthropic_insists_on_output(body)
    return api.name == Responses.name and api.writes_cache(body)


def of(api: Api, body: Body) -> Body:
    """The keep-alive for a body of which one `is_possible`."""
    body = body.without(*_STREAMING)
    if isinstance(api, Anthropic):
        return body.with_values({"max_tokens": 0})
    options = body.get("prompt_cache_options") or {}
    return body.with_values({"prompt_cache_options": {**options, "prewarm": True}})


def _anthropic_insists_on_output(body: Body) -> bool:
    def setting(field: str, key: str) -> object:
        value = body.get(field)
        return value.get(key) if isinstance(value, dict) else None

    return (
        setting("thinking", "type") == "enabled"
        or setting("tool_choice", "type") in ("any", "tool")
        or setting("output_config", "format") is not None
        or "compaction" in body.members
    )
