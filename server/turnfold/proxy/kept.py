"""The proxy as a keeper runs it. Its forwardings come from the plan, and it knows when to end."""

import socket
from functools import partial
from http import HTTPStatus
from pathlib import Path

from starlette.exceptions import HTTPException

import turnfold
from turnfold.proxy import logs, server
from turnfold.proxy.relay import Relay
from turnfold.service import visits
from turnfold.service.control import Service
from turnfold.service.plan import Forwarding, ServicePlan
from turnfold_core.settings import files

_IDLE_SECONDS = 1800  # after which it gives its memory back


class _KeptProxy:
    def __init__(self, service: Service, plan: ServicePlan) -> None:
        self._service = service
        self._plan = plan
        self._plan_stamp: files.Stamp = None
        self._started_from = self._installation()
        noted = partial(visits.note, service.visits_file) if plan.owner else None
        self.relay = Relay(self._forwarding, plan.settings, on_model_request=noted)

    def should_end(self) -> bool:
        if not self._follows_plan() or self._plan.has_lost_its_owner():
            return True
        is_outdated = self._installation() != self._started_from
        return self.relay.idle_seconds > (0 if is_outdated else _IDLE_SECONDS)

    def _installation(self) -> tuple[str, files.Stamp]:
        """Changes with an upgrade, and when setup is run from another Python."""
        return self._plan.python, files.stamp(Path(turnfold.__file__))

    def _follows_plan(self) -> bool:
        """Reads the plan again if it has changed. False once it no longer names our port."""
        if (stamp := files.stamp(self._service.plan_file)) != self._plan_stamp:
            if not (plan := self._service.plan_for(self._plan.port)):
                return False
            self._plan, self._plan_stamp = plan, stamp
        return stamp is not None

    def _forwarding(self, path: bytes) -> tuple[Forwarding, bytes]:
        self._follows_plan()
        prefix, slash, rest = path[1:].partition(b"/")
        for forwarding in self._plan.routes.values():
            if forwarding.prefix.encode() == prefix:
                return forwarding, slash + rest
        raise HTTPException(HTTPStatus.BAD_REQUEST, "no agent has this address; restart yours")


def serve(service: Service, listener: socket.socket) -> None:
    if plan := service.plan_for(listener.getsockname()[1]):
        logs.start(service.log_file)
        plan.use_locations()
        proxy = _KeptProxy(service, plan)
        server.run(proxy.relay, listener, proxy.should_end, service.identity_file)
