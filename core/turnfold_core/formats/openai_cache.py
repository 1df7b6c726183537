"""Prompt-cache options, which Chat Completions and Responses share."""

from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats import families
from turnfold_core.formats.base import LIFETIMES, Api


class OpenAiCache(Api):
    def cache_seconds(self, body: Body) -> int | None:
        lifetime = (body.get("prompt_cache_options") or {}).get("ttl")
        default = "30m" if _has_options(str(body.get("model"))) else ""
        return LIFETIMES.get(lifetime or body.get("prompt_cache_retention") or default)

    def marker_limit(self, body: Body) -> int:
        options = body.get("prompt_cache_options") or {}
        is_implicit = options.get("mode") != "explicit" and _has_options(str(body.get("model")))
        return super().marker_limit(body) - is_implicit

    def uncached(self, model: str) -> Json:
        """Spares a one-off call the surcharge for writing to the cache."""
        return {"prompt_cache_options": {"mode": "explicit"}} if _has_options(model) else {}


def _has_options(model: str) -> bool:
    return model.startswith("gpt-") and families.gpt_version(model) >= (5, 6)
