"""What may be zipped, and what may stand as a trace."""

import re
from collections.abc import Sequence

from turnfold_core.conversation import Message, Reasoning, Role
from turnfold_core.settings.schema import ReasoningZipSettings, ThresholdSettings

_WRAPPER = re.compile(
    r"</?(?:think|thinking|reasoning|thought|analysis)>|<\|channel\|>", re.IGNORECASE
)
_WORD = re.compile(r"[\w./-]+")
_NAME = re.compile(r"\w_\w|[a-z][A-Z]|\w\w\.[A-Za-z]\w{0,4}$|^\.{0,2}/\w")


def zippable(
    reply: Sequence[Message], settings: ReasoningZipSettings, *, wants_reasoning_back: bool
) -> list[str]:
    """The pieces of reasoning in one assistant reply that are worth a compactor call."""
    reasoning = [p for message in reply for p in message.parts if type(p) is Reasoning]
    if any(m.role is not Role.ASSISTANT for m in reply) or any(part.sealed for part in reasoning):
        return []
    if any(m.calls for m in reply) and (wants_reasoning_back or not settings.tool_loops):
        return []
    limits = settings.thresholds
    sized = (p.text for p in reasoning if limits.min_chars <= len(p.text) <= limits.max_input_chars)
    return [text for text in dict.fromkeys(sized) if text.strip()]


def fault(trace: str, source: str, limits: ThresholdSettings) -> str | None:
    """Why `trace` cannot stand for `source`."""
    if trace.strip(" .`\"'").lower() == "none":
        return "the compactor found nothing to keep"
    if _WRAPPER.search(trace):
        return "the trace holds the compactor's own reasoning"
    if len(trace) >= len(source):
        return "the trace is no shorter than the reasoning"
    if len(trace) > limits.max_trace_chars:
        return "the trace is longer than maxTraceChars"
    if invented := next((name for name in _names(trace) if name not in source), None):
        return f"the trace names {invented[:80]!r}, which the reasoning does not"
    return None


def _names(text: str) -> list[str]:
    """Paths and identifiers. In terse notes a slash may mean "or", so each side may be one."""
    names = []
    for word in (word.rstrip("./-").lstrip("-") for word in _WORD.findall(text)):
        pieces = word.split("/")
        is_path = word.startswith(("/", ".")) or (
            _NAME.search(pieces[-1]) and not _NAME.search(pieces[0])
        )
        names += [name for name in ([word] if is_path else pieces) if _NAME.search(name)]
    return names
