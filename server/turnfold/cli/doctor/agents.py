"""The agents that reach turnfold through the proxy."""

import shutil
from collections.abc import Iterator

from turnfold.agents import AGENTS
from turnfold.agents.base import ProxiedAgent
from turnfold.cli.doctor.finding import Finding, Topic
from turnfold.setup.checks import check_agents


def examine() -> Iterator[Finding]:
    """Follows each that has been set up, and says of the others if `run` could not fold them."""
    connected = list(check_agents())
    for title, text, fix in connected:
        yield Topic(title).problem(text, fix) if fix else Topic(title).ok(text)
    for name, agent in AGENTS.items():
        if agent.title in (verdict.agent for verdict in connected) or not shutil.which(name):
            continue
        if isinstance(agent, ProxiedAgent) and (obstacle := _obstacle(agent)):
            yield Topic(agent.title).note(f"`turnfold run` would not fold it here: {obstacle}")


def _obstacle(agent: ProxiedAgent) -> str | None:
    try:
        return agent.lapse(agent.forwardings([]).values())
    except OSError as error:
        return str(error)
