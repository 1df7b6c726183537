"""Messages as text under role labels."""

import json
import re
from collections.abc import Iterator, Sequence

from turnfold_core.conversation.message import (
    Attachment,
    Call,
    Message,
    Reasoning,
    Result,
    Role,
    Text,
)
from turnfold_core.conversation.text import well_formed
from turnfold_core.runtime.masking import mask

RESULT_CHARACTERS = 2000
_SPEAKERS = {Role.ASSISTANT: "Assistant", Role.STATE: "System"}
_NEW_EVENT = re.compile(r"(?m)^\[(?:User|Assistant tool calls|Tool result|Tool error)\]:")


def exact(messages: Sequence[Message]) -> str:
    return "\n\n".join(f"[{label}]: {text}" for label, text, _ in _entries(messages))


def for_model(messages: Sequence[Message]) -> str:
    """Masked before it is shortened, since half a key no longer looks like one."""
    return well_formed(
        "\n\n".join(
            f"[{label}]: {head_and_tail(mask(text), RESULT_CHARACTERS) if is_bulk else mask(text)}"
            for label, text, is_bulk in _entries(messages)
        )
    )


def is_continued_by(text: str) -> bool:
    """A small model may carry a transcript on, with made-up calls, in place of describing it."""
    return bool(_NEW_EVENT.search(text))


def head_and_tail(text: str, limit: int) -> str:
    """The end stays too, since that is where a failure says why."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters left out …]\n{text[-half:]}"


def _entries(messages: Sequence[Message]) -> Iterator[tuple[str, str, bool]]:
    for message in messages:
        for part in message.parts:
            match part:
                case Text(text):
                    yield _SPEAKERS.get(message.role, "User"), text, False
                case Reasoning(text) if text:
                    yield "Assistant thinking", text, True
                case Call():
                    yield "Assistant tool calls", _call(part), False
                case Result(_, text, failed):
                    yield "Tool error" if failed else "Tool result", text, True
                case Attachment(_, text):
                    yield "Attachment", text, True


def _call(call: Call) -> str:
    """An argument that is a string stands as it is, so that code stays readable."""
    if not isinstance(call.arguments, dict):
        return call.text
    values = (
        (k, v if isinstance(v, str) else json.dumps(v, ensure_ascii=False))
        for k, v in call.arguments.items()
    )
    return "\n".join([call.name, *(f"{key}: {value}" for key, value in values)])
