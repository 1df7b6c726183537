import os
import shutil
import signal
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

import click

from turnfold.agents import AGENTS
from turnfold.agents.base import Invocation, PluginAgent, ProxiedAgent
from turnfold.agents.documents import CannotConnect
from turnfold.agents.generic import Generic
from turnfold.service import ports, visits
from turnfold.service.control import Service
from turnfold.service.network import exempt_hosts, sends_loopback_to_a_proxy
from turnfold.service.plan import LOOPBACK, Forwarding, ServicePlan

_CANNOT_EXECUTE, _NOT_FOUND = 126, 127  # as a shell has them


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "--keep-warm",
    is_flag=True,
    help="Keep the prompt cache warm through pauses. This spends money while you are away.",
)
@click.argument("program", metavar="COMMAND")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGUMENTS]...")
def command(keep_warm: bool, program: str, arguments: tuple[str, ...]) -> None:
    """Run an agent with its requests folded, and change none of its files.

    Works for claude, codex, gemini, opencode, pi, and any program that reads ANTHROPIC_BASE_URL,
    OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL. Requests go where they would have gone.

    \b
    Examples:
      turnfold run -- claude
      turnfold run -- codex resume --last
    """
    if os.name != "posix":
        raise click.ClickException("`turnfold run` needs Linux or macOS; use `turnfold proxy`")
    from turnfold.agents.attendant import attend  # Windows cannot import it

    if not (path := shutil.which(program)):
        click.echo(f"Error: no program is named {program!r}", err=True)
        raise SystemExit(_NOT_FOUND)
    agent = AGENTS.get(Path(program).name) or Generic()
    if keep_warm and isinstance(agent, PluginAgent):
        raise click.UsageError(f"--keep-warm is not for {agent.title}, which can warm by itself")
    plan = ServicePlan(0, {}, owner=os.getpid())
    if keep_warm:
        plan = replace(plan, settings={"cache": {"keepWarm": True}})
    service = None
    try:
        service = Service.temporary()
        seen = service.visits_file.open("w+")  # stays readable when the folder has gone
        if isinstance(agent, PluginAgent):
            invocation = _plugged_in(agent, path, arguments, service, plan)
        else:
            invocation = _proxied(agent, arguments, service, plan)
        afterwards = partial(_sum_up, program, agent.if_unseen, service, seen)
    except OSError as error:
        if service:
            service.delete()
        _warn(f"{program} runs without turnfold: {error}")
        invocation = Invocation(list(arguments), {})
        afterwards = partial(_warn, f"turnfold saw no model request from {program}: {error}")
    attend(partial(_become, path, program, invocation), afterwards)


def _plugged_in(
    agent: PluginAgent, path: str, arguments: Sequence[str], service: Service, plan: ServicePlan
) -> Invocation:
    service.save(plan)  # nothing serves it, but it says when the folder can be cleared away
    invocation = agent.invocation(path, arguments, service.folder)
    invocation.variables[visits.VARIABLE] = str(service.visits_file)
    return invocation


def _proxied(
    agent: ProxiedAgent, arguments: Sequence[str], service: Service, plan: ServicePlan
) -> Invocation:
    here = str(Path.cwd())
    routes = {name: replace(route, folder=here) for name, route in agent.routes(arguments).items()}
    if fault := next(filter(None, map(Forwarding.fault, routes.values())), None):
        raise CannotConnect(fault)
    service.save(plan := replace(plan, port=ports.quiet_port(), routes=routes))
    service.start(plan)
    invocation = agent.invocation(arguments, service, plan)
    if sends_loopback_to_a_proxy():
        exempt = ",".join(filter(None, [exempt_hosts(), LOOPBACK]))
        invocation.variables.update(NO_PROXY=exempt, no_proxy=exempt)
    return invocation


def _become(path: str, program: str, invocation: Invocation) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execve(path, [program, *invocation.arguments], os.environ | invocation.variables)
    except OSError as error:
        click.echo(f"Error: {program!r} cannot be started: {error.strerror}", err=True)
        os._exit(_CANNOT_EXECUTE)


def _sum_up(program: str, if_unseen: str, service: Service, seen: IO[str]) -> None:
    service.delete()  # which ends the proxy
    if not seen.readlines():
        _warn(f"turnfold saw no model request from {program}. If it made any, {if_unseen}.")


def _warn(message: str) -> None:
    from turnfold_core.runtime.masking import mask, printable  # most starts need not wait for it

    click.secho(f"Warning: {printable(mask(message))}", fg="yellow", err=True)
