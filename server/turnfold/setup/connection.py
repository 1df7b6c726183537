"""Connects an agent to the shared proxy, and disconnects it."""

import os
from dataclasses import replace

from turnfold.agents.base import ConfigurableAgent, Wishes
from turnfold.agents.documents import CannotConnect
from turnfold.agents.edits import Record
from turnfold.agents.revival import follow
from turnfold.service import network, ports
from turnfold.service.control import Service
from turnfold.service.plan import LOOPBACK, ServicePlan, current_locations
from turnfold.setup.change import Work
from turnfold.setup.rewriting import Rewriter
from turnfold_core.runtime.urls import same_server


class Connecting(Work):
    def __init__(self, agent: ConfigurableAgent, port: int | None, wishes: Wishes) -> None:
        if os.name != "posix":
            raise CannotConnect("this setup needs Linux or macOS; use `turnfold proxy`")
        if network.sends_loopback_to_a_proxy():
            raise CannotConnect(f"an HTTP proxy is set; add {LOOPBACK} to NO_PROXY for good first")
        self._folder, self._service = agent.folder(), Service.shared()
        self.route = agent.lasting_route()
        if fault := self.route.fault():
            raise CannotConnect(fault)
        if (recorded := Record.read(self._folder)) and recorded.route:
            self.route = replace(self.route, prefix=recorded.route.prefix)
        self._port = self._chosen_port(port)
        edits = agent.edits(self.route, self._port, self._service, wishes)
        wanted = Record(
            edits, self.route, self._port, str(self._service.folder), current_locations()
        )
        remark = f"Requests will go through a proxy on this machine to {self.route.destination}."
        changes = Rewriter(self._folder, self._service).changes(wanted)
        super().__init__(changes, "\n".join([remark, *agent.caveats]))

    def apply(self) -> None:
        """The proxy starts first, so that an agent is never pointed at a port that is not ours."""
        service = self._service
        with service.exclusively("plan"):
            routes = before.routes if (before := service.plan()) else {}
            plan = ServicePlan(self._port, {**routes, str(self._folder): self.route})
            service.save(plan)
            service.start(plan)
            super().apply()
            follow(service, plan)

    def _chosen_port(self, asked: int | None) -> int:
        current = plan.port if (plan := self._service.plan()) else None
        if asked and same_server(self.route.upstream, f"http://{LOOPBACK}:{asked}"):
            raise CannotConnect(f"the provider is itself at port {asked}; choose another --port")
        if port := asked or current:
            if ports.is_free(port) or (port == current and self._service.is_running(port)):
                return port
            if asked:
                raise CannotConnect(f"port {asked} is in use; choose another --port, or give none")
        return ports.quiet_port()


class Disconnecting(Work):
    def __init__(self, agent: ConfigurableAgent) -> None:
        self._folder, self._service = agent.folder(), Service.shared()
        super().__init__(Rewriter(self._folder, self._service).changes(None))

    def apply(self) -> None:
        """The proxy ends with the last agent."""
        super().apply()
        if not (plan := self._service.plan()):
            return
        if routes := {name: to for name, to in plan.routes.items() if name != str(self._folder)}:
            self._service.save(replace(plan, routes=routes))
        else:
            self._service.retire()
