"""Stops an agent that requires this server, before it sends its key anywhere."""

import json
import sys

_INTERNAL_ERROR = -32603
_UNKNOWN_METHOD = -32601


def refuse_to_start(reason: str) -> None:
    """Codex shows the error that answers `initialize`, unless what it tried first also failed."""
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            code = _INTERNAL_ERROR if request["method"] == "initialize" else _UNKNOWN_METHOD
            error = {"code": code, "message": reason}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error}), flush=True)
