"""The agents that `turnfold setup` has connected to the proxy."""

from turnfold.cli.doctor.finding import Finding, Topic
from turnfold.setup.checks import check_agents


def examine() -> list[Finding]:
    return [
        Topic(agent).problem(text, fix) if fix else Topic(agent).ok(text)
        for agent, text, fix in check_agents()
    ]
