from pathlib import Path
from typing import get_args

import click

from turnfold.cli import figures, project, terminal
from turnfold_core.engine import Engine
from turnfold_core.protocol import Scope, SetReasoningZipParams, StatusParams

_ACTIONS = get_args(SetReasoningZipParams.model_fields["action"].annotation)


@click.command("zip")
@click.argument("action", type=click.Choice(_ACTIONS), default="status")
@click.argument("scope", type=click.Choice(get_args(Scope)), required=False)
@terminal.project_option
@terminal.json_option
def command(action: str, scope: Scope | None, folder: Path, as_json: bool) -> None:
    """Show or switch reasoning zip, which shortens a local model's reasoning.

    Without a scope, the change goes to the project's settings if they have a reasoningZip
    section, and else to the global ones.

    \b
    Examples:
      turnfold zip enable
      turnfold zip toggle project
    """
    params = SetReasoningZipParams.model_validate({"action": action, "scope": scope})

    async def switch(engine: Engine) -> None:
        result, settings = await engine.set_reasoning_zip(params), engine.settings
        status = (await engine.status(StatusParams())).reasoning_zip
        mode, file = settings.current.reasoning_zip.mode, settings.paths[result.scope]
        if action != "status":
            project.warn_if_overridden(settings, ("reasoningZip", "enabled"), result.scope)
        if as_json:
            return terminal.show_json({**status.to_json(), "mode": mode, "scope": result.scope})
        rows = [*figures.reasoning_zip(status), ("Mode", mode), ("Scope", result.scope)]
        terminal.show(terminal.labelled(rows))
        return None if action == "status" else terminal.say(f"Saved in {file}")

    project.with_engine(folder, switch)
