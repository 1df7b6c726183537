from pathlib import Path

import click

from turnfold.loading import defer_validators, loading_for_good
from turnfold.mcp import gate
from turnfold.mcp.ending import end_promptly
from turnfold.mcp.refusal import refuse_to_start
from turnfold.service.control import Service
from turnfold.service.watch import watch

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("mcp")
@click.option(
    "--project",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="A folder of the project, if not the current one.",
)
# `run` and `setup` give these: the agent's service; and for Codex its folder and its base URL.
@click.option("--proxy", type=_FOLDER, hidden=True)
@click.option("--sign-in", type=_FOLDER, hidden=True)
@click.option("--setup", type=_FOLDER, hidden=True)
@click.option("--address", hidden=True)
def command(
    folder: Path, proxy: Path | None, sign_in: Path | None, setup: Path | None, address: str | None
) -> None:
    """Serve the `recall` tool over MCP on stdio, for the originals of one project.

    `turnfold run` and `turnfold setup` connect it to Claude Code and Codex.

    \b
    Example:
      gemini mcp add --scope user --trust turnfold turnfold mcp
    """
    folder = folder.resolve()
    if proxy:
        end_promptly()
        service = Service(proxy)
        if setup and (obstacle := gate.after_setup(service, setup, address)):
            return refuse_to_start(obstacle)
        if sign_in and (obstacle := gate.under_run(service, sign_in)):
            return refuse_to_start(obstacle)
        if plan := service.plan():
            plan.use_locations()
        watch(service)
    with loading_for_good():  # the proxy is on its way meanwhile
        defer_validators()
        from turnfold.mcp.server import serve

    return serve(folder)
