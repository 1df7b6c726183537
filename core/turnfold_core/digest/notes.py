"""The built-in digest."""

from turnfold_core import tokens
from turnfold_core.conversation import Call, Conversation, Role
from turnfold_core.redact import mask


def write(conversation: Conversation, span: range, budget: int) -> tuple[str, ...]:
    lines = []
    for message in conversation[span]:
        if message.role is Role.ASSISTANT:
            lines += [" ".join(p.text.split())[:100] for p in message.parts if type(p) is Call]
    lines.append(conversation[span][-1].text[:400])
    count = sum(1 for m in conversation[span] for p in m.user_parts())
    return (*[""] * count, tokens.trim(mask("\n".join(lines)), budget))


def overview(conversation: Conversation, span: range, budget: int) -> str:
    return write(conversation, span, budget)[-1]
