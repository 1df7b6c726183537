import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import click
from rich.console import Group
from rich.live import Live

from turnfold.cli import figures, project, session_rows, terminal
from turnfold.setup.checks import Verdict, check_agents
from turnfold_core.engine import Engine
from turnfold_core.protocol import Status, StatusParams

_REFRESH_SECONDS = 1


@click.command("status")
@click.option("--watch", is_flag=True, help="Keep the report current, until Ctrl-C.")
@terminal.project_option
@terminal.json_option
def command(watch: bool, folder: Path, as_json: bool) -> None:
    """Show the project's sessions, what folding has saved, and turnfold's own model calls.

    Covers every sidecar and proxy that has worked in this project.

    \b
    Example:
      turnfold status --watch
    """
    warnings: list[str] = []
    agents = list(check_agents())
    for agent in (agent for agent in agents if agent.fix):
        (terminal.warn if as_json else warnings.append)(f"{agent.agent}: {agent.text}; {agent.fix}")

    async def report(engine: Engine) -> None:
        screen = terminal.console()
        if watch and screen.is_terminal and not as_json:
            with Live(console=screen, auto_refresh=False) as live:
                async for status in _statuses(engine):
                    live.update(_rendered(engine, status, agents, warnings), refresh=True)
        last = None
        async for status in _statuses(engine):
            if status != last and as_json:
                terminal.show_json(status, indent=None if watch else 2)
            elif status != last:
                screen.print(_rendered(engine, status, agents, warnings))
            if not watch:
                return
            last = status

    with suppress(KeyboardInterrupt):
        project.with_engine(folder, report, terminal.warn if as_json else warnings.append)


async def _statuses(engine: Engine) -> AsyncIterator[Status]:
    while True:
        yield await engine.status(StatusParams())
        await asyncio.sleep(_REFRESH_SECONDS)


def _rendered(engine: Engine, status: Status, agents: list[Verdict], warnings: list[str]) -> Group:
    is_new = status.warning and not any(status.warning in warning for warning in warnings)
    rows = [
        ("Project", engine.project),
        *((agent.agent, agent.text) for agent in agents if not agent.fix),
        *session_rows.compression(status),
        *figures.evidence(status),
        *figures.compaction(status),
        *figures.reasoning_zip(status.reasoning_zip),
        *(
            ("Warning", terminal.text(warning, "yellow"))
            for warning in [*warnings, *([status.warning] if is_new else [])]
        ),
    ]
    return Group(terminal.labelled(rows), *session_rows.sessions(status), *figures.usage(status))
