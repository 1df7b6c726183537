"""Prompt-cache options, which Chat Completions and Responses share."""

from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Marker
from turnfold_core.formats.base import LIFETIMES, Api
from turnfold_core.formats.profile import profile_of

INSTRUCTION_ROLES = ("system", "developer")
BREAKPOINT = "prompt_cache_breakpoint"
# Before GPT-5.6, "24h" is only an upper bound, and the default. An entry usually lasts this long.
_USUAL_SECONDS = LIFETIMES["30m"]


class OpenAiCache(Api):
    def cache_seconds(self, body: Body) -> int | None:
        model = str(body.get("model"))
        if _has_options(model):
            return LIFETIMES.get((body.get("prompt_cache_options") or {}).get("ttl", "30m"))
        default = "24h" if profile_of(model).retains_cache else None
        return _USUAL_SECONDS if (body.get("prompt_cache_retention") or default) == "24h" else None

    def writes_cache(self, body: Body) -> bool:
        return _has_options(str(body.get("model")))

    def marker_for_forms(self, body: Body) -> Marker | None:
        mode = (body.get("prompt_cache_options") or {}).get("mode")
        # A request in explicit mode with no marker has asked not to be cached.
        if mode == "explicit" or not self.writes_cache(body):
            return None
        return Marker(BREAKPOINT, {"mode": "explicit"}, _USUAL_SECONDS)

    def marker_limit(self, body: Body) -> int:
        options = body.get("prompt_cache_options") or {}
        is_implicit = options.get("mode") != "explicit" and _has_options(str(body.get("model")))
        return super().marker_limit(body) - is_implicit

    def uncached(self, model: str) -> Json:
        """Spares a one-off call the surcharge for writing to the cache. A gateway may refuse it."""
        is_direct = _has_options(model) and profile_of(model).name == model
        return {"prompt_cache_options": {"mode": "explicit"}} if is_direct else {}


def _has_options(model: str) -> bool:
    return profile_of(model).has_cache_options
