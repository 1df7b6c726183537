import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, NoReturn

import click

from turnfold.agents import AGENTS
from turnfold.agents.base import Invocation, PluginAgent, ProxiedAgent, Wishes
from turnfold.agents.documents import CannotConnect
from turnfold.agents.generic import Generic
from turnfold.agents.policies import WAIVER
from turnfold.service import ports, visits
from turnfold.service.control import Service
from turnfold.service.network import exempt_hosts, sends_loopback_to_a_proxy
from turnfold.service.plan import LOOPBACK, Forwarding, ServicePlan

_CANNOT_EXECUTE, _NOT_FOUND = 126, 127  # as a shell has them
_STARTING_SECONDS = 3  # after which the agent can spare the processor for our imports


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "--keep-warm",
    is_flag=True,
    help="Keep the prompt cache warm through pauses. This spends money while you are away.",
)
@click.option(
    WAIVER,
    is_flag=True,
    help="Fold even if your organisation's managed settings or data residency then lapse.",
)
@click.argument("program", metavar="COMMAND")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGUMENTS]...")
def command(keep_warm: bool, waive_policy: bool, program: str, arguments: tuple[str, ...]) -> None:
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
        raise click.UsageError(
            "--keep-warm is for agents behind the proxy: pi and OpenCode 2 can warm by themselves,"
            " and OpenCode 1 follows the setting cache.keepWarm"
        )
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
            invocation = _proxied(agent, arguments, service, plan, Wishes(waive_policy))
        attending = partial(_looking_after, program, agent.if_unseen, service, seen)
    except OSError as error:
        if service:
            service.delete()
        _warn(f"{program} runs without turnfold: {error}")
        invocation = Invocation(list(arguments), {})
        attending = partial(_standing_by, program, error)
    attend(partial(_become, path, program, invocation), attending)


def _plugged_in(
    agent: PluginAgent, path: str, arguments: Sequence[str], service: Service, plan: ServicePlan
) -> Invocation:
    service.save(plan)  # nothing serves it, but it says when the folder can be cleared away
    invocation = agent.invocation(path, arguments, service.folder)
    invocation.variables[visits.VARIABLE] = str(service.visits_file)
    return invocation


def _proxied(
    agent: ProxiedAgent,
    arguments: Sequence[str],
    service: Service,
    plan: ServicePlan,
    wishes: Wishes,
) -> Invocation:
    here, found = str(Path.cwd()), agent.forwardings(arguments)
    if fault := next(filter(None, map(Forwarding.fault, found.values())), None):
        raise CannotConnect(fault)
    if not wishes.waives_policy and (lapse := agent.lapse(found.values())):
        raise CannotConnect(f"{lapse}; to fold all the same, use `turnfold run {WAIVER}`")
    forwardings = {name: replace(one, folder=here) for name, one in found.items()}
    service.save(plan := replace(plan, port=ports.quiet_port(), routes=forwardings))
    service.start(plan)
    invocation = agent.invocation(arguments, service, plan, wishes)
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


@contextmanager
def _looking_after(program: str, if_unseen: str, service: Service, seen: IO[str]) -> Iterator[None]:
    from turnfold.service.watch import watch  # loads while the agent starts

    watch(service)
    started, is_at_terminal = time.time(), sys.stderr.isatty()
    if is_at_terminal:
        threading.Timer(_STARTING_SECONDS, import_module, ["turnfold.cli.savings_line"]).start()
    yield
    if (lines := seen.readlines()) and is_at_terminal:
        service.stop()  # the closing line needs its last figures
    service.delete()
    if not lines:
        _warn(f"turnfold saw no model request from {program}. If it made any, {if_unseen}.")
        return
    from turnfold.agents import outgrown

    sessions = visits.parse(lines)
    for warning in outgrown.among(visit.session_id for visit in sessions):
        _warn(warning)
    if is_at_terminal:
        from turnfold.cli.savings_line import closing_line

        click.echo(closing_line(sessions, started), err=True)


@contextmanager
def _standing_by(program: str, obstacle: OSError) -> Iterator[None]:
    """Gives the reason again at the end, since an agent may have cleared the screen."""
    yield
    _warn(f"turnfold saw no model request from {program}: {obstacle}")


def _warn(message: str) -> None:
    from turnfold_core.runtime.masking import mask, printable  # most starts need not wait for it

    click.secho(f"Warning: {printable(mask(message))}", fg="yellow", err=True)
