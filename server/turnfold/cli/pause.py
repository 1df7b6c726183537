from pathlib import Path

import click

from turnfold.cli import project, terminal
from turnfold_core.engine import Engine
from turnfold_core.protocol import SetPausedParams


@click.command("pause")
@click.argument("session", required=False)
@terminal.project_option
def command(session: str | None, folder: Path) -> None:
    """Send the history whole from the next request on, as far as the context window allows.

    SESSION is an id from `turnfold status`, or the start of one, and includes its subagents.
    Without it, the project pauses, with any below its folder. Recall still works.

    \b
    Examples:
      turnfold pause
      turnfold pause 019ddd6f-3680
    """
    terminal.say(f"Folding is paused in {switch(folder, session, is_paused=True)}.")


def switch(folder: Path, session: str | None, *, is_paused: bool) -> str:
    """Pauses or resumes, and says what in words."""
    session_id = None
    if session is not None:
        folder, session_id = project.locate(folder, session)

    async def work(engine: Engine) -> str:
        await engine.set_paused(SetPausedParams(paused=is_paused, session_id=session_id))
        return f"session {session_id}" if session_id else engine.project

    return project.with_engine(folder, work)
