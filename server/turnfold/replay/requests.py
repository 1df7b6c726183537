"""What a live host hands the engine: a call's request, and afterwards the provider's usage."""

from collections.abc import Sequence

from turnfold.replay.logs.formats import ANTHROPIC, GEMINI, RESPONSES
from turnfold.replay.recording import Billed, LoggedTarget
from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.request import Request
from turnfold_core.protocol import Subscription

# Headers by which the engine knows each plan, and so folds as it would for a subscriber.
SIGN_INS: dict[Subscription, dict[str, str]] = {
    "claude": {"anthropic-beta": "oauth-2025-04-20"},
    "chatgpt": {"chatgpt-account-id": "replayed"},
}
_ONE_TOKEN = " the"
_LARGEST_STAND_IN = 500_000


class RequestBuilder:
    """Builds bodies around a stand-in for the system prompt and tools, which logs omit."""

    def __init__(self, prefix_tokens: int) -> None:
        self._prefix_tokens = min(prefix_tokens, _LARGEST_STAND_IN)
        self._target: LoggedTarget | None = None
        self._fields = Body({})
        self.fixed_tokens = 0  # of the last body, beside its history

    def body(self, target: LoggedTarget, history: Sequence[Item]) -> Body:
        api, marker, items = target.api, target.marker, list(history)
        if target != self._target:
            self._take(target)
        if marker and api.blocks(last := items[-1].value()):
            items[-1] = Item.of(api.marked(last, marker))
        return self._fields.with_history(api.history_field, items)

    def _take(self, target: LoggedTarget) -> None:
        def with_fields(fields: Json) -> None:
            self._fields = Body({}).with_values(fields)
            empty = self._fields.with_history(target.api.history_field, [])
            self.fixed_tokens = Request.read(target.api, empty).fixed_tokens

        self._target = target
        named = {"model": target.model} if target.model and target.api is not GEMINI else {}
        with_fields(fields := named | target.fields)
        if (missing := self._prefix_tokens - self.fixed_tokens) > 0:
            # Hosts mark the end of their system prompt, so it stays cached through any fold.
            marked = {target.marker.field: target.marker.value} if target.marker else {}
            with_fields(fields | {"tools": [{"description": _ONE_TOKEN * missing, **marked}]})


def reported(usage: Billed, target: LoggedTarget) -> Json:
    """`usage` under the names that the provider gives its fields."""
    written = usage.written + usage.written_for_an_hour
    if target.api is ANTHROPIC:
        return {
            "input_tokens": usage.uncached,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.written,
                "ephemeral_1h_input_tokens": usage.written_for_an_hour,
            },
            "output_tokens": usage.output,
        }
    if target.api is GEMINI:
        return {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.read,
            "candidatesTokenCount": usage.output,
        }
    is_responses = target.api is RESPONSES
    prompt, reply = ("input", "output") if is_responses else ("prompt", "completion")
    return {
        f"{prompt}_tokens": usage.input,
        f"{prompt}_tokens_details": {"cached_tokens": usage.read, "cache_write_tokens": written},
        f"{reply}_tokens": usage.output,
    }
