from pathlib import Path

import click

from turnfold.cli import terminal
from turnfold.cli.pause import switch


@click.command("resume")
@click.argument("session", required=False)
@terminal.project_option
def command(session: str | None, folder: Path) -> None:
    """Fold again after `turnfold pause`: in one session, or else in the project and all of them.

    \b
    Example:
      turnfold resume
    """
    terminal.say(f"Folding goes on in {switch(folder, session, is_paused=False)}.")
