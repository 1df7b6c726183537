"""Claude Code runs this after every message, so it loads the engine only when it has to."""

import json
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import click

from turnfold_core.runtime import paths
from turnfold_core.runtime.masking import printable

_NO_REQUEST = "compress: no request yet"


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
        session_id = shown["session_id"].encode().decode()
        folder = Path(shown.get("workspace", {}).get("project_dir") or shown["cwd"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise click.ClickException("expected JSON with `session_id` and `cwd` on stdin") from None
    project = paths.project_root(folder)
    click.echo(printable(_stored_line(project, session_id) or _fresh_line(project, session_id)))


def _stored_line(project: Path, session_id: str) -> str | None:
    """The line as the session's own sidecar left it, unless a settings file has changed since."""
    if not paths.store().exists():
        return _NO_REQUEST
    sql = "SELECT line, used_at FROM sessions WHERE project = ? AND id = ?"
    with suppress(sqlite3.Error, OSError, UnicodeError):  # the engine says what is wrong
        with closing(sqlite3.connect(f"{paths.store().as_uri()}?mode=ro", uri=True)) as store:
            row = store.execute(sql, (str(project), session_id)).fetchone()
        if not row:
            return _NO_REQUEST
        files = (paths.global_settings(), paths.project_settings(project))
        line: str | None = row[0]
        return None if any(one.exists() and one.stat().st_mtime > row[1] for one in files) else line
    return None


def _fresh_line(project: Path, session_id: str) -> str:
    from turnfold.cli.project import with_engine
    from turnfold_core.protocol import StatusParams

    params = StatusParams(session_id=session_id)
    return with_engine(project, lambda engine: engine.status(params), lambda _: None).line
