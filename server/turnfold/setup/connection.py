"""Connects an agent to the shared proxy, and disconnects it."""

import os
from dataclasses import replace

from turnfold.agents.base import ConfigurableAgent, Wishes
from turnfold.agents.documents import CannotConnect
from turnfold.agents.edits import SetupRecord
from turnfold.agents.policies import WAIVER
from turnfold.agents.revival import follow
from turnfold.service import network, ports
from turnfold.service.control import Service
from turnfold.service.plan import LOOPBACK, ServicePlan, current_locations, proxy_address
from turnfold.setup.change import Work
from turnfold.setup.rewriting import Rewriter
from turnfold_core.runtime.urls import same_server


class Connecting(Work):
    def __init__(self, agent: ConfigurableAgent, port: int | None, wishes: Wishes) -> None:
        if os.name != "posix":
            raise CannotConnect("this setup needs Linux or macOS; use `turnfold proxy`")
        if network.sends_loopback_to_a_proxy():
            raise CannotConnect(f"an HTTP proxy is set; add {LOOPBACK} to NO_PROXY for good first")
        self._agent, self._service = agent, Service.shared()
        self._forwardings, earlier_port = agent.lasting_forwardings(), None
        for name, forwarding in self._forwardings.items():
            if fault := forwarding.fault():
                raise CannotConnect(fault)
            # The address stays, for a running agent and for other machines that share the file.
            if address := proxy_address(agent.base_url(name)):
                self._forwardings[name] = replace(forwarding, prefix=address.prefix)
                earlier_port = address.port
        self._port = self._chosen_port(port, earlier_port)
        lapse = agent.lapse(self._forwardings.values())
        if lapse and not wishes.waives_policy:
            raise CannotConnect(f"{lapse}; to fold all the same, add {WAIVER}")
        wanted = SetupRecord(
            agent.edits(self._forwardings, self._port, self._service, wishes),
            self._forwardings,
            self._port,
            str(self._service.folder),
            current_locations(),
            wishes.waives_policy,
        )
        destination = " and ".join(one.destination for one in self._forwardings.values())
        remarks = [f"Requests will go through a proxy on this machine to {destination}."]
        remarks += [*agent.caveats, *[f"{lapse}."] * bool(lapse)]
        super().__init__(_rewriter(agent).changes(wanted), "\n".join(remarks))

    def apply(self) -> None:
        """The proxy starts first, so that an agent is never pointed at a port that is not ours."""
        service = self._service
        self._agent.prepare(service)
        with service.exclusively("plan"):
            plan = ServicePlan(self._port, before.routes if (before := service.plan()) else {})
            service.save(plan := plan.serving(self._agent.folder(), self._forwardings))
            service.start(plan)
            super().apply()
            follow(service, plan)

    def _chosen_port(self, asked: int | None, earlier: int | None) -> int:
        current = plan.port if (plan := self._service.plan()) else None
        own = f"http://{LOOPBACK}:{asked}"
        if asked and any(same_server(one.upstream, own) for one in self._forwardings.values()):
            raise CannotConnect(f"the provider is itself at port {asked}; choose another --port")
        if port := asked or current or earlier:
            if ports.is_free(port) or (port == current and self._service.is_running(port)):
                return port
            if asked:
                raise CannotConnect(f"port {asked} is in use; choose another --port, or give none")
        return ports.quiet_port()


class Disconnecting(Work):
    def __init__(self, agent: ConfigurableAgent) -> None:
        self._folder, self._service = agent.folder(), Service.shared()
        super().__init__(_rewriter(agent).changes(None, agent.files()))

    def apply(self) -> None:
        """The proxy ends with the last agent."""
        super().apply()
        if not (plan := self._service.plan()):
            return
        if (plan := plan.serving(self._folder, {})).routes:
            self._service.save(plan)
        else:
            self._service.retire()


def _rewriter(agent: ConfigurableAgent) -> Rewriter:
    return Rewriter(agent.folder(), Service.shared(), agent.undo_setup)
