"""Claude Code's SessionStart and UserPromptSubmit hook: no prompt goes out until the port is ours.

Run as `python -m turnfold.agents.claude_hook SERVICE_FOLDER SETTINGS_FOLDER`.
"""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from turnfold.agents.claude import BASE_URL, Claude
from turnfold.agents.revival import revive
from turnfold.service.control import Service

_RELOAD_SECONDS = 3  # Claude Code reads changed settings once they have been still for a second


def obstacle(service: Service, folder: Path) -> str | None:
    """Why the prompt must not go out."""
    route, port = revive(service, folder)
    in_use = os.environ.get(BASE_URL, "")
    if not route.is_named_by(in_use):
        return None  # a project's settings or `turnfold run` chose another
    if in_use != route.address(port):
        time.sleep(_RELOAD_SECONDS)
        return (
            "turnfold's proxy has moved to another port. Send the prompt again, or restart"
            " Claude Code if this message returns."
        )
    if reason := Claude().overridden(route, _environment_at_start()):
        return f"{reason}. Start with `turnfold run -- claude`, or run `turnfold setup claude`."
    return None


def _environment_at_start() -> dict[str, str]:
    """Claude Code's, before it laid its settings over it."""
    with suppress(KeyError, ValueError, psutil.Error):
        return psutil.Process(int(os.environ["CLAUDE_PID"])).environ()
    return {}


if __name__ == "__main__":
    event = json.load(sys.stdin)
    try:
        reason = obstacle(Service(Path(sys.argv[1])), Path(sys.argv[2]))
    except OSError as error:
        sys.exit(str(error))
    if reason and event["hook_event_name"] == "UserPromptSubmit":
        print(json.dumps({"decision": "block", "reason": reason}))
