"""Codex sends no request until a required MCP server has answered, which makes ours a gate."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from turnfold.agents import policies
from turnfold.agents.codex import Codex
from turnfold.agents.edits import SetupRecord
from turnfold.agents.revival import revive
from turnfold.service.control import Service


def after_setup(service: Service, folder: Path, address: str | None) -> str | None:
    """Gets the proxy running, and says why Codex must not start, if it must not."""
    os.environ["CODEX_HOME"] = str(folder)  # Codex hides it from what it starts
    try:
        record = revive(service, folder)
        lapse = None if record.waives_policy else Codex().lapse(record.forwardings.values())
    except OSError as error:
        return f"turnfold's proxy cannot start ({error}). Run `turnfold setup codex`."
    if all(one.address(record.port) != address for one in record.forwardings.values()):
        return "Another program took turnfold's port, so it has moved. Start the agent again."
    if lapse:
        return (
            f"{lapse}. Run `turnfold setup codex` with --remove to keep it, or with"
            f" {policies.WAIVER} to fold without it."
        )
    if policies.chatgpt_plan(folder):
        threading.Thread(target=_catch_up, args=(service, folder, record), daemon=True).start()
    return None


def under_run(service: Service, folder: Path) -> str | None:
    """Says why Codex must not go on, if the user has signed in since it started."""
    os.environ["CODEX_HOME"] = str(folder)
    if (plan := service.plan()) and (lapse := Codex().lapse(plan.routes.values())):
        return f"{lapse}. Start it without turnfold, or with `turnfold run {policies.WAIVER}`."
    return None


def _catch_up(service: Service, folder: Path, record: SetupRecord) -> None:
    """Makes the edit that a ChatGPT sign-in needs, if the user has signed in since setup."""
    with suppress(OSError):
        if missing := Codex().model_list_edits(record.forwardings.values(), record.edits):
            from turnfold.setup.rewriting import amending

            with service.exclusively("plan"):
                for change in amending(folder, service, adding=missing):
                    change.apply()
