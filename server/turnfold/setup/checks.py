"""Follows each connected agent's path to its provider, and says where it breaks."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import httpx

from turnfold.agents import CONFIGURABLE, documents
from turnfold.agents.base import ConfigurableAgent
from turnfold.agents.edits import Record
from turnfold.agents.revival import revive
from turnfold.service import network
from turnfold.service.control import Service
from turnfold.service.plan import ERROR_TYPE, LOOPBACK
from turnfold_core.settings import tree

_PATIENCE_SECONDS = 10


class Verdict(NamedTuple):
    agent: str
    text: str
    fix: str | None = None
    """None if all is well."""


def check_agents() -> Iterator[Verdict]:
    """Starts the proxy as the agent would, and sends the provider one request without a key."""
    for agent in CONFIGURABLE.values():
        try:
            if record := Record.read(agent.folder()):
                yield Verdict(agent.title, *_check(agent, record))
        except OSError as error:
            yield Verdict(agent.title, str(error), f"put that right, and run {_setup(agent)}")


def _check(agent: ConfigurableAgent, record: Record) -> tuple[str, str | None]:
    if not record.route:
        return _check_started_by_hand(agent, record)
    for edit in record.edits:
        if edit.is_needed and not edit.is_in(documents.read(Path(edit.file))):
            changed = f"{'.'.join(edit.key)} in {edit.file} has changed, and is there to"
            return f"{changed} {edit.purpose}", f"run {_setup(agent)}"
    if reason := agent.bypass(record.route, record.port):
        return reason, f"put that right, or run {_setup(agent)}"
    if not Path(record.python).exists():
        return f"it starts turnfold with {record.python}, which is gone", f"run {_setup(agent)}"
    if network.sends_loopback_to_a_proxy():
        return "its requests go to your HTTP proxy instead", f"add {LOOPBACK} to NO_PROXY"
    service = Service(Path(record.service))
    route, port = revive(service, agent.folder())
    if fault := _probe(route.address(port)):
        return fault, f"check the network and {service.log_file}, or run {_setup(agent)}"
    return f"through port {port} to {route.destination}", None


def _check_started_by_hand(agent: ConfigurableAgent, record: Record) -> tuple[str, str | None]:
    """Nothing shows whose port that is, so even an answer is no proof that all is well."""
    (edit,) = record.edits
    fix = f"run {_setup(agent)}, after which the proxy starts by itself"
    if not edit.is_in(documents.read(Path(edit.file))):
        return "its provider's address has been changed since setup", fix
    if fault := _probe(edit.value):
        return fault, fix
    return f"through {edit.value}, a proxy that you start by hand; {fix}", None


def _probe(address: str) -> str | None:
    """Any answer of the upstream's will do, a 401 or a 404 too."""
    try:
        response = httpx.get(f"{address}/", trust_env=False, timeout=_PATIENCE_SECONDS)
        error = tree.get(response.json(), ("error",))
    except httpx.HTTPError as failure:
        return f"no answer came through the proxy ({type(failure).__name__})"
    except ValueError:
        return None
    return str(error["message"]) if tree.get(error, ("type",)) == ERROR_TYPE else None


def _setup(agent: ConfigurableAgent) -> str:
    return f"`turnfold setup {agent.name}`"
