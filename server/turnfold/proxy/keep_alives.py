"""Lets a keep-alive go the way that its request went, for as long as the agent runs."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass

import httpx2
import psutil

from turnfold.proxy.upstream import Outbound, Upstreams
from turnfold.service.peers import agent_at
from turnfold_core.conversation import jsontext
from turnfold_core.conversation.body import Body
from turnfold_core.models.http import ModelError
from turnfold_core.routes.sigv4 import CannotSign
from turnfold_core.warming.channel import PATIENCE_SECONDS


class AgentProcesses:
    """Which session each agent's process is working on, as far as the proxy can see them."""

    def __init__(self) -> None:
        self._sessions: dict[psutil.Process, str] = {}
        self._searches: dict[str, asyncio.Task[None]] = {}  # by session
        self._turns = asyncio.Lock()  # so that a process ends up with the session it began last

    def note(self, session_id: str, outbound: Outbound) -> None:
        """Begins to look for the process behind a request, while its connection is open."""
        if session_id not in self._searches and not self._serves(session_id):
            search = asyncio.create_task(self._search(session_id, outbound))
            self._searches[session_id] = search
            search.add_done_callback(lambda _: self._searches.pop(session_id))

    async def is_running(self, session_id: str) -> bool:
        """False once its agent has exited or begun another session, or if it was never found."""
        async with self._turns:
            return self._serves(session_id)

    async def _search(self, session_id: str, outbound: Outbound) -> None:
        async with self._turns:
            if outbound.ends and (
                process := await asyncio.to_thread(agent_at, None, *outbound.ends)
            ):
                self._sessions = {one: its for one, its in self._sessions.items() if _is_alive(one)}
                self._sessions[process] = session_id

    def _serves(self, session_id: str) -> bool:
        return any(its == session_id and _is_alive(one) for one, its in self._sessions.items())


@dataclass(frozen=True)
class ProxyChannel:
    upstreams: Upstreams
    processes: AgentProcesses
    outbound: Outbound  # without its body
    session_id: str  # for a subagent, its parent's

    async def is_open(self) -> bool:
        return await self.processes.is_running(self.session_id)

    async def send(self, url: str, headers: Mapping[str, str], body: Body) -> tuple[int, str]:
        """To the server that the agent's request went to, of which `url` changes only the path."""
        own = self.outbound.headers.copy()
        own.update({**headers, "accept": "application/json", "accept-encoding": "gzip, deflate"})
        _, mark, query = self.outbound.url.raw_path.partition(b"?")
        address = self.outbound.url.copy_with(raw_path=httpx2.URL(url).raw_path + mark + query)
        outbound = self.outbound._replace(url=address, headers=own, body=jsontext.encode(body))
        try:
            async with (
                asyncio.timeout(PATIENCE_SECONDS),
                aclosing(await self.upstreams.send(outbound)) as response,
            ):
                await response.aread()
        except (httpx2.HTTPError, TimeoutError, CannotSign) as error:
            raise ModelError(f"the connection failed ({type(error).__name__})") from None
        return response.status_code, response.text


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
