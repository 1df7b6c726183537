"""The billing line that Claude Code puts in its first system block."""

import re

from turnfold_core.conversation.body import Body, Item

_HASHED = re.compile(r"x-anthropic-billing-header:.*\bcch=(?!0+\b)\w")  # Vertex's is all zeros


def holds_hash_of_body(body: Body) -> bool:
    """Whether the line holds a hash that any edit to the body would make wrong."""
    system = body.members.get("system")
    if not isinstance(system, Item) or b"cch=" not in system.raw:
        return False
    match system.value():
        case str(text) | [{"text": str(text)}, *_]:
            return bool(_HASHED.match(text))
    return False
