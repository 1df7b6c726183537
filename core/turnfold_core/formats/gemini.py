"""Google's Gemini API."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from turnfold_core.conversation.body import Body, Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import (
    Call,
    Message,
    Part,
    Reasoning,
    Result,
    Role,
    Text,
    spelled_out,
)
from turnfold_core.formats import media
from turnfold_core.formats.base import Api, Prompt, Rewrite, appended, attributed, text_of
from turnfold_core.formats.errors import message_of
from turnfold_core.formats.profile import profile_of
from turnfold_core.formats.replies import CUT_OFF, FINISHED, Reply
from turnfold_core.protocol import Usage

_ROLES = {"user": Role.USER, "function": Role.USER, "model": Role.ASSISTANT}


class Gemini(Api):
    name = "google-generative-ai"
    path_ending = r"/models/(?P<model>[^/]+):(?:generateContent|streamGenerateContent)$"
    history_field = "contents"
    content_field = "parts"
    fixed_fields = ("tools", "systemInstruction", "system_instruction", "config")
    byte_limit = 20_000_000
    page_tokens = 560

    def _read(self, item: Item, message: Json) -> Message:
        parts = list(self._parts(message))
        has_results = any(type(part) is Result for part in parts)
        role = Role.TOOL if has_results else _ROLES.get(message.get("role") or "user", Role.STATE)
        return Message.of(item, role, attributed(role, parts))

    def _parts(self, message: Json) -> Iterator[Part]:
        after_result = False
        for position, part in enumerate(self.blocks(message)):
            if call := _either(part, "functionCall", "function_call"):
                yield Call(_call_id(call), text_of(call["name"]), call.get("args"))
            elif result := _either(part, "functionResponse", "function_response"):
                after_result = True
                response = result.get("response") or {}
                output = next(iter(response.values())) if len(response) == 1 else response
                yield Result(_call_id(result), spelled_out(output), bool(response.get("error")))
                yield from map(self.attachment, result.get("parts") or [])
            elif part.get("thought"):
                # Thought text is only a summary of reasoning that the provider keeps.
                yield Reasoning(text_of(part.get("text", "")), sealed=True)
            elif "text" in part:
                after_result = False
                yield Text(text_of(part["text"]))
            else:
                yield self.attachment(part, None if after_result else position)

    def holds_history(self, body: Body) -> bool:
        return bool(body.get("cachedContent") or body.get("cached_content"))

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def assistant_message(self, text: str) -> Json:
        return {"role": "model", "parts": [self.text_block(text)]}

    def without_reasoning(self, message: Json) -> Json | None:
        parts = [part for part in self.blocks(message) if not part.get("thought")]
        return {**message, "parts": parts} if parts else None

    def with_result(self, message: Json, index: int, text: str) -> Json:
        parts = self.blocks(message)
        at, result = _results(parts)[index]
        fields = result.get("response") or {}
        usual = "error" if fields.get("error") else "output"
        result["response"] = {next(iter(fields)) if len(fields) == 1 else usual: text}
        result.pop("parts", None)
        # Older models take a tool's images as parts beside its response.
        while at + 1 < len(parts) and media.is_media("", parts[at + 1]):
            del parts[at + 1]
        return message

    def with_notice(self, message: Json, index: int, text: str) -> Json:
        _, result = _results(self.blocks(message))[index]
        fields = result["response"] = result.get("response") or {}
        key = next((key for key, value in fields.items() if isinstance(value, str)), "notice")
        fields[key] = appended(self, fields.get(key), text)
        return message

    def without_media(self, message: Json, count: int) -> Json:
        """A response's own parts can hold no text, so its notices move into the response."""
        edited = super().without_media(message, count)
        for part in self.blocks(edited):
            result = _either(part, "functionResponse", "function_response") or {}
            if notices := [one["text"] for one in result.get("parts") or [] if "text" in one]:
                result["parts"] = [one for one in result["parts"] if "text" not in one]
                result["response"] = {**(result.get("response") or {}), "notice": notices[0]}
        return edited

    def with_reasoning(self, message: Json, rewrite: Rewrite) -> Json:
        return message

    def with_instruction(self, body: Json, text: str) -> Json:
        return body  # no Gemini reasoning is ever zipped

    def url(self, base_url: str, model: str) -> str:
        return f"{self.models_url(base_url)}/{quote(model, safe='')}:generateContent"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def question(self, model: str, prompt: Prompt) -> Json:
        config: Json = {"maxOutputTokens": prompt.max_tokens}
        if prompt.thinking != "off":
            level = "high" if prompt.thinking in ("xhigh", "max") else prompt.thinking
            has_levels = not profile_of(model).thinks_by_budget
            config["thinkingConfig"] = (
                {"thinkingLevel": level} if has_levels else {"thinkingBudget": -1}
            )
        return {
            "systemInstruction": {"parts": [self.text_block(prompt.system)]},
            "contents": [self.says(prompt.text)],
            "generationConfig": config,
        }

    def reply(self, events: Sequence[Json]) -> Reply:
        parts: list[Json] = []
        usage: Json = {}
        reason = CUT_OFF
        for event in events:
            usage = event.get("usageMetadata") or usage
            reason = (event.get("promptFeedback") or {}).get("blockReason") or reason
            for candidate in (event.get("candidates") or [])[:1]:
                reason = candidate.get("finishReason") or reason
                for part in (candidate.get("content") or {}).get("parts") or []:
                    _extend(parts, part)
            if event.get("error"):
                reason = message_of(event)
        return Reply(
            [{"role": "model", "parts": parts}] if parts else [],
            FINISHED if reason == "STOP" else reason,
            self.usage(usage),
        )

    def usage(self, reported: Json) -> Usage:
        cached = reported.get("cachedContentTokenCount", 0)
        return Usage(
            input_tokens=reported.get("promptTokenCount", 0) - cached,
            output_tokens=reported.get("candidatesTokenCount", 0)
            + reported.get("thoughtsTokenCount", 0),
            cache_read_tokens=cached,
        )


def _either(part: Json, camel: str, snake: str) -> Any:
    return part.get(camel) or part.get(snake)


def _results(parts: Sequence[Json]) -> list[tuple[int, Json]]:
    found = (_either(part, "functionResponse", "function_response") for part in parts)
    return [(at, result) for at, result in enumerate(found) if result]


def _call_id(call: Json) -> str:
    """Calls without ids are matched to their results by name."""
    return text_of(call.get("id") or call["name"])


def _extend(parts: list[Json], part: Json) -> None:
    """Runs streamed text together, but never a signed part."""
    is_plain = "text" in part and part.keys() <= {"text", "thought"}
    if is_plain and parts and parts[-1].keys() == part.keys():
        parts[-1] = {**part, "text": parts[-1]["text"] + part["text"]}
    elif part != {"text": ""}:
        parts.append(part)
