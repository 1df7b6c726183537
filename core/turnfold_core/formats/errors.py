"""Why a provider refused a request, as far as its words show."""

import json
import re
from enum import Enum
from typing import Any

from turnfold_core.conversation import jsontext
from turnfold_core.runtime.masking import mask


class Cause(Enum):
    """Each value matches the providers' wording. The first that matches wins."""

    STALE_THINKING = r"bound to a different conversation"
    CHECKPOINT = (
        r"invalid_encrypted_content|could not be (?:verified|decrypted)"
        r"|compaction_(?:block|content|signature|too)|`?compaction`? (?:block|item)"
    )
    THROTTLED = r"rate.?limit|too many requests|throttl|quota|credit balance"
    OVERFLOW = (
        r"(?:prompt|input) (?:is )?too long|too_large|too many tokens|token limit"
        r"|context[_ ](?:window|length|size|limit)"
        r"|exceeds the (?:maximum|limit of)|maximum (?:allowed input|prompt) length"
        r"|reduce the length|range of input length"
    )
    PAIRING = (
        r"`?tool_(?:use|result)`? (?:ids?|blocks?)|tool_use_id|tool_call_id|No tool (?:call|output)"
        r"|without its required|tool_calls|function (?:call|response) (?:turn|parts)"
    )
    REQUEST_SHAPE = (
        r"roles must alternate|cache_control|surrogate|thought_signature|cannot be modified"
        r"|`(?:redacted_)?thinking` block|reasoning_content"
        r"|max_(?:output_|completion_)?tokens|temperature|unsupported (?:parameter|value)"
    )
    UNKNOWN = r""


_COUNTED = (
    r"(\d{4,}) tokens >|(?:resulted in|contains|count of|requested:|n_prompt_tokens\W+) ?(\d{4,})"
    r"|(?:token count|request|input) \((\d{4,})|(\d{4,}) (?:in the messages|of text input)"
)
_LIMIT = (
    r"(\d{4,}) maximum|n_ctx\W+(\d{4,})|should be \[1, (\d{4,})"
    r"|(?:length is|limit of|limit:|allowed|context size|length of|context length) \(?(\d{4,})"
)


def cause_of(error: Any) -> Cause:
    text = _as_text(error)
    return next(cause for cause in Cause if re.search(cause.value, text, re.IGNORECASE))


def sizes_in(error: Any) -> tuple[int | None, int | None]:
    """The tokens that the provider counted and the most that it takes, if an overflow says."""
    text = _as_text(error) if cause_of(error) is Cause.OVERFLOW else ""
    found = (re.search(pattern, text, re.IGNORECASE) for pattern in (_COUNTED, _LIMIT))
    counted, limit = (int(match[match.lastindex or 0][:12]) if match else None for match in found)
    return counted, limit


def message_of(error: Any) -> str:
    """The sentence in an error body, short and safe to show."""
    try:
        value = jsontext.decode(error) if isinstance(error, str) else error
    except ValueError:
        value = error
    if isinstance(value, list) and len(value) == 1:  # Gemini's, on a streamed request
        value = value[0]
    while isinstance(value, dict) and (
        inner := value.get("error") or value.get("message") or value.get("detail")
    ):
        value = inner
    return " ".join(mask(_as_text(value)).split())[:300]


def _as_text(error: Any) -> str:
    return (error if isinstance(error, str) else json.dumps(error or ""))[:4000]
