"""What may be zipped, and what may stand as a trace."""

import re
from collections.abc import Iterator, Sequence

from turnfold_core.conversation.message import Message, Reasoning, Role
from turnfold_core.formats.profile import profile_of
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.local import is_local_model, is_named_llama, may_be_llama
from turnfold_core.settings.schema import ReasoningZipSettings, ThresholdSettings

OFF = "reasoning zip is off"
NOT_LOCAL = "the mode is local-only, and this model is not local"
NOT_LLAMA = "the mode is llama-only, and this server is not llama.cpp"

_WRAPPER = re.compile(
    r"</?(?:think|thinking|reasoning|thought|analysis)\b[^<>]*>|<\|channel\|?>|\[/?THINK\]",
    re.IGNORECASE,
)
_WORD = re.compile(r"(?:\b[A-Z]:(?=\\)|[\w/\\-]|\.{1,2}(?=[\w/\\]))+", re.ASCII)
_SEPARATOR = re.compile(r"[/\\]")
_DOTTED = re.compile(r"\w\.[A-Za-z]")
_IDENTIFIER = re.compile(r"\w_\w|[a-z][A-Z]")
_MARKED_AS_CODE = re.compile(r"`(\w+)`|(\w+)\(\)", re.ASCII)
_ABBREVIATIONS = ("e.g", "i.e", "a.k.a")


def idle_because(settings: ReasoningZipSettings, endpoint: Endpoint) -> str | None:
    """As far as can be told without a probe, which `llama-only` may still need."""
    if not settings.enabled or settings.mode == "disabled":
        return OFF
    if settings.mode == "local-only" and not is_local_model(endpoint):
        return NOT_LOCAL
    if settings.mode == "llama-only" and not (is_named_llama(endpoint) or may_be_llama(endpoint)):
        return NOT_LLAMA
    return None


def wants_reasoning_back(endpoint: Endpoint) -> bool:
    """By name, since a local address may be a gateway to the hosted model."""
    names = (endpoint.model, endpoint.provider, endpoint.base_url)
    named = any(profile_of(name).wants_reasoning_back for name in names)
    return named and not is_named_llama(endpoint)


def plain_reasoning(message: Message) -> list[str]:
    return [part.text for part in message.parts if type(part) is Reasoning and not part.sealed]


def zippable(
    reply: Sequence[Message], settings: ReasoningZipSettings, endpoint: Endpoint
) -> list[str]:
    """The pieces of reasoning in one assistant reply that are worth a compactor call."""
    if settings.storage_mode == "off" or any(m.role is not Role.ASSISTANT for m in reply):
        return []
    if any(m.calls for m in reply) and (not settings.tool_loops or wants_reasoning_back(endpoint)):
        return []
    sizes = range(settings.thresholds.min_chars, settings.thresholds.max_input_chars + 1)
    pieces = dict.fromkeys(text for message in reply for text in plain_reasoning(message))
    return [text for text in pieces if len(text) in sizes and text.strip()]


def fault(trace: str, source: str, limits: ThresholdSettings) -> str | None:
    """Why `trace` cannot stand for `source`."""
    if trace.strip(" .`\"'*-\n").lower() == "none":
        return "the compactor found nothing to keep"
    if _WRAPPER.search(trace):
        return "the trace holds the compactor's own reasoning"
    if len(trace) >= len(source):
        return "the trace is no shorter than the reasoning"
    if len(trace) > limits.max_trace_chars:
        return "the trace is longer than maxTraceChars"
    if invented := next((name for name in _names(trace) if not _is_in(name, source)), None):
        return f"the trace names {invented[:80]!r}, which the reasoning does not"
    return None


def _names(text: str) -> Iterator[str]:
    """Paths and identifiers. In terse notes a slash may mean "or", so each side may be one."""
    yield from ("".join(groups) for groups in _MARKED_AS_CODE.findall(text))
    for word in (word.strip("-").removeprefix("./").rstrip("/\\") for word in _WORD.findall(text)):
        first, *rest = pieces = _SEPARATOR.split(word)
        if rest and (not first.strip(".") or (_is_dotted(rest[-1]) and not _is_dotted(first))):
            yield word
            continue
        for piece in pieces:
            if _is_dotted(piece):
                yield piece
            else:
                yield from filter(_IDENTIFIER.search, piece.split("-"))


def _is_dotted(word: str) -> bool:
    return bool(_DOTTED.search(word)) and word.lower() not in _ABBREVIATIONS


def _is_in(name: str, source: str) -> bool:
    """As a whole name: `user_id` is not in `get_user_id`."""
    return bool(re.search(rf"(?!\B\w){re.escape(name)}(?!\w)", source, re.ASCII))
