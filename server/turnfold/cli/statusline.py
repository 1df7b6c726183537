import json
import sys
from pathlib import Path

import click

from turnfold.cli import project
from turnfold_core.engine import Engine
from turnfold_core.protocol import Status, StatusParams, UserError
from turnfold_core.runtime.masking import printable


@click.command("statusline")
def command() -> None:
    """Print one session's savings and any warning, for Claude Code's status line.

    It reads the JSON that Claude Code gives a status-line command, so your own can call it.

    \b
    Example:
      echo '{"session_id": "75dbe5cb", "cwd": "."}' | turnfold statusline
    """
    try:
        shown = json.load(sys.stdin)
        params = StatusParams(session_id=shown["session_id"])
        folder = Path(shown.get("workspace", {}).get("project_dir") or shown["cwd"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError("expected JSON with `session_id` and `cwd` on stdin") from None

    async def status_of(engine: Engine) -> Status:
        return await engine.status(params)

    status = project.with_engine(folder, status_of, lambda _: None)
    parts = filter(None, (status.text, status.detail, status.warning))
    click.echo(printable(" · ".join(parts)))
