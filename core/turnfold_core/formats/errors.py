"""Why a provider refused a request, as far as its words show.

A gateway may wrap the provider's error in its own, as JSON inside a string. Some echo the request,
whose words say nothing of the cause.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from turnfold_core.conversation import jsontext
from turnfold_core.formats import edits
from turnfold_core.runtime.masking import mask

_LONGEST_WORDS = 4000
_DEEPEST = 12
_MESSAGES = ("error", "message", "detail", "msg")
_ECHOES = ("input", "body", "request")  # the fields in which validators quote what they were sent


class Cause(Enum):
    """Each value matches the providers' wording. The first that matches wins."""

    STALE_THINKING = r"bound to a different conversation"
    THROTTLED = r"rate.?limit|too many requests|throttl|quota|credit balance"
    OVERFLOW = (
        r"(?:prompt|input) (?:is )?too long|too_large|too many tokens|token limit"
        r"|context[_ ](?:window|length|size|limit)"
        r"|exceeds the (?:maximum|limit of)|maximum (?:allowed input|prompt) length"
        r"|reduce the length|range of input length"
    )
    REASONING = r"thinking|reasoning|thought_signature"
    PAIRING = (
        r"`?tool_(?:use|result)`? (?:ids?|blocks?)|tool_use_id|tool_call_id|No tool (?:call|output)"
        r"|tool_calls|function (?:call|response) (?:turn|parts)|roles must alternate"
    )
    UNKNOWN = r""


class StatedSizes(NamedTuple):
    """What an overflow says, in the provider's tokens."""

    counted: int | None = None  # of input
    limit: int | None = None
    output: int | None = None  # the room that the request asked for, if that counts too

    @property
    def input_limit(self) -> int | None:
        return self.limit and self.limit - (self.output or 0)


_SIZES = (
    r"(\d{4,}) (?:tokens >|\+ \d+ >|in the messages|of text input)"
    r"|(?:resulted in|contains|count of|requested:|n_prompt_tokens\W+) ?(\d{4,})"
    r"|(?:token count|request|input) \((\d{4,})",
    r"(\d{4,}) maximum|\+ \d+ > (\d{4,})|n_ctx\W+(\d{4,})|should be \[1, (\d{4,})"
    r"|(?:length is|limit of|limit:|allowed|context size|length of|context length) \(?(\d{4,})"
    r"(?!\d| \+)",
    r"(\d+) in the (?:output|completion)|\d \+ (\d+) >",
)


class Complaint(NamedTuple):
    """All that an error says."""

    message: str
    cause: Cause
    named: frozenset[edits.Edit]
    sizes: StatedSizes

    @classmethod
    def of(cls, error: Any) -> "Complaint":
        words, cause = _words(error), cause_of(error)
        sizes = _sizes_in(words) if cause is Cause.OVERFLOW else StatedSizes()
        return cls(message_of(error), cause, edits.named_in(words), sizes)


def cause_of(error: Any) -> Cause:
    words = _words(error)
    return next(cause for cause in Cause if re.search(cause.value, words, re.IGNORECASE))


def message_of(error: Any) -> str:
    """The innermost sentence in an error body, short and safe to show."""
    for _ in range(_DEEPEST):
        match error := _decoded(error):
            case {"metadata": {"raw": inner}} if inner:  # OpenRouter's
                error = inner
            case [inner]:  # Gemini's, on a streamed request
                error = inner
            case dict() if inner := next(filter(None, map(error.get, _MESSAGES)), None):
                error = inner
            case _:
                break
    text = error if isinstance(error, str) else json.dumps(error or "")
    return " ".join(mask(text[:_LONGEST_WORDS]).split())[:300]


def _sizes_in(words: str) -> StatedSizes:
    found = (re.search(pattern, words, re.IGNORECASE) for pattern in _SIZES)
    return StatedSizes(*(int(one[one.lastindex or 0][:12]) if one else None for one in found))


def _words(error: Any) -> str:
    return " ".join(_pieces(error, _DEEPEST))[:_LONGEST_WORDS]


def _pieces(value: Any, depth: int) -> Iterator[str]:
    value = _decoded(value)
    if not isinstance(value, dict | list):
        yield str(value)[:_LONGEST_WORDS]
    elif depth:
        for name, inner in value.items() if isinstance(value, dict) else (("", v) for v in value):
            if name not in _ECHOES:
                yield name
                yield from _pieces(inner, depth - 1)


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return jsontext.decode(value)
    return value
