import os
import shutil
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from turnfold.agents import AGENTS
from turnfold.agents.base import Invocation
from turnfold.agents.documents import CannotConnect
from turnfold.agents.generic import Generic
from turnfold.service import ports
from turnfold.service.control import Service
from turnfold.service.network import exempt_hosts, sends_loopback_to_a_proxy
from turnfold.service.plan import LOOPBACK, Forwarding, ServicePlan

_NOT_FOUND = 127  # as a shell has it


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="COMMAND")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGUMENTS]...")
def command(program: str, arguments: tuple[str, ...]) -> None:
    """Run an agent with its requests folded, and change none of its files.

    Works for claude, codex, gemini, and any program that reads ANTHROPIC_BASE_URL,
    OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL. Requests go where they would have gone.

    \b
    Examples:
      turnfold run -- claude
      turnfold run -- codex resume --last
    """
    if os.name != "posix":
        raise click.ClickException("`turnfold run` needs Linux or macOS; use `turnfold proxy`")
    if not (path := shutil.which(program)):
        click.echo(f"Error: no program is named {program!r}", err=True)
        raise SystemExit(_NOT_FOUND)
    try:
        invocation = _connected(Path(program).name, arguments)
    except OSError as error:
        from turnfold.cli import terminal  # too slow to import before every start

        terminal.warn(f"{program} runs without turnfold: {error}")
        invocation = Invocation(list(arguments), {})
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # This process becomes the agent, so the terminal, signals and exit status are the agent's own.
    os.execve(path, [program, *invocation.arguments], os.environ | invocation.variables)


def _connected(name: str, arguments: Sequence[str]) -> Invocation:
    agent, here = AGENTS.get(name) or Generic(), str(Path.cwd())
    routes = {name: replace(route, folder=here) for name, route in agent.routes(arguments).items()}
    if fault := next(filter(None, map(Forwarding.fault, routes.values())), None):
        raise CannotConnect(fault)
    service, plan = Service.temporary(), ServicePlan(ports.quiet_port(), routes, owner=os.getpid())
    service.save(plan)
    service.start(plan)
    invocation = agent.invocation(arguments, service, plan)
    if sends_loopback_to_a_proxy():
        exempt = ",".join(filter(None, [exempt_hosts(), LOOPBACK]))
        invocation.variables.update(NO_PROXY=exempt, no_proxy=exempt)
    return invocation
