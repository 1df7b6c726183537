"""OpenAI Responses, and the variant that the Codex backend speaks."""

from collections.abc import Iterator, Sequence

from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import (
    Call,
    Marker,
    Message,
    Part,
    Reasoning,
    Result,
    Role,
    State,
    Text,
)
from turnfold_core.formats.base import (
    Prompt,
    Rewrite,
    Unreadable,
    appended,
    attributed,
    markers_in,
    output_of,
    parsed_arguments,
    text_of,
)
from turnfold_core.formats.errors import message_of
from turnfold_core.formats.openai_cache import INSTRUCTION_ROLES, OpenAiCache
from turnfold_core.formats.replies import CUT_OFF, FINISHED, Reply, openai_usage
from turnfold_core.protocol import Usage

_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT}
_STATE_ITEMS = {"configuration_update": State.SETTING, "additional_tools": State.INSTRUCTION}
_FREE_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_ARGUMENT_FIELDS = ("arguments", "input", "action", "operation", "queries", "code")


class Responses(OpenAiCache):
    name = "openai-responses"
    path_ending = r"(?<!/codex)/responses$"
    history_field = "input"
    fixed_fields = ("tools", "instructions")

    def _read(self, item: Item, message: Json) -> Message:
        kind = message.get("type") or ("message" if "role" in message else "item_reference")
        markers = tuple(markers_in(message))
        if kind == "item_reference":
            raise Unreadable("the provider holds part of the history")
        if kind == "message":
            role = _ROLES.get(message["role"], Role.STATE)
            state = State.INSTRUCTION if message["role"] in INSTRUCTION_ROLES else None
            parts = attributed(role, self._parts(message))
            return Message.of(item, role, parts, markers=markers, state=state)
        if kind == "reasoning":
            pieces = message.get("content") or message.get("summary") or []
            reasoning = Reasoning("\n".join(piece["text"] for piece in pieces), _is_sealed(message))
            return Message.of(item, Role.ASSISTANT, [reasoning], holds_next=True)
        call_id = text_of(message.get("call_id") or message.get("id") or "")
        if kind.endswith("_call"):
            arguments = next((message[f] for f in _ARGUMENT_FIELDS if f in message), None)
            call = Call(call_id, text_of(message.get("name", kind)), parsed_arguments(arguments))
            # A hosted tool's call holds its own result.
            hosted = [] if "call_id" in message else [self.attachment(message)]
            return Message.of(item, Role.ASSISTANT, [call, *hosted])
        if kind.endswith("_call_output"):
            text, attachments = output_of(self, message.get("output"))
            is_text = kind in _FREE_OUTPUTS or isinstance(message.get("output"), str)
            result = Result(call_id, text, message.get("status") == "failed", is_text)
            return Message.of(item, Role.TOOL, [result, *attachments], markers=markers)
        # Loaded tools, configuration, the host's own compaction items, and whatever comes next.
        answer = [Result(call_id, "")] if message.get("call_id") else []
        parts = [*answer, self.attachment(_without_ids(message))]
        return Message.of(item, Role.STATE, parts, state=_STATE_ITEMS.get(kind))

    def _parts(self, message: Json) -> Iterator[Part]:
        for position, block in enumerate(self.blocks(message)):
            is_text = block["type"] in ("input_text", "output_text", "text")
            yield Text(text_of(block["text"])) if is_text else self.attachment(block, position)

    def holds_history(self, body: Body) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def user_message(self, blocks: Sequence[Json]) -> Json:
        return {"type": "message", **super().user_message(blocks)}

    def assistant_message(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def _result_in(self, message: Json, index: int) -> tuple[Json, str]:
        return message, "output"

    def without_reasoning(self, message: Json) -> Json | None:
        return None

    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        if _is_sealed(message):
            return message
        trace = rewrite("\n".join(piece["text"] for piece in message["content"]))
        return {**message, "content": [{**message["content"][0], "text": trace}]}

    def with_instruction(self, body: Json, text: str) -> Json:
        first, *rest = body["input"] or [{}]
        if body.get("instructions") or "content" not in first:
            return {**body, "instructions": appended(self, body.get("instructions"), text)}
        first = {**first, "content": appended(self, first["content"], text)}
        return {**body, "input": [first, *rest]}

    def url(self, base_url: str, model: str) -> str:
        return base_url.rstrip("/").removesuffix("/responses") + "/responses"

    def question(self, model: str, prompt: Prompt) -> Json:
        effort = {} if prompt.thinking == "off" else {"reasoning": {"effort": prompt.thinking}}
        return {
            "model": model,
            "instructions": prompt.system,
            "input": [self.says(prompt.text)],
            "store": False,
            **effort,
            **self._options(model, prompt),
        }

    def _options(self, model: str, prompt: Prompt) -> Json:
        return {"max_output_tokens": prompt.max_tokens, **self.uncached(model)}

    def reply(self, events: Sequence[Json]) -> Reply:
        streamed: list[Json] = []
        response: Json = {"status": CUT_OFF}
        for event in events:
            match event.get("type"):
                case None:
                    response = event
                case "response.output_item.done":
                    streamed.append(event["item"])
                case "response.completed" | "response.done":
                    response = event["response"]
                case "response.failed" | "response.incomplete":
                    response = {"status": event["type"], **event["response"]}
                case "error":
                    response = {"error": event}
        # Some gateways leave out the item events, and others the final output.
        items = response.get("output") or streamed
        usage = self.usage(response.get("usage") or {})
        timings = events[-1].get("timings") if events else None
        return Reply(items, _stop(response, items), usage, timings)

    def usage(self, reported: Json) -> Usage:
        return openai_usage(reported, "input_tokens", "output_tokens")


class CodexResponses(Responses):
    name = "openai-codex-responses"
    path_ending = r"(?<=/codex)/responses$"

    def url(self, base_url: str, model: str) -> str:
        root = base_url.rstrip("/").removesuffix("/responses").removesuffix("/codex")
        return f"{root}/codex/responses"

    def _options(self, model: str, prompt: Prompt) -> Json:
        return {"stream": True}  # the backend refuses output limits and cache options

    def marker_for_forms(self, body: Body) -> Marker | None:
        return None


def _is_sealed(reasoning: Json) -> bool:
    """A summary without content stands for reasoning that the provider keeps."""
    return bool(reasoning.get("encrypted_content") or not reasoning.get("content"))


def _without_ids(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "id"}


def _stop(response: Json, items: list[Json]) -> str:
    if response.get("error"):
        return message_of(response)
    contents = [item["content"] for item in items if isinstance(item.get("content"), list)]
    if any(block.get("type") == "refusal" for content in contents for block in content):
        return "refusal"
    status = response.get("status") or "completed"
    reason = (response.get("incomplete_details") or {}).get("reason")
    return FINISHED if status == "completed" else str(reason or status)
