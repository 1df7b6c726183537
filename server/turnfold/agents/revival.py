"""What an agent's hook does before the agent's first request: it gets the shared proxy running."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from turnfold.agents.documents import CannotConnect
from turnfold.agents.edits import Record
from turnfold.service import ports
from turnfold.service.control import PortTaken, Service
from turnfold.service.plan import Forwarding, ServicePlan


def revive(service: Service, folder: Path) -> tuple[Forwarding, int]:
    """Returns the route of the agent whose settings are in `folder`, and the port that serves it.

    If another program has the port, the proxy takes a new one and every agent's settings follow.
    """
    with service.exclusively("plan"):
        record = Record.read(folder)
        if not record or not record.route:
            raise CannotConnect(f"{Record.path(folder)} is missing")
        saved = service.plan()
        plan = saved or ServicePlan(record.port, {}, locations=record.locations)
        plan = replace(plan, routes={**plan.routes, str(folder): record.route})
        if not Path(plan.python).exists():
            plan = replace(plan, python=ServicePlan.python)
        if plan != saved:
            service.save(plan)
        try:
            service.start(plan)
        except PortTaken:
            service.save(plan := replace(plan, port=ports.quiet_port()))
            service.start(plan)
        if plan.port != record.port:
            follow(service, plan)
    return record.route, plan.port


def follow(service: Service, plan: ServicePlan) -> None:
    """Points every connected agent at the plan's port."""
    from turnfold.setup.rewriting import Rewriter  # too slow to import before every prompt

    for folder in plan.routes:
        with suppress(CannotConnect):  # that agent's own hook will say what is wrong
            for change in Rewriter(Path(folder), service).moving_to(plan.port):
                change.apply()
