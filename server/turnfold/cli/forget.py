import sys
from contextlib import suppress
from pathlib import Path

import click

from turnfold.cli import project, terminal
from turnfold_core.compaction.artifacts import session_folder
from turnfold_core.engine import Engine
from turnfold_core.runtime import paths

_OURS = b'"extension": "turnfold"'  # opens each debugging file


@click.command("forget")
@click.argument("session", required=False)
@click.option("--all", "everything", is_flag=True, help="Every session of every project.")
@click.option("--lessons", is_flag=True, help="Only what was learnt about models and providers.")
@click.option("--yes", "-y", is_flag=True, help="With --all, do not ask first.")
@terminal.project_option
@terminal.json_option
def command(
    session: str | None, everything: bool, lessons: bool, yes: bool, folder: Path, as_json: bool
) -> None:
    """Delete a session's originals, forms, checkpoints, figures, lessons and debugging files.

    SESSION is an id from `turnfold status`, or the start of one. Settings and the agent's own
    logs stay. This cannot be undone.

    \b
    Examples:
      turnfold forget 019ddd6f-3680
      turnfold forget --all
      turnfold forget --lessons
    """
    if bool(session) + everything + lessons != 1:
        raise click.UsageError("give one of a session's id, --all and --lessons")
    if lessons:
        _forget_lessons(folder, as_json)
        return
    if everything and not yes:
        if not sys.stdin.isatty():
            raise click.UsageError("--all deletes every project's sessions; confirm with --yes")
        click.confirm("Delete what is stored for every project?", abort=True, err=True)

    folder, session_id = project.locate(folder, session) if session else (folder, None)

    async def forget(engine: Engine) -> tuple[int, int]:
        sessions, settings = engine.forget(session_id), engine.settings.current
        roots = {paths.state_folder() / "artifacts", settings.compaction.artifact_root}
        files = sum(_delete_artifacts(Path(root), session_id) for root in roots if root)
        return sessions, files

    sessions, files = project.with_engine(folder, forget)
    for copy in sorted(paths.state_folder().glob(f"{paths.store().name}.corrupt-*")):
        terminal.warn(
            f"{copy} was set aside earlier and may hold conversations; delete it yourself"
        )
    if as_json:
        terminal.show_json({"sessions": sessions, "files": files})
    else:
        also = f" and {terminal.counted(files, 'debugging file')}" if files else ""
        terminal.say(f"Deleted {terminal.counted(sessions, 'session')}{also}.")


def _forget_lessons(folder: Path, as_json: bool) -> None:
    async def forget(engine: Engine) -> int:
        return engine.forget_lessons()

    deleted = project.with_engine(folder, forget)
    if as_json:
        terminal.show_json({"lessons": deleted})
    else:
        terminal.say(f"Deleted {terminal.counted(deleted, 'lesson')}.")


def _delete_artifacts(root: Path, session_id: str | None) -> int:
    """Only files that turnfold wrote, since `artifactRoot` may be shared with a host."""
    sessions = session_folder(root, "").parent
    folders = [session_folder(root, session_id)] if session_id else sessions.glob("*")
    ours = [file for folder in folders for file in folder.glob("*/*.json") if _is_ours(file)]
    for file in ours:
        file.unlink()
        with suppress(OSError):
            file.parent.rmdir()
            file.parent.parent.rmdir()
    return len(ours)


def _is_ours(file: Path) -> bool:
    with file.open("rb") as opened:
        return _OURS in opened.read(2 * len(_OURS))
