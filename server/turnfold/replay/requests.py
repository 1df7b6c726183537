"""What a live host hands the engine: a call's request, and afterwards the provider's usage."""

from turnfold.replay.logs.formats import ANTHROPIC, GEMINI, RESPONSES
from turnfold.replay.recording import Billed, Call, Route
from turnfold_core.conversation.body import Body, History, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.request import Request

_ONE_TOKEN = " the"
_LARGEST_STAND_IN = 500_000


class Requests:
    """Builds bodies around a stand-in for the system prompt and tools, which logs omit."""

    def __init__(self, prefix_tokens: int) -> None:
        self._prefix_tokens = min(prefix_tokens, _LARGEST_STAND_IN)
        self._route: Route | None = None
        self._fields = Body({})
        self.fixed_tokens = 0  # of the last body, beside its history

    def body(self, call: Call) -> Body:
        api, marker = call.route.api, call.route.marker
        if call.route != self._route:
            self._take(call.route)
        items = list(call.history[: call.length])
        if marker and api.blocks(last := items[-1].value()):
            items[-1] = Item.of(api.marked(last, marker))
        return self._fields.with_history(api.history_field, items)

    def _take(self, route: Route) -> None:
        def with_fields(fields: Json) -> None:
            self._fields = Body({}).with_values(fields)
            empty = self._fields.with_history(route.api.history_field, [])
            self.fixed_tokens = Request.read(route.api, empty).fixed_tokens

        self._route = route
        named = {"model": route.model} if route.model and route.api is not GEMINI else {}
        with_fields(fields := named | route.fields)
        if (missing := self._prefix_tokens - self.fixed_tokens) > 0:
            # Hosts mark the end of their system prompt, so it stays cached through any fold.
            marked = {route.marker.field: route.marker.value} if route.marker else {}
            with_fields(fields | {"tools": [{"description": _ONE_TOKEN * missing, **marked}]})


def history_of(body: Body, route: Route) -> History:
    history = body.members[route.api.history_field]
    assert isinstance(history, History)
    return history


def reported(usage: Billed, route: Route) -> Json:
    """`usage` under the names that the provider gives its fields."""
    written = usage.written + usage.written_for_an_hour
    if route.api is ANTHROPIC:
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
    if route.api is GEMINI:
        return {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.read,
            "candidatesTokenCount": usage.output,
        }
    is_responses = route.api is RESPONSES
    prompt, reply = ("input", "output") if is_responses else ("prompt", "completion")
    return {
        f"{prompt}_tokens": usage.input,
        f"{prompt}_tokens_details": {"cached_tokens": usage.read, "cache_write_tokens": written},
        f"{reply}_tokens": usage.output,
    }
