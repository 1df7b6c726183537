"""The way by which a request went to its provider, and by which its keep-alives follow it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from turnfold_core.conversation.body import Body
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import Http

PATIENCE_SECONDS = 60


class Channel(Protocol):
    async def is_open(self) -> bool:
        """Whether it can send, and the agent that made the request is still there."""

    async def send(self, url: str, headers: Mapping[str, str], body: Body) -> tuple[int, str]:
        """The status and text of one attempt. `headers` are laid over the request's own.

        Raises `ModelError` if there is no answer.
        """


@dataclass(frozen=True)
class HostsChannel:
    """For a sidecar, which ends with its host: the headers that the host has passed."""

    http: Http
    endpoint: Endpoint

    async def is_open(self) -> bool:
        return bool(self.endpoint.base_url and self.endpoint.headers)

    async def send(self, url: str, headers: Mapping[str, str], body: Body) -> tuple[int, str]:
        headers = {**self.endpoint.call_headers, **headers}
        response = await self.http.send(url, headers, body, seconds=PATIENCE_SECONDS)
        return response.status_code, response.text
