"""What an agent's hook does before the agent's first request: it gets the shared proxy running."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from turnfold.agents.documents import CannotConnect
from turnfold.agents.edits import SetupRecord
from turnfold.service import ports
from turnfold.service.control import PortTaken, Service
from turnfold.service.plan import ServicePlan


def revive(service: Service, folder: Path) -> SetupRecord:
    """Starts the proxy for the agent whose settings are in `folder`, and returns how it is set up.

    If another program has the port, the proxy takes a new one and every agent's settings follow.
    """
    record, plan = _wanted(service, folder)
    if plan == service.plan() and plan.port == record.port and service.is_running(plan.port):
        return record  # the usual case takes no lock, which a stopped process might be holding
    with service.exclusively("plan"):
        record, plan = _wanted(service, folder)
        if plan != service.plan():
            service.save(plan)
        try:
            service.start(plan)
        except PortTaken:
            service.save(plan := replace(plan, port=ports.quiet_port()))
            service.start(plan)
        if plan.port != record.port:
            follow(service, plan)
    return replace(record, port=plan.port)


def follow(service: Service, plan: ServicePlan) -> None:
    """Points every connected agent at the plan's port."""
    from turnfold.setup.rewriting import amending  # too slow to import before every prompt

    for folder in plan.folders():
        with suppress(CannotConnect):  # that agent's own hook will say what is wrong
            for change in amending(folder, service, port=plan.port):
                change.apply()


def _wanted(service: Service, folder: Path) -> tuple[SetupRecord, ServicePlan]:
    if not (record := SetupRecord.read(folder)):
        raise CannotConnect("turnfold has not been set up on this machine")
    plan = service.plan() or ServicePlan(record.port, {}, locations=record.locations)
    if not Path(plan.python).exists():
        plan = replace(plan, python=ServicePlan.python)
    return record, plan.serving(folder, record.forwardings)
