"""Keeps turnfold's calls off a llama-server while it is answering a conversation.

Unified slots share one pool, and overfilling it fails both requests. The host's word says when a
request has ended; where that may never come, the server is asked.
"""

import asyncio
import time
from weakref import WeakSet

from turnfold_core.handoff.requests import Received
from turnfold_core.llama.probes import Probes
from turnfold_core.models.endpoint import Endpoint

# How long the host's word is awaited before each look at the server.
HURRIED_SECONDS = 0.25
SILENT_HOST_SECONDS = 2.0
REPORTING_HOST_SECONDS = 30.0
_BLIND_SECONDS = 600  # in all, for a reporting host whose server shows no slots


class ActiveRequests:
    """The turn requests under way on one server."""

    def __init__(self, probes: Probes) -> None:
        self._probes = probes
        self._requests: WeakSet[Received] = WeakSet()
        self._ended = asyncio.Event()
        self._host_reports = False

    def add(self, received: Received) -> None:
        self._requests -= {
            earlier
            for earlier in self._requests
            if earlier.session is received.session
            and (not self._host_reports or received.follows(earlier))
        }
        self._requests.add(received)

    def remove(self, received: Received, *, by_reply: bool) -> None:
        self._host_reports |= by_reply
        self._requests.discard(received)
        self._ended.set()

    async def wait(self, endpoint: Endpoint, *, is_hurried: bool = False) -> None:
        """Returns once none is. A hurried caller is holding up the host, so it asks at once."""
        if not self._requests or not await self._probes.is_llama(endpoint):
            return
        began = time.monotonic()
        while awaited := set(self._requests):
            trusts_host = self._host_reports and not is_hurried
            patience = REPORTING_HOST_SECONDS if trusts_host else SILENT_HOST_SECONDS
            if await self._one_ends_within(HURRIED_SECONDS if is_hurried else patience):
                continue
            is_busy = (await self._probes.inspect(endpoint)).is_busy
            if is_busy is None:
                is_busy = trusts_host and time.monotonic() - began < _BLIND_SECONDS
            if is_busy:
                continue
            if is_hurried:
                return
            self._requests -= awaited

    async def _one_ends_within(self, seconds: float) -> bool:
        self._ended.clear()
        try:
            async with asyncio.timeout(seconds):
                return await self._ended.wait()
        except TimeoutError:
            return False
