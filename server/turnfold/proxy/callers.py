"""What an agent's headers say about a request."""

import json
from collections.abc import Mapping
from contextlib import suppress

# A Codex subagent has a thread of its own, so that comes first.
_SESSION_HEADERS = ("thread-id", "session-id", "x-session-id", "x-claude-code-session-id")


def params_from(headers: Mapping[str, str]) -> dict[str, str]:
    """The `transformRequest` params that the headers settle."""
    params = {"kind": "side" if _is_side(headers) else "turn"}
    if session := next(filter(None, map(headers.get, _SESSION_HEADERS)), None):
        params["sessionId"] = session
    return params


def _is_side(headers: Mapping[str, str]) -> bool:
    with suppress(ValueError, RecursionError):
        match json.loads(headers.get("x-codex-turn-metadata", "{}")):
            case {"request_kind": str(kind)} if kind != "turn":
                return True
            case {"thread_source": "thread_title"}:
                return True
    return False
