"""Follows each connected agent's path to its provider, and says where it breaks."""

import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import httpx2

from turnfold.agents import CONFIGURABLE, documents
from turnfold.agents.base import ConfigurableAgent
from turnfold.agents.edits import SetupRecord
from turnfold.agents.policies import WAIVER
from turnfold.agents.revival import revive
from turnfold.service import network, tls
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
            if record := SetupRecord.read(agent.folder()):
                yield Verdict(agent.title, *_check(agent, record))
        except OSError as error:
            yield Verdict(agent.title, str(error), f"put that right, and run {_setup(agent)}")


def _check(agent: ConfigurableAgent, record: SetupRecord) -> tuple[str, str | None]:
    for edit in record.edits:
        if edit.is_needed and not edit.is_in(documents.read(Path(edit.file))):
            changed = f"{'.'.join(edit.key)} in {edit.file} has changed, and is there to"
            return f"{changed} {edit.purpose}", f"run {_setup(agent)}"
    if reason := agent.bypass(record):
        return reason, f"put that right, or run {_setup(agent)}"
    if not record.waives_policy and (lapse := agent.lapse(record.forwardings.values())):
        return lapse, f"run {_setup(agent)} with --remove, or with {WAIVER}"
    if not Path(record.python).exists():
        return f"it starts turnfold with {record.python}, which is gone", f"run {_setup(agent)}"
    if network.sends_loopback_to_a_proxy():
        return "its requests go to your HTTP proxy instead", f"add {LOOPBACK} to NO_PROXY"
    service = Service(Path(record.service))
    agent.prepare(service)
    port, forwardings = revive(service, agent.folder()).port, record.forwardings.values()
    for forwarding in forwardings:
        if fault := _probe(forwarding.address(port), service):
            return fault, f"check the network and {service.log_file}, or run {_setup(agent)}"
    return f"through port {port} to {' and '.join(one.destination for one in forwardings)}", None


def _probe(address: str, service: Service) -> str | None:
    """Any answer of the upstream's will do, a 401 or a 404 too."""
    trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if address.startswith("https"):
        trusted.load_verify_locations(cadata=tls.authority(service).decode())
    try:
        response = httpx2.get(
            f"{address}/", trust_env=False, verify=trusted, timeout=_PATIENCE_SECONDS
        )
        error = tree.get(response.json(), ("error",))
    except httpx2.HTTPError as failure:
        return f"no answer came through the proxy ({type(failure).__name__})"
    except ValueError:
        return None
    return str(error["message"]) if tree.get(error, ("type",)) == ERROR_TYPE else None


def _setup(agent: ConfigurableAgent) -> str:
    return f"`turnfold setup {agent.name}`"
